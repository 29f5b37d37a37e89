"""`save`, `mergescope convert` and `mergescope train`, and the samples that they made."""

import json
import os

import numpy as np
import pytest
from click.testing import CliRunner

import mergescope
from mergescope import MergescopeError
from mergescope.analysis.convert import convert, save
from mergescope.cli import group
from mergescope.spec import Refusal, Special, UnicodeForm
from tests.training.texts import CORPUS, PROBES, SAMPLES, trained


def run(*arguments, **options):
    return CliRunner().invoke(group, list(map(str, arguments)), **options)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (lambda: trained("gpt2").replace(normalize=(UnicodeForm("NFC", "9.0"),)), "copy.gguf"),
        (lambda: trained("none"), "copy.gguf"),
        (lambda: trained("id-pair", "<|extra|>"), "copy.gguf"),
        (lambda: trained("sentencepiece"), "copy.tiktoken"),
        (lambda: trained("sentencepiece", "<|extra|>"), "copy.bin"),
        (lambda: trained("sentencepiece"), "vocab.json"),
    ],
)
def test_what_a_format_cannot_express_is_refused_with_a_text(tmp_path, source, name):
    with pytest.raises(MergescopeError, match=r"not written.*cannot express.*For `.+`.*, A gives.*--lossy"):
        source().save(tmp_path / name)
    assert not os.listdir(tmp_path)

    conversion = save(source(), tmp_path / name, lossy=True)
    witness = conversion.witnesses[0]
    assert (tmp_path / name).read_bytes() == next(iter(conversion.files.values()))
    assert source().encode(witness.text).tolist() == list(witness.ids_a) != witness.ids_b


def test_a_copy_that_opens_with_a_bos_says_so():
    source = trained("llama3", "<|begin_of_text|>")
    assert source.spec.wrap.before == ()
    assert "when it is opened it adds `<|begin_of_text|>`" in convert(source, "bin").summary


def test_a_missing_eos_is_named_as_the_reason():
    assert "needs an EOS" in convert(trained("gpt2"), "bin").loss


def test_no_part_of_a_split_model_is_replaced(tmp_path):
    first, second = (tmp_path / f"model-0000{number}-of-00002.gguf" for number in (1, 2))
    first.write_bytes((SAMPLES / "byte-level.gguf").read_bytes())
    second.write_bytes(b"GGUF and the weights")
    result = run("convert", first, "-o", second, "--force")
    assert (result.exit_code, second.read_bytes()) == (2, b"GGUF and the weights")
    assert "this is an input" in result.output


def test_nothing_is_overwritten_silently_and_the_source_never(tmp_path):
    path = tmp_path / "tokenizer.json"
    path.write_text("mine")
    with pytest.raises(MergescopeError, match="exists"):
        trained("gpt2").save(path)
    assert path.read_text() == "mine"
    trained("gpt2").save(path, overwrite=True)
    with pytest.raises(MergescopeError, match="is an input"):
        mergescope.load(path).save(path, overwrite=True)


def test_a_character_vocabulary_is_written_whole_or_not_at_all(tmp_path):
    (tmp_path / "tokenizer_config.json").write_text("mine")
    with pytest.raises(MergescopeError, match=r"tokenizer_config\.json: the file exists"):
        trained("characters").save(tmp_path / "vocab.json")
    assert os.listdir(tmp_path) == ["tokenizer_config.json"]

    trained("characters", "[MASK]").save(tmp_path / "new", to="characters")
    copy = mergescope.load(tmp_path / "new")
    assert np.array_equal(copy.encode_pair("a[MASK]", "Ж"), trained("characters", "[MASK]").encode_pair("a[MASK]", "Ж"))


def test_a_full_disk_leaves_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(MergescopeError, match="No space left"):
        trained("characters").save(tmp_path / "new", to="characters")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "to", "message"),
    [
        ("copy", None, "does not say which format"),
        ("copy.onnx", None, "does not say which format"),
        ("copy.json", "onnx", "no format called 'onnx'"),
        ("letters.json", "characters", "Call it vocab.json"),
        ("missing/copy.json", None, "no folder"),
    ],
)
def test_a_bad_destination_is_named(tmp_path, name, to, message):
    with pytest.raises(MergescopeError, match=message):
        trained("characters").save(tmp_path / name, to=to)


def test_a_tokenizer_that_cannot_run_is_not_converted():
    with pytest.raises(MergescopeError, match="It has no merges"):
        convert(trained("gpt2").replace(refusal=Refusal("It has no merges.")), "json")


def test_a_gguf_that_llama_cpp_would_refuse_is_never_written(tmp_path):
    source = trained("gpt2", "<|end|>")
    twin = Special((source.spec.special.tokens[0]._replace(text="Ġthe".encode()),))
    with pytest.raises(MergescopeError, match=r"llama\.cpp would refuse it.*same text"):
        source.replace(special=twin).save(tmp_path / "copy.gguf", lossy=True)


def test_gguf_keeps_the_template_and_the_special_ids(tmp_path):
    source = mergescope.load(SAMPLES / "byte-level.gguf")
    assert run("convert", SAMPLES / "byte-level.gguf", "-o", tmp_path / "copy.GGUF").exit_code == 0
    copy = mergescope.load(tmp_path / "copy.GGUF")
    assert copy.spec.about.chat_templates == source.spec.about.chat_templates != {}
    assert copy.spec.roles == source.spec.roles
    assert "chat template is left out" in run("convert", tmp_path / "copy.GGUF", "-o", tmp_path / "copy.json").stdout


def test_convert_exits_2_on_a_refusal_and_reports_a_lossy_copy(tmp_path):
    arguments = "convert", SAMPLES / "score-based.gguf", "-o", tmp_path / "copy.tiktoken", "--json"
    refused = run(*arguments)
    assert (refused.exit_code, os.listdir(tmp_path)) == (2, [])
    report = json.loads(run(*arguments, "--lossy").stdout)
    assert (report["verdict"], report["paths"]) == ("differs", [str(tmp_path / "copy.tiktoken")])
    assert report["witnesses"][0]["ids_a"] != report["witnesses"][0]["ids_b"]


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("a.json", "gpt2"),
        ("a.gguf", "gpt2"),
        ("a.tiktoken", "gpt2"),
        ("a.bin", "sentencepiece"),
        ("vocab.json", "characters"),
    ],
)
def test_train_writes_each_format_with_its_usual_rule(tmp_path, name, split):
    expected = trained(split)
    result = run(
        "train", "-", "--vocab-size", expected.vocab_size, "-o", tmp_path / name, "--json", input=CORPUS.encode()
    )
    report = json.loads(result.stdout)
    assert (result.exit_code, report["split"], report["vocab_size"]) == (0, split, expected.vocab_size)
    copy = mergescope.load(tmp_path / name, pattern=report["arguments"].get("pat_str"))
    assert all(np.array_equal(copy.encode(text), expected.encode(text)) for text in PROBES)


def test_train_reports_malformed_rows_and_an_early_stop(tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"text": "abab"}\n{"text": \n{"text": "ab"}\n')
    result = run("train", tmp_path / "rows.jsonl", "--special", "<|end|>", "-o", tmp_path / "out.json")
    assert "rows.jsonl:2" in result.stderr
    assert "259 tokens with 2 merges" in result.stdout
    assert "No pair was left" in result.stdout


def test_train_never_writes_over_its_corpus(tmp_path):
    (tmp_path / "text.json").write_text("some text")
    assert run("train", tmp_path / "text.json", "-o", tmp_path / "text.json", "--force").exit_code == 2
    assert (tmp_path / "text.json").read_text() == "some text"


@pytest.mark.parametrize(
    "name", ["byte-level.json", "byte-level.gguf", "id-pair.gguf", "score-based.gguf", "tokenizer.bin"]
)
def test_the_samples_are_healthy_and_know_english(name):
    sample = mergescope.load(SAMPLES / name)
    assert [finding.code for finding in mergescope.check(sample).findings if finding.severity != "note"] == []
    assert len(sample.encode("This is the first thing that they would say", add_special=False)) == 9

"""`diff` on what else decides how a model behaves: its template, its stop tokens and decoding."""

import json

import pytest

import mergescope
from tests.analysis.diagnose.planted import SAMPLES, added, bpe, document, edited, id_of, write
from tests.cli.running import run

JSON, GGUF = SAMPLES / "byte-level.json", SAMPLES / "byte-level.gguf"
END, TURN_END = id_of("<|endoftext|>"), id_of("<|im_end|>")


def outcome(a, b):
    result = mergescope.diff(a, b)
    assert result.passes == (result.verdict == "same" and "differs" not in (result.chat, result.stop, result.decode))
    return result.verdict, result.chat, result.stop, result.decode


def model_folder(path, content=None, stops=None, **config):
    path.mkdir()
    settings = {"eos_token": "<|im_end|>", "chat_template": bpe()["chat_template"]} | config
    files = {"tokenizer": content or document(), "tokenizer_config": settings}
    if stops:
        files["generation_config"] = {"eos_token_id": stops}
    for stem, value in files.items():
        (path / f"{stem}.json").write_text(json.dumps(value))
    return path


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda k: {"chat_template": "{# A comment #}" + k["chat_template"]}, ("same", "same", "same")),
        (lambda k: {"chat_template": k["chat_template"] + "."}, ("differs", "same", "same")),
        (lambda k: {"chat_template": None}, ("differs", "same", "same")),
        (lambda k: {"eos_token_id": id_of("Ġthe")}, ("same", "differs", "same")),
        (lambda k: {"eos_token_id": END}, ("same", "differs", "same")),
        (lambda k: {"eot_token_id": END}, ("same", "same", "same")),
        (lambda k: {"clean_spaces": not mergescope.load(GGUF).spec.decoding.clean_spaces}, ("same", "same", "differs")),
    ],
)
def test_each_change_reaches_its_own_verdict_and_the_status(tmp_path, change, expected):
    changed = write(tmp_path / "b.gguf", bpe() | change(bpe()))
    assert outcome(GGUF, changed) == outcome(changed, GGUF) == ("same", *expected)
    headline = run("diff", GGUF, changed, status=int("differs" in expected))
    assert headline.startswith("Differs  Text gets the same ids, but" if "differs" in expected else "Same")


def test_a_tool_tag_retyped_as_a_control_token_vanishes_from_a_reply(tmp_path):
    size = len(bpe()["tokens"])
    content = document()
    content["added_tokens"].append(added(size, "<tool_call>") | {"special": False})
    keys = bpe() | {"tokens": [*bpe()["tokens"], "<tool_call>"], "token_type": [*bpe()["token_type"], 4]}
    original = model_folder(tmp_path / "model", content)
    assert outcome(original, write(tmp_path / "good.gguf", keys)) == ("same",) * 4
    result = mergescope.diff(original, write(tmp_path / "bad.gguf", edited(keys, "token_type", {size: 3})))
    assert (result.verdict, result.decode) == ("same", "differs")
    assert "B leaves `<tool_call>`" in result.summary


def test_a_lost_decoder_shows(tmp_path):
    broken = model_folder(tmp_path / "b", document() | {"decoder": {"type": "Fuse"}})
    assert outcome(model_folder(tmp_path / "a"), broken) == ("same", "same", "same", "differs")


def test_a_format_that_cannot_hold_a_thing_does_not_differ_in_it():
    assert outcome(JSON, GGUF) == ("same", "unknown", "unknown", "same")
    assert run("diff", JSON, GGUF, "--json")["chat"] == "unknown"


@pytest.mark.parametrize(
    ("stops", "verdict"),
    [
        ([TURN_END], "same"),
        ([TURN_END, END], "same"),  # llama.cpp stops at <|endoftext|> by its name.
        ([END], "differs"),
        ([TURN_END, id_of("<|im_start|>")], "differs"),
        (None, "same"),
    ],
)
def test_stop_tokens_are_those_of_each_runtime(tmp_path, stops, verdict):
    assert mergescope.diff(model_folder(tmp_path / "model", stops=stops), GGUF).stop == verdict


def test_one_stop_id_that_holds_two_tokens_is_no_agreement(tmp_path):
    renamed = write(tmp_path / "b.gguf", edited(bpe(), "tokens", {TURN_END: "<|address|>"}))
    assert mergescope.diff(GGUF, renamed).stop == "differs"

"""Model folders against what AutoTokenizer of transformers 4.57 and 5.27 gave for them."""

import json
import pickle
from dataclasses import replace

import pytest

import mergescope
from mergescope import MergescopeError, formats
from mergescope.formats.files import MemoryFile
from mergescope.formats.folders import folder_files
from mergescope.loading import runtimes, with_runtime
from tests.formats import building
from tests.formats.model_folders import folders
from tests.tiny_files import write_gguf

RECORDED = json.loads((folders.HERE / "recorded.json").read_text())
# Folders that transformers opens, though a language's token is missing or an added token can no longer be found.
REFUSED = ("lacks the token", "in another spelling")


def digests(tokenizer, name):
    return [
        folders.digest(tokenizer.encode(text).tolist(), tokenizer.encode(text, False, False).tolist())
        for text in folders.texts(name)
    ]


def folder_of(path, vocabulary, **configs):
    """A folder with one of the prepared tokenizer.json files, and some configs."""
    (path / "tokenizer.json").write_bytes((folders.HERE / f"{vocabulary}.tokenizer.json").read_bytes())
    for name, content in configs.items():
        (path / f"{name}.json").write_text(json.dumps(content))
    return path


@pytest.mark.parametrize("name", folders.RECORDED)
def test_each_version_and_their_agreement(tmp_path, name):
    default = mergescope.load(folders.RECORDED[name](tmp_path))
    assert default.spec.about.runtime == "transformers"
    for runtime, expected in zip(("transformers-4", "transformers-5"), RECORDED[name], strict=True):
        tokenizer = with_runtime(default, runtime)
        if expected is None:
            assert tokenizer.refusal
        elif tokenizer.refusal:
            assert any(reason in tokenizer.refusal for reason in REFUSED)
        else:
            assert digests(tokenizer, name) == expected.split()
    if all(RECORDED[name]) and not default.refusal:
        in_4, in_5 = (recorded.split() for recorded in RECORDED[name])
        for ours, old, new in zip(digests(default, name), in_4, in_5, strict=True):
            assert ours == old or old != new
    elif any(RECORDED[name]) and not default.refusal:
        assert digests(default, name) == next(filter(None, RECORDED[name])).split()


def test_where_the_versions_differ_tokenizer_json_decides(tmp_path):
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": False, "legacy": False}
    tokenizer = mergescope.load(folder_of(tmp_path, "llama", tokenizer_config=config))
    ids = {name: with_runtime(tokenizer, name).encode("a<s>a").tolist() for name in runtimes(tokenizer)}
    assert ids["transformers"] == ids["tokenizers"]
    assert ids["transformers-4"] == ids["tokenizers"][1:]
    assert ids["transformers-5"] not in (ids["tokenizers"], ids["transformers-4"])


def test_a_tokenizer_json_named_alone_keeps_its_own_ids(tmp_path):
    folder_of(tmp_path, "bert", tokenizer_config={"tokenizer_class": "BertTokenizer", "do_lower_case": False})
    alone, whole = mergescope.load(tmp_path / "tokenizer.json"), mergescope.load(tmp_path)
    assert alone.spec.about.runtime == "tokenizers"
    assert alone.encode("It").tolist() == alone.encode("it").tolist() != whole.encode("It").tolist()
    chosen = mergescope.load(tmp_path / "tokenizer.json", runtime="Transformers-4")
    assert chosen.encode("It").tolist() == whole.encode("It").tolist()


@pytest.mark.parametrize(
    "configs", [{"tokenizer_config": {"tokenizer_class": "XLNetTokenizerFast"}}, {"config": {"model_type": "xlnet"}}]
)
def test_another_class_is_refused_by_name(tmp_path, configs):
    tokenizer = mergescope.load(folder_of(tmp_path, "t5", **configs))
    assert tokenizer.spec.refusal.code == "tokenizer-class"
    with pytest.raises(MergescopeError, match=r"XLNetTokenizer.*`tokenizers`"):
        tokenizer.encode("a")
    assert mergescope.load(tmp_path, runtime="tokenizers").encode("a").size


def test_a_runtime_that_does_not_apply_is_refused_with_the_choices(tmp_path):
    with pytest.raises(MergescopeError, match=r"ollama does not read tokenizer\.json\. Choose tokenizers"):
        mergescope.load(folder_of(tmp_path, "gpt2"), runtime="ollama")
    with pytest.raises(MergescopeError, match="no runtime 'vllm'"):
        mergescope.load(tmp_path, runtime="vllm")


def test_uploaded_files_can_change_runtime_and_keep_their_options(tmp_path):
    folders.write(tmp_path, "T5Tokenizer", 0)
    files = [MemoryFile(path.name, path.read_bytes()) for path in tmp_path.iterdir()]
    tokenizer = pickle.loads(pickle.dumps(mergescope.load(files, eos=False)))
    for runtime in runtimes(tokenizer):
        expected = mergescope.load(tmp_path, runtime=runtime, eos=False).encode("It is ").tolist()
        assert with_runtime(tokenizer, runtime).encode("It is ").tolist() == expected


def test_named_templates_hide_the_configs_and_belong_to_the_model(tmp_path):
    folder_of(tmp_path, "gpt2", tokenizer_config={"chat_template": [{"name": "old", "template": "O"}]})
    (tmp_path / "additional_chat_templates").mkdir()
    (tmp_path / "additional_chat_templates" / "Tool_Use.jinja").write_text("T")
    (tmp_path / "chat_template.jinja").write_text("D")
    (tmp_path / "stray.jinja").write_text("S")
    for source in tmp_path, tmp_path / "tokenizer.json":
        about = mergescope.load(source).spec.about
        assert about.chat_templates == {"default": "D", "Tool_Use": "T"}
        assert len(about.paths) == 4


def test_a_runtime_picks_its_own_file_from_a_folder(tmp_path):
    folder_of(tmp_path, "llama", tokenizer_config={"tokenizer_class": "LlamaTokenizer"})
    (tmp_path / "tokenizer.model").write_bytes((folders.HERE / "bpe.model").read_bytes())
    write_gguf(tmp_path / "x.gguf")
    read = [mergescope.load(tmp_path, runtime=name).spec.about.files[0] for name in (None, "sentencepiece", "ollama")]
    assert read == ["tokenizer.json", "tokenizer.model", "x.gguf"]


def test_codes_in_a_model_folder_are_refused_by_their_class(tmp_path):
    (tmp_path / "bpe.codes").write_text("t h 9\nth e</w> 5\n")
    (tmp_path / "vocab.txt").write_text("the 90\nth@@ 70\ne 7\n")
    (tmp_path / "config.json").write_text('{"tokenizer_class": "PhobertTokenizer"}')
    assert "PhobertTokenizer" in mergescope.load(tmp_path).refusal
    assert mergescope.load(tmp_path / "bpe.codes").refusal is None


def test_marian_passes_over_a_tokenizer_json(tmp_path):
    expected = mergescope.load(folders.write(tmp_path, "MarianTokenizer", 0)).encode(">>fra<< It is").tolist()
    assert mergescope.load(folder_of(tmp_path, "t5")).encode(">>fra<< It is").tolist() == expected


def test_another_runtime_reads_the_files_as_they_were_when_loaded(tmp_path):
    tokenizer = mergescope.load(folders.write(tmp_path, "LlamaTokenizer", 0))
    expected = with_runtime(tokenizer, "transformers-4").encode("It is").tolist()
    for path in tmp_path.iterdir():
        path.unlink()
    assert with_runtime(tokenizer, "transformers-4").encode("It is").tolist() == expected


@pytest.mark.parametrize("runtime", ["transformers", "transformers-4", "transformers-5"])
@pytest.mark.parametrize("seed", [0, 1])
def test_a_text_that_code_llama_would_fill_in_is_refused(tmp_path, seed, runtime):
    tokenizer = mergescope.load(folders.write(tmp_path, "CodeLlamaTokenizer", seed), runtime=runtime)
    text = "def f(<FILL_ME>):"
    for call in (
        lambda: tokenizer.encode(text),
        lambda: tokenizer.encode(text.encode(), parse_special=False),
        lambda: tokenizer.encode_batch(["a"] * 40 + [text]),
        lambda: tokenizer.trace(text),
        lambda: tokenizer.configured(bos=False).encode(text),
    ):
        with pytest.raises(MergescopeError, match="'<FILL_ME>' into a prompt for infilling"):
            call()
    assert len(tokenizer.encode_batch(["<FILL", "_ME>"] * 20)) == 40


def test_a_long_text_is_never_cut_inside_the_fill_token(tmp_path):
    tokenizer = mergescope.load(folders.write(tmp_path, "CodeLlamaTokenizer", 1), runtime="transformers-4")
    unaware = tokenizer.replace(special=replace(tokenizer.spec.special, refused=()))
    assert unaware.safe_cut("<FILL_ME>")
    assert not tokenizer.safe_cut("<FILL_ME>")
    assert tokenizer.safe_cut("Elizabeth answered him " * 30)


def test_only_version_4_fills_in_a_pair_and_at_the_configs_own_token(tmp_path):
    default = mergescope.load(folders.with_settings(tmp_path, "CodeLlamaTokenizer", 1, fill_token="<GAP>"))
    in_4, in_5 = (with_runtime(default, f"transformers-{version}") for version in (4, 5))
    with pytest.raises(MergescopeError, match="a pair of texts into a prompt"):
        in_4.encode_pair("a", "b")
    assert default.encode_pair("a", "b").size and in_5.encode_pair("a", "b").size
    refused = [[each.text for each in tokenizer.spec.special.refused] for tokenizer in (in_4, in_5, default)]
    assert refused == [[b"<GAP>"], [b"<FILL_ME>"], [b"<GAP>", b"<FILL_ME>"]]
    assert not with_runtime(default, "tokenizers").spec.special.refused


def test_fix_mistral_regex_is_refused_where_the_hubs_tags_decide(tmp_path):
    files = folder_files(folders.RECORDED["mistral"](tmp_path))
    on_hub = mergescope.Tokenizer(formats.read(files, repository="someone/model"))
    for runtime in "transformers", "transformers-4", "transformers-5":
        assert "`fix_mistral_regex`" in with_runtime(on_hub, runtime).refusal


@pytest.mark.parametrize(
    ("class_name", "settings", "named"),
    [
        ("GPT2Tokenizer", {"fast_tokenizer_files": ["tokenizer.4.0.0.json"]}, "fast_tokenizer_files"),
        ("MarianTokenizer", {"sp_model_kwargs": {"enable_sampling": True}}, "enable_sampling"),
        ("MarianTokenizer", {"added_tokens_decoder": {"300": {"content": "x", "single_word": True}}}, "single_word"),
        ("XLMRobertaTokenizer", {"mask_token": None}, "mask_token"),
    ],
)
def test_a_setting_that_is_not_reproduced_is_refused_by_name(tmp_path, class_name, settings, named):
    folders.with_settings(tmp_path, class_name, 0, **settings)
    assert f"`{named}`" in mergescope.load(tmp_path, runtime="transformers-5").refusal


def test_a_setting_in_the_map_of_special_tokens_is_refused(tmp_path):
    config = {"tokenizer_class": "BertTokenizer"}
    folder_of(tmp_path, "bert", tokenizer_config=config, special_tokens_map={"do_lower_case": False})
    assert "`do_lower_case` in special_tokens_map.json" in mergescope.load(tmp_path).refusal


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["tokenizer_config.json", "config.json"], "its vocabulary is missing"),
        (["tokenizer_config.json", "adapter_config.json"], "that of its base model"),
        (["tokenizer.json"], "under the wrong name"),
    ],
)
def test_a_folder_without_a_vocabulary_says_why(tmp_path, files, cause):
    for name in files:
        (tmp_path / name).write_text('{"tokenizer_class": "BertTokenizer"}')
    with pytest.raises(MergescopeError, match=cause):
        mergescope.load(tmp_path)


def test_a_vocabulary_text_in_a_model_folder_is_refused_by_its_class(tmp_path):
    (tmp_path / "rwkv_vocab_v20230424.txt").write_bytes(building.rwkv_text())
    (tmp_path / "config.json").write_text('{"model_type": "rwkv"}')
    assert mergescope.load(tmp_path).refusal is None
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "RwkvTokenizer"}')
    assert "RwkvTokenizer" in mergescope.load(tmp_path).refusal
    assert mergescope.load(tmp_path / "rwkv_vocab_v20230424.txt").refusal is None


def test_configs_that_renumber_a_sentencepiece_model_are_refused(tmp_path):
    (tmp_path / "tokenizer.model").write_bytes((folders.HERE / "bpe.model").read_bytes())
    (tmp_path / "added_tokens.json").write_text('{"<pad>": 1}')
    assert "renumber its pieces" in mergescope.load(tmp_path).refusal
    bare = mergescope.load(folders.HERE / "bpe.model").encode("It is").tolist()
    assert mergescope.load(tmp_path, runtime="sentencepiece").encode("It is").tolist() == bare


def test_older_files_that_were_not_fetched_are_not_taken_to_be_missing(tmp_path):
    expected = digests(mergescope.load(folders.RECORDED["no-tokenizer-file"](tmp_path)), "hub")
    fetched = [file for file in folder_files(tmp_path) if file.name not in ("vocab.json", "merges.txt")]
    on_hub = mergescope.Tokenizer(formats.read(fetched, repository="someone/model"))
    assert digests(on_hub, "hub") == expected
    assert with_runtime(on_hub, "transformers-4").spec.refusal.code == "unsupported"

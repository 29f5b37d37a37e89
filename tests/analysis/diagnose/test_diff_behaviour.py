"""`diff` on what else decides how a model behaves: its template, its stop tokens and decoding."""

import json
from dataclasses import replace

import pytest
import tokenizers

import mergescope
from mergescope.spec import RefusedText
from tests.analysis.diagnose.planted import (
    END_OF_TEXT,
    SAMPLES,
    added,
    bpe,
    document,
    edited,
    folder,
    id_of,
    loud,
    spm,
    write,
)
from tests.cli.running import run

JSON, GGUF = SAMPLES / "byte-level.json", SAMPLES / "byte-level.gguf"
END, TURN_END = id_of("<|endoftext|>"), id_of("<|im_end|>")


def outcome(a, b):
    result = mergescope.diff(a, b)
    assert result.passes == (
        result.verdict == "same" and "differs" not in (result.chat, result.stop, result.decode, result.batch)
    )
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


@pytest.mark.parametrize(
    ("pattern", "verdict", "reason"),
    [
        ({"String": "q, q"}, "differs", "A's decoder prints `q,␣q` where B's prints `!`"),
        ({"Regex": "q+"}, "unknown", "cannot be run here"),
    ],
)
def test_a_decoder_step_that_no_single_token_shows(tmp_path, pattern, verdict, reason):
    steps = [document()["decoder"], {"type": "Replace", "pattern": pattern, "content": "!"}]
    changed = model_folder(tmp_path / "b", document() | {"decoder": {"type": "Sequence", "decoders": steps}})
    result = mergescope.diff(model_folder(tmp_path / "a"), changed)
    assert result.decode == verdict
    assert reason in result.markdown()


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


TRUNCATION = {"direction": "Right", "max_length": 512, "strategy": "LongestFirst", "stride": 0}
PADDING = {"strategy": {"Fixed": 128}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "!"}
PAIR = [{"Sequence": {"id": "A", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": 0}}]
ONE_SEGMENT = {"type": "TemplateProcessing", "single": PAIR[:1], "pair": PAIR, "special_tokens": {}}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"truncation": TRUNCATION}, "keeps only the first 512 ids"),
        ({"padding": PADDING}, "pads every text to 128 ids"),
        ({"post_processor": ONE_SEGMENT}, "joins a pair of texts"),
        ({"decoder": None}, "has no `decoder`"),
    ],
)
def test_what_saving_changes_beside_the_tokens(tmp_path, change, words):
    result = mergescope.diff(model_folder(tmp_path / "a"), model_folder(tmp_path / "b", document() | change))
    assert (result.verdict, result.passes) == ("same", False)
    assert words in result.summary


def test_a_format_without_truncation_does_not_differ_in_it(tmp_path):
    result = mergescope.diff(model_folder(tmp_path / "a", document() | {"truncation": TRUNCATION}), GGUF)
    assert (result.batch, result.passes) == ("unknown", True)


def test_a_callers_defaults_are_named_and_pass(tmp_path):
    result = mergescope.diff(model_folder(tmp_path / "a"), model_folder(tmp_path / "b", padding_side="left"))
    assert result.passes
    assert "`padding_side` is right in A and left in B" in result.summary


def test_a_key_that_only_one_version_of_transformers_reads(tmp_path):
    """Version 4 rebuilds the post-processor from `add_eos_token`, and version 5 keeps the file's."""
    a, b = (
        model_folder(tmp_path / str(adds), tokenizer_class="GPTNeoXTokenizerFast", add_eos_token=adds)
        for adds in (False, True)
    )
    result = mergescope.diff(a, b)
    assert result.verdict == "differs"
    assert result.summary.endswith("This shows only under transformers 4.")
    assert result.witnesses[0].ids_b == [TURN_END]


BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
DIGITS = {"type": "Digits", "individual_digits": True}


def splitting(*steps):
    return document() | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}


def changed_model(**fields):
    return document() | {"model": document()["model"] | fields}


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        (document(), changed_model(merges=document()["model"]["merges"][:2000]), "ends after 2,000"),
        (document(), changed_model(merges=[]), "B has no merges at all"),
        (document() | {"normalizer": {"type": "NFC"}}, document() | {"normalizer": {"type": "NFKC"}}, "NFC where B"),
        (splitting(BYTE_LEVEL), splitting(DIGITS, BYTE_LEVEL), "only B splits by"),
        (splitting(DIGITS, BYTE_LEVEL), splitting(BYTE_LEVEL, DIGITS), "B splits again after its byte-level step"),
        (splitting(BYTE_LEVEL), splitting(BYTE_LEVEL | {"use_regex": False}), "only A splits by"),
    ],
    ids=["merges cut", "no merges", "another form", "one more split", "another order", "no split"],
)
def test_the_headline_says_how_the_two_differ(tmp_path, a, b, words):
    assert words in mergescope.diff(model_folder(tmp_path / "a", a), model_folder(tmp_path / "b", b)).summary


def test_a_text_that_is_refused_is_neither_the_same_nor_a_failure():
    plain = mergescope.load(JSON)
    refusing = plain.replace(special=replace(plain.spec.special, refused=(RefusedText(b"<FILL_ME>", "It is code."),)))
    result = mergescope.diff(refusing, plain)
    assert (result.verdict, result.failures) == ("unknown", ())
    assert "`<FILL_ME>`" in result.summary


def test_padding_rows_are_named(tmp_path):
    a, b = (folder(tmp_path / str(rows), config={"vocab_size": rows}) for rows in (4096, 4224))
    result = mergescope.diff(a, b)
    assert result.passes
    assert "4,096 and 4,224" in result.summary


def test_a_lost_file_is_named_though_nothing_differs(tmp_path):
    result = mergescope.diff(model_folder(tmp_path / "a", stops=[TURN_END]), model_folder(tmp_path / "b"))
    assert result.verdict == "same"
    assert "only A has `generation_config.json`" in result.summary


def test_a_folders_config_decides_on_bos_for_its_sentencepiece_model(tmp_path):
    (tmp_path / "tokenizer.model").write_bytes((SAMPLES.parent / "tests/formats/model_folders/bpe.model").read_bytes())
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer", "add_bos_token": false}')
    without_bos = mergescope.load(tmp_path)
    with_bos = without_bos.configured(bos=True)
    assert "A adds nothing before the text" in mergescope.diff(without_bos, with_bos).summary
    assert mergescope.explain(without_bos, "the", with_bos.encode("the")).causes[0].code == "bos"


def test_only_transformers_4_tidies_the_spaces_of_bpe(tmp_path):
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": True}
    path = folder(tmp_path, tokenizer_config=settings)
    older, newer = (mergescope.load(path, runtime=f"transformers-{version}") for version in (4, 5))
    assert mergescope.diff(older, newer).decode == "differs"


FIXED = {"strategy": {"Fixed": 8}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "!"}


@pytest.mark.parametrize(
    "change", [{"direction": "Left"}, {"pad_id": 1}, {"pad_to_multiple_of": 16}, {"strategy": "BatchLongest"}]
)
def test_each_setting_of_padding_counts(tmp_path, change):
    a = model_folder(tmp_path / "a", document() | {"padding": FIXED})
    b = model_folder(tmp_path / "b", document() | {"padding": FIXED | change})
    assert mergescope.diff(a, b).batch == "differs"


def test_two_folders_stop_alike_only_if_they_do_in_every_program(tmp_path):
    a = model_folder(tmp_path / "a", stops=[END], eos_token="<|im_end|>")
    b = model_folder(tmp_path / "b", stops=[END], eos_token="<|endoftext|>")
    assert "in vLLM A stops at" in mergescope.diff(a, b).summary
    c = model_folder(tmp_path / "c", stops=[END], eos_token="<|endoftext|>")
    (c / "generation_config.json").write_text(json.dumps({"eos_token_id": END, "stop_strings": ["\n\n"]}))
    assert mergescope.diff(b, c).stop == "differs"


def test_two_ggufs_differ_if_llama_cpp_stops_at_a_token_in_only_one(tmp_path):
    changed = write(tmp_path / "b.gguf", bpe() | {"fim_sep_token_id": 300})
    assert "(300) only in B" in mergescope.diff(GGUF, changed).summary


def test_a_tag_that_became_pad_vanishes_from_replies(tmp_path):
    content = document()
    content["added_tokens"].append(added(4096, "<think>"))
    a = model_folder(tmp_path / "a", content, tokenizer_class="PreTrainedTokenizerFast")
    b = model_folder(tmp_path / "b", content, tokenizer_class="PreTrainedTokenizerFast", pad_token="<think>")
    assert "B leaves `<think>` (4096) out of a reply" in mergescope.diff(a, b).summary


def test_a_model_type_counts_though_only_one_version_goes_by_it(tmp_path):
    """For this type, transformers 5.27 builds Qwen's pipeline, and 4.57 follows tokenizer.json."""
    a, b = (model_folder(tmp_path / name, tokenizer_class="PreTrainedTokenizerFast") for name in "ab")
    (b / "config.json").write_text(json.dumps({"model_type": "qwen2"}))
    assert mergescope.diff(a, b).summary.endswith("This shows only under transformers 5.")


def test_a_template_that_only_a_processor_finds_is_a_difference(tmp_path):
    template = bpe()["chat_template"]
    a = model_folder(tmp_path / "a", chat_template=template)
    b = model_folder(tmp_path / "b", chat_template=None)
    (b / "chat_template.json").write_text(json.dumps({"chat_template": template}))
    assert "only in chat_template.json" in mergescope.diff(a, b).summary


def test_the_closing_command_tells_two_files_of_one_name_apart(tmp_path):
    files = [folder(tmp_path / name) / "tokenizer.json" for name in ("old", "new")]
    assert "mergescope diff ./old/tokenizer.json ./new/tokenizer.json" in mergescope.diff(*files).markdown()


def test_stop_strings_are_compared_past_those_that_a_message_lists(tmp_path):
    folders = [model_folder(tmp_path / name, stops=[END]) for name in "abc"]
    for path, strings in zip(folders, ["abcdefg", "abcdefh", "gfedcbaa"], strict=True):
        (path / "generation_config.json").write_text(json.dumps({"eos_token_id": END, "stop_strings": list(strings)}))
    difference = mergescope.diff(folders[0], folders[1])
    assert difference.stop == "differs"
    assert "`stop_strings` has `g` only in A and `h` only in B" in difference.summary
    assert mergescope.diff(folders[0], folders[2]).stop == "same"


def test_an_added_token_that_only_tokenizers_decodes(tmp_path):
    newline = id_of("Ċ")
    content = document()
    content["added_tokens"].append(added(newline, "Ċ"))
    assert tokenizers.Tokenizer.from_str(json.dumps(content)).decode([newline]) == "\n"
    converted = write(tmp_path / "a.gguf", edited(bpe(), "token_type", {newline: 4}))
    result = mergescope.diff(model_folder(tmp_path / "original", content), converted)
    assert (result.verdict, result.decode, result.passes) == ("same", "differs", False)
    assert mergescope.diff(GGUF, converted).decode == "differs"
    assert loud(converted)["byte-coverage"].title == "Tokens of single bytes have the wrong type"


@pytest.mark.parametrize("kind", [1, 2, 3, 4, 5])
def test_a_byte_token_of_any_other_type_decodes_otherwise(tmp_path, kind):
    damaged = write(tmp_path / "a.gguf", edited(spm(), "token_type", {id_of("<0x0A>", spm()): kind}))
    assert mergescope.diff(SAMPLES / "score-based.gguf", damaged).decode == "differs"


def bert_folder(path, words=("a",), **config):
    path.mkdir()
    ids = {word: i for i, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[MASK]", "[SEP]", "sep", "'", *words])}
    tokenizers.implementations.BertWordPieceTokenizer(ids).save(str(path / "tokenizer.json"))
    (path / "config.json").write_text(json.dumps({"model_type": "bert", "type_vocab_size": 2}))
    (path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "BertTokenizer"} | config))
    return path


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"model_input_names": ["input_ids", "attention_mask"]}, "no `token_type_ids` for B's pairs"),
        ({"clean_up_tokenization_spaces": True}, "B removes the space before punctuation"),
        ({"sep_token": None}, "no `sep_token`"),
    ],
)
def test_one_setting_of_a_bert_folder(tmp_path, config, words):
    result = mergescope.diff(bert_folder(tmp_path / "a"), bert_folder(tmp_path / "b", **config))
    assert not result.passes
    assert words in result.summary
    assert ("pair-template" in loud(tmp_path / "b")) == ("model_input_names" in config)
    assert ("loader-class" in loud(tmp_path / "b")) == ("sep_token" in config)


def test_an_unset_role_is_not_taken_for_the_word_that_names_it(tmp_path):
    model = mergescope.load(bert_folder(tmp_path / "a", sep_token=None), runtime="transformers-5")
    with pytest.raises(mergescope.MergescopeError, match="no `sep_token`"):
        model.encode("a")


def test_a_lost_config_that_only_one_version_misses(tmp_path):
    whole = model_folder(tmp_path / "a", tokenizer_class="GPT2Tokenizer", bos_token="<|im_start|>")
    lacking = folder(tmp_path / "b", special_tokens_map={"bos_token": "<|im_start|>"}, config={"model_type": "llama"})
    assert "only under transformers 4" in mergescope.diff(whole, lacking).summary


@pytest.mark.parametrize(("start", "kept"), [("\ufeff", None), ("", 0)])
def test_a_template_file_that_is_empty_or_has_a_byte_order_mark(tmp_path, start, kept):
    damaged = model_folder(tmp_path / "b")
    (damaged / "chat_template.jinja").write_text(start + bpe()["chat_template"][:kept], "utf-8")
    assert mergescope.diff(model_folder(tmp_path / "a"), damaged).chat == "differs"


def test_a_template_with_which_llama_server_does_not_start(tmp_path):
    template = "{{ '%s' % '' }}" + bpe()["chat_template"]
    assert mergescope.diff(GGUF, write(tmp_path / "a.gguf", bpe() | {"chat_template": template})).chat == "differs"


def test_another_eos_token_counts_even_if_both_are_stop_ids(tmp_path):
    a = model_folder(tmp_path / "a", stops=[END, END_OF_TEXT], eos_token="<|im_end|>")
    b = model_folder(tmp_path / "b", stops=[END, END_OF_TEXT], eos_token="<|endoftext|>")
    result = mergescope.diff(a, b)
    assert (result.verdict, result.stop, result.passes) == ("same", "differs", False)

"""A fault that is found in its usual form is also found in its less usual ones, by each of the tools."""

import codecs
import json

import pytest
import tokenizers

import mergescope
from mergescope.analysis.diagnose.check import sweep
from mergescope.formats.families import GPT2_PATTERN
from mergescope.formats.files import MemoryFile
from tests.analysis.diagnose.planted import (
    CHATML,
    END,
    SAMPLES,
    added,
    bpe,
    chat_folder,
    document,
    edited,
    folder,
    id_of,
    loud,
    sample_family,
    split_by,
    spm,
    titles,
    with_tokens,
    write,
)

SIZE = len(bpe()["tokens"])
CHAT_CONFIG = {"eos_token": "<|im_end|>", "chat_template": bpe()["chat_template"]}


@pytest.mark.parametrize("config", [{}, {"tokenizer_config": CHAT_CONFIG}])
@pytest.mark.parametrize("eos", [".", "Ċ", "<|im_start|>"])
def test_an_unfit_eos_differs_from_an_original_that_lists_no_stop_ids(tmp_path, config, eos):
    original = folder(tmp_path / "original", **config)
    result = mergescope.diff(original, write(tmp_path / "a.gguf", bpe() | {"eos_token_id": id_of(eos)}))
    assert (result.stop, result.passes) == ("differs", False)
    assert f"` ({id_of(eos)}), and" in result.markdown()
    assert mergescope.diff(original, SAMPLES / "byte-level.gguf").passes


def test_added_spaces_as_eos(tmp_path):
    path = write(tmp_path / "a.gguf", with_tokens([" " * 40], 4, eos_token_id=SIZE))
    assert loud(path)["stop-token"].title == "A stop token is ordinary text"


def test_a_stop_token_that_comes_only_after_the_next_turns_role(tmp_path):
    parts = {"added_tokens": [*document()["added_tokens"], added(SIZE, "<|end_header|>", special=True)]}
    source = "{% for m in messages %}<|im_start|>{{ m.role }}<|end_header|>{{ m.content }}<|im_end|>{% endfor %}"
    path = chat_folder(tmp_path, parts, {"chat_template": source}, generation_config={"eos_token_id": SIZE})
    assert "transformers will run on" in loud(path)["stop-token"].message


def test_bos_as_the_only_stop_id_is_replaced(tmp_path):
    path = chat_folder(tmp_path / "a", generation_config={"bos_token_id": END - 1, "eos_token_id": END - 1})
    mergescope.fix(path, tmp_path / "out")
    assert json.loads((tmp_path / "out/generation_config.json").read_text())["eos_token_id"] == END


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        ("|'d", "", "O'data"),
        ("|'m", "", "O'more"),
        (r" ?\p{L}+", " ?[a-zA-Z]+", "Café déjà"),
        (r"\p{L}+", r"[\p{L}\p{M}]+", "है।"),
    ],
)
def test_a_pattern_that_is_wrong_only_for_some_words(tmp_path, monkeypatch, old, new, text):
    right = tokenizers.ByteLevelBPETokenizer()
    right.train_from_iterator(["Café déjà\ndata\nmore\nI'd I'm है।"], min_frequency=1, show_progress=False)
    right.save(str(tmp_path / "right.json"))
    sample_family(monkeypatch, tmp_path / "right.json", pres=("gpt-2",), pattern=GPT2_PATTERN)
    path = folder(tmp_path / "a", json.loads(right.to_str()) | split_by(GPT2_PATTERN.replace(old, new)))

    def ids(model):
        return tokenizers.Tokenizer.from_file(str(model / "tokenizer.json")).encode(text).ids

    assert ids(path) != right.encode(text).ids
    assert "pre-tokenizer" in loud(path)
    mergescope.fix(path, tmp_path / "out")
    assert ids(tmp_path / "out") == right.encode(text).ids


def test_a_pattern_that_is_nearly_right_is_taken_from_a_gguf(tmp_path):
    path = folder(tmp_path / "a", document() | split_by(GPT2_PATTERN.replace("|'d", "")))
    assert mergescope.fix(path, like=SAMPLES / "byte-level.gguf").diff.verdict == "same"


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json"])
def test_a_byte_order_mark_is_named_by_diff_and_removed_by_fix(tmp_path, name):
    path = chat_folder(tmp_path / "a")
    clean = (path / name).read_bytes()
    (path / name).write_bytes(codecs.BOM_UTF8 + clean)
    assert f"B's {name} starts with a byte order mark" in mergescope.diff(chat_folder(tmp_path / "b"), path).summary
    assert not mergescope.fix(path, tmp_path / "out").remaining
    assert (tmp_path / "out" / name).read_bytes() == clean


def test_a_working_template_is_not_replaced_by_one_that_cannot_run(tmp_path):
    reference = chat_folder(tmp_path / "b", config={"chat_template": "{{ raise_exception('No') }}"})
    with pytest.raises(mergescope.MergescopeError, match="its chat template works"):
        mergescope.fix(chat_folder(tmp_path / "a"), tmp_path / "out", like=reference)
    assert not (tmp_path / "out").exists()


def test_a_lost_template_matters_more_than_a_normal_form(tmp_path):
    original = chat_folder(tmp_path / "a", {"normalizer": {"type": "NFC"}})
    summary = mergescope.diff(original, write(tmp_path / "b.gguf", bpe() | {"chat_template": None})).summary
    assert summary.index("no chat template") < summary.index("NFC")


def test_a_closing_token_that_is_there_twice(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\nso")
    assert "is there twice" in mergescope.explain(tmp_path / "vocab.txt", "so [SEP]", [2, 4, 3, 3]).summary
    assert "twice" not in mergescope.explain(tmp_path / "vocab.txt", "so", [2, 4, 3]).summary


def test_explain_knows_a_spare_row(tmp_path):
    path = chat_folder(tmp_path)
    (path / "config.json").write_text(json.dumps({"vocab_size": SIZE + 64}))
    assert "spare rows" in mergescope.explain(path, "a", [id_of("a"), SIZE + 5]).markdown()


def test_a_report_tells_two_dropped_files_of_one_name_apart():
    data = (SAMPLES / "byte-level.json").read_bytes()
    first, second = (mergescope.load([MemoryFile("tokenizer.json", data)]) for _ in range(2))
    assert "fix ./A/tokenizer.json --like ./B/tokenizer.json" in mergescope.fix(first, like=second).markdown()


def test_a_report_on_installed_models_can_be_made_again_and_hides_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    report = sweep({"publisher/a": str(write(tmp_path / "a.gguf", bpe()))}).markdown()
    assert "mergescope check -- a.gguf" in report
    assert str(tmp_path) not in report


def test_swapped_words_matter_more_than_another_template(tmp_path):
    model = document()["model"]
    swapped = model | {"vocab": model["vocab"] | {"Ġnot": id_of("Ġalso"), "Ġalso": id_of("Ġnot")}}
    other = chat_folder(tmp_path / "b", {"model": swapped}, {"chat_template": "Hi" + CHATML})
    assert mergescope.diff(chat_folder(tmp_path / "a"), other).summary.startswith("The vocabularies number")


def test_a_note_on_the_references_stop_tokens_excuses_no_fault(tmp_path):
    path = chat_folder(tmp_path / "a", generation_config={"eos_token_id": END, "suppress_tokens": [END]})
    assert mergescope.fix(path, like=chat_folder(tmp_path / "b")).diff.passes


@pytest.mark.parametrize(("key", "wrong", "right"), [("seperator_token_id", 4, 3), ("unknown_token_id", 3, 1)])
def test_a_role_of_bert_that_another_special_token_has(tmp_path, key, wrong, right):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "▁so"]
    keys = {"model": "bert", "tokens": tokens, "token_type": [3, 3, 3, 3, 3, 1], "bos_token_id": 2}
    keys |= {"seperator_token_id": 3, "unknown_token_id": 1, "padding_token_id": 0, "mask_token_id": 4}
    assert "role-wrong" not in loud(write(tmp_path / "a.gguf", keys, architecture="bert"))
    [change] = mergescope.fix(write(tmp_path / "b.gguf", keys | {key: wrong}, architecture="bert")).changes
    assert change.change.endswith(f"({right})")


def test_unknown_as_the_bos_of_another_architecture(tmp_path, monkeypatch):
    sample_family(monkeypatch, "score-based.gguf", bos="<s>")
    assert "bos-wrong" not in loud(write(tmp_path / "a.gguf", spm(), architecture="phi3"))
    assert "bos-wrong" in loud(write(tmp_path / "b.gguf", spm() | {"bos_token_id": 0}, architecture="phi3"))


def test_the_start_of_the_next_turn_as_a_ggufs_eos(tmp_path):
    source = "{% for m in messages %}{{ '<|user|>' if m.role == 'user' }}{{ m.content }}<|im_end|>{% endfor %}"
    keys = with_tokens(["<|user|>"], 3, chat_template=source, eos_token_id=SIZE, eot_token_id=None)
    assert "only if the model goes on" in loud(write(tmp_path / "a.gguf", keys))["stop-token"].message


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("if add_gen", "if not add_gen", "only when that is not asked for"),
        ("in messages", "in messages | reverse", "in another order"),
        ("m.content", "m.content | lower", "changes the user's message"),
    ],
)
def test_a_template_that_is_turned_round(tmp_path, old, new, words):
    assert words in " ".join(titles(chat_folder(tmp_path, config={"chat_template": CHATML.replace(old, new)})))


def test_a_vocab_txt_that_ends_early_beside_a_whole_tokenizer_json(tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "so", "it", "is"]
    tokenizers.BertWordPieceTokenizer({word: i for i, word in enumerate(words)}).save(str(tmp_path / "tokenizer.json"))
    for count, is_cut in (len(words), False), (6, True):
        (tmp_path / "vocab.txt").write_text("\n".join(words[:count]) + "\n")
        assert ("vocab.txt is cut off" in titles(tmp_path)) == is_cut


def test_a_sentencepiece_word_that_is_typed_as_control(tmp_path):
    keys = edited(spm(), "token_type", {id_of("▁the", spm()): 3})
    mergescope.fix(write(tmp_path / "a.gguf", keys), tmp_path / "b.gguf")
    assert mergescope.diff(tmp_path / "b.gguf", write(tmp_path / "c.gguf", spm())).passes


@pytest.mark.parametrize(("ids", "name"), [([2, 2, 2, 4, 3], "`[CLS]` (2)"), ([2, 4, 3, 3, 3], "`[SEP]` (3)")])
def test_a_token_that_is_added_three_times(tmp_path, ids, name):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\nso")
    assert mergescope.explain(tmp_path / "vocab.txt", "so", ids).causes[0].clause == f"added {name} 3 times"


@pytest.mark.parametrize("question", ["Привет, как у тебя дела?", "Is it so?"])
def test_a_bare_question_in_short_or_foreign_words_is_not_another_vocabularys(tmp_path, question):
    ids = tokenizers.Tokenizer.from_str(json.dumps(document())).encode(question).ids
    text = f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
    assert [cause.code for cause in mergescope.explain(chat_folder(tmp_path), text, ids).causes] == ["chat-prompt"]


def test_a_vocabulary_with_two_unknown_tokens_keeps_its_own(tmp_path):
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "[UNK]", "[SEP]", "▁so"]
    keys = {"model": "bert", "tokens": tokens, "token_type": [3] * 6 + [1], "bos_token_id": 0, "mask_token_id": 3}
    keys |= {"seperator_token_id": 2, "unknown_token_id": 4, "padding_token_id": 1}
    assert not mergescope.fix(write(tmp_path / "a.gguf", keys, architecture="bert")).changes


def test_a_pattern_that_is_stored_as_plain_text(tmp_path):
    parts = split_by(GPT2_PATTERN)
    parts["pre_tokenizer"]["pretokenizers"][0]["pattern"] = {"String": GPT2_PATTERN}
    assert loud(folder(tmp_path, document() | parts))["pre-tokenizer"].title.endswith("stored as plain text")


def test_a_decoder_whose_table_is_too_short():
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(document()))
    short = next(i for i in reversed(range(END - 2)) if len(tokenizer.decode([i])) < 6)
    ids = tokenizer.encode("It is").ids
    result = mergescope.explain(SAMPLES / "byte-level.json", ids=[ids[0], short, *ids[1:]], decoded="It is")
    assert f"ids from {short} up" in result.summary


def test_an_empty_token_in_a_pasted_list_is_refused():
    with pytest.raises(mergescope.MergescopeError, match="empty token"):
        mergescope.explain(SAMPLES / "byte-level.json", "So", '["", ""]')


def test_a_text_that_is_cut_inside_a_character():
    assert "not valid UTF-8" in mergescope.explain(SAMPLES / "byte-level.json", b"\xe6\xad", [0xE6, 0xAD]).summary


def test_each_line_of_a_reports_overview_has_its_label(tmp_path):
    path = chat_folder(tmp_path, config={"chat_template": "{{ messages | reverse | list }}"})
    for file in path.iterdir():
        file.write_bytes(codecs.BOM_UTF8 + file.read_bytes())
    report = mergescope.check(path).markdown()
    assert report.count("- **Warning:** ") >= 3
    assert "**:**" not in report

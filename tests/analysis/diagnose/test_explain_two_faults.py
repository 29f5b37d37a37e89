"""A program that gets another text, and also encodes it wrongly. The programs are made with `tokenizers`."""

import json
from itertools import pairwise

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

import mergescope
from tests.analysis.diagnose.planted import SAMPLES, document, folder

TEXT = "The sister's  friends went home, and said so."
WORDS = ["[UNK]", "the", "cafe", "is", "very", "near", "query", ":", "to", "us", "all"]
OTHER_TEXTS = [
    (f"query: {TEXT}", "`query:␣` before it"),
    (f"{TEXT} Answer:", "`␣Answer:` after it"),
    (TEXT.replace("went home", "went back to her home"), "`back␣to␣her␣` put in"),
]


def saved(tokenizer, path):
    return folder(path, json.loads(tokenizer.to_str()))


def byte_level():
    return Tokenizer.from_str(json.dumps(document()))


def word_piece(strips_accents):
    tokenizer = Tokenizer(models.WordPiece({word: i for i, word in enumerate(WORDS)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(strip_accents=strips_accents)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens(["[UNK]"])
    return tokenizer


@pytest.mark.parametrize(("received", "words"), OTHER_TEXTS)
def test_another_text_and_another_split(received, words):
    program = byte_level()
    cut_at_apostrophes = pre_tokenizers.Split("'", "isolated")
    program.pre_tokenizer = pre_tokenizers.Sequence([cut_at_apostrophes, program.pre_tokenizer])
    assert program.encode(received).ids != byte_level().encode(received).ids

    result = mergescope.explain(SAMPLES / "byte-level.json", TEXT, program.encode(received).ids)
    other_text, split = result.causes
    assert words in other_text.clause
    assert split.stage == "split"
    # One apostrophe fits several splits, and the report must not be sure of one.
    assert result.rivals
    assert all(rival.ids != rival.likeliest_ids for rival in result.rivals)


@pytest.mark.parametrize("received", ["query: the café is near to us all", "the café is very near to us all"])
def test_the_unknown_token_is_not_taken_for_text_that_the_program_got(tmp_path, received):
    ids = word_piece(strips_accents=False).encode(received).ids
    result = mergescope.explain(saved(word_piece(strips_accents=True), tmp_path), "the café is near to us all", ids)
    assert [cause.code for cause in result.causes] == ["other-text", "normalizer"]
    assert "[UNK]" not in result.causes[0].clause


def test_a_mistake_that_truncation_hides_is_not_named(tmp_path):
    text = "the café is near to us\nall the cafe is very near to us all"
    ids = word_piece(strips_accents=False).encode(text).ids[:5]
    result = mergescope.explain(saved(word_piece(strips_accents=True), tmp_path), text, ids)
    assert [cause.code for cause in result.causes] == ["normalizer", "truncated"]


def test_a_first_token_that_was_put_last(tmp_path):
    tokenizer = byte_level()
    special = [(text, tokenizer.token_to_id(text)) for text in ("<|im_start|>", "<|im_end|>")]
    tokenizer.post_processor = processors.TemplateProcessing("<|im_start|> $A <|im_end|>", special_tokens=special)
    first, *rest = tokenizer.encode(TEXT).ids
    [cause] = mergescope.explain(saved(tokenizer, tmp_path), TEXT, [*rest, first]).causes
    assert cause.clause == f"put `<|im_start|>` ({first}) at the end, and not before the text"


def test_a_swallowed_newline_is_named_beside_another_mistake(tmp_path):
    tokenizer = byte_level()
    tokenizer.add_special_tokens([AddedToken("<|user|>", rstrip=True)])
    result = mergescope.explain(saved(tokenizer, tmp_path), "<|user|>\nSo", tokenizer.encode("<|user|>\nSo\n").ids)
    assert result.verdict == "explained"
    assert "swallows the newline after it" in result.summary


@pytest.mark.parametrize(("typed", "has_hint"), [("<｜IM_END｜>", True), ("<|eot_id|>", False)])
def test_a_mistyped_marker(typed, has_hint):
    result = mergescope.explain(SAMPLES / "byte-level.json", typed, byte_level().encode(typed).ids)
    assert "is no token of this vocabulary" in result.summary
    assert ("the nearest is `<|im_end|>`" in result.summary) == has_hint


@pytest.mark.parametrize("text", ["a𠜎𠜱b", "é€𠜎a€€"])
def test_a_stream_that_slices_what_tokenizers_decodes(tmp_path, text):
    pieces = ["a", "b", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, [], byte_fallback=True))
    tokenizer.decoder = decoders.ByteFallback()
    ids = tokenizer.encode(text).ids
    so_far = [tokenizer.decode(ids[:count]) for count in range(len(ids) + 1)]
    streamed = "".join(now[len(before) :] for before, now in pairwise(so_far))
    result = mergescope.explain(saved(tokenizer, tmp_path), ids=ids, decoded=streamed)
    assert [cause.code for cause in result.causes] == ["token-by-token"]

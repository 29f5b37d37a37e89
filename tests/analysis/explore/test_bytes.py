import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from tokenizers import decoders

import mergescope
from mergescope.analysis.escapes import escape, unescape
from mergescope.analysis.explore import byte_report, windows
from mergescope.analysis.explore.round_trip import first_loss, text_behind
from mergescope.analysis.explore.runtime_decoding import decode_as_runtime
from tests.analysis.explore import models

TEXTS = st.text("the un,abc  é寿🦙\n\u0301\0", max_size=60)


def whole(trace):
    return windows.window(trace, len(trace.data) + 1, 0)


def marks(made, text):
    trace = models.loaded(made).trace(text)
    groups = byte_report.aligned(trace, whole(trace))
    return [
        (b"".join(each.data for each in group.characters).decode(), len(group.tokens), group.mark) for group in groups
    ]


def test_split_dropped_unknown_and_removed_text_is_marked():
    assert marks(models.byte_bpe(without="x"), "aaé寿x") == [
        ("aa", 1, ""),
        ("é", 2, "split"),
        ("寿", 3, "split"),
        ("x", 0, "dropped"),
    ]
    assert marks(models.word_piece(), "un zz") == [("un", 1, ""), (" ", 0, "removed"), ("zz", 1, "unknown")]


def test_a_character_in_three_tokens_is_split_once():
    trace = models.loaded(models.byte_bpe(without="x")).trace("é寿🦙 xx")
    assert byte_report.counts(trace) == (0, 3, 0, 2)
    assert "".join(byte_report.naive_pieces(trace, whole(trace))) == "\ufffd" * 9 + " "


@given(TEXTS, st.integers(8, 40), st.data())
def test_windows_hold_every_character_token_and_chunk_byte_once(text, size, data):
    trace = data.draw(st.sampled_from(models.every_scheme())).trace(text)
    views = [windows.window(trace, size, index) for index in range(windows.window_count(trace, size))]
    groups = [group for view in views for group in byte_report.aligned(trace, view)]
    assert [each.data.decode() for group in groups for each in group.characters] == list(text)
    assert [index for group in groups for index in group.tokens] == list(range(len(trace.ids)))
    for pieces in (trace.fragments, trace.normalized, trace.chunks):
        cuts = np.sort(trace.byte_offsets[:, 0])
        drawn = [cell.data for view in views for cell in windows.cells(pieces, view, cuts)]
        assert b"".join(drawn) == b"".join(pieces.texts)


@pytest.mark.parametrize(
    ("made", "text", "start", "reason"),
    [
        (models.byte_bpe(without="x"), "éax", 3, "drops it"),
        (models.word_piece(), "un Un", 3, "normalizer changes it"),
        (models.word_piece(), "un\0d", 2, "normalizer removes it"),
        (models.word_piece(), "un\nun", 2, "separator is thrown away"),
        (models.word_piece(), "un  un", 3, "separator is thrown away"),
        (models.word_piece(), "un,un", 3, "word boundary"),
        (models.word_piece(), "un , un", 2, "tidies"),
        (models.word_piece(), "un und🦙", 3, "no token fits at “🦙”, so the whole word “und🦙”"),
        (models.word_piece(), "u" * 101, 0, "longer than"),
        (models.unigram(), "ab寿", 2, "unknown token"),
        (models.unigram(), "a<b", 1, "unknown token"),
        (models.unigram(), "a▁b", 1, "a typed ▁"),
    ],
)
def test_the_round_trip_points_at_the_first_loss(made, text, start, reason):
    tokenizer = models.loaded(made)
    loss = first_loss(tokenizer, tokenizer.trace(text))
    assert loss.start == start
    assert reason in loss.reason


@given(st.text(max_size=30))
def test_byte_level_bpe_loses_nothing(text):
    tokenizer = models.every_scheme()[0]
    trace = tokenizer.trace(text)
    assert (first_loss(tokenizer, trace) is None) == (tokenizer.decode(tokenizer.encode(text, False)) == text)


@given(st.lists(st.integers(0, 14), max_size=8), st.booleans())
def test_decoding_tidies_spaces_as_tokenizers_does(ids, cleanup):
    made = models.word_piece(extra=[".", "?", "'", "'s", "s", "n't", "##!"])
    made.decoder = decoders.WordPiece(cleanup=cleanup)
    assume(not ids or not made.id_to_token(ids[0]).startswith("##"))  # No text begins so.
    assert decode_as_runtime(models.loaded(made), ids).decode() == made.decode(ids)


def test_bert_gives_tidy_text_back():
    tokenizer = models.loaded(models.word_piece())
    assert first_loss(tokenizer, tokenizer.trace("un, undo")) is None


def test_the_text_behind_ids_has_no_bos_or_eos_to_be_doubled():
    tokenizer = mergescope.load(models.SAMPLES / "score-based.gguf", eos=True)
    assert text_behind(tokenizer, tokenizer.encode(" she said").tolist()) == b" she said"


def test_the_byte_map_finds_each_byte_under_its_letter():
    made = models.byte_bpe(without="x")
    entries = byte_report.byte_tokens(models.loaded(made).spec)
    assert entries[0x20] == (made.token_to_id("Ġ"), None)
    assert [byte for byte, entry in enumerate(entries) if entry.ordinary is None] == [ord("x")]


@given(st.binary(max_size=20) | st.text("\\xur0n41\r", max_size=12).map(str.encode))
def test_escaping_can_be_undone(data):
    assert unescape(escape(data).encode()) == data


def test_escapes_name_bytes_and_characters():
    assert unescape(rb"a\r\n\xFF\u00e9\U0001F999\\n\q\x1") == b"a\r\n\xff" + "é🦙".encode() + rb"\n\q\x1"

from base64 import b64encode

from hypothesis import given
from hypothesis import strategies as st

import mergescope
from mergescope.analysis.explore.steps import narrate, shortcut
from mergescope.formats.files import MemoryFile
from tests.analysis.explore import models


def told(made, text):
    tokenizer = models.loaded(made)
    working = tokenizer.trace(text).steps(0)
    return working, narrate(tokenizer.spec, working)


def test_each_merge_says_why_it_won_and_the_last_step_why_none_is_left():
    _, steps = told(models.byte_bpe(), "aaabc")
    assert [step.reason for step in steps] == [
        "“a” + “a” wins: 2 pairs share the lowest rank, 0, and on a tie the leftmost goes first.",
        "“b” + “c” wins: its rank, 1, is the lowest. Next is “a” + “b”, at 2.",
        "Merging stops: the tokenizer has no merge for any of “aa” + “a”, “a” + “bc”.",
    ]
    assert [option.rank for option in steps[0].options] == [0, 0, 1, 2]


def test_a_chunk_that_is_looked_up_whole_says_what_merging_would_give():
    made = models.byte_bpe(extra=["abc"], ignore_merges=True)
    working, _ = told(made, "abc")
    merged = ", ".join(str(made.token_to_id(token)) for token in ("a", "bc"))
    assert f"(id {made.token_to_id('abc')})" in shortcut(working)
    assert shortcut(working).endswith(f"would give 2 tokens instead: {merged}.")
    assert shortcut(told(models.byte_bpe(), "abc")[0]) is None


def test_a_rank_file_is_told_in_ranks():
    tokens = [bytes([byte]) for byte in range(256)] + [b"bc", b"ab"]
    lines = b"".join(b"%s %d\n" % (b64encode(token), rank) for rank, token in enumerate(tokens))
    tokenizer = mergescope.load(MemoryFile("own.tiktoken", lines), pattern=r"\w+")
    first, _ = narrate(tokenizer.spec, tokenizer.trace("abc").steps(0))
    assert first.reason == "“b” + “c” wins: its rank, 256, is the lowest. Next is “a” + “b”, at 257."


def test_the_lattice_ends_on_the_path_that_the_library_takes():
    made = models.unigram()
    _, steps = told(made, "abc")
    assert [symbol.id for symbol in steps[-1].held] == made.encode("abc").ids
    assert steps[-1].reason.endswith("−3.5.")
    assert steps[2].reason == "The best way to spell “▁ab” ends in “ab”, for a total of −4; “b” gives −4.5."


def test_longest_match_lists_every_match_and_gives_up_on_the_whole_word():
    _, steps = told(models.word_piece(), "undue")
    assert [len(step.options) for step in steps] == [2, 1, 1, 0]
    assert steps[0].reason.startswith("“un” is the longest of the 2 tokens that match here.")
    _, steps = told(models.word_piece(), "unx")
    assert (steps[-1].held, steps[-2].reason) == ([], "No token matches at the start of “x”.")


@given(st.text("abc undo,the é寿\n", max_size=20), st.data())
def test_the_last_step_holds_the_chunk_in_order(text, data):
    tokenizer = data.draw(st.sampled_from(models.every_scheme()))
    trace = tokenizer.trace(text)
    for working in filter(None, map(trace.steps, range(len(trace.chunks)))):
        held = narrate(tokenizer.spec, working)[-1].held
        assert [symbol.start for symbol in held] == sorted({symbol.start for symbol in held})
        if b"".join(working.chunk[start:end] for start, end, _ in held if _ is not None) == working.chunk:
            assert tuple(symbol.id for symbol in held) == getattr(working, "merged_ids", working.ids)

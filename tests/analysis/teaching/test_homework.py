"""The check of homework, on lists that small programs with one mistake each have made."""

import json
from pprint import pformat

import pytest
import regex

from mergescope import MergescopeError
from mergescope.analysis.teaching.answer_key import answer_key
from mergescope.analysis.teaching.homework import check_homework
from mergescope.formats.families import GPT2_PATTERN
from mergescope.training import run_training
from mergescope.unicode.database import BYTE_ALPHABET
from tests.training.reference import naive_merges
from tests.training.texts import NOVEL

TEXT = "<|endoftext|>".join(
    NOVEL[start : start + 200] + " hmmmmmm, café, 'a' = (1, 2)" for start in range(1000, 2600, 200)
)
TABLE = {"low": 5, "lower": 2, "widest": 3, "newest": 6}


def student(pattern=GPT2_PATTERN, cuts_special=True, distinct=False, wanted=60, **options):
    parts = TEXT.split("<|endoftext|>") if cuts_special else [TEXT]
    chunks = [chunk for part in parts for chunk in regex.findall(pattern, part)]
    words = [[bytes([byte]) for byte in chunk.encode()] for chunk in (dict.fromkeys(chunks) if distinct else chunks)]
    return naive_merges(words, wanted, **{"tie": "greatest"} | options)[0]


def spelled(part):
    return "".join(BYTE_ALPHABET[byte] for byte in part)


def as_ids(merges):
    ids = {bytes([byte]): byte for byte in range(256)} | {a + b: 256 + rank for rank, (a, b) in enumerate(merges)}
    return {(ids[a], ids[b]): ids[a + b] for a, b in merges}


PRINTERS = {
    "repr": repr,
    "pprint": pformat,
    "a line each": lambda merges: "\r\n".join(f"{rank}: {pair}" for rank, pair in enumerate(merges)),
    "two reprs": lambda merges: "\n".join(f"{a} {b}" for a, b in merges),
    "merges.txt": lambda merges: "\ufeff#version: 0.2\n" + "".join(f"{spelled(a)} {spelled(b)}\n" for a, b in merges),
    "json": lambda merges: json.dumps([[spelled(a), spelled(b)] for a, b in merges], indent=1),
    "a dict of str": lambda merges: repr({(spelled(a), spelled(b)): spelled(a + b) for a, b in merges}),
    "a dict of ids": lambda merges: repr(as_ids(merges)),
    "minbpe's log": lambda merges: "\n".join(
        f"merge {new - 255}/60: {pair} -> {new} ({a + b}) had 3 occurrences"
        for (pair, new), (a, b) in zip(as_ids(merges).items(), merges, strict=True)
    ),
    "minbpe's model": lambda merges: "minbpe v1\n\n0\n" + "".join(f"{a} {b}\n" for a, b in as_ids(merges)),
    "our json": lambda merges: json.dumps({"merge_list": [[a.hex(), b.hex()] for a, b in merges]}),
    "our key": lambda merges: answer_key(run_training(TEXT, "cs336", merges=len(merges))).csv().decode(),
}


@pytest.mark.parametrize("printer", PRINTERS)
def test_a_right_list_is_right_however_it_is_printed(printer):
    result = check_homework(TEXT, PRINTERS[printer](student(wanted=120)), "cs336")
    assert (result.verdict, result.merges) == ("right", 120)


@pytest.mark.parametrize(
    "listed",
    [
        "e s, es t, est </w>",
        "['e s', 'es t', 'est _']",
        "Merges:\n1. e + s -> es (9)\n2. es + t -> est\n3) est + _ = est_",
        "(e, s), (es, t), (est, </w>)",
        "e\ts\t9\n\nes\tt\t9\nest\t</w>\t9",
        "e,s\nes,t\nest,_",
        "e+s\nes+t\nest+_",
    ],
)
def test_lists_written_by_hand(listed):
    result = check_homework({"low": 5, "lower": 2, "newest": 6, "widest": 3}, listed, "textbook")
    assert (result.verdict, result.merges) == ("right", 3)


@pytest.mark.parametrize(
    ("mistake", "code", "words"),
    [
        ({"tie": "first-seen"}, "tie-rule", "You give a tie to the pair that comes first"),
        ({"tie": "least"}, "tie-rule", "You give a tie to the pair that sorts first"),
        ({"overlaps": False}, "overlaps", "overlapping"),
        ({"stale": True}, "stale-counts", "stale"),
        ({"pattern": r"(?s).+"}, "across-chunks", "across chunks"),
        ({"pattern": r"\S+"}, "other-split", "at whitespace"),
        ({"cuts_special": False}, "special-tokens", "special tokens"),
        ({"distinct": True}, "word-counts", "each distinct word once"),
    ],
)
def test_each_mistake_is_named_at_the_merge_where_it_shows(mistake, code, words):
    given, right = student(**mistake), student()
    result = check_homework(TEXT, repr(given), "cs336")
    assert result.step == 1 + next(step for step in range(60) if given[step] != right[step])
    assert [(reason.code, reason.merges_explained) for reason in result.reasons] == [(code, 60)]
    assert words in result.markdown()


def test_the_counts_at_the_step_are_given():
    result = check_homework(TABLE, "s t, l o, lo w", "cs336")
    assert (result.step, result.given.count, result.expected.count) == (2, 7, 9)
    assert [(pair.left, pair.right, pair.count) for pair in result.leaders[:2]] == [("e", "st", 9), ("w", "e", 8)]
    assert not result.reasons


def test_rival_reasons_are_all_given():
    result = check_homework(TABLE, "e s", "cs336")
    assert len(result.reasons) > 1
    assert "would tell them apart" in result.markdown()


def test_a_list_that_goes_on_too_long_or_uses_unmade_tokens():
    assert "has stopped by then" in check_homework("aab", "a b, a ab, aab x", "cs336").summary
    assert check_homework(TABLE, "s t, xy z", "cs336").given.count == 0


@pytest.mark.parametrize(
    "listed",
    [
        "",
        "one two three four",
        pytest.param("[" + "'a b' " * 3000, id="an open list"),
        "(300, 1)",
        "(b'\\xZZ', b'a')",
        "(b's', b't')\n(b'e', b'st'",
    ],
)
def test_what_cannot_be_read_is_refused(listed):
    with pytest.raises(MergescopeError, match="merge"):
        check_homework(TABLE, listed, "cs336")


@pytest.mark.parametrize("recipe", ["cs336", "subword-nmt", "textbook", "sentencepiece", "hf-course-wordpiece"])
def test_a_late_departure_is_explained_from_the_merges_around_it(recipe):
    merges = run_training(NOVEL[:9000], recipe, merges=260).merge_list()
    merges[250] = merges[259]
    result = check_homework(NOVEL[:9000], repr(merges), recipe)
    assert (result.step, result.examined) == (251, (151, 260))
    late_tie = run_training(NOVEL[:9000], recipe, merges=251, shown=2)
    left, right, count = late_tie.leaders[-1, 1].tolist()[:3]
    merges[250:] = [(late_tie.token_texts()[left], late_tie.token_texts()[right])]
    assert check_homework(NOVEL[:9000], repr(merges), recipe).given.count == count

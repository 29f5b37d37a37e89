"""CLIP's cleaning, against ftfy and Python's own functions applied to the whole text."""

import html
import random
import unicodedata

import ftfy
import pytest
import regex

from mergescope import MergescopeError, explain
from mergescope.formats.clip.cleaning import cleaning_steps
from mergescope.spec import PythonRewrite
from tests.formats import building
from tests.oracles.common import seeds

CHUNK = regex.compile(
    r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+", regex.IGNORECASE
)
END_OF_TEXT = 518
PARTS = [
    *["&", "amp;", "&amp;", "&AMP;", "&#x", "3c;", "&lt;", "&rsquo;", "&EACUTE;", "&eacute", "&#10;", "&Sigma;", "＆"],
    *["；", "<", "＜", "\n", "\r\n", "\u2028", " ", " ", "?", "\ufffd", "\x00", "\x1b[31m", "\ufeff", "\x85", "\x93"],
    *["\u0303", "\u0345", "A", "s", "Σ", "ΟΣ", "’", ".", "ª", "ſ", "İ", "ﬁ", "Ǆ", "￠", "ｶﾞ", "\ud83d", "\ude00", "!"],
    *["<|endoftext|>", "<|ENDOFTEXT|>", "<|ſtartoftext|>", "'", "Ã", "©"],
]


@pytest.fixture(scope="module")
def clip():
    return building.opened(building.clip_text())


def chunks_in_clip(text):
    return CHUNK.findall(html.unescape(html.unescape(ftfy.fix_text(text))).lower())


def chunks_of(clip, ids):
    return clip.decode(ids).replace("<|endoftext|>", "<|endoftext|> ").split()


def misread(rng):
    """A word that was decoded wrongly, and perhaps damaged further."""
    word = rng.choice(["café", "voilà ", "l’été", "Привет", "Πρωί", "Šťastný", "“中文”", "😀", "a…"])
    word = word.encode().decode(rng.choice(ftfy.chardata.CHARMAP_ENCODINGS))
    lost = rng.choice(word)
    return rng.choice([word, word.replace("\xa0", " "), word.replace(lost, "?"), unicodedata.normalize("NFD", word)])


def test_hostile_texts_are_cleaned_as_clip_cleans_them(clip):
    texts = []
    for seed in seeds(1500):
        rng = random.Random(seed)
        texts.append("".join(misread(rng) if rng.random() < 0.2 else rng.choice(PARTS) for _ in range(1 + seed % 7)))
    for text, in_batch in zip(texts, clip.encode_batch(texts, add_special=False), strict=True):
        expected = chunks_in_clip(text)
        assert chunks_of(clip, in_batch) == expected, ascii(text)
        assert in_batch.tolist().count(END_OF_TEXT) == expected.count("<|endoftext|>"), ascii(text)
        assert clip.trace(text, add_special=False).ids.tolist() == in_batch.tolist()


def test_each_character_that_cleaning_changes(clip):
    characters = [chr(code) for code in [*range(0x2800), *range(0xFB00, 0x10000)]]
    changed = [character for character in characters if ftfy.fix_text(character) != character]
    texts = [text for each in changed for text in (f"a{each}b", f"Ã{each}", f"{each}©", f"{each}\u0303©")]
    assert [chunks_of(clip, ids) for ids in clip.encode_batch(texts, False)] == list(map(chunks_in_clip, texts))


def test_a_tag_far_before_a_line_still_keeps_ftfy_from_unescaping_it(clip):
    text = "<p>\n" + "a cat\n" * 200_000 + "it&rsquo;s"
    assert chunks_of(clip, clip.encode(text, False, threads=2)[-20:])[-3:] == ["it", "’", "s"]
    assert chunks_of(clip, clip.encode(text[3:], False, threads=2)[-20:])[-2:] == ["it", "'s"]


def test_offsets_lead_back_to_what_was_repaired(clip):
    text = "It &amp; Ã© <b> &lt; cat"
    offsets = clip.trace(text, add_special=False).offsets
    assert [text[start:end] for start, end in offsets] == ["It", "&amp;", "Ã©", "<", "b", ">", "&lt;", "cat"]


def test_bytes_that_are_not_utf8_are_read_as_replacement_characters(clip):
    assert clip.encode(b"&amp;\xff\xc3").tolist() == clip.encode("&\ufffd\ufffd").tolist()


def test_each_step_in_python_changes_its_own_example(clip):
    steps = cleaning_steps()
    for step in (step for step in steps if isinstance(step, PythonRewrite)):
        without = clip.replace(normalize=tuple(other for other in steps if other != step))
        assert without.encode(step.example).tolist() != clip.encode(step.example).tolist()


def test_an_entity_on_which_clip_fails_is_an_error(clip):
    with pytest.raises(MergescopeError, match="too many digits"):
        clip.encode("&#" + "1" * 5000 + ";")


def test_offsets_stay_with_each_character_of_a_long_repaired_line(clip):
    text = "\x00" + "a’" * 3000
    offsets = clip.trace(text, add_special=False).offsets
    assert offsets.tolist() == [[at, at + 1] for at in range(1, len(text))]


def test_explain_names_what_is_particular_to_clip(clip):
    text = "a!<|endoftext|>"
    assert "CLIP's pattern" in explain(clip, text, clip.encode(text)).summary
    text = "a <|endoftext|>\u0338"  # The accent joins `>`, and no punctuation is to blame.
    assert "CLIP's pattern" not in explain(clip, text, clip.encode(text)).summary

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mergescope.display import counted, safe, visible

awkward = st.lists(
    st.sampled_from([*(c.encode() for c in "‹›␣↵ \n\x1b\u202e\x9bé"), b"1B", b"U+202E", b"\xc3", b"\x9b"])
    | st.binary(max_size=3),
    max_size=6,
).map(b"".join)


@pytest.mark.parametrize(
    ("data", "shown"),
    [
        (b" the", "␣the"),
        (b"\r\n\t", "␍↵⇥"),
        (b"\\n", "\\n"),
        (b"\xe4\xb8", "‹E4›‹B8›"),
        (b"\x1b[2J\0", "‹1B›[2J‹00›"),
        ("\x9b\u202e\xa0\ufeff\ufffd", "‹U+009B›‹U+202E›‹U+00A0›‹U+FEFF›‹U+FFFD›"),
        ("\ud800", "‹U+D800›"),
        ("\u0301", "◌\u0301"),
        ("日本語‹oui›🫨", "日本語‹oui›🫨"),
        ("␣", "‹U+2423›"),
        ("‹1B›", "‹U+2039›1B›"),
        (b"", ""),
    ],
)
def test_visible(data, shown):
    assert visible(data) == shown


@given(awkward, awkward)
def test_different_bytes_look_different(a, b):
    assert (visible(a) == visible(b)) == (a == b)


def test_no_control_character_survives():
    everything = "".join(map(chr, range(0x20000)))
    for shown, allowed in ((visible(everything), set()), (safe(everything), {"\n", "\t"})):
        assert {c for c in set(shown) if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp")} == allowed


@given(awkward)
def test_what_is_shown_is_already_safe(data):
    assert safe(visible(data)) == visible(data)
    assert safe(safe(data)) == safe(data)


def test_counted():
    assert [counted(n, "token") for n in (0, 1, 1024)] == ["0 tokens", "1 token", "1,024 tokens"]

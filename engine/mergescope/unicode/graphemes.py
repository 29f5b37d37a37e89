"""Extended grapheme clusters (UAX #29), as a pattern."""

from mergescope.spec import Pattern

_L, _V, _T, _LV, _LVT, _FLAG, _PREPEND = (
    rf"\p{{GCB={name}}}" for name in ("L", "V", "T", "LV", "LVT", "RI", "Prepend")
)
_ORDINARY = r"[^\p{GCB=Control}\r\n]"
_EXTEND = r"[\p{GCB=Extend}\p{GCB=SpacingMark}\u200d]"
_PICTURE = r"\p{Extended_Pictographic}"
_CONSONANT = r"\p{InCB=Consonant}"
_LINK = r"[\p{InCB=Extend}\p{InCB=Linker}]"

_CORE = "|".join(
    [
        f"{_L}*(?:{_V}+|{_LV}{_V}*|{_LVT}){_T}*|{_L}+|{_T}+",
        _FLAG * 2,
        rf"{_PICTURE}(?:\p{{GCB=Extend}}*\u200d{_PICTURE})*",
        rf"{_CONSONANT}(?:\p{{InCB=Extend}}*\p{{InCB=Linker}}{_LINK}*{_CONSONANT})+",
        _ORDINARY,
    ]
)
_TWO_THAT_JOIN = "|".join(
    [
        _PREPEND + _ORDINARY,
        _ORDINARY + _EXTEND,
        f"{_L}[{_L}{_V}{_LV}{_LVT}]|[{_LV}{_V}][{_V}{_T}]|[{_LVT}{_T}]{_T}",
        _FLAG * 2,
    ]
)

# Those of more than one character.
LONG_GRAPHEMES = Pattern(rf"\r\n|(?={_TWO_THAT_JOIN}){_PREPEND}*(?:{_CORE}){_EXTEND}*", unicode="17.0")

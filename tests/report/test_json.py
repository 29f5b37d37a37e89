import math

import numpy as np
import orjson
from hypothesis import given
from hypothesis import strategies as st

from mergescope.report.json import json_line

texts = st.text(st.characters(categories=["L", "Cs", "Cc"])) | st.binary()
values = st.recursive(texts | st.floats(), lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8)


@given(values)
def test_a_strict_parser_reads_any_value(value):
    line = json_line(value)
    assert line.isascii()
    orjson.loads(line)


def test_what_json_cannot_hold_is_spelled_out():
    value = {b"caf\xc3": ["\ud800", "é🦙", math.nan, np.array([1.5, math.inf])]}
    assert orjson.loads(json_line(value)) == {r"caf\xC3": [r"\uD800", "é🦙", None, [1.5, None]]}

import pytest

import mergescope
from tests.cli.running import JSON, run

TEXT = "It is a truth. " * 80_000


@pytest.mark.parametrize("form", [str, lambda ids: " ".join(map(str, ids)), lambda ids: "\n".join(map(str, ids))])
def test_the_ids_of_a_long_text_come_back_through_a_pipe(form):
    pasted = form(mergescope.load(JSON).encode(TEXT).tolist())
    assert len(pasted) > 1 << 20
    assert run("decode", JSON, "--json", stdin=pasted)["text"] == TEXT


def test_a_huge_id_among_many_is_named():
    assert f"the id {2**32 + 5}" in run("decode", JSON, stdin="5 " * 600_000 + str(2**32 + 5), status=2)

from tests.analysis.diagnose.planted import id_of
from tests.cli.running import GGUF, run


def test_explain():
    the = id_of("Ġthe")
    assert "right ids" in run("explain", GGUF, " the", the)
    result = run("explain", GGUF, " the", "--json", status=1, stdin=f"{id_of('<|endoftext|>')} -> ''\n{the} -> ' the'")
    assert [cause["code"] for cause in result["causes"]] == ["bos"]

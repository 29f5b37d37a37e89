from tests.cli.running import GGUF, JSON, run


def test_diff(broken):
    result = run("diff", JSON, broken, "--corpus", "-", "--json", status=1, stdin="in 1 line\nwords\n")
    assert (result["verdict"], result["vocab"], result["corpus"]["share"]) == ("differs", "identical", 0.5)
    assert result["witnesses"][0].keys() == {"text", "ids_a", "ids_b", "stage", "origin", "cause"}
    assert "`pre` is missing" in run("diff", JSON, broken, status=1)
    assert run("diff", JSON, GGUF).startswith("Same")

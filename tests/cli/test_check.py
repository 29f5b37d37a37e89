from tests.cli.running import GGUF, run


def test_check(broken):
    first = run("check", broken, "--json", status=1)["findings"][0]
    assert (first["code"], first["severity"]) == ("marker-split", "error")
    assert first.keys() >= {"message", "evidence", "repair"}
    assert "1 error" in run("check", broken, status=1)
    assert run("check", GGUF, "--markdown").startswith("### ")
    assert "no file" in run("check", broken.with_name("absent.gguf"), status=2)

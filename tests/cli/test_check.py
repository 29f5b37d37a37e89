from tests.analysis.diagnose.planted import bpe, write
from tests.cli.running import GGUF, run


def test_check(broken):
    first = run("check", broken, "--json", status=1)["findings"][0]
    assert (first["code"], first["severity"]) == ("marker-split", "error")
    assert first.keys() >= {"message", "evidence", "repair"}
    assert "1 error" in run("check", broken, status=1)
    assert run("check", GGUF, "--markdown").startswith("### ")
    assert "no file" in run("check", broken.with_name("absent.gguf"), status=2)


def test_check_of_several_models(broken, tmp_path):
    folder = tmp_path / "models"
    folder.mkdir()
    write(folder / "a.gguf", bpe() | {"pre": None})
    assert "findings" in run("check", folder, "--json")
    assert "pre-tokenizer" in run("check", folder, GGUF)
    assert "2 models checked" in run("check", folder, GGUF, "--fail-on", "warning", status=1)
    models = run("check", folder, broken, "--json", status=1)["models"]
    assert [model["name"] for model in models] == [str(folder / "a.gguf"), str(broken)]
    assert models[1]["findings"][0]["code"] == "marker-split"

import json

import pytest
from click.testing import CliRunner

from mergescope.cli import group
from tests.analysis.diagnose.planted import SAMPLES, bpe, edited, id_of, read, write

JSON, GGUF = SAMPLES / "byte-level.json", SAMPLES / "byte-level.gguf"


def run(*arguments, status=0, stdin=None):
    result = CliRunner().invoke(group, list(map(str, arguments)), stdin)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


@pytest.fixture
def broken(tmp_path):
    return write(tmp_path / "broken.gguf", edited(bpe(), "token_type", {id_of("<|im_start|>"): 1}) | {"pre": None})


def test_check(broken):
    first = run("check", broken, "--json", status=1)["findings"][0]
    assert (first["code"], first["severity"]) == ("marker-split", "error")
    assert first.keys() >= {"message", "evidence", "repair"}
    assert "1 error" in run("check", broken, status=1)
    assert run("check", GGUF, "--markdown").startswith("### ")
    assert "no file" in run("check", broken.with_name("absent.gguf"), status=2)


def test_diff(broken):
    result = run("diff", JSON, broken, "--corpus", "-", "--json", status=1, stdin="in 1 line\nwords\n")
    assert (result["verdict"], result["vocab"], result["corpus"]["share"]) == ("differs", "identical", 0.5)
    assert result["witnesses"][0].keys() == {"text", "ids_a", "ids_b", "stage", "origin", "cause"}
    assert "`pre` is missing" in run("diff", JSON, broken, status=1)
    assert run("diff", JSON, GGUF).startswith("Same")


def test_explain():
    the = id_of("Ġthe")
    assert "right ids" in run("explain", GGUF, " the", the)
    result = run("explain", GGUF, " the", "--json", status=1, stdin=f"{id_of('<|endoftext|>')} -> ''\n{the} -> ' the'")
    assert [cause["code"] for cause in result["causes"]] == ["bos"]


def test_fix(broken):
    out = broken.with_name("out.gguf")
    assert "No file was written" in run("fix", broken, "--like", JSON)
    printed = run("fix", broken, "--like", JSON, "-o", out)
    assert printed.index("tokenizer.ggml.pre") < printed.index("Wrote")
    assert read(out) == bpe()
    assert "exists" in run("fix", broken, "-o", out, status=2)
    assert run("fix", broken, "--pre", "qwen2", "-o", out, "--force", "--json")["output"] == str(out)
    assert read(out)["pre"] == "qwen2"


def test_chat():
    piped = run("chat", GGUF, "--json", stdin='\ufeff{"messages": [{"role": "user", "content": "Hi"}]}\r\n')
    assert piped == run("chat", GGUF, "Hi", "--json")
    assert piped["text"] == "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    assert "the template" in run("chat", GGUF, "Hi")


def test_a_token_cannot_drive_the_terminal(tmp_path):
    path = write(tmp_path / "a.gguf", edited(bpe(), "tokens", {id_of("<|im_start|>"): "\x1b[2J"}) | {"pre": "\x1b]0;"})
    for options in (), ("--markdown",):
        assert "\x1b" not in run("check", path, *options, status=1) + run("diff", GGUF, path, *options, status=1)

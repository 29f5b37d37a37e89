import shlex

from tests.analysis.diagnose.planted import id_of
from tests.cli.running import GGUF, run


def test_explain():
    the = id_of("Ġthe")
    assert "right ids" in run("explain", GGUF, " the", the)
    result = run("explain", GGUF, " the", "--json", status=1, stdin=f"{id_of('<|endoftext|>')} -> ''\n{the} -> ' the'")
    assert [cause["code"] for cause in result["causes"]] == ["bos"]


def test_escapes():
    assert "right ids" in run("explain", GGUF, "-e", r"\n", id_of("Ċ"))


def test_decoded():
    result = run("explain", GGUF, "--decoded", "Ġthe", id_of("Ġthe"), "--json", status=1)
    assert [cause["code"] for cause in result["causes"]] == ["marks-left-in"]
    assert "right text" in run("explain", GGUF, "--decoded", " the", stdin=str(id_of("Ġthe")))


def test_a_report_gives_the_command_that_makes_it_again():
    report = run("explain", GGUF, "--markdown", "--", "-a\r\n\\n", "1", status=1)
    _, _, _, *arguments = shlex.split(report.split("```sh")[1].split("```")[0])
    assert run("explain", GGUF, "--markdown", *arguments, status=1) == report

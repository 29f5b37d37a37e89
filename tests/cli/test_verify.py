import json
import sys

from tests.analysis.diagnose.verify import ports
from tests.cli.running import JSON, run


def test_verify_a_program():
    result = run("verify", JSON, "--json", "--lines", "--", sys.executable, ports.__file__, JSON, "strip", status=1)
    assert result["verdict"] == "differs"
    assert [cause["code"] for cause in result["causes"]] == ["other-text"]
    assert {"text", "ids", "right_ids", "stage"} <= result["failures"][0].keys()


def test_vectors_are_what_cases_reads(tmp_path):
    path = tmp_path / "cases.jsonl"
    written = run("vectors", JSON, "-o", path, "--json")
    assert run("verify", JSON, "--cases", path, "--json")["cases"] == written["cases"]
    assert "exists" in run("vectors", JSON, "-o", path, status=2)

    cases = [json.loads(line) for line in run("vectors", JSON).splitlines()]
    answers = "\n".join(json.dumps(case | {"ids": [i + 1 for i in case["ids"]]}) for case in cases)
    report = run("verify", JSON, "--cases", "-", "--markdown", stdin=answers, status=1)
    assert "1 too high" in report
    assert "mergescope verify byte-level.json" in report


def test_it_needs_exactly_one_thing_to_test():
    assert "one thing to test" in run("verify", JSON, status=2)
    assert "one thing to test" in run("verify", JSON, "--cases", "a", "--", "b", status=2)

"""`train` and `homework`."""

import json

import pytest

import mergescope
from tests.cli.running import JSON, run
from tests.training.texts import CORPUS


@pytest.fixture
def table(tmp_path):
    (tmp_path / "words.csv").write_text("word,count\nlow,5\nlower,2\nnewest,6\nwidest,3\n")
    return tmp_path / "words.csv"


def test_merges_are_printed_and_written_as_a_key(table):
    options = ["train", table, "--counts", "--recipe", "textbook", "--merges", 3]
    facts = run(*options, "--json")
    assert facts["merge_list"] == [["65", "73"], ["6573", "74"], ["657374", b"</w>".hex()]]
    assert facts["merge_counts"] == [9, 9, 9]
    assert ["3", "est", "</w>", "est</w>", "14", "9"] in [line.split() for line in run(*options).splitlines()]
    run(*options, "--key", table.with_name("key.csv"))
    assert "All 3 merges are right" in run("homework", table.with_name("key.csv"), *options[1:5])


def test_homework_that_departs_has_status_1(table):
    facts = run("homework", "-", table, "--counts", "--recipe", "cs336", "--json", stdin="e s\nes t\nl o\n", status=1)
    assert (facts["step"], facts["expected"]["left"]) == (1, "s")
    assert {reason["code"] for reason in facts["reasons"]} == {"tie-rule"}


@pytest.mark.parametrize(("model", "scheme"), [("unigram", "Unigram"), ("wordpiece", "WordPiece")])
def test_other_models(tmp_path, model, scheme):
    run("train", "-", "--model", model, "--vocab-size", 500, "-o", tmp_path / "out.json", stdin=CORPUS)
    assert scheme in mergescope.load(tmp_path / "out.json").spec.about.scheme


@pytest.mark.parametrize(
    "options",
    [
        ["-o", "texts/data.json"],
        ["--key", "texts/data.json"],
        ["--split", "gpt2", "-o", "texts/vocab.json"],
        ["--extend", JSON, "-o", "texts/data.json"],
    ],
)
def test_no_file_of_the_corpus_is_replaced(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "texts").mkdir()
    files = {tmp_path / "texts/data.json": '[{"text": "one two"}]', tmp_path / "texts/merges.txt": "two three"}
    for path, text in files.items():
        path.write_text(text)
    assert "input" in run("train", "texts", "--merges", 2, "--force", *options, status=2)
    assert {path: path.read_text() for path in (tmp_path / "texts").iterdir()} == files


def test_extend(tmp_path):
    options = ["train", "-", "--extend", JSON, "--merges", 40]
    facts = run(*options, "-o", tmp_path / "more.json", "--json", stdin=CORPUS[::-1])
    assert mergescope.load(tmp_path / "more.json").vocab_size == facts["first_new_id"] + 40
    assert json.loads((tmp_path / "more.old_ids.json").read_bytes()) == facts["old_ids"]
    assert f"{facts['savings'][-1]['saved']:.1%} fewer tokens" in run(*options, stdin=CORPUS[::-1])
    assert "own split" in run(*options, "--recipe", "cs336", stdin="a", status=2)

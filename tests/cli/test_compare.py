import json
import subprocess
import sys
from xml.etree import ElementTree

import mergescope
from tests.analysis.compare.models import SAMPLES
from tests.corpus.uploads import as_jsonl, as_tar

BYTE_LEVEL, SCORED = str(SAMPLES / "byte-level.json"), str(SAMPLES / "score-based.gguf")


def run(*arguments, stdin=b""):
    command = [sys.executable, "-m", "mergescope", "compare", *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def test_the_command_counts_a_corpus_and_reports_a_malformed_row(tmp_path):
    texts = ["Hello,\r\n world ", "Déjà vu"]
    path = tmp_path / "a.jsonl"
    path.write_text("\n".join([json.dumps({"body": texts[0]}), "{oops", json.dumps({"body": texts[1]})]))
    status, out, _ = run(BYTE_LEVEL, SCORED, "--corpus", path, "--corpus", "-", "--json", stdin=b"piped\n")
    result = json.loads(out)
    expected = [mergescope.load(file).encode_batch([*texts, "piped\n"], False) for file in (BYTE_LEVEL, SCORED)]
    assert [record["tokens"] for record in result["tokenizers"]] == [sum(map(len, ids)) for ids in expected]
    assert (status, result["malformed"]["count"], result["malformed"]["rows"][0]["line"]) == (1, 1, 2)
    assert "a.jsonl:2" in run(BYTE_LEVEL, SCORED, "--corpus", path)[1].replace("\n", "")


def test_the_command_needs_no_corpus_and_names_a_missing_one():
    status, out, _ = run(BYTE_LEVEL, SCORED)
    assert status == 0
    assert all(word in out for word in ("Swahili", "model-translated", "small sample", "Latin"))
    status, _, error = run(BYTE_LEVEL, SCORED, "--corpus", "nowhere.txt")
    assert status == 2
    assert "nowhere.txt" in error


def test_parallel_columns_give_a_report_and_figures_and_no_input_is_replaced(tmp_path):
    corpus = tmp_path / "texts.tar.gz"
    corpus.write_bytes(as_tar({"a.jsonl": as_jsonl([{"en": "the house", "th": "บ้าน"}])}, "gz"))
    arguments = [BYTE_LEVEL, SCORED, "--corpus", corpus, "--column", "en", "--column", "th", "--baseline", "en"]
    outputs = ["--html", tmp_path / "report.html", "--figures", tmp_path / "figures", "--latex"]
    status, out, _ = run(*arguments, *outputs, "--price", "1e6", "--price", "0")
    english, thai = (len(mergescope.load(BYTE_LEVEL).encode(text, False)) for text in ("the house", "บ้าน"))
    assert status == 0
    assert f"th & {thai / english:.2f} & " in out
    assert f"Cost & {english + thai}.00 & 0.00 " in out
    assert "Premium over en" in (tmp_path / "report.html").read_text("utf-8")
    assert ElementTree.parse(tmp_path / "figures" / "premiums.svg").find("{*}title").text == "Premium over en"

    before = corpus.read_bytes()
    status, _, error = run(*arguments, "--html", corpus, "--force")
    assert (status, corpus.read_bytes()) == (2, before)
    assert "this is an input" in error

import bz2
import csv
import gzip
import json
import lzma
import tracemalloc

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mergescope import MergescopeError, limits
from mergescope.corpus import Corpus, Documents
from tests.corpus.uploads import as_csv, as_parquet, as_tar, as_zip, problems, upload

TEXTS = ["Hello, world", " Déjà vu; encore\t", 'She said "no"\r\nand left\n', "", "寿司"]
LANGUAGES = ["en", "fr", "en", "en", "ja"]
DOCUMENTS = [text.encode() for text in TEXTS]
BOM = b"\xef\xbb\xbf"


ROWS = [("lang", "text"), *zip(LANGUAGES, TEXTS, strict=True)]
RECORDS = [{"lang": language, "text": text} for language, text in ROWS[1:]]
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS).encode()
PARQUET = as_parquet({"lang": LANGUAGES, "text": TEXTS}, row_group_size=2)
TABLES = {
    "clean.jsonl": JSONL,
    "windows.JSONL": BOM + JSONL.replace(b"\n", b"\r\n\r\n"),
    "mac.ndjson": JSONL.replace(b"\n", b"\r"),
    "joined.jsonl": JSONL.replace(b"\n", b"\n" + BOM),
    "python.jsonl": JSONL.replace(b"{", b'{"score": NaN, '),
    "capitals.jsonl": JSONL.replace(b'"text"', b'"Text"'),
    "misnamed.txt": JSONL,
    "misnamed.csv": JSONL,
    "packed.jsonl.gz": gzip.compress(JSONL[:50]) + gzip.compress(JSONL[50:]),
    "packed-in-secret.jsonl": gzip.compress(BOM + JSONL),
    "packed.jsonl.zst": pa.compress(JSONL[:50], "zstd", True) + pa.compress(JSONL[50:], "zstd", True),
    "packed.jsonl.xz": lzma.compress(JSONL),
    "packed.csv.bz2": bz2.compress(as_csv(ROWS)),
    "packed.parquet.gz": gzip.compress(PARQUET),
    "indented.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode(),
    "rows.tar.gz": as_tar({"data/rows.jsonl": JSONL}, "gz"),
    "rows.tar": as_tar({"rows.parquet": PARQUET}),
    "rows.zip": as_zip({"rows.csv": as_csv(ROWS)}),
    "array.json": json.dumps(RECORDS, indent=2).encode(),
    "clean.csv": as_csv(ROWS),
    "excel.csv": BOM + b"sep=;\r\n" + as_csv(ROWS, delimiter=";") + b";\r\n\r\n",
    "tabs.csv": as_csv(ROWS, delimiter="\t"),
    "titled.tsv": as_csv([["Survey, 2024", ""], [], [" LANG", "Text "], *ROWS[1:]], delimiter="\t"),
    "spaced.csv": as_csv(ROWS, quoting=csv.QUOTE_ALL).replace(b'","', b'", "'),
    "packed.csv.gz": gzip.compress(as_csv(ROWS)),
    "clean.parquet": PARQUET,
    "misnamed.bin": PARQUET,
    "delta.parquet": as_parquet(
        {"lang": LANGUAGES, "text": TEXTS}, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"
    ),
    "categories.parquet": as_parquet({"lang": LANGUAGES, "text": pa.array(TEXTS).dictionary_encode()}),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_gives_its_cells_however_it_was_saved(name):
    corpus = Corpus(upload(name, TABLES[name]), group_by="lang")
    assert list(corpus) == DOCUMENTS
    assert [group for block in corpus.blocks(40) for group in block.groups] == LANGUAGES
    assert corpus.malformed.count == 0
    assert corpus.position == corpus.size == len(TABLES[name])
    assert [column.lower() for column in corpus.columns()][-2:] == ["lang", "text"]


@given(st.lists(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")), min_size=1))
def test_any_text_survives_every_table(texts):
    tables = {
        "a.csv": as_csv([("id", "text"), *enumerate(texts)]),
        "a.jsonl": "\n".join(json.dumps({"text": text}, ensure_ascii=False) for text in texts).encode(),
        "a.parquet": as_parquet({"text": texts}),
    }
    for name, data in tables.items():
        assert list(Corpus(upload(name, data))) == [text.encode() for text in texts]


@pytest.mark.parametrize("block_bytes", [1, 2, 7, 1000])
def test_a_text_file_is_one_document_byte_for_byte(block_bytes):
    text = "  Déjà\r\n\r\n寿司\0 \r\n\n".encode()
    blocks = list(Corpus(upload("a.txt.gz", gzip.compress(BOM + text))).blocks(block_bytes))
    assert b"".join(part for block in blocks for part in block.texts) == text
    assert [block.continued for block in blocks] == [False] + [True] * (len(blocks) - 1)
    assert [block.unfinished for block in blocks] == [True] * (len(blocks) - 1) + [False]


def test_lines_as_documents():
    corpus = Corpus(upload("a.txt", b"one \r\n\n\ttwo\ncaf\xe9\n  \nlast"), lines=True)
    assert list(corpus) == [b"one ", b"\ttwo", b"  ", b"last"]
    assert problems(corpus) == [(4, "is not UTF-8")]


def test_malformed_json_lines_are_reported_by_line():
    lines = [b'{"text": "a"}', b"", b'{"text": "b', b'{"text": null}', b'{"id": 1}', b"[1]", b'{"text": "\xe9"}']
    lines += [b'{"text": "\\ud800"}', b'{"text": 7}', b"[" * 100_000, b'{"text": "z"}']
    corpus = Corpus(upload("a.jsonl", b"\n".join(lines)))
    assert list(corpus) == [b"a", b"z"]
    causes = ["not JSON", "null", "has no 'text'", "not a JSON object", "UTF-8", "surrogate", "a string", "not JSON"]
    assert [line for line, _ in problems(corpus)] == list(range(3, 11))
    assert all(cause in reason for cause, (_, reason) in zip(causes, problems(corpus), strict=True))


def test_malformed_csv_rows_are_reported_by_the_line_that_they_start_on():
    data = b'Title\nid,text\n1,"two\nlines"\n2,a,b\n3\n4,caf\xe9\nid,text\n5,"a"b\n6,fine,\n7,"open\n8,lost\n'
    corpus = Corpus(upload("a.csv", data))
    assert list(corpus) == [b"two\nlines", b"fine"]
    assert [line for line, _ in problems(corpus)] == [5, 6, 7, 8, 9, 11]
    assert "up to 12" in problems(corpus)[-1][1]


def test_null_parquet_rows_are_reported():
    corpus = Corpus(upload("a.parquet", as_parquet({"n": [1, 2, 3], "body": ["a", None, "c"]}, row_group_size=1)))
    assert list(corpus) == [b"a", b"c"]
    assert problems(corpus) == [(2, "has null as its 'body'")]


def test_a_parquet_string_that_is_not_utf8_costs_only_its_row():
    texts = pa.array([b"a", b"caf\xe9", b"c"]).view(pa.string())
    corpus = Corpus(upload("a.parquet", as_parquet({"text": texts})))
    assert list(corpus) == [b"a", b"c"]
    assert problems(corpus) == [(2, "is not UTF-8")]


def test_all_malformed_rows_are_counted_though_few_are_listed():
    corpus = Corpus(upload("a.jsonl", b'{"text": "a"}\n' + b"oops\n" * 1500))
    assert list(corpus) == [b"a"]
    assert (corpus.malformed.count, len(corpus.malformed.listed)) == (1500, limits.MAX_LISTED_ROWS)


def test_a_folder_is_read_in_order_and_says_what_it_left_out(tmp_path):
    files = {"b.txt": b"b", "a/z.jsonl": b'"z"', "a.py": b"a", ".git/x": b"x", ".env": b"x", "c.png": b"\x89PNG\0\0"}
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    corpus = Corpus(tmp_path, group_by="file")
    assert list(corpus) == [b"a", b"b", b"z"]
    assert [block.groups for block in corpus.blocks()] == [[str(tmp_path / n)] for n in ("a.py", "b.txt", "a/z.jsonl")]
    assert [str(problem.place) for problem in corpus.malformed.listed] == [str(tmp_path / "c.png")]
    assert corpus.formats == {"text": 2, "jsonl": 1}


def test_a_column_or_a_format_settles_what_a_file_is():
    table = as_csv([("id", "review"), (1, "good")], delimiter="\t")
    assert list(Corpus(upload("export.txt", table))) == [table]
    assert list(Corpus(upload("export.txt", table), column="Review")) == [b"good"]
    assert list(Corpus(upload("a.jsonl", JSONL), format="text")) == [JSONL]
    assert list(Corpus(upload("package.json", b'{"name": "x"}'), format="text")) == [b'{"name": "x"}']


def test_a_single_column_needs_no_quotes():
    assert list(Corpus(upload("a.csv", b'sep=;\r\ntext\r\na, b; c\r\n"d,\ne"\r\n'))) == [b"a, b; c", b"d,\ne"]


def test_documents_from_python():
    corpus = Documents(iter(["é", b"\xff", None, "\ud800"]))
    assert list(corpus) == ["é".encode(), b"\xff"]
    assert [line for line, _ in problems(corpus)] == [3, 4]


@pytest.mark.parametrize(
    ("name", "data", "options", "message"),
    [
        ("a.txt", b"", {}, "holds no text"),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", {}, "Git LFS pointer"),
        ("a.jsonl.gz", b"\n<!DOCTYPE html>\n<html><body>Sign in</body></html>", {}, "HTML or XML page"),
        ("a.txt", b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>', {}, "HTML or XML page"),
        ("a.html", b"<html><head><title>404 Not Found</title>", {}, "HTML or XML page"),
        ("a.parquet", b"Entry not found", {}, "text that starts 'Entry not found'"),
        ("a.json", b'// Exported\n[\n  {"text": "a"},\n]', {}, "a.json:1: is not JSON"),
        ("a.jsonl", b'"bare"', {"column": "body"}, "no column 'body', since its rows are not objects"),
        ("a.jsonl", b'{"error": "Invalid password"}', {}, "holds the text: 'error'"),
        pytest.param("a.tgz", gzip.compress(as_tar({"a": b"a"}) + bytes(3 << 20))[:-8] + bytes(8), {}, "CRC", id="crc"),
        ("a.zst", b"\x28\xb5\x2f\xfd\x00\xa8\x09\x00\x00a", {}, "larger Zstandard window"),
        ("a.txt", b"%PDF-1.7\n", {}, "is a PDF"),
        ("package.json", b'{"name": "x"}', {}, "holds the text: 'name'"),
        ("a.json", b'{\n  "data": [\n    {"q": "x"}\n  ]\n}', {}, "holds the text: 'data.q'"),
        ("a.txt", b'{"q": "x", "a": "y"}\n{"q": "x", "a": "y"}', {}, "holds the text: 'q', 'a'"),
        ("a.jsonl", JSONL, {"column": ["text", "answer"]}, "no column called 'answer'"),
        pytest.param("a.xlsx", as_zip({"[Content_Types].xml": b""}), {}, "spreadsheet", id="xlsx"),
        pytest.param("a.zst", pa.compress(JSONL, "zstd", True)[:-5], {}, "incomplete Zstandard", id="zst"),
        pytest.param("a.xz", lzma.compress(JSONL)[:-20], {}, "incomplete xz", id="xz"),
        pytest.param("a.bz2", bz2.compress(JSONL)[:-20], {}, "incomplete bzip2", id="bz2"),
        pytest.param("a.tar", as_tar({"a": b"a", "b": b"b"})[:1100], {}, "damaged or incomplete", id="tar"),
        pytest.param("a.zip", as_zip({"a": b"a"})[:-9], {}, "damaged or incomplete", id="zip"),
        ("a.csv", b"id,text\n", {}, "holds no text"),
        ("a.jsonl", b"oops", {}, "a.jsonl:1: is not JSON"),
        ("a.txt", "hello".encode("utf-16"), {}, "UTF-16"),
        ("a.txt", b"one\ncaf\xe9 au lait", {}, "not UTF-8 at line 2"),
        pytest.param("a.txt", b"line\n" * 500_000 + b"\xe9", {}, "not UTF-8 at line 500001", id="late"),
        ("a.txt", b"hello", {"column": "body"}, "plain text, and has no column 'body'"),
        ("a.csv", b"q,a\n1,2\n", {}, "holds the text: 'q', 'a'"),
        ("a.csv", b"kind,body\nimage,a\ntext,b\n", {}, "holds the text: 'kind', 'body'"),
        ("a.csv", b"text,text\n1,2\n", {}, "2 columns called 'text'"),
        ("a.jsonl", b'{"q": "x", "a": "y"}', {}, "holds the text: 'q', 'a'"),
        ("a.jsonl", b'{"id": "x", "messages": ["y"]}', {}, "holds the text: 'id', 'messages'"),
        pytest.param("a.parquet", as_parquet({"id": ["x"], "chat": [["y"]]}), {}, "text: 'id', 'chat'", id="nested"),
        ("a.jsonl", JSONL, {"group_by": "topic"}, "no column 'topic' to group by"),
        ("a.jsonl", b'[{"text": "a"},', {}, "starts as a JSON array"),
        pytest.param("a.gz", gzip.compress(JSONL)[:-12], {}, "incomplete gzip", id="gzip"),
        pytest.param("a.parquet", PARQUET[:-9], {}, "incomplete Parquet", id="parquet"),
        pytest.param("a.parquet", as_parquet({"text": [1]}), {}, "holds int64, not text", id="numbers"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(name, data, options, message):
    with pytest.raises(MergescopeError, match=message) as refusal:
        list(Corpus(upload(name, data), **options))
    assert name in str(refusal.value)


@given(st.sampled_from(sorted(TABLES)), st.lists(st.tuples(st.integers(0, 5000), st.binary(max_size=2)), max_size=4))
def test_a_damaged_table_gives_text_or_our_error(name, changes):
    data = bytearray(TABLES[name])
    for at, new in changes:
        data[at % len(data) : at % len(data) + 1] = new
    try:
        documents = list(Corpus(upload(name, data)))
    except MergescopeError as error:
        assert name in str(error)
    else:
        assert all(document == document.decode().encode() for document in documents)


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(MergescopeError, match="nowhere"):
        Corpus(tmp_path / "nowhere")


def test_limits_on_unpacked_size_and_on_a_row(monkeypatch):
    monkeypatch.setattr(limits, "FREE_UNPACKED_BYTES", 1 << 20)
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 1 << 20)
    repeated = pa.DictionaryArray.from_arrays([0] * 5000, ["a" * 100_000])
    bombs = [gzip.compress(b"a" * (8 << 20)), as_parquet({"text": repeated}, store_schema=False)]
    bombs.append(as_zip({f"{number}.txt": b"a" * (1 << 19) for number in range(16)}))
    tracemalloc.start()
    for data in bombs:
        with pytest.raises(MergescopeError, match="unpacks to more than"):
            list(Corpus(upload("a", data)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 << 20
    with pytest.raises(MergescopeError, match="has a line of more than"):
        list(Corpus(upload("a.jsonl", b"a" * (3 << 20))))

import json

import pyarrow as pa
import pytest

from mergescope import MergescopeError, limits
from mergescope.corpus import ColumnName, Corpus
from tests.corpus.uploads import as_csv, as_jsonl, as_parquet, problems, upload

NESTED = [
    {"doc": {"text": "one"}, "meta": {"lang": "en"}, "turns": [{"say": "a"}, {"say": "b"}]},
    {"doc": {"text": "deux"}, "meta": {"lang": "fr"}, "turns": [{"say": "c"}]},
]
NESTED_FILES = {
    "a.jsonl": as_jsonl(NESTED),
    "a.json": json.dumps(NESTED, indent=1).encode(),
    "a.parquet": as_parquet(pa.Table.from_pylist(NESTED)),
}


def grouped(corpus):
    return [pair for block in corpus.blocks() for pair in zip(block.groups, block.texts, strict=True)]


@pytest.mark.parametrize("name", NESTED_FILES)
def test_nested_keys(name):
    file = upload(name, NESTED_FILES[name])
    assert Corpus(file).columns() == ["doc.text", "meta.lang", "turns.say"]
    assert grouped(Corpus(file, column="Doc.Text", group_by="meta.lang")) == [("en", b"one"), ("fr", b"deux")]
    assert list(Corpus(file, column="turns.say")) == [b"a", b"b", b"c"]


@pytest.mark.parametrize("name", NESTED_FILES)
def test_whole_rows_come_with_their_places(name):
    records = list(Corpus(upload(name, NESTED_FILES[name])).records())
    assert records == [((name, 1), NESTED[0]), ((name, 2), NESTED[1])]


def test_rows_that_cannot_be_read_whole_are_listed():
    corpus = Corpus(upload("a.jsonl", b'{"a": 1}\noops\n"bare"\n[{"role": "user"}]'))
    assert [record.value for record in corpus.records()] == [{"a": 1}, [{"role": "user"}]]
    assert [line for line, _ in problems(corpus)] == [2, 3]
    table = Corpus(upload("a.csv", as_csv([("prompt", "completion"), ("a", "b"), ("c",)])))
    assert list(table.records()) == [(("a.csv", 2), {"prompt": "a", "completion": "b"})]
    assert problems(table) == [(3, "has 1 cell where the header has 2")]


def test_a_key_with_a_dot_in_it():
    assert list(Corpus(upload("a.jsonl", as_jsonl([{"doc.text": "x", "b": "y"}])), column="doc.text")) == [b"x"]


def test_every_column_that_is_given_is_counted():
    file = upload("a.jsonl", as_jsonl([{"en": "one", "fr": "un"}, {"en": "two"}]))
    corpus = Corpus(file, column=["en", "fr", "EN"], group_by="column")
    assert grouped(corpus) == [("en", b"one"), ("fr", b"un"), ("en", b"two")]
    assert problems(corpus) == [(2, "has no 'fr'")]


@pytest.mark.parametrize("rows_without", [1, 1500])
def test_a_group_column_that_the_first_rows_lack(rows_without):
    file = upload("a.jsonl", as_jsonl([{"text": "a"}] * rows_without + [{"text": "b", "lang": "fr"}]))
    assert grouped(Corpus(file, group_by="lang"))[-2:] == [("(none)", b"a"), ("fr", b"b")]
    assert rows_without > 1000 or Corpus(file).columns() == ["text", "lang"]


def test_a_column_called_file():
    file = upload("a.jsonl", as_jsonl([{"text": "a", "file": "x.py"}]))
    assert grouped(Corpus(file, group_by=ColumnName("file"))) == [("x.py", b"a")]
    assert grouped(Corpus(file, group_by="file")) == [("a.jsonl", b"a")]


@pytest.mark.parametrize("name", ["a.json", "a.txt", "input"])
def test_json_with_one_string_under_another_key_is_not_plain_text(name):
    rows = [{"id": 1, "body": "one"}, {"id": 2, "body": "two"}]
    assert list(Corpus(upload(name, as_jsonl(rows)))) == [b"one", b"two"]
    assert list(Corpus(upload(name, json.dumps(rows, indent=2).encode()))) == [b"one", b"two"]


@pytest.mark.parametrize("text", [b'{"a": 1} is an object.\n', b"[1] A note\n", b"{\n  int a;\n}\n", b"<p>Hi</p>"])
def test_text_that_only_starts_like_data_is_text(text):
    assert list(Corpus(upload("a.txt", text))) == [text]


def test_an_array_is_streamed_however_large_it_is(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 3 << 20)
    texts = ["寿司]" * size for size in (10, 300_000, 1, *[3000] * 300)]
    data = json.dumps([{"text": text} for text in texts], ensure_ascii=False).encode()
    assert list(Corpus(upload("a.json", data))) == [text.encode() for text in texts]
    with pytest.raises(MergescopeError, match="row 303 is broken"):
        list(Corpus(upload("a.json", data[:-10])))


@pytest.mark.parametrize("title", [b"# exported: today\n# by: us\n", b"Source,survey\nYear,2024\n", b"Tasks,,\n"])
def test_a_header_without_a_text_column_is_found_below_a_title(title):
    corpus = Corpus(upload("a.csv", title + b"instruction,input,output\na,,b\nc,,d\ne,f,g\n"))
    assert [record.value["output"] for record in corpus.records()] == ["b", "d", "g"]


def test_a_first_row_longer_than_the_head_is_still_json():
    assert list(Corpus(upload("input", as_jsonl([{"text": "a" * (2 << 20)}])))) == [b"a" * (2 << 20)]


def test_a_column_is_not_ignored_under_the_format_text():
    with pytest.raises(MergescopeError, match="Plain text has no column 'body'"):
        Corpus(upload("a.txt", b"a"), column="body", format="text")

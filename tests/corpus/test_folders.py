import gzip
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest

from mergescope import MergescopeError
from mergescope.corpus import Corpus, spread
from tests.corpus.uploads import as_jsonl, as_tar, as_zip, folder_of, upload

LATE = b"line\n" * 500_000 + b"\xe9"
FAULTY = {
    "a.txt": b"first",
    "b.txt": LATE,
    "c.txt.gz": gzip.compress(LATE),
    "d.jsonl.gz": gzip.compress(as_jsonl([{"text": "x"}] * 50))[:-12],
    "e.json": b'{"licence": "MIT", "name": "x"}',
    "f.txt": b"last " * 300_000,
}
CAUSES = ["UTF-8 at line 500001", "UTF-8 at line 500001", "incomplete gzip", "no column called 'text'"]


@pytest.mark.parametrize("kind", ["folder", "tar", "zip"])
def test_a_faulty_file_is_listed_and_the_others_are_read(tmp_path, kind):
    if kind == "folder":
        corpus = Corpus(folder_of(tmp_path, FAULTY))
    else:
        corpus = Corpus(upload("all", as_tar(FAULTY, "gz") if kind == "tar" else as_zip(FAULTY)))
    assert list(corpus) == [FAULTY["a.txt"], FAULTY["f.txt"]]
    assert all(cause in problem.reason for cause, problem in zip(CAUSES, corpus.malformed.listed, strict=True))
    assert corpus.formats == {"text": 2}


def test_an_archive_is_read_as_a_folder_is():
    members = {"./t/a.txt": b"one", "t/._a.txt": b"x", "__MACOSX/a": b"x", "t/b.zip": as_zip({"c": b"c"})}
    corpus = Corpus(upload("t.tgz", as_tar(members, "gz")), group_by="file")
    assert [(block.groups, block.texts) for block in corpus.blocks()] == [(["t.tgz/t/a.txt"], [b"one"])]
    assert list(map(str, corpus.malformed.listed)) == ["t.tgz/t/b.zip: is an archive inside an archive"]


def test_links_that_are_not_followed_are_listed(tmp_path):
    folder_of(tmp_path, {"a.txt": b"a"})
    (tmp_path / "broken.txt").symlink_to("nowhere")
    (tmp_path / "good.txt").symlink_to("a.txt")
    (tmp_path / "loop").symlink_to(".")
    corpus = Corpus(tmp_path)
    assert list(corpus) == [b"a", b"a"]
    assert [problem.reason[:21] for problem in corpus.malformed.listed] == [
        "is a broken link to n",
        "is a link to a folder",
    ]


def test_paths_are_the_files_on_disk(tmp_path):
    folder_of(tmp_path, {"a.txt": b"a", "sub/b.png": b"\0"})
    assert Corpus([tmp_path, upload("c", b"c")]).paths() == [tmp_path / "a.txt", tmp_path / "sub/b.png"]


def test_a_folder_with_nothing_to_read_gives_the_first_cause(tmp_path):
    with pytest.raises(MergescopeError, match="Choose the column that holds the text: 'q', 'a'"):
        list(Corpus(folder_of(tmp_path, {"a.csv": b"q,a\n1,2\n"})))


def test_spreading_gives_what_one_pass_does(tmp_path):
    files = {f"{number:02}.jsonl": as_jsonl([{"text": str(number)}, {"text": None}]) for number in range(20)}
    corpus = Corpus([folder_of(tmp_path, {**files, "empty.txt": b"", "x.png": b"\0"}), upload("a.txt", b"open")])
    expected = list(corpus), corpus.malformed, corpus.formats, corpus.position
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert (spread(list, corpus, executor), corpus.malformed, corpus.formats, corpus.position) == expected
        with pytest.raises(MergescopeError, match=r"x\.png is binary"):
            spread(list, Corpus(tmp_path / "x.png"), executor)


def test_spreading_a_corpus_with_no_text_is_refused(tmp_path):
    corpus = Corpus(folder_of(tmp_path, {"a.png": b"\0", "b.png": b"\0"}))
    with ThreadPoolExecutor() as executor, pytest.raises(MergescopeError, match="holds no text"):
        spread(list, corpus, executor)

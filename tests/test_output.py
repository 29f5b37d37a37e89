import csv
import errno
import io
import os
import signal
import subprocess
import sys

import pytest

from mergescope import MergescopeError, output


def test_the_file_appears_only_at_the_end(tmp_path):
    with output.new_file(tmp_path / "out") as file:
        file.write(b"data")
        assert not (tmp_path / "out").exists()
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"out": b"data"}


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space left on device"), MergescopeError)],
)
def test_a_failure_leaves_everything_as_it_was(tmp_path, failure, raised):
    (tmp_path / "out").write_bytes(b"old")
    with pytest.raises(raised), output.new_file(tmp_path / "out", overwrite=True) as file:
        file.write(b"half")
        raise failure
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"out": b"old"}


def test_replacing_must_be_asked_for(tmp_path):
    output.write(tmp_path / "out", b"old")
    with pytest.raises(MergescopeError, match="--force"):
        output.write(tmp_path / "out", b"new")
    assert (tmp_path / "out").read_bytes() == b"old"
    output.write(tmp_path / "out", b"new", overwrite=True)
    assert (tmp_path / "out").read_bytes() == b"new"


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(MergescopeError, match="exists"), output.new_file(tmp_path / "out"):
        (tmp_path / "out").write_bytes(b"theirs")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"theirs"]


def test_an_input_is_never_replaced_under_any_name(tmp_path):
    (tmp_path / "in").write_bytes(b"model")
    (tmp_path / "link").hardlink_to(tmp_path / "in")
    with pytest.raises(MergescopeError, match="is an input"):
        output.write(tmp_path / "link", b"", overwrite=True, inputs=[None, tmp_path / "in"])


@pytest.mark.parametrize(("name", "cause"), [(".", "is a folder"), ("missing/out", "no folder")])
def test_bad_places_are_named(tmp_path, name, cause):
    with pytest.raises(MergescopeError, match=cause):
        output.write(tmp_path / name, b"", overwrite=True)


def test_formulas_stay_text_and_numbers_stay_numbers():
    cells = ["=SUM(", " +1", "-x", "@a", "\tb", 'a,"b"\n', "é", -1.5]
    text = output.csv_bytes(["=h"], [cells]).decode("utf-8-sig")
    rows = list(csv.reader(io.StringIO(text, newline=""), quoting=csv.QUOTE_NONNUMERIC))
    assert rows == [["'=h"], ["'=SUM(", "' +1", "'-x", "'@a", "'\tb", 'a,"b"\n', "é", -1.5]]


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM"])
def test_a_closed_terminal_leaves_no_partial_file(tmp_path, name):
    script = f"""
import signal
from mergescope import cli, output

def half_a_write(**_):
    with output.new_file("copy.gguf") as file:
        file.write(b"half")
        signal.raise_signal(signal.{name})

signal.signal(signal.{name}, signal.SIG_DFL)  # The tests themselves may run under nohup.
cli.group = half_a_write
cli.main()
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path)
    assert (done.returncode, os.listdir(tmp_path)) == (128 + signal.Signals[name], [])

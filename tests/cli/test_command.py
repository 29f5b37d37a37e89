import json
import os
import re
import subprocess
import sys
from contextlib import suppress

import pytest
from click.testing import CliRunner

import mergescope
from mergescope import launch, limits
from mergescope.cli import SUBCOMMANDS, group
from tests.test_imports import modules_after
from tests.tiny_files import IDS, JSON, TEXT, TOKENS, reference, write_gguf

SAMPLES = [
    path for path in sorted((launch.app_folder() / "sample_models").iterdir()) if path.suffix not in (".md", ".txt")
]
ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e\r[red]:smile:"


def run(*arguments, stdin=None):
    return CliRunner().invoke(group, list(map(str, arguments)), input=stdin)


def report(*arguments, **options):
    result = run(*arguments, "--json", **options)
    assert result.exit_code == 0, result.stderr
    assert result.stdout.isascii()
    return json.loads(result.stdout)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "tiny.json").write_bytes(JSON)
    return tmp_path / "tiny.json"


def test_encode(file):
    assert run("encode", file, TEXT).stdout == " ".join(map(str, IDS)) + "\n"
    assert report("encode", file, TEXT)["ids"] == IDS
    assert report("encode", file, "", stdin="not read")["ids"] == []
    assert report("encode", file, "-e", r"a\r\n")["ids"] == reference().encode("a\r\n").ids


def test_standard_input_is_taken_as_it_comes(file):
    text = "\ufeffhello\r\n\0 hello\n"
    for dash in ([], ["-"]):
        assert report("encode", file, *dash, stdin=text.encode())["ids"] == reference().encode(text).ids


def test_any_bytes_come_back_through_a_pipe(file):
    data = bytes(range(256))
    for form in ([], ["--json"]):
        assert run("decode", file, stdin=run("encode", file, *form, stdin=data).stdout).stdout_bytes == data


def test_special_token_options(tmp_path):
    (file := tmp_path / "special.json").write_text(reference(["<s>"]).to_str(), "utf-8")
    special = len(TOKENS)
    assert report("encode", file, "<s>")["ids"] == [special]
    assert report("encode", file, "<s>", "--no-parse-special")["ids"] == reference().encode("<s>").ids
    assert report("encode", file, "hello", "--dummy-space")["ids"] == reference().encode(" hello").ids
    assert report("decode", file, special, *IDS)["text"] == f"<s>{TEXT}"
    assert report("decode", file, special, *IDS, "--skip-special")["text"] == TEXT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_ids_as_a_shell_saves_them(file, encoding):
    assert run("decode", file, stdin=f"tensor([{IDS}])\r\n".encode(encoding)).stdout == TEXT


def test_trace_as_data(file):
    trace = report("trace", file, "hello hello")
    assert trace["ids"] == [token["id"] for token in trace["tokens"]] == reference().encode("hello hello").ids
    assert [(chunk["text"], chunk["start"], chunk["end"]) for chunk in trace["chunks"]] == [
        ("hello", 0, 5),
        (" hello", 5, 11),
    ]
    assert [merge["winner"]["rank"] for merge in trace["chunks"][1]["steps"]["merges"]] == [0, 1, 2, 3, 4]
    assert [bool(chunk["steps"]) for chunk in report("trace", file, "a b", "--chunk=1")["chunks"]] == [False, True]


def test_trace_says_why(file):
    shown = run("trace", file, "hello").stdout
    assert re.search(r"1 +h e l l o +“h” \+ “e” wins: its rank, 0, is the lowest", shown)
    assert re.search(r"5 +hello +Merging stops", shown)


def test_trace_of_a_long_text_is_short(file):
    text = "a" * 50_000 + "".join(f" w{number}" for number in range(5000))
    shown = run("trace", file, stdin=text).stdout
    assert len(shown) < 20_000
    assert "too many to step through" in shown


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_every_scheme(sample):
    tokenizer, text = mergescope.load(sample), "The naïve 🦙"
    assert (
        report("trace", sample, text)["ids"] == report("encode", sample, text)["ids"] == tokenizer.encode(text).tolist()
    )
    info = report("info", sample)
    assert info["vocab_size"] == sum(info["types"].values()) == tokenizer.vocab_size
    assert tokenizer.spec.about.scheme in run("info", sample).stdout
    assert "Chunk" in run("trace", sample, text).stdout
    assert run("trace", sample, "").exit_code == 0


def test_what_cannot_be_run_can_still_be_described(tmp_path):
    file = write_gguf(tmp_path / "tiny.gguf", pre="made-up")
    assert "made-up" in report("info", file)["refusal"]
    assert run("encode", file, "a").exit_code == 2
    assert report("encode", file, TEXT, "--pre=gpt-2")["ids"] == IDS


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("encode missing.gguf a", "missing.gguf"),
        ("encode FILE a --pattern (", "pattern"),
        ("decode FILE -100", "-100"),
        ("decode FILE 99999999999", "99999999999|99,999,999,999"),
        ("decode FILE one", "not a token id"),
        ("trace FILE a --chunk 1", "no chunk 1"),
        ("info", "Missing argument"),
        ("encod FILE", "Did you mean `mergescope encode`"),
    ],
)
def test_failures_exit_with_2(file, arguments, message):
    result = run(*(file if word == "FILE" else word for word in arguments.split()))
    assert (result.exit_code, result.stdout) == (2, "")
    assert re.search(message, result.stderr)
    assert "Traceback" not in result.stderr


def test_endless_input_is_refused(file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 10)
    assert "more than 10 bytes" in run("encode", file, stdin="a" * 11).stderr


@pytest.mark.parametrize("name", ["app", *SUBCOMMANDS])
def test_every_subcommand_has_json(name):
    assert "--json" in run(name, "--help").stdout


def in_terminal(*arguments):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    command, seen = [sys.executable, "-m", "mergescope", *map(str, arguments)], b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm-256color"}):
        os.close(theirs)
        with suppress(OSError):  # How Linux says that the other end has closed.
            while block := os.read(ours, 1 << 16):
                seen += block
    os.close(ours)
    return seen.decode()


@pytest.mark.parametrize("command", ["encode", "decode", "trace", "info", "failure", "usage"])
def test_no_token_drives_the_terminal(tmp_path, command):
    texts = {"general.name": ESCAPES, "tokenizer.chat_template": ESCAPES}
    file = write_gguf(tmp_path / "tiny.gguf", [*TOKENS, ESCAPES], **texts)
    arguments = {
        "decode": ["decode", file, *reference().encode(ESCAPES).ids],
        "info": ["info", file, "--template"],
        "usage": ["info", file, ESCAPES],
        "failure": ["info", tmp_path / ESCAPES / ".."],
    }.get(command, [command, file, ESCAPES])
    shown = re.sub(r"\x1b\[[0-9;]*m|\r\n", "", in_terminal(*arguments))
    assert shown.isprintable()
    assert re.search(r"‹1B›|\\x1b", shown)


def test_encode_imports_nothing_slow(tmp_path):
    arguments = "from mergescope.cli import main; main()", "encode", write_gguf(tmp_path / "tiny.gguf"), TEXT
    slow = {"gguf", "regex", "google.protobuf", "jinja2", "huggingface_hub", "rich", "pandas", "pyarrow", "streamlit"}
    assert modules_after(*arguments) & slow == set()

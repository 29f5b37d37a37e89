"""Programs as child processes: both protocols, and all the ways in which one can misbehave."""

import json
import sys
import time

import psutil
import pytest
import tokenizers

from mergescope import MergescopeError, limits
from mergescope.analysis.diagnose.verify import verify
from mergescope.analysis.diagnose.verify.targets import programs
from tests.analysis.diagnose.planted import SAMPLES, folder
from tests.analysis.diagnose.verify import ports

BYTE_LEVEL = SAMPLES / "byte-level.json"
# The sample's first 256 ids are the bytes, so this is a tokenizer that never merges.
BYTES = (
    "import sys, json, time\nfor line in sys.stdin:\n text = json.loads(line)\n {}\n print(*text.encode(), flush=True)"
)


def python(code, *arguments):
    return [sys.executable, "-S", "-X", "utf8", "-c", code, *arguments]


@pytest.fixture(autouse=True)
def no_child_is_left():
    before = set(psutil.Process().children(recursive=True))
    yield
    assert set(psutil.Process().children(recursive=True)) <= before


def test_line_by_line():
    result = verify(BYTE_LEVEL, [sys.executable, ports.__file__, BYTE_LEVEL, "no-lookahead"], lines=True)
    assert [cause.code for cause in result.causes] == ["no-lookahead"]


@pytest.mark.parametrize(
    "command",
    [
        python("import sys; print(list(sys.stdin.buffer.read()))"),
        python("import sys; print('ids:', *sys.argv[1][2:].encode())", "p={}"),
    ],
    ids=["standard input", "argument"],
)
def test_one_process_for_each_text(command, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VERIFY_CALLS", 15)
    result = verify(BYTE_LEVEL, command)
    assert result.verdict == "differs"
    assert result.calls <= 15
    assert all(failure.ids == list(failure.text.encode()) for failure in result.failures)
    assert "Not every text was sent" in result.notes[0]


def test_a_crash_and_a_hang_are_shrunk():
    crash = verify(BYTE_LEVEL, python(BYTES.format("assert '%' not in text, 'no percent'")), lines=True)
    failure = next(failure for failure in crash.failures if failure.ids is None)
    assert (failure.text, failure.cause.code) == ("%", "crash")
    assert "no percent" in failure.detail

    hang = verify(BYTE_LEVEL, python(BYTES.format("time.sleep(60 * ('\\r' in text))")), lines=True, timeout=3)
    failure = next(failure for failure in hang.failures if failure.ids is None)
    assert (failure.text, failure.cause.code) == ("\r", "crash")
    assert "hung on" in hang.summary


@pytest.mark.parametrize(
    ("command", "lines", "message"),
    [
        (["./no such program"], False, "could not be run"),
        (python("raise SystemExit('no model')"), True, "status 1: no model"),
        (python("print('Loading, please wait')"), False, "other than ids"),
        (python("pass"), False, "no ids"),
        (python("while True: print('1 ' * 9999, end='')"), True, "more than 1 MB"),
        (python(BYTES.format("sys.stdout.write('1\\n2\\n')")), True, "more than one line"),
        (python("pass", "{}"), True, "leave {} out"),
    ],
)
def test_a_program_that_cannot_be_tested(command, lines, message, monkeypatch):
    monkeypatch.setattr(limits, "MAX_REPLY_BYTES", 1 << 20)
    with pytest.raises(MergescopeError, match=message):
        verify(BYTE_LEVEL, command, lines=lines)


def test_output_before_the_first_text_is_not_taken_for_a_second_line(monkeypatch):
    class QuickChild(programs.Child):
        def __init__(self, arguments):
            super().__init__(arguments)
            while not self.has_unread_output():
                time.sleep(0.01)

    monkeypatch.setattr(programs, "Child", QuickChild)
    monkeypatch.setattr(limits, "MAX_REPLY_BYTES", 1 << 20)
    with pytest.raises(MergescopeError, match="more than 1 MB"):
        verify(BYTE_LEVEL, python("while True: print('1 ' * 9999, end='')"), lines=True)


def test_a_silent_program_is_stopped_with_its_children(tmp_path):
    code = "import subprocess, sys; child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)']);"
    code += "open(sys.argv[1], 'w').write(str(child.pid)); child.wait()"
    with pytest.raises(MergescopeError, match=r"within 6 s.*flush"):
        verify(BYTE_LEVEL, python(code, tmp_path / "pid"), lines=True, timeout=2)
    try:
        grandchild = psutil.Process(int((tmp_path / "pid").read_text()))
        assert not psutil.wait_procs([grandchild], 1)[1] or grandchild.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        pass


def test_a_program_gets_no_shell_and_no_key(tmp_path, monkeypatch):
    monkeypatch.setenv("MERGESCOPE_API_KEY", "secret")
    code = "import os, sys; sys.exit(os.environ.get('MERGESCOPE_API_KEY', 'no key') + sys.argv[1])"
    with pytest.raises(MergescopeError, match=r"status 1: no key; \$HOME"):
        verify(BYTE_LEVEL, python(code, "; $HOME"))


def test_a_program_that_cannot_be_started_again_is_not_said_to_agree(tmp_path):
    once = "import sys; open(sys.argv[1], 'x')\n" + BYTES.format("assert '%' not in text")
    result = verify(BYTE_LEVEL, python(once, tmp_path / "lock"), lines=True)
    assert "crash" in [cause.code for cause in result.causes]
    assert "FileExistsError" in result.notes[0]


def test_a_program_that_adds_eos_only_to_a_text_that_lacks_it(tmp_path):
    reference = tokenizers.Tokenizer.from_file(str(BYTE_LEVEL))
    ending = [("<|im_start|>", 4094)]
    reference.post_processor = tokenizers.processors.TemplateProcessing("$A <|im_start|>", None, ending)
    reference.save(str(tmp_path / "tokenizer.json"))
    code = (
        "import sys, json, tokenizers\nplain = tokenizers.Tokenizer.from_file(sys.argv[1])\nfor line in sys.stdin:\n"
        " ids = plain.encode(json.loads(line)).ids\n print(*ids, *[4094] * (ids[-1:] != [4094]), flush=True)"
    )
    result = verify(tmp_path, [sys.executable, "-X", "utf8", "-c", code, BYTE_LEVEL], lines=True)
    assert [cause.clause for cause in result.causes] == ["added no EOS to a text that ends with one"]


def test_a_program_that_follows_another_runtime_is_told_so(tmp_path):
    """For this type, transformers 5.27 builds Qwen's pipeline, which composes characters."""
    configs = {"tokenizer_config": {"tokenizer_class": "PreTrainedTokenizerFast"}, "config": {"model_type": "qwen2"}}
    model = folder(tmp_path / "model", **configs)
    composed = tokenizers.Tokenizer.from_file(str(BYTE_LEVEL)).encode("café").ids
    (tmp_path / "cases.jsonl").write_text(json.dumps({"text": "cafe\u0301", "ids": composed}))
    assert "read these files as transformers 5 does" in " ".join(verify(model, cases=tmp_path / "cases.jsonl").notes)


def test_a_program_that_keeps_its_cache_in_a_javascript_object():
    program = python(BYTES.format("assert 'valueOf' not in text.split('\\n')"))
    [cause] = [cause for cause in verify(BYTE_LEVEL, program, lines=True).causes if cause.code == "crash"]
    assert "failed on `valueOf`" in cause.clause
    assert "in a `Map`" in cause.advice

"""Signals and forks. Each test has a process of its own, since a failure may be a crash or a hang."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs setitimer and fork")

START = """
import os, signal, threading, time
import mergescope
tokenizer = mergescope.load("sample_models/byte-level.json")
"""


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_signals_at_random_moments_arrive_and_break_nothing():
    report = python("-m", "scripts.signal_trial", "--signals", "48")
    assert report.count("12 signals delivered, 0 swallowed, 0 wrong results") == 4


def test_a_signal_stops_a_long_kernel_call_before_it_ends():
    # The first call leaves enough working memory for the second, which so has no other reason to call Python.
    report = python(
        "-c",
        START
        + """
from mergescope.pipeline import encoder
encoder._MOST_KEPT_WORK_BYTES = 1 << 40
def seconds():
    started = time.process_time()
    try:
        tokenizer.encode_flat([b" " * 5_000_000 + b"the" * 2_000_000])
    except KeyboardInterrupt:
        print("interrupted")
    return time.process_time() - started
seconds()
whole = seconds()
signal.signal(signal.SIGPROF, signal.default_int_handler)
signal.setitimer(signal.ITIMER_PROF, whole / 10)
print(seconds() < whole * 0.8)
""",
    )
    assert report.split() == ["interrupted", "True"]


def test_a_signal_while_kernels_are_loaded_is_not_lost():
    report = python(
        "-c",
        START
        + """
signal.signal(signal.SIGALRM, signal.default_int_handler)
interruptions = 0
while True:
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.001 * 1.2 ** interruptions)
        ids = tokenizer.encode("It is a truth")
        time_left, _ = signal.setitimer(signal.ITIMER_REAL, 0)
        break
    except KeyboardInterrupt:
        interruptions += 1
print(interruptions > 0, time_left > 0, tokenizer.decode(ids))
""",
    )
    assert report == "True True It is a truth\n"


def test_a_child_that_is_forked_during_the_first_encode_can_encode():
    report = python(
        "-W",
        "ignore::DeprecationWarning",
        "-c",
        START
        + """
first = threading.Thread(target=tokenizer.encode, args=["It is"])
first.start()
children = []
while not children or (first.is_alive() and len(children) < 4):
    time.sleep(0.003)
    if (child := os.fork()) == 0:
        signal.alarm(600)
        os._exit(tokenizer.decode(tokenizer.trace("a truth").ids) != "a truth")
    children.append(child)
print({os.waitpid(child, 0)[1] for child in children})
""",
    )
    assert report == "{0}\n"

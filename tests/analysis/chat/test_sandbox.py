"""The limits on a template, and the processes that are kept for it."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from mergescope import MergescopeError, chat, limits
from mergescope.analysis.chat import sandbox
from tests.analysis.chat.templates import PLAIN, templated, user


def workers():
    found = set()
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            if "mergescope.analysis.chat.worker" in child.cmdline():
                found.add(child.pid)
    return found


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{% if %}", "line 1 is not valid Jinja"),
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
        ("{{ messages.__class__.__name__ }}", "unsafe"),
        ("{{ messages[0].update(role='a') }}", "unsafe"),
        ("{{ dict.update(messages[0], role='a') }}", "no attribute 'update'"),
        ("{{ '{0.__class__.__name__}'.format(messages) }}", "unsafe"),
        ("{{ namespace(_a=1) }}", "underscore"),
        ("{% for i in range(99999) %}{{ 'x' * 1000 }}{% endfor %}", "more than [0-9,]+ characters"),
        ("{% set text = messages[0].role * 10**9 %}{{ text | length }}", "memory"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
    ],
)
def test_a_bad_template_is_stopped(template, cause):
    with pytest.raises(MergescopeError, match=cause):
        chat(templated(template))


def test_a_slow_conversation_is_stopped_and_the_next_is_served(monkeypatch):
    slow = "{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}"
    tokenizer = templated("{% if messages[0].content == 'slow' %}" + slow + "{% endif %}done")
    assert chat(tokenizer).text == "done"
    with monkeypatch.context() as patch, pytest.raises(MergescopeError, match=r"more than 0\.3 seconds"):
        patch.setattr(limits, "TEMPLATE_SECONDS", 0.3)
        chat(tokenizer, [user("slow")])
    assert chat(tokenizer).text == "done"


def test_memory_is_watched_where_the_system_does_not_limit_it(monkeypatch):
    monkeypatch.setattr(sandbox, "_SYSTEM_LIMITS_MEMORY", False)
    monkeypatch.setattr(limits, "MAX_TEMPLATE_MEMORY_BYTES", 1 << 20)
    with pytest.raises(MergescopeError, match="1 MB of memory"):
        chat(templated("{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}"))


def test_a_process_is_kept_for_its_own_template_alone():
    first = templated(PLAIN + "{# first #}")
    chat(first)
    running = workers()
    chat(first, [user("Another")])
    assert workers() == running
    for number in range(sandbox.MOST_PROCESSES + 1):
        before = workers()
        chat(templated(f"{number} and no other"))
        assert len(workers() - before) == 1
    assert len(workers()) == sandbox.MOST_PROCESSES


def test_threads_get_their_own_answers():
    tokenizer = templated("{{ messages[0].content }}")
    texts = [f"text {number}" for number in range(200)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda text: chat(tokenizer, [user(text)]).text, texts)) == texts

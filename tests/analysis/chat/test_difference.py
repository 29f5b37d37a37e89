"""Templates are compared by what they do."""

import pytest

from mergescope.analysis.chat.difference import diff_templates
from tests.analysis.chat.templates import CHATML, ONLY_PARTS, PLAIN, sample, templated, user


def test_spelling_is_no_difference():
    respelled = "{# A comment. #}" + PLAIN.replace("m.content", "m['content']").replace("m.role", "m.get('role')")
    assert diff_templates(templated(PLAIN), templated(respelled)).verdict == "same"


@pytest.mark.parametrize(
    ("extra", "key", "value"),
    [
        ("!", "messages", [user("Hi")]),
        ("{% if mood == 'grim' %}!{% endif %}", "chat_template_kwargs", {"mood": "grim"}),
        ("{% if '/brief' in messages[0].content and loop is undefined %}!{% endif %}", "messages", None),
        ("{% if messages[-1].prefix %}!{% endif %}", "add_generation_prompt", False),
        ("{% if tools and tools | length > 1 %}!{% endif %}", "tools", None),
        ("{% if messages[0].role == 'system' %}{{ raise_exception('No') }}{% endif %}", "messages", None),
    ],
)
def test_a_change_in_any_branch_is_found(extra, key, value):
    difference = diff_templates(templated(PLAIN), templated(PLAIN + extra))
    assert (difference.verdict, difference.cause) == ("differs", "template")
    assert value in (None, difference.request[key])
    assert "**`!` 33**" in difference.markdown() or "Refuses it: `No`" in difference.markdown()


def test_a_template_that_needs_parts_differs_from_one_that_does_not():
    either = ONLY_PARTS.replace("{% for part", "{{ m.content if m.content is string else '' }}{% for part")
    assert diff_templates(templated(either), templated(ONLY_PARTS)).request == {"messages": [user("Hi")]}


def test_a_missing_template_differs_only_where_the_format_can_hold_one():
    assert diff_templates(sample(CHATML.name), sample("score-based.gguf")).cause == "missing"
    assert diff_templates(sample(CHATML.name), sample("byte-level.json")).verdict == "unknown"
    assert diff_templates(templated(PLAIN), templated(PLAIN, rag="a")).cause == "missing"


def test_nothing_is_claimed_of_templates_that_cannot_be_run():
    refusing = templated("{{ raise_exception('No') }}")
    assert diff_templates(refusing, refusing).verdict == "unknown"
    assert diff_templates(templated("{% if"), templated(PLAIN)).cause == "broken"


def test_the_same_text_may_get_other_ids():
    assert diff_templates(templated(PLAIN), templated(PLAIN).configured(bos=True)).cause == "encoding"


@pytest.mark.parametrize(
    "condition",
    [
        "messages[0].role == 'system' and messages[0].content is not string",
        "messages | selectattr('role', 'eq', 'tool') | list | length > 1 and messages[3].tool_calls",
        "messages[-1].reasoning_content and messages[-2].role == 'tool'",
        "messages[-1].role == 'tool' and messages[-1].content | length > 2000",
        "brief and not add_generation_prompt",
        "tools and 'description' in (tools[0].function | default({})).get('parameters', {}).get('properties', {})",
    ],
)
def test_a_change_in_a_rare_branch_is_found(condition):
    changed = templated(PLAIN + "{% if " + condition + " %}!{% endif %}")
    difference = diff_templates(templated(PLAIN), changed)
    assert difference.verdict == "differs"
    assert difference.outcomes[1].text.endswith("!")

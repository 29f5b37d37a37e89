from dataclasses import replace

import pytest

import mergescope
from mergescope import MergescopeError, limits
from mergescope.analysis.chat import chat
from tests.analysis.diagnose.planted import SAMPLES


def templated(template):
    tokenizer = mergescope.load(SAMPLES / "score-based.gguf")
    return tokenizer.replace(about=replace(tokenizer.spec.about, chat_templates={"default": template}))


def user(text):
    return {"role": "user", "content": text}


def test_each_special_token_has_its_author():
    tokenizer = templated("{{ bos_token }}{% for m in messages %}é {{ m.content | trim }}{{ eos_token }}{% endfor %}")
    result = chat(tokenizer, [user("ünï"), user(" </s> "), user("")], add_special=True)
    assert result.text == "<s>é ünï</s>é </s></s>é </s>"
    assert result.ids == tokenizer.encode(result.text).tolist()
    assert [(token.text, token.added_by, token.message) for token in result.special_tokens] == [
        ("<s>", "encoder", None),
        ("<s>", "template", None),
        ("</s>", "template", None),
        ("</s>", "message", 1),
        ("</s>", "template", None),
        ("</s>", "template", None),
    ]
    assert len(result.warnings) == 2


def test_templates_render_as_in_transformers():
    template = (
        "{% for m in messages %}\n  {% generation %}{{ m | tojson }}{% endgeneration %}\n{% break %}{% endfor %}"
        "{{ strftime_now('%%') }}{% if add_generation_prompt %}>{% endif %}"
    )
    assert chat(templated(template), [user("<é>"), user("b")]).text == '{"role": "user", "content": "<é>"}%>'


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{% if %}", "line 1 is not valid Jinja"),
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
        ("{{ messages.__class__.__name__ }}", "unsafe"),
        ("{% for i in range(99999) %}{{ 'x' * 1000 }}{% endfor %}", "more than 2,000,000 characters"),
        ("{% set text = 'x' * 10**9 %}{{ text | length }}", "memory"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
    ],
)
def test_a_bad_template_is_stopped(template, cause):
    with pytest.raises(MergescopeError, match=cause):
        chat(templated(template))


def test_a_slow_template_is_stopped(monkeypatch):
    monkeypatch.setattr(limits, "TEMPLATE_SECONDS", 0.5)
    with pytest.raises(MergescopeError, match="seconds"):
        chat(templated("{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}"))


@pytest.mark.parametrize("messages", [[], "Hello", ["Hello"], None, [{"role": "user", "content": b"bytes"}]])
def test_bad_conversations(messages):
    with pytest.raises(MergescopeError, match="conversation"):
        chat(SAMPLES / "byte-level.gguf", messages)


def test_a_file_without_a_template():
    with pytest.raises(MergescopeError, match="no chat template"):
        chat(SAMPLES / "tokenizer.bin")

"""Whatever a template loses is named, and nothing that it wrote rightly is."""

import json

import pytest

from mergescope import MergescopeError, chat
from mergescope.analysis.chat.battery import EXAMPLE_TOOL
from tests.analysis.chat.templates import assistant, templated, user
from tests.analysis.diagnose.planted import END, chat_folder

TEMPLATE = (
    "{{ tools | tojson if tools }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.reasoning_content }}"
    "{% if m.content is string %}{{ m.content }}{% elif m.content is iterable %}"
    "{% for part in m.content %}{{ part.text }}{% endfor %}{% endif %}"
    "{% if m.tool_calls %}{{ m.tool_calls[0].function.arguments | tojson }}{% endif %}<|im_end|>\n{% endfor %}"
    "{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
)


def calling(*arguments):
    calls = [{"type": "function", "function": {"name": "get_weather", "arguments": each}} for each in arguments]
    return assistant("") | {"tool_calls": calls}


def result(content):
    return {"role": "tool", "content": content, "name": "get_weather", "tool_call_id": "1"}


def warnings_on(*messages, **more):
    return " ".join(chat(templated(TEMPLATE), {"messages": [user("Hi"), *messages], **more}).warnings)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (calling({"city": "Paris"}, {"city": "Rome"}), "leaves out the tool calls of message 2"),
        (assistant("So") | {"function_call": {"name": "get_weather"}}, "leaves out the tool calls of message 2"),
        (result([{"title": "Rain"}]), "leaves out the text of message 2"),
        (result(22), "leaves out the text of message 2"),
        (user([{"type": "image_url", "image_url": {"url": "a.png"}}]), "leaves out the images or other media"),
        ({"role": "user", "parts": [{"text": "Why?"}]}, "leaves out the text of message 2"),
        (assistant("So") | {"reasoning_content": "", "reasoning": "Hm"}, "leaves out the reasoning of message 2"),
        (user("Why?") | {"name": "Ann"}, "never reads a message's `name`"),
    ],
)
def test_what_the_template_loses_is_named(message, expected):
    assert expected in warnings_on(message)


def test_python_code_in_a_request_is_not_taken_for_a_printed_object():
    code = "d = {'name': 'Bob'}\nprint(['a', 'b'])"
    tool = {"type": "function", "function": EXAMPLE_TOOL["function"] | {"description": code}}
    assert warnings_on(calling({"code": code}), user([{"type": "text", "text": code}]), tools=[tool]) == ""


def test_json_inside_a_result_or_an_argument_is_no_call_that_was_quoted_twice():
    assert warnings_on(calling({"body": '{"a": 1}'}), result('"{\\"b\\": 2}"')) == ""
    assert "quoted a second time" in warnings_on(calling('{"city": "Köln"}'))


def test_a_request_that_vllm_reshapes():
    parts = "{% for part in m.content %}{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}"
    source = "{{ 'System: ' + messages[0].content }}{% for m in messages[1:] %}" + parts + "{% endfor %}"
    question = user([{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": {"url": "a.png"}}])
    model = templated(source)
    warnings = " ".join(chat(model, [{"role": "system", "content": "Be brief."}, question]).warnings)
    assert "`image` in place of `image_url`" in warnings
    assert "If all content comes as lists of parts, the template fails" in warnings
    assert "all content" not in warnings_on(assistant("So"))


def test_a_result_that_is_quoted_twice():
    messages = [user("Hi"), calling({"city": "Köln"}), result('{"degrees": 20}')]
    quoting = TEMPLATE.replace("{{ m.content }}", "{{ m.content | tojson if m.role == 'tool' else m.content }}")
    assert "quoted a second time" in " ".join(chat(templated(quoting), messages).remarks)
    assert "quoted a second time" not in " ".join(chat(templated(TEMPLATE), messages).remarks)


def test_a_prompt_without_the_bos_of_a_plain_text():
    def remarks(template, **options):
        return " ".join(chat(templated(template, "score-based.gguf"), [user("Hi")], **options).remarks)

    assert "this prompt has none" in remarks(TEMPLATE, add_special=False)
    assert "this prompt has none" not in remarks("{{ bos_token }}" + TEMPLATE, add_special=False)
    assert "this prompt has none" not in remarks(TEMPLATE)  # llama.cpp adds it.


@pytest.mark.parametrize(("system", "is_warned_of"), [("Be brief", True), ("Be brief\n", False)])
def test_a_message_that_runs_into_a_heading(system, is_warned_of):
    source = "{{ messages[0].content }}### Instruction:\n{{ messages[1].content }}\n### Response:"
    warnings = chat(templated(source), [{"role": "system", "content": system}, user("Hi")]).warnings
    assert ("`###␣Instruction:` straight after the text of message 1" in " ".join(warnings)) == is_warned_of


def test_a_template_that_reads_content_as_a_variable():
    warnings = chat(templated("{% for m in messages %}User: {{ content }}\n{% endfor %}"), [user("Hi")]).warnings
    assert "a variable `content`, which nothing sets" in " ".join(warnings)


def test_arguments_that_are_null():
    source = TEMPLATE.replace("arguments | tojson", "arguments | items | list")
    with pytest.raises(MergescopeError, match=r"`arguments` as `\{\}` where it is null"):
        chat(templated(source), [user("Hi"), calling(None)])


def test_a_template_that_sets_content_itself():
    source = "{% for m in messages %}{% if m.content is defined and m.role == 'user' %}{% set content = m.content %}"
    result = chat(templated(source + "{% endif %}{{ content }}{% endfor %}"), [user("Hi"), assistant("So")])
    assert "`content`" not in " ".join((*result.warnings, *result.remarks))


def test_a_result_whose_call_was_lost():
    assert "has no `tool_calls`" in warnings_on(assistant(""), result("Sunny"))
    assert not warnings_on(calling({"city": "Paris"}), result("Sunny"))


@pytest.mark.parametrize(("text", "is_named"), [("<image>What?", True), ("<|endoftext|>Is <image> a tag?", False)])
def test_another_familys_placeholder_for_an_image(tmp_path, text, is_named):
    model = chat_folder(tmp_path)
    (model / "config.json").write_text(json.dumps({"image_token_id": END - 2}))
    assert ("marks an image with `<|endoftext|>`" in " ".join(chat(model, [user(text)]).warnings)) == is_named

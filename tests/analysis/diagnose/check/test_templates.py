"""Slips in a chat template, each of which must lead the report."""

import json

import pytest

import mergescope
from mergescope.analysis.convert import gguf_keys
from mergescope.formats.gguf import writer as gguf_writer
from tests.analysis.diagnose.planted import (
    CHATML,
    END,
    PROMPT,
    SAMPLES,
    TURNS,
    assert_named,
    bpe,
    chat_folder,
    first_fault,
    loud,
    sample_family,
    titles,
    with_tokens,
    write,
)

CALLS = "{% for c in m.tool_calls %}{{ c.function.name }}{{ c.function.arguments | tojson }}{% endfor %}"
TOOLS = "{% if tools %}{{ tools | tojson }}{% endif %}" + CHATML.replace("{{ m.content }}", "{{ m.content }}" + CALLS)
IF_PROMPT = "{% if add_generation_prompt %}"
SYSTEM = "{% if messages[0].role == 'system' %}"


def changed(old, new, template=CHATML):
    assert old in template
    return template.replace(old, new)


def gguf_with(tmp_path, template):
    return write(tmp_path / "a.gguf", bpe() | {"chat_template": template})


WARNINGS = [
    ("template-dialect", "llama-server does not start", changed("m.content", "m.content | truncate(999)")),
    ("template-dialect", "the operator `//`", "{% if tools and 4 // 2 %}{% endif %}" + CHATML),
    (
        "template-dialect",
        "`tools` is not defined",
        "{% if tools is not none %}{{ tools | tojson }}{% endif %}" + CHATML,
    ),
    ("template-invalid", "every prompt is `llama3`", "llama3"),
    ("template-invalid", "Go template", "{{ if .System }}{{ .System }}{{ end }}{{ .Prompt }}"),
    ("template-invalid", "plain text", "USER: {prompt}"),
    ("template-invalid", "repeats the system message", SYSTEM + "{{ messages[0].content }}{% endif %}" + CHATML),
    ("template-invalid", "drops the user's earlier message", changed("in messages", "in messages[-2:]")),
    ("template-invalid", "second turn", changed("{{ m.role }}", "{{ m.role }}{{ m.a.b if loop.index > 2 else '' }}")),
    ("template-invalid", "one role", changed("{{ m.role }}", "user")),
    ("template-invalid", "carriage returns", changed("\n", "{{ '\\r\\n' }}")),
    ("template-invalid", "whitespace before", "\n" + CHATML),
    ("template-invalid", "quotation mark", CHATML + '"'),
    ("template-invalid", "leaves a turn open", changed("<|im_end|>", "{{ '<|im_end|>' if m.role != 'user' }}")),
    ("template-invalid", "ends a turn twice", changed("<|im_end|>", "<|im_end|>{{ eos_token }}")),
    ("template-invalid", "one newline", changed("<|im_end|>\n", "<|im_end|>")),
    ("template-invalid", "follows its text directly", changed("<|im_end|>", "\n<|im_end|>")),
    ("generation-prompt", "not how an answer starts", changed(PROMPT, PROMPT.strip())),
    ("generation-prompt", "not how an answer starts", changed("assistant", "asistant")),
    (
        "generation-prompt",
        "every message",
        changed("{% endfor %}", IF_PROMPT + PROMPT + "{% endif %}{% endfor %}", TURNS),
    ),
    ("marker-missing", "`<s>`", "<s>" + CHATML),
    ("marker-missing", "another model's", "{% for m in messages %}[INST]{{ m.content }}{{ eos_token }}{% endfor %}"),
    ("tool-calls", "given tools", changed("tools | tojson", "absent(tools)", TOOLS)),
    ("tool-calls", "as HTML", changed("tools | tojson", "'<tools>' + tools | tojson | safe", TOOLS)),
    ("tool-calls", "fails on a tool call", changed("c.function.name", "c.a.b", TOOLS)),
    ("tool-calls", "drops a tool's result", changed("in messages", "in messages if m.role != 'tool'", TOOLS)),
    ("tool-calls", "after a tool's result", changed("_prompt", "_prompt and messages[-1].role != 'tool'", TOOLS)),
    ("reasoning", "changes nothing", CHATML + "{{ 'no' if enable_thinking == 'false' }}"),
]
NOTES = [
    (
        "generation-prompt",
        "ends with a space",
        "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
        + IF_PROMPT
        + "assistant: {% endif %}",
    ),
    ("template-dialect", "the filter `count`", "{% if notes and notes | count %}{% endif %}" + CHATML),
    ("template-dialect", "`notes.0`", "{% if notes %}{% set first = notes.0 %}{% endif %}" + CHATML),
    ("tool-calls", "one of two", changed("m.tool_calls", "(m.tool_calls or [])[:1]", TOOLS)),
    ("tool-calls", "as Python does", changed("arguments | tojson", "arguments", TOOLS)),
    ("tool-calls", "leaves out the request's tools", changed("tools | tojson", "''", TOOLS)),
    (
        "template-dialect",
        "generation",
        changed("{{ m.content }}", "{% generation %}{{ m.content }}{% endgeneration %}"),
    ),
    (
        "stop-token",
        "last answer",
        changed("<|im_end|>\n", "{{ '<|im_end|>\\n' if m.role != 'assistant' or not loop.last }}"),
    ),
]


@pytest.mark.parametrize(("code", "words", "template"), WARNINGS)
def test_a_warning(tmp_path, code, words, template):
    assert_named(gguf_with(tmp_path, template), code, "warning", words, tmp_path / "out.gguf")


@pytest.mark.parametrize(("code", "words", "template"), NOTES)
def test_a_note(tmp_path, code, words, template):
    assert_named(gguf_with(tmp_path, template), code, "note", words, tmp_path / "out.gguf")


@pytest.mark.parametrize(
    "template",
    [
        CHATML,
        TOOLS,
        changed(PROMPT, PROMPT + "<think>\n"),
        CHATML + "{{ '<think></think>' if add_generation_prompt and enable_thinking is false }}",
        CHATML + "{% set text = 'Version x.1 | truncate' %}",
    ],
)
def test_a_sound_template_has_nothing_unusual(tmp_path, template):
    assert first_fault(gguf_with(tmp_path, template)) is None


def test_requests_that_a_template_turns_down_are_listed_with_what_happens(tmp_path):
    template = SYSTEM + "{{ raise_exception('No system') }}{% endif %}" + TOOLS
    findings = {finding.code: finding for finding in mergescope.check(gguf_with(tmp_path, template)).findings}
    assert findings["request-refused"].evidence["problems"] == {
        "a system message": "It raises an error: No system",
        "content as a list of parts": "It prints the list as Python does.",
        "arguments as a string of JSON": "It quotes the string a second time.",
        "a tool call whose content is null": "It writes the word `None`.",
    }


def test_what_a_template_does_with_reasoning(tmp_path):
    template = changed(PROMPT, PROMPT + "<think>\n", changed("m.content", "m.content.split('</think>')[-1]"))
    assert titles(gguf_with(tmp_path, template)) == [
        "The chat template calls Python's string methods: `split`",
        "The generation prompt ends with `<think>`",
        "The chat template removes the reasoning from every answer",
    ]


def test_a_template_without_the_tools_or_the_images_of_its_model(tmp_path):
    assert (
        "no part for tools"
        in first_fault(write(tmp_path / "a.gguf", with_tokens(["<tool_call>"], 4, chat_template=CHATML))).title
    )
    path = chat_folder(tmp_path / "a")
    (path / "config.json").write_text(json.dumps({"vision_config": {}}))
    assert "no part for images" in first_fault(path).title


def test_a_template_that_needs_a_token_which_is_not_set(tmp_path):
    path = chat_folder(tmp_path / "a", config={"chat_template": "{{ bos_token + '' }}" + CHATML})
    assert "The chat template needs `bos_token`, which is not set" in titles(path)


@pytest.mark.parametrize(
    ("code", "words", "template"),
    [
        ("bos-missing", "does not write BOS", CHATML),
        ("double-bos", "every turn", changed("<|im_start|>{{", "{{ bos_token }}<|im_start|>{{")),
    ],
)
def test_bos_in_a_chat(tmp_path, monkeypatch, code, words, template):
    sample_family(monkeypatch, pres=("gpt-2",), bos="<|endoftext|>")
    base = chat_folder(tmp_path / "a", config={"bos_token": "<|endoftext|>", "chat_template": None})
    mergescope.fix(base, tmp_path / "b")
    file = tmp_path / "b/tokenizer_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"chat_template": template}))
    assert words in loud(tmp_path / "b")[code].title


def test_a_stop_token_inside_a_reply(tmp_path):
    keys = with_tokens(["</think>"], 4, eot_token_id=END + 1)
    assert_named(write(tmp_path / "a.gguf", keys), "stop-token", "warning", "middle of a reply", None)


def test_a_tool_call_that_ends_with_another_token(tmp_path):
    template = changed("<|im_end|>", "{{ '<|called|>' if m.tool_calls else '<|im_end|>' }}", TOOLS)
    keys = with_tokens(["<|called|>"], 3, chat_template=template)
    assert loud(write(tmp_path / "a.gguf", keys))["stop-token"].evidence["terminator"] == END + 1
    assert not loud(write(tmp_path / "b.gguf", keys | {"eom_token_id": END + 1}))


def test_a_tool_call_that_only_the_start_of_its_result_ends(tmp_path):
    opening = "{{ '<|observation|>' if m.role == 'tool' else '<|im_start|>' + m.role }}"
    template = changed("<|im_start|>{{ m.role }}", opening, TOOLS)
    template = changed("<|im_end|>", "{{ '' if m.tool_calls else '<|im_end|>' }}", template)
    path = write(tmp_path / "a.gguf", with_tokens(["<|observation|>"], 3, chat_template=template))
    assert_named(path, "stop-token", "warning", "a tool call with `<|observation|>`", tmp_path / "b.gguf")
    assert set(mergescope.load(tmp_path / "b.gguf").spec.about.stop_ids) >= {END, END + 1}


def test_a_tool_call_may_end_with_a_stop_token_that_has_an_odd_name(tmp_path):
    template = changed("<|im_end|>", "{{ '</call>' if m.tool_calls }}[e~[", TOOLS)
    keys = with_tokens(["</call>", "[e~["], 3, chat_template=template, eos_token_id=END + 2)
    assert "stop-token" not in loud(write(tmp_path / "a.gguf", keys))


def test_a_template_that_takes_parts_only_from_the_user(tmp_path):
    content = "{{ m.content if m.content is string or m.role == 'system' else m.content[0].text }}"
    path = gguf_with(tmp_path, changed("{{ m.content }}", content))
    assert any("a system message as a list of parts" in title for title in titles(path))


def test_markers_that_a_setting_turns_into_text(tmp_path):
    path = chat_folder(tmp_path / "a", config={"split_special_tokens": True})
    assert_named(path, "marker-split", "error", "`split_special_tokens`", tmp_path / "out")


def test_tools_of_unusual_shapes(tmp_path):
    listing = "{% if tools is not none %}Tools: {% for t in tools %}{{ t.function.name + t.function.description }}"
    template = changed("{% if tools %}{{ tools | tojson }}", listing + "{% endfor %}", TOOLS)
    findings = {finding.code: finding for finding in mergescope.check(gguf_with(tmp_path, template)).findings}
    assert {"an empty list of tools", "a tool without a description"} < findings["request-refused"].evidence[
        "problems"
    ].keys()


def test_a_request_that_recurses_without_end_hides_no_other(tmp_path):
    endless = "{% macro again() %}{{ again() }}{% endmacro %}{{ again() if messages[0].role == 'developer' }}"
    found = mergescope.check(gguf_with(tmp_path, endless + TOOLS)).findings
    assert "the role `developer`" in next(each for each in found if each.code == "request-refused").evidence["problems"]


def test_reasoning_is_not_called_removed_because_the_last_turn_ends_otherwise(tmp_path):
    template = CHATML + "{{ '<|endoftext|>' if messages[-1].role == 'assistant' }}{# </think> #}"
    assert "reasoning" not in [finding.code for finding in mergescope.check(gguf_with(tmp_path, template)).findings]


def test_the_newline_that_ends_a_templates_source(tmp_path):
    title = "Jinja drops the newline at the end of the chat template"
    assert title in titles(gguf_with(tmp_path, TURNS + PROMPT))
    assert title not in titles(gguf_with(tmp_path, CHATML + "\n"))


def test_a_gguf_key_that_is_called_default_is_not_the_default(tmp_path):
    keys = gguf_keys(mergescope.load(SAMPLES / "byte-level.json")) | {"tokenizer.chat_template.default": CHATML}
    path = tmp_path / "named.gguf"
    path.write_bytes(gguf_writer.write(keys, "named"))
    assert "No chat template is the default" in titles(path)
    assert not mergescope.diff(gguf_with(tmp_path, CHATML), path).passes


def test_string_methods_are_named_unless_they_are_only_text(tmp_path):
    calling = chat_folder(tmp_path / "a", config={"chat_template": CHATML.replace("m.content", "m.content.rstrip()")})
    assert "The chat template calls Python's string methods: `rstrip`" in titles(calling)
    quoting = chat_folder(tmp_path / "b", config={"chat_template": "{{ 'Use text.rstrip().' }}" + CHATML})
    assert "string methods" not in " ".join(titles(quoting))


@pytest.mark.parametrize(("tokens", "stops"), [(["<|fin|>"], [END, END + 1]), ([], [END])])
def test_the_start_of_a_turn_is_not_taken_for_the_end_of_a_call(tmp_path, tokens, stops):
    template = changed("<|im_end|>", "{{ '<|fin|>' if m.tool_calls else '<|im_end|>' }}", TOOLS)
    model = write(tmp_path / "a.gguf", with_tokens(tokens, 3, chat_template=template))
    assert sorted(mergescope.fix(model).tokenizer.spec.about.stop_ids) == stops


def test_an_argument_of_tojson_that_plain_jinja_lacks(tmp_path):
    template = changed("tools | tojson", "tools | tojson(ensure_ascii=False)", TOOLS)
    assert "The chat template gives `tojson` the argument `ensure_ascii`" in titles(gguf_with(tmp_path, template))


def test_the_start_of_the_next_question_is_not_made_a_stop_token(tmp_path):
    source = (
        "{% for m in messages %}{{ '<|im_start|>' + m.content + ':' if m.role == 'user' else m.content }}{% endfor %}"
    )
    finding = loud(chat_folder(tmp_path, config={"chat_template": source}))["stop-token"]
    assert finding.title == "The template writes no stop token after an answer"
    assert not finding.edits


def test_a_generation_prompt_that_is_closed_at_once(tmp_path):
    question = "'Human: ' + m.content + '\nAssistant: ' if m.role == 'user' else m.content"
    source = "{% for m in messages %}{{ " + question + " }}{{ eos_token }}{% endfor %}"
    assert "The generation prompt ends with EOS" in titles(chat_folder(tmp_path, config={"chat_template": source}))


@pytest.mark.parametrize(("stops", "is_named"), [([END], True), ([END, END - 2], False)])
def test_the_end_of_a_plain_text_that_is_no_stop_token(tmp_path, stops, is_named):
    found = titles(chat_folder(tmp_path, generation_config={"eos_token_id": stops}))
    assert any("which ends a plain text" in title for title in found) == is_named

"""The loss mask, on templates with and without `{% generation %}` tags."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mergescope import chat
from mergescope.analysis.chat.battery import battery
from mergescope.analysis.chat.encoded import EncodedTexts
from mergescope.analysis.chat.template import template_for
from mergescope.analysis.chat.worker.records import Request
from tests.analysis.chat.templates import (
    ALPACA,
    CHATML,
    INSTRUCTIONS,
    ONLY_PARTS,
    PLAIN,
    REASONING,
    assistant,
    templated,
    text_where,
    user,
)

TURNS = [{"role": "system", "content": "Be brief"}, user("Hi"), assistant("Olé"), user("Why"), assistant("So")]
TAGGED = PLAIN.replace(
    "{{ m.content }}<|im_end|>",
    "{% if m.role == 'assistant' %}{% generation %}{{ m.content }}<|im_end|>{% endgeneration %}"
    "{% else %}{{ m.content }}<|im_end|>{% endif %}",
)


def trained(tokenizer, messages=TURNS):
    result = chat(tokenizer, messages, add_generation_prompt=False)
    return text_where(result, result.mask)


@pytest.mark.parametrize(
    ("template", "answers"),
    [
        (PLAIN, ["Olé<|im_end|>", "So<|im_end|>"]),
        (PLAIN.replace("if add_generation_prompt", "if true"), ["Olé<|im_end|>", "So<|im_end|>"]),
        (PLAIN.replace("assistant{{ '\\n' }}", "assistant\n<think>"), ["Olé<|im_end|>", "So<|im_end|>"]),
        (PLAIN.replace("<|im_end|>", "<a>x<b>") + "<c>", ["Olé<a>x<b>", "So<a>x<b>"]),
        (
            PLAIN.replace("<|im_end|>", "{{ '<last>' if loop.last and m.role == 'assistant' else '<end>' }}"),
            ["Olé<end>", "So<last>"],
        ),
        (PLAIN.replace("<|im_end|>", "{{ '' if loop.last else '<end>' }}"), ["Olé<end>", "So"]),
        (INSTRUCTIONS, [" Olé<|im_end|>", " So<|im_end|>"]),
        (ALPACA, [" Olé<|im_end|>", " So<|im_end|>"]),
        (TAGGED.replace("<|im_end|>{% endgeneration %}", "{% endgeneration %}<|im_end|>"), ["Olé", "So"]),
    ],
)
def test_each_answer_is_trained_through_its_terminator(template, answers):
    assert trained(templated(template)) == answers


def test_a_dummy_space_does_not_shift_the_mask():
    assert trained(templated(INSTRUCTIONS, "score-based.gguf")) == [" Olé</s>", " So</s>"]


def test_reasoning_is_trained_where_it_is_kept():
    messages = [user("Hi"), assistant("<think>A</think>B")] * 2
    assert trained(templated(REASONING), messages) == ["B<|im_end|>", "<think>\nA\n</think>B<|im_end|>"]


def test_a_tag_that_the_generation_prompt_writes_is_not_trained():
    template = PLAIN.replace("assistant{{ '\\n' }}", "assistant\n<think>")
    assert trained(templated(template), [user("Hi"), assistant("<think>A</think>B")]) == ["A</think>B<|im_end|>"]


def test_a_turn_is_trained_even_if_the_template_drops_what_it_says():
    assert trained(templated(ONLY_PARTS)) == ["<|im_end|>", "<|im_end|>"]
    assert trained(templated(PLAIN.replace("<|im_end|>", "<end>")), battery()["a finished call"]) == ["<end>"]


def test_calls_are_trained_and_their_results_are_not():
    assert trained(CHATML, battery()["a turn after a tool's result"]) == [
        '<call>{"name": "get_weather", "arguments": {"city": "Köln", "days": 2}}</call><|im_end|>',
        "Hello.<|im_end|>",
    ]


CALLS = [
    "<calls><city>{{ call.function.arguments.city }}</city>\n</calls>",
    "<calls>{{ call.function.arguments | tojson }}</calls>{{ '\\n' }}",
    "{{ call.function | tojson }}",
]


@pytest.mark.parametrize("terminator", ["[e~[", " END", "\n###", "<end>"])
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("before", ["", "<think></think>", "<channel>final<text>"])
def test_any_terminator_ends_a_call_an_answer_and_an_empty_answer(terminator, call, before):
    answer = f"{before}{{{{ m.content }}}}{{% for call in m.tool_calls %}}{call}{{% endfor %}}{terminator}"
    untagged = (
        "{% for m in messages %}@{{ m.role }}:{% if m.role == 'assistant' %}" + answer + "{% else %}{{ m.content }}"
        "{% endif %}{{ '\\n' }}{% endfor %}{% if add_generation_prompt %}@assistant:{% endif %}"
    )
    tagged = untagged.replace(answer, "{% generation %}" + answer + "{% endgeneration %}")
    messages = [*battery()["a turn after a tool's result"]["messages"], assistant(""), user("And"), assistant("So")]
    assert trained(templated(untagged), messages) == trained(templated(tagged), messages)


def test_a_terminator_that_is_joined_to_a_tag_is_trained():
    assert trained(templated(PLAIN.replace("<|im_end|>", "</text>[e~["))) == ["Olé</text>[e~[", "So</text>[e~["]


def test_a_generation_prompt_after_an_open_answer_is_not_trained():
    template = PLAIN.replace("<|im_end|>{{ '\\n' }}", "{{ '' if loop.last and m.role == 'assistant' else '<end>' }}")
    result = chat(templated(template), [user("Hi"), assistant("Olé")], add_generation_prompt=True)
    assert text_where(result, result.mask) == ["Olé"]


WITHOUT_TAGS = templated(PLAIN)
WITH_TAGS = templated(TAGGED)
PIECES = ["a", "user", "assistant", " ", "\n", "é🙂", "<|im_end|>", "<|im_start|>assistant\n", "<think>", "~"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=4))
def test_the_mask_without_tags_equals_that_with_them(exchanges):
    messages = [message for question, answer in exchanges for message in (user(question), assistant(answer))]
    assert chat(WITHOUT_TAGS, messages).mask == chat(WITH_TAGS, messages).mask


WORDS = st.lists(st.sampled_from(["a", "user", " ", "\n", "é🙂", "[INST]", ":"]), max_size=3).map("".join)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.sampled_from([PLAIN, INSTRUCTIONS, ALPACA]), st.lists(WORDS, min_size=2, max_size=4))
def test_a_reused_layout_equals_one_found_afresh(source, texts):
    """A request with an argument never reuses a layout."""
    request = Request([(user, assistant)[place % 2](text) for place, text in enumerate(texts)])
    reused, afresh = template_for(WITHOUT_TAGS, source).render(
        [request, request._replace(arguments={"a": 1})], layout=True
    )
    assert reused == afresh


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(TEXTS, min_size=1, max_size=4))
def test_places_that_come_from_lengths_equal_those_of_a_trace(texts):
    encoded = EncodedTexts(WITHOUT_TAGS, texts)
    traced = []
    text_start = 0
    for text in texts:
        traced += (WITHOUT_TAGS.trace(text).byte_offsets + text_start).tolist()
        text_start += len(text.encode()) + 1
    assert list(map(list, zip(encoded.starts, encoded.ends, strict=True))) == traced

"""A request's stop strings and ids are held against the vocabulary and the template."""

import pytest

from mergescope import chat
from tests.analysis.chat.templates import PLAIN, REASONING, assistant, sample, templated, user
from tests.analysis.diagnose.planted import with_tokens, write

SIZE = sample("byte-level.gguf").vocab_size
FULL_STOP = sample("byte-level.gguf").token_to_id(".")
START = sample("byte-level.gguf").token_to_id("<|im_start|>")


def asking(template, **settings):
    return chat(templated(template), {"messages": [user("Hi")], **settings})


@pytest.mark.parametrize(
    ("template", "settings", "words"),
    [
        (REASONING, {"stop": "</think>"}, "before its answer"),
        (REASONING, {"options": {"stop": ["</think>"]}}, "before its answer"),
        (REASONING, {"stop": ["\n\n"]}, "ends before the answer starts"),
        (PLAIN, {"stop": ["<|im_start|>"]}, "do not stop there"),
        (PLAIN, {"stop_token_ids": [FULL_STOP]}, f"`.` ({FULL_STOP}), which is ordinary text"),
        (PLAIN, {"stop_token_ids": [128009]}, f"128009, but the tokens have the ids 0 to {SIZE - 1}"),
        (PLAIN, {"logit_bias": {"50256": -100}}, "`logit_bias` has 50256"),
        (PLAIN, {"ignore_eos": True}, "runs on past its end"),
    ],
)
def test_a_setting_that_spoils_the_reply(template, settings, words):
    [warning] = asking(template, **settings).warnings
    assert words in warning


@pytest.mark.parametrize(
    ("template", "settings"),
    [
        (PLAIN, {"stop": ["<|im_end|>", "<|im_start|>", "\n\n", "</think>", "Observation:"]}),
        (PLAIN, {"stop": "<|im_start|>", "skip_special_tokens": False}),
        (PLAIN, {"stop": "<|im_start|>", "stop_token_ids": [START]}),
        (REASONING + "<think></think>", {"stop": ["\n", "</think>"]}),
        (PLAIN, {"stop": [None, 3, {}], "stop_token_ids": [[], True, "x"], "logit_bias": 3, "options": []}),
    ],
)
def test_a_setting_that_does_no_harm(template, settings):
    assert asking(template, **settings).warnings == ()


def test_a_line_break_may_end_an_answer_that_has_begun():
    request = {"messages": [user("Hi"), assistant("It is")], "continue_final_message": True, "stop": "\n"}
    assert chat(templated(REASONING), request | {"include_stop_str_in_output": True}).warnings == ()


def test_settings_that_were_made_for_another_model():
    assert "`<|eot_id|>`, which is no token here" in asking(PLAIN, stop=["<|eot_id|>", "<|im_end|>"]).remarks[0]
    for bias in {str(FULL_STOP): -100}, [[FULL_STOP, -100]]:
        assert f"`logit_bias` acts on `.` ({FULL_STOP})" in asking(PLAIN, logit_bias=bias).remarks[0]


def test_a_list_of_stop_ids_that_lacks_the_end_of_a_turn():
    end = sample("byte-level.gguf").token_to_id("<|im_end|>")
    assert f"ends a turn with `<|im_end|>` ({end})" in " ".join(asking(PLAIN, stop_token_ids=[START]).remarks)
    assert not asking(PLAIN, stop_token_ids=[START, end]).remarks


def test_a_stop_token_that_ends_only_the_whole_conversation():
    last = sample("byte-level.gguf").token_to_id("<|endoftext|>")
    template = PLAIN + "{{ '<|endoftext|>' if not add_generation_prompt }}"
    assert "ends a turn with `<|im_end|>`" in " ".join(asking(template, stop_token_ids=[last]).remarks)


@pytest.mark.parametrize(("rest", "is_early"), [("{# <|channel|> #}", True), ("", False)])
def test_a_stop_id_that_closes_the_reasoning(tmp_path, rest, is_early):
    model = write(tmp_path / "a.gguf", with_tokens(["<|end|>"], 3, chat_template=PLAIN + rest))
    warnings = chat(model, {"messages": [user("Hi")], "stop_token_ids": [SIZE]}).warnings
    assert ("before its answer" in " ".join(warnings)) == is_early

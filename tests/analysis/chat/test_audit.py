"""Auditing a dataset."""

import csv
import datetime
import decimal
import json
import random
from dataclasses import replace

import pyarrow
import pyarrow.parquet
import pytest

from mergescope import MergescopeError, chat, limits, load
from mergescope.analysis.chat.audit import audit
from tests.analysis.chat.templates import (
    ALPACA,
    CHATML,
    INSTRUCTIONS,
    ONLY_PARTS,
    PLAIN,
    SAMPLES,
    assistant,
    templated,
    user,
)

GOOD = {"messages": [user("Hi"), assistant("Hello")]}


def write(path, rows):
    path.write_text("\n".join(row if isinstance(row, str) else json.dumps(row) for row in rows))
    return path


def found(result):
    return {finding.code: [place.line for place in finding.rows] for finding in result.findings}


def novel_rows(count):
    lines = [line for line in (SAMPLES / "pride-and-prejudice.txt").read_text("utf-8").splitlines() if line]
    chance = random.Random(0)
    for _ in range(count):
        turns = (user, assistant) * chance.randint(1, 3)
        yield {"messages": [turn(chance.choice(["", "é ", "\n\n"]) + chance.choice(lines)) for turn in turns]}


def test_totals_equal_those_of_transformers(tmp_path):
    """Recorded from transformers 5.27, with byte-level.json and this template's answers in generation tags."""
    result = audit(templated(PLAIN), write(tmp_path / "rows.jsonl", novel_rows(600)))
    assert (result.conversations, result.tokens, result.trained_tokens) == (600, 56_763, 22_209)


@pytest.mark.parametrize("template", [INSTRUCTIONS, ALPACA])
def test_totals_equal_those_of_each_row_alone(tmp_path, template):
    tokenizer = templated(template, "score-based.gguf")
    rows = list(novel_rows(40))
    alone = [chat(tokenizer, row, add_generation_prompt=False) for row in rows]
    result = audit(tokenizer, write(tmp_path / "rows.jsonl", rows), context=50)
    assert result.tokens == sum(len(each.ids) for each in alone)
    assert result.trained_tokens == sum(sum(each.mask) for each in alone)
    assert result.trained_tokens_lost == sum(sum(each.mask[50:]) for each in alone)
    assert result.lengths["max"] == max(len(each.ids) for each in alone)


def test_every_row_format_and_file_format_gives_the_same_conversation(tmp_path):
    messages = [{"role": "system", "content": "Be brief"}, user("Add\n\n1 and 2"), assistant("3")]
    speakers = ("system", "Human", "gpt")
    rows = [
        {"messages": messages},
        {
            "conversations": [
                {"from": by, "value": each["content"]} for by, each in zip(speakers, messages, strict=True)
            ]
        },
        {"System": "Be brief", "Instruction": "Add", "Input": "1 and 2", "Output": "3"},
        {"prompt": messages[:2], "completion": messages[2:]},
        {"system": "Be brief", "prompt": "Add\n\n1 and 2", "completion": "3"},
    ]
    expected = chat(CHATML, messages, add_generation_prompt=False)
    for row in rows:
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "row.parquet")
        with open(tmp_path / "row.csv", "w", newline="", encoding="utf-8-sig") as file:
            cells = [cell if isinstance(cell, str) else json.dumps(cell) for cell in row.values()]
            csv.writer(file).writerows([row, cells])
        for path in (write(tmp_path / "row.jsonl", [row]), tmp_path / "row.parquet", tmp_path / "row.csv"):
            result = audit(CHATML, path)
            assert (result.first_row.ids, result.first_row.mask, result.findings) == (expected.ids, expected.mask, [])


def test_each_fault_is_listed_with_its_rows(tmp_path):
    template = "{% if messages[0].role == 'assistant' %}{{ raise_exception('Ask first') }}{% endif %}" + PLAIN
    rows = [
        GOOD | {"source": "a book"},
        "{not JSON",
        {"title": "No turns"},
        {"messages": [assistant("Hello")]},
        {"messages": [user("Hi")]},
        {"messages": [user("Hi<|endoftext|>"), assistant("Hello")]},
        {"messages": [user("Hi"), assistant("\n\nHello")]},
        {"messages": [user("Hi"), assistant("Hello " * 50)]},
        {"messages": [user("Hi " * 50), assistant("Hello")]},
        {"messages": [user("Hi"), assistant("Hello", reasoning_content="Hm")], "tools": [{"name": "look"}]},
        {"messages": [user("Hi"), assistant("", weight=0), {"role": "Assistant", "content": "Hello"}]},
    ]
    result = audit(templated(template), write(tmp_path / "rows.jsonl", rows), context=40)
    assert found(result) == {
        "unreadable": [2, 3],
        "refused": [4],
        "nothing-trained": [5],
        "special-token-in-text": [6],
        "border-token": [7],
        "answer-cut": [8],
        "answer-removed": [9],
        "text-dropped": [10],
        "reasoning-untrained": [10],
        "empty-answer": [11],
        "unknown-role": [11],
    }
    assert (result.conversations, result.answers_cut, result.answers_removed) == (8, 1, 1)
    assert result.unused_columns == ["source", "a turn's weight"]
    assert "Ask first" in result.markdown()
    assert "**`<|endoftext|>` 4093**" in result.markdown()


def test_stop_tokens_and_bos(tmp_path):
    path = write(tmp_path / "rows.jsonl", [GOOD])
    assert found(audit(templated(PLAIN.replace("<|im_end|>", "")), path)) == {"no-stop-token": [1]}
    tokenizer = templated(INSTRUCTIONS, "score-based.gguf")
    assert found(audit(tokenizer, path)) == {}
    assert found(audit(tokenizer, path, add_special=True)) == {"double-bos": [1]}


def test_a_marker_may_have_other_ids_in_a_row(tmp_path):
    path = write(tmp_path / "rows.jsonl", [GOOD])
    with_dummy_space = audit(templated(ALPACA, "score-based.gguf"), path, marker="### Response:")
    assert "marker-differs" in found(with_dummy_space)
    assert found(audit(CHATML, path, marker="<|im_start|>assistant\n")) == {}
    assert found(audit(CHATML, path, marker="### Response:")) == {"marker-missing": [1]}


def test_a_marker_that_holds_pad_is_named(tmp_path):
    tokenizer = templated(PLAIN)
    padded = tokenizer.replace(roles={**tokenizer.spec.roles, "pad": tokenizer.token_to_id("<|im_start|>")})
    path = write(tmp_path / "rows.jsonl", [GOOD])
    assert found(audit(padded, path, marker="<|im_start|>assistant\n")) == {"marker-padded": [1]}


def test_a_base_model_takes_prompts_and_completions_but_no_messages(tmp_path):
    sample = load(SAMPLES / "score-based.gguf")
    base = sample.replace(about=replace(sample.spec.about, chat_templates={}))
    rows = [{"prompt": "It is", "completion": " a truth"}, {"prompt": "It is ", "completion": "a truth"}]
    result = audit(base, write(tmp_path / "rows.jsonl", rows))
    assert found(result) == {"border-token": [2]}
    assert result.first_row.ids == base.encode("It is a truth", eos=True).tolist()
    with pytest.raises(MergescopeError, match="no chat template"):
        audit(base, write(tmp_path / "messages.jsonl", [GOOD]))


def test_a_tokenizer_without_special_tokens_is_audited(tmp_path):
    row = {"messages": [user([{"type": "text", "text": "Hi"}]), assistant([{"type": "text", "text": "Hello"}])]}
    assert audit(templated(ONLY_PARTS, "tokenizer.bin"), write(tmp_path / "rows.jsonl", [row])).answers == 1


def test_rows_without_a_shape_get_the_templates(tmp_path):
    path = write(tmp_path / "rows.jsonl", [{"prompt": "Hi", "completion": "Hello"}, GOOD])
    assert found(audit(templated(ONLY_PARTS), path))["text-dropped"] == [2]


def test_a_row_past_a_limit_does_not_stop_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RENDERED_CHARS", 1000)
    path = write(tmp_path / "rows.jsonl", [GOOD, {"messages": [user("a" * 2000)]}, *[GOOD] * 50])
    result = audit(templated(PLAIN + "{# A process of its own, with this limit. #}"), path)
    assert (result.conversations, found(result)) == (51, {"refused": [2]})


def test_a_template_cannot_fill_the_memory_with_many_rows(tmp_path, monkeypatch):
    path = write(tmp_path / "rows.jsonl", [GOOD] * 200)
    tokenizer = templated("{{ messages[0].role * 2000 }}")
    assert len(found(audit(tokenizer, path, max_characters=7999))["refused"]) == 200
    assert audit(tokenizer, path).conversations == 200
    monkeypatch.setattr(limits, "MAX_RENDERED_CHARS", 10_000)
    with pytest.raises(MergescopeError, match="characters for a few short texts"):
        audit(tokenizer, path)


def test_finished_texts_are_encoded_as_a_trainer_encodes_them(tmp_path):
    tokenizer = load(SAMPLES / "score-based.gguf")
    texts = ["So the sister.</s>", "So the sister.", "<s>So the sister.</s>"]
    path = write(tmp_path / "rows.jsonl", [{"text": text} for text in texts])
    result = audit(tokenizer, path)
    assert found(result) == {"no-stop-token": [2], "double-bos": [3]}
    assert result.tokens == result.trained_tokens == sum(len(tokenizer.encode(text)) for text in texts)
    assert found(audit(tokenizer.configured(eos=True), path)) == {"double-bos": [3]}
    assert found(audit(tokenizer, path, add_special=False)) == {"no-stop-token": [2]}


def test_finished_texts_may_lie_among_conversations(tmp_path):
    result = audit(templated(PLAIN), write(tmp_path / "rows.jsonl", [GOOD, {"text": "Hi<|im_end|>"}, GOOD]))
    assert (result.formats, result.findings) == ({"messages": 2, "text": 1}, [])


def test_what_stops_an_audit(tmp_path):
    with pytest.raises(MergescopeError, match=r"No row holds a conversation.*has `title`"):
        audit(CHATML, write(tmp_path / "titles.jsonl", [{"title": "a"}]))
    for template, cause in (("{% if", "not valid Jinja"), ("{{ messages[0].role * 10**9 }}", "memory")):
        with pytest.raises(MergescopeError, match=cause):
            audit(templated(template), write(tmp_path / "rows.jsonl", [GOOD] * 3))


def test_a_dask_cluster_gives_one_processs_result(tmp_path):
    distributed = pytest.importorskip("distributed")
    rows = [*novel_rows(300), "{not JSON"]
    for number in range(4):
        write(tmp_path / f"{number}.jsonl", rows[number::4])
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        spread = audit(CHATML, tmp_path, context=60, executor=client.get_executor())
    assert spread.to_dict() == audit(CHATML, tmp_path, context=60).to_dict()
    assert {"unreadable", "answer-cut"} <= found(spread).keys()


def test_only_the_last_answers_lost_reasoning_is_a_warning(tmp_path):
    thoughtful = [user("Hi"), assistant("Hello", reasoning_content="Hm")]
    rows = [{"messages": thoughtful}, {"messages": thoughtful + GOOD["messages"]}]
    result = audit(templated(PLAIN), write(tmp_path / "rows.jsonl", rows))
    assert found(result) == {"reasoning-untrained": [1], "reasoning-dropped": [2]}


def test_the_nulls_that_parquet_puts_into_tools(tmp_path):
    def row(name):
        parameters = {"properties": {name: {"type": "string"}}}
        return GOOD | {"tools": [{"type": "function", "function": {"name": "look", "parameters": parameters}}]}

    rows = [row("city"), row("zone")]
    tokenizer = templated("{{ tools | tojson }}" + PLAIN)
    assert found(audit(tokenizer, write(tmp_path / "rows.jsonl", rows))) == {}
    as_stored = pyarrow.Table.from_pylist(rows).to_pylist()
    assert found(audit(tokenizer, write(tmp_path / "stored.jsonl", as_stored))) == {"null-parameter": [1, 2]}
    assert "null for `zone`" in chat(tokenizer, as_stored[0], add_generation_prompt=False).warnings[0]


def test_both_answers_of_a_preference_are_audited(tmp_path):
    question, answer = GOOD["messages"]
    rows = [
        {"prompt": "Hi", "chosen": "Hello", "rejected": "No"},
        {"prompt": [question], "chosen": [answer], "rejected": [assistant("No")]},
        {"prompt": "Hi", "chosen": [question, answer], "rejected": [question, assistant("No")]},
        {"chosen": [question, answer], "rejected": [question, assistant("No")]},
    ]
    for row in rows:
        result = audit(CHATML, write(tmp_path / "row.jsonl", [row]))
        assert result.first_row.ids == chat(CHATML, GOOD, add_generation_prompt=False).ids
        assert (result.conversations, result.unused_columns) == (2, [])
    rows = [{"prompt": "Hi", "chosen": "Hello", "rejected": ""}, {"prompt": "Hi", "chosen": "", "rejected": ""}]
    [finding] = audit(CHATML, write(tmp_path / "rows.jsonl", rows)).findings
    assert (finding.code, finding.count) == ("empty-answer", 2)


def test_faults_of_calls_images_and_padding(tmp_path):
    call = {"type": "function", "function": {"name": "look", "arguments": '{"at": "sky"}'}}
    rows = [
        {"messages": [user("Hi"), assistant("", tool_calls=[call])]},
        GOOD | {"image": "cat.png"},
        {"messages": [user("<image>"), assistant("A cat")], "image": "cat.png"},
    ]
    calls = "{% for c in m.tool_calls or [] %}{{ c.function.name }}{{ c.function.arguments | tojson }}{% endfor %}"
    tokenizer = templated(PLAIN.replace("{{ m.content }}", "{{ m.content }}" + calls))
    padded = tokenizer.replace(roles={**tokenizer.spec.roles, "pad": tokenizer.spec.roles["eos"]})
    result = audit(padded, write(tmp_path / "rows.jsonl", rows))
    assert found(result) == {"call-garbled": [1], "image-unplaced": [2], "stop-is-pad": [1, 2, 3]}


def test_a_terminator_that_is_not_eos_is_noted(tmp_path):
    tokenizer = templated(PLAIN)
    other_eos = tokenizer.replace(roles={**tokenizer.spec.roles, "eos": tokenizer.token_to_id("<|endoftext|>")})
    result = audit(other_eos, write(tmp_path / "rows.jsonl", [GOOD]))
    assert (found(result), result.has_faults) == ({"stop-not-eos": [1]}, False)


def test_a_template_that_always_opens_another_answer(tmp_path):
    always = templated(PLAIN.replace("add_generation_prompt", "true"))
    assert found(audit(always, write(tmp_path / "rows.jsonl", [GOOD]))) == {"turn-opened": [1]}


def test_reasoning_under_another_key(tmp_path):
    tokenizer = templated(PLAIN.replace("{{ m.content }}", "{{ m.reasoning_content }}{{ m.content }}"))
    rows = [{"messages": [user("Hi"), assistant("Yes", **{key: "Hm"})]} for key in ("reasoning_content", "thinking")]
    assert found(audit(tokenizer, write(tmp_path / "rows.jsonl", rows))) == {"reasoning-renamed": [2]}


def test_a_date_or_a_decimal_in_a_turn_of_a_parquet_file_is_named_as_unused(tmp_path):
    extra = {"sent": datetime.datetime(2024, 1, 1), "price": decimal.Decimal("1.5")}
    table = pyarrow.Table.from_pylist([{"messages": [message | extra for message in GOOD["messages"]]}])
    pyarrow.parquet.write_table(table, tmp_path / "rows.parquet")
    result = audit(templated(PLAIN), tmp_path / "rows.parquet")
    assert (result.conversations, result.unused_columns) == (1, ["a turn's sent", "a turn's price"])


@pytest.mark.parametrize(
    "row",
    [
        GOOD | {"prompt": "Hi", "chosen": GOOD["messages"], "rejected": [user("Hi"), assistant("Go away")]},
        {"messages": [user("Hi")], "chosen": "Hello", "rejected": assistant("Go away")},
        {
            "conversations": [{"from": "human", "value": "Hi"}],
            "chosen": {"from": "gpt", "value": "Hello"},
            "rejected": {"from": "gpt", "value": "Go away"},
        },
    ],
)
def test_both_answers_of_a_preference_are_read_beside_a_list_of_turns(tmp_path, row):
    apart = [GOOD, {"messages": [user("Hi"), assistant("Go away")]}]
    expected = audit(templated(PLAIN), write(tmp_path / "apart.jsonl", apart))
    result = audit(templated(PLAIN), write(tmp_path / "rows.jsonl", [row]))
    assert (result.tokens, result.trained_tokens, found(result)) == (expected.tokens, expected.trained_tokens, {})


def test_what_is_empty_is_no_image_and_no_answer(tmp_path):
    rows = [GOOD | {"images": []}, {"messages": [user("Hi"), assistant(" ")]}]
    result = audit(templated(PLAIN), write(tmp_path / "rows.jsonl", rows))
    assert found(result)["empty-answer"] == [2]
    assert "image-unplaced" not in found(result)


def test_an_argument_that_the_template_never_reads_is_named(tmp_path):
    rows = [GOOD | {"chat_template_kwargs": {"thinkng": False}}]
    assert audit(templated(PLAIN), write(tmp_path / "rows.jsonl", rows)).unused_columns == ["the argument thinkng"]


def test_an_answer_that_is_json_is_not_taken_for_turns(tmp_path):
    answer = '[{"from": "A", "value": 3}]'
    apart = audit(templated(PLAIN), write(tmp_path / "a.jsonl", [{"messages": [user("Hi"), assistant(answer)]}]))
    result = audit(templated(PLAIN), write(tmp_path / "b.jsonl", [{"prompt": "Hi", "completion": answer}]))
    assert (result.tokens, result.trained_tokens) == (apart.tokens, apart.trained_tokens)


def test_a_completion_that_lacks_what_the_generation_prompt_opens(tmp_path):
    thinking = templated(PLAIN + "{{ '<think>' if add_generation_prompt }}")
    rows = [{"prompt": "Hi", "completion": "Yes"}, {"prompt": "Hi", "completion": "<think>Hm</think>Yes"}]
    path = write(tmp_path / "rows.jsonl", rows)
    assert found(audit(thinking, path))["prompt-differs"] == [1]
    assert "prompt-differs" not in found(audit(templated(PLAIN), path))


def test_an_empty_thought_that_the_template_adds(tmp_path):
    thought = "{% if m.role == 'assistant' %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}"
    rows = [GOOD, {"messages": [user("Hi"), assistant("Yes", reasoning_content="Hm")]}]
    result = audit(templated(PLAIN.replace("{{ m.content }}", thought)), write(tmp_path / "rows.jsonl", rows))
    assert found(result) == {"empty-thought": [1]}


def test_messages_that_are_a_finished_prompt(tmp_path):
    with pytest.raises(MergescopeError, match="a prompt that a chat template has written"):
        audit(templated(PLAIN), write(tmp_path / "rows.jsonl", [{"messages": "<|im_start|>user\nHi<|im_end|>"}]))


def test_a_prompt_is_rendered_with_its_own_arguments(tmp_path):
    source = PLAIN + "{{ '<think>' if add_generation_prompt and thinks }}"
    rows = [{"prompt": "Hi", "completion": "Yes", "chat_template_kwargs": {"thinks": each}} for each in (False, True)]
    assert found(audit(templated(source), write(tmp_path / "rows.jsonl", rows))) == {"prompt-differs": [2]}


def test_a_generation_prompt_that_finished_answers_lack(tmp_path):
    path = write(tmp_path / "rows.jsonl", [GOOD])
    thinking = audit(templated(PLAIN + "{{ '<think>' if add_generation_prompt }}"), path)
    assert "The generation prompt ends with `<think>`" in thinking.markdown()
    assert audit(templated(PLAIN), path).prompt_only_text == ""


def test_a_marker_that_is_also_a_word_of_a_question(tmp_path):
    questions = ["Are you my assistant?", "assistant", "Hi"]
    path = write(tmp_path / "rows.jsonl", [{"messages": [user(text), assistant("Yes")]} for text in questions])
    assert found(audit(CHATML, path, marker="assistant")) == {"marker-elsewhere": [2]}

from dataclasses import replace

import pytest

import mergescope
from mergescope import Corpus, MergescopeError
from tests.analysis.compare.models import samples
from tests.corpus.uploads import as_csv, as_jsonl, upload

TURNS = [{"role": "user", "content": "Hello there"}, {"role": "assistant", "content": "Déjà vu"}]
TEMPLATES = {
    "byte-level.json": "{% for m in messages %}<{{ m.role }}>{{ m.content }}\n{% endfor %}",
    "score-based.gguf": (
        "{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('No system turn') }}{% endif %}"
        "[{{ m.content }}]{% endfor %}"
    ),
}
FILES = {
    "messages.jsonl": as_jsonl([{"messages": TURNS}]),
    "lists.jsonl": as_jsonl([TURNS, []]),
    "sharegpt.json": as_jsonl(
        [{"conversations": [{"from": "human", "value": "Hello there"}, {"from": "gpt", "value": "Déjà vu"}]}]
    ),
    "alpaca.csv": as_csv([("instruction", "output"), ("Hello there", "Déjà vu")]),
}


def with_templates():
    def given(tokenizer, template):
        return tokenizer.replace(about=replace(tokenizer.spec.about, chat_templates={"default": template}))

    return {name: given(samples()[name], template) for name, template in TEMPLATES.items()}


def expected_tokens():
    """The GGUF's runtime adds the BOS that its template does not write."""
    byte_level = samples()["byte-level.json"].encode("<user>Hello there\n<assistant>Déjà vu\n", False)
    return [len(byte_level), len(samples()["score-based.gguf"].encode("[Hello there][Déjà vu]", True))]


@pytest.mark.parametrize("name", FILES)
def test_rows_are_counted_through_each_tokenizers_own_template(name):
    result = mergescope.compare(with_templates(), corpus=upload(name, FILES[name]), parse_special=False)
    summary = result.statistics.summary()
    assert [record["tokens"] for record in summary] == expected_tokens()
    assert [record["lengths"]["max"] for record in summary] == expected_tokens()
    assert [usage.counts.sum() for usage in result.statistics.usages] == expected_tokens()
    assert "On 1 conversation, 4 words" in result.markdown()


def test_a_row_that_one_template_refuses_is_left_out_for_all():
    rows = [
        {"messages": [{"role": "system", "content": "Be brief"}, *TURNS], "kind": "a"},
        {"messages": 3},
        {"messages": TURNS, "kind": "b", "score": 5},
    ]
    corpus = Corpus(upload("a.jsonl", as_jsonl(rows)), column="messages", group_by="kind")
    result = mergescope.compare(with_templates(), corpus=corpus).to_dict()
    assert [(group["group"], group["tokens"]) for group in result["groups"]] == [("b", n) for n in expected_tokens()]
    assert [row["line"] for row in result["malformed"]["rows"]] == [1, 2]
    assert "template of score-based.gguf" in result["malformed"]["rows"][0]["reason"]
    assert result["corpus"]["unused_columns"] == ["score"]
    with pytest.raises(MergescopeError, match="No system turn"):
        mergescope.compare(with_templates(), corpus=upload("a.jsonl", as_jsonl(rows[:1])))


def test_without_a_template_the_bare_text_can_be_counted():
    file = upload("a.jsonl", FILES["messages.jsonl"])
    letters = {"letters": samples()["characters"]}
    with pytest.raises(MergescopeError, match=r"letters has no chat template.*messages\.content"):
        mergescope.compare(letters, corpus=file)
    assert mergescope.compare(letters, corpus=Corpus(file, column="messages.content")).statistics.size["documents"] == 2

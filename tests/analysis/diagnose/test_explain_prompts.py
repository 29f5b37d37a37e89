"""Wrong ids for a chat prompt. The prompts come from plain Jinja, and their ids from `tokenizers`."""

import json

import jinja2
import pytest
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers

import mergescope
from tests.analysis.diagnose.planted import document, folder

TEMPLATE = """\
{% if tools %}
<|im_start|>system
  {% for tool in tools %}
{{ tool | tojson }}
  {% endfor %}
<|im_end|>
{% endif %}
{% for message in messages %}
<|im_start|>{{ message.role }}
{{ message.content }}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
  {% if enable_thinking is false %}
(no thoughts)
  {% endif %}
{% endif %}"""
MESSAGES = [{"role": "system", "content": "Be so kind."}, {"role": "user", "content": "Is the sister at home?"}]
TOOL = {"name": "look", "about": "Is <she> at the café?", "always": True}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return mergescope.load(folder(tmp_path_factory.mktemp("chat"), tokenizer_config={"chat_template": TEMPLATE}))


def prompt(trims=True, to_json=lambda value: json.dumps(value, ensure_ascii=False), **variables):
    environment = jinja2.Environment(trim_blocks=trims, lstrip_blocks=trims)
    environment.filters["tojson"] = to_json
    usual = {"messages": MESSAGES, "add_generation_prompt": True, "tools": [TOOL]}
    return environment.from_string(TEMPLATE).render(usual | variables)


def explained(model, meant, received):
    ids = tokenizers.Tokenizer.from_str(json.dumps(document())).encode(received).ids
    result = mergescope.explain(model, meant, ids)
    assert result.verdict == "explained"
    return result


@pytest.mark.parametrize(
    ("meant", "received", "words"),
    [
        (prompt(), prompt(add_generation_prompt=False), "without `add_generation_prompt`"),
        (prompt(add_generation_prompt=False), prompt(), "with `add_generation_prompt`"),
        (prompt(enable_thinking=False), prompt(), "template without the argument `enable_thinking`"),
        (prompt(), prompt(enable_thinking=False), "template with `enable_thinking` set to `False`"),
        (prompt(), prompt(tools=None, messages=[{"role": "user", "content": prompt()}]), "a second time"),
        ("Is she in?", prompt(tools=None, messages=[{"role": "user", "content": "Is she in?"}]), "as a user's message"),
        (prompt(tools=None), "system: Be so kind.\nuser: Is the sister at home?\n", "without the chat template's"),
    ],
)
def test_the_template_was_used_in_another_way(model, meant, received, words):
    result = explained(model, meant, received)
    assert [cause.code for cause in result.causes] == ["chat-prompt"]
    assert words in result.summary


@pytest.mark.parametrize(
    ("to_json", "words"),
    [
        (json.dumps, "(`\\u` escapes for what is not ASCII)"),
        (lambda value: json.dumps(value, ensure_ascii=False, separators=(",", ":")), "(no spaces after"),
        (lambda value: json.dumps(value, ensure_ascii=False, sort_keys=True, indent=2), "(sorted keys; indented"),
        (jinja2.utils.htmlsafe_json_dumps, "escaped for HTML"),
        (str, "as Python prints it"),
    ],
)
def test_another_tojson(model, to_json, words):
    assert words in explained(model, prompt(), prompt(to_json=to_json)).summary


def test_jinja_that_does_not_trim(model):
    assert "`trim_blocks`" in explained(model, prompt(), prompt(trims=False)).causes[0].advice
    other_words = explained(model, prompt(), prompt(messages=MESSAGES[1:]))
    assert "left out" in other_words.summary
    assert "`trim_blocks`" not in other_words.causes[0].advice


def test_three_mistakes_at_once(tmp_path):
    words = ["[UNK]", "the", "cafe", "is", "open", "!", "##!", "中", "文", "##文"]
    right = tokenizers.Tokenizer(models.WordPiece({word: i for i, word in enumerate(words)}, unk_token="[UNK]"))
    right.normalizer = normalizers.BertNormalizer()
    right.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    right.save(str(tmp_path / "tokenizer.json"))
    right.normalizer = normalizers.BertNormalizer(handle_chinese_chars=False, lowercase=False, strip_accents=True)
    right.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    text = "The café is open! the 中文 is open"
    summary = mergescope.explain(tmp_path / "tokenizer.json", text, right.encode(text).ids).summary
    for words in "skipped lowercasing", "each Chinese character", "at whitespace only":
        assert words in summary


def test_right_answers_name_a_fault_of_the_files(tmp_path):
    without_decoder = folder(tmp_path, document() | {"decoder": {"type": "Metaspace", "replacement": "▁"}})
    tokenizer = mergescope.load(without_decoder)
    ids = tokenizer.encode("so the").tolist()
    result = mergescope.explain(tokenizer, ids=ids, decoded=tokenizer.decode(ids))
    assert result.verdict == "right"
    assert "The decoder does not fit" in result.summary
    assert "fault" not in mergescope.explain(tokenizer, "so the", ids).summary

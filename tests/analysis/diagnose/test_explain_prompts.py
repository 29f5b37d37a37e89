"""Wrong ids for a chat prompt. The prompts come from plain Jinja, and their ids from `tokenizers`."""

import json

import jinja2
import pytest
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers

import mergescope
from mergescope.formats.files import MemoryFile
from tests.analysis.diagnose.planted import CHATML, SAMPLES, document, folder, with_tokens, write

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
    for words in "skipped lowercasing", "spacing of Chinese characters", "at whitespace only":
        assert words in summary


def test_right_answers_name_a_fault_of_the_files(tmp_path):
    without_decoder = folder(tmp_path, document() | {"decoder": {"type": "Metaspace", "replacement": "▁"}})
    tokenizer = mergescope.load(without_decoder)
    ids = tokenizer.encode("so the").tolist()
    result = mergescope.explain(tokenizer, ids=ids, decoded=tokenizer.decode(ids))
    assert result.verdict == "right"
    assert "The decoder does not fit" in result.summary
    assert "fault" not in mergescope.explain(tokenizer, "so the", ids).summary


@pytest.mark.parametrize(
    ("old", "new"),
    [("user\n", "user"), ("user\n", "user "), ("<|im_end|>\n", "<|im_end|>"), ("<|im_end|>\n", "<|im_end|>\n    ")],
)
def test_a_prompt_that_was_typed_with_other_whitespace(model, old, new):
    right = prompt(tools=None)
    assert "chat template" not in mergescope.explain(model, right, model.encode(right)).summary
    typed = right.replace(old, new)
    result = mergescope.explain(model, typed, model.encode(typed))
    assert result.verdict == "right"
    assert "where the chat template writes `<|im_end|>↵<|im_start|>user↵`" in result.summary


def test_a_template_that_was_applied_to_each_message(tmp_path):
    system = "<|im_start|>system\nBe kind.<|im_end|>\n"
    model = mergescope.load(folder(tmp_path, tokenizer_config={"chat_template": system + CHATML}))
    turns = ["<|im_start|>user\nWho?<|im_end|>\n", "<|im_start|>assistant\nShe.<|im_end|>\n"]
    result = explained(model, system + "".join(turns), "".join(system + turn for turn in turns))
    assert "to parts of the conversation" in result.summary
    assert "more often than the text has it" in result.step


@pytest.mark.parametrize("length", [9, 33, 200])
def test_a_buffer_that_is_too_small_for_a_token(tmp_path, length):
    long_token = "_" * length
    model = mergescope.load(write(tmp_path / "a.gguf", with_tokens([long_token], 1)))
    ids = [*model.encode("a").tolist(), model.vocab_size - 1, *model.encode("b  c").tolist()]
    assert f"tokens of {length} bytes or more" in mergescope.explain(model, ids=ids, decoded="ab  c").summary
    assert "a space before the text" in mergescope.explain(model, ids=ids[:1], decoded=" a").summary


def test_a_lost_added_word_may_have_been_too_long(tmp_path):
    model = mergescope.load(write(tmp_path / "a.gguf", with_tokens(["_" * 9], 4)))
    result = mergescope.explain(model, ids=model.encode("a_________b").tolist(), decoded="ab")
    assert "Most likely, the program left out all added tokens" in result.summary
    assert "tokens of 9 bytes or more" in result.notes[0]


def test_accented_letters_that_were_dropped_whole(model):
    assert "accented letters whole" in explained(model, "so shī 史 it", "so sh 史 it").summary
    assert "accented" not in explained(model, "die Straße 史 it", "die Strae 史 it").summary


def test_right_ids_that_the_other_version_of_transformers_ends_otherwise(tmp_path):
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "add_eos_token": True, "eos_token": "</s>"}
    mergescope.load(SAMPLES / "score-based.gguf").save(tmp_path / "tokenizer.json")
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    model = mergescope.load(tmp_path)
    assert "transformers 4" in mergescope.explain(model, "so", model.encode("so")).summary
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config | {"add_eos_token": False}))
    model = mergescope.load(tmp_path)
    assert "transformers" not in mergescope.explain(model, "<s>", model.encode("<s>", add_special=False)).summary


def test_a_second_bos_in_a_prompt_that_has_its_own(tmp_path):
    model = mergescope.load(folder(tmp_path, tokenizer_config={"bos_token": "<|endoftext|>"}), bos=True)
    result = explained(model, "<|endoftext|>so it<|im_end|>is", "<|endoftext|>so it<|im_end|><|endoftext|>is")
    assert [cause.code for cause in result.causes] == ["in-parts"]


def test_whispers_language_and_task_are_the_callers_choice(tmp_path):
    names = ["<|endoftext|>", "<|startoftranscript|>", "<|ka|>", "<|transcribe|>", "<|notimestamps|>"]
    words = ["a", *(f"w{number}" for number in range(1, 50257)), *names]
    program = tokenizers.Tokenizer(models.WordPiece({word: i for i, word in enumerate(words)}, unk_token=names[0]))
    program.add_special_tokens(names)
    special = [(name, words.index(name)) for name in names]
    program.post_processor = tokenizers.processors.TemplateProcessing(
        "<|startoftranscript|> <|notimestamps|> $A <|endoftext|>", special_tokens=special
    )
    program.save(str(tmp_path / "tokenizer.json"))
    model = mergescope.load(tmp_path)
    assert "no language and no task" in mergescope.explain(model, "a", program.encode("a").ids).summary
    assert mergescope.explain(model, "a", [50258, 50259, 50260, 50261, 0, 50257]).summary == "These are the right ids."
    assert mergescope.explain(model, "a", [50258, 50260, 50259, 50261, 0, 50257]).verdict != "right"


def test_the_first_wrong_character_of_a_text_without_its_special_tokens(model):
    result = mergescope.explain(model, ids=model.encode("<|im_start|>so it is").tolist(), decoded="so it# is")
    assert (result.verdict, result.position) == ("unexplained", 5)
    assert result.summary.endswith("it adds `#`.")


def test_nothing_false_is_said_of_markers(tmp_path):
    model = mergescope.load(write(tmp_path / "a.gguf", with_tokens(["<｜end｜>"], 3)))
    result = mergescope.explain(model, "[INST]<｜end｜>", model.encode("[INST]<｜end｜>"))
    assert result.summary == "These are the right ids."
    assert "as one letter" not in result.markdown()


def test_a_speech_models_frames_are_told_from_its_labels(tmp_path):
    (tmp_path / "vocab.json").write_text(
        json.dumps({"<pad>": 0, "<s>": 1, "</s>": 2, "<unk>": 3, "|": 4, "A": 5, "L": 6})
    )
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "Wav2Vec2CTCTokenizer"}')
    assert mergescope.explain(tmp_path, ids=[5, 5, 6, 0, 6], decoded="ALL").verdict == "right"
    assert mergescope.explain(tmp_path, ids=[5, 6, 6], decoded="AL").verdict == "explained"


def test_a_lost_space_in_a_prompt_that_has_a_real_one_after_bos():
    words = {"<s>": 0, "<unk>": 1, "▁": 2, "a": 3, "b": 4, "?": 5, "▁a": 6, "▁b": 7}
    original = tokenizers.Tokenizer(models.BPE(words, [("▁", "a"), ("▁", "b")], unk_token="<unk>"))
    original.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    original.decoder = tokenizers.decoders.Metaspace(prepend_scheme="first")
    original.add_special_tokens(["<s>"])
    model = mergescope.load([MemoryFile("tokenizer.json", original.to_str().encode())])
    summary = mergescope.explain(model, "<s> a b a? b a", original.encode("<s> a b a?b a").ids).summary
    assert "`␣` left out before `b␣a`" in summary


@pytest.mark.parametrize("question", ["Is the sister at home?", "Hi"])
def test_a_prompt_in_another_format_is_not_taken_for_another_vocabulary(model, question):
    meant = prompt(messages=[{"role": "user", "content": question}])
    ids = model.encode(f"### Instruction:\n{question}\n### Response:\n").tolist()
    assert [cause.code for cause in mergescope.explain(model, meant, ids).causes] == ["chat-prompt"]


def test_a_chat_is_not_told_to_end_with_the_end_of_a_document(tmp_path):
    config = {"chat_template": TEMPLATE, "eos_token": "<|endoftext|>"}
    chat_model = mergescope.load(folder(tmp_path, tokenizer_config=config))
    for text, is_told in {prompt(): False, "So it is": True}.items():
        report = mergescope.explain(chat_model, text, chat_model.encode(text).tolist()).markdown()
        assert ("must end with" in report) == is_told


@pytest.mark.parametrize("role", ["model", "Assistant", "assitant"])
def test_a_prompt_that_was_typed_with_another_role(model, role):
    typed = prompt(tools=None).replace("assistant", role)
    summary = mergescope.explain(model, typed, model.encode(typed)).summary
    assert f"`<|im_start|>{role}` where the chat template's roles are `user`, `assistant` and `system`" in summary


def test_the_role_of_a_tool_is_no_slip(model):
    typed = prompt(tools=None, messages=[*MESSAGES, {"role": "tool", "content": "Yes"}])
    assert mergescope.explain(model, typed, model.encode(typed)).summary == "These are the right ids."


def summary_of_right_ids(source, text):
    result = mergescope.explain(source, text, tokenizers.Tokenizer.from_str(json.dumps(document())).encode(text).ids)
    assert result.verdict == "right"
    return result.summary


def test_a_chat_that_was_laid_out_by_hand(model):
    assert "marks a turn with `Assistant:`" in summary_of_right_ids(model, "User: Hi\nAssistant:")
    assert summary_of_right_ids(model, "The response: none") == "These are the right ids."


def test_whitespace_that_is_missing_before_a_marker(tmp_path):
    template = CHATML.replace("<|im_end|>", " <|im_end|>")
    source = folder(tmp_path, tokenizer_config={"chat_template": template})
    text = "<|im_start|>user\nHi <|im_end|>\n<|im_start|>assistant\n"
    assert summary_of_right_ids(source, text) == "These are the right ids."
    assert "where the chat template writes `␣<|im_end|>" in summary_of_right_ids(source, text.replace(" ", ""))


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ("<|im_end|>\n<|im_start|>assistant\n\n\n", "assistant↵↵↵` where the chat template writes"),
        ("<|im_end|>\n<|im_end|>\n<|im_start|>assistant\n", "`<|im_end|>` twice in a row"),
        ("<|im_end|>\n<|im_start|>assistant\n\nSo", "These are the right ids."),
    ],
)
def test_the_end_of_a_prompt(model, ending, words):
    assert words in summary_of_right_ids(model, "<|im_start|>user\nHi" + ending)


def test_bos_between_the_turns(tmp_path):
    source = folder(
        tmp_path, tokenizer_config={"chat_template": "{{ bos_token }}" + CHATML, "bos_token": "<|endoftext|>"}
    )
    turn = "<|endoftext|><|im_start|>user\nHi<|im_end|>\n"
    assert "between its turns" in summary_of_right_ids(source, turn * 2)
    assert "between its turns" not in summary_of_right_ids(source, turn)


def test_tools_that_were_written_into_a_message(tmp_path):
    offer = "<|im_start|>system\nYou may call the following tools.\n<|im_end|>\n"
    source = folder(tmp_path, tokenizer_config={"chat_template": "{% if tools %}" + offer + "{% endif %}" + CHATML})
    ids = (
        tokenizers.Tokenizer.from_str(json.dumps(document()))
        .encode("<|im_start|>user\nHi. Use JSON: {}<|im_end|>\n")
        .ids
    )
    result = mergescope.explain(source, offer + "<|im_start|>user\nHi<|im_end|>\n", ids)
    assert "without what the chat template writes for `tools`" in result.summary


def test_a_bos_that_also_ends_each_answer_may_stand_between_the_turns(tmp_path):
    template = CHATML.replace("<|im_end|>", "{{ eos_token if m.role == 'assistant' }}")
    roles = dict.fromkeys(("bos_token", "eos_token"), "<|endoftext|>")
    source = folder(tmp_path, tokenizer_config={"chat_template": template, **roles})
    text = "<|im_start|>user\nHi<|im_start|>assistant\nSo<|endoftext|>\n<|im_start|>user\nWhy"
    assert "between its turns" not in summary_of_right_ids(source, text)


def test_a_lost_call_is_not_taken_for_lost_tools(tmp_path):
    example = "{% if tools %}<|im_start|>system\n<tool_call>\n</tool_call><|im_end|>\n{% endif %}"
    model = folder(tmp_path, tokenizer_config={"chat_template": example + CHATML})
    call = '<tool_call>\n{"name": "look"}\n</tool_call>'
    meant = f"<|im_start|>user\nIs the sister at home?<|im_end|>\n<|im_start|>assistant\n{call}<|im_end|>\n"
    [cause] = explained(model, meant, meant.replace(call, "")).causes
    assert "`tool_calls`" in cause.advice
    assert "`tools`" not in cause.clause + cause.advice


def test_a_turn_with_the_wrong_role(tmp_path):
    words = ["[UNK]", "system", "user", "assistant", "Be", "so", "kind", ".", "Is", "the", "sister", "at", "home", "?"]
    tokenizer = tokenizers.Tokenizer(models.WordPiece({word: i for i, word in enumerate(words)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    model = folder(tmp_path, json.loads(tokenizer.to_str()), tokenizer_config={"chat_template": TEMPLATE})
    ids = tokenizer.encode(prompt(tools=None).replace(">user", ">assistant")).ids
    assert "`assistant` in place of `user`" in mergescope.explain(model, prompt(tools=None), ids).summary


def test_a_prompt_that_was_decoded_without_its_special_tokens(model):
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(document()))
    received = tokenizer.decode(tokenizer.encode(prompt(tools=None)).ids, skip_special_tokens=True)
    assert "`skip_special_tokens`" in explained(model, prompt(tools=None), received).summary


def test_eos_between_the_turns_of_a_prompt(tmp_path):
    model = folder(tmp_path, tokenizer_config={"chat_template": TEMPLATE, "eos_token": "<|endoftext|>"})
    text = prompt(tools=None).replace("<|im_start|>user", "<|endoftext|><|im_start|>user")
    ids = tokenizers.Tokenizer.from_str(json.dumps(document())).encode(text).ids
    assert "`<|endoftext|>` between its turns" in mergescope.explain(model, text, ids).summary

"""A request's stop strings and token ids. They leave the prompt alone, but may cut a reply short or never end it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from mergescope.analysis.chat.template import ChatTemplate, control_ids
from mergescope.analysis.chat.worker.records import Request
from mergescope.analysis.inputs import name_of
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, quoted
from mergescope.spec import Kind

# The model writes these on its way to the end of a reply.
INSIDE_A_REPLY = re.compile(
    r"</?think(ing)?>|<\|?tool_call>|\[TOOL_CALLS\]|<\|(channel|message|python_tag)\|>|<\|channel>|<channel\|>"
)

_TURN_MARKER = re.compile(r"<[|｜]\S+[|｜]>|</s>|<eos>|<(start|end)_of_turn>")
_MOST_NAMED = 8
_TOO_EARLY = (
    "which the model writes before its answer or its tool call is complete. Such a reply comes out empty or cut off."
)


def stop_warnings(tokenizer: Tokenizer, template: ChatTemplate, body: Mapping[str, Any], prompt: str) -> Iterator[str]:
    """`body` is the request as it was given, and `prompt` what the template wrote for it."""
    if body.get("ignore_eos") is True:
        yield "`ignore_eos` is true, so the reply runs on past its end, up to the limit on its length."
    strings = _stop_strings(body)
    yield from _early_strings(template, strings, prompt, bool(body.get("continue_final_message")))
    yield from _unmatched_strings(tokenizer, template, body, strings)
    for key in ("stop_token_ids", "logit_bias"):
        ids = _ids_in(body.get(key))
        if absent := [str(token_id) for token_id in ids if not 0 <= token_id < tokenizer.vocab_size]:
            yield f"`{key}` has {listed(absent)}, but the tokens have the ids 0 to {tokenizer.vocab_size - 1}."
    ids = _token_ids(tokenizer, body.get("stop_token_ids"))
    if early := [token_id for token_id in ids if _is_inside_a_reply(tokenizer.id_to_token(token_id), template)]:
        yield f"`stop_token_ids` has {_names(tokenizer, early)}, {_TOO_EARLY}"
    kinds = tokenizer.spec.vocabulary.kinds
    if ordinary := [name_of(tokenizer, token_id) for token_id in ids if kinds[token_id] in (Kind.NORMAL, Kind.BYTE)]:
        yield (
            f"`stop_token_ids` has {listed(ordinary)}, which is ordinary text here, so a reply is cut off there. Ids "
            "that were copied from another model mean other tokens."
        )


def stop_remarks(tokenizer: Tokenizer, template: ChatTemplate, body: Mapping[str, Any]) -> Iterator[str]:
    """What is no fault, but shows that a setting was made for another model."""
    markers = [text for text in _stop_strings(body) if _TURN_MARKER.fullmatch(text)]
    stops = _token_ids(tokenizer, body.get("stop_token_ids"))
    ends = _turn_ends(tokenizer, template) if markers or stops else []
    if foreign := [text for text in markers if text not in template.source and tokenizer.token_to_id(text) is None]:
        own = f" A turn ends with {_names(tokenizer, ends)}." if ends else ""
        names = listed(map(quoted, foreign))
        yield f"`stop` has {names}, which is no token here, and not in this model's template.{own}"
    if stops and ends and set(stops).isdisjoint(ends):
        yield (
            f"`stop_token_ids` has {_names(tokenizer, stops)}, but the template ends a turn with "
            f"{_names(tokenizer, ends)}. Most servers add the model's own stop tokens to this list. A program that "
            "goes by it alone runs on."
        )
    if ids := _token_ids(tokenizer, body.get("logit_bias")):
        names = _names(tokenizer, ids)
        yield f"In this vocabulary, `logit_bias` acts on {names}. A word with a space before it is another token."


def _is_inside_a_reply(text: str, template: ChatTemplate) -> bool:
    closes_reasoning = text == "<|end|>" and "<|channel|>" in template.source  # In gpt-oss's format.
    return closes_reasoning or (bool(INSIDE_A_REPLY.fullmatch(text)) and text in template.source)


def _turn_ends(tokenizer: Tokenizer, template: ChatTemplate) -> list[int]:
    """The stop token with which the template ends an answer that another question follows, if there is one."""
    messages = [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]
    try:
        [rendered] = template.render([template.shaped(Request(messages))], layout=True)
    except MergescopeError:
        return []
    answer = "".join(rendered.text[start:end] for start, end in rendered.answers[:1])
    return [token_id for token_id in sorted(template.stop_ids) if tokenizer.id_to_token(token_id) in answer]


def _names(tokenizer: Tokenizer, ids: list[int]) -> str:
    return listed((name_of(tokenizer, token_id) for token_id in ids[:_MOST_NAMED]), _MOST_NAMED, len(ids))


def _early_strings(template: ChatTemplate, strings: list[str], prompt: str, is_continued: bool) -> Iterator[str]:
    ending = prompt.rstrip()
    # The model has been told not to think, or is to go on with an answer that has begun.
    is_past_thinking = ending.endswith("</think>") or (
        is_continued and ending.rfind("<think>") <= ending.rfind("</think>")
    )
    early = [text for text in strings if INSIDE_A_REPLY.fullmatch(text) and text in template.source]
    if is_past_thinking:
        early = [text for text in early if "think" not in text]
    elif ending.endswith("<think>"):
        early = [text for text in early if text != "<think>"]
    if early:
        yield f"`stop` has {listed(map(quoted, early))}, {_TOO_EARLY}"
    breaks = [text for text in strings if not text.strip("\n")]
    if breaks and "</think>" in template.source and not is_past_thinking:
        yield (
            f"`stop` has {listed(map(quoted, breaks))}. If the model reasons first, its reasoning holds line breaks, "
            "and the reply ends before the answer starts."
        )


def _unmatched_strings(
    tokenizer: Tokenizer, template: ChatTemplate, body: Mapping[str, Any], strings: list[str]
) -> Iterator[str]:
    if body.get("skip_special_tokens") is False:
        return
    stopping = {*template.stop_ids, *_ids_in(body.get("stop_token_ids"))}
    hidden = control_ids(tokenizer) - stopping
    ids = [token_id for token_id in map(tokenizer.token_to_id, strings) if token_id is not None and token_id in hidden]
    # A list of stops often names the start of a turn too, which is never reached once the turn's end has stopped it.
    if ids and not any(text in template.stop_texts for text in strings):
        yield (
            f"`stop` has the special token {listed(name_of(tokenizer, token_id) for token_id in ids)}. vLLM and "
            "llama-server take special tokens out of a reply before they search it, so they do not stop there. Give "
            "vLLM the id in `stop_token_ids`, or start llama-server with `--special`."
        )


def _stop_strings(body: Mapping[str, Any]) -> list[str]:
    options = body.get("options")  # Ollama takes its settings there.
    value = body.get("stop", options.get("stop") if isinstance(options, dict) else None)
    values = value if isinstance(value, list) else [value]
    return list(dict.fromkeys(each for each in values if isinstance(each, str) and each))


def _token_ids(tokenizer: Tokenizer, value: Any) -> list[int]:
    return [token_id for token_id in _ids_in(value) if 0 <= token_id < tokenizer.vocab_size]


def _ids_in(value: Any) -> list[int]:
    """The ids of `[13, 2]`, of OpenAI's `{"13": -100}`, or of llama.cpp's `[[13, -100]]`."""
    items = value if isinstance(value, list | dict) else ()
    firsts = (item[0] if isinstance(item, list) and item else item for item in items)
    return list(dict.fromkeys(int(item) for item in firsts if re.fullmatch(r"-?[0-9]{1,18}", str(item))))

"""Rows that are conversations, as each tokenizer's own chat template writes them."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from mergescope.analysis.chat.batches import render_conversations
from mergescope.analysis.chat.rows import Conversation, read_row
from mergescope.analysis.chat.template import runtime_ends
from mergescope.corpus import Block, Malformed
from mergescope.corpus.blocks import HALF_SURROGATE
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.json import SURROGATE


class RenderedBlock(NamedTuple):
    """The rows of a block that every template accepts."""

    contents: Block  # The text of each row's messages, which is the same for every tokenizer.
    rendered: list[Block]  # For each tokenizer.
    added_ids: list[list[tuple[int, ...]]]  # For each tokenizer and row: the BOS and EOS that its runtime adds.
    unused_columns: set[str]


def render_block(tokenizers: Mapping[str, Tokenizer], block: Block, malformed: Malformed) -> RenderedBlock:
    """A row that one template refuses is left out for all, so that the totals are of the same rows."""
    conversations: dict[int, Conversation] = {}
    reasons: dict[int, str] = {}
    for row, text in enumerate(block.texts):
        try:
            conversations[row] = read_row(json.loads(text))
        except MergescopeError as error:
            reasons[row] = f"is not a conversation. {error}"

    texts: list[dict[int, str]] = []
    for name, tokenizer in tokenizers.items():
        _check_has_template(name, tokenizer, block.file)
        results = dict(zip(conversations, render_conversations(tokenizer, list(conversations.values())), strict=True))
        texts.append({row: result.text for row, result in results.items()})
        for row, result in results.items():
            if result.error:
                reasons.setdefault(row, f"is refused by the template of {name}: {result.error}")
            elif SURROGATE.search(result.text):
                reasons.setdefault(row, HALF_SURROGATE)
    for row in sorted(reasons):
        malformed.add(block.file, block.lines[row], reasons[row])

    kept = [row for row in conversations if row not in reasons]

    def block_of(row_texts: list[str]) -> Block:
        encoded = [text.encode(errors="replace") for text in row_texts]
        return Block(block.file, encoded, [block.lines[row] for row in kept], [block.groups[row] for row in kept])

    return RenderedBlock(
        block_of([_contents(conversations[row]) for row in kept]),
        [block_of([own[row] for row in kept]) for own in texts],
        [
            [_added_ids(tokenizer, own[row]) for row in kept]
            for tokenizer, own in zip(tokenizers.values(), texts, strict=True)
        ],
        {column for row in kept for column in conversations[row].unused},
    )


def _check_has_template(name: str, tokenizer: Tokenizer, file: str) -> None:
    if not tokenizer.spec.about.chat_templates:
        raise MergescopeError(
            f"{file} holds conversations, and {name} has no chat template to write them with. Leave that tokenizer "
            "out, or count the bare text by naming its columns, such as `messages.content`."
        )


def _added_ids(tokenizer: Tokenizer, text: str) -> tuple[int, ...]:
    adds_bos, adds_eos = runtime_ends(tokenizer, text)
    wrap = tokenizer.spec.wrap
    return (wrap.before if adds_bos else ()) + (wrap.after if adds_eos else ())


def _contents(conversation: Conversation) -> str:
    return "\n".join(_text_of(message.get("content")) for message in conversation.request.messages)


def _text_of(content: Any) -> str:
    """A message's content is a string, a list of parts, or nothing."""
    if isinstance(content, list):
        return "".join(map(_text_of, content))
    if isinstance(content, dict):
        return _text_of(content.get("text"))
    return content if isinstance(content, str) else ""

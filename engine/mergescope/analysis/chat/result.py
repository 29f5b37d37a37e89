"""A conversation as the model receives it: rendered by the file's template, then encoded."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from mergescope import limits
from mergescope.analysis.chat.sandbox import render
from mergescope.analysis.inputs import Loadable, as_text, chips_of, name_of, opened
from mergescope.display import counted
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Cause, Trace
from mergescope.report import Report
from mergescope.report.blocks import Block, Heading, Table
from mergescope.report.prose import listed, parting, quoted

Message = Mapping[str, Any]

EXAMPLE: tuple[Message, ...] = (
    {"role": "user", "content": "What is a token?"},
    {"role": "assistant", "content": "A piece of text with a number."},
    {"role": "user", "content": "Thanks!"},
)
_PLACEHOLDER = "\ufdd0"  # A noncharacter, which no template or message holds.
_SHOWN = 400


@dataclass(frozen=True)
class SpecialToken:
    position: int
    id: int
    text: str
    added_by: Literal["encoder", "template", "message"]
    message: int | None = None  # The index of the message whose text holds it.

    @property
    def author(self) -> str:
        return f"the {self.added_by}" if self.message is None else f"the text of message {self.message + 1}"


@dataclass(frozen=True)
class Chat(Report):
    text: str
    ids: list[int]
    special_tokens: tuple[SpecialToken, ...]
    warnings: tuple[str, ...]
    tokenizer: Tokenizer = field(repr=False)
    trace: Trace = field(repr=False)

    def blocks(self) -> Iterator[Block]:
        yield Heading(f"{quoted(self.tokenizer.name)} gives the model {counted(len(self.ids), 'token')}")
        yield from self.warnings
        yield Table([("Tokens", chips_of(self.tokenizer, self.ids[:_SHOWN]))])
        if len(self.ids) > _SHOWN:
            yield f"Only the first {_SHOWN} are shown."
        yield self.authors()

    def authors(self) -> Table:
        places: dict[tuple[int, str], list[str]] = {}
        for token in self.special_tokens:
            places.setdefault((token.id, token.author), []).append(str(token.position))
        rows = [(name_of(self.tokenizer, i), author, listed(at, 12)) for (i, author), at in places.items()]
        return Table(rows[:_SHOWN], ("Special token", "Added by", "At positions"))


def old_chat(
    source: Loadable,
    messages: Sequence[Message] = EXAMPLE,
    *,
    add_generation_prompt: bool = True,
    add_special: bool = True,
    template: str = "default",
) -> Chat:
    """The tokens of a conversation, and who added each special one. `template` names one of the file's templates."""
    tokenizer = opened(source)
    written = _as_json(messages)
    # Rendering again without a message's text shows which part of the output is that message's.
    added = [as_text(token.text) for token in tokenizer.spec.special.tokens if token.text.strip()]
    suspects = [i for i, message in enumerate(messages) if any(map(str(message.get("content")).__contains__, added))]
    if len(written) * (1 + len(suspects) // 10) > limits.MAX_RENDERED_CHARS:
        raise MergescopeError(f"This conversation, of {len(written):,} characters, is too long. Try a part of it.")
    variants = [[*messages[:i], {**messages[i], "content": _PLACEHOLDER}, *messages[i + 1 :]] for i in suspects]
    shared = {**token_variables(tokenizer), "add_generation_prompt": add_generation_prompt}
    whole, *masked = render(
        template_of(tokenizer, template), [{**shared, "messages": list(each)} for each in (messages, *variants)]
    )
    if whole.error is not None:
        raise MergescopeError(f"The template of {tokenizer.name} turned this conversation down: {whole.error}")
    trace = tokenizer.trace(whole.text, add_special)
    spans = {
        i: parting(whole.text, other.text)[0] for i, other in zip(suspects, masked, strict=True) if not other.error
    }
    specials = tuple(_special_tokens(tokenizer, trace, spans))
    return Chat(whole.text, trace.ids.tolist(), specials, tuple(_warnings(specials)), tokenizer, trace)


def token_variables(tokenizer: Tokenizer) -> dict[str, str]:
    """`bos_token` and its like, as templates expect them."""
    vocabulary = tokenizer.spec.vocabulary
    known = {role: i for role, i in tokenizer.spec.roles.items() if 0 <= i < len(vocabulary)}
    return {"bos_token": "", "eos_token": ""} | {
        f"{role}_token": as_text(vocabulary.spellings[i]) for role, i in known.items()
    }


def _as_json(messages: Sequence[Message]) -> str:
    if not isinstance(messages, list | tuple) or not all(isinstance(m, Mapping) and "role" in m for m in messages):
        raise MergescopeError('A conversation is a list of messages, such as [{"role": "user", "content": "Hi"}].')
    if not 0 < len(messages) <= limits.MAX_MESSAGES:
        raise MergescopeError(f"A conversation needs 1 to {limits.MAX_MESSAGES} messages, not {len(messages):,}.")
    try:
        return json.dumps(messages, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise MergescopeError(f"A conversation may hold only what JSON can: {error}.") from None


def template_of(tokenizer: Tokenizer, name: str) -> str:
    templates = tokenizer.spec.about.chat_templates
    if not templates:
        raise MergescopeError(
            f"{tokenizer.name} has no chat template. Base models have none; for a tokenizer.json, "
            "load tokenizer_config.json or chat_template.jinja with it."
        )
    if name not in templates:
        raise MergescopeError(f"{tokenizer.name} has no template called {name!r}. It has {listed(templates, 20)}.")
    return templates[name]


def _special_tokens(tokenizer: Tokenizer, trace: Trace, spans: dict[int, range]) -> Iterator[SpecialToken]:
    for position in (trace.causes >= Cause.ADDED_TOKEN).nonzero()[0].tolist():
        token_id = int(trace.ids[position])
        text = as_text(tokenizer.spec.vocabulary.spellings[token_id])
        if trace.causes[position] == Cause.WRAP:
            yield SpecialToken(position, token_id, text, "encoder")
        elif text.strip("▁ \t\r\n"):  # Some vocabularies match runs of whitespace as added tokens.
            middle = int(trace.offsets[position].sum()) // 2
            message = next((i for i, span in spans.items() if middle in span), None)
            yield SpecialToken(position, token_id, text, "template" if message is None else "message", message)


def _warnings(specials: Sequence[SpecialToken]) -> Iterator[str]:
    if len(specials) > 1:
        first, second = specials[:2]
        if first.added_by == "encoder" and (second.position, second.id) == (1, first.id):
            yield (
                f"{quoted(first.text)} comes twice: the encoder adds one, and so does {second.author}. "
                "Encode a rendered conversation without adding special tokens."
            )
    if typed := dict.fromkeys(quoted(token.text) for token in specials if token.added_by == "message"):
        yield f"A message's own text holds {listed(typed)}, which the model cannot tell from the template's markers."

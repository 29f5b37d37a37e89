"""One conversation as the model receives it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from mergescope import limits
from mergescope.analysis.chat.authors import (
    Author,
    PartCost,
    authors_of,
    cost_by_part,
    markup_in_objects,
    spans_with_instructions,
)
from mergescope.analysis.chat.cautions.habits import absent_bos, habits, loose_arguments, reshaping
from mergescope.analysis.chat.cautions.images import foreign_placeholders
from mergescope.analysis.chat.cautions.messages import (
    NO_GENERATION_TAGS,
    departure_warnings,
    null_warnings,
    request_warnings,
    runtime_warnings,
)
from mergescope.analysis.chat.cautions.stops import stop_remarks, stop_warnings
from mergescope.analysis.chat.encoded import EncodedTexts
from mergescope.analysis.chat.prefix import PrefixStability, prefix_stability
from mergescope.analysis.chat.request import RequestLike, as_body, read_request
from mergescope.analysis.chat.sandbox import BrokenTemplateError
from mergescope.analysis.chat.shapes import what_it_needs
from mergescope.analysis.chat.template import (
    ChatTemplate,
    JinjaSource,
    TemplateChoice,
    added_ends,
    control_ids,
    prompt_ids,
    template_for,
)
from mergescope.analysis.chat.worker.records import Rendered, Request
from mergescope.analysis.inputs import as_text, chips_of, name_of
from mergescope.display import counted
from mergescope.errors import MergescopeError
from mergescope.formats.stored import stored_json
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Cause, Trace
from mergescope.report import Report
from mergescope.report.blocks import Block, Heading, Table
from mergescope.report.json import plain
from mergescope.report.prose import listed, quoted
from mergescope.spec import Kind

_MOST_SHOWN = 400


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
    """A request's `text` and `ids`. Everything else is worked out when it is first read."""

    text: str
    ids: list[int]
    tokenizer: Tokenizer = field(repr=False)
    request: Request = field(repr=False)
    template: ChatTemplate = field(repr=False)
    _body: dict[str, Any] = field(repr=False)  # The request as it was given.
    _rendered: Rendered = field(repr=False)
    _add_special: bool | None = field(repr=False)
    _now: float = field(repr=False, compare=False)

    @cached_property
    def mask(self) -> list[bool]:
        """For each id, whether a model is trained to write it."""
        firsts, stops, _ = self._encoded.token_ranges((0, start, end) for start, end in self._rendered.answers)
        return self._encoded.covered(firsts, stops).tolist()

    @property
    def mask_remark(self) -> str:
        """What someone who trains on this mask must know about it, if anything."""
        return NO_GENERATION_TAGS if any(self.mask) and not self.template.facts.has_generation_tags else ""

    @cached_property
    def authors(self) -> list[Author]:
        """For each id, who put it there."""
        spans = spans_with_instructions(self.template, self.request, self._rendered, self._now)
        before, after = added_ends(self.tokenizer, self.text, self._add_special)
        authors = authors_of(self._encoded, spans, len(before), len(after))
        for position in self._markup_in_objects:
            authors[position] = authors[position]._replace(added_by="template")
        return authors

    @cached_property
    def cost(self) -> list[PartCost]:
        """The tokens of the tools, the documents, each message and the markup."""
        return cost_by_part(self.request, self.authors, self.mask)

    @cached_property
    def prefix(self) -> PrefixStability:
        """Whether a longer conversation keeps these tokens."""
        return prefix_stability(self.tokenizer, self.template, self.request, self._now)

    @cached_property
    def trace(self) -> Trace:
        """Every stage of encoding the text."""
        before, after = added_ends(self.tokenizer, self.text, self._add_special)
        return self.tokenizer.trace(self.text, bos=None if before else False, eos=None if after else False)

    @cached_property
    def special_tokens(self) -> tuple[SpecialToken, ...]:
        """The added tokens, and those that the encoder put at the ends, each with its author."""
        tokens = []
        for position in (self.trace.causes >= Cause.ADDED_TOKEN).nonzero()[0].tolist():
            text = as_text(self.tokenizer.spec.vocabulary.spellings[self.ids[position]])
            if text.strip("▁ \t\r\n"):  # Some vocabularies match runs of whitespace as added tokens.
                author = self.authors[position]
                message = author.message if author.added_by == "message" else None
                tokens.append(SpecialToken(position, self.ids[position], text, author.added_by, message))
        return tuple(tokens)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """What the model may get wrong because of this prompt, in sentences."""
        return (
            *runtime_warnings(self.tokenizer, self.template),
            *request_warnings(self.template, self.request, self._rendered),
            *null_warnings(self.template, self.request, self._body["messages"], self.text, self._now),
            *departure_warnings(self.tokenizer, self.template, self.request, self.text, self._now),
            *self._token_warnings(),
            *stop_warnings(self.tokenizer, self.template, self._body, self.text),
        )

    @cached_property
    def remarks(self) -> tuple[str, ...]:
        """What the template did by itself, and which of its arguments would change this prompt, in sentences."""
        return (
            *absent_bos(self.tokenizer, self.ids),
            *reshaping(self.request, self._body),
            *loose_arguments(self.request, self._body),
            *habits(self.template, self.request, self._rendered, self._now),
            *stop_remarks(self.tokenizer, self.template, self._body),
        )

    @cached_property
    def typed_special_tokens(self) -> list[SpecialToken]:
        """The control tokens that came from the request's own text, and not from the template."""
        control = control_ids(self.tokenizer)
        firsts, stops, _ = self._encoded.token_ranges((0, start, end) for start, end, _, _ in self._rendered.spans)
        typed = self._encoded.covered(firsts, stops)
        typed[self._markup_in_objects] = False
        return [token for token in self.special_tokens if typed[token.position] and token.id in control]

    def to_dict(self) -> dict[str, Any]:
        # A long prompt has many tokens and few authors, so each author is converted once.
        authors = {author: plain(author) for author in set(self.authors)}
        by_token = {"ids": self.ids, "mask": self.mask, "authors": [authors[author] for author in self.authors]}
        others = {key: getattr(self, key) for key in ("special_tokens", "cost", "prefix", "warnings", "remarks")}
        return {"text": plain(self.text), **by_token, **plain(others)}

    def blocks(self) -> Iterator[Block]:
        yield Heading(f"{quoted(self.tokenizer.name)} gives the model {counted(len(self.ids), 'token')}")
        yield from (f"Warning: {warning}" for warning in self.warnings)
        yield from self.remarks
        yield self._tokens_table()
        if len(self.ids) > _MOST_SHOWN:
            yield f"Only the first {_MOST_SHOWN} are shown."
        if self.mask_remark:
            yield self.mask_remark
        yield self.cost_table()
        if self.special_tokens:
            yield self.special_tokens_table()
        yield from self.prefix.blocks(self.tokenizer)

    def cost_table(self) -> Table:
        rows = []
        for cost in self.cost:
            name = f"{cost.part.capitalize()}, {quoted(cost.role)}" if cost.role else cost.part.capitalize()
            share = f"{cost.tokens / max(len(self.ids), 1):.1%}"
            rows.append((name, f"{cost.tokens:,}", share, f"{cost.trained_tokens:,}"))
        if len(rows) > _MOST_SHOWN:
            rows[_MOST_SHOWN - 3 : -2] = [("…", "", "", "")]
        return Table(rows, ("Part", "Tokens", "Share", "Trained"), numeric=True)

    def special_tokens_table(self) -> Table:
        places: dict[tuple[int, str], list[str]] = {}
        for token in self.special_tokens:
            places.setdefault((token.id, token.author), []).append(str(token.position))
        rows = [(name_of(self.tokenizer, i), author, listed(at, 12)) for (i, author), at in places.items()]
        return Table(rows[:_MOST_SHOWN], ("Special token", "Added by", "At positions"))

    def _tokens_table(self) -> Table:
        """The tokens in runs, each of which is either trained or not."""
        shown = self.mask[:_MOST_SHOWN]
        starts = [place for place in range(len(shown)) if not place or shown[place] != shown[place - 1]]
        runs = zip(starts, [*starts[1:], len(shown)], strict=False)
        return Table([("Trained" if shown[a] else "Prompt", chips_of(self.tokenizer, self.ids[a:b])) for a, b in runs])

    @cached_property
    def _encoded(self) -> EncodedTexts:
        return EncodedTexts(self.tokenizer, [self.text], self._add_special)

    @cached_property
    def _markup_in_objects(self) -> list[int]:
        return markup_in_objects(self.tokenizer, self._encoded, [self.request], [self._rendered])

    def _token_warnings(self) -> Iterator[str]:
        match self.special_tokens[:2]:
            case (first, second) if second.position == 1 and first.id == second.id:
                other = "then another" if first.author == second.author else f"and so does {second.author}"
                warning = f"{quoted(first.text)} comes twice: {first.author} adds one, {other}."
                if first.added_by == "encoder" and self._add_special:
                    warning += " Encode a rendered conversation without adding special tokens."
                yield warning
        for role in ("bos", "eos"):
            text = self.template.variables.get(f"{role}_token")
            token_id = self.tokenizer.spec.roles.get(role)
            if not text or token_id is None or token_id in self.ids:
                continue
            # A base model's BOS may be ordinary text, such as a comma, that the prompt holds for other reasons.
            is_marker = self.tokenizer.spec.vocabulary.kinds[token_id] != Kind.NORMAL
            if text in self.text and (is_marker or f"{role}_token" in self.template.facts.variables):
                yield (
                    f"The template writes {quoted(text)}, but {self.tokenizer.spec.about.runtime} encodes that as "
                    f"ordinary text, so the model never gets id {token_id}."
                )
        for clause in foreign_placeholders(self.tokenizer, self.text):
            yield f"{clause}. Give the content as a list of parts, with a part for the image."
        if typed := dict.fromkeys(quoted(token.text) for token in self.typed_special_tokens):
            yield f"The request's own text holds {listed(typed)}, which the model cannot tell from the template's."


def render_chat(
    tokenizer: Tokenizer,
    request: RequestLike,
    add_generation_prompt: bool | None,
    add_special: bool | None,
    choice: TemplateChoice,
    shape: bool,
) -> Chat:
    """The work of `mergescope.chat`, whose docstring describes the arguments."""
    body = as_body(request)
    if add_generation_prompt is not None:
        body["add_generation_prompt"] = add_generation_prompt
    # vLLM's requests may hold these two.
    asked_template = body.pop("chat_template", None)
    asked_special = body.pop("add_special_tokens", None)
    if choice is None and asked_template is not None:
        choice = _name_or_source(tokenizer, asked_template)
    if add_special is None and asked_special is not None:
        add_special = bool(asked_special)
    template = template_for(tokenizer, choice, "tools" in body)
    checked = read_request(body, template.facts.variables)
    if shape:
        checked = template.shaped(checked)
    now = time.time()
    rendered = _rendered(template, checked, now)
    if rendered.error is not None:
        refusal = f"The template of {tokenizer.name} refused this conversation: {rendered.error}"
        advice = what_it_needs(template, checked)
        ending = "" if refusal.endswith((".", "!")) else "."
        raise MergescopeError(f"{refusal}{ending} {advice}" if advice else refusal)
    ids = prompt_ids(tokenizer, rendered.text, add_special)
    result = Chat(rendered.text, ids, tokenizer, checked, template, body, rendered, add_special, now)
    if stored_json(tokenizer.spec).tokenizer_config.get("sanitize_control_tokens") and result.typed_special_tokens:
        raise MergescopeError(
            f"The request's text holds {quoted(result.typed_special_tokens[0].text)}, and {tokenizer.name} sets "
            "`sanitize_control_tokens`, which mergescope does not implement. Remove that token from the text."
        )
    return result


def _rendered(template: ChatTemplate, request: Request, now: float) -> Rendered:
    try:
        return template.render([request], layout=True, now=now)[0]
    except BrokenTemplateError:
        if len(str(request)) < limits.MAX_RENDERED_CHARS:
            raise
        raise MergescopeError(
            f"This conversation is too long: the limit is {limits.MAX_RENDERED_CHARS:,} characters. Try a part of it."
        ) from None


def _name_or_source(tokenizer: Tokenizer, template: Any) -> str:
    """A request may come from a stranger, so what it holds is never taken for a path."""
    if not isinstance(template, str):
        raise MergescopeError("`chat_template` must be a string: a template's name, or its source.")
    return template if template in tokenizer.spec.about.chat_templates else JinjaSource(template)

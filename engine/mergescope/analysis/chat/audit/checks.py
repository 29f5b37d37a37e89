"""Renders and encodes one batch of rows, and looks for each fault in all of them at once."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mergescope.analysis.chat.audit.tally import AuditTally, FaultyRows, FindingCode, RowExample
from mergescope.analysis.chat.authors import markup_in_objects
from mergescope.analysis.chat.batches import render_conversations
from mergescope.analysis.chat.cautions.calls import call_warnings, null_fields
from mergescope.analysis.chat.cautions.messages import (
    KNOWN_ROLES,
    describe_dropped,
    opens_an_answer,
    prints_parts,
    unread_arguments,
    unread_keys,
)
from mergescope.analysis.chat.cautions.reasoning import renamed_reasoning
from mergescope.analysis.chat.encoded import EncodedTexts, Positions
from mergescope.analysis.chat.rows import Conversation
from mergescope.analysis.chat.template import ChatTemplate, TemplateChoice, control_ids, stop_ids, template_for
from mergescope.analysis.chat.worker.records import ANSWER_ROLES, REASONING_KEYS, Message, Rendered, Request
from mergescope.analysis.inputs import name_of
from mergescope.corpus import Place
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, parting, quoted, spaced

_PART_CHARACTERS = 1 << 19
_TOKENS_AROUND = 14  # Drawn on each side of a fault.
_MOST_DRAWN = 300  # Of a row whose fault has no one place.
_TERMINATOR_TOKENS = 3  # A stop token may be followed by a newline or two that are also trained.
_LONGEST_HEADING = 40  # Characters, as in `<|end_header_id|>` and an empty thought.
_SHORTEST_HEADER = 9  # Characters, as in `assistant`.

_IMAGE_COLUMNS = frozenset({"image", "images"})
_IMAGE = re.compile(r"(?i)[<\[][^\s<>]{0,20}(?:image|img|vision)")  # A placeholder, such as `<image>` or `[IMG]`.
_EMPTY_THOUGHT = re.compile(r"\s*(?:<think>\s*)?</think>")  # The generation prompt may hold the first tag.
_ANSWER_KEYS = ("content", "tool_calls", "function_call", *REASONING_KEYS)

_Row = tuple[Place, Conversation, Rendered]


@dataclass(frozen=True)
class AuditSettings:
    tokenizer: Tokenizer
    template: TemplateChoice
    context: int
    marker: str | None
    add_special: bool | None
    max_characters: int | None
    is_joined: bool  # The model has no template, so each prompt is simply followed by its completion.

    @cached_property
    def for_texts(self) -> "AuditSettings":
        """Trainers encode a finished text like any other, with BOS and EOS."""
        return replace(self, add_special=self.add_special is not False)

    @cached_property
    def for_conversations(self) -> "AuditSettings":
        if not self.is_joined:
            return self
        return replace(self.for_texts, tokenizer=self.tokenizer.configured(eos=False))  # The template writes EOS.


def audit_batch(settings: AuditSettings, batch: Sequence[tuple[Place, Conversation]]) -> AuditTally:
    """Either all the rows are plain texts, or none is."""
    settings = settings.for_texts if batch[0][1].format == "text" else settings.for_conversations
    conversations = [conversation for _, conversation in batch]
    results = render_conversations(settings.tokenizer, conversations, template=settings.template, layout=True)
    rows = [(place, conversation, result) for (place, conversation), result in zip(batch, results, strict=True)]
    tally = AuditTally()
    for part in _parts([_within_limit(settings, row) for row in rows]):
        try:
            tally += _audit_rows(settings, part)
        except MergescopeError:
            # The tokenizer fails on some row's text. If it fails on every text, `_encodable` raises too.
            tally += _audit_rows(settings, [_encodable(settings.tokenizer, row) for row in part])
    return tally


def _within_limit(settings: AuditSettings, row: _Row) -> _Row:
    place, conversation, rendered = row
    if settings.max_characters is None or len(rendered.text) <= settings.max_characters:
        return row
    return place, conversation, Rendered(error=f"it is longer than the limit of {settings.max_characters:,} characters")


def _parts(rows: list[_Row]) -> Iterator[list[_Row]]:
    """Runs of rows to encode at once. Each token takes dozens of bytes, so a run's text is kept short."""
    start = 0
    size = 0
    for end, (place, _, rendered) in enumerate(rows, 1):
        size += len(rendered.text)
        # The two conversations of a preference stay together, so that their row counts once.
        if end == len(rows) or (size > _PART_CHARACTERS and rows[end][0] != place):
            yield rows[start:end]
            start = end
            size = 0


def _audit_rows(settings: AuditSettings, rows: list[_Row]) -> AuditTally:
    usable = [row for row in rows if row[2].error is None]
    tally = _BatchAudit(settings, usable).run() if usable else AuditTally()
    if refused := [(place, rendered.error) for place, _, rendered in rows if rendered.error is not None]:
        tally.faults["refused"] = _faulty_rows([place for place, _ in refused], RowExample(*refused[0]))
    tally.formats.update(conversation.format for _, conversation, _ in rows)
    template = template_for(settings.tokenizer, settings.template)
    for _, conversation, rendered in rows:
        tally.unused_columns |= dict.fromkeys(_unused_names(template, conversation, rendered))
    return tally


def _unused_names(template: ChatTemplate, conversation: Conversation, rendered: Rendered) -> Iterator[str]:
    """A turn's `weight` is one. Some trainers leave such a turn out of the loss, and the mask here does not."""
    yield from conversation.unused
    yield from (f"a turn's {key}" for key in unread_keys(template, conversation.request, rendered))
    yield from (f"the argument {name}" for name in unread_arguments(template, conversation.request))


def _faulty_rows(places: list[Place], example: RowExample) -> FaultyRows:
    distinct = list(dict.fromkeys(places))
    return FaultyRows(len(distinct), distinct, example)


def _encodable(tokenizer: Tokenizer, row: _Row) -> _Row:
    """The row, with an error in place of its text if the tokenizer fails on that."""
    if tokenizer.refusal:
        raise MergescopeError(tokenizer.refusal)
    place, conversation, rendered = row
    try:
        tokenizer.encode(rendered.text)
    except MergescopeError as error:
        return place, conversation, Rendered(error=str(error))
    return row


class _BatchAudit:
    """Positions count tokens of the whole batch. Each `answer_` array has one entry for each answer, in order."""

    def __init__(self, settings: AuditSettings, rows: list[_Row]) -> None:
        self.settings = settings
        self.places = [place for place, _, _ in rows]
        self.requests = [conversation.request for _, conversation, _ in rows]
        self.have_images = [not _IMAGE_COLUMNS.isdisjoint(conversation.unused) for _, conversation, _ in rows]
        self.conversations = [conversation for _, conversation, _ in rows]
        self.rendered = [rendered for _, _, rendered in rows]
        self.encoded = EncodedTexts(settings.tokenizer, [each.text for each in self.rendered], settings.add_special)
        self.ids = self.encoded.ids
        self.borders = self.encoded.borders
        answers = [(row, start, end) for row, each in enumerate(self.rendered) for start, end in each.answers]
        firsts, stops, straddles = self.encoded.token_ranges(answers)
        if rows[0][1].format == "text":  # All of such a row is trained, even what the encoder adds.
            firsts = self.borders[:-1]
            stops = self.borders[1:]
            straddles = np.zeros(len(rows), bool)
        has_tokens = firsts < stops
        self.answer_firsts = firsts[has_tokens]
        self.answer_stops = stops[has_tokens]
        self.answer_straddles = straddles[has_tokens]
        self.answer_rows = self.row_of(self.answer_firsts)
        self.mask = self.encoded.covered(firsts, stops)
        self.tally = AuditTally()

    def run(self) -> AuditTally:
        self.tally.lengths = Counter(np.diff(self.borders).tolist())
        self.tally.counts.update(trained_tokens=int(self.mask.sum()), answers=len(self.answer_rows))
        self.tally.first_row = self.whole_row(0)
        self.check_answers()
        self.check_context()
        self.check_special_tokens()
        self.check_messages()
        self.check_prompts()
        if self.settings.marker:
            self.check_marker(self.settings.marker)
        return self.tally

    def check_answers(self) -> None:
        self.report_rows("nothing-trained", np.setdiff1d(np.arange(len(self.places)), self.answer_rows).tolist())
        straddling = self.answer_firsts[self.answer_straddles]
        names = [name_of(self.settings.tokenizer, token_id) for token_id in self.ids[straddling[:1]].tolist()]
        self.report_tokens("border-token", straddling, f"The token is {listed(names)}.")
        is_last = np.diff(self.answer_rows, append=-1) != 0
        lasts = self.answer_stops[is_last] - 1
        closing = np.maximum(lasts[:, None] - np.arange(_TERMINATOR_TOKENS), self.answer_firsts[is_last, None])
        has_stop = np.isin(self.ids[closing], list(stop_ids(self.settings.tokenizer))).any(axis=1)
        self.report_tokens("no-stop-token", lasts[~has_stop])
        has_eos = (self.ids[closing] == self.settings.tokenizer.spec.roles.get("eos", -1)).any(axis=1)
        self.report_tokens("stop-not-eos", lasts[has_stop & ~has_eos])
        has_pad = (self.ids[closing] == self.settings.tokenizer.spec.roles.get("pad", -1)).any(axis=1)
        self.report_tokens("stop-is-pad", lasts[has_stop & has_pad])

    def check_context(self) -> None:
        cut_at = self.borders[self.answer_rows] + min(self.settings.context, len(self.ids))
        removed = self.answer_firsts >= cut_at
        cut = ~removed & (self.answer_stops > cut_at)
        lost = np.maximum(self.answer_stops - np.maximum(self.answer_firsts, cut_at), 0)
        self.tally.counts.update(
            answers_cut=int(cut.sum()), answers_removed=int(removed.sum()), trained_tokens_lost=int(lost.sum())
        )
        self.report_tokens("answer-cut", cut_at[cut], "The marked token is the first that does not fit.")
        self.report_tokens("answer-removed", self.answer_firsts[removed], "The answer starts at the marked token.")

    def check_special_tokens(self) -> None:
        spec = self.settings.tokenizer.spec
        row_starts = self.borders[:-1][np.diff(self.borders) > 1]
        bos = [*spec.wrap.before[:1], spec.roles.get("bos", -1)]
        doubled = np.isin(self.ids[row_starts], bos) & (self.ids[row_starts] == self.ids[row_starts + 1])
        self.report_tokens("double-bos", row_starts[doubled] + 1)
        spans = [(row, span[0], span[1]) for row, each in enumerate(self.rendered) for span in each.spans]
        firsts, stops, _ = self.encoded.token_ranges(spans)
        is_control = np.isin(self.ids, np.fromiter(control_ids(self.settings.tokenizer), int), kind="table")
        is_control[markup_in_objects(self.settings.tokenizer, self.encoded, self.requests, self.rendered)] = False
        self.report_tokens("special-token-in-text", np.flatnonzero(is_control & self.encoded.covered(firsts, stops)))

    def check_messages(self) -> None:
        faults: dict[FindingCode, list[int]] = {}
        first_remarks: dict[FindingCode, str] = {}
        template = template_for(self.settings.tokenizer, self.settings.template)
        for row, (request, rendered) in enumerate(zip(self.requests, self.rendered, strict=True)):
            for code, remark in dict(_message_faults(template, request, rendered)).items():
                faults.setdefault(code, []).append(row)
                first_remarks.setdefault(code, remark)
        for code, rows in faults.items():
            self.report_rows(code, rows, first_remarks[code])
        with_images = [row for row, has_image in enumerate(self.have_images) if has_image]
        self.report_rows("image-unplaced", [row for row in with_images if not _IMAGE.search(self.rendered[row].text)])

    def check_prompts(self) -> None:
        """For a prompt and a completion, a trainer renders the prompt alone and expects the row to start with it."""
        if self.settings.is_joined:
            return
        rows = [row for row, conversation in enumerate(self.conversations) if _has_completion(conversation)]
        if not rows:
            return
        prompts = [_without_completion(self.conversations[row]) for row in rows]
        results = render_conversations(self.settings.tokenizer, prompts, template=self.settings.template)
        faulty = []
        remark = ""
        for row, prompt in zip(rows, results, strict=True):
            text = self.rendered[row].text
            if not text.startswith(prompt.text):
                faulty.append(row)
                remark = remark or _where_they_part(prompt.text, text)
        self.report_rows("prompt-differs", faulty, remark)

    def check_marker(self, marker: str) -> None:
        """A trainer encodes the marker alone, and looks for those ids in each row."""
        alone = self.settings.tokenizer.encode(marker, add_special=False)
        self.report_rows("marker-missing", [row for row, each in enumerate(self.rendered) if marker not in each.text])
        spans = [
            (row, start, start + len(marker))
            for row, rendered in enumerate(self.rendered)
            for start in _occurrences(marker, rendered.text)
        ]
        firsts, stops, _ = self.encoded.token_ranges(spans)
        is_pad = self.ids == self.settings.tokenizer.spec.roles.get("pad", -1)
        self.report_tokens("marker-padded", np.flatnonzero(is_pad & self.encoded.covered(firsts, stops)))
        ranges = list(zip(firsts.tolist(), stops.tolist(), strict=True))
        # A word such as `assistant` may stand in a message too. It must be found only where it opens an answer.
        openings = {place for place, span in zip(ranges, spans, strict=True) if self.opens_answer(*span)}
        elsewhere = []
        differing = []
        for first, stop in dict.fromkeys(ranges):
            is_found = _matches_at(self.ids, alone, first, stop)
            is_wanted = (first, stop) in openings or not openings  # One that opens no answer is wanted everywhere.
            if is_found and not is_wanted:
                elsewhere.append(first)
            if is_wanted and not is_found:
                differing.append((first, stop))
        self.report_tokens("marker-elsewhere", elsewhere, width=len(alone))
        if differing:
            first, stop = differing[0]
            remark = f"Alone, the marker is {spaced(alone)}. Here it is {spaced(self.ids[first:stop])}."
            self.report_tokens("marker-differs", [first for first, _ in differing], remark, stop - first)

    def opens_answer(self, row: int, start: int, end: int) -> bool:
        """Whether a stretch of a row's text is markup that ends at most a heading's length before an answer."""
        rendered = self.rendered[row]
        is_typed = any(first <= start and end <= last for first, last, _, _ in rendered.spans)
        return not is_typed and any(start <= first <= end + _LONGEST_HEADING for first, _ in rendered.answers)

    def report_tokens(self, code: FindingCode, positions: ArrayLike, remark: str = "", width: int = 1) -> None:
        """Records the rows that hold these positions, and draws the tokens around the first."""
        positions = np.asarray(positions)
        if not positions.size:
            return
        rows = np.unique(self.row_of(positions)).tolist()
        position = int(positions[0])
        start = max(position - _TOKENS_AROUND, self.borders[rows[0]])
        stop = min(position + width + _TOKENS_AROUND, self.borders[rows[0] + 1])
        example = self.example(rows[0], int(start), int(stop), remark, range(position, position + width))
        self.tally.faults[code] = _faulty_rows([self.places[row] for row in rows], example)

    def report_rows(self, code: FindingCode, rows: list[int], remark: str = "") -> None:
        if rows:
            places = [self.places[row] for row in rows]
            self.tally.faults[code] = _faulty_rows(places, self.whole_row(rows[0], remark))

    def whole_row(self, row: int, remark: str = "") -> RowExample:
        start = int(self.borders[row])
        return self.example(row, start, min(int(self.borders[row + 1]), start + _MOST_DRAWN), remark, range(0))

    def example(self, row: int, start: int, stop: int, remark: str, marked: range) -> RowExample:
        return RowExample(
            self.places[row],
            remark,
            start - int(self.borders[row]),
            self.ids[start:stop].tolist(),
            self.mask[start:stop].tolist(),
            [position - start for position in marked],
        )

    def row_of(self, positions: Positions) -> Positions:
        return np.searchsorted(self.borders, positions, "right") - 1


def _has_completion(conversation: Conversation) -> bool:
    messages = conversation.request.messages
    return conversation.format == "prompt/completion" and len(messages) > 1 and messages[-1]["role"] in ANSWER_ROLES


def _without_completion(conversation: Conversation) -> Conversation:
    request = conversation.request
    return conversation._replace(request=request._replace(messages=request.messages[:-1], add_generation_prompt=True))


def _where_they_part(prompt: str, row: str) -> str:
    start = parting(prompt, row)[0].start
    return f"The prompt goes on with {quoted(prompt[start:], 40)}, and the row with {quoted(row[start:], 40)}."


def _message_faults(template: ChatTemplate, request: Request, rendered: Rendered) -> Iterator[tuple[FindingCode, str]]:
    """The faults of one row that need no tokens, each with a remark."""
    if prints_parts(request, rendered):
        yield "parts-printed", ""
    if request.tools and (nulls := null_fields(request, rendered)):
        yield "null-parameter", f"It has null for {listed(map(quoted, nulls))}."
    fields = {span[3] for span in rendered.spans}
    if "tool_calls" in fields and (warning := next(call_warnings(template.source, request, rendered), None)):
        yield "call-garbled", warning
    if "reasoning" in fields and (warning := next(renamed_reasoning(template, request, rendered), None)):
        yield "reasoning-renamed", warning
    ends_with_an_answer = rendered.answers and len(rendered.text) - rendered.answers[-1][1] < _SHORTEST_HEADER
    if not ends_with_an_answer and opens_an_answer(rendered):
        yield "turn-opened", ""
    thought = _EMPTY_THOUGHT.match(rendered.text, rendered.answers[-1][0]) if rendered.answers else None
    if thought and not _has_reasoning(request.messages[-1]):
        yield "empty-thought", f"The last answer starts with {quoted(thought[0])}."
    if rendered.dropped:
        dropped = describe_dropped(rendered)
        if reasoning := dropped.pop("reasoning", None):
            loses_last = (len(request.messages) - 1, "reasoning") in rendered.dropped
            yield "reasoning-untrained" if loses_last else "reasoning-dropped", f"It lacks {reasoning}."
        if dropped:
            yield "text-dropped", f"It lacks {listed(dropped.values())}."
    for number, message in enumerate(request.messages, 1):
        if message["role"] not in KNOWN_ROLES:
            yield "unknown-role", f"Message {number} has the role {quoted(message['role'])}."
        elif message["role"] in ANSWER_ROLES and all(_is_blank(message.get(key)) for key in _ANSWER_KEYS):
            yield "empty-answer", f"Message {number} has no text, reasoning or call."


def _has_reasoning(message: Message) -> bool:
    return "</think>" in str(message.get("content")) or any(message.get(key) for key in REASONING_KEYS)


def _is_blank(value: Any) -> bool:
    """Whether a field of a message, or a part of one, says nothing."""
    if isinstance(value, list):
        return all(map(_is_blank, value))
    if isinstance(value, dict) and value.get("type") == "text":
        return _is_blank(value.get("text"))
    return value is None or (isinstance(value, str) and not value.strip())


def _occurrences(marker: str, text: str) -> list[int]:
    starts = []
    start = text.find(marker)
    while start >= 0:
        starts.append(start)
        start = text.find(marker, start + len(marker))
    return starts


def _matches_at(ids: NDArray[np.int32], marker: NDArray[np.int32], first: int, stop: int) -> bool:
    """Whether the marker's ids end where its text does. A dummy space of its own may put their start before `first`."""
    start = stop - len(marker)
    return 0 <= start <= first + 1 and np.array_equal(ids[start:stop], marker)

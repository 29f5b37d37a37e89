"""Finds each assistant turn in a rendered conversation, from the end of its generation prompt through its terminator.

Rendering every prefix of a conversation would take quadratic time, and would fail on templates that rewrite earlier
turns. Instead, a small stand-in for the turn is rendered, to learn what this template writes before and after an
answer. Those strings are then looked for around the real answer. Stand-ins repeat, so a dataset needs few of them.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from mergescope.analysis.chat.worker.marks import Span, mark, shared_length
from mergescope.analysis.chat.worker.records import ANSWER_ROLES, Message, Request
from mergescope.analysis.chat.worker.rendering import PAST_A_LIMIT

_TAG = r"<[^\s<>]{1,60}>|\[/?[A-Z_]{2,30}\]"
_PROMPT_TEXT = mark(2)
_ANSWER_TEXT = mark(3)
_MOST_STAND_INS = 12  # From each end of a conversation.
_LONGEST_CLOSING = 4000  # Characters that are searched for a terminator.
_CALL_ID = "call00001"
_TOOL = {
    "type": "function",
    "function": {
        "name": "look",
        "description": "Looks",
        "parameters": {"type": "object", "properties": {"at": {"type": "string", "description": "A place"}}},
    },
}


class _StandIn(NamedTuple):
    """What matters of a message to the markup around it."""

    role: str
    has_parts: bool = False
    arguments: type | None = None  # The type of its tool calls' arguments, or None if it makes no call.
    switches: tuple[str, ...] = ()

    def message(self, text: str) -> Message:
        content: Any = " ".join([*self.switches, text])
        if self.arguments is not None:
            function = {"name": "look", "arguments": text if self.arguments is str else {"at": text}}
            calls = [{"id": _CALL_ID, "type": "function", "function": function}]
            return {"role": self.role, "content": [] if self.has_parts else "", "tool_calls": calls}
        if self.has_parts:
            content = [{"type": "text", "text": content}]
        if self.role == "tool":
            return {"role": self.role, "content": content, "tool_call_id": _CALL_ID, "name": "look"}
        return {"role": self.role, "content": content}


class _TurnFrame(NamedTuple):
    """What a template writes around an answer."""

    openings: list[str]  # Strings after which the answer starts, the best first.
    lead: list[str]  # What the template writes between the opening and the answer's text, such as `<think></think>`.
    closing: str
    closing_tags: list[str]
    endings: list[str]  # The closing from each of its tags on, the longest first.
    terminator: str  # The end of a turn, if it does not look like a tag: MiniMax's `[e~[`, or `END`.
    opens_turn: str | None  # The first tag of the generation prompt.
    has_calls: bool


class _MessageSpans(NamedTuple):
    """Consecutive spans of one message."""

    message: int
    spans: list[Span]
    limit: int | None  # Where the next span starts.


class TurnFinder:
    """`render` gives a request's text. `tokens` are the tokenizer's own markers, and `stops` those that end a turn."""

    def __init__(self, render: Callable[[Request], str], tokens: Sequence[str], stops: Sequence[str]) -> None:
        self._render = render
        self._stops = stops
        tags = "|".join([*map(re.escape, sorted(tokens, key=len, reverse=True)), _TAG])
        self._tag = re.compile(tags)
        self._atom = re.compile(rf"{tags}|\w+|.", re.DOTALL)
        self._frame = lru_cache(1024)(self._learn_frame)
        self._request = Request([])

    def answers(
        self, request: Request, text: str, spans: list[Span], switches: dict[int, tuple[str, ...]]
    ) -> list[tuple[int, int]]:
        """The (start, end) of each assistant turn. `switches` has those in each message's text."""
        self._request = request
        stand_ins = [_stand_in(message, switches.get(index, ())) for index, message in enumerate(request.messages)]
        settings = (bool(request.tools), repr(request.arguments))
        answers = []
        cursor = 0
        previous = -1
        for index, own, limit in _runs(spans, request.messages):
            limit = len(text) if limit is None else limit
            if index >= 0 and stand_ins[index].role in ANSWER_ROLES:
                # Some templates write a turn's tool results before the rest of that turn.
                frame = self._frame(_window(stand_ins, max(index, previous + 1)), stand_ins[index], settings)
                start = _after_opening(frame.openings, text, cursor, own[0].first_mark if own else limit)
                if start is None and own:
                    start = own[0].start
                if start is not None:
                    last = max(own[-1].end, start) if own else start + self._lead_length(frame, text[start:limit])
                    cursor = last + self._closing_length(frame, text[last : min(limit, last + _LONGEST_CLOSING)])
                    answers.append((start, cursor))
            elif own:
                cursor = own[-1].end
            previous = index
        return answers

    def _lead_length(self, frame: _TurnFrame, markup: str) -> int:
        """How much of the markup that follows the opening of an empty answer stands before the place of its text."""
        atoms = self._atom.findall(markup[:_LONGEST_CLOSING])
        return len("".join(atoms[: shared_length(frame.lead, atoms)]))

    def _closing_length(self, frame: _TurnFrame, gap: str) -> int:
        """How much of the markup that follows an answer is its terminator."""
        end = self._own_closing_length(frame, gap)
        found = gap.find(frame.terminator, max(end - len(frame.terminator), 0))
        if frame.terminator and found >= 0:
            end = found + len(frame.terminator)
        # A stop token ends the turn wherever it stands. It may be the next turn's opening, as in GLM.
        stops = [(gap.find(stop), len(stop)) for stop in self._stops if stop in gap]
        if stops:
            start, length = min(stops)
            if not gap[end:start].strip():
                return start + length
        return end

    def _own_closing_length(self, frame: _TurnFrame, gap: str) -> int:
        if not frame.closing_tags:
            return shared_length(frame.closing, gap)
        # A call's closing depends on its last argument, so only its end may be there.
        for ending in frame.endings:
            if ending in gap:
                return gap.index(ending) + len(ending)
        # Some templates close the last turn with one token, and the earlier ones with another.
        for tag in reversed(frame.closing_tags):
            if tag in gap:
                end = gap.index(tag) + len(tag)
                replaced = frame.has_calls and tag != frame.closing_tags[-1] and self._tag.match(gap, end)
                return replaced.end() if replaced else end
        replaced = self._tag.search(gap)
        if not replaced or replaced[0] == frame.opens_turn:
            return 0
        is_beside = not any(character.isalpha() for character in gap[: replaced.start()])
        return replaced.end() if is_beside else 0

    def _learn_frame(self, prompt: tuple[_StandIn, ...], answer: _StandIn, settings: tuple[bool, str]) -> _TurnFrame:
        """`settings` is there for the cache's key. It describes `self._request`, which supplies them."""
        user = _StandIn("user", answer.has_parts)
        messages = [each.message(_PROMPT_TEXT) for each in prompt or [user]]
        output = self._try_render(messages, add_generation_prompt=True)
        # If the template leaves out the stand-in's text or calls, a stand-in that it does write shows the same frame.
        if _PROMPT_TEXT not in output and not answer.has_parts:
            as_parts = tuple(each._replace(has_parts=True) for each in prompt)
            return self._frame(as_parts, answer._replace(has_parts=True), settings)
        prompted = self._atoms_after(_PROMPT_TEXT, output)
        unprompted = self._atoms_after(_PROMPT_TEXT, self._try_render(messages))
        generation_prompt = prompted[shared_length(prompted, unprompted) :]
        # A generation prompt may open a `<think>` that the finished turn lacks, so its beginnings are tried too.
        openings = ["".join(prompted), *_beginnings(generation_prompt), *_beginnings(prompted)]

        messages.append(answer._replace(switches=()).message(_ANSWER_TEXT))
        output = self._try_render(messages)
        has_calls = answer.arguments is not None
        if _ANSWER_TEXT not in output and has_calls:
            return self._frame(prompt, answer._replace(arguments=None), settings)
        opens_turn = next(filter(self._tag.fullmatch, generation_prompt), None)
        after_answer = self._atoms_after(_ANSWER_TEXT, output)
        # A template without a generation prompt may open a new turn after any message. What follows both a prompt and
        # an answer is then their terminator, and that opening.
        shared = 0 if generation_prompt else shared_length(prompted[::-1], after_answer[::-1])
        closing = self._own_closing(after_answer, len(after_answer) - shared, opens_turn, has_calls)
        tags = list(filter(self._tag.fullmatch, closing))
        if not tags and not has_calls:
            tags = self._tags_before_question(self._try_render([*messages, user.message(_PROMPT_TEXT)]))
        endings = ["".join(closing[place:]) for place, atom in enumerate(closing[:100]) if atom in tags]
        terminator = self._tag.split("".join(closing))[-1].strip()
        if has_calls:
            # Among a call's brackets and tags, only a plain answer can show which part is the terminator.
            terminator = self._frame(prompt, answer._replace(arguments=None), settings).terminator
            terminator = terminator if terminator in "".join(after_answer) else ""
        lead = self._lead(output, openings)
        return _TurnFrame(openings, lead, "".join(closing), tags, endings, terminator, opens_turn, has_calls)

    def _lead(self, output: str, openings: list[str]) -> list[str]:
        """The atoms between the opening of the stand-in's answer and its text."""
        before_answer, found, _ = output.partition(_ANSWER_TEXT)
        markup = before_answer.rpartition(_PROMPT_TEXT)[2]
        start = _after_opening(openings, markup, 0, len(markup))
        return self._atom.findall(markup[start:]) if found and start is not None else []

    def _own_closing(self, atoms: list[str], shared_from: int, opens_turn: str | None, has_calls: bool) -> list[str]:
        """What closes a final answer, without what the template then writes to end the whole conversation.

        `atoms` follow the answer. Those from `shared_from` on would follow a question too.
        """
        end = 0
        for place, atom in enumerate(atoms):
            if end and (atom == opens_turn or end > shared_from or (atom == "\n" and not has_calls)):
                break
            is_joined_to_a_tag = 0 < end == place < shared_from and not atom.isspace()
            if self._tag.fullmatch(atom) or is_joined_to_a_tag:
                end = place + 1
        if end:
            return atoms[:end]
        # Whitespace ends a turn only where nothing else does.
        return self._atom.findall("".join(atoms).rstrip()) or atoms

    def _tags_before_question(self, output: str) -> list[str]:
        """The terminator of a template that closes an answer only when a question follows it."""
        start, _, _ = output.partition(_PROMPT_TEXT)
        between, _, _ = output.partition(_ANSWER_TEXT)[2].partition(_PROMPT_TEXT)
        tags = self._tag.findall(between)
        opening_question = shared_length(self._tag.findall(start)[::-1], tags[::-1])
        return tags[: len(tags) - opening_question][:1] if opening_question else []

    def _try_render(self, messages: list[Message], add_generation_prompt: bool = False) -> str:
        tools = [_TOOL] if self._request.tools else None
        try:
            return self._render(Request(messages, tools, None, self._request.arguments, add_generation_prompt))
        except PAST_A_LIMIT:
            raise
        except Exception:  # The template refuses the stand-in, so the answer is taken to be its text alone.
            return ""

    def _atoms_after(self, text: str, output: str) -> list[str]:
        """The tags, words and other characters that follow the last `text`."""
        _, found, tail = output.rpartition(text)
        return self._atom.findall(tail) if found else []


def _stand_in(message: Message, switches: tuple[str, ...]) -> _StandIn:
    arguments: type | None = None
    match message.get("tool_calls"):
        case [{"function": {"arguments": str()}} | {"arguments": str()}, *_]:
            arguments = str
        case [_, *_]:
            arguments = dict
    return _StandIn(message["role"], isinstance(message.get("content"), list), arguments, switches)


def _window(stand_ins: list[_StandIn], end: int) -> tuple[_StandIn, ...]:
    """The messages before `end` that bear on the next turn: the first few, and those from the last answer on."""
    recent = range(end - 1, max(end - _MOST_STAND_INS, 0) - 1, -1)
    last = next((index for index in recent if stand_ins[index].role in ANSWER_ROLES), recent.stop + 1)
    early = range(min(last, _MOST_STAND_INS))
    first = next((index for index in early if stand_ins[index].role in ANSWER_ROLES), len(early))
    return (*stand_ins[:first], *stand_ins[last:end])


def _runs(spans: list[Span], messages: list[Message]) -> list[_MessageSpans]:
    """Each message with its spans, in the order of the output. An answer without any text has no spans."""
    located = {span.message for span in spans}
    empty = [
        index for index, message in enumerate(messages) if index not in located and message["role"] in ANSWER_ROLES
    ]
    runs = []
    limit = None
    # Backwards, since each run needs the start of the one after it.
    for index, group in groupby(reversed(spans), lambda span: span.message):
        while empty and empty[-1] > index >= 0:
            runs.append(_MessageSpans(empty.pop(), [], limit))
        own = list(group)[::-1]
        runs.append(_MessageSpans(index, own, limit))
        limit = own[0].start
    runs += [_MessageSpans(index, [], limit) for index in reversed(empty)]
    return runs[::-1]


def _after_opening(openings: list[str], text: str, start: int, end: int) -> int | None:
    for opening in openings:
        # An answer's own text may begin with the `<think>` that ends the generation prompt.
        overlap = len(opening) - 1 if opening.rstrip().endswith(">") else 0
        found = text.find(opening, start, end + overlap)
        if found >= 0:
            return found + len(opening)
    return None


def _beginnings(atoms: list[str]) -> Iterator[str]:
    """`["a", " ", "b"]` gives "a b", "a " and "a"."""
    for length in range(min(len(atoms), 100), 0, -1):
        if (beginning := "".join(atoms[:length])).strip():
            yield beginning

"""Renders a request, and says which characters are whose and which a model is trained to write."""

import re
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

from mergescope.analysis.chat.worker.environment import GENERATION_CLOSES, GENERATION_OPENS
from mergescope.analysis.chat.worker.marks import GENERATION_MARKS, RequestMarker
from mergescope.analysis.chat.worker.media import lost_content
from mergescope.analysis.chat.worker.patterns import LayoutPattern, pattern_of, plain_turns
from mergescope.analysis.chat.worker.records import Rendered, Request
from mergescope.analysis.chat.worker.rendering import PAST_A_LIMIT, CompiledTemplate
from mergescope.analysis.chat.worker.turns import TurnFinder

_NEVER = "(?!)"
_MOST_PATTERNS = 1000
_MOST_PATTERN_TURNS = 100
_MARKED_GROWTH = 30  # A marked text is at most this many times as long: two marks for each character.


class Layout:
    """`tokens` are the tokenizer's own markers that the template writes, and `stops` those that end a turn."""

    def __init__(
        self, template: CompiledTemplate, variables: Mapping[str, Any], tokens: Sequence[str], stops: Sequence[str]
    ) -> None:
        self._template = template
        self._render = partial(template.render, variables=variables)
        self._marked_variables = {
            **variables,
            GENERATION_OPENS: GENERATION_MARKS[0],
            GENERATION_CLOSES: GENERATION_MARKS[1],
        }
        longest_first = sorted(template.facts.switches, key=len, reverse=True)
        self._switches = re.compile(f"({'|'.join(map(re.escape, longest_first)) or _NEVER})")
        self._turns = TurnFinder(self._render, tokens, stops)
        self._patterns: dict[Hashable, LayoutPattern | None] = {}

    def render(self, request: Request) -> Rendered:
        text = self._render(request)
        turns = plain_turns(request, self._switches.search) if len(request.messages) <= _MOST_PATTERN_TURNS else None
        if turns is None:
            return self._by_marks(request, text)
        pattern = self._patterns.get(turns.shape)
        if pattern and (rendered := pattern.filled(turns.texts, text)):
            return rendered
        rendered = self._by_marks(request, text)
        if turns.shape not in self._patterns and len(self._patterns) < _MOST_PATTERNS:
            self._patterns[turns.shape] = pattern_of(rendered, turns.texts)
        return rendered

    def _by_marks(self, request: Request, text: str) -> Rendered:
        marker = RequestMarker(self._switches)
        try:
            marked_text = self._template.render(marker.marked(request), self._marked_variables, _MARKED_GROWTH)
        except PAST_A_LIMIT:
            raise
        except Exception:  # The template checks a text's exact value or length.
            marked_text = marker.marked_by_search(text)
        spans, answers = marker.locate(marked_text, text)
        if not self._template.facts.has_generation_tags:
            answers = self._turns.answers(request, text, spans, marker.switches_in)
        return Rendered(
            text,
            None,
            tuple([(span.start, span.end, span.message, span.field) for span in spans]),
            tuple([(start, end) for start, end in answers if start < end]),
            (*marker.dropped(), *lost_content(self._render, request, text)),
        )

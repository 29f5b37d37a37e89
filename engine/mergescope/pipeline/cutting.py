"""Find places at which a long text can be cut without changing an id, so that it streams and runs on many cores.

A candidate is a few characters on each side of a place. Each step in turn must be shown to treat the two sides
independently, whatever surrounds them. That holds for good once a split cuts there; failing that, no token may span it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from mergescope.kernels.models.joins import Joins, cut_pieces
from mergescope.kernels.models.misses import ALL_CHUNKS
from mergescope.kernels.runtime.work import Work
from mergescope.limits import MAX_GROWTH
from mergescope.patterns.parser import parse
from mergescope.patterns.tree import Chain
from mergescope.pipeline.compile.merger import UNLIMITED
from mergescope.pipeline.compile.program import Stage, rewritten
from mergescope.pipeline.encoder import Encoder
from mergescope.pipeline.independence import SEPARATED, Sides, sides_after
from mergescope.spec import Prepend, Replace, Split
from mergescope.unicode.charset import CharSet

Characters = str | bytes | bytearray | memoryview

_SEARCHED = 4096  # A cut is looked for this far before the wanted place.
_MOST_TRIES = 12  # For each shape of candidate.
_SOLID = "[^\\s\ud800-\udfff]"
_ANY = "[^\ud800-\udfff]"
# What may follow the place, the likeliest to be safe first: a word, any whitespace, punctuation, anything.
_RIGHT_SIDES = (
    f"[ \n]{_SOLID}{{3}}",
    f"\\s{_ANY}{{3}}",
    f"[^\\w\\s\ud800-\udfff]{_SOLID}{{3}}",
    f"{_SOLID}{{4}}",
)
_CANDIDATES = [re.compile(f"(?<=({_SOLID}{{4}}))(?=({right}))") for right in _RIGHT_SIDES]


class CutKind(Enum):
    INDEPENDENT = auto()  # Each side can be encoded by itself.
    IN_CHUNK = auto()  # Unigram's sum of scores has to be carried over.
    IN_UNKNOWN_TOKEN = auto()  # Likewise, and the unknown tokens on both sides are really one.


class Cut(NamedTuple):
    position: int
    kind: CutKind


def safe_cuts(
    encoder: Encoder, text: Characters, ends: Sequence[int], complete: bool, earlier: Iterable[Characters] = ()
) -> Iterator[int]:
    """An independent cut shortly before each of `ends`, where there is one.

    Unless it is `complete`, the text may go on for ever. `earlier` is whatever lies between the last cut and this text.
    """
    if ends:
        longest_chunk = MAX_GROWTH * len(text) if complete else UNLIMITED
        finder = _CutFinder(encoder, chain(earlier, [text]), longest_chunk, carries_sum=False)
        for end in ends:
            if cut := finder.before(text, end):
                yield cut.position


def stream_cut(encoder: Encoder, text: Characters) -> Cut | None:
    """A cut of any kind near the end of a text that may go on, for a caller that encodes the parts in order."""
    carries_sum = encoder.tables().running_merger is not None
    return _CutFinder(encoder, [text], UNLIMITED, carries_sum).before(text, len(text))


class _CutFinder:
    def __init__(self, encoder: Encoder, texts: Iterable[Characters], longest_chunk: int, carries_sum: bool) -> None:
        self._encoder = encoder
        self._stages = _acting_stages(encoder.stages(True), texts)
        self._carries_sum = carries_sum
        self._verdicts: dict[Sides, CutKind | None] = {}
        tables = encoder.tables()
        self._joins: Joins | None = None  # Set if a chunk may be cut.
        if carries_sum and tables.running_merger is not None:
            self._joins = tables.running_merger.joins
        elif tables.merger.looks_up != ALL_CHUNKS and longest_chunk <= tables.merger.joins.longest:
            self._joins = tables.merger.joins

    def before(self, text: Characters, end: int) -> Cut | None:
        """A cut shortly before `end`."""
        if self._joins is None and not any(isinstance(stage.source, Split) for stage in self._stages):
            return None
        start = max(end - _SEARCHED, 0)
        window = text[start:end]
        characters = window if isinstance(window, str) else str(window, "utf-8", "surrogateescape")
        cut = self._encoder.with_work(len(characters), self._search, characters)
        if cut is None:
            return None
        head = characters[: cut.position]
        size = len(head) if isinstance(text, str) else len(head.encode("utf-8", "surrogateescape"))
        return Cut(start + size, cut.kind)

    def _search(self, work: Work, text: str) -> Cut | None:
        for shape in _CANDIDATES:
            for start in (len(text) - _SEARCHED // 16, len(text) - _SEARCHED):
                for found in islice(shape.finditer(text, max(start, 0)), _MOST_TRIES):
                    sides = Sides(*found.groups())
                    if sides not in self._verdicts:
                        self._verdicts[sides] = self._judge(work, sides)
                    if kind := self._verdicts[sides]:
                        return Cut(found.start(), kind)
        return None

    def _judge(self, work: Work, sides: Sides) -> CutKind | None:
        """What kind of cut the place between these characters is, if any."""
        after_a_split = False
        prefixes_chunks = False  # A chunk that is cut in two would get two prefixes, unless the caller prevents it.
        for stage in self._stages:
            prefixes_chunks |= after_a_split and isinstance(stage.source, Prepend)
            after_a_split |= isinstance(stage.source, Split)
            if prefixes_chunks and not self._carries_sum:
                return None
            known = sides_after(stage, sides, work)
            if known is SEPARATED:
                return None if prefixes_chunks else CutKind.INDEPENDENT
            if known is None or not known.left or not known.right:
                return None
            sides = known
        if self._is_between_parts(work, sides):
            return CutKind.IN_CHUNK if self._carries_sum else CutKind.INDEPENDENT
        return self._cut_in_unknown_text(sides) if self._carries_sum else None

    def _is_between_parts(self, work: Work, sides: Sides) -> bool:
        """Whether the merge stage itself would cut a chunk here."""
        if self._joins is None:
            return False
        # A broken character may swallow three bytes after it.
        if self._joins.needs_valid_text and len(sides.left[:-1].encode()) < 3:
            return False
        rewritten([], work, (sides.left + sides.right).encode())
        cut_pieces(self._joins, work)
        return len(sides.left.encode()) in work.found.columns()[0]

    def _cut_in_unknown_text(self, sides: Sides) -> CutKind | None:
        """No token can span two characters that are in no token, as Chinese is for T5."""
        in_some_token = self._encoder.tables().characters_in_tokens
        if in_some_token is None or in_some_token[ord(sides.left[-1])] or in_some_token[ord(sides.right[0])]:
            return None
        fallback = self._encoder.spec.fallback
        if fallback.byte_ids is not None:
            return CutKind.IN_CHUNK if min(fallback.byte_ids) >= 0 else None
        if fallback.unknown_id is None:
            return None
        return CutKind.IN_UNKNOWN_TOKEN if fallback.fuse_unknown else CutKind.IN_CHUNK


def _acting_stages(stages: list[Stage], texts: Iterable[Characters]) -> list[Stage]:
    """Leave out a first step that needs a NUL, if the text has none. llama2.c drops all that follows one."""
    first = stages[0].source if stages else None
    if isinstance(first, Replace) and _starts_with_nul(first) and not any(map(_has_nul, texts)):
        return stages[1:]
    return stages


def _starts_with_nul(step: Replace) -> bool:
    match parse(step.pattern).branches:
        case [Chain([opening, *_])]:
            return opening == CharSet.of("\0")
    return False


def _has_nul(text: Characters) -> bool:
    return "\0" in text if isinstance(text, str) else not np.frombuffer(text, np.uint8).all()

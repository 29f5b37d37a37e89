"""Steps whose matches are handled in Python. A kernel looks for them, so a text that has none pays only for that."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, groupby, product
from typing import NamedTuple

import numpy as np

from mergescope.errors import MergescopeError
from mergescope.kernels.runtime.structs import Struct, address_of
from mergescope.kernels.runtime.work import TEXT, Work
from mergescope.kernels.tables.index import Texts
from mergescope.kernels.text.rewrite import Replacement, replace_matches
from mergescope.kernels.text.steps import IN_PYTHON, CompiledStep, run_step
from mergescope.pipeline.compile.special import special_step
from mergescope.pipeline.compile.splitting import search_step
from mergescope.spec import AddedToken, Match, PythonRewrite, RefusedText, Special
from mergescope.strings import Strings

# What offsets do not divide: an HTML entity, or else one character in UTF-8.
_ATOM = re.compile(rb"&#?\w+;|.[\x80-\xbf]*", re.DOTALL)
_LONGEST_CHANGE = 32  # In atoms. From a longer change on, offsets take the rest of the match as one.


class _Edit(NamedTuple):
    start: int
    end: int
    new: bytes


def refusing_step(refused: RefusedText) -> CompiledStep:
    """The step that raises MergescopeError on any input that holds a text. It is found as an added token is."""
    token = AddedToken(0, refused.text)
    step = special_step([token], Special(), parse_special=True)
    assert step is not None
    return _calling_python(step, _Refuser(refused), token.id)


def rewriting_step(rewrite: PythonRewrite) -> CompiledStep:
    """The step that replaces a pattern's matches with what a function makes of them."""
    return _calling_python(search_step(rewrite.pattern), _Rewriter(rewrite), TEXT)


def _calling_python(step: CompiledStep, handler: Struct, match_token: int) -> CompiledStep:
    step.rewrite = IN_PYTHON
    step.rewriter = handler
    step.match_token = match_token
    return step


class _Refuser(Struct):
    def __init__(self, refused: RefusedText) -> None:
        super().__init__()
        self._refused = refused

    def run_python(self, work: Work) -> None:
        raise MergescopeError(self._refused.reason)


class _Rewriter(Struct):
    def __init__(self, rewrite: PythonRewrite) -> None:
        super().__init__()
        self._function = rewrite.function

    def run_python(self, work: Work) -> None:
        """Make the edits the matches, and have a kernel put them in, so that it follows the offsets as usual."""
        edits = list(self._edits(work))
        if not edits:
            return
        starts, ends, contents = zip(*edits, strict=True)
        work.found.starts = np.array(starts)
        work.found.ends = np.array(ends)
        work.found.tokens = np.full(len(edits), TEXT)
        work.found.count = len(edits)
        replacement = Replacement(contents=Texts.of(Strings.of(contents)), one_for_each=True)
        run_step(CompiledStep(rewrite=address_of(replace_matches), rewriter=replacement), work)

    def _edits(self, work: Work) -> Iterator[_Edit]:
        for offset, piece, matches in _pieces_with_matches(work):
            for match, text in zip(matches, self._function(piece, matches), strict=True):
                if text == match.text:
                    continue
                new = text.encode("utf-8", "surrogatepass")
                if work.tracing:
                    yield from _aligned(piece[match.start : match.end], new, offset + match.start)
                else:
                    yield _Edit(offset + match.start, offset + match.end, new)


def _pieces_with_matches(work: Work) -> Iterator[tuple[int, bytes, list[Match]]]:
    """Where each such piece starts in the text, its bytes, and its matches."""
    piece_starts, piece_ends, _ = work.pieces.columns()
    starts, ends, tokens = work.found.columns()
    starts = starts[tokens == TEXT]
    ends = ends[tokens == TEXT]
    owners = piece_ends.searchsorted(ends)
    rows = zip(owners.tolist(), starts.tolist(), ends.tolist(), strict=True)
    for owner, own_rows in groupby(rows, key=lambda row: row[0]):
        offset = int(piece_starts[owner])
        piece = work.text.data[offset : piece_ends[owner]].tobytes()
        yield offset, piece, [_match(piece, start - offset, end - offset) for _, start, end in own_rows]


def _match(piece: bytes, start: int, end: int) -> Match:
    return Match(piece[start:end].decode("utf-8", "surrogatepass"), start, end)


def _aligned(old: bytes, new: bytes, offset: int) -> Iterator[_Edit]:
    """Small edits that turn `old`, which starts at `offset`, into `new`: `cafÃ©` -> `café` changes only `Ã©`.

    difflib would do, but it takes most of a minute for a megabyte.
    """
    old_atoms = _ATOM.findall(old)
    new_atoms = _ATOM.findall(new)
    places = list(accumulate(map(len, old_atoms), initial=offset))
    start = 0
    new_start = 0
    while start < len(old_atoms) or new_start < len(new_atoms):
        end, new_end = _next_agreement(old_atoms, start, new_atoms, new_start)
        contents = new_atoms[new_start:new_end]
        if len(contents) == end - start:
            yield from map(_Edit, places[start:end], places[start + 1 : end + 1], contents)
        else:
            yield _Edit(places[start], places[end], b"".join(contents))
        start = end + 1
        new_start = new_end + 1


def _next_agreement(old: list[bytes], start: int, new: list[bytes], new_start: int) -> tuple[int, int]:
    """The nearest places at which both lists have the same atom, or else their ends."""
    for skip, new_skip in _skips():
        at = start + skip
        new_at = new_start + new_skip
        # At their ends, both slices are empty.
        if at <= len(old) and new_at <= len(new) and old[at : at + 1] == new[new_at : new_at + 1]:
            return at, new_at
    return len(old), len(new)


@cache
def _skips() -> list[tuple[int, ...]]:
    """How many atoms of each text a change may span, the likeliest first."""
    return sorted(product(range(_LONGEST_CHANGE), repeat=2), key=lambda pair: (max(pair), -min(pair)))

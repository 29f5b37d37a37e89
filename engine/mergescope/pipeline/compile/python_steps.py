"""Steps whose matches are handled in Python. A kernel looks for them, so a text that has none pays only for that."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np

from mergescope.errors import MergescopeError
from mergescope.kernels.runtime.structs import Struct, address_of
from mergescope.kernels.runtime.work import TEXT, Work
from mergescope.kernels.tables.index import Texts
from mergescope.kernels.text.rewrite import replace_each_match
from mergescope.kernels.text.steps import IN_PYTHON, CompiledStep, run_step
from mergescope.pipeline.compile.special import special_step
from mergescope.pipeline.compile.splitting import search_step
from mergescope.spec import AddedToken, Match, PythonRewrite, RefusedText, Special
from mergescope.strings import Strings

# What offsets do not divide: an HTML entity, or else one character in UTF-8.
_ATOM = re.compile(rb"&#?\w+;|.[\x80-\xbf]*", re.DOTALL)
_MOST_ALIGNED_ATOMS = 2000  # Aligning takes quadratic time. All of a longer text comes from all of its match.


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
        replacements = Texts.of(Strings.of(contents))
        run_step(CompiledStep(rewrite=address_of(replace_each_match), rewriter=replacements), work)

    def _edits(self, work: Work) -> Iterator[_Edit]:
        for offset, piece, spans in _pieces_with_matches(work):
            matches = [Match(piece[start:end].decode("utf-8", "surrogatepass"), end) for start, end in spans]
            for (start, end), text in zip(spans, self._function(piece, matches), strict=True):
                old = piece[start:end]
                new = text.encode("utf-8", "surrogatepass")
                if new != old and work.tracing:
                    yield from _aligned(old, new, offset + start)
                elif new != old:
                    yield _Edit(offset + start, offset + end, new)


def _pieces_with_matches(work: Work) -> Iterator[tuple[int, bytes, Sequence[tuple[int, int]]]]:
    """Where each such piece starts in the text, its bytes, and the start and end of each match in it."""
    piece_starts, piece_ends, _ = work.pieces.columns()
    starts, ends, tokens = work.found.columns()
    starts = starts[tokens == TEXT]
    ends = ends[tokens == TEXT]
    owners = piece_ends.searchsorted(ends)
    rows = zip(owners.tolist(), starts.tolist(), ends.tolist(), strict=True)
    for owner, matches in groupby(rows, key=lambda row: row[0]):
        offset = int(piece_starts[owner])
        piece = work.text.data[offset : piece_ends[owner]].tobytes()
        yield offset, piece, [(start - offset, end - offset) for _, start, end in matches]


def _aligned(old: bytes, new: bytes, offset: int) -> Iterator[_Edit]:
    """Small edits that turn `old`, which starts at `offset`, into `new`: `cafÃ©` -> `café` changes only `Ã©`."""
    from difflib import SequenceMatcher  # Few programs ever get here.

    old_atoms = _ATOM.findall(old)
    new_atoms = _ATOM.findall(new)
    if len(old_atoms) > _MOST_ALIGNED_ATOMS:
        yield _Edit(offset, offset + len(old), new)
        return
    places = list(accumulate(map(len, old_atoms), initial=offset))
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old_atoms, new_atoms).get_opcodes():
        if kind == "equal":
            continue
        contents = new_atoms[new_start:new_end]
        if len(contents) == end - start:
            yield from map(_Edit, places[start:end], places[start + 1 :], contents)
        else:
            yield _Edit(places[start], places[end], b"".join(contents))

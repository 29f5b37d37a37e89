"""Texts that make the reference use each token and each merge, and a count of those that were really used."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.diagnose.probes import completions, valid_texts
from mergescope.analysis.merging import has_affixes, merges_only, unreachable_ids
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.merge_steps import Merging
from mergescope.pipeline.trace.result import Cause
from mergescope.spec import Bpe, Kind

SEPARATOR = "\n"
MERGES = "Merges that can apply"
TOKENS = "Tokens that can occur"

# What to put around a token that is not built when it stands alone: because it is looked up whole, joins its
# neighbours, or only continues a word.
_FRAMES = (
    *("{}", "{}q", "{}龘", "{}\x01", "q{}", "1{}", "{}1", "龘{}", "ж{}", "{}ж", "~{}", "{}~", "\x01{}x", "x{}x"),
    *("{}\rx", "{}\r\rx", "{}\n\rx", "{} a", "a{}\ta", "{}\x0b\x0b", "\x0b{}x", "{}٣", "zq{}", "ω{}", "{}'"),
)


@dataclass(frozen=True)
class Covered:
    what: str
    tested: int
    total: int


class VocabularyCoverage:
    """BPE builds a token in the same way in every text, so each token that it can build has one merge that applies."""

    def __init__(self, tokenizer: Tokenizer, usable: Callable[[list[str]], list[str]] = list) -> None:
        """`usable` picks the texts that may be sent."""
        self._tokenizer = tokenizer
        self._usable = usable
        self._vocabulary = tokenizer.spec.vocabulary
        model = tokenizer.spec.model
        self._name = MERGES if isinstance(model, Bpe) else TOKENS
        self._ordinary = (self._vocabulary.kinds == Kind.NORMAL) & (self._vocabulary.pieces.lengths > 0)
        self._wanted = self._ordinary.copy()
        if isinstance(model, Bpe):
            self._wanted &= np.isin(np.arange(tokenizer.vocab_size), tokenizer.merges()[:, 2])
            if not has_affixes(model):
                self._wanted[unreachable_ids(tokenizer)] = False
        self._built = np.zeros(tokenizer.vocab_size, np.bool_)
        self._has_text = self._built.copy()  # Some text is known to build it.
        self._with_neighbours: dict[int, str] = {}  # That text, between the two that stood beside it.
        self._frames_left = list(_FRAMES)

    def token_texts(self) -> list[str]:
        """Every ordinary token that is text by itself, whether or not merging can build it."""
        return valid_texts(self._vocabulary.contents.take(np.flatnonzero(self._ordinary)))

    def landmark_texts(self, each: int) -> list[str]:
        """A few tokens where ports go wrong most: at both ends of the ranks, the longest, and the unreachable."""
        contents = self._vocabulary.contents
        wanted = np.flatnonzero(self._wanted)
        longest = wanted[np.argsort(contents.lengths[wanted], kind="stable")[-each // 8 :]]
        results = self._tokenizer.merges()[:, 2]
        results = results[results < self._tokenizer.vocab_size]
        unreachable = np.flatnonzero(self._ordinary & ~self._wanted & (contents.lengths > 4))
        chosen: list[NDArray[np.integer]] = [
            results[:each],
            results[-each:],
            wanted[:each],
            wanted[-each:],
            longest,
            unreachable[:each],
        ]
        return list(dict.fromkeys(valid_texts(contents.take(np.concatenate(chosen)))))

    def tie_texts(self) -> list[str]:
        """Each token that merges with itself, three times in a row."""
        merges = self._tokenizer.merges()
        doubled = merges[(merges[:, 0] == merges[:, 1]) & (merges[:, 0] < self._tokenizer.vocab_size), 0]
        return valid_texts(content * 3 for content in self._vocabulary.contents.take(doubled))

    def rounds(self) -> Iterator[list[str]]:
        """Texts for the tokens not built yet, in one frame after another. Call `record` between the rounds."""
        for frame in _FRAMES:
            yield self._texts_that_build(self._wanted & ~self._built, frame)
            self._frames_left.remove(frame)
        # A text may have failed to build its token because it had other neighbours in a pack.
        yield [self._with_neighbours[token] for token in np.flatnonzero(self._has_text & ~self._built).tolist()]

    def record(self, text: str) -> None:
        """Note what the reference builds in a text that the target answered."""
        trace = self._tokenizer.trace(text)
        self._built[trace.ids[trace.causes == Cause.MODEL]] = True

    def covered(self) -> Covered:
        """Out of the tokens that some text was found to build. The split keeps some others from ever being built."""
        for frame in self._frames_left:
            self._texts_that_build(self._wanted & ~self._built & ~self._has_text, frame)
        built = self._with_parts(self._built)
        possible = self._with_parts(self._built | self._has_text)
        return Covered(self._name, int((built & self._wanted).sum()), int(((possible | built) & self._wanted).sum()))

    def _with_parts(self, tokens: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The tokens, and those that merging builds on the way to them."""
        built = tokens.copy()
        model = self._tokenizer.spec.model
        if isinstance(model, Bpe) and not has_affixes(model):
            for parent in self._parents_of(self._wanted & ~tokens, tokens):
                built[self._built_inside(parent)] = True
        return built

    def _parents_of(self, missing: NDArray[np.bool_], built: NDArray[np.bool_]) -> list[int]:
        """Built tokens that may be made from a missing one."""
        merges = self._tokenizer.merges()
        merges = merges[(merges < self._tokenizer.vocab_size).all(axis=1)]
        if missing.sum() > len(missing) // 20:
            return []  # The run was cut short, and the exact count is not worth the time.
        uses_missing = missing[merges[:, 0]] | missing[merges[:, 1]]
        return np.unique(merges[uses_missing & built[merges[:, 2]], 2]).tolist()

    def _built_inside(self, token_id: int) -> list[int]:
        steps = self._merge_stage.trace(self._vocabulary.pieces[token_id], by_word=False).steps(0)
        merges = steps.merges if isinstance(steps, Merging) else ()
        return [merge.winner.id for merge in merges if merge.winner.id is not None]

    @cached_property
    def _merge_stage(self) -> Tokenizer:
        return merges_only(self._tokenizer)

    def _texts_that_build(self, chosen: NDArray[np.bool_], frame: str) -> list[str]:
        """For each token, the first text in this frame in which the reference builds it, if there is one."""
        tokens = np.flatnonzero(chosen)
        contents = self._vocabulary.contents.take(tokens)
        pairs = [
            (token, frame.format(text))
            for token, content in zip(tokens.tolist(), contents, strict=True)
            for text in _texts_holding(content)
        ]
        usable = set(self._usable([text for _, text in pairs]))
        owners = [token for token, text in pairs if text in usable]
        texts = [text for _, text in pairs if text in usable]
        if not texts:
            return []
        joined = SEPARATOR.join(texts)
        try:
            trace = self._tokenizer.trace(joined, add_special=False)
        except MergescopeError:
            return []
        starts = np.cumsum([0, *(len(text.encode()) + len(SEPARATOR) for text in texts)])
        text_of_token = np.searchsorted(starts, (trace.byte_offsets[:, 1] - 1).clip(0), "right") - 1
        is_wanted = (trace.causes == Cause.MODEL) & (np.array(owners)[text_of_token] == trace.ids)
        found, first = np.unique(trace.ids[is_wanted], return_index=True)
        self._has_text[found] = True
        places = text_of_token[is_wanted][first].tolist()
        for token, at in zip(found.tolist(), places, strict=True):
            self._with_neighbours[token] = SEPARATOR.join(texts[max(at - 1, 0) : at + 2])
        return [texts[at] for at in places]


def _texts_holding(content: bytes) -> list[str]:
    try:
        return [content.decode()]
    except UnicodeDecodeError:
        return completions(content)

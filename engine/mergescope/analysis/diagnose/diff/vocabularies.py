"""Two vocabularies, compared as bytes."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.inputs import as_text
from mergescope.analysis.vocabulary import kind_name
from mergescope.formats import spelling
from mergescope.kernels.tables.index import Index
from mergescope.spec import Kind, Vocabulary
from mergescope.strings import Strings

Relation = Literal["identical", "extended", "renamed", "moved", "unrelated"]

_MOST_LISTED = 1000


@dataclass(frozen=True)
class TokenChange:
    token: str
    id_a: int | None
    id_b: int | None
    kind_a: str | None
    kind_b: str | None


@dataclass(frozen=True)
class Changes:
    count: int
    tokens: tuple[TokenChange, ...]  # The first thousand.


@dataclass(frozen=True)
class Vocabularies:
    relation: Relation
    size_a: int
    size_b: int
    shared: int  # Tokens that both have, at any id.
    in_place: int  # Tokens that both have at the same id.
    added: Changes  # Only in B.
    removed: Changes  # Only in A.
    moved: Changes
    retyped: Changes

    @property
    def same_model(self) -> bool:
        """Whether these can be two copies of one model's vocabulary, however damaged, renumbered or extended.

        Most ids must mean the same token, or else nearly all tokens must be in both. Qwen's vocabulary holds 85% of
        Llama 3's tokens, at other ids, and is another model's.
        """
        smaller, larger = sorted((self.size_a, self.size_b))
        # A vocabulary of characters lies inside almost any other, so renumbering counts only at a like size.
        is_renumbered = self.shared >= 0.97 * smaller and smaller >= 0.5 * larger
        return self.in_place >= 0.5 * smaller or is_renumbered


def compare_vocabularies(a: Vocabulary, b: Vocabulary) -> Vocabularies:
    bytes_a = _bytes_of(a)
    bytes_b = _bytes_of(b)
    both = min(len(a), len(b))
    retyped = a.kinds[:both] != b.kinds[:both]
    in_place = same_token_at_each_id(a, b)
    rest_a, rest_b = (np.delete(np.arange(len(each)), np.flatnonzero(in_place)) for each in (a, b))
    places = Index.of(_identities(b, bytes_b).take(rest_b)).find(_identities(a, bytes_a).take(rest_a))
    moved_a = rest_a[places >= 0]
    moved_b = rest_b[places[places >= 0]]
    shared = int(in_place.sum()) + len(moved_a)
    relation: Relation = "renamed"
    if in_place.all():
        relation = "identical" if len(a) == len(b) else "extended"
    elif 2 * shared < both:
        relation = "unrelated"
    elif len(moved_a):
        relation = "moved"

    def changes(pairs: Iterable[tuple[int | None, int | None]], count: int) -> Changes:
        """Each pair has a token's id in A and its id in B, or None for a side that lacks it."""
        tokens = []
        for id_a, id_b in islice(pairs, _MOST_LISTED):
            text = bytes_a[id_a] if id_a is not None else bytes_b[id_b or 0]
            tokens.append(TokenChange(as_text(text), id_a, id_b, _kind(a, id_a), _kind(b, id_b)))
        return Changes(count, tuple(tokens))

    only_a = rest_a[places < 0].tolist()
    only_b = np.setdiff1d(rest_b, moved_b).tolist()
    retyped_ids = np.flatnonzero(in_place & retyped).tolist()
    return Vocabularies(
        relation,
        len(a),
        len(b),
        shared,
        int(in_place.sum()),
        added=changes(((None, token_id) for token_id in only_b), len(only_b)),
        removed=changes(((token_id, None) for token_id in only_a), len(only_a)),
        moved=changes(zip(moved_a.tolist(), moved_b.tolist(), strict=True), len(moved_a)),
        retyped=changes(((token_id, token_id) for token_id in retyped_ids), len(retyped_ids)),
    )


def same_token_at_each_id(a: Vocabulary, b: Vocabulary) -> NDArray[np.bool_]:
    """For each id that both have, whether it holds the same token, by its bytes or by its spelling."""
    both = min(len(a), len(b))
    same = equal_at_each_id(_bytes_of(a), _bytes_of(b)) | equal_at_each_id(a.spellings, b.spellings)
    # Files fill unused ids with names of their own, or with none.
    return same | ((a.kinds[:both] == Kind.UNUSED) & (b.kinds[:both] == Kind.UNUSED))


def _kind(vocabulary: Vocabulary, token_id: int | None) -> str | None:
    return None if token_id is None else kind_name(vocabulary.kinds[token_id])


def _bytes_of(vocabulary: Vocabulary) -> Strings:
    return spelling.where(vocabulary.contents.lengths == 0, vocabulary.spellings, vocabulary.contents)


def _identities(vocabulary: Vocabulary, contents: Strings) -> Strings:
    """`<0x31>` and `1` have the same bytes, but are two tokens."""
    return spelling.where(vocabulary.kinds == Kind.BYTE, vocabulary.spellings, contents)


def equal_at_each_id(a: Strings, b: Strings) -> NDArray[np.bool_]:
    """For each index that both lists have, whether they hold the same bytes there."""
    a, b = a.take(slice(len(b))), b.take(slice(len(a)))
    index = Index.of(a)
    return (index.find(a) == index.find(b)) & (a.lengths == b.lengths)

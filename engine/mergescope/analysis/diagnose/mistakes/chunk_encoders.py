"""Wrong ways to turn a chunk into tokens, as hand-written programs have them. No file asks the engine for these."""

import heapq
import math
import operator
from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import groupby

import numpy as np
import regex

from mergescope.analysis.diagnose.mistakes.variant import ChunkEncoder, as_data
from mergescope.analysis.inputs import as_text
from mergescope.pipeline.merge_stage import merge_stage_alone
from mergescope.pipeline.remembering import per_vocabulary
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Bpe, LongestMatch, Unigram, Vocabulary

Cutter = Callable[[bytes], list[bytes]]
Priority = Callable[[bytes, bytes], float | None]  # The lowest merges first. None if the pair cannot merge.

_LONGEST_TOKEN = 1024
_LONGEST_WORD = 100  # WordPiece usually gives up on a longer one.
_HEAD_BYTES = 12
_REMEMBERED_CHUNKS = 1 << 16


@per_vocabulary
def _ids_by_piece(vocabulary: Vocabulary) -> dict[bytes, int]:
    ids = dict(zip(vocabulary.pieces, range(len(vocabulary)), strict=True))
    ids.pop(b"", None)
    return ids


class Cutters:
    """The wrong algorithms for one tokenizer. Each takes a chunk, and returns the parts that it is cut into."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._model = tokenizer.spec.model

    def encoder(self, cut: Cutter) -> ChunkEncoder:
        """Gives each part its id. Parts that are not tokens get what the reference gives such text."""
        looks_up = isinstance(self._model, Bpe) and self._model.whole_chunks == "always"

        @lru_cache(_REMEMBERED_CHUNKS)
        def encode(chunk: bytes) -> list[int]:
            if looks_up and chunk in self._ids:
                return [self._ids[chunk]]
            ids = []
            for are_tokens, parts in groupby(cut(chunk), self._ids.__contains__):
                if are_tokens:
                    ids += [self._ids[part] for part in parts]
                else:
                    ids += self.rightly(b"".join(parts))
            return ids

        return encode

    def rightly(self, chunk: bytes) -> list[int]:
        """The reference's ids for one chunk."""
        return self._merge_stage.encode(chunk, False).tolist()

    # Priorities.

    def by_rank(self, left: bytes, right: bytes) -> float | None:
        """The right priority: the rank of the listed merge, or else the score of its result."""
        if isinstance(self._model, Bpe) and self._model.merges is not None:
            return self._ranks.get(self._ids.get(left, -1) << 32 | self._ids.get(right, -1))
        joined = self._ids.get(left + right)
        return None if joined is None else -self._scores[joined]

    def by_id(self, left: bytes, right: bytes) -> float | None:
        return self._ids.get(left + right)

    def equal(self, left: bytes, right: bytes) -> float | None:
        return 0 if left + right in self._ids else None

    def by_low_bits(self, left: bytes, right: bytes, bits: int) -> float | None:
        rank = self.by_rank(left, right)
        return None if rank is None else rank % (1 << bits)

    def by_whole_number(self, left: bytes, right: bytes) -> float | None:
        rank = self.by_rank(left, right)
        return None if rank is None else round(rank)

    def worst_first(self, left: bytes, right: bytes) -> float | None:
        rank = self.by_rank(left, right)
        return None if rank is None else -rank

    def longest_first(self, left: bytes, right: bytes) -> float | None:
        return None if self.by_rank(left, right) is None else -len(left + right)

    # Algorithms.

    def merged(self, chunk: bytes, priority: Priority, rightmost: bool = False, most: float = math.inf) -> list[bytes]:
        """BPE with any priority, for at `most` so many merges."""
        return self._merged_symbols(self.units(chunk), priority, rightmost, most)

    def _merged_symbols(self, symbols: list[bytes], priority: Priority, rightmost: bool, most: float) -> list[bytes]:
        """A merged symbol keeps the place of its left half, and the right half is emptied."""
        following = list(range(1, len(symbols) + 1))
        preceding = list(range(-1, len(symbols)))
        queue: list[tuple[float, int, int, bytes, bytes]] = []

        def offer(left: int) -> None:
            if left < 0 or following[left] == len(symbols):
                return
            pair = (symbols[left], symbols[following[left]])
            if (rank := priority(*pair)) is not None:
                heapq.heappush(queue, (rank, -left if rightmost else left, left, *pair))

        for place in range(len(symbols)):
            offer(place)
        merges = 0
        while queue and merges < most:
            _, _, left, left_symbol, right_symbol = heapq.heappop(queue)
            right = following[left]
            if symbols[left] != left_symbol or right == len(symbols) or symbols[right] != right_symbol:
                continue  # Another merge has used one of the two since they were offered.
            merges += 1
            symbols[left] += right_symbol
            symbols[right] = b""
            following[left] = following[right]
            preceding[following[right]] = left
            offer(preceding[left])
            offer(left)
        return [symbol for symbol in symbols if symbol]

    def from_graphemes(self, chunk: bytes) -> list[int]:
        """BPE that starts from graphemes, as a loop over a string does in Swift. One with no token falls to bytes."""
        graphemes = [as_data(each) for each in regex.findall(r"\X", as_text(chunk))]
        fallback = self._tokenizer.spec.fallback
        ids = []
        for symbol in self._merged_symbols(graphemes, self.by_rank, False, math.inf):
            if symbol in self._ids:
                ids.append(self._ids[symbol])
            else:
                ids += [fallback.byte_ids[byte] for byte in symbol] if fallback.byte_ids else [fallback.unknown_id or 0]
        return ids

    def without_clusters(self, chunk: bytes, in_their_place: list[int]) -> list[int]:
        """A search that steps from grapheme to grapheme finds no token for one of several code points."""
        ids = []
        for is_lost, run in groupby(regex.findall(r"\X", as_text(chunk)), self._is_unknown_cluster):
            ids += in_their_place if is_lost else self.rightly(as_data("".join(run)))
        return ids

    def _is_unknown_cluster(self, grapheme: str) -> bool:
        return len(grapheme) > 1 and as_data(grapheme) not in self._ids

    def merged_but_last(self, chunk: bytes, priority: Priority) -> list[bytes]:
        """A loop over the pairs that stops one short reaches the last unit only when one pair is left."""
        *first, last = self.units(chunk)
        symbols = [*self.merged(b"".join(first), priority), last]
        return [chunk] if len(symbols) == 2 and priority(*symbols) is not None else symbols

    def left_to_right(self, chunk: bytes, priority: Priority, look_back: bool) -> list[bytes]:
        """Each unit joins the symbol before it if it can. With `look_back`, the result may join the one before that."""
        symbols: list[bytes] = []
        for unit in self.units(chunk):
            while symbols and priority(symbols[-1], unit) is not None:
                unit = symbols.pop() + unit
                if not look_back:
                    break
            symbols.append(unit)
        return symbols

    def in_sweeps(self, chunk: bytes, priority: Priority) -> list[bytes]:
        """Each sweep joins every pair that it meets, whatever its rank, until a sweep joins none."""
        symbols = self.units(chunk)
        while True:
            swept: list[bytes] = []
            just_joined = False
            for symbol in symbols:
                just_joined = bool(swept) and not just_joined and priority(swept[-1], symbol) is not None
                swept.append(swept.pop() + symbol if just_joined else symbol)
            if len(swept) == len(symbols):
                return swept
            symbols = swept

    def longest_matches(self, chunk: bytes) -> list[bytes]:
        units = self.units(chunk)
        parts = []
        start = 0
        while start < len(units):
            length = max(self._lengths_at(units, start), default=1)
            parts.append(b"".join(units[start : start + length]))
            start += length
        return parts

    def fewest_tokens(self, chunk: bytes) -> list[bytes]:
        return self._best_path(chunk, lambda _: -1.0, operator.gt)

    def best_sum_of_scores(self, chunk: bytes) -> list[bytes]:
        """A file with a list of merges has no scores. SentencePiece's fall as the ids rise."""
        has_scores = self._tokenizer.spec.vocabulary.scores is not None

        def score(part: bytes) -> float:
            if part not in self._ids:
                return -len(self._ids)
            return self._scores[self._ids[part]] if has_scores else -self._ids[part]

        return self._best_path(chunk, score, operator.gt)

    def last_best_path(self, chunk: bytes) -> list[bytes]:
        return self._best_path(chunk, self._unigram_score, operator.ge)

    def _unigram_score(self, part: bytes) -> float:
        assert isinstance(self._model, Unigram)
        return self._scores[self._ids[part]] if part in self._ids else self._model.unknown_score

    def _best_path(
        self, chunk: bytes, score: Callable[[bytes], float], is_better: Callable[[float, float], bool]
    ) -> list[bytes]:
        """Viterbi's algorithm. `starts[end]` is where the last part of the best path to `end` starts."""
        units = self.units(chunk)
        totals = [0.0] + [-math.inf] * len(units)
        starts = [0] * len(totals)
        for start in range(len(units)):
            for length in {1, *self._lengths_at(units, start)}:
                total = totals[start] + score(b"".join(units[start : start + length]))
                if is_better(total, totals[start + length]):
                    totals[start + length] = total
                    starts[start + length] = start
        parts = []
        end = len(units)
        while end:
            parts.append(b"".join(units[starts[end] : end]))
            end = starts[end]
        return parts[::-1]

    def word_pieces(self, chunk: bytes, *, skip_unknown: bool, mark_unknown: bool = True) -> list[int]:
        """WordPiece that keeps the pieces before an unknown character, and then stops or skips that character."""
        assert isinstance(self._model, LongestMatch)
        unknown_id = self._tokenizer.spec.fallback.unknown_id or 0
        units = self.units(chunk)
        if len(units) > (self._model.max_characters or len(units)):
            return [unknown_id]
        ids = []
        start = 0
        while start < len(units):
            prefix = self._model.continuing_prefix if start else b""
            length = max(self._lengths_at(units, start, prefix), default=0)
            if length:
                ids.append(self._ids[prefix + b"".join(units[start : start + length])])
            elif mark_unknown:
                ids.append(unknown_id)
            if not length and not skip_unknown:
                break
            start += length or 1
        return ids

    def word_pieces_from_the_end(self, chunk: bytes) -> list[int]:
        """WordPiece that takes the longest piece at the end of a word, and then goes on with what is before it."""
        assert isinstance(self._model, LongestMatch)
        prefix = self._model.continuing_prefix
        units = self.units(chunk)
        if len(units) > _LONGEST_WORD:
            return self.rightly(chunk)
        ids: list[int] = []
        while units:
            pieces = [(prefix if start else b"") + b"".join(units[start:]) for start in range(len(units))]
            start = next((start for start, piece in enumerate(pieces) if piece in self._ids), None)
            if start is None:
                return [self._tokenizer.spec.fallback.unknown_id or 0]
            ids.insert(0, self._ids[pieces[start]])
            units = units[:start]
        return ids

    def whole_word(self, chunk: bytes) -> list[int]:
        return [self._ids.get(chunk, self._tokenizer.spec.fallback.unknown_id or 0)]

    def _lengths_at(self, units: list[bytes], start: int, prefix: bytes = b"") -> list[int]:
        """The length, in units, of each token that starts here."""
        lengths = []
        head = prefix
        for end in range(start, len(units)):
            head += units[end]
            if head in self._ids:
                lengths.append(end + 1 - start)
            elif len(head) >= _HEAD_BYTES and head[:_HEAD_BYTES] not in self._heads:
                break
            if len(head) > _LONGEST_TOKEN:
                break
        return lengths

    def units(self, chunk: bytes) -> list[bytes]:
        """The bytes or characters that a chunk starts as."""
        if isinstance(self._model, Bpe) and self._model.unit == "byte":
            return [chunk[at : at + 1] for at in range(len(chunk))]
        return [as_data(character) for character in as_text(chunk)]

    @cached_property
    def _ids(self) -> dict[bytes, int]:
        return _ids_by_piece(self._tokenizer.spec.vocabulary)

    @cached_property
    def _ranks(self) -> dict[int, int]:
        """By the two ids in one number. Half a million tuples would take several times as long to make."""
        lefts, rights, _ = self._tokenizer.merges().astype(np.int64).T
        return dict(zip((lefts << 32 | rights).tolist(), range(len(lefts)), strict=True))

    @cached_property
    def _scores(self) -> list[float]:
        scores = self._tokenizer.spec.vocabulary.scores
        return (np.zeros(self._tokenizer.vocab_size) if scores is None else scores).tolist()

    @cached_property
    def _heads(self) -> set[bytes]:
        """How the long tokens start. Without this, every place would be tried up to the longest token's length."""
        return {piece[:_HEAD_BYTES] for piece in self._ids if len(piece) >= _HEAD_BYTES}

    @cached_property
    def _merge_stage(self) -> Tokenizer:
        return merge_stage_alone(self._tokenizer)

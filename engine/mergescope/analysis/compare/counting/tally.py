"""One tokenizer's part in counting a corpus: work for any thread, and the totals that its results are added to."""

import threading
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from mergescope import limits
from mergescope.analysis.compare.counting.batches import Batch, GroupTotals
from mergescope.analysis.compare.counting.long_documents import Counted, Cutter, LongDocument
from mergescope.analysis.compare.loss import missing_characters, total_lost
from mergescope.analysis.compare.statistics import TOTAL_COLUMNS, Usage
from mergescope.corpus import Place
from mergescope.errors import MergescopeError
from mergescope.kernels.counting import tokens
from mergescope.kernels.counting.tokens import DocumentTally, LongToken, TokenRecord, TokenTally
from mergescope.kernels.tables.index import Texts
from mergescope.pipeline.decoder import Decoder
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Kind, Spec

_MASKS = np.array([(1 << 8 * size) - 1 for size in range(8)] + [-1])


class TokenCounter:
    def __init__(self, name: str, tokenizer: Tokenizer, parse_special: bool, max_text_bytes: int) -> None:
        self._name = name
        self._tokenizer = tokenizer
        self._parse_special = parse_special
        self._max_text_bytes = max_text_bytes
        self._records = _token_records(tokenizer.spec)
        self._decoder = Decoder(tokenizer.spec)
        self._may_precede_dummy_space = _may_precede_dummy_space(tokenizer.spec, self._decoder)
        self._tallies: dict[int, TokenTally] = {}  # One for each thread.
        self._cutter = Cutter(tokenizer, parse_special, max_text_bytes)
        self._long_document = LongDocument(self._decoder)
        self._totals = GroupTotals(TOTAL_COLUMNS)
        self._lengths: Counter[int] = Counter()
        self._added_ids: Counter[int] = Counter()
        self._failures: list[Place] = []

    def job(self, batch: Batch) -> Callable[[], Counted] | None:
        """The work that can be done now, on any thread. There is none if a long document cannot be cut yet."""
        if not batch.is_part:
            longest = int(batch.lengths.argmax())
            self._check_size(len(batch.texts[longest]), batch.place(longest))
            return partial(self._count, batch)
        try:
            part = self._cutter.take(batch.texts[0], is_last=not batch.unfinished)
        except MergescopeError as error:
            raise self._failure(batch, error) from error
        self._check_size(self._cutter.held_bytes, batch.place(0))
        if part is None:
            return None
        return lambda: self._count(batch.part(b"".join(part.views), part.continued), part.ids)

    def add(self, counted: Counted) -> NDArray[np.int64] | None:
        """Adds a job's result, and returns the tokens of each document that it completes.

        It runs on one thread, in the corpus's order.
        """
        batch = counted.batch
        if batch.is_part:
            self._long_document.add(counted)
            if batch.unfinished:
                return None
            counted = self._long_document.total()
            self._long_document = LongDocument(self._decoder)
        documents = counted.documents
        if batch.added_ids is None:
            wrap = self._tokenizer.spec.wrap
            lengths = documents["tokens"] + len(wrap.before) + len(wrap.after)
        else:
            self._added_ids.update(chain.from_iterable(batch.added_ids))
            documents["tokens"] += list(map(len, batch.added_ids))
            lengths = documents["tokens"]
        columns = {
            "tokens": documents["tokens"],
            "byte_fallback": documents["fallbacks"],
            "unknown": documents["unknowns"],
            "split_characters": documents["split_characters"],
            "round_trip_failures": documents["fails_round_trip"],
            "lost_characters": total_lost(counted.missing),
        }
        self._totals.add(batch.groups, columns)
        distinct_lengths, how_many = np.unique(lengths, return_counts=True)
        self._lengths.update(dict(zip(distinct_lengths.tolist(), how_many.tolist(), strict=True)))
        room = limits.MAX_LISTED_ROWS - len(self._failures)
        self._failures += map(batch.place, np.flatnonzero(documents["fails_round_trip"])[:room])
        return documents["tokens"]

    def result(self, groups: int) -> Usage:
        counts = np.zeros(len(self._records), np.int64)
        for tally in self._tallies.values():
            counts += tally.records[:]["count"]
        for token, occurrences in self._added_ids.items():
            counts[token] += occurrences
        return Usage(self._name, self._tokenizer, self._totals.table(groups), counts, self._lengths, self._failures)

    def _count(self, batch: Batch, known_ids: NDArray[np.int32] | None = None) -> Counted:
        ids, ends = self._encode(batch) if known_ids is None else (known_ids, np.array([len(known_ids)]))
        documents = np.zeros(len(batch.texts), DocumentTally.dtype)
        decoding = self._tokenizer.spec.decoding
        tally = self._own_tally()
        tally.ids = ids
        tally.ends = ends
        tally.documents = documents
        tally.strip_first_space = decoding.strip_first_space and not batch.is_part
        tally.strip_last_space = decoding.strip_last_space and not batch.is_part
        tokens.tally_tokens(tally, batch.laid_out)
        if tally.strip_first_space:
            self._recheck_late_dummy_spaces(batch, documents, ids, ends)
        missing = np.zeros((len(documents), 2), np.int64)
        if documents["fails_round_trip"].any() or documents["unknowns"].any():
            missing = missing_characters(self._tokenizer, batch.laid_out, ids, ends)
        return Counted(batch, ids, documents, missing)

    def _encode(self, batch: Batch) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        parse_special = self._parse_special or batch.added_ids is not None  # A template's markers are always special.
        try:
            return self._tokenizer.encode_flat(batch.texts, False, parse_special, continued=batch.continued)
        except MergescopeError as error:
            raise self._failure(batch, error) from error

    def _recheck_late_dummy_spaces(
        self, batch: Batch, documents: NDArray[np.void], ids: NDArray[np.int32], ends: NDArray[np.int64]
    ) -> None:
        """The kernel expects a dummy space in the first token. Where it may come later, the decoder is asked."""
        starts = ends - documents["tokens"]
        not_empty = np.flatnonzero(documents["tokens"])
        for index in not_empty[self._may_precede_dummy_space[ids[starts[not_empty]]]].tolist():
            decoded = self._decoder.decode(ids[starts[index] : ends[index]], False)
            documents["fails_round_trip"][index] = decoded != batch.texts[index]

    def _own_tally(self) -> TokenTally:
        thread = threading.get_ident()
        if thread not in self._tallies:
            self._tallies[thread] = TokenTally(
                records=self._records.copy(),
                contents=Texts.of(self._tokenizer.spec.vocabulary.contents),
                masks=_MASKS,
                long_tokens=np.empty(tokens.RUN, LongToken.dtype),
            )
        return self._tallies[thread]

    def _check_size(self, size: int, place: Place) -> None:
        if size > self._max_text_bytes:
            raise MergescopeError(
                f"{place}: {self._name} would have to encode more than {self._max_text_bytes:,} bytes at once. "
                "Split the text into shorter documents, or read it by lines."
            )

    def _failure(self, batch: Batch, error: MergescopeError) -> MergescopeError:
        return MergescopeError(f"{self._name} fails on the corpus, at or after {batch.place(0)}: {error}")


def _token_records(spec: Spec) -> NDArray[np.void]:
    """A `TokenRecord` for each id."""
    contents = spec.vocabulary.contents
    data = np.append(contents.data, np.zeros(8, np.uint8))
    eight_bytes_from = np.ndarray(len(contents.data) + 1, np.int64, data, strides=(1,))
    records = np.zeros(len(contents), TokenRecord.dtype)
    records["head"] = eight_bytes_from[contents.starts]
    records["length"] = contents.lengths
    marks = records["marks"]
    # A split character is counted at the token that holds its first byte and not its last.
    for from_end, least_first_byte in enumerate((0xC0, 0xE0, 0xF0), 1):
        is_cut_short = (contents.lengths >= from_end) & (data[contents.ends - from_end] >= least_first_byte)
        marks[is_cut_short] |= tokens.SPLITS_CHARACTER
    byte_ids = np.array([token for token in spec.fallback.byte_ids or () if token >= 0], np.int64)
    marks[byte_ids[spec.vocabulary.kinds[byte_ids] == Kind.BYTE]] |= tokens.IS_FALLBACK
    if spec.fallback.unknown_id is not None:
        marks[spec.fallback.unknown_id] |= tokens.IS_UNKNOWN
    return records


def _may_precede_dummy_space(spec: Spec, decoder: Decoder) -> NDArray[np.bool_]:
    """For each id, whether a dummy space may still come after it, as after BOS."""
    found = spec.vocabulary.contents.lengths == 0
    named = [token for token in (*spec.wrap.before, *spec.roles.values()) if 0 <= token < len(found)]
    found[[token for token in named if decoder.leads(token, False)]] = True
    return found

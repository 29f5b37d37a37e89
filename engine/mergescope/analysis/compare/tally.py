"""One tokenizer's part in counting a corpus: work for any thread, and the totals that its results are added to."""

import threading
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope import limits
from mergescope.analysis.compare.batches import Batch, GroupTotals
from mergescope.analysis.compare.statistics import Usage
from mergescope.corpus import Place
from mergescope.errors import MergescopeError
from mergescope.kernels.counting import tallies
from mergescope.kernels.counting.tallies import LOSSY, TOKENS, Tally
from mergescope.kernels.tables.index import Texts
from mergescope.pipeline.decoder import Decoder
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Kind, Spec

_MASKS = np.array([(1 << 8 * size) - 1 for size in range(8)] + [-1])
_SPREAD = np.array([flags & 1 | (flags & 2) << 15 | (flags & 4) << 30 for flags in range(8)])
_SLACK = 4096  # How far decoded text may run ahead of, or behind, a text that it equals in the end.


class Counted(NamedTuple):
    batch: Batch
    rows: NDArray[np.int64]
    ids: NDArray[np.int32]


class TokenCounter:
    def __init__(self, name: str, tokenizer: Tokenizer, parse_special: bool, max_text_bytes: int) -> None:
        self._max_text_bytes = max_text_bytes
        self._name, self._tokenizer, self._parse_special = name, tokenizer, parse_special
        self._records = _records(tokenizer.spec)
        self._decoder = Decoder(tokenizer.spec)
        self._before_space = _before_space(tokenizer.spec, self._decoder)
        self._tallies: dict[int, Tally] = {}  # One for each thread.
        self._totals = GroupTotals(tallies.COLUMNS)
        self._lengths: Counter[int] = Counter()
        self._lossy: list[Place] = []
        self._held: list[memoryview] = []  # The end of a long document so far, which cannot be encoded yet.
        self._held_size, self._continued = 0, False
        self._long = _LongDocument(self._decoder)

    def job(self, batch: Batch) -> Callable[[], Counted] | None:
        """The work that can be done now, on any thread. A long document is cut only where that changes no id."""
        if not batch.is_part:
            self._check_size(batch.longest, batch.place(int(batch.lengths.argmax())))
            return partial(self._count, batch)
        [text] = batch.texts
        cut = self._tokenizer.safe_cut(text, self._held) if batch.unfinished else len(text)
        self._held_size += cut or len(text)
        self._check_size(self._held_size, batch.place(0))
        # Views, since copies of every size, made on this thread, would fragment its heap as the corpus goes by.
        view, continued = memoryview(text), self._continued
        if not cut:
            self._held.append(view)
            return None
        views = [*self._held, view[:cut]]
        self._held, self._held_size, self._continued = [view[cut:]], len(text) - cut, batch.unfinished
        return lambda: self._count(batch.part(b"".join(views), continued))

    def add(self, counted: Counted) -> None:
        """Runs on one thread, in the corpus's order."""
        batch, rows, _ = counted
        if batch.is_part:
            self._long.add(batch.texts[0], counted)
            if batch.unfinished:
                return
            rows, self._long = self._long.rows(), _LongDocument(self._decoder)
        self._totals.add(batch.groups, rows)
        lengths, documents = np.unique(rows[:, TOKENS], return_counts=True)
        self._lengths.update(dict(zip(lengths.tolist(), documents.tolist(), strict=True)))
        self._lossy += map(batch.place, np.flatnonzero(rows[:, LOSSY])[: limits.MAX_LISTED_ROWS - len(self._lossy)])

    def result(self, groups: int) -> Usage:
        counts = np.sum([tally.records[1::2] >> tallies.COUNT_SHIFT for tally in self._tallies.values()], axis=0)
        return Usage(self._name, self._tokenizer, self._totals.table(groups), counts, self._lengths, self._lossy)

    def _count(self, batch: Batch) -> Counted:
        tally = self._tally()
        try:
            tally.ids, tally.ends = self._tokenizer.encode_flat(
                batch.texts, False, self._parse_special, continued=batch.continued
            )
        except MergescopeError as error:
            raise MergescopeError(f"{self._name} fails on the corpus, at or after {batch.place(0)}: {error}") from error
        tally.rows = np.zeros(len(batch.texts) * tallies.COLUMNS, np.int64)
        decoding = self._tokenizer.spec.decoding
        tally.strip_first_space = decoding.strip_first_space and not batch.is_part
        tally.strip_last_space = decoding.strip_last_space and not batch.is_part
        tallies.tally_tokens(tally, batch.joined)
        ids, rows = tally.ids, tally.rows.reshape(-1, tallies.COLUMNS)
        if tally.strip_first_space:
            starts, filled = tally.ends - rows[:, TOKENS], np.flatnonzero(rows[:, TOKENS])
            for index in filled[self._before_space[ids[starts[filled]]]].tolist():
                decoded = self._decoder.decode(ids[starts[index] : tally.ends[index]], False)
                rows[index, LOSSY] = decoded != batch.texts[index]
        return Counted(batch, rows, ids)

    def _check_size(self, size: int, place: Place) -> None:
        if size > self._max_text_bytes:
            raise MergescopeError(
                f"{place}: {self._name} would have to encode more than {self._max_text_bytes:,} bytes at once. "
                "Split the text into shorter documents, or read it by lines."
            )

    def _tally(self) -> Tally:
        thread = threading.get_ident()
        if thread not in self._tallies:
            self._tallies[thread] = Tally(
                records=self._records.flatten(),
                contents=Texts.of(self._tokenizer.spec.vocabulary.contents),
                masks=_MASKS,
                spread=_SPREAD,
                long_tokens=np.empty(tallies.RUN, np.int64),
            )
        return self._tallies[thread]


class _LongDocument:
    """Sums the parts of a document, and holds its text against its decoded tokens as both arrive."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder, self._strip_first = decoder, decoder.rules.strip_first_space
        self._rows = np.zeros((1, tallies.COLUMNS), np.int64)
        self._text = self._decoded = b""  # What one has that the other has not reached.
        self._lossy, self._last = False, b""

    def add(self, text: bytes, counted: Counted) -> None:
        self._rows += counted.rows
        if self._lossy:
            return
        decoded = self._decoder.join(counted.ids, False) if counted.rows[0, LOSSY] else text
        if self._strip_first:
            leading = takewhile(lambda token: self._decoder.leads(token, False), counted.ids)
            lead = len(self._decoder.join(np.fromiter(leading, np.int32), False))
            if lead < len(decoded):
                decoded, self._strip_first = decoded[:lead] + decoded[lead:].removeprefix(b" "), False
        text, decoded = self._text + text, self._decoded + decoded
        shared = min(len(text), len(decoded))
        self._text, self._decoded = text[shared:], decoded[shared:]
        self._lossy = text[:shared] != decoded[:shared] or len(self._text + self._decoded) > _SLACK
        self._last = decoded[-1:] or self._last

    def rows(self) -> NDArray[np.int64]:
        spare = b" " if self._decoder.rules.strip_last_space and self._last == b" " else b""
        self._rows[0, LOSSY] = self._lossy or bool(self._text) or self._decoded != spare
        return self._rows


def _records(spec: Spec) -> NDArray[np.int64]:
    """Each token's record for a `Tally`."""
    contents, fallback = spec.vocabulary.contents, spec.fallback
    data, lengths = np.append(contents.data, np.zeros(8, np.uint8)), contents.lengths
    words = np.ndarray(len(contents.data) + 1, np.int64, data, strides=(1,))  # The eight bytes from each place.
    facts = lengths << tallies.LENGTH_SHIFT
    # A split character is counted at the token that holds its first byte and not its last.
    for back, least_lead in enumerate((0xC0, 0xE0, 0xF0), 1):
        facts[(lengths >= back) & (data[contents.ends - back] >= least_lead)] |= tallies.SPLITS_CHARACTER
    byte_ids = np.array([token for token in fallback.byte_ids or () if token >= 0], np.int64)
    facts[byte_ids[spec.vocabulary.kinds[byte_ids] == Kind.BYTE]] |= tallies.IS_FALLBACK
    if fallback.unknown_id is not None:
        facts[fallback.unknown_id] |= tallies.IS_UNKNOWN
    return np.column_stack([words[contents.starts], facts])


def _before_space(spec: Spec, decoder: Decoder) -> NDArray[np.bool_]:
    """The tokens that a dummy space may come after. A document that starts with one is left to the decoder."""
    found = spec.vocabulary.contents.lengths == 0
    named = [token for token in (*spec.wrap.before, *spec.roles.values()) if 0 <= token < len(found)]
    found[[token for token in named if decoder.leads(token, False)]] = True
    return found

"""The public face of a tokenizer."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mergescope.errors import MergescopeError
from mergescope.kernels.tables.index import Index
from mergescope.pipeline import bulk, settings
from mergescope.pipeline.cutting import Characters, safe_cuts
from mergescope.pipeline.decoder import Decoder, StreamDecoder
from mergescope.pipeline.encoder import Encoder, Ids, Text
from mergescope.pipeline.trace.result import Trace
from mergescope.spec import Spec

_SHORT_TEXT = 4096


class Tokenizer:
    """A spec that can be run. It is immutable, may be used from many threads at once, and pickles."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._encoder = Encoder(spec)

    def __repr__(self) -> str:
        about = self.spec.about
        return f"<Tokenizer {about.name!r}: {about.scheme}, {self.vocab_size:,} tokens, ids of {about.runtime}>"

    def __reduce__(self) -> tuple[type, tuple[Spec]]:
        return Tokenizer, (self.spec,)

    @property
    def name(self) -> str:
        return self.spec.about.name

    @property
    def vocab_size(self) -> int:
        return len(self.spec.vocabulary)

    @property
    def refusal(self) -> str | None:
        """Why `encode` would raise whatever the text, or None."""
        return self._encoder.refusal()

    def encode(
        self,
        text: Text,
        add_special: bool = True,
        parse_special: bool = True,
        *,
        bos: bool | None = None,
        eos: bool | None = None,
        threads: int | None = None,
    ) -> Ids:
        """`add_special` adds what the file asks for, and `bos` and `eos` override it. A long text uses every core."""
        if type(text) is str and len(text) <= _SHORT_TEXT:
            return self._encoder.encode_one(text, parse_special, (add_special, bos, eos))
        return bulk.encode_long(self._encoder, text, parse_special, (add_special, bos, eos), threads)

    def encode_batch(
        self,
        texts: Iterable[Text],
        add_special: bool = True,
        parse_special: bool = True,
        *,
        bos: bool | None = None,
        eos: bool | None = None,
        threads: int | None = None,
    ) -> list[Ids]:
        """One array for each text. By default every core is used."""
        return bulk.encode_batch(self._encoder, texts, parse_special, (add_special, bos, eos), threads)

    def encode_stream(
        self, blocks: Iterable[bytes], add_special: bool = True, parse_special: bool = True
    ) -> Iterator[Ids]:
        """The ids of one text that arrives in blocks, which may end anywhere."""
        return bulk.encode_stream(self._encoder, blocks, parse_special, (add_special, None, None))

    def encode_flat(
        self, texts: Sequence[Text], add_special: bool = True, parse_special: bool = True, *, continued: bool = False
    ) -> tuple[Ids, NDArray[np.int64]]:
        """The ids of all the texts in one array, and where each text's ids end. Runs on the calling thread.

        With `continued`, each text is what follows a `safe_cut`, so it gets no dummy space.
        """
        return self._encoder.encode_flat(texts, parse_special, (add_special, None, None), continued)

    def safe_cut(self, text: Text, earlier: Iterable[Characters] = ()) -> int:
        """A place near the end where the text can be cut without changing an id, whatever follows; or 0.

        `earlier` is whatever lies between the last cut and this text.
        """
        return sum(safe_cuts(self._encoder, text, [len(text)], complete=False, earlier=earlier))

    def encode_pair(self, a: Text, b: Text, add_special: bool = True, parse_special: bool = True) -> Ids:
        return self._pair(a, b, add_special, parse_special)[0]

    def pair_type_ids(self, a: Text, b: Text, add_special: bool = True, parse_special: bool = True) -> Ids:
        """The segment that each id of `encode_pair` belongs to."""
        return self._pair(a, b, add_special, parse_special)[1]

    def trace(
        self,
        text: Text,
        add_special: bool = True,
        parse_special: bool = True,
        *,
        bos: bool | None = None,
        eos: bool | None = None,
        by_word: bool = True,
    ) -> Trace:
        """Every stage of `encode`. Text that no stage splits is cut into words, unless `by_word` is off."""
        from mergescope.pipeline.trace.tracer import trace

        return trace(self._encoder, text, parse_special, (add_special, bos, eos), by_word)

    def decode(self, ids: ArrayLike, skip_special: bool = False) -> str:
        """The text, with no tidying. Bytes that are not UTF-8 become U+FFFD."""
        return self._decoder.decode(ids, skip_special).decode("utf-8", "replace")

    def decode_bytes(self, ids: ArrayLike, skip_special: bool = False) -> bytes:
        return self._decoder.decode(ids, skip_special)

    def decode_batch(self, batch: Iterable[ArrayLike], skip_special: bool = False) -> list[str]:
        return [self.decode(ids, skip_special) for ids in batch]

    def stream_decoder(self, skip_special: bool = False) -> StreamDecoder:
        """Decodes one id at a time with `step`, holding back an incomplete character."""
        return StreamDecoder(self._decoder, skip_special)

    def token_to_id(self, spelling: Text) -> int | None:
        """The id of a token as the file spells it, such as `Ġthe`."""
        return self._spellings.get(
            spelling.encode("utf-8", "surrogateescape") if isinstance(spelling, str) else spelling
        )

    def id_to_token(self, token_id: int) -> str:
        """A token as the file spells it. Bytes that are not UTF-8 are escaped as `surrogateescape` does."""
        return self.spec.vocabulary.spellings[self._decoder.checked([token_id])[0]].decode("utf-8", "surrogateescape")

    def token_bytes(self, token_id: int) -> bytes:
        """The bytes that a token stands for."""
        return self.spec.vocabulary.contents[self._decoder.checked([token_id])[0]]

    def merges(self) -> NDArray[np.int32]:
        """BPE's (left, right, result) rows, best first; worked out from the scores if the file lists none."""
        return self._encoder.merges()

    def replace(self, **settings: Any) -> "Tokenizer":
        """A tokenizer with some fields of the spec replaced. Tables that still apply are shared, so it is cheap."""
        other = Tokenizer(dataclasses.replace(self.spec, **settings))
        other._encoder.share_tables(self._encoder)
        return other

    def configured(
        self, *, bos: bool | None = None, eos: bool | None = None, dummy_space: bool | None = None
    ) -> "Tokenizer":
        """A tokenizer with these switches set. None leaves one as the file has it."""
        changes = settings.switched(self.spec, bos, eos, dummy_space)
        if not changes:
            return self
        switches = {"bos": bos, "eos": eos, "dummy_space": dummy_space}
        given = {name: value for name, value in switches.items() if value is not None}
        about = dataclasses.replace(self.spec.about, overrides={**self.spec.about.overrides, **given})
        return self.replace(about=about, **changes)

    def save(self, path: str | PathLike[str], **options: Any) -> None:
        """Write this tokenizer in the format that the extension, or `to=`, names."""
        from mergescope.analysis.convert import save

        save(self, path, **options)

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self.spec)

    @cached_property
    def _spellings(self) -> Index:
        return Index.of(self.spec.vocabulary.spellings)

    def _pair(self, a: Text, b: Text, add_special: bool, parse_special: bool) -> tuple[Ids, Ids]:
        if not {"A", "B"} <= {part.value for part in settings.pair_template(self.spec.wrap)}:
            raise MergescopeError(f"{self.name}: its template for pairs leaves out a text. Encode them one by one")
        texts = {"A": self.encode(a, False, parse_special), "B": self.encode(b, False, parse_special)}
        parts = [part for part in settings.pair_template(self.spec.wrap) if add_special or part.value in texts]
        runs = [texts[value] if isinstance(value, str) else np.array([value], np.int32) for value, _ in parts]
        return np.concatenate(runs), np.repeat(
            np.array([part.type_id for part in parts], np.int32), list(map(len, runs))
        )

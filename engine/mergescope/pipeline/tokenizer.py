"""The public face of a tokenizer."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from types import EllipsisType

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mergescope.errors import MergescopeError
from mergescope.kernels.tables.index import Index
from mergescope.pipeline import bulk, settings
from mergescope.pipeline.cutting import Characters, safe_cuts
from mergescope.pipeline.decoder import Decoder, StreamDecoder
from mergescope.pipeline.encoder import Encoder, Ids, Text
from mergescope.pipeline.lazy import lazy
from mergescope.pipeline.stream import StreamEncoder
from mergescope.pipeline.trace.result import Trace
from mergescope.pipeline.trace.tracer import trace_text
from mergescope.spec import About, Decoding, Fallback, Model, Refusal, Spec, Special, Step, Vocabulary, Wrap

_SHORT_TEXT = 4096


class Tokenizer:
    """A spec that can be run. It is immutable, may be used from many threads at once, and pickles.

    `mergescope.load` makes one from a file or a name. Anything that a caller can put right raises `MergescopeError`.
    """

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
        """What messages and pages call this tokenizer."""
        return self.spec.about.name

    @property
    def vocab_size(self) -> int:
        """The number of tokens, added ones included. Ids run from 0 to one less than this."""
        return len(self.spec.vocabulary)

    @property
    def refusal(self) -> str | None:
        """Why `encode` would raise whatever the text, or None if the tokenizer can be run."""
        return self._encoder.refusal()

    # Encoding.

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
        """Returns the ids of a text, which is a str or bytes, as an int32 array.

        With `add_special`, the tokens that the file asks for, such as BOS, go around the text. `bos` and `eos` turn
        each side on or off whatever the file says. With `parse_special`, a special token's text, such as `<s>`, becomes
        that token; without it, it is encoded as ordinary text. A long text is spread over `threads`, by default one
        for each core.

            tokenizer.encode("Hello world")  # array([15496, 995], dtype=int32) with GPT-2
        """
        if type(text) is str and len(text) <= _SHORT_TEXT:
            return self._encoder.encode_short(text, parse_special, (add_special, bos, eos))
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
        """Returns one array of ids for each text. The options are those of `encode`."""
        return bulk.encode_batch(self._encoder, texts, parse_special, (add_special, bos, eos), threads)

    def encode_flat(
        self, texts: Sequence[Text], add_special: bool = True, parse_special: bool = True, *, continued: bool = False
    ) -> tuple[Ids, NDArray[np.int64]]:
        """Returns the ids of all the texts in one array, and where each text's ids end. It uses no other thread.

        With `continued`, each text is what follows a `safe_cut`, so it gets no dummy space.
        """
        return bulk.encode_flat(self._encoder, texts, parse_special, (add_special, None, None), continued)

    def encode_stream(
        self, blocks: Iterable[Text], add_special: bool = True, parse_special: bool = True
    ) -> Iterator[Ids]:
        """Yields arrays that add up to the ids of one text, which arrives in blocks that may end anywhere."""
        stream = self.stream_encoder(add_special, parse_special)
        for block in blocks:
            part = stream.feed(block)
            if part.size:
                yield part.ids
        yield stream.finish().ids

    def stream_encoder(
        self, add_special: bool = True, parse_special: bool = True, *, continued: bool = False
    ) -> StreamEncoder:
        """Returns an object that does what `encode_stream` does, for a caller that pushes the blocks to its `feed`.

        With `continued`, the text is what follows a `safe_cut`, so it gets no dummy space and no BOS.
        """
        return StreamEncoder(self._encoder, parse_special, (add_special, None, None), continued)

    def safe_cut(self, text: Text, earlier: Iterable[Characters] = ()) -> int:
        """Returns a place near the end where the text can be cut without changing an id, whatever follows; or 0.

        `earlier` is whatever lies between the last cut and this text.
        """
        return next(safe_cuts(self._encoder, text, [len(text)], complete=False, earlier=earlier), 0)

    def encode_pair(self, a: Text, b: Text, add_special: bool = True, parse_special: bool = True) -> Ids:
        """Returns the ids of two texts as one input, joined as the file says: `[CLS] a [SEP] b [SEP]` for BERT."""
        return self._pair(a, b, add_special, parse_special)[0]

    def pair_type_ids(self, a: Text, b: Text, add_special: bool = True, parse_special: bool = True) -> Ids:
        """Returns the segment, usually 0 or 1, that each id of `encode_pair` belongs to."""
        return self._pair(a, b, add_special, parse_special)[1]

    # Tracing.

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
        """Returns the ids that `encode` gives, with each token's offsets and what every stage did to the text.

        Text that no stage splits is shown cut into words, which changes no id, unless `by_word` is off.

            tokenizer.trace("Hello world").offsets  # array([[0, 5], [5, 11]]) with GPT-2
        """
        return trace_text(self._encoder, text, parse_special, (add_special, bos, eos), by_word)

    def trace_batch(
        self,
        texts: Iterable[Text],
        add_special: bool = True,
        parse_special: bool = True,
        *,
        bos: bool | None = None,
        eos: bool | None = None,
        by_word: bool = True,
    ) -> list[Trace]:
        """Returns one trace for each text. This is the way to get the offsets of many texts."""
        if isinstance(texts, str | bytes):
            raise MergescopeError("trace_batch takes a list of texts. For one text, use trace")
        wrapping = (add_special, bos, eos)
        return [trace_text(self._encoder, text, parse_special, wrapping, by_word) for text in texts]

    # Decoding.

    def decode(self, ids: ArrayLike, skip_special: bool = False) -> str:
        """Returns the text of a list or array of ids. `skip_special` leaves out control and unknown tokens.

        The dummy space is removed, and nothing else is tidied. Bytes that are not UTF-8 become U+FFFD.
        """
        return self._decoder.decode(ids, skip_special).decode("utf-8", "replace")

    def decode_bytes(self, ids: ArrayLike, skip_special: bool = False) -> bytes:
        """Returns the exact bytes of what `decode` gives, whether or not they are UTF-8."""
        return self._decoder.decode(ids, skip_special)

    def decode_batch(self, batch: Iterable[ArrayLike], skip_special: bool = False) -> list[str]:
        """Returns the text of each row of ids, as `decode` gives it."""
        return self._decoder.decode_batch(batch, skip_special)

    def stream_decoder(self, skip_special: bool = False) -> StreamDecoder:
        """Returns an object whose `step` decodes one id at a time, and holds back an incomplete character."""
        return StreamDecoder(self._decoder, skip_special)

    # The vocabulary.

    def token_to_id(self, spelling: Text) -> int | None:
        """Returns the id of a token as the file spells it, such as `Ġthe`, or None if there is no such token."""
        data = spelling.encode("utf-8", "surrogateescape") if isinstance(spelling, str) else spelling
        return self._spellings.get(data)

    def id_to_token(self, token_id: int) -> str:
        """Returns a token as the file spells it. Bytes that are not UTF-8 are escaped as `surrogateescape` does."""
        spelling = self.spec.vocabulary.spellings[self._decoder.checked([token_id])[0]]
        return spelling.decode("utf-8", "surrogateescape")

    def token_bytes(self, token_id: int) -> bytes:
        """Returns the bytes that a token stands for: `b" the"` for `Ġthe`."""
        return self._decoder.content(token_id, skip_special=False)

    def merges(self) -> NDArray[np.int32]:
        """Returns BPE's (left, right, result) rows, best first. If the file lists none, they follow from its scores."""
        return self._encoder.merges()

    # Variants and copies.

    def configured(
        self, *, bos: bool | None = None, eos: bool | None = None, dummy_space: bool | None = None
    ) -> "Tokenizer":
        """Returns a tokenizer with these switches set. None leaves one as the file has it."""
        switches = {"bos": bos, "eos": eos, "dummy_space": dummy_space}
        given = {name: value for name, value in switches.items() if value is not None}
        if not given:
            return self
        changes = settings.switched(self.spec, bos, eos, dummy_space)
        about = dataclasses.replace(self.spec.about, overrides={**self.spec.about.overrides, **given})
        return self.replace(about=about, **changes)

    def replace(
        self,
        *,
        about: About | None = None,
        vocabulary: Vocabulary | None = None,
        model: Model | None = None,
        special: Special | None = None,
        normalize: tuple[Step, ...] | None = None,
        split: tuple[Step, ...] | None = None,
        fallback: Fallback | None = None,
        wrap: Wrap | None = None,
        decoding: Decoding | None = None,
        roles: Mapping[str, int] | None = None,
        refusal: Refusal | EllipsisType | None = ...,
    ) -> "Tokenizer":
        """Returns a tokenizer whose spec has these fields replaced. It is cheap, since tables that apply are shared.

        For example, `tokenizer.replace(normalize=())` is the same tokenizer with no normalizer.
        """
        old = self.spec
        spec = dataclasses.replace(
            old,
            about=old.about if about is None else about,
            vocabulary=old.vocabulary if vocabulary is None else vocabulary,
            model=old.model if model is None else model,
            special=old.special if special is None else special,
            normalize=old.normalize if normalize is None else normalize,
            split=old.split if split is None else split,
            fallback=old.fallback if fallback is None else fallback,
            wrap=old.wrap if wrap is None else wrap,
            decoding=old.decoding if decoding is None else decoding,
            roles=old.roles if roles is None else roles,
            refusal=old.refusal if isinstance(refusal, EllipsisType) else refusal,
        )
        other = Tokenizer(spec)
        other._encoder.share_tables(self._encoder)
        return other

    def save(
        self, path: str | PathLike[str], to: str | None = None, lossy: bool = False, overwrite: bool = False
    ) -> None:
        """Writes this tokenizer to a file, in the format that `to` names, or else the file's extension.

        A copy that would give other ids is refused, unless `lossy` is set. So is a path that exists, unless `overwrite`
        is set. `mergescope convert --help` lists the formats.
        """
        # Converting is built on `diff`, which is built on this class. So it is imported only now.
        from mergescope.analysis.convert import save

        save(self, path, to=to, lossy=lossy, overwrite=overwrite)

    @lazy
    def _decoder(self) -> Decoder:
        return Decoder(self.spec)

    @lazy
    def _spellings(self) -> Index:
        return Index.of(self.spec.vocabulary.spellings)

    def _pair(self, a: Text, b: Text, add_special: bool, parse_special: bool) -> tuple[Ids, Ids]:
        """The ids of a pair, and their segments."""
        if self.spec.wrap.pair_refusal:
            raise MergescopeError(f"{self.name}: {self.spec.wrap.pair_refusal}")
        template = settings.pair_template(self.spec.wrap)
        if not {"A", "B"} <= {part.value for part in template}:
            raise MergescopeError(f"{self.name}: its template for pairs leaves out a text. Encode them one by one")
        texts = {"A": self.encode(a, False, parse_special), "B": self.encode(b, False, parse_special)}
        parts = [part for part in template if add_special or part.value in texts]
        runs = [texts[value] if isinstance(value, str) else np.array([value], np.int32) for value, _ in parts]
        segments = np.array([part.type_id for part in parts], np.int32)
        return np.concatenate(runs), np.repeat(segments, list(map(len, runs)))

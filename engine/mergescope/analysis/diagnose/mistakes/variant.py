"""A way to encode a text, right or wrong, and a mistake as a change to it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer

Stage = Literal["special", "normalize", "split", "merge", "wrap", "decode", "chat"]
TextEdit = Callable[[str], str]
IdEdit = Callable[[list[int]], list[int]]
ChunkEncoder = Callable[[bytes], list[int]]


def as_data(text: str) -> bytes:
    """The inverse of `as_text`. Texts here hold a byte that is not UTF-8 as `surrogateescape` does."""
    return text.encode("utf-8", "surrogateescape")


def _whole(text: str) -> list[str]:
    return [text]


@dataclass(frozen=True)
class Variant:
    """A tokenizer, and the departures from it that no setting of a spec can express, in the order that they apply."""

    tokenizer: Tokenizer
    text_edits: tuple[TextEdit, ...] = ()
    cut_text: Callable[[str], list[str]] = _whole  # Each part is encoded by itself.
    parse_special: bool = True
    encode_chunk: ChunkEncoder | None = None  # Takes the place of the merge stage.
    body_edits: tuple[IdEdit, ...] = ()
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    final_edits: tuple[IdEdit, ...] = ()

    @classmethod
    def right(cls, tokenizer: Tokenizer) -> "Variant":
        """The variant that makes no mistake."""
        return cls(tokenizer, before=tokenizer.spec.wrap.before, after=tokenizer.spec.wrap.after)

    def encode(self, text: str) -> list[int] | None:
        """All the ids of a text, or None if this variant cannot encode it."""
        body = self.body(text)
        return None if body is None else self.wrapped(body)

    def body(self, text: str) -> list[int] | None:
        """The same without BOS, EOS, padding or truncation."""
        for edit_text in self.text_edits:
            text = edit_text(text)
        ids: list[int] = []
        try:
            for part in self.cut_text(text):
                ids += self._encode_part(as_data(part))
        except MergescopeError:
            return None
        for edit in self.body_edits:
            ids = edit(ids)
        return ids

    def wrapped(self, body: list[int]) -> list[int]:
        ids = [*self.before, *body, *self.after]
        for edit in self.final_edits:
            ids = edit(ids)
        return ids

    def with_spec(self, **fields: Any) -> "Variant":
        return replace(self, tokenizer=self.tokenizer.replace(**fields))

    def _encode_part(self, data: bytes) -> list[int]:
        if self.encode_chunk is None:
            return self.tokenizer.encode(data, False, self.parse_special).tolist()
        chunks = self.tokenizer.trace(data, False, self.parse_special, by_word=False).chunks
        ids: list[int] = []
        for chunk, added_token in zip(chunks.texts, chunks.added_tokens.tolist(), strict=True):
            ids += self.encode_chunk(chunk) if added_token < 0 else [added_token]
        return ids


Change = Callable[[Variant], Variant]


@dataclass(frozen=True)
class NamedCause:
    """A mistake, as a report gives it."""

    code: str
    stage: Stage | None  # None for a crash or a hang, whose stage cannot be seen from outside.
    clause: str  # What the program did. It completes "The program ...".
    advice: str  # What to change.


@dataclass(frozen=True, eq=False)
class Mistake:
    cause: NamedCause
    apply: Change = field(repr=False)
    group: str  # Two mistakes of one group exclude each other.
    far_fetched: bool = False  # Tried only if nothing else fits.
    includes: str = ""  # The code of a mistake that comes with this one, and so is not named beside it.


@dataclass(frozen=True)
class MistakeKind:
    """What the mistakes of one code have in common. Calling it makes one of them."""

    code: str
    stage: Stage
    advice: str
    group: str = ""  # By default, the code.

    def __call__(self, clause: str, apply: Change, *, advice: str = "", far_fetched: bool = False) -> Mistake:
        cause = NamedCause(self.code, self.stage, clause, advice or self.advice)
        return Mistake(cause, apply, self.group or self.code, far_fetched)


def setting(**fields: Any) -> Change:
    """The change that replaces some fields of the variant."""
    return lambda variant: replace(variant, **fields)


def setting_spec(**fields: Any) -> Change:
    """The change that replaces some fields of the tokenizer's spec."""
    return lambda variant: variant.with_spec(**fields)


def editing_text(edit: TextEdit) -> Change:
    return lambda variant: replace(variant, text_edits=(*variant.text_edits, edit))


def editing_body(edit: IdEdit) -> Change:
    return lambda variant: replace(variant, body_edits=(*variant.body_edits, edit))


def renumbering(numbers: dict[int, int]) -> Change:
    """The change that gives some tokens other ids."""
    return editing_body(lambda ids: [numbers.get(i, i) for i in ids])


def editing_ids(edit: IdEdit) -> Change:
    return lambda variant: replace(variant, final_edits=(*variant.final_edits, edit))


def editing_steps(edit: Callable[[Any], list[Any]]) -> Change:
    """The change that puts `edit(step)` in the place of each normalizing and splitting step."""

    def apply(variant: Variant) -> Variant:
        spec = variant.tokenizer.spec
        normalize = tuple(new for step in spec.normalize for new in edit(step))
        split = tuple(new for step in spec.split for new in edit(step))
        return variant.with_spec(normalize=normalize, split=split)

    return apply

"""A decoder with a switch for each way in which programs go wrong."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

from mergescope.formats.spelling import METASPACE, unspell
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Kind
from mergescope.strings import Strings

_TIDIED = re.compile(r" ([.?!,]|n't|'(?:m|s|ve|re))")
STRAY_BYTE = re.compile("[\udc80-\udcff]")
_LONGEST_UNFINISHED = 256  # Bytes. A longer run is broken for good, and need not be decoded again.
SKIPPED_KINDS = {
    "nothing": (),
    "special": (Kind.CONTROL, Kind.UNKNOWN),
    "added": (Kind.CONTROL, Kind.UNKNOWN, Kind.USER_DEFINED),
    "bytes": (Kind.BYTE,),
}


class _Spacing(NamedTuple):
    before: bool = False
    after: bool = False
    strips_next: bool = False  # The next token loses its own leading space.
    at_start: bool = False  # Even the first token gets a space before it, as one in a stream does.


_ADDED_TOKEN_SPACES = {
    "right": _Spacing(),
    "space after": _Spacing(after=True),
    "space before": _Spacing(before=True, strips_next=True),
    "space around": _Spacing(before=True, after=True),
    "one space around": _Spacing(before=True, after=True, strips_next=True),
    "space around all": _Spacing(before=True, after=True, at_start=True),
    "lost after": _Spacing(strips_next=True),
}


@dataclass(frozen=True)
class DecodingStyle:
    """One way to decode. The defaults are the right way."""

    offset: int = 0
    skip: Literal["nothing", "special", "added", "bytes", "repeats", "last"] = "nothing"
    spelling: Literal[
        "bytes", "stored", "metaspace", "later metaspace", "spaces only", "but 0xAD", "added unspelled"
    ] = "bytes"
    byte_tokens: Literal["bytes", "names", "latin-1"] = "bytes"
    unknown_text: bytes | None = None
    most_bytes: int | None = None  # Nothing is printed for a longer token.
    highest_id: int | None = None  # Nothing is printed for a higher one.
    by_token: str | None = None  # The `errors` with which each token is decoded by itself.
    by_length: str | None = None  # The `errors` of a stream that sends whatever its whole text has grown by.
    by_byte_runs: bool = False  # The same stream over `tokenizers`, which spoils a whole run of byte tokens.
    first_space: Literal["right", "kept", "lost", "each lost"] = "right"
    taken_for_bos: int | None = None  # The token after this one loses its leading space.
    beside_added: str = "right"  # A key of `_ADDED_TOKEN_SPACES`.
    separator: bytes = b""
    charset: str = "utf-8"
    replacing: tuple[str, str] = ("", "")  # A pattern, and what takes its place in the finished text.
    tidy: bool = False
    strip: bool = False
    ending: str = ""

    def decode(self, tokenizer: Tokenizer, ids: Sequence[int]) -> str:
        text = self.separator.join(self.parts(tokenizer, ids)).decode(self.charset, "replace")
        if tokenizer.spec.decoding.strip_last_space:
            text = text.removesuffix(" ")
        if pattern := self.replacing[0]:
            text = re.sub(pattern, self.replacing[1], text)
        if self.tidy:
            text = _TIDIED.sub(r"\1", text.replace(" ' ", "'"))
        return (text.strip() if self.strip else text) + self.ending

    def parts(self, tokenizer: Tokenizer, ids: Sequence[int]) -> list[bytes]:
        """What is printed for each id that is not skipped."""
        ids = self._kept(tokenizer, [(i + self.offset) % tokenizer.vocab_size for i in ids])
        part_of = {i: self._part(tokenizer, i) for i in set(ids)}
        if self.by_token:
            texts = {i: part.decode("utf-8", self.by_token) for i, part in part_of.items()}
            part_of = {i: STRAY_BYTE.sub("\ufffd", text).encode() for i, text in texts.items()}
        parts = [part_of[i] for i in ids]
        if self.by_length:
            parts = list(_growth(parts, self.by_length))
        if self.by_byte_runs:
            is_byte = tokenizer.spec.vocabulary.kinds[ids] == Kind.BYTE
            parts = list(_growth_of_byte_runs(parts, is_byte.tolist()))
        self._strip_spaces(tokenizer, ids, parts)
        if self.beside_added != "right":
            self._space_added_tokens(tokenizer, ids, parts)
        return parts

    def _kept(self, tokenizer: Tokenizer, ids: list[int]) -> list[int]:
        if self.skip == "repeats":
            return [i for i, _ in groupby(ids)]
        if self.skip == "last":
            return ids[:-1]
        kinds = tokenizer.spec.vocabulary.kinds
        return [i for i in ids if kinds[i] not in SKIPPED_KINDS[self.skip]]

    def _part(self, tokenizer: Tokenizer, token_id: int) -> bytes:
        vocabulary = tokenizer.spec.vocabulary
        stored = vocabulary.spellings[token_id]
        content = vocabulary.contents[token_id]
        kind = vocabulary.kinds[token_id]
        if self.most_bytes and len(content) > self.most_bytes:
            return b""
        if self.highest_id is not None and token_id > self.highest_id:
            return b""
        if kind == Kind.BYTE:
            return {"bytes": content, "names": stored, "latin-1": content.decode("latin-1").encode()}[self.byte_tokens]
        if self.unknown_text is not None and token_id == tokenizer.spec.roles.get("unk"):
            return self.unknown_text
        match self.spelling:
            case "stored":
                return stored
            case "metaspace":
                return stored.replace(b" ", METASPACE.encode())
            case "later metaspace":
                return stored.replace(b" ", METASPACE.encode()).replace(METASPACE.encode(), b" ", 1)
            case "spaces only":
                return stored.replace("Ġ".encode(), b" ").replace("Ċ".encode(), b"\n")
            case "but 0xAD" if "Ń".encode() in stored:
                return content.replace(b"\xad", "Ń".encode())
            case "added unspelled" if kind in SKIPPED_KINDS["added"]:
                return unspell(Strings.of([stored]))[0] or content
        return content

    def _strip_spaces(self, tokenizer: Tokenizer, ids: Sequence[int], parts: list[bytes]) -> None:
        spec = tokenizer.spec
        leading = {*spec.wrap.before, spec.roles.get("bos"), spec.roles.get("cls")}
        places = [at for at, token in enumerate(ids) if token not in leading]
        for at in range(1, len(ids)):
            if ids[at - 1] == self.taken_for_bos:
                parts[at] = parts[at].removeprefix(b" ")
        if self.first_space == "kept" or (self.first_space == "right" and not spec.decoding.strip_first_space):
            return
        for at in places if self.first_space == "each lost" else places[:1]:
            if parts[at] != self.unknown_text:
                parts[at] = parts[at].removeprefix(b" ")

    def _space_added_tokens(self, tokenizer: Tokenizer, ids: Sequence[int], parts: list[bytes]) -> None:
        kinds = tokenizer.spec.vocabulary.kinds
        is_added = [kinds[i] in SKIPPED_KINDS["added"] for i in ids]
        spacing = _ADDED_TOKEN_SPACES[self.beside_added]
        for at in range(1, len(ids)):
            if is_added[at - 1] and spacing.strips_next:
                parts[at] = parts[at].removeprefix(b" ")
            if (is_added[at - 1] and spacing.after) or (is_added[at] and spacing.before):
                parts[at] = b" " + parts[at]
        if spacing.at_start and any(is_added[:1]):
            parts[0] = b" " + parts[0]


def _growth(parts: list[bytes], errors: str) -> Iterator[bytes]:
    """For each part, the characters past those already sent. A U+FFFD that was sent early takes another's place."""
    unfinished = b""
    sent = 0
    for part in parts:
        unfinished += part
        text = STRAY_BYTE.sub("\ufffd", unfinished.decode("utf-8", errors))
        yield text[sent:].encode()
        sent = max(sent, len(text))
        if not text.endswith("\ufffd") or len(unfinished) > _LONGEST_UNFINISHED:
            unfinished = b""
            sent -= len(text)


def _growth_of_byte_runs(parts: list[bytes], is_byte: list[bool]) -> Iterator[bytes]:
    """While a run of byte tokens ends inside a character, all its bytes are U+FFFD, even those of whole characters."""
    run = b""
    sent = 0
    for part, is_in_run in zip(parts, is_byte, strict=True):
        if not is_in_run or len(run) > _LONGEST_UNFINISHED:
            run = b""
            sent = 0
            yield part
            continue
        run += part
        text = run.decode(errors="ignore")
        if text.encode() != run:
            text = "\ufffd" * len(run)
        yield text[sent:].encode()
        sent = len(text)

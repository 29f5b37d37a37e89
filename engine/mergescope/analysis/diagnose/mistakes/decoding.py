"""Mistakes in turning ids back into text."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Literal

from mergescope.analysis.diagnose.mistakes.variant import NamedCause
from mergescope.formats.spelling import METASPACE
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Kind

_TIDIED = re.compile(r" ([.?!,]|n't|'(?:m|s|ve|re))")
_MOST_AT_ONCE = 3
_LONG_IDS = 10_000  # For more ids, mistakes are tried only one at a time.


@dataclass(frozen=True)
class DecodingStyle:
    """One way to decode. The defaults are the right way."""

    spelling: Literal["bytes", "stored", "metaspace", "spaces only"] = "bytes"
    byte_names: bool = False
    by_token: str | None = None  # The `errors` with which each token is decoded by itself.
    charset: str = "utf-8"
    first_space: Literal["right", "kept", "lost", "each lost"] = "right"
    separator: bytes = b""
    skip_special: bool = False
    tidy: bool = False
    strip: bool = False
    ending: str = ""

    def decode(self, tokenizer: Tokenizer, ids: Sequence[int]) -> str:
        kinds = tokenizer.spec.vocabulary.kinds
        if self.skip_special:
            ids = [i for i in ids if kinds[i] not in (Kind.CONTROL, Kind.UNKNOWN)]
        part_of = {i: self._part(tokenizer, i) for i in set(ids)}
        if self.by_token:
            part_of = {i: part.decode("utf-8", self.by_token).encode() for i, part in part_of.items()}
        parts = [part_of[i] for i in ids]
        self._strip_spaces(tokenizer, ids, parts)
        text = self.separator.join(parts).decode(self.charset, "replace")
        if tokenizer.spec.decoding.strip_last_space:
            text = text.removesuffix(" ")
        if self.tidy:
            text = _TIDIED.sub(r"\1", text.replace(" ' ", "'"))
        return (text.strip() if self.strip else text) + self.ending

    def _part(self, tokenizer: Tokenizer, token_id: int) -> bytes:
        vocabulary = tokenizer.spec.vocabulary
        stored = vocabulary.spellings[token_id]
        content = vocabulary.contents[token_id]
        if vocabulary.kinds[token_id] == Kind.BYTE:
            return stored if self.byte_names else content
        match self.spelling:
            case "stored":
                return stored
            case "metaspace":
                return stored.replace(b" ", METASPACE.encode())
            case "spaces only":
                return stored.replace("Ġ".encode(), b" ").replace("Ċ".encode(), b"\n")
        return content

    def _strip_spaces(self, tokenizer: Tokenizer, ids: Sequence[int], parts: list[bytes]) -> None:
        spec = tokenizer.spec
        leading = {*spec.wrap.before, spec.roles.get("bos"), spec.roles.get("cls")}
        places = [at for at, token in enumerate(ids) if token not in leading]
        if self.first_space == "kept" or (self.first_space == "right" and not spec.decoding.strip_first_space):
            return
        for at in places if self.first_space == "each lost" else places[:1]:
            parts[at] = parts[at].removeprefix(b" ")


def _mistakes() -> Iterator[tuple[NamedCause, dict[str, Any]]]:
    """Each mistake with the fields of `DecodingStyle` that it changes, the commonest first."""

    def kind(code: str, advice: str) -> Callable[[str], NamedCause]:
        return lambda clause: NamedCause(code, "decode", clause, advice)

    by_token = kind("token-by-token", "Join the bytes of the tokens first, and hold back an incomplete character.")
    yield by_token("decoded each token by itself, which breaks a character that spans two"), {"by_token": "replace"}
    yield by_token("decoded each token by itself, and dropped the parts of characters"), {"by_token": "ignore"}
    by_name = kind("byte-names", "Turn each `<0xNN>` token into that one byte.")
    yield by_name("printed byte tokens by name, such as `<0x0A>`"), {"byte_names": True}
    marks = kind("marks-left-in", "Map each token's spelling back to bytes: `▁` is a space, and so is GPT-2's `Ġ`.")
    yield marks("printed tokens as the file spells them, with marks such as `Ġ`, `▁` or `##`"), {"spelling": "stored"}
    yield marks("left `▁` in the text"), {"spelling": "metaspace"}
    yield marks("turned `Ġ` and `Ċ` back, but not the rest of GPT-2's alphabet"), {"spelling": "spaces only"}
    added = kind("added-space", "Join the tokens with nothing between, and drop the dummy space at the start.")
    yield added("kept the dummy space at the start"), {"first_space": "kept"}
    yield added("put a space between the tokens"), {"separator": b" "}
    newline = kind("added-space", "The newline probably comes from printing, and not from decoding.")
    yield newline("put a newline at the end"), {"ending": "\n"}
    lost = kind("lost-space", "Drop one leading space of the whole text, and only if the tokenizer adds one.")
    yield lost("dropped the space at the start"), {"first_space": "lost"}
    yield (
        lost("dropped the space at the start of every token, as when each is decoded alone"),
        {"first_space": "each lost"},
    )
    yield lost("trimmed the text"), {"strip": True}
    tidied = kind("tidied-punctuation", "Turn `clean_up_tokenization_spaces` off.")
    yield tidied("removed the spaces before punctuation and contractions"), {"tidy": True}
    skipped = kind("special-skipped", "Pass `skip_special_tokens=False` to see them.")
    yield skipped("left out the special tokens"), {"skip_special": True}
    charset = kind("text-encoding", "Read the joined bytes as UTF-8. The fault may be the terminal's.")
    yield charset("showed the UTF-8 bytes as Latin-1"), {"charset": "latin-1"}
    yield charset("showed the UTF-8 bytes as Windows-1252"), {"charset": "cp1252"}


def decoding_accounts(
    tokenizer: Tokenizer, examples: Sequence[tuple[Sequence[int], str]]
) -> list[tuple[tuple[NamedCause, ...], DecodingStyle]]:
    """The smallest sets of mistakes that turn each example's ids into its text, with the style that each set makes."""
    is_long = sum(len(ids) for ids, _ in examples) > _LONG_IDS
    for count in range(1, (1 if is_long else _MOST_AT_ONCE) + 1):
        found = []
        for chosen in combinations(_mistakes(), count):
            fields = {name: value for _, changes in chosen for name, value in changes.items()}
            style = replace(DecodingStyle(), **fields)
            if len(fields) == count and all(style.decode(tokenizer, ids) == text for ids, text in examples):
                found.append((tuple(cause for cause, _ in chosen), style))
        if found:
            return found
    return []

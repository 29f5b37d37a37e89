"""Decoders, resolved once into what each token stands for."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mergescope.formats import spelling
from mergescope.formats.huggingface.parts.refusals import Inexact
from mergescope.formats.huggingface.parts.steps import pattern_of, prepend_scheme, type_of
from mergescope.formats.json_nodes import Node
from mergescope.kernels.tables.index import Index, joined, replace_all
from mergescope.spec import ByteAlphabet, Decoding, Pattern, Prepend, Replace, Split, Step
from mergescope.strings import Strings

_MOST_GROWTH = 16  # How many times longer the replacements may make a token.
_MOST_STRIPPED = 16  # How many characters may be stripped from each end of a token.
# The oldest files leave out some types. Those decoders are known by their fields.
_FIELDS_BY_TYPE = {
    "BPEDecoder": ("suffix",),
    "WordPiece": ("prefix", "cleanup"),
    "CTC": ("pad_token", "word_delimiter_token"),
    "Replace": ("pattern", "content"),
    "Strip": ("content", "start", "stop"),
}


class DecoderChain:
    """A file's decoder, as a list of `changes` that turn each token's spelling into the bytes that it stands for."""

    def __init__(self, node: Node | None = None) -> None:
        self.changes: list[Callable[[Strings], Strings]] = []
        self.decoding = Decoding()  # The part of decoding that applies to the whole text, and not to each token.
        self._growth = 1.0
        self._fused = False  # The tokens have been joined, so that a later decoder sees one text.
        if node:
            self._read(node)

    def contents(self, spellings: Strings, *, plain: bool = False) -> Strings:
        """Return what each spelling decodes to. Set `plain` for added tokens, which never use GPT-2's alphabet."""
        for change in self.changes:
            if not (plain and change is unspelled):
                spellings = change(spellings)
        return spellings

    def _read(self, node: Node) -> None:
        match decoder_type(node):
            case "Sequence":
                for item in node["decoders"].items():
                    self._read(item)
            case "ByteLevel":
                self.changes.append(unspelled)
                self._fused = True
            case "Fuse":
                self._fused = True
            case "ByteFallback":
                self.changes.append(_with_bytes)
            case "Replace":
                pattern = pattern_of(node["pattern"])
                if pattern.syntax != "literal":
                    raise Inexact("has a decoder that replaces a regular expression")
                self._replace(pattern.source, node["content"].get(str))
            case "Metaspace":
                self._replace(node["replacement"].character(), " ")
                self.decoding = replace(self.decoding, strip_first_space=prepend_scheme(node) != "never")
            case "WordPiece":
                self.changes.append(partial(_as_words, node["prefix"].get(str).encode()))
                self.decoding = replace(self.decoding, strip_first_space=True)
                self.decoding = replace(self.decoding, clean_spaces=node["cleanup"].get(bool, True))
            case "BPEDecoder":
                self._replace(node["suffix"].get(str), " ")
                self.decoding = replace(self.decoding, strip_last_space=True)
            case "CTC":
                # CTC drops repeated tokens when it reads a model's frames. Here they stay, as text has double letters.
                if node["cleanup"].get(bool, True):
                    self._replace(node["word_delimiter_token"].get(str), " ")
            case "Strip":
                self._strip(node["content"].character(), node["start"].number(), node["stop"].number())
            case _:
                raise Inexact.unknown("decoder", node)

    def _replace(self, old: str, new: str) -> None:
        if old:
            self._growth *= max(1, len(new.encode()) / len(old.encode()))
            if self._growth > _MOST_GROWTH:
                raise Inexact(f"has a decoder that could make a token more than {_MOST_GROWTH} times longer")
            self.changes.append(partial(replace_all, old=old.encode(), new=new.encode()))

    def _strip(self, character: str, start: int, stop: int) -> None:
        if not self._fused and max(start, stop) <= _MOST_STRIPPED:
            self.changes.append(partial(_stripped, character.encode(), start, stop))
        elif self._fused and character == " " and max(start, stop) <= 1:
            if start:
                self.decoding = replace(self.decoding, strip_first_space=True)
            if stop:
                self.decoding = replace(self.decoding, strip_last_space=True)
        else:
            raise Inexact("has a decoder that strips more than a space from the text")


def decoder_type(node: Node) -> str:
    return type_of(node, _FIELDS_BY_TYPE)


def implied_decoder(model: Node, steps: tuple[Step, ...]) -> Node:
    """The decoder that undoes a pipeline, for a file that has none."""
    decoders = list(_undoing(model, steps))
    if not decoders and any(isinstance(step, Split) and step.behavior == "removed" for step in steps):
        # Like `tokenizers`, put a space between all tokens. The prefix is NUL so that no ordinary token has it.
        decoders = [{"type": "WordPiece", "prefix": "\0", "cleanup": False}]
    return Node(model.file, {"type": "Sequence", "decoders": decoders})


def unspelled(spellings: Strings) -> Strings:
    """Return spellings as bytes: `Ġthe` -> ` the`. One with a character outside GPT-2's alphabet stays as it is."""
    contents = spelling.unspell(spellings)
    return spelling.where(contents.lengths == 0, spellings, contents)


def _undoing(model: Node, steps: tuple[Step, ...]) -> Iterator[dict[str, Any]]:
    """Yield the decoders that undo the model's affixes and the steps, written as a tokenizer.json would have them."""
    if prefix := model["continuing_subword_prefix"].get(str, ""):
        yield {"type": "WordPiece", "prefix": prefix, "cleanup": False}
    if model["byte_fallback"].get(bool, False):
        yield {"type": "ByteFallback"}
    for step in reversed(steps):
        match step:
            case ByteAlphabet():
                yield {"type": "ByteLevel"}
            case Prepend(spelling.METASPACE) | Replace(Pattern(" "), spelling.METASPACE):
                prepends = any(isinstance(other, Prepend) for other in steps)
                yield {"type": "Metaspace", "replacement": spelling.METASPACE, "add_prefix_space": prepends}
    if suffix := model["end_of_word_suffix"].get(str, ""):
        yield {"type": "BPEDecoder", "suffix": suffix}


def _with_bytes(spellings: Strings) -> Strings:
    """`<0x41>` -> `A`. The hex digits may be in either case."""
    right_length = np.flatnonzero(spellings.lengths == len("<0x41>"))
    candidates = right_length[spellings.data[spellings.starts[right_length]] == ord("<")]
    names = Strings.of(text[:3] + text[3:].upper() for text in spellings.take(candidates))
    byte_values = Index.of(spelling.BYTE_NAMES).find(names)
    is_byte = byte_values >= 0
    return spellings.replaced(candidates[is_byte], spelling.SINGLE_BYTES.take(byte_values[is_byte]))


def _holds(strings: Strings, text: bytes, places: np.ndarray) -> np.ndarray:
    """For each string, whether `text` is at its entry of `places`, which is an offset into `strings.data`."""
    found = np.flatnonzero(strings.lengths >= len(text))
    for offset, byte in enumerate(text):
        found = found[strings.data[places[found] + offset] == byte]
    return np.bincount(found, minlength=len(strings)).astype(bool)


def _as_words(prefix: bytes, spellings: Strings) -> Strings:
    """`the` -> ` the`, and `##ing` -> `ing`."""
    continues = _holds(spellings, prefix, spellings.starts)
    starts_word = ~continues & (spellings.lengths > 0)
    spaces = Strings.of([b"", b" "]).take(np.where(starts_word, 1, 0))
    starts = np.where(continues, spellings.starts + len(prefix), spellings.starts)
    return joined(spaces, Strings(spellings.data, starts, spellings.ends))


def _stripped(character: bytes, start: int, stop: int, strings: Strings) -> Strings:
    """Remove up to `start` copies of a character from the start of each string, and up to `stop` from its end."""
    for _ in range(start):
        found = _holds(strings, character, strings.starts)
        if not found.any():
            break
        starts = np.where(found, strings.starts + len(character), strings.starts)
        strings = Strings(strings.data, starts, strings.ends)
    for _ in range(stop):
        found = _holds(strings, character, strings.ends - len(character))
        if not found.any():
            break
        ends = np.where(found, strings.ends - len(character), strings.ends)
        strings = Strings(strings.data, strings.starts, ends)
    return strings

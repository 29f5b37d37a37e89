"""What the `tokenizers` library prints for some tokens, by running a file's decoder as it is written.

`decoders` resolves the same steps once for the whole vocabulary, which is fast, and it makes up for a missing one.
This is slow and makes up for nothing, so it shows what a change to a decoder does.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from mergescope.formats.huggingface.parts.decoders import decoder_type, unspelled
from mergescope.formats.huggingface.parts.refusals import Inexact
from mergescope.formats.huggingface.parts.steps import pattern_of, prepend_scheme
from mergescope.formats.json_nodes import Node
from mergescope.strings import Strings

# Tidying drops the spaces at either end of each of these, in this order.
TIDIED = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")

_BYTE_NAME = re.compile(r"<0x[0-9a-fA-F]{2}>")
_LONGEST_TEXT = 1 << 20  # Each Replace may multiply the length.


def printed(decoder: Node, tokens: list[str]) -> str:
    """Return the text for tokens as they are spelled: `["▁Hi", "!"]` -> `Hi!`. Raises `Inexact` for an unknown step."""
    return "".join(_run(decoder, tokens))


def _run(step: Node, tokens: list[str]) -> list[str]:
    match decoder_type(step):
        case "Sequence":
            for member in step["decoders"].items():
                tokens = _run(member, tokens)
            return tokens
        case "ByteLevel":
            data = b"".join(unspelled(Strings.of(token.encode() for token in tokens)))
            return [data.decode(errors="replace")]
        case "Fuse":
            return ["".join(tokens)]
        case "ByteFallback":
            return list(_with_bytes(tokens))
        case "Replace":
            return _replaced(step, tokens)
        case "Metaspace":
            mark = step["replacement"].character()
            in_first = " " if prepend_scheme(step) == "never" else ""
            return [token.replace(mark, " " if place else in_first) for place, token in enumerate(tokens)]
        case "WordPiece":
            prefix = step["prefix"].get(str)
            later = [token.removeprefix(prefix) if token.startswith(prefix) else f" {token}" for token in tokens[1:]]
            words = tokens[:1] + later
            return list(map(_tidied, words)) if step["cleanup"].get(bool, True) else words
        case "BPEDecoder":
            suffix = step["suffix"].get(str)
            last = [token.replace(suffix, "") for token in tokens[-1:]]
            return [token.replace(suffix, " ") for token in tokens[:-1]] + last
        case "CTC":
            letters = [token.replace(step["pad_token"].get(str), "") for token, _ in groupby(tokens)]
            if step["cleanup"].get(bool, True):
                letters = [_tidied(each).replace(step["word_delimiter_token"].get(str), " ") for each in letters]
            return list(filter(None, letters))
        case "Strip":
            mark = re.escape(step["content"].character())
            ends = re.compile(rf"\A{mark}{{,{step['start'].number()}}}|{mark}{{,{step['stop'].number()}}}\Z")
            return [ends.sub("", token) for token in tokens]
    raise Inexact.unknown("decoder", step)


def _replaced(step: Node, tokens: list[str]) -> list[str]:
    pattern = pattern_of(step["pattern"])
    content = step["content"].get(str)
    if pattern.syntax != "literal":
        raise Inexact("has a decoder that replaces a regular expression")
    if sum(token.count(pattern.source) for token in tokens) * len(content) > _LONGEST_TEXT:
        raise Inexact("has a decoder that makes a text far longer")
    return [token.replace(pattern.source, content) for token in tokens]


def _with_bytes(tokens: list[str]) -> Iterator[str]:
    """A run of byte tokens becomes one text. If it is not valid UTF-8, each of its bytes becomes U+FFFD."""
    for are_bytes, run in groupby(tokens, lambda token: bool(_BYTE_NAME.fullmatch(token))):
        if not are_bytes:
            yield from run
            continue
        data = bytes(int(token[3:5], 16) for token in run)
        try:
            yield data.decode()
        except UnicodeDecodeError:
            yield from "\ufffd" * len(data)


def _tidied(token: str) -> str:
    for rule in TIDIED:
        token = token.replace(rule, rule.strip())
    return token.replace(" do not", " don't")

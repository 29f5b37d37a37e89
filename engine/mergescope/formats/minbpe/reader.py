"""minbpe's .model: a version line, the split pattern, the special tokens, and then two ids for each merge.

Byte `b` is id `b`, and the merge on line `n` of the list makes id 256 + `n`.
"""

from collections.abc import Mapping

import numpy as np
import regex

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.formats.added_tokens import with_added
from mergescope.formats.files import File, check_limit, damaged, path_of, read_text, title_of, truncated
from mergescope.spec import About, AddedToken, Bpe, Kind, Pattern, Refusal, Spec, Special, Split, Vocabulary
from mergescope.strings import Strings

VERSION_LINE = "minbpe v1"

_Line = tuple[int, str]  # Its number in the file, and its text.


def read(file: File, beside: Mapping[str, File]) -> Spec:
    lines = regex.split("\r\n|\r|\n", read_text(file).lstrip())
    if lines[0].strip().lower() != VERSION_LINE:
        raise MergescopeError(f"{file.name} is a minbpe model of a version other than v1, the only one that is known.")
    # The pattern's line is empty if the text is not split. Later empty lines mean nothing.
    pattern = "".join(lines[1:2]).rstrip()
    rest = [(number, line) for number, line in enumerate(lines[2:], start=3) if line.strip()]
    if not rest:
        raise truncated(file, "its settings")
    (special_count,) = _numbers(file, rest[0], 1, "the number of special tokens")
    if len(rest) <= special_count:
        raise truncated(file, "its special tokens")
    special = [_special_token(file, line) for line in rest[1 : 1 + special_count]]
    tokens, merges = _merges(file, rest[1 + special_count :])

    if taken := [token.id for token in special if token.id < len(tokens)]:
        raise damaged(file, f"a special token has the id {taken[0]}, which is a byte's or a merge's")
    vocabulary = Vocabulary(tokens, tokens, tokens, np.full(len(tokens), Kind.NORMAL, np.uint8))
    return Spec(
        About(title_of(file), "minbpe", "minbpe", "Byte-level BPE", (file.name,), path_of(file)),
        with_added(vocabulary, special),
        Bpe(merges, "byte", repeated_pair="last"),
        Special(tuple(special)),
        # minbpe keeps only what its pattern matches.
        split=(Split(Pattern(pattern, "python", "17.0"), "removed", invert=True),) if pattern else (),
        refusal=_pattern_refusal(file, pattern),
    )


def _numbers(file: File, line: _Line, count: int, meaning: str) -> list[int]:
    number, text = line
    fields = text.split()
    if len(fields) != count or not all(field.isdecimal() and len(field) < 10 for field in fields):
        raise damaged(file, f"line {number:,} is not {meaning}")
    return list(map(int, fields))


def _special_token(file: File, line: _Line) -> AddedToken:
    number, text = line
    *name, token_id = text.strip().rsplit(maxsplit=1)
    (value,) = _numbers(file, (number, token_id if name else ""), 1, "a special token and its id")
    check_limit(file, "tokens", value + 1, limits.MAX_TOKENS)
    return AddedToken(value, name[0].encode())


def _merges(file: File, lines: list[_Line]) -> tuple[Strings, np.ndarray]:
    """Every token's bytes, and a row of (left, right, result) for each merge."""
    check_limit(file, "merges", len(lines), limits.MAX_MERGES)
    tokens = [bytes([byte]) for byte in range(256)]
    rows = []
    size = 0
    for line in lines:
        left, right = _numbers(file, line, 2, "two ids with a space between")
        if max(left, right) >= len(tokens):
            raise damaged(file, f"line {line[0]:,} uses the id {max(left, right)}, which no earlier line makes")
        rows.append((left, right, len(tokens)))
        tokens.append(tokens[left] + tokens[right])
        # Each line can double a token's length, so a few lines could fill the memory.
        size += len(tokens[-1])
        check_limit(file, "bytes in one token", len(tokens[-1]), limits.MAX_TOKEN_BYTES)
        check_limit(file, "bytes in its tokens", size, limits.MAX_FILE_BYTES)
    return Strings.of(tokens), np.array(rows, np.int32).reshape(-1, 3)


def _pattern_refusal(file: File, pattern: str) -> Refusal | None:
    check_limit(file, "characters in its pattern", len(pattern), limits.MAX_PATTERN_CHARS)
    # With a capturing group, minbpe's `findall` gives the group and not the match.
    without_escapes_and_classes = regex.sub(r"\\.|\[(?:\\.|[^\]\\])*+\]", "_", pattern)
    if regex.search(r"\((?!\?)|\(\?P?<\w", without_escapes_and_classes):
        return Refusal(f"{file.name} cannot be run. Its pattern has a capturing group. Write (?:...) for (...).")
    return None

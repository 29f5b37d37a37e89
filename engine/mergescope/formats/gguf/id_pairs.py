"""Id-pair BPE, the GGUF model `bpe`: tokens are raw bytes, and merge `r` joins two ids into id 260 + `r`."""

import re
from dataclasses import replace

import numpy as np

from mergescope.formats.gguf.keys import Keys
from mergescope.kernels.tables.index import joined, packed
from mergescope.spec import About, AddedToken, Bpe, Kind, Pattern, Spec, Special, Split, Vocabulary
from mergescope.strings import SINGLE_BYTES, Strings

SPECIAL_COUNT = 4
FIRST_MERGE = SPECIAL_COUNT + 256

# ASCII letters, the apostrophe and all that is not ASCII. Written as a negation, it takes in invalid UTF-8 too.
_LETTER = r"[^\x00-&(-@\[-`{-\x7F]"
PATTERN = rf" ?{_LETTER}+|[0-9]|(?:[\t-\r]| (?!{_LETTER}))+|[\x00-\x08\x0E-\x1F!-&(-/:-@\[-`{{-\x7F]+"


def id_pair_bpe(about: About, keys: Keys, tokens: Strings, merges: Strings) -> Spec:
    kinds = np.full(len(tokens), Kind.NORMAL, np.uint8)
    kinds[:SPECIAL_COUNT] = Kind.CONTROL
    kinds[0] = Kind.UNKNOWN
    rows = np.empty((0, 3), np.int32)
    if list(tokens.take(slice(SPECIAL_COUNT, FIRST_MERGE))) != list(SINGLE_BYTES):
        keys.cannot_run(f"Its tokens {SPECIAL_COUNT} to {FIRST_MERGE - 1} are not the 256 bytes in order.")
    elif FIRST_MERGE + len(merges) != len(tokens):
        reason = f"It has {len(merges):,} merges, where its tokens need {len(tokens) - FIRST_MERGE:,}."
        keys.block(reason, "merges-missing")
    else:
        rows = _merge_rows(merges)
        if not _consistent(rows, tokens):
            keys.cannot_run("Its merges are not pairs of earlier ids that spell its tokens.")
            rows = rows[:0]
    specials = range(1, min(SPECIAL_COUNT, len(tokens)))
    return Spec(
        replace(about, scheme="Id-pair byte BPE", runtime="ember.cpp", stop_ids=tuple(specials[:1])),
        Vocabulary(tokens, tokens.blanked(kinds != Kind.NORMAL), tokens, kinds),
        Bpe(rows, "byte"),
        Special(tuple(AddedToken(token, tokens[token]) for token in specials if tokens[token])),
        split=(Split(Pattern(PATTERN)),),
        roles={"unk": 0, "eos": 1} if len(tokens) > 1 else {"unk": 0},
    )


def _merge_rows(merges: Strings) -> np.ndarray:
    """(left, right, result) for each merge. One that is not two numbers gets the ids 0 and 0, which are not valid."""
    rows = []
    for result, merge in enumerate(merges, start=FIRST_MERGE):
        pair = re.fullmatch(rb"(\d{1,9}) (\d{1,9})", merge)
        rows.append((int(pair[1]), int(pair[2]), result) if pair else (0, 0, result))
    return np.array(rows, np.int32).reshape(-1, 3)


def _consistent(rows: np.ndarray, tokens: Strings) -> bool:
    """Whether each merge joins two earlier, ordinary tokens, and its result spells the two."""
    if ((rows[:, :2] < SPECIAL_COUNT) | (rows[:, :2] >= rows[:, 2:])).any():
        return False
    left, right, made = (tokens.take(column) for column in rows.T)
    lengths_agree = np.array_equal(left.lengths + right.lengths, made.lengths)
    return lengths_agree and np.array_equal(joined(left, right).data, packed(made).data)

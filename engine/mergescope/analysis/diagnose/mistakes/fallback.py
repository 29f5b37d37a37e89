"""Mistakes with text that has no token: byte fallback, and the unknown token."""

from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from mergescope.analysis.diagnose.mistakes.chunk_encoders import Cutters
from mergescope.analysis.diagnose.mistakes.merging import WRONG_IDS
from mergescope.analysis.diagnose.mistakes.variant import (
    Change,
    ChunkEncoder,
    Mistake,
    MistakeKind,
    Variant,
    as_data,
    editing_body,
    editing_text,
    renumbering,
    setting,
    setting_spec,
)
from mergescope.analysis.inputs import as_text
from mergescope.formats.spelling import METASPACE
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.json import SURROGATE
from mergescope.spec import Bpe, Spec, Unigram
from mergescope.unicode.database import BYTE_ALPHABET

_BYTES = MistakeKind(
    "byte-fallback",
    "merge",
    "For a character that has no token, give the token `<0xNN>` of each of its UTF-8 bytes, in order.",
    "fallback",
)
_UNKNOWN = MistakeKind("unknown-token", "merge", "Give the unknown token where the reference does.", "fallback")
_ALPHABET = MistakeKind(
    "byte-alphabet",
    "normalize",
    "Spell the text's UTF-8 bytes in GPT-2's alphabet, once, before looking tokens up. Some versions of transformers "
    "skip this if `tokenizer_class` names a Llama class.",
)


def fallback_mistakes(spec: Spec) -> Iterator[Mistake]:
    fallback = spec.fallback
    if fallback.byte_ids and max(fallback.byte_ids) >= 0:
        unknown_id = spec.roles.get("unk", 0) if fallback.unknown_id is None else fallback.unknown_id
        yield from _byte_mistakes(fallback.byte_ids, unknown_id)
        yield from _bytes_for_characters(spec, fallback.byte_ids)
    elif fallback.unknown_id is not None:
        yield from _unknown_mistakes(spec, fallback.unknown_id)


def grapheme_mistakes(tokenizer: Tokenizer) -> Iterator[Mistake]:
    """BPE's own form of this is among the mistakes in merging."""
    spec = tokenizer.spec
    if isinstance(spec.model, Bpe):
        return
    cutters = Cutters(tokenizer)
    outcomes: dict[str, list[int]] = {"dropped": []}
    if spec.fallback.unknown_id is not None:
        outcomes["gave the unknown token for"] = [spec.fallback.unknown_id]
    for outcome, ids in outcomes.items():
        clause = f"took a character with its marks as one unit (a grapheme), and {outcome} those that have no token"
        change = setting(encode_chunk=partial(cutters.without_clusters, in_their_place=ids))
        yield _UNKNOWN(clause, change, advice="Step by code points. In Swift, loop over `unicodeScalars`.")


def partial_character_mistakes(tokenizer: Tokenizer) -> Iterator[Mistake]:
    """A program that keeps its tokens as strings cannot hold one that is only a part of a character."""
    if tokenizer.spec.fallback.byte_ids:
        return  # Only the byte tokens are such parts, and they have mistakes of their own.

    def whole_characters(ids: list[int]) -> list[int]:
        known = {i for i in ids if 0 <= i < tokenizer.vocab_size}
        partial_ids = {i for i in known if SURROGATE.search(as_text(tokenizer.token_bytes(i)))}
        return [i for i in ids if i not in partial_ids]

    clause = "lost the tokens that hold only a part of a character"
    yield _BYTES(clause, editing_body(whole_characters), advice="Keep tokens as bytes, and match the text's bytes.")


def alphabet_mistakes(tokenizer: Tokenizer) -> Iterator[Mistake]:
    """A byte-level vocabulary spells each byte as one letter of GPT-2's alphabet, such as `Ġ` for a space."""
    spec = tokenizer.spec
    if not isinstance(spec.model, Bpe):
        return
    if spec.model.unit != "byte":
        yield from _taken_for_byte_level(tokenizer)
        return
    byte_of = {letter: byte for byte, letter in enumerate(BYTE_ALPHABET)}

    def unmapped(text: str) -> str:
        return as_text(bytes(byte_of[letter] for letter in text if letter in byte_of))

    def unmapped_and_unsplit(variant: Variant) -> Variant:
        return editing_text(unmapped)(variant.with_spec(split=()))

    clause = "skipped the byte-level step, which drops spaces and garbles characters beyond ASCII"
    yield _ALPHABET(clause, unmapped_and_unsplit)
    yield _ALPHABET(clause, editing_text(unmapped))
    yield _ALPHABET(clause, setting(cut_text=lambda text: [unmapped(word) for word in text.split()]))
    yield _ALPHABET("applied the byte-level step twice, so that it encoded `Ġ` for a space", editing_text(_spelled_out))

    cutters = Cutters(tokenizer)

    def with_zeros(lost: Container[int], count: Callable[[bytes], int], chunk: bytes) -> list[int]:
        ids = []
        for is_lost, run in groupby(chunk, lost.__contains__):
            data = bytes(run)
            ids += [0] * count(data) if is_lost else cutters.rightly(data)
        return ids

    beyond_ascii = range(0x80, 0x100)
    for clause, encode in {
        "any byte beyond ASCII, and dropped those bytes": partial(with_zeros, beyond_ascii, lambda run: 0),
        "any byte beyond ASCII, and gave id 0 for each": partial(with_zeros, beyond_ascii, len),
        "any character beyond ASCII, and gave id 0 for each": partial(with_zeros, beyond_ascii, _character_count),
    }.items():
        yield _ALPHABET(f"found no token for {clause}", setting(encode_chunk=encode))
    clause = "found no token for the byte 0xAD, which is `Ń` in GPT-2's alphabet, and gave id 0"
    yield replace(WRONG_IDS, group="fallback")(clause, setting(encode_chunk=partial(with_zeros, [0xAD], len)))


def _character_count(data: bytes) -> int:
    return len(as_text(data))


def _spelled_out(text: str) -> str:
    return "".join(BYTE_ALPHABET[byte] for byte in as_data(text))


def _taken_for_byte_level(tokenizer: Tokenizer) -> Iterator[Mistake]:
    """SentencePiece's vocabulary has no `Ġ` for such a program to find, and its file may have no list of merges."""
    cutters = Cutters(tokenizer)

    def without_spaces(encode: ChunkEncoder, chunk: bytes) -> list[int]:
        return [i for word in chunk.replace(METASPACE.encode(), b" ").split(b" ") if word for i in encode(word)]

    clause = "took this vocabulary for a byte-level one, and so lost the spaces"
    advice = "Write a space as `▁`, and not as `Ġ`. Where there is no list of merges, merge by the tokens' scores."
    yield _ALPHABET(clause, setting(encode_chunk=partial(without_spaces, cutters.rightly)), advice=advice)
    clause_with_marks = "took this vocabulary for a byte-level one, and so encoded `Ġ` for a space"
    yield _ALPHABET(clause_with_marks, editing_text(_spelled_out), advice=advice)
    unmerged = partial(without_spaces, cutters.encoder(cutters.units))
    yield _ALPHABET(f"{clause} and made no merges", setting(encode_chunk=unmerged), advice=advice)


def _byte_mistakes(byte_ids: tuple[int, ...], unknown_id: int) -> Iterator[Mistake]:
    byte_of = {token_id: byte for byte, token_id in enumerate(byte_ids)}

    def for_each_run(encode: Callable[[bytes], list[int]]) -> Change:
        """The change that passes the bytes of each run of byte tokens to `encode`."""

        def edit(ids: list[int]) -> list[int]:
            edited: list[int] = []
            for are_bytes, group in groupby(ids, byte_of.__contains__):
                run = list(group)
                edited += encode(bytes(byte_of[i] for i in run)) if are_bytes else run
            return edited

        return editing_body(edit)

    def shifted(offset: int) -> Change:
        return for_each_run(lambda data: [byte + offset for byte in data])

    def backwards(data: bytes) -> list[int]:
        return [byte_ids[byte] for character in as_text(data) for byte in reversed(as_data(character))]

    first = byte_ids[0]
    advice = f"Look `<0xNN>` up in the vocabulary. Here `<0x00>` has id {first}."
    if first:
        yield _BYTES(f"used a byte's value as its id, without adding {first}", shifted(0), advice=advice)
    for offset in sorted({1, 2, 3, first - 1, first + 1} - {first, 0, -1}):
        yield _BYTES(f"took the byte tokens to start at id {offset}", shifted(offset), advice=advice)
    signed = for_each_run(lambda data: [byte_ids[byte] - (256 if byte >= 0x80 else 0) for byte in data])
    yield _BYTES("read bytes from 0x80 up as negative numbers", signed, advice="Use `unsigned char`.")

    replacements: dict[str, Callable[[bytes], list[int]]] = {
        "gave the unknown token for each character that has no token": lambda data: [unknown_id] * len(as_text(data)),
        "gave the unknown token for each byte that has no token": lambda data: [unknown_id] * len(data),
        "gave one unknown token for each run of characters that have no token": lambda data: [unknown_id],
        "dropped the characters that have no token": lambda data: [],
        "gave the byte tokens of a character in reverse order": backwards,
        "gave only the first byte of a character that has no token": lambda data: [
            byte_ids[as_data(character)[0]] for character in as_text(data)
        ],
        "gave the low byte of a code point in place of its UTF-8 bytes": lambda data: [
            byte_ids[ord(character) & 0xFF] for character in as_text(data)
        ],
    }
    for clause, encode in replacements.items():
        yield _BYTES(clause, for_each_run(encode))


def _bytes_for_characters(spec: Spec, byte_ids: tuple[int, ...]) -> Iterator[Mistake]:
    """A program that looks tokens up by their decoded text finds `<0x2C>` before `,`. It may look `▁` up as it is."""
    contents = spec.vocabulary.contents
    one_byte = np.flatnonzero(contents.lengths == 1).tolist()
    advice = "Look a character up among the ordinary tokens first. Byte tokens are only for those that have none."
    for spared in b"", b" ":
        as_bytes = {i: byte_ids[contents[i][0]] for i in one_byte if contents[i] != spared}
        change = renumbering(as_bytes)
        yield _BYTES("gave byte tokens for characters that have tokens of their own", change, advice=advice)


def _unknown_mistakes(spec: Spec, unknown_id: int) -> Iterator[Mistake]:
    def without_repeats(ids: list[int]) -> list[int]:
        return [i for at, i in enumerate(ids) if i != unknown_id or not at or ids[at - 1] != unknown_id]

    if spec.fallback.fuse_unknown and isinstance(spec.model, Bpe | Unigram):
        change = setting_spec(fallback=replace(spec.fallback, fuse_unknown=False))
        advice = "Give one unknown token for a whole run of characters that have no token (`fuse_unk`)."
        yield _UNKNOWN("gave an unknown token for each character of a run", change, advice=advice)
    else:
        yield _UNKNOWN("fused neighbouring unknown tokens into one", editing_body(without_repeats))
    yield _UNKNOWN("dropped the text that has no token", editing_body(lambda ids: [i for i in ids if i != unknown_id]))
    if unknown_id:
        zero = editing_body(lambda ids: [0 if i == unknown_id else i for i in ids])
        yield _UNKNOWN("gave id 0 for the text that has no token", zero, advice=f"The unknown token is {unknown_id}.")

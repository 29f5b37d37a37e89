"""Faults that stop the file's own runtime from opening it."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from mergescope.analysis.diagnose.check.edits import Edit, Retype, SetKey
from mergescope.analysis.diagnose.check.findings import MOST_LISTED, CannotExamine, Finding
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.errors import MergescopeError
from mergescope.formats.gguf.header import Header, Key, ValueType
from mergescope.formats.gguf.keys import PREFIX, Keys
from mergescope.formats.stored import StoredGguf
from mergescope.report.prose import listed, quoted
from mergescope.spec import Kind

_ARRAY_TYPES = {"token_type": np.int32, "scores": np.float32, "precompiled_charsmap": np.uint8}
_FLAG_PREFIXES = ("add_", "clean_", "remove_", "normalizer.")
_HEADER_CODES = ("runtime-refuses", "end-without-id", "false-byte-token")  # The others have findings of their own.
_GET_AGAIN = "Get the file again from its source."


def refused_header(subject: Subject) -> Iterator[Finding]:
    assert subject.gguf
    header = subject.gguf.header
    refusals = [refusal for refusal in subject.gguf.refusals if refusal.code in _HEADER_CODES]
    if not refusals:
        return
    edits = tuple(_retyped_keys(subject.gguf))
    if has_big_endian_tensors(header):
        repair = "The tensors are big-endian too, so convert the file with `gguf-convert-endian FILE little`."
    elif container_faults(header):
        repair = "Rewrite the header as little-endian version 3, with each key once. `mergescope fix` does this."
    elif edits:
        repair = "Store each key with the type that llama.cpp reads."
    elif any(refusal.code == "false-byte-token" for refusal in refusals):
        repair = "Give such tokens the type `normal`."
        edits = (_retyped_false_bytes(subject),)
    elif all(refusal.code == "end-without-id" for refusal in refusals):
        repair = "Set that token's id, or turn `add_bos_token` or `add_eos_token` off."
    else:
        repair = "Convert the model again, or get the file again from its source."
    yield _refused(subject, [refusal.message for refusal in refusals], repair, edits)


def container_faults(header: Header) -> dict[str, str]:
    """Return the faults that any rewriting of a header repairs, each with what becomes of it."""
    faults = {}
    if header.version == 1:
        faults["version"] = "1 → 3"
    if header.byte_order == ">":
        faults["byte order"] = "big-endian → little-endian"
    if len(header.values) < len(header.keys):
        faults["repeated keys"] = "only the first of each is kept"
    return faults


def has_big_endian_tensors(header: Header) -> bool:
    return header.byte_order == ">" and bool(header.tensors)


def _retyped_false_bytes(subject: Subject) -> Retype:
    vocabulary = subject.spec.vocabulary
    typed = np.flatnonzero(vocabulary.kinds == Kind.BYTE).tolist()
    ordinary = [token_id for token_id in typed if not vocabulary.spellings[token_id].startswith(b"<0x")]
    return Retype(dict.fromkeys(ordinary, Kind.NORMAL), "It is no byte token.")


def _retyped_keys(gguf: StoredGguf) -> Iterator[Edit]:
    mistyped = {refusal.key for refusal in gguf.refusals}
    for key in gguf.header.keys:
        if key.item_type == ValueType.ARRAY:
            yield SetKey(key.name, None, "llama.cpp refuses an array of arrays.")
        elif key.name in mistyped and (value := _with_right_type(gguf.header, key)) is not None:
            yield SetKey(key.name, value, "llama.cpp reads it only as this type.")


def _with_right_type(header: Header, key: Key) -> Any:
    """The key's value in the type that llama.cpp wants, or None if its meaning is not plain."""
    name = key.name.removeprefix(PREFIX)
    if name in _ARRAY_TYPES and isinstance(key.value, np.ndarray):
        return key.value.astype(_ARRAY_TYPES[name])
    is_whole_number = str(key.value).removesuffix(".0").isdecimal()
    if name.endswith(("_id", "_count")) and is_whole_number and float(key.value) < 1 << 32:
        return int(float(key.value))
    if name.startswith(_FLAG_PREFIXES):
        keys = Keys(header)
        # A flag that can be read has the same value whatever the default.
        if keys.flag(name, True) == keys.flag(name, False):
            return keys.flag(name, True)
    return None


def incomplete_download(subject: Subject) -> Iterator[Finding]:
    assert subject.gguf
    header = subject.gguf.header
    parts = {subject.spec.about.files[0]: header, **subject.gguf.later_parts}
    absent = [name for name, part in parts.items() if part is None]
    if absent:
        yield Finding(
            "runtime-refuses",
            "error",
            "A part of this split model is missing",
            f"llama.cpp needs all {len(parts)} parts, and refuses the model without "
            f"{listed(quoted(name, 200) for name in absent)}.",
            "Download the missing parts into the same folder, and keep their names.",
            {"missing_parts": absent[:MOST_LISTED]},
        )
    for name, part in parts.items():
        if part and part.file_size < (needed := least_file_size(part)):
            yield Finding(
                "runtime-refuses",
                "error",
                "The file is cut off",
                f"{quoted(name, 200)} has {part.file_size:,} bytes, but its tensors reach to byte {needed:,}. "
                "llama.cpp refuses it. A download or a copy that was interrupted does this.",
                "Download or copy the file again, and make sure that the disk has room for it.",
                {"file": name, "size": part.file_size, "needed": needed},
            )
    count = header.values.get("split.count")
    if isinstance(count, int) and count > len(parts):
        raise CannotExamine(f"only the first of the model's {count} parts was opened")


def least_file_size(header: Header) -> int:
    """Return the number of bytes that a GGUF must have to hold all its tensors."""
    if not header.tensors:
        return 0
    from gguf import GGML_QUANT_SIZES  # Slow to import, and a bare vocabulary does not need it.

    last = max(header.tensors, key=lambda tensor: tensor.offset)
    # Forks have types of their own. Of such a tensor, only the start is known.
    sizes = {int(kind): size for kind, size in GGML_QUANT_SIZES.items()}
    block_length, block_bytes = sizes.get(last.type, (1, 0))
    return header.data_start + last.offset + prod(last.shape) // block_length * block_bytes


def shared_ids(subject: Subject) -> Iterator[Finding]:
    refusal = subject.spec.refusal
    if refusal and refusal.code == "duplicate-token" and not subject.gguf:
        repair = subject.copy_from_original("the tokens")
        yield Finding("duplicate-token", "error", "Two tokens have the same id", refusal.message, repair, {})


def cannot_run(subject: Subject) -> Iterator[Finding]:
    """The reason why a tokenizer gives no ids, for when no other error accounts for it."""
    refusal = subject.spec.refusal
    if refusal and refusal.code == "runtime-refuses":
        yield _refused(subject, [refusal.message], _GET_AGAIN)
    elif reason := _reason_for_no_ids(subject):
        title = "mergescope cannot run this tokenizer"
        yield Finding("cannot-run", "note", title, reason, "None. Checks that need ids were left out.", {})


def _reason_for_no_ids(subject: Subject) -> str | None:
    """Some reasons, such as a pattern that is not valid, show only when the first text is encoded."""
    try:
        subject.tokenizer.encode("")
    except MergescopeError as error:
        return subject.tokenizer.refusal or str(error)
    return None


def _refused(subject: Subject, reasons: list[str], repair: str, edits: tuple[Edit, ...] = ()) -> Finding:
    return Finding(
        "runtime-refuses",
        "error",
        f"{subject.spec.about.runtime} will not run this file",
        f"It stops with an error. {' '.join(reasons[:10])}",
        repair,
        {"reasons": reasons[:MOST_LISTED]},
        edits=edits,
    )

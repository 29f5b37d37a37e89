"""Faults in the list of tokens and in the ids that point into it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mergescope.analysis.diagnose.check.findings import BY_FIX, FROM_REFERENCE, MOST_LISTED, Finding
from mergescope.analysis.diagnose.probes import completions
from mergescope.analysis.inputs import as_text, chips_of, ids_of, name_of
from mergescope.display import counted
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.gguf.tokens import ROLE_KEYS
from mergescope.formats.spelling import SINGLE_BYTES
from mergescope.formats.stored import (
    stored_gguf,
    stored_json,
)
from mergescope.kernels.tables.index import Index
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, quoted
from mergescope.spec import Bpe, Kind, Spec

_UTF8_BYTES = [*range(0xC0), *range(0xC2, 0xF5)]


def special_ids(tokenizer: Tokenizer) -> Iterator[Finding]:
    size, in_gguf = tokenizer.vocab_size, tokenizer.spec.about.format == "gguf"
    outcome = "The runtime ignores it and uses a default" if in_gguf else "No token has that id"
    for key, token_id in _declared_ids(tokenizer.spec):
        if not 0 <= token_id < size:
            yield Finding(
                "id-out-of-range",
                "error",
                "A special id lies beyond the vocabulary",
                f"{quoted(key)} is {token_id}, but the ids end at {size - 1}. {outcome}, so a program may crash, "
                "or start and stop at the wrong token.",
                "Set it to the token that the model was trained with."
                + " `mergescope fix` does so where the template or a token's name shows which that is." * in_gguf,
                {"key": key, "id": token_id, "size": size},
            )


def _declared_ids(spec: Spec) -> Iterator[tuple[str, int]]:
    if gguf := stored_gguf(spec):
        names = (PREFIX + key for keys in ROLE_KEYS.values() for key in keys)
        yield from ((name, value) for name in names if type(value := gguf.header.values.get(name)) is int)
        return
    stored = stored_json(spec)
    for role in ("bos", "eos", "pad"):
        # generation_config.json overrules config.json. In either, a negative id means none.
        for file, settings in (("generation_config.json", stored.generation_config), ("config.json", stored.config)):
            if (value := settings.get(f"{role}_token_id")) is not None:
                values: list[Any] = value if isinstance(value, list) else [value]
                yield from ((f"{file}:{role}_token_id", each) for each in values if type(each) is int and each >= 0)
                break
    yield from (("post_processor", token_id) for token_id in (*spec.wrap.before, *spec.wrap.after))


def embedding_rows(tokenizer: Tokenizer) -> Iterator[Finding]:
    about, size = tokenizer.spec.about, tokenizer.vocab_size
    rows, in_gguf = about.embedding_rows, about.format == "gguf"
    if rows is None or rows < 0 or rows == size or (rows > size and not in_gguf):
        return
    surplus = range(rows, min(size, rows + MOST_LISTED))
    spellings = [as_text(tokenizer.spec.vocabulary.spellings[i]) for i in surplus]
    outcome = "The model fails to load with a wrong-shape error." if in_gguf else "A text that holds one crashes it."
    if rows > size:
        cause, repair = "llama.cpp wants the two equal.", f"Pad the vocabulary with unused tokens. {BY_FIX}"
    else:
        cause = f"The model has no row for {listed((name_of(tokenizer, i) for i in surplus), total=size - rows)}."
        repair = "Resize the model's embedding to the tokenizer, or use the tokenizer that it was trained with."
    yield Finding(
        "embedding-rows",
        "error",
        "The vocabulary and the embedding differ in size",
        f"There are {size:,} tokens and {rows:,} embedding rows. {cause} {outcome}",
        repair,
        {"tokens": size, "rows": rows, "surplus": spellings},
    )


def duplicates(tokenizer: Tokenizer) -> Iterator[Finding]:
    spec = tokenizer.spec
    if spec.about.runtime == "ember.cpp":  # It merges ids, so two tokens may well have one text.
        return
    spellings, kinds = spec.vocabulary.spellings, spec.vocabulary.kinds
    last = Index.of(spellings).find(spellings)
    twins = np.flatnonzero((last >= 0) & (last != np.arange(len(last))))
    if spec.about.format != "gguf":  # Elsewhere a byte, a marker or padding may be spelled like an ordinary token.
        twins = twins[(kinds[twins] == kinds[last[twins]]) & (kinds[twins] != Kind.UNUSED)]
    if not len(twins):
        return
    pairs = [[int(i), int(last[i])] for i in twins[:MOST_LISTED]]
    outcome = "llama.cpp aborts on loading it" if spec.about.format == "gguf" else "Only one of the two is ever used"
    described = (f"{first} and {second} are both {quoted(spellings[first])}" for first, second in pairs)
    yield Finding(
        "duplicate-token",
        "error",
        "Two ids have the same text",
        f"Ids {listed(described, 3, len(twins))}. {outcome}, and whatever token the other id stood for is lost.",
        f"Copy the tokens from the original, {FROM_REFERENCE}. Never delete one, since every later id would shift.",
        {"count": len(twins), "ids": pairs, "bytes": [spellings[first].hex(" ") for first, _ in pairs]},
        (("Raw bytes", f"`{spellings[pairs[0][0]][:40].hex(' ')}`"),),
    )


def byte_coverage(tokenizer: Tokenizer) -> Iterator[Finding]:
    spec = tokenizer.spec
    if isinstance(spec.model, Bpe) and spec.model.unit == "byte":
        byte_ids = Index.of(spec.vocabulary.pieces).find(SINGLE_BYTES).tolist()
    elif spec.fallback.byte_ids:
        byte_ids = list(spec.fallback.byte_ids)
    else:
        return
    contents = spec.vocabulary.contents
    lacking = [b for b in _UTF8_BYTES if byte_ids[b] < 0 or not contents[byte_ids[b]].startswith(bytes([b]))]
    # A character may have a token of its own, so a byte counts only if some text shows the loss.
    damage = {b: text for b in lacking if not tokenizer.refusal and (text := _damaged_text(tokenizer, b))}
    if not damage:
        return
    text = min(damage.values(), key=lambda each: (not each.isprintable(), len(each.encode())))
    ids = ids_of(tokenizer, text)
    decoded = None if ids is None else tokenizer.decode_bytes(ids)
    mistyped = [byte_ids[b] for b in damage if byte_ids[b] >= 0 and spec.about.format == "gguf"]
    outcome = f"makes {spec.about.runtime} fail" if decoded is None else f"comes back as {quoted(decoded)}"
    yield Finding(
        "byte-coverage",
        "warning",
        f"No token stands for {counted(len(damage), 'byte')}",
        f"Text that holds {listed((f'0x{b:02X}' for b in damage), 8)} is damaged: {quoted(text)} {outcome}.",
        f"Give the <0x..> tokens the type `byte`. {BY_FIX}"
        if mistyped
        else f"If the original has these bytes, copy its tokens, {FROM_REFERENCE}. Otherwise avoid such text.",
        {"bytes": list(damage), "text": text, "ids": ids, "mistyped": mistyped},
        (("Tokens", chips_of(tokenizer, ids)),) if ids else (),
    )


def _damaged_text(tokenizer: Tokenizer, byte: int) -> str | None:
    for character in completions(bytes([byte]))[:4]:
        text = f"a{character}b"
        if (ids := ids_of(tokenizer, text)) is None:
            return text
        # A character that the normalizer or the split removes on purpose never needs a token.
        lost = character not in tokenizer.decode(ids)
        if lost and any(character.encode() in chunk.data for chunk in tokenizer.trace(text).chunks):
            return text
    return None

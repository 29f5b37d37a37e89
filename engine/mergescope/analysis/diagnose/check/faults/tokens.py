"""Faults in the list of tokens: their number, duplicates, and bytes that have none."""

from collections.abc import Iterator

import numpy as np

from mergescope import limits
from mergescope.analysis.diagnose.check.edits import Edit, Resize, Retype, SetJson
from mergescope.analysis.diagnose.check.findings import MOST_LISTED, CannotExamine, Finding
from mergescope.analysis.diagnose.check.subject import TOKENIZER_JSON, Subject
from mergescope.analysis.diagnose.probes import completions
from mergescope.analysis.inputs import chips_of, ids_of, name_of
from mergescope.display import counted
from mergescope.formats.spelling import SINGLE_BYTES
from mergescope.kernels.tables.index import Index
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, quoted
from mergescope.spec import Bpe, Kind

_UTF8_BYTES = [*range(0xC0), *range(0xC2, 0xF5)]
# llama.cpp lets these architectures, and their variants such as inkling2_loop, have more rows than tokens.
_WITH_SPARE_ROWS = ("inkling2", "eagle3")
# These are known to have one row of `output.weight` for each token. Draft and speech models do not.
_WITH_FULL_OUTPUT = ("llama", "qwen2", "qwen3", "qwen2moe", "qwen3moe", "phi3", "gpt2", "falcon")


def embedding_rows(subject: Subject) -> Iterator[Finding]:
    rows = subject.spec.about.embedding_rows
    size = subject.tokenizer.vocab_size
    if rows is None or rows < 0:
        raise CannotExamine("the file holds no embedding" if subject.gguf else "no config.json gives it")
    if rows < size:
        yield _too_few_rows(subject, rows)
    elif rows > size and subject.gguf and not subject.architecture.startswith(_WITH_SPARE_ROWS):
        yield Finding(
            "embedding-rows",
            "error",
            "The vocabulary and the embedding differ in size",
            f"There are {size:,} tokens and {rows:,} embedding rows. llama.cpp wants the two equal, so the model fails "
            "to load with a wrong-shape error.",
            "Pad the vocabulary with unused tokens.",
            {"tokens": size, "rows": rows, "surplus": []},
            edits=_resizing(rows),
        )
    elif subject.gguf and subject.architecture in _WITH_FULL_OUTPUT:
        output_rows = subject.gguf.header.rows_of("output.weight")
        if output_rows not in (None, size):
            yield Finding(
                "embedding-rows",
                "error",
                "The vocabulary and the output matrix differ in size",
                f"There are {size:,} tokens, but `output.weight` has {output_rows:,} rows. The model fails to load "
                "with a wrong-shape error. Resizing only the input embedding after adding tokens does this.",
                "Resize both matrices in the original model, and convert it again.",
                {"tokens": size, "rows": output_rows, "surplus": []},
            )


def _too_few_rows(subject: Subject, rows: int) -> Finding:
    tokenizer = subject.tokenizer
    size = tokenizer.vocab_size
    surplus = range(rows, min(size, rows + MOST_LISTED))
    texts = [tokenizer.id_to_token(token_id) for token_id in surplus]
    only_padding = bool(subject.gguf and rows and (subject.spec.vocabulary.kinds[rows:] == Kind.UNUSED).all())
    # Models are published with a mask or image token that they never use, and that no prompt of theirs holds.
    unused_ids = [subject.spec.roles.get("mask"), subject.added_ids.get("<image_soft_token>")]
    is_harmless = not subject.gguf and all(token_id in unused_ids for token_id in surplus)
    names = listed((name_of(tokenizer, token_id) for token_id in surplus), total=size - rows)
    outcome = "It fails to load with a wrong-shape error." if subject.gguf else "A text that holds one crashes it."
    return Finding(
        "embedding-rows",
        "warning" if is_harmless else "error",
        "The vocabulary and the embedding differ in size",
        f"There are {size:,} tokens and {rows:,} embedding rows. The model has no row for {names}. {outcome}",
        "Remove the unused tokens at the end."
        if only_padding
        else "Resize the model's embedding to the tokenizer, or use the tokenizer that it was trained with.",
        {"tokens": size, "rows": rows, "surplus": texts},
        edits=_resizing(rows) if only_padding else (),
    )


def _resizing(rows: int) -> tuple[Edit, ...]:
    if rows > limits.MAX_TOKENS:
        return ()
    return (Resize(rows, "llama.cpp wants one token for each row of the embedding."),)


def duplicates(subject: Subject) -> Iterator[Finding]:
    spec = subject.spec
    if spec.about.runtime == "ember.cpp":  # It merges ids, so two tokens may well have one text.
        return
    spellings = spec.vocabulary.spellings
    kinds = spec.vocabulary.kinds
    last_with_text = Index.of(spellings).find(spellings)
    repeated = np.flatnonzero((last_with_text >= 0) & (last_with_text != np.arange(len(spellings))))
    if not subject.gguf:  # Elsewhere a byte, a marker or padding may be spelled like an ordinary token.
        same_kind = kinds[repeated] == kinds[last_with_text[repeated]]
        repeated = repeated[same_kind & (kinds[repeated] != Kind.UNUSED)]
    if not len(repeated):
        return
    pairs = [[int(token_id), int(last_with_text[token_id])] for token_id in repeated[:MOST_LISTED]]
    outcome = "llama.cpp aborts on loading it" if subject.gguf else "Only one of the two is ever used"
    described = (f"{first} and {second} are both {quoted(spellings[first])}" for first, second in pairs)
    yield Finding(
        "duplicate-token",
        # Early versions of llama2.c store a byte token as the bare byte, and run with that.
        "warning" if spec.about.format == "tokenizer.bin" else "error",
        "Two ids have the same text",
        f"Ids {listed(described, 3, len(repeated))}. {outcome}, and whatever token the other id stood for is lost.",
        f"{subject.copy_from_original('the tokens')} Never delete one, since every later id would shift.",
        {"count": len(repeated), "ids": pairs, "bytes": [spellings[first].hex(" ") for first, _ in pairs]},
        (("Raw bytes", f"`{spellings[pairs[0][0]][:40].hex(' ')}`"),),
    )


def byte_coverage(subject: Subject) -> Iterator[Finding]:
    spec = subject.spec
    tokenizer = subject.tokenizer
    fallback_is_off = False
    if isinstance(spec.model, Bpe) and spec.model.unit == "byte":
        byte_ids = Index.of(spec.vocabulary.pieces).find(SINGLE_BYTES).tolist()
    elif spec.fallback.byte_ids:
        byte_ids = list(spec.fallback.byte_ids)
    elif subject.has_tokenizer_json and None not in (tokenizer.token_to_id("<0x80>"), tokenizer.token_to_id("<0xF0>")):
        fallback_is_off = True
        byte_ids = [-1] * 256
    else:
        return
    subject.require_ids()
    contents = spec.vocabulary.contents
    lacking = [byte for byte in _UTF8_BYTES if byte_ids[byte] < 0]
    if subject.gguf:  # There a token's type decides what it decodes to. Elsewhere that is the decoder's fault.
        lacking = [byte for byte in _UTF8_BYTES if byte in lacking or contents[byte_ids[byte]][:1] != bytes([byte])]
    # A character may have a token of its own, so a byte counts only if some text shows the loss.
    damaged = {byte: text for byte in lacking if (text := _damaged_text(tokenizer, byte))}
    if not damaged:
        return
    text = min(damaged.values(), key=lambda each: (not each.isprintable(), len(each.encode())))
    ids = ids_of(tokenizer, text)
    outcome = (
        f"makes {spec.about.runtime} fail" if ids is None else f"comes back as {quoted(tokenizer.decode_bytes(ids))}"
    )
    present = [byte_ids[byte] for byte in damaged if byte_ids[byte] >= 0]
    mistyped = [token_id for token_id in present if subject.gguf and tokenizer.id_to_token(token_id).startswith("<0x")]
    edits: tuple[Edit, ...] = ()
    if mistyped:
        repair = "Give the <0x..> tokens the type `byte`."
        edits = (Retype(dict.fromkeys(mistyped, Kind.BYTE), "Otherwise a byte token does not decode to its byte."),)
    elif subject.gguf and present:
        # Only a token of the type `normal` is read in GPT-2's alphabet. Any other is written as it is spelled.
        repair = f"Give {listed(quoted(tokenizer.id_to_token(token_id)) for token_id in present)} the type `normal`."
        edits = (Retype(dict.fromkeys(present, Kind.NORMAL), "Otherwise it does not decode to its byte."),)
    elif fallback_is_off:
        repair = "The vocabulary has <0x..> tokens, so set the model's `byte_fallback` to true in tokenizer.json."
        edits = (
            SetJson(TOKENIZER_JSON, ("model", "byte_fallback"), True, "The byte tokens are never used otherwise."),
        )
    else:
        repair = f"{subject.copy_from_original('the tokens')} If the original lacks them too, avoid such text."
    yield Finding(
        "byte-coverage",
        "warning",
        f"No token stands for {counted(len(damaged), 'byte')}",
        f"Text that holds {listed((f'0x{byte:02X}' for byte in damaged), 8)} is damaged: {quoted(text)} {outcome}.",
        repair,
        {"bytes": list(damaged), "text": text, "ids": ids, "mistyped": mistyped},
        (("Tokens", chips_of(tokenizer, ids)),) if ids else (),
        edits,
    )


def _damaged_text(tokenizer: Tokenizer, byte: int) -> str | None:
    """A short text that holds this byte and does not survive encoding."""
    for character in completions(bytes([byte]))[:4]:
        text = f"a{character}b"
        ids = ids_of(tokenizer, text)
        if ids is None:
            return text
        is_lost = character not in tokenizer.decode(ids)
        # A character that the normalizer or the split removes on purpose never needs a token.
        if is_lost and any(character.encode() in chunk.data for chunk in tokenizer.trace(text).chunks):
            return text
    return None

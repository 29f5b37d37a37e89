"""What the embedding itself shows, if it is on this computer: its size, and rows that were never trained."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mergescope.analysis.diagnose.check.edits import SetJson
from mergescope.analysis.diagnose.check.findings import Finding
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.diagnose.conversation import markers_in
from mergescope.analysis.inputs import name_of
from mergescope.errors import MergescopeError
from mergescope.formats.files import LocalFile
from mergescope.report.prose import listed, quoted
from mergescope.spec import Kind

if TYPE_CHECKING:
    from mergescope.formats.weights.matrix import StoredMatrix

_ORDINARY_ROWS = 32
_NEXT_TO_NOTHING = 0.001  # As a share of an ordinary row's length.


def faulty_embedding(subject: Subject) -> Iterator[Finding]:
    embedding = _embedding(subject)
    yield from _stale_size(subject, embedding.rows if embedding else None)
    if embedding:
        yield from _untrained_markers(subject, embedding)


def _embedding(subject: Subject) -> "StoredMatrix | None":
    path = subject.spec.about.path
    if subject.gguf:
        paths = [Path(path)] if path and subject.gguf.header.tensors and subject.marker_ids else []
    else:
        paths = sorted(subject.folder.glob("model*.safetensors")) if subject.folder else []
    if not paths:
        return None
    from mergescope.formats.weights.embeddings import find_embeddings  # Slow to import.

    try:
        files = [LocalFile(path) for path in paths]
        return find_embeddings(files, subject.tokenizer.name, subject.tokenizer.vocab_size, None).input
    except MergescopeError:
        return None  # The weights are not at hand, or their embedding has an unusual name or type.


def _untrained_markers(subject: Subject, embedding: "StoredMatrix") -> Iterator[Finding]:
    """A base model has rows for a chat's markers, but they are still zero, or still all alike."""
    in_chat = markers_in(subject.conversations.texts)
    ids = sorted(i for text, i in subject.marker_ids.items() if text in in_chat and i < embedding.rows)
    ordinary = np.flatnonzero(subject.spec.vocabulary.kinds[: embedding.rows] == Kind.NORMAL)
    if not ids or len(ordinary) < _ORDINARY_ROWS:
        return
    usual = embedding.take(ordinary[:: len(ordinary) // _ORDINARY_ROWS])
    rows = embedding.take(ids)
    least = _NEXT_TO_NOTHING * np.median(np.linalg.norm(usual - usual.mean(axis=0), axis=1))
    untrained = []
    for place, (token_id, row) in enumerate(zip(ids, rows, strict=True)):
        others = np.delete(rows, place, axis=0)
        if np.linalg.norm(row) < least or (np.linalg.norm(others - row, axis=1) < least).any():
            untrained.append(token_id)
    if untrained:
        yield Finding(
            "untrained-marker",
            "warning",
            "The model was never trained on the template's markers",
            f"The embedding's rows for {listed(name_of(subject.tokenizer, token_id) for token_id in untrained)} are "
            "zero, or equal to each other, as in a base model. It cannot tell turns apart or end one, and fine-tuning "
            "that leaves the embedding alone, as LoRA does, will not teach it.",
            "Use the chat model, or fine-tune the embedding and the output layer too.",
            {"ids": untrained},
        )


def _stale_size(subject: Subject, rows: int | None) -> Iterator[Finding]:
    """The size that the settings state is not that of the embedding itself."""
    if subject.gguf:
        key = f"{subject.architecture}.vocab_size"
        stated = subject.key(key, "")
        rows = subject.spec.about.embedding_rows
        outcome = "Programs that go by that key, such as older versions of llama.cpp, fail to load the model."
    else:
        key = "vocab_size"
        stated = subject.spec.about.embedding_rows
        outcome = "Loading the weights fails with a size mismatch. Adding tokens without saving the config does this."
    # Some models that see images keep further rows for those.
    if type(stated) is not int or rows in (None, stated) or "vision_config" in subject.json.config:
        return
    is_editable = key in subject.json.config
    yield Finding(
        "embedding-rows",
        "warning",
        "The stated size of the vocabulary is not the embedding's",
        f"{quoted(key)} is {stated:,}, but the embedding has {rows:,} rows, and there are "
        f"{subject.tokenizer.vocab_size:,} tokens. {outcome}",
        f"Set {quoted(key)} to {rows}.",
        {"tokens": subject.tokenizer.vocab_size, "rows": rows, "stated": stated},
        edits=(SetJson("config.json", (key,), rows, "The embedding has that many rows."),) if is_editable else (),
    )

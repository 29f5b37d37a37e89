"""Finds the two matrices that have a row for each token: the input embedding and the output layer."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mergescope.errors import MergescopeError
from mergescope.formats.files import File
from mergescope.formats.weights.listing import matrices_in
from mergescope.formats.weights.matrix import StoredMatrix

_INPUT_NAME = re.compile(
    r"(^|\.)(token_embd|embed_tokens|wte|word_embeddings?|embed_in|tok_embeddings|shared|embeddings?|embed|emb)\.weight$"
)
_OUTPUT_NAME = re.compile(r"(^|\.)(output|lm_head|embed_out|output_layer|head)\.weight$")
_COMPARED_ROWS = 64


class Embeddings(NamedTuple):
    input: StoredMatrix
    tied: bool  # Whether the same matrix also scores the next token.


def find_embeddings(files: Sequence[File], model_name: str, token_count: int, declared_tied: object) -> Embeddings:
    """`declared_tied` is `tie_word_embeddings` of config.json. It counts only if the files hold no output layer."""
    matrices = [matrix for file in files for matrix in matrices_in(file)]
    if not matrices:
        raise MergescopeError(
            f"{model_name} comes with no weights, and only they show which tokens were trained. Open the model's whole "
            "GGUF, or its folder with the .safetensors files. PyTorch's .bin files are never opened."
        )
    embedding = _nearest_in_size(matrices, _INPUT_NAME, token_count)
    if embedding is None:
        raise MergescopeError(
            f"The weights of {model_name} have no embedding with about {token_count:,} rows, one for each token. "
            "If the model is in several files, one may be missing."
        )
    embedding.check_readable()
    output = _nearest_in_size(matrices, _OUTPUT_NAME, embedding.rows)
    if output is None:
        return Embeddings(embedding, declared_tied is not False)
    return Embeddings(embedding, _is_a_copy(output, embedding))


def _nearest_in_size(matrices: list[StoredMatrix], name: re.Pattern[str], rows: int) -> StoredMatrix | None:
    """A model that also sees or hears has further embeddings, of other sizes."""
    named = [
        matrix for matrix in matrices if name.search(matrix.name) and 0.8 * rows <= matrix.rows <= 1.5 * rows + 256
    ]
    return min(named, key=lambda matrix: abs(matrix.rows - rows), default=None)


def _is_a_copy(output: StoredMatrix, embedding: StoredMatrix) -> bool:
    """Some converters store a tied matrix twice, and may quantize the two copies differently."""
    if (output.rows, output.width) != (embedding.rows, embedding.width):
        return False
    output.check_readable()
    first = embedding.rows // 2
    numbers = range(first, min(first + _COMPARED_ROWS, embedding.rows))
    a = embedding.take(numbers).ravel()
    b = output.take(numbers).ravel()
    return bool(a @ b > 0.9 * np.linalg.norm(a) * np.linalg.norm(b))

"""Decoding as a tokenizer's own runtime does it. Some tidy spaces afterwards, which `Tokenizer.decode` never does."""

import numpy as np
from numpy.typing import ArrayLike

from mergescope.formats.stored import stored_gguf, stored_json
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Bpe, Spec

# In each rule, the spaces at either end are dropped. They are applied in this order.
_PUNCTUATION = (b" .", b" ?", b" !", b" ,", b" ' ")
_LLAMA_CPP = (*_PUNCTUATION, b" 's", b" 'm", b" 're", b" 've")
_HUGGING_FACE = (*_PUNCTUATION, b" n't", b" 'm", b" 's", b" 've", b" 're")


def decode_as_runtime(tokenizer: Tokenizer, ids: ArrayLike) -> bytes:
    """Return the text that the runtime gives for some ids. With BERT, `hello , world .` becomes `hello, world.`"""
    spec = tokenizer.spec
    text = tokenizer.decode_bytes(ids)
    if spec.decoding.clean_spaces:
        text = _tidied(text, _LLAMA_CPP) if stored_gguf(spec) else _tidied_by_token(tokenizer, ids)
    return _tidied(text, _HUGGING_FACE) if _transformers_tidies(spec) else text


def _tidied(text: bytes, rules: tuple[bytes, ...]) -> bytes:
    for rule in rules:
        text = text.replace(rule, rule.strip())
    return text


def _tidied_by_token(tokenizer: Tokenizer, ids: ArrayLike) -> bytes:
    """The WordPiece decoder of `tokenizers` tidies each token alone, and only then joins them."""
    tokens = np.asarray(ids, np.int64).tolist()
    if not tokens:
        return b""
    contents = tokenizer.spec.vocabulary.contents
    tidied = {token: _tidied(contents[token], _HUGGING_FACE) for token in set(tokens)}
    return tokenizer.decode_bytes(tokens[:1]) + b"".join(tidied[token] for token in tokens[1:])


def _transformers_tidies(spec: Spec) -> bool:
    """Version 5 ignores the setting for BPE. Where the two versions disagree, "transformers" follows version 5."""
    runtime = spec.about.runtime
    if not runtime.startswith("transformers"):
        return False
    is_asked = stored_json(spec).tokenizer_config.get("clean_up_tokenization_spaces") is True
    return is_asked and (runtime == "transformers-4" or not isinstance(spec.model, Bpe))

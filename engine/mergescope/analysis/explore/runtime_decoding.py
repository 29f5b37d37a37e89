"""Decoding as a tokenizer's own runtime does it. Some tidy spaces afterwards, which `Tokenizer.decode` never does."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from mergescope.errors import MergescopeError
from mergescope.formats.files import MemoryFile
from mergescope.formats.huggingface.parts.printing import TIDIED, printed
from mergescope.formats.huggingface.parts.refusals import Inexact
from mergescope.formats.json_nodes import Node
from mergescope.formats.spelling import unspell
from mergescope.formats.stored import stored_gguf, stored_json
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Bpe, Kind, LongestMatch, Spec
from mergescope.strings import Strings

# In each rule, the spaces at either end are dropped. They are applied in this order.
_LLAMA_CPP = (b" .", b" ?", b" !", b" ,", b" ' ", b" 's", b" 'm", b" 're", b" 've")
_HUGGING_FACE = tuple(rule.encode() for rule in TIDIED)


def decode_as_runtime(tokenizer: Tokenizer, ids: ArrayLike) -> bytes:
    """Return the text that the runtime gives for some ids. With BERT, `hello , world .` becomes `hello, world.`"""
    spec = tokenizer.spec
    if _has_word_piece_decoder(spec):
        text = _as_word_pieces(tokenizer, np.asarray(ids, np.int64).tolist())
    else:
        text = _tidied(tokenizer.decode_bytes(ids), _LLAMA_CPP if spec.decoding.clean_spaces else ())
    return _tidied(text, _HUGGING_FACE) if transformers_tidies(spec) else text


def printed_by_decoder(tokenizer: Tokenizer, ids: list[int]) -> str | None:
    """Return what the decoder of a tokenizer.json prints. None if there is no decoder, or it cannot be run here."""
    decoder = stored_json(tokenizer.spec).tokenizer.get("decoder")
    if not decoder or tokenizer.spec.about.format != "tokenizer.json":
        return None
    try:
        return printed(Node(MemoryFile("tokenizer.json", b""), decoder), list(map(tokenizer.id_to_token, ids)))
    except (Inexact, MergescopeError):
        return None


def respelled_added_tokens(spec: Spec) -> dict[int, bytes]:
    """Return what a ByteLevel decoder prints for the added tokens that it reads in GPT-2's alphabet, such as `Ċ`."""
    if not any(step.get("type") == "ByteLevel" for step in stored_json(spec).steps("decoder")):
        return {}
    added = [token for token in spec.special.tokens if spec.vocabulary.kinds[token.id] == Kind.USER_DEFINED]
    printed_texts = unspell(Strings.of(token.text for token in added))
    return {token.id: text for token, text in zip(added, printed_texts, strict=True) if text and text != token.text}


def _tidied(text: bytes, rules: tuple[bytes, ...]) -> bytes:
    for rule in rules:
        text = text.replace(rule, rule.strip())
    return text


def _has_word_piece_decoder(spec: Spec) -> bool:
    is_word_piece = isinstance(spec.model, LongestMatch) and spec.decoding.strip_first_space
    return not stored_gguf(spec) and (is_word_piece or spec.decoding.clean_spaces)


def _as_word_pieces(tokenizer: Tokenizer, ids: list[int]) -> bytes:
    """That decoder of `tokenizers` puts a space before [UNK] and its like too, and tidies each token on its own."""
    spec = tokenizer.spec
    rules = _HUGGING_FACE if spec.decoding.clean_spaces else ()

    @cache
    def piece(token: int) -> bytes:
        content = spec.vocabulary.contents[token]
        if spec.vocabulary.kinds[token] != Kind.NORMAL:
            content = b" " + content.removeprefix(b" ")
        return _tidied(content, rules)

    return tokenizer.decode_bytes(ids[:1]) + b"".join(map(piece, ids[1:]))


def transformers_tidies(spec: Spec) -> bool:
    """Version 5 ignores the setting for BPE. Where the two versions disagree, "transformers" follows version 5."""
    runtime = spec.about.runtime
    if not runtime.startswith("transformers"):
        return False
    is_asked = stored_json(spec).tokenizer_config.get("clean_up_tokenization_spaces") is True
    return is_asked and (runtime == "transformers-4" or not isinstance(spec.model, Bpe))

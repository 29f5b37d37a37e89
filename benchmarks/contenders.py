"""Each tokenizer library, through its fastest call. None adds BOS or EOS, and all read special tokens in the text."""

from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import mergescope
from mergescope.spec import Split


class Loaded(NamedTuple):
    encode_batch: Callable[[list[str]], Any]
    unpack: Callable[[Any], Iterable[Any]] = iter  # The result as one sequence of ids for each text. Never timed.


def ours(path: Path, threads: int) -> Loaded:
    tokenizer = mergescope.load(path)
    tokenizer.encode("")  # Tables are built on first use, which belongs to loading.
    return Loaded(lambda texts: tokenizer.encode_batch(texts, add_special=False, threads=threads))


def compiled_tokenizers(path: Path) -> Any:
    import tokenizers

    tokenizer: Any = tokenizers.Tokenizer.from_file(str(path))
    tokenizer.truncation = tokenizer.padding = None
    return tokenizer.compile()


def _tokenizers(path: Path, threads: int) -> Loaded:
    import tokenizers

    tokenizers.set_max_threads(threads)
    tokenizer = compiled_tokenizers(path)
    return Loaded(
        lambda texts: tokenizer.encode_batch(texts, add_special_tokens=False),
        lambda batch: (np.from_dlpack(encoding.ids_dlpack) for encoding in batch),
    )


def _gigatoken(path: Path, threads: int) -> Loaded:
    import gigatoken

    tokenizer = gigatoken.Tokenizer(str(path))
    return Loaded(
        lambda texts: tokenizer.encode_batch(texts, parallel=threads > 1), lambda batch: map(np.asarray, batch)
    )


def _fastokens(path: Path, threads: int) -> Loaded:
    import fastokens

    return Loaded(
        fastokens.Tokenizer.from_file(str(path)).encode_batch_flat,
        lambda flat: np.split(np.frombuffer(flat[0], np.uint32), np.frombuffer(flat[1], np.int64)[1:-1]),
    )


def _tokie(path: Path, threads: int) -> Loaded:
    import tokie

    tokenizer = tokie.Tokenizer.from_json(str(path))
    return Loaded(
        lambda texts: tokenizer.encode_batch_flat(texts, add_special_tokens=False),
        lambda flat: np.split(flat[0], np.cumsum(flat[1], dtype=np.int64)[:-1]),
    )


def _tiktoken(path: Path, threads: int) -> Loaded:
    import tiktoken
    from tiktoken.load import load_tiktoken_bpe

    # A rank file holds neither its pattern nor its special tokens.
    spec = mergescope.load(path).spec
    encoding = tiktoken.Encoding(
        path.name,
        pat_str=next(step.pattern.source for step in spec.split if isinstance(step, Split)),
        mergeable_ranks=load_tiktoken_bpe(str(path)),
        special_tokens={token.text.decode(): token.id for token in spec.special.tokens},
    )
    return Loaded(lambda texts: encoding.encode_batch(texts, num_threads=threads, allowed_special="all"))


def _sentencepiece(path: Path, threads: int) -> Loaded:
    import sentencepiece

    processor = sentencepiece.SentencePieceProcessor(str(path))
    return Loaded(lambda texts: processor.encode(texts, num_threads=threads))


def llama_cpp(path: Path, threads: int) -> Loaded:
    from llama_cpp import Llama

    model = Llama(str(path), vocab_only=True, verbose=False)
    return Loaded(lambda texts: [model.tokenize(text.encode(), add_bos=False, special=True) for text in texts])


Loader = Callable[[Path, int], Loaded]

# By format, with its home runtime first.
_PEERS: dict[str, dict[str, Loader]] = {
    "tokenizer.json": {"tokenizers": _tokenizers, "gigatoken": _gigatoken, "fastokens": _fastokens, "tokie": _tokie},
    "gguf": {"llama_cpp": llama_cpp},
    "sentencepiece": {"sentencepiece": _sentencepiece},
    "tiktoken": {"tiktoken": _tiktoken},
}


def peers_for(path: Path) -> dict[str, Loader]:
    """The installed libraries that read this file, the reference first. Empty if the reference is not installed."""
    peers = _PEERS.get(mergescope.load(path).spec.about.format, {})
    installed = {name: loader for name, loader in peers.items() if find_spec(name)}
    return installed if next(iter(peers), None) in installed else {}

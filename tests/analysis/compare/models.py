"""The tokenizers that these tests compare: the samples, and small ones that the real libraries train."""

import base64
from functools import cache
from pathlib import Path

import mergescope

SAMPLES = Path(__file__).parents[3] / "sample_models"
NOVEL = (SAMPLES / "pride-and-prejudice.txt").read_text("utf-8")[:60_000]
_PATTERN = r"""'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"""


@cache
def samples():
    names = ("byte-level.json", "score-based.gguf", "id-pair.gguf", "tokenizer.bin", "characters")
    return {name: mergescope.load(SAMPLES / name) for name in names}


def real_libraries(folder):
    """For each name: our reading of a file, and its own library's function from a text to ids."""
    import sentencepiece
    import tiktoken
    import tokenizers as hf

    found = {}

    def add_hf(name, real):
        real.save(str(folder / f"{name}.json"))
        ours = mergescope.load(folder / f"{name}.json")
        found[name] = ours, lambda text: real.encode(text, add_special_tokens=False).ids

    add_hf("byte-level", hf.Tokenizer.from_file(str(SAMPLES / "byte-level.json")))
    for name, real in [("wordpiece", hf.BertWordPieceTokenizer()), ("suffixed", hf.CharBPETokenizer())]:
        real.train_from_iterator([NOVEL], vocab_size=500, show_progress=False)
        add_hf(name, real)

    for kind in ("bpe", "unigram"):
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(NOVEL.splitlines()),
            model_prefix=str(folder / kind),
            model_type=kind,
            vocab_size=600,
            byte_fallback=kind == "bpe",
            num_threads=1,
            minloglevel=2,
        )
        path = folder / f"{kind}.model"
        found[f"sentencepiece-{kind}"] = mergescope.load(path), sentencepiece.SentencePieceProcessor(str(path)).encode

    byte_level = found["byte-level"][0]
    tokens = [bytes([byte]) for byte in range(256)] + [byte_level.token_bytes(row[2]) for row in byte_level.merges()]
    ranks = {token: rank for rank, token in enumerate(dict.fromkeys(tokens))}
    path = folder / "ranks.tiktoken"
    path.write_bytes(b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ranks.items()))
    encoding = tiktoken.Encoding("ranks", pat_str=_PATTERN, mergeable_ranks=ranks, special_tokens={})
    found["tiktoken"] = mergescope.load(path, pattern=_PATTERN), encoding.encode_ordinary
    return found

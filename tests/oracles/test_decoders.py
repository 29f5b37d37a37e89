"""Decoders as they are written, and `diff`'s verdict on two of them, against the real `tokenizers`."""

import json
import random

import pytest
import tokenizers

import mergescope
from mergescope.formats.files import MemoryFile
from mergescope.formats.huggingface.parts.printing import printed
from mergescope.formats.json_nodes import Node
from tests.oracles import pipelines
from tests.oracles.common import load, seeds, text

TOKENS = ["▁a", "▁", "▁▁b", "a", "a", "##b", "b</w>", "Ġc", "Ã", "©", "<0xC3>", "<0xA9>", "<0x20>", "|", "<pad>", " "]
TOKENS += [".", "'s", " do not", "日"]
STEPS = [
    {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True},
    {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False},
    {"type": "Fuse"},
    {"type": "ByteFallback"},
    {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
    {"type": "Replace", "pattern": {"String": "a a"}, "content": "-"},
    {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"},
    {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"},
    {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "never"},
    {"type": "WordPiece", "prefix": "##", "cleanup": True},
    {"type": "WordPiece", "prefix": "##", "cleanup": False},
    {"type": "BPEDecoder", "suffix": "</w>"},
    {"type": "CTC", "pad_token": "<pad>", "word_delimiter_token": "|", "cleanup": True},
    {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    {"type": "Strip", "content": "a", "start": 2, "stop": 0},
]


def sequence(steps):
    return {"type": "Sequence", "decoders": steps}


def real(document):
    return tokenizers.Tokenizer.from_str(json.dumps(document))


@pytest.mark.parametrize("seed", seeds(5))
def test_a_decoder_prints_what_the_real_one_does(seed):
    rng = random.Random(seed)
    model = {"type": "WordLevel", "vocab": {}, "unk_token": "?"}
    for _ in range(60):
        decoder = sequence(rng.choices(STEPS, k=rng.randint(1, 4)))
        oracle = real({"model": model, "decoder": decoder}).decoder
        for _ in range(10):
            tokens = rng.choices(TOKENS, k=rng.randint(1, 6))
            assert printed(Node(MemoryFile("a", b""), decoder), tokens) == oracle.decode(tokens), (decoder, tokens)


@pytest.mark.parametrize("seed", seeds(15))
def test_decoding_is_the_same_only_if_the_real_library_prints_the_same(seed):
    rng = random.Random(seed)
    document = pipelines.document(rng, rng.choice(["BPE", "Unigram", "WordPiece"]))
    steps = rng.choices(STEPS, k=rng.randint(1, 3))
    changed = steps.copy()
    at = rng.randrange(len(steps))
    changed[at : at + rng.randint(0, 1)] = [rng.choice(STEPS)]
    files = [document | {"decoder": sequence(each)} for each in (steps, changed)]
    a, b = (load("tokenizer.json", file) for file in files)
    if mergescope.diff(a, b).decode == "same":
        batch = [ids.tolist() for ids in a.encode_batch([text(rng) for _ in range(300)]) if len(ids)]
        first, second = (real(file).decode_batch(batch, skip_special_tokens=False) for file in files)
        assert first == second

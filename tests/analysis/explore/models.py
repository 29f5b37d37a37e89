"""Tokenizers small enough to work out by hand, written by the real `tokenizers`."""

import json
from functools import cache
from pathlib import Path

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers

import mergescope
from mergescope.formats.files import MemoryFile

SAMPLES = Path(__file__).parents[3] / "sample_models"
ALPHABET = sorted(pre_tokenizers.ByteLevel.alphabet())


def byte_bpe(merges=(("a", "a"), ("b", "c"), ("a", "b"), ("aa", "bc")), extra=(), without="", **options):
    words = [letter for letter in ALPHABET if letter not in without] + [a + b for a, b in merges] + list(extra)
    made = tokenizers.Tokenizer(models.BPE({word: index for index, word in enumerate(words)}, list(merges), **options))
    made.pre_tokenizer, made.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return made


def unigram():
    pieces = [("<unk>", 0), ("▁", -1), ("a", -2), ("b", -2), ("c", -2), ("▁a", -2.5), ("ab", -3), ("bc", -1)]
    made = tokenizers.Tokenizer(models.Unigram(pieces, 0))
    made.pre_tokenizer, made.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    return made


def word_piece(extra=()):
    words = ["[UNK]", "u", "un", "undo", "##d", "##ue", "##able", ",", *extra]
    made = tokenizers.Tokenizer(models.WordPiece({word: index for index, word in enumerate(words)}, unk_token="[UNK]"))
    made.normalizer, made.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    made.decoder = decoders.WordPiece()
    return made


def loaded(made):
    return mergescope.load(MemoryFile("tokenizer.json", made.to_str().encode()))


def characters(*words):
    vocabulary = json.dumps({word: index for index, word in enumerate(words)})
    return mergescope.load(MemoryFile("vocab.json", vocabulary.encode()))


@cache
def every_scheme():
    paths = [
        path for path in sorted(SAMPLES.iterdir()) if path.suffix not in (".md", ".txt") and path.name[0] not in "._"
    ]
    return [*map(mergescope.load, paths), loaded(unigram()), loaded(word_piece())]

"""Damaged copies of every format, and random patterns. Each must give a result or a MergescopeError.

For a long run: NUMBA_BOUNDSCHECK=1 python -m tests.formats.fuzzing 100000
"""

import gzip
import io
import json
import random
import struct
import sys
import time
import traceback
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import sentencepiece
import tokenizers
from tokenizers import normalizers, pre_tokenizers, processors

import mergescope
from mergescope import MergescopeError
from mergescope.formats import families
from mergescope.formats.files import MemoryFile
from mergescope.formats.gguf.pre import PRE
from mergescope.loading import runtimes, with_runtime
from tests.formats import building
from tests.formats.model_folders.folders import write

SAMPLES = Path(__file__).parents[2] / "sample_models"
TEXT = "the cat's <s> ab  1234\r\n[CLS]Café 日本 😀<|endoftext|>".encode() + b"\xff\xe2\x82 \0a"
FOLDER_CLASSES = [
    f"{name}Tokenizer" for name in ("Llama", "Llama", "T5", "Bert", "Whisper", "Qwen2", "Albert", "Marian")
]
_NUMBERS = [0, 1, 2, 9, 255, 256, 65535, 1 << 24, (1 << 31) - 1, (1 << 32) - 1, 0x7FC00000, 0xFF800000]
_VALUES = [None, True, False, -1, 0, 7, 70_000, 1 << 31, 1 << 63, 1e308, 0.5, "", "a", "▁", "\0", "((", [], {}, [[]]]
_SYNTAX = r"( ) (?: (?i: (?= (?! (?<= (?> [ [^ ] && - | * + ? {2} {0,999} {9,1} \ \1 \b \A \z $ ^ . \p{ \P{L} \x{ \u é"


def _sentencepiece(**options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(building.CORPUS), model_writer=model, hard_vocab_limit=False, minloglevel=2, **options
    )
    return model.getvalue()


def _pipeline(trainable, normalizer, pre_tokenizer):
    trainable.normalizer, trainable.pre_tokenizer = normalizer, pre_tokenizer
    trainable.train_from_iterator(
        building.CORPUS, vocab_size=90, special_tokens=["[UNK]", "[CLS]"], show_progress=False
    )
    trainable.post_processor = processors.TemplateProcessing("[CLS] $A", special_tokens=[("[CLS]", 1)])
    return trainable.to_str().encode()


@cache
def seeds():
    """Each is some files that load together."""
    bpe, tokens, merges = building.trained()
    unigram = _sentencepiece(vocab_size=60)
    # The stock character map is large, so damage would seldom fall anywhere else.
    small = _sentencepiece(vocab_size=330, model_type="bpe", byte_fallback=True, normalization_rule_name="identity")
    split = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(tokenizers.Regex(r"\d{1,3}"), "isolated"), pre_tokenizers.Metaspace()]
    )
    tidy = normalizers.Sequence([normalizers.NFKC(), normalizers.Replace("a", "b"), normalizers.Strip()])
    keys = [building.bpe_keys([("<s>", 3)]), building.spm_keys(), building.bert_keys(), building.t5_keys()]
    keys += [building.rwkv_keys(), building.id_pair_keys(), building.spm_keys(model="gemma4", merges=["a b", "▁ ab"])]
    keys += [building.t5_keys(precompiled_charsmap=("u8", [*struct.pack("<I", 1024), *bytes(1024), *b"a\0"]))]
    alone = [
        *(building.gguf_file(each, [("token_embd.weight", (1, 2))]) for each in keys),
        building.gguf_file(building.bert_keys(), version=1),
        building.gguf_file(building.t5_keys(), order=">"),
        *building.qwen_files().values(),
        *(building.llama2_file(), building.llama3_file(), building.llm_c_file()),
        *(building.rank_file(), building.tekken_file(families.O200K_PATTERN, 300)),
        *(building.july_2023_file(), building.bare_records(building.july_2023_tokens()), building.rwkv_text()),
        *(building.bare_records(building.ranks()), building.clip_text(), gzip.compress(building.clip_text(), mtime=0)),
        b"minbpe v1\n\\w+|\\W\n1\n<|end|> 300\n116 104\n256 101\n",
        b"#version: 0.2\nt h\nth e</w>\nc a\nca t</w>\n",
        *(unigram, small, bpe.to_str().encode()),
        _pipeline(tokenizers.BertWordPieceTokenizer(), normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()),
        _pipeline(tokenizers.SentencePieceUnigramTokenizer(), tidy, split),
        _pipeline(tokenizers.CharBPETokenizer(unk_token="[UNK]"), tidy, pre_tokenizers.Whitespace()),
    ]
    added = {"500": {"content": "<s>", "special": True, "lstrip": True}}
    config = {
        "added_tokens_decoder": added,
        "bos_token": {"content": "<s>"},
        "chat_template": "a",
        "do_lower_case": False,
    }
    sides = {"tokenizer_config.json": json.dumps(config).encode(), "added_tokens.json": b'{"<x>": 501}'}
    vocab = json.dumps({token: i for i, token in enumerate(tokens)}).encode()
    together = [
        {"vocab.json": vocab, "merges.txt": "\n".join(["#version: 0.2", *merges]).encode()},
        {"vocab.json": building.characters_file()},
        {"vocab.json": building.characters_file("|AB")},
        {"vocab.txt": b"[PAD]\n[UNK]\n[CLS]\n[SEP]\nthe\n##n\n"},
        {"vocab.txt": "\n".join(tokens).encode(), "merges.txt": "\n".join(merges).encode()},
        {"tokenizer.model": small},
    ]
    folders = []
    for number, name in enumerate(FOLDER_CLASSES):
        with TemporaryDirectory() as folder:
            folders.append(
                {path.name: path.read_bytes() for path in sorted(write(Path(folder), name, number).iterdir())}
            )
    places = [path for path in sorted(SAMPLES.iterdir()) if path.suffix not in (".md", ".txt")]
    samples = [
        {p.name: p.read_bytes() for p in (sorted(path.iterdir()) if path.is_dir() else [path])} for path in places
    ]
    return [{"model": data} for data in alone] + [files | sides for files in together] + samples + folders


def _damage_json(rng, value):
    """Replace, remove or copy one value somewhere inside."""
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if isinstance(value[key], dict | list) and value[key] and rng.random() < 0.8:
        _damage_json(rng, value[key])
    elif rng.random() < 0.2:
        del value[key]
    else:
        siblings = list(value.values() if isinstance(value, dict) else value)
        value[key] = rng.choice(siblings if rng.random() < 0.3 else _VALUES)


def _damage(rng, data):
    if data.startswith(b"{") and data != b"{}" and rng.random() < 0.8:
        _damage_json(rng, document := json.loads(data))
        return json.dumps(document).encode()
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        # Headers are at the start of a file, and settings often at its end.
        near = rng.randrange(min(len(data), 200) + 1)
        at = rng.choice([near, len(data) - near, *(rng.randrange(len(data) + 1) for _ in range(2))])
        length, start = rng.choice([1, 1, 4, 8, 50]), rng.randrange(len(data) + 1)
        new = rng.choice([rng.randbytes(length), struct.pack("<I", rng.choice(_NUMBERS)), data[start : start + length]])
        data[at : rng.choices([at + len(new), at, at + length, len(data)], [15, 2, 2, 1])[0]] = new
    return bytes(data)


def _pattern(rng):
    source = rng.choice([*(step.pattern.source for step in rng.choice(list(PRE.values())).split), "a", "(a|b)*c"])
    for _ in range(rng.choice([1, 2, 5])):
        at = rng.randrange(len(source) + 1)
        source = source[:at] + rng.choice(_SYNTAX.split()) + source[at + rng.choice([0, 0, 1, 30]) :]
    return source


def attempt(seed):
    """Whether the input made from this seed could be run."""
    rng = random.Random(seed)
    if rng.random() < 0.1:
        files = {"model": rng.choice([building.rank_file(), building.gguf_file(building.bpe_keys())])}
        pattern = _pattern(rng)
    else:
        files, pattern = dict(rng.choice(seeds())), None
        name = rng.choice(list(files))
        files[name] = _damage(rng, files[name])
    with suppress(MergescopeError):
        tokenizer = mergescope.load([MemoryFile(name, data) for name, data in files.items()], pattern=pattern)
        tokenizer = with_runtime(tokenizer, rng.choice(runtimes(tokenizer)))
        tokenizer.decode(range(min(tokenizer.vocab_size, 600)))
        ids = tokenizer.encode(TEXT)
        assert all(0 <= token < tokenizer.vocab_size for token in ids)
        tokenizer.encode_pair("a", "b")
        tokenizer.trace(TEXT)
        return True
    return False


if __name__ == "__main__":
    ran = failed = 0
    for seed in range(*map(int, sys.argv[1:])):
        started = time.process_time()
        try:
            ran += attempt(seed)
        except Exception:
            failed += 1
            print(f"seed {seed}: {traceback.format_exc(-2)}", flush=True)
        if (seconds := time.process_time() - started) > 2:
            print(f"seed {seed}: {seconds:.1f} s", flush=True)
    print(f"{ran} could be run, {failed} failed")
    sys.exit(bool(failed))

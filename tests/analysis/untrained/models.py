"""Small models with untrained rows planted in them. The `gguf` package writes their GGUF files."""

import json
import shutil

import gguf
import numpy as np

import mergescope
from tests.analysis.diagnose.planted import SAMPLES, bpe, id_of

WIDTH = 64
SIZE = len(bpe()["tokens"])
TURN_END = id_of("<|im_end|>")
PLANTED = [700, 1500, 2222, 3001, TURN_END]


def impossible_bytes():
    tokenizer = mergescope.load(SAMPLES / "byte-level.gguf")
    return [i for i in range(SIZE) if tokenizer.token_bytes(i) in [bytes([b]) for b in (0xC0, 0xC1, *range(0xF5, 256))]]


def random_rows(seed=0):
    return np.random.default_rng(seed).normal(size=(SIZE, WIDTH)).astype(np.float32)


def tied_rows(untrained):
    """All rows share a drift. Those that were trained have moved off it."""
    rows = random_rows()
    rows[untrained] *= 0.01
    return rows + random_rows(1)[0]


def shrunk_rows(untrained):
    rows = random_rows()
    rows[untrained] *= 0.01
    return rows


def write_gguf(path, tensors, kind="F32"):
    writer = gguf.GGUFWriter(path, "llama")
    keys = bpe()
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(keys["pre"])
    writer.add_token_list(keys["tokens"])
    writer.add_token_types(keys["token_type"])
    writer.add_token_merges(keys["merges"])
    writer.add_eos_token_id(keys["eos_token_id"])
    writer.add_chat_template(keys["chat_template"])
    for name, rows in tensors.items():
        stored_as = gguf.GGMLQuantizationType[kind]
        writer.add_tensor(name, gguf.quantize(rows, stored_as), raw_dtype=stored_as)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_folder(path, shards, **config):
    """A tokenizer.json, and a safetensors file for each dict of tensors."""
    from safetensors.numpy import save_file

    path.mkdir()
    shutil.copy(SAMPLES / "byte-level.json", path / "tokenizer.json")
    (path / "config.json").write_text(json.dumps(config))
    for number, tensors in enumerate(shards, start=1):
        save_file(tensors, path / f"model-{number:05}-of-{len(shards):05}.safetensors")
    return path

"""Faults planted in the samples. The files are written and read by the `gguf` package, not by mergescope."""

import json
import tempfile
from functools import cache, lru_cache
from pathlib import Path

import gguf
import numpy as np

import mergescope
from mergescope.formats import families

SAMPLES = Path(__file__).parents[3] / "sample_models"
PREFIX = "tokenizer.ggml."
TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
PROMPT = "<|im_start|>assistant\n"
CHATML = TURNS + "{% if add_generation_prompt %}" + PROMPT + "{% endif %}"
END_OF_TEXT, START, END = 4093, 4094, 4095


@lru_cache(4)
def _parsed(data):
    """The `gguf` package is slow, so each file is parsed once."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (path := Path(folder) / "copy.gguf").write_bytes(data)
        reader = gguf.GGUFReader(path)
        keys = {key: field.contents() for key, field in reader.fields.items()}
        return keys, {tensor.name: tensor.data.tobytes() for tensor in reader.tensors}


def read(path):
    """The tokenizer keys, by their last name."""
    keys = _parsed(path.read_bytes())[0]
    return {key.split(".")[-1]: value for key, value in keys.items() if key.startswith("tokenizer.")}


@cache
def bpe():
    return read(SAMPLES / "byte-level.gguf")


@cache
def spm():
    return read(SAMPLES / "score-based.gguf")


def id_of(text, keys=None):
    return (keys or bpe())["tokens"].index(text)


def edited(keys, name, changes):
    return keys | {name: [changes.get(i, value) for i, value in enumerate(keys[name])]}


def with_template(old, new, keys=None):
    keys = keys or bpe()
    assert old in keys["chat_template"]
    return keys | {"chat_template": keys["chat_template"].replace(old, new)}


def write(
    path,
    keys,
    rows=None,
    endian=gguf.GGUFEndian.LITTLE,
    tensors=True,
    name="model",
    architecture="llama",
    vocab_size=None,
):
    writer = gguf.GGUFWriter(path, architecture, endianess=endian)
    add = {bool: writer.add_bool, int: writer.add_uint32, str: writer.add_string, list: writer.add_array}
    add[np.int64] = writer.add_int64
    for key, value in keys.items():
        if value is not None:
            add[type(value)](("tokenizer." if key == "chat_template" else PREFIX) + key, value)
    writer.add_name(name)
    if vocab_size:
        writer.add_vocab_size(vocab_size)
    writer.add_float32("llama.rope.freq_base", 0.25)
    if tensors:
        random = np.random.default_rng(0)
        writer.add_tensor("token_embd.weight", random.random((rows or len(keys["tokens"]), 2), np.float32))
        writer.add_tensor("output_norm.weight", random.random(3, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def model_data(path):
    """Everything but the tokenizer."""
    keys, tensors = _parsed(path.read_bytes())
    return {key: value for key, value in keys.items() if not key.startswith(("tokenizer.", "GGUF."))}, tensors


def document():
    return json.loads((SAMPLES / "byte-level.json").read_text("utf-8"))


def folder(path, tokenizer=None, **side_files):
    """A tokenizer.json, with side files such as `config={...}`."""
    path.mkdir(exist_ok=True)
    for name, content in {"tokenizer": tokenizer or document(), **side_files}.items():
        (path / f"{name}.json").write_text(json.dumps(content), "utf-8")
    return path


def added(token_id, text, **flags):
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    return {"id": token_id, "content": text, **plain, **flags}


def sample_family(monkeypatch, sample="byte-level.gguf", **facts):
    """Makes a sample's vocabulary the one known family."""
    vocabulary = mergescope.load(SAMPLES / sample).spec.vocabulary
    ordinary = vocabulary.contents.take(vocabulary.kinds == 1)
    family = families.Family("Sample", len(ordinary), families.sketch(ordinary), **facts)
    monkeypatch.setattr(families, "FAMILIES", (family,))
    return family


def with_tokens(texts, kind, **changes):
    return (
        bpe() | {"tokens": bpe()["tokens"] + texts, "token_type": bpe()["token_type"] + [kind] * len(texts)} | changes
    )


def chat_folder(path, parts=None, config=None, **side_files):
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>", "chat_template": CHATML}
    side_files = {"generation_config": {"eos_token_id": END}, **side_files}
    return folder(path, document() | (parts or {}), tokenizer_config=settings | (config or {}), **side_files)


def model_with(**settings):
    return {"model": document()["model"] | settings}


def split_by(pattern):
    first = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    second = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [first, second]}}


def loud(source):
    return {f.code: f for f in mergescope.check(source).findings if f.severity != "note"}


def first_fault(source):
    """The finding that a report shows first, if it is not one that healthy models have too."""
    return next((finding for finding in mergescope.check(source).findings if not finding.is_common), None)


def titles(source):
    return [finding.title for finding in mergescope.check(source).findings]


def assert_named(source, code, severity, words, out):
    """The fault leads the report and is stated in these words, and `fix` removes it if the advice says so."""
    finding = first_fault(source)
    assert (finding.code, finding.severity) == (code, severity)
    assert words in f"{finding.title} {finding.message}"
    assert ("`mergescope fix` does this" in finding.repair) == bool(finding.edits)
    if finding.edits:
        mergescope.fix(source, out)
        assert finding.title not in titles(out)

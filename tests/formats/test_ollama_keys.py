"""The tokenizer keys that Ollama replaces as it loads a GGUF."""

import base64

import pytest

from mergescope.loading import runtimes, with_runtime
from tests.formats.building import bpe_keys, gguf_file, ids, opened, spm_keys, t5_keys

ARCHITECTURE = ".general.architecture"


def rewritten(keys, tensors=()):
    stored = opened(gguf_file(keys, tensors), runtime="ollama").spec.about.stored
    return {name.removeprefix("tokenizer.ggml."): value for name, value in stored.rewritten.items()}


def test_llama_3_gets_its_pre_and_its_end_of_turn():
    filler = [(f"<|{number}|>", 3) for number in range(len(bpe_keys()["tokens"]), 128010)]
    filler[-4], filler[-1] = ("<|start_header_id|>", 3), ("<|eot_id|>", 3)
    data = gguf_file(bpe_keys(filler, pre=None, eos_token_id=128001) | {ARCHITECTURE: "llama"})
    plain = opened(data)
    assert runtimes(plain) == ("llama.cpp", "ollama")
    for ollama in opened(data, runtime="ollama"), with_runtime(plain, "ollama"):
        assert ids(ollama, "They'll 12345") == ids(opened(data, pre="llama-bpe"), "They'll 12345")
        assert (plain.spec.about.stop_ids, ollama.spec.about.stop_ids) == ((128001,), (128009,))
        assert "tokenizer.ggml.pre" not in ollama.spec.about.stored.header.values


@pytest.mark.parametrize(
    ("architecture", "keys", "tensor", "changes"),
    [
        ("llama", {"pre": None}, None, {}),
        ("gptoss", {"pre": "default"}, None, {"pre": "gpt-4o"}),
        ("gpt-oss", {"pre": "default"}, None, {}),
        ("mistral3", {"pre": "default"}, "v.patch_conv.weight", {"pre": "tekken"}),
        ("mistral3", {"pre": "default"}, None, {}),
        ("mistral3", {}, "v.patch_conv.weight", {}),
        ("lfm2", {}, "output_norm.weight", {"pre": "lfm2"}),
        ("glmocr", {}, None, {"pre": "chatglm-bpe"}),
        (
            "glm4moelite",
            {"eos_token_ids": ("i32", [1, 2, 3]), "eot_token_id": 7},
            None,
            {"pre": "glm4", "eom_token_id": 3},
        ),
        ("gemma4", {"model": "llama"}, None, {"model": "gemma4"}),
    ],
)
def test_each_rule_applies_only_to_its_models(architecture, keys, tensor, changes):
    assert rewritten(bpe_keys(**keys) | {ARCHITECTURE: architecture}, [(tensor, (1,))] if tensor else []) == changes


def test_gemma_3_loses_the_tokens_that_have_no_row():
    keys = spm_keys([("<image>", 3)]) | {ARCHITECTURE: "gemma3"}
    rows = len(keys["tokens"]) - 1
    data = gguf_file(keys, [("token_embd.weight", (1, rows))])
    assert rows in ids(opened(data), "<image>")
    assert opened(data, runtime="ollama").vocab_size == rows


def test_a_character_map_in_base64_is_decoded():
    keys = t5_keys(precompiled_charsmap=list(base64.b64encode(b"\1\2\3\4").decode())) | {ARCHITECTURE: "bert"}
    assert rewritten(keys)["precompiled_charsmap"].tobytes() == b"\1\2\3\4"

"""Runs the real llama-server on a vocabulary, with the least weights on which it starts."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import gguf
import httpx2
import numpy as np
import pytest

_WIDTH = 2
_MATRICES = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")


def executable():
    path = os.environ.get("LLAMA_SERVER") or shutil.which("llama-server")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Set LLAMA_SERVER, or put llama-server on the PATH.")
    return path


def write_model(path, keys):
    """`keys` are the tokenizer's, by their last name."""
    writer = gguf.GGUFWriter(path, "llama")
    adders = {bool: writer.add_bool, int: writer.add_uint32, str: writer.add_string, list: writer.add_array}
    for key, value in keys.items():
        if value is not None:
            adders[type(value)]("tokenizer.chat_template" if key == "chat_template" else f"tokenizer.ggml.{key}", value)
    for key in "embedding_length", "feed_forward_length":
        writer.add_uint32(f"llama.{key}", _WIDTH)
    for key in "block_count", "attention.head_count":
        writer.add_uint32(f"llama.{key}", 1)
    writer.add_context_length(512)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tensor("token_embd.weight", np.zeros((len(keys["tokens"]), _WIDTH), np.float32))
    for name in "output_norm", "blk.0.attn_norm", "blk.0.ffn_norm":
        writer.add_tensor(f"{name}.weight", np.zeros(_WIDTH, np.float32))
    for name in _MATRICES:
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((_WIDTH, _WIDTH), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@contextmanager
def serving(model, *options):
    """Yields the server's address."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        executable(),
        "-m",
        model,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--no-warmup",
        "-t",
        "1",
        *options,
    ]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        url = f"http://127.0.0.1:{port}"
        deadline = time.monotonic() + 120
        while not _is_ready(url):
            assert process.poll() is None and time.monotonic() < deadline, "llama-server did not start"
            time.sleep(0.05)
        yield url
    finally:
        process.kill()
        process.wait()


def _is_ready(url):
    try:
        return httpx2.get(f"{url}/health", trust_env=False).status_code == 200
    except httpx2.TransportError:
        return False

import base64
import inspect
import threading
from hashlib import sha256

import pytest
import tiktoken.model
from huggingface_hub import constants, hf_hub_download
from tiktoken_ext import openai_public

import mergescope
from mergescope import MergescopeError, limits, sources
from mergescope.sources import encodings, transfer
from mergescope.sources.hub import needed
from mergescope.sources.names import HubName, parse_hub_name
from tests.sources.hub import TOKEN
from tests.tiny_files import IDS, JSON, TEXT, reference, write_gguf

REPO = {"tokenizer.json": JSON, "config.json": b"{}", "vocab.txt": b"a", "tokenization.py": b"1/0", "w.bin": b"w"}


def ids(source):
    return mergescope.load(source).encode(TEXT).tolist()


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("a/b", ("a/b",)),
        ("a/b/", ("a/b",)),
        ("gpt2", ("openai-community/gpt2",)),
        ("bert-base-uncased", ("google-bert/bert-base-uncased",)),
        ("hf:bert-base-uncased", ("bert-base-uncased",)),
        ("hf.co/a/b-GGUF:Q8_0", ("a/b-GGUF", "main", "", "Q8_0")),
        ("a/b@v1.0/sub/x.gguf", ("a/b", "v1.0", "sub/x.gguf")),
        ("a/b@refs/pr/7", ("a/b", "refs/pr/7")),
        ("https://huggingface.co/a/b/tree/main", ("a/b",)),
        ("https://huggingface.co/a/b/resolve/dev/x%20y.gguf?download=true", ("a/b", "dev", "x y.gguf")),
    ],
)
def test_names(text, parts):
    assert parse_hub_name(text) == HubName(*parts)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "llama",
        "models/x.gguf",
        "gpt-oss-20b.gguf",
        "./a/b",
        "/a/b",
        "~/a",
        "a/../b",
        "a/b/../c",
        "a/b@..",
        "C:\\a\\b",
        "https://a.b/c/d",
    ],
)
def test_a_path_is_not_a_name(text):
    assert not sources.is_name(text)


def test_every_well_known_name_is_one():
    assert all(sources.is_name(listed.source) for listed in sources.WELL_KNOWN)


@pytest.mark.parametrize(
    ("name", "paths", "wanted"),
    [
        ("a/b", "tokenizer.model tokenizer.json config.json x.gguf", "config.json tokenizer.model tokenizer.json"),
        ("a/b", "source.spm target.spm vocab.json", "vocab.json source.spm"),
        ("a/b", "additional_chat_templates/x.jinja y.jinja vocab.txt", "additional_chat_templates/x.jinja vocab.txt"),
        ("hf.co/a/b:latest", "tokenizer.json x-F16.gguf x-Q8_0.gguf", "x-Q8_0.gguf"),
        ("hf.co/a/b:X-f16.gguf", "x-F16.gguf x-Q4_K_M.gguf", "x-F16.gguf"),
        ("a/b", "mtp-x-Q4_K_M.gguf DFlash-x-Q4_K_M.gguf x-eagle3-Q4_K_M.gguf x-F16.gguf", "x-F16.gguf"),
        ("a/b:Q8_0", "dspark-x-Q8_0.gguf x-F16.gguf", ""),
        ("a/b/mtp-x.gguf", "mtp-x.gguf x.gguf", "mtp-x.gguf"),
        ("a/b/tokenizer.model", "tokenizer.model tokenizer.json", "tokenizer.model"),
        ("a/b", "vocab.json merges.txt vocab.txt", "merges.txt vocab.json"),
        ("a/b/merges.txt", "tokenizer.json vocab.json merges.txt", "merges.txt vocab.json"),
        ("a/b/t", "tokenizer.json t/spiece.model t/config.json", "t/config.json t/spiece.model"),
        ("a/b", "qwen.tiktoken w.bin", "qwen.tiktoken"),
        ("a/b", "mmproj-Q4_K_M.gguf x-F16.gguf x-Q4_K_M.gguf config.json", "x-Q4_K_M.gguf"),
        ("a/b:f16", "tokenizer.json x-BF16.gguf x-F16.gguf", "x-F16.gguf"),
        ("a/b:Q2_K", "x-Q2_K_L.gguf", ""),
        ("a/b", "q/x-00002-of-00002.gguf q/x-00001-of-00002.gguf", "q/x-00001-of-00002.gguf q/x-00002-of-00002.gguf"),
    ],
)
def test_which_files_are_needed(name, paths, wanted):
    assert needed(parse_hub_name(name), set(paths.split())) == wanted.split()


def test_only_the_tokenizer_is_fetched_and_only_once(hub):
    hub.repos["a/b"] = REPO
    assert ids("a/b") == ids("a/b") == IDS
    assert mergescope.load("a/b").name == "a/b"
    assert hub.downloads == ["config.json", "tokenizer.json"]
    hub.stop()
    assert ids("a/b") == IDS


def test_a_repair_on_the_hub_is_noticed(hub):
    hub.repos["a/b"] = REPO
    before = mergescope.load("a/b").vocab_size
    hub.repos["a/b"] = {"tokenizer.json": reference(["<new>"]).to_str().encode()}
    assert mergescope.load("a/b").vocab_size == before + 1


def test_it_still_works_offline_after_another_tool_moved_the_cache_on(hub):
    hub.repos["a/b"] = REPO
    sources.fetch("a/b")
    hub.repos["a/b"] = REPO | {"README.md": b"new"}
    hf_hub_download("a/b", "README.md")
    hub.stop()
    assert ids("a/b") == IDS


def test_what_another_tool_fetched_works_offline(hub, monkeypatch):
    hub.repos["a/b"] = REPO
    hf_hub_download("a/b", "tokenizer.json")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert ids("a/b") == IDS


@pytest.mark.parametrize("name", ["a/b", "a/gguf"])
def test_progress_comes_on_the_callers_thread(hub, home, name):
    hub.repos = {"a/b": {"tokenizer.json": JSON}, "a/gguf": {"x.gguf": write_gguf(home / "x").read_bytes()}}
    calls = []
    found = sources.fetch(name, progress=lambda *call: calls.append((threading.current_thread(), *call)))
    mergescope.load(found)
    assert {thread for thread, *_ in calls} == {threading.current_thread()}
    assert calls[-1][1:] == (found.files[0].size,) * 2


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_only_the_header_of_a_gguf_is_fetched(hub, home, honours_ranges):
    hub.repos["a/b"] = {"x.gguf": write_gguf(home / "x").read_bytes()}
    hub.claimed_sizes["x.gguf"], hub.honours_ranges = 40 << 30, honours_ranges
    assert ids("a/b") == IDS
    assert hub.sent < (2 << 20 if honours_ranges else 32 << 20)  # Without ranges, the socket's buffers fill too.
    hub.downloads.clear()
    assert ids("a/b/x.gguf") == IDS
    assert hub.downloads == []
    hub.stop()
    assert ids("a/b") == ids("a/b/x.gguf") == IDS
    assert mergescope.load("a/b").spec.about.path is None


def test_each_failure_has_its_own_message(hub, monkeypatch):
    hub.repos = {"a/gated": REPO, "a/gated-gguf": {"x.gguf": b"GGUF"}, "a/empty": {"w.bin": b""}}
    hub.repos["a/deep"] = {"text/tokenizer.json": JSON}
    hub.gated = {"a/gated", "a/gated-gguf"}
    for name, message in {
        "a/gated": "gated. Accept its terms",
        "a/gated-gguf": "gated. Accept its terms",
        "a/missing": "no such repository",
        "a/gated@dev": "no branch, tag or commit 'dev'",
        "a/empty": "holds no tokenizer",
        "a/deep": "Try a/deep/text",
        "a/gated-gguf:Q9": "Try a/gated-gguf/x.gguf",
    }.items():
        with pytest.raises(MergescopeError, match=f"^{name}: .*{message}"):
            mergescope.load(name)
    hub.failure = 503
    with pytest.raises(MergescopeError, match=r"503 .*Try again later"):
        mergescope.load("a/deep")
    hub.stop()
    with pytest.raises(MergescopeError, match="you may be offline"):
        mergescope.load("a/deep")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(MergescopeError, match="HF_HUB_OFFLINE is set"):
        mergescope.load("a/deep")


def test_an_oversized_file_is_not_downloaded(hub):
    hub.repos["a/b"], hub.claimed_sizes["tokenizer.json"] = {"tokenizer.json": JSON}, limits.MAX_FILE_BYTES + 1
    with pytest.raises(MergescopeError, match="the limit is"):
        sources.fetch("a/b")
    assert hub.sent < 32 << 20


def test_a_stranger_fetches_no_more_than_a_visitor_may_upload(hub, home, monkeypatch):
    hub.repos = {"a/b": REPO, "a/gguf": {"x.gguf": write_gguf(home / "x").read_bytes()}}
    monkeypatch.setattr(limits, "MAX_VISITOR_UPLOAD_BYTES", 1000)
    for name in hub.repos:
        with pytest.raises(MergescopeError, match="the limit is"):
            ids(sources.fetch(name, anonymous=True))


def test_a_stranger_gets_neither_the_token_nor_what_it_fetched(hub, home, monkeypatch):
    header = {"x.gguf": write_gguf(home / "x").read_bytes()}
    hub.repos = {"a/private": REPO, "a/gated": REPO, "a/gated-gguf": header, "a/open": REPO, "a/open-gguf": header}
    hub.private, hub.gated = {"a/private"}, {"a/gated", "a/gated-gguf"}
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    closed = sorted(hub.private | hub.gated)
    assert [ids(name) for name in closed] == [IDS] * 3
    hub.tokens.clear()
    on_disk = set(home.rglob("*"))

    for name in ("a/open", "a/open-gguf"):
        assert ids(sources.fetch(name, anonymous=True)) == IDS
    for name in [*closed, "ollama:llama3.2", str(home / "x")]:
        with pytest.raises(MergescopeError):
            ids(sources.fetch(name, anonymous=True))
    assert hub.tokens == {None}
    assert set(home.rglob("*")) == on_disk
    hub.stop()
    for name in closed:
        with pytest.raises(MergescopeError, match="offline"):
            ids(sources.fetch(name, anonymous=True))


def test_the_hashes_and_addresses_are_tiktokens():
    for name, digest in encodings.HASHES.items():
        source = inspect.getsource(getattr(openai_public, name))
        assert digest in source
        assert f"{encodings.FOLDER_URL}/{name}.tiktoken" in source


def test_an_encoding_is_checked_and_kept(hub, home, monkeypatch):
    ranks = b"".join(base64.b64encode(bytes([rank])) + b" %d\n" % rank for rank in range(256))
    monkeypatch.setattr(encodings, "FOLDER_URL", f"{hub.url}/a/b/resolve/main")
    monkeypatch.setitem(encodings.HASHES, "cl100k_base", sha256(ranks).hexdigest())
    monkeypatch.setenv("HF_TOKEN", TOKEN)

    hub.repos["a/b"] = {"cl100k_base.tiktoken": b"<html>Sign in to the wifi</html>"}
    with pytest.raises(MergescopeError, match="SHA-256"):
        sources.fetch("cl100k_base")
    hub.repos["a/b"] = {"cl100k_base.tiktoken": ranks}
    assert mergescope.load("cl100k_base", pattern=".").encode("ab").tolist() == [97, 98]
    assert hub.tokens == {None}

    hub.stop()
    assert sources.fetch("cl100k_base").files[0].data == ranks
    (home / "cache/tiktoken/cl100k_base.tiktoken").write_bytes(ranks[:-9])
    with pytest.raises(MergescopeError, match="Connect to the internet"):
        sources.fetch("cl100k_base")


def test_model_names_are_tiktokens():
    versions = [f"{start}2025-01-01" for start in tiktoken.model.MODEL_PREFIX_TO_ENCODING]
    for name in {*tiktoken.model.MODEL_TO_ENCODING, *versions} - {"gpt2", "gpt-2"}:
        assert encodings.encoding_of(name) == tiktoken.encoding_name_for_model(name)
    assert set(encodings.ENCODINGS) == set(openai_public.ENCODING_CONSTRUCTORS) - {"gpt2"}


@pytest.mark.parametrize(
    ("typed", "meant"), [("o200k", "o200k_base"), ("gpt4o", "gpt-4o"), ("Bert-Base-Uncased", "bert-base-uncased")]
)
def test_a_near_miss_gets_the_right_name(home, typed, meant):
    with pytest.raises(MergescopeError, match=f"Did you mean {meant}"):
        mergescope.load(typed)


@pytest.mark.parametrize("name", ["a/b", "a/gguf"])
@pytest.mark.parametrize("answered", range(3))
def test_a_429_at_any_step_is_retried(hub, home, name, answered):
    hub.repos = {"a/b": {"tokenizer.json": JSON}, "a/gguf": {"x.gguf": write_gguf(home / "x").read_bytes()}}
    hub.busy = [*[None] * answered, {"Retry_After": 0}]
    assert ids(name) == IDS
    assert not hub.busy


def test_a_long_or_lasting_429_is_left_to_the_user(hub, monkeypatch):
    hub.repos["a/b"] = REPO
    pauses = []
    monkeypatch.setattr(transfer.time, "sleep", pauses.append)
    hub.busy = [{"RateLimit": '"api";r=0;t=3'}, {}, {"RateLimit": '"api";r=0;t=250'}]
    with pytest.raises(MergescopeError, match=r"429 .*in 250 seconds"):
        mergescope.load("a/b")
    hub.failure = 429
    with pytest.raises(MergescopeError, match=r"429 .*later"):
        mergescope.load("a/b")
    assert pauses == [3, 2, 1, 2, 4]


def test_a_large_repository_is_listed_page_by_page(hub):
    hub.repos["a/b"] = {f"samples/{number}.wav": b"" for number in range(2500)} | {"tokenizer.json": JSON}
    assert ids("a/b") == IDS


def test_weights_on_the_hub_are_read_by_range(hub):
    shards = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
    described = ["model.safetensors.index.json", "config.json"]
    hub.repos["a/b"] = REPO | dict.fromkeys([*shards, *described, "consolidated.safetensors"], b"0123456789")
    hub.claimed_sizes[shards[1]] = 60 << 20
    files = sources.weight_files("a/b")
    assert [file.name for file in files] == shards + described
    assert (files[0].read(7, 100), files[1].read(50 << 20, 3), files[1].size) == (b"789", bytes(3), 60 << 20)
    assert hub.sent < 100
    hub.repos["a/b"] = REPO | {"pytorch_model.bin": b""}
    with pytest.raises(MergescopeError, match="pickle"):
        sources.weight_files("a/b")


def test_weights_on_this_computer(tmp_path):
    for name in "x-00001-of-00002.gguf", "x-00002-of-00002.gguf", "mtp-x.gguf":
        write_gguf(tmp_path / name)
    for source in tmp_path, tmp_path / "x-00002-of-00002.gguf":
        assert [file.name[2:7] for file in sources.weight_files(source)] == ["00001", "00002"]
    for name in "tokenizer.json", "model.safetensors", "config.json":
        (tmp_path / name).write_bytes(b"{}")
    assert [file.name for file in sources.weight_files(tmp_path / "tokenizer.json")] == [
        "model.safetensors",
        "config.json",
    ]
    with pytest.raises(MergescopeError, match="not a model"):
        sources.weight_files(tmp_path, anonymous=True)

import json
from hashlib import sha256

import pytest

import mergescope
from mergescope import MergescopeError, sources
from tests.tiny_files import IDS, JSON, TEXT, write_gguf


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


def blob(root, data):
    put(root / "blobs" / f"sha256-{sha256(data).hexdigest()}", data)
    return f"sha256:{sha256(data).hexdigest()}"


def manifest(digest):
    licence = {"mediaType": "application/vnd.ollama.image.license", "digest": "sha256:" + "0" * 64}
    return {"layers": [licence, {"mediaType": "application/vnd.ollama.image.model", "digest": digest}]}


@pytest.fixture
def model(home):
    return write_gguf(home / "model").read_bytes()


@pytest.fixture
def ollama(home, model):
    root = home / ".ollama/models"
    whole = manifest(blob(root, model))
    by_digest = {"digest": blob(root, json.dumps(whole).encode()), "format": "gguf"}
    for name, content in {
        "manifests/registry.ollama.ai/library/llama3.2/latest": whole,
        "manifests/registry.ollama.ai/library/qwen3/0.6b": whole,
        "manifests/hf.co/Owner/Repo-GGUF/Q4_K_M": whole,
        "manifests/registry.ollama.ai/library/new/latest": b"an older manifest, which is not read",
        "manifests-v2/ollama.com/library/new/latest": {"manifests": [{"format": "safetensors"}, by_digest]},
        "manifests-v2/host%3A5000/me/inline/latest": {"manifests": [whole]},
        "manifests/registry.ollama.ai/library/cloud/latest": {"layers": None},
        "manifests/registry.ollama.ai/library/gone/latest": manifest("sha256:" + "1" * 64),
        "manifests/registry.ollama.ai/library/damaged/latest": manifest("../../../model"),
    }.items():
        put(root / name, content)
    return root


@pytest.mark.parametrize(
    "name", ["llama3.2", "Llama3.2:latest", "library/llama3.2", "qwen3:0.6b", "hf.co/owner/repo-gguf:q4_k_m", "new"]
)
def test_ollama_by_name(ollama, name):
    tokenizer = mergescope.load(f"ollama:{name}")
    assert (tokenizer.name, tokenizer.encode(TEXT).tolist()) == (f"ollama:{name}", IDS)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("qwen3", "Did you mean ollama:qwen3:0.6b"),
        ("mistral", "ollama pull mistral"),
        ("../../../../model", "no such model"),
        ("cloud", "cloud or safetensors"),
        ("gone", "is missing"),
        ("damaged", "manifest is damaged"),
    ],
)
def test_ollama_failures(ollama, name, message):
    with pytest.raises(MergescopeError, match=message):
        mergescope.load(f"ollama:{name}")


def test_ollama_store_can_be_moved(ollama, home, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(ollama.rename(home / "elsewhere")))
    assert mergescope.load("ollama:llama3.2").encode(TEXT).tolist() == IDS


def test_an_empty_computer_lists_nothing(home):
    assert sources.local_models() == []


def test_everything_listed_opens(ollama, home, model):
    put(home / ".lmstudio-home-pointer", f"\ufeff{home / 'studio'}\r\n".encode())
    put(home / "studio/settings.json", {"downloadsFolder": str(home / "moved")})
    put(home / ".lmstudio/settings.json", b"{")
    put(home / "hub/models--a--b/refs/main", b"abc")
    put(home / "hub/models--a--weights/refs/main", b"abc")
    for name in (
        "studio/models/p/m/one.gguf",
        "studio/models/p/m/mmproj-one.gguf",
        "moved/p/m/two.gguf",
        "hub/models--a--g/snapshots/abc/q/three.gguf",
        "hub/models--a--g/snapshots/abc/x-00002-of-00002.gguf",
        "hub/models--a--weights/snapshots/abc/model.safetensors",
    ):
        put(home / name, model)
    for name in ("hub/models--a--b/snapshots/abc/tokenizer.json", ".lmstudio/models/p/mlx/tokenizer.json"):
        put(home / name, JSON)

    listed = sources.local_models()
    assert {(store, label) for label, _, store in listed} == {
        *(("Ollama", name) for name in ("llama3.2", "qwen3:0.6b", "hf.co/Owner/Repo-GGUF:Q4_K_M", "new")),
        ("Ollama", "host:5000/me/inline"),
        *(("LM Studio", name) for name in ("p/one", "p/two", "p/mlx")),
        *(("Hugging Face cache", name) for name in ("a/b", "a/g/three.gguf")),
    }
    assert all(mergescope.load(source).encode(TEXT).tolist() == IDS for _, source, _ in listed)


def test_an_ollama_name_gives_ollamas_ids_unless_told_otherwise(ollama):
    assert mergescope.load("ollama:huggingface.co/Owner/Repo-GGUF:Q4_K_M").spec.about.runtime == "ollama"
    assert mergescope.load("ollama:llama3.2", runtime="llama.cpp").spec.about.runtime == "llama.cpp"


def test_a_name_as_ollama_prints_it_gets_its_prefix_suggested(ollama):
    with pytest.raises(MergescopeError, match=r"Did you mean ollama:llama3\.2:latest"):
        mergescope.load("llama3.2:latest")
    assert sources.suggestion("llama3.2:latest", anonymous=True) is None


def test_two_models_with_one_file_name_get_two_labels(home, model):
    for folder in "ab":
        put(home / f".lmstudio/models/p/{folder}/ggml-model.gguf", model)
    assert [listed.label for listed in sources.local_models()] == [
        f"p/ggml-model (.lmstudio/models/p/{folder}/ggml-model.gguf)" for folder in "ab"
    ]

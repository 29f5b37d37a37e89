"""Tokenizers to offer by name: well-known open ones, and those of models that are already on this computer."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path, user_config_path

from mergescope.errors import MergescopeError
from mergescope.formats.files import LocalFile, read_json, read_text
from mergescope.formats.folders import first_part_name, is_model_gguf
from mergescope.sources import hub, ollama
from mergescope.sources.names import HubName


class Listed(NamedTuple):
    """A tokenizer that can be offered in a menu."""

    label: str
    source: str  # What to pass to `mergescope.load`.
    store: str  # Where it is kept, such as "Ollama".


# All of these can be downloaded without an account.
WELL_KNOWN = [
    Listed("GPT-2", "openai-community/gpt2", "Hugging Face"),
    Listed("GPT-4", "cl100k_base", "tiktoken"),
    Listed("GPT-4o", "o200k_base", "tiktoken"),
    Listed("Qwen3", "Qwen/Qwen3-0.6B", "Hugging Face"),
    Listed("DeepSeek-V3", "deepseek-ai/DeepSeek-V3", "Hugging Face"),
    Listed("SmolLM2", "HuggingFaceTB/SmolLM2-135M-Instruct", "Hugging Face"),
    Listed("TinyLlama (Llama 2's vocabulary)", "TinyLlama/TinyLlama-1.1B-Chat-v1.0", "Hugging Face"),
    Listed("BERT", "google-bert/bert-base-uncased", "Hugging Face"),
    Listed("T5", "google-t5/t5-small", "Hugging Face"),
    Listed("XLM-RoBERTa", "FacebookAI/xlm-roberta-base", "Hugging Face"),
]


def local_models() -> list[Listed]:
    """Return the models that Ollama, LM Studio, llama.cpp and the Hugging Face cache hold. No model file is opened."""
    found = [Listed(name, ollama.PREFIX + name, "Ollama") for name in ollama.models()]
    for store in (_lm_studio, _hub_cache, _llama_cpp):
        with suppress(OSError, UnicodeError):  # One unreadable store should not hide the others.
            found.extend(store())
    return list(_with_distinct_labels(list(dict.fromkeys(found))))


def _with_distinct_labels(models: list[Listed]) -> Iterator[Listed]:
    """Two stores may have a model of one name, and many folders have a file such as `ggml-model-Q4_K_M.gguf`."""
    uses = Counter(model.label for model in models)
    for model in models:
        label = model.label if uses[model.label] == 1 else f"{model.label} ({without_home(model.source)})"
        yield model._replace(label=label)


def without_home(source: str) -> str:
    """Return a path as seen from the home folder, which often has the user's name. Any other source is unchanged."""
    return source.removeprefix(os.path.join(Path.home(), ""))


def _ggufs(folder: Path, pattern: str) -> list[Path]:
    paths = [path for path in sorted(folder.glob(pattern)) if is_model_gguf(path.name) and path.is_file()]
    return [path for path in paths if path.name == first_part_name(path.name)]


def _lm_studio_roots() -> Iterator[Path]:
    """Yield the folders where LM Studio may keep models. A user can move both its home and its downloads."""
    homes = [Path.home() / ".lmstudio", Path.home() / ".cache" / "lm-studio"]
    with suppress(MergescopeError):
        moved_home = read_text(LocalFile(Path.home() / ".lmstudio-home-pointer")).strip()
        homes.insert(0, Path(moved_home))
    for folder in (user_config_path("LM Studio", appauthor=False, roaming=True), *homes):
        with suppress(MergescopeError, KeyError, TypeError):
            if downloads := read_json(LocalFile(folder / "settings.json"))["downloadsFolder"]:
                yield Path(downloads)
    for home in homes:
        yield home / "models"


def _lm_studio() -> Iterator[Listed]:
    """Yield LM Studio's models, which lie at PUBLISHER/MODEL/FILE."""
    for root in _lm_studio_roots():
        for path in _ggufs(root, "*/*/*.gguf"):
            yield Listed(f"{path.parts[-3]}/{path.stem}", str(path), "LM Studio")
        for path in sorted(root.glob("*/*/tokenizer.json")):  # Its MLX models.
            yield Listed("/".join(path.parts[-3:-1]), str(path.parent), "LM Studio")


def _hub_cache() -> Iterator[Listed]:
    from huggingface_hub import constants

    for root in (constants.HF_HUB_CACHE, os.environ.get("LLAMA_CACHE")):
        if root:
            for folder in sorted(Path(root).glob("models--*")):
                yield from _cached_repository(folder)


def _cached_repository(folder: Path) -> Iterator[Listed]:
    """Yield a repository's own tokenizer if its files are cached, and then the newest copy of each of its GGUFs."""
    repo = folder.name.removeprefix("models--").replace("--", "/")
    snapshot = hub.snapshot_of(folder, "main")
    file_names = {path.name for path in snapshot.glob("*") if path.suffix != ".gguf"}
    if hub.needed(HubName(repo), file_names):
        yield Listed(repo, str(snapshot), "Hugging Face cache")
    oldest_first = sorted(_ggufs(folder, "snapshots/**/*.gguf"), key=os.path.getmtime)
    newest = {path.name: path for path in oldest_first}
    for name in sorted(newest):
        yield Listed(f"{repo}/{name}", str(newest[name]), "Hugging Face cache")


def _llama_cpp() -> Iterator[Listed]:
    root = Path(os.environ.get("LLAMA_CACHE") or user_cache_path("llama.cpp", appauthor=False, opinion=False))
    return (Listed(path.stem, str(path), "llama.cpp") for path in _ggufs(root, "*.gguf"))

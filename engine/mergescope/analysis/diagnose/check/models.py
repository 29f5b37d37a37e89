"""Finds the models in folders: each GGUF, each Hugging Face folder, and each loose tokenizer file."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from mergescope.errors import MergescopeError
from mergescope.formats.files import LocalFile
from mergescope.formats.folders import SPLIT_PART, VOCABULARY_NAMES, is_side_file, usual_name
from mergescope.formats.gguf.header import read_header
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.recognize import Content, recognize
from mergescope.loading import Place

# A file with another name is opened to see whether it is a tokenizer. Ollama's files have no extension.
_POSSIBLE_SUFFIXES = ("", ".json", ".model", ".tiktoken", ".bin", ".tokenizer")
_MOST_BYTES_TO_TRY = 64 << 20


class FoundModels(NamedTuple):
    sources: list[str]  # For `load`.
    passed_over: dict[str, str]  # Why each of some files and folders was left out.


def find_models(places: Iterable[Place]) -> FoundModels:
    """Return every model in some files, folders and names. Folders are searched at any depth, except hidden ones.

    What is not a folder is returned as it is, and so is a folder without a model, so that opening it gives the reason.
    """
    found = FoundModels([], {})
    for place in places:
        folder = os.path.expanduser(place)
        inside = list(_models_under(folder, found.passed_over)) if os.path.isdir(folder) else []
        found.sources.extend(inside or [os.fspath(place)])
    return found._replace(sources=_without_repeats(found.sources))


def _models_under(root: str, passed_over: dict[str, str]) -> Iterator[str]:
    def unreadable(error: OSError) -> None:
        passed_over[str(error.filename)] = f"it cannot be read ({error.strerror})"

    visited = set()
    for folder, subfolders, names in os.walk(root, onerror=unreadable, followlinks=True):
        # Links may lead in a circle.
        if os.path.realpath(folder) in visited:
            subfolders.clear()
            continue
        visited.add(os.path.realpath(folder))
        # In a Hugging Face cache, `snapshots` has the same files as `blobs`, under their real names.
        skipped = {"blobs"} if "snapshots" in subfolders else set()
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name not in skipped)
        yield from _models_in(folder, sorted(name for name in names if not name.startswith(".")), passed_over)


def _models_in(folder: str, names: list[str], passed_over: dict[str, str]) -> Iterator[str]:
    is_model_folder = any(usual_name(name) in VOCABULARY_NAMES for name in names)
    if is_model_folder:
        yield folder
    for name in names:
        path = os.path.join(folder, name)
        if name.lower().endswith(".gguf"):
            if _is_sidecar(path):
                passed_over[path] = "it goes with a model, and has no tokenizer of its own"
            else:
                yield path
        elif not is_model_folder and not is_side_file(usual_name(name)) and _is_tokenizer(path):
            yield path
    if not is_model_folder and "tokenizer_config.json" in names and not any(n.endswith(".gguf") for n in names):
        yield folder  # Its vocabulary is missing, or has an unusual name.


def _is_sidecar(path: str) -> bool:
    """Whether a GGUF is a vision or audio projector, a LoRA adapter or an importance matrix."""
    if not re.search("mmproj|imatrix|lora|adapter|vision|clip", os.path.basename(path), re.IGNORECASE):
        return False  # This spares reading every model's header twice.
    try:
        return PREFIX + "tokens" not in read_header(LocalFile(path)).values and not SPLIT_PART.fullmatch(path)
    except MergescopeError:
        return False


def _is_tokenizer(path: str) -> bool:
    if Path(path).suffix.lower() not in _POSSIBLE_SUFFIXES:
        return False
    try:
        file = LocalFile(path)
        if file.read(0, 4) == b"GGUF":
            return PREFIX + "tokens" in read_header(file).values
        if file.size > _MOST_BYTES_TO_TRY:
            return False
        content, _ = recognize(file)
    except MergescopeError:
        return False
    if content == Content.TOKENIZER_BIN:  # Its first bytes say little, and other programs write .bin files too.
        return "tok" in file.name.lower() or "llama" in file.name.lower()
    # Any JSON object of numbers, such as a file of scores, could pass for a vocab.json.
    return content not in (Content.MERGES, Content.CONFIG, Content.VOCAB_JSON, Content.VOCAB_TXT)


def _without_repeats(sources: list[str]) -> list[str]:
    """Each model once, though it was named twice or by several of its parts."""
    by_model: dict[str, str] = {}
    for source in sources:
        path = os.path.abspath(source) if os.path.lexists(source) else source
        by_model.setdefault(SPLIT_PART.sub(r"\1-of-\3", path), source)
    return list(by_model.values())

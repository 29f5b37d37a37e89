"""Finds the models in folders: each GGUF, each Hugging Face folder, and each loose tokenizer file."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from mergescope.errors import MergescopeError
from mergescope.formats import read_local
from mergescope.formats.files import LocalFile
from mergescope.formats.folders import SPLIT_PART, VOCABULARY_NAMES, class_without_vocabulary, is_side_file, usual_name
from mergescope.formats.gguf.header import read_header
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.recognize import Content, are_word_codes, recognize
from mergescope.loading import Place

# A file with another name is opened to see whether it is a tokenizer. Ollama's files have no extension.
_POSSIBLE_SUFFIXES = ("", ".json", ".model", ".tiktoken", ".bin", ".tokenizer", ".spm")
# A file with such a name is opened whatever its extension, and is listed if it cannot be checked.
_TELLING_NAME = re.compile(r"(?i)tokeni[sz]er|tiktoken|vocab|codes|bpe|merges|\.(sp)?model\b")
_NEVER_TOKENIZERS = (".py", ".pyc", ".js", ".ts", ".rs", ".c", ".cpp", ".h", ".md", ".ipynb")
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
        if not inside:
            found.passed_over.pop(folder, None)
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
    has_vocabulary = any(usual_name(name) in VOCABULARY_NAMES for name in names)
    if has_vocabulary:
        yield folder
    has_others = False
    for name in names:
        path = os.path.join(folder, name)
        place = usual_name(name)
        if name.lower().endswith(".gguf"):
            if _is_sidecar(path):
                passed_over[path] = "it goes with a model, and has no tokenizer of its own"
                continue
        elif (
            is_side_file(place)
            or (has_vocabulary and _is_read_with_folder(name, names))
            or not _is_tokenizer(path, passed_over)
        ):
            continue
        elif has_vocabulary:
            passed_over[path] = "its folder was checked as one model, by another file (name it to have it checked)"
            continue
        has_others = True
        yield path
    if "tokenizer_config.json" in names and not has_vocabulary and not has_others:
        if class_name := _class_without_vocabulary_in(folder):
            passed_over[folder] = f"its class, {class_name}, has no vocabulary to check"
        else:
            yield folder  # Its vocabulary is missing.
    elif "config.json" in names and any(name.endswith(".safetensors") for name in names) and not has_vocabulary:
        passed_over[folder] = "it has a model's weights, and no tokenizer of the usual names"


def _class_without_vocabulary_in(folder: str) -> str | None:
    try:
        return class_without_vocabulary(LocalFile(os.path.join(folder, "tokenizer_config.json")))
    except MergescopeError:
        return None  # The folder's own check reports that, and the others go on.


def _is_read_with_folder(name: str, names: list[str]) -> bool:
    """Beside `tokenizer.json`, a copy such as `tokenizer (1).json` is not."""
    place = usual_name(name)
    return place in (*VOCABULARY_NAMES, "merges.txt", "target.spm") and (place == name or place not in names)


def _is_sidecar(path: str) -> bool:
    """Whether a GGUF is a vision or audio projector, a LoRA adapter or an importance matrix."""
    if not re.search("mmproj|imatrix|lora|adapter|vision|clip", os.path.basename(path), re.IGNORECASE):
        return False  # This spares reading every model's header twice.
    try:
        return PREFIX + "tokens" not in read_header(LocalFile(path)).values and not SPLIT_PART.fullmatch(path)
    except MergescopeError:
        return False


def _is_tokenizer(path: str, passed_over: dict[str, str]) -> bool:
    """Whether a file with no usual name holds a tokenizer. One that only sounds like it is entered in `passed_over`."""
    suffix = Path(path).suffix.lower()
    sounds_like_one = bool(_TELLING_NAME.search(os.path.basename(path))) and suffix not in _NEVER_TOKENIZERS
    if not sounds_like_one and suffix not in _POSSIBLE_SUFFIXES:
        return False
    try:
        return _holds_tokenizer(LocalFile(path), sounds_like_one)
    except MergescopeError as error:
        if sounds_like_one:
            passed_over[path] = f"it cannot be opened as a tokenizer ({str(error).rstrip('.')})"
        return False


def _holds_tokenizer(file: LocalFile, sounds_like_one: bool) -> bool:
    if file.read(0, 4) == b"GGUF":
        try:
            return PREFIX + "tokens" in read_header(file).values
        except MergescopeError:
            return True  # It is a damaged model, which its check will report.
    if file.size > _MOST_BYTES_TO_TRY:
        return False
    content, _ = recognize(file)
    if content == Content.TOKENIZER_BIN and not sounds_like_one:
        read_local(file)  # Its first bytes say little, and other programs write .bin files too.
    if content == Content.MERGES:
        return are_word_codes(file)  # Other merges are read with their vocabulary.
    if content in (Content.VOCAB_JSON, Content.VOCAB_TXT):
        return sounds_like_one  # Any JSON object of numbers, such as a file of scores, could pass for one.
    return content != Content.CONFIG


def _without_repeats(sources: list[str]) -> list[str]:
    """Each model once, though it was named twice or by several of its parts."""
    by_model: dict[str, str] = {}
    for source in sources:
        path = os.path.abspath(source) if os.path.lexists(source) else source
        by_model.setdefault(SPLIT_PART.sub(r"\1-of-\3", path), source)
    return list(by_model.values())

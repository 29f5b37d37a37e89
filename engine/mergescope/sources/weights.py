"""The files that hold a model's weights, on this computer or on the Hub. Only the ranges that are read are fetched."""

import os
from collections.abc import Collection
from pathlib import Path

from mergescope.errors import MergescopeError
from mergescope.formats.files import File, LocalFile
from mergescope.formats.folders import folder_files, is_model_gguf, part_names
from mergescope.progress import Progress
from mergescope.sources import hub, ollama
from mergescope.sources.hub_errors import explained
from mergescope.sources.hub_files import RangeFile
from mergescope.sources.names import HubName, parse_hub_name

_INDEX = "model.safetensors.index.json"
_CONFIG = "config.json"


def weight_files(
    source: str | os.PathLike[str], *, progress: Progress | None = None, anonymous: bool = False
) -> list[File]:
    """Return the weight files of a model, given a file, a folder or a name that `mergescope.load` takes.

    These are all parts of a GGUF in order, or else the safetensors shards in order, followed by
    model.safetensors.index.json and config.json if there are such. A tokenizer file stands for its folder. `progress`
    and `anonymous` are as for `fetch`; with `anonymous`, only names on the Hub are taken.
    """
    name = os.fspath(source).strip()
    path = Path(os.path.expanduser(source))
    if not anonymous and os.path.lexists(path):
        return _local(path)
    if not anonymous and name.startswith(ollama.PREFIX):
        return [LocalFile(ollama.find(name))]
    if place := parse_hub_name(name):
        return _remote(place, progress, anonymous)
    raise MergescopeError(f"{name[:200]!r} is not a model with weights. Give a GGUF, a model folder or a Hub name.")


def _local(path: Path) -> list[File]:
    if not path.is_dir() and LocalFile(path).read(0, 4) == b"GGUF":
        return [LocalFile(path.with_name(name)) for name in part_names(path.name) or [path.name]]
    folder = path if path.is_dir() else path.parent
    files = {file.name: file for file in folder_files(folder)}
    wanted = _safetensors(files, "", path.name)
    if not wanted and path.is_dir() and (ggufs := sorted(filter(is_model_gguf, files))):
        return _local(folder / ggufs[0])
    if not wanted:
        raise _no_weights(str(path), files)
    return [files[name] for name in wanted]


def _remote(name: HubName, progress: Progress | None, anonymous: bool) -> list[File]:
    with explained(name, anonymous):
        commit, paths = hub.listing(name, anonymous)
    tokenizer = hub.needed(name, paths)
    if tokenizer and tokenizer[0].lower().endswith(".gguf"):
        wanted = tokenizer
    else:
        folder, _, named = name.path.rpartition("/") if name.path in paths else (name.path, "", "")
        wanted = _safetensors(paths, f"{folder}/" if folder else "", named) or hub.gguf_parts(name, paths)
    if not wanted:
        raise _no_weights(str(name), paths)
    return [RangeFile(name, path, commit, progress, anonymous) for path in wanted]


def _safetensors(paths: Collection[str], prefix: str, named: str) -> list[str]:
    """The shards in one folder, and what describes them. `named` is the file that the user gave, if any.

    transformers' own `model*.safetensors` come before others, such as Mistral's `consolidated.safetensors`.
    """
    names = [path.removeprefix(prefix) for path in sorted(paths) if path.startswith(prefix)]
    shards = [name for name in names if name.endswith(".safetensors") and "/" not in name]
    usual = [name for name in shards if name == "model.safetensors" or name.startswith("model-")]
    if named in shards and named not in usual:
        shards = [named]
    elif usual:
        shards = usual
    described = [_INDEX, _CONFIG] if shards == usual else [_CONFIG]
    return [prefix + name for name in (*shards, *described) if shards and name in names]


def _no_weights(place: str, paths: Collection[str]) -> MergescopeError:
    if any(path.endswith((".pt", ".pth", ".ckpt")) or "pytorch_model" in path for path in paths):
        return MergescopeError(
            f"{place} has its weights only as a PyTorch pickle, which is never opened. Convert it to safetensors."
        )
    return MergescopeError(f"{place} has no weights: there is no GGUF or .safetensors file. Give the whole model.")

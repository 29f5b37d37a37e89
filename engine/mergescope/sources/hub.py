"""The tokenizer files of a repository on the Hugging Face Hub. Only data is fetched, and nothing in it is run."""

import io
import json
import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from inspect import signature
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.formats.files import File, LocalFile, MemoryFile, read_all, read_json
from mergescope.formats.folders import MAIN_NAMES, first_part_name, is_model_gguf, is_side_file
from mergescope.progress import Progress
from mergescope.sources.hub_errors import explained
from mergescope.sources.hub_files import HeaderFile, RangeFile, kept_headers, size_at
from mergescope.sources.names import HubName
from mergescope.sources.transfer import TIMEOUT_SECONDS, cache_folder, check_size, keep, patiently

# The files that make a tokenizer, in order of precedence.
_GROUPS = (
    ["vocab.json", "source.spm"],
    *([name] for name in MAIN_NAMES),
    ["merges.txt", "vocab.json"],
    ["merges.txt", "vocab.txt"],
    ["vocab.txt"],
    ["vocab.json"],
)
# Some configs make transformers 4 convert one of these, although there is a tokenizer.json.
_READ_DESPITE_JSON = ("tokenizer.model", "spiece.model")
_USUAL_QUANTS = ("Q4_K_M", "Q8_0")
_PAGE_SIZE = 1000
_OTHER_ENDINGS = (".tiktoken", ".model", "tokenizer.bin")


def fetch(name: HubName, progress: Progress | None, anonymous: bool) -> list[File]:
    """The Hub is asked first, since a tokenizer may have been repaired there. If that fails, a kept copy serves."""
    try:
        with explained(name, anonymous):
            return _from_hub(name, progress, anonymous)
    except MergescopeError:
        if anonymous or not (files := _from_cache(name)):
            raise
        return files


def listing(name: HubName, anonymous: bool) -> tuple[str, set[str]]:
    """The commit that a name stands for, and the paths of the repository's files."""
    from huggingface_hub import list_repo_files, model_info

    token = False if anonymous else None
    info = patiently(lambda: model_info(name.repo, revision=name.revision, token=token, timeout=TIMEOUT_SECONDS))
    commit = info.sha or name.revision
    paths = [sibling.rfilename for sibling in info.siblings or ()]
    if not 0 < len(paths) < _PAGE_SIZE:
        # That one answer is not sure to list a large repository whole. The tree is, page by page.
        paths = patiently(lambda: list_repo_files(name.repo, revision=commit, token=token))
    return commit, set(paths)


def needed(name: HubName, paths: Collection[str]) -> list[str]:
    """The files to read, of all those in a repository. The main one is last, so that its presence shows a whole set."""
    one_file = name.path in paths
    folder = name.path.rpartition("/")[0] if one_file else name.path
    prefix = f"{folder}/" if folder else ""
    inside = sorted(path for path in paths if path.startswith(prefix))
    groups = [[prefix + member for member in group] for group in _GROUPS]
    groups += [[path] for path in inside if path.endswith(_OTHER_ENDINGS) and "/" not in path.removeprefix(prefix)]
    whole = [group for group in groups if all(path in paths for path in group)]
    if one_file and not name.path.lower().endswith(".gguf"):
        whole = [*(group for group in whole if name.path in group), [name.path]]
    elif one_file or name.quant or not whole:
        return gguf_parts(name, paths)
    sides = [path for path in inside if is_side_file(path.removeprefix(prefix)) and path != name.path]
    if whole[0] == [prefix + "tokenizer.json"] and not one_file:
        sides += [prefix + other for other in _READ_DESPITE_JSON if prefix + other in paths]
    return [*sides, *whole[0]]


def gguf_parts(name: HubName, paths: Collection[str]) -> list[str]:
    """All parts of the GGUF that a name picks, as llama.cpp and Ollama pick it. A sidecar is taken only by its path."""
    prefix = f"{name.path}/" if name.path else ""
    models = sorted(path for path in paths if path.startswith(prefix) and is_model_gguf(path))
    if name.path in paths:
        choices = [name.path]
    elif name.quant.lower().endswith(".gguf"):
        choices = [path for path in sorted(paths) if PurePosixPath(path).name.lower() == name.quant.lower()]
    elif name.quant.lower() in ("", "latest"):
        choices = [*(path for quant in _USUAL_QUANTS for path in _of_quant(quant, models)), *models]
    else:
        choices = _of_quant(name.quant, models)
    return [path for path in sorted(paths) if choices and first_part_name(path) == first_part_name(choices[0])]


def _of_quant(quant: str, paths: list[str]) -> list[str]:
    return list(filter(re.compile(rf"(?<![a-z0-9]){re.escape(quant)}[-./]", re.IGNORECASE).search, paths))


def _from_hub(name: HubName, progress: Progress | None, anonymous: bool) -> list[File]:
    commit, paths = listing(name, anonymous)
    wanted = needed(name, paths)
    if not wanted:
        raise MergescopeError(_nothing_there(name, paths))
    if wanted[0].lower().endswith(".gguf"):
        return [HeaderFile(name, path, commit, progress, anonymous) for path in wanted]
    if not anonymous:
        copies = [_download(name, path, progress, limits.MAX_FILE_BYTES) for path in wanted]
        keep(_record(name), json.dumps(copies).encode())
        return [LocalFile(copy) for copy in copies]
    files: list[File] = []
    for path in wanted:
        remote = RangeFile(name, path, commit, progress, anonymous)
        check_size(f"{name.repo}/{path}", remote.size, limits.MAX_VISITOR_UPLOAD_BYTES - sum(f.size for f in files))
        files.append(MemoryFile(remote.name, read_all(remote)))
    return files


def _nothing_there(name: HubName, paths: Collection[str]) -> str:
    folders = {path.rpartition("/")[0] for path in paths if needed(HubName(name.repo), [path.rpartition("/")[2]])}
    places = sorted(filter(is_model_gguf, paths)) or sorted(folders)
    examples = ", ".join(str(name._replace(path=place, quant="")) for place in places[:3])
    if examples:
        return f"{name}: the repository has no tokenizer there. Try {examples}."
    return f"{name}: the repository holds no tokenizer files. Open the model that it is based on."


def _download(name: HubName, path: str, progress: Progress | None, room: int) -> str:
    """Fetch a file into the Hugging Face cache, unless it is there, and return its path."""
    from huggingface_hub import hf_hub_download, hf_hub_url
    from huggingface_hub.utils import tqdm

    download = partial(hf_hub_download, name.repo, path, revision=name.revision)
    if "tqdm_class" not in signature(hf_hub_download).parameters:
        # Older versions report neither the size nor any progress.
        size = size_at(hf_hub_url(name.repo, path, revision=name.revision), anonymous=False)
        check_size(f"{name.repo}/{path}", size, room)
        copy = str(patiently(download))
        if progress:
            progress(size, size)
        return copy

    bars: list[tqdm] = []

    class Bar(tqdm):
        """It is told the file's size before any of it is fetched, so it is also where the limit is held."""

        def __init__(self, **settings: Any) -> None:
            check_size(f"{name.repo}/{path}", settings.get("total") or 0, room)
            unseen = {"disable": False, "file": io.StringIO()} if progress else {}
            super().__init__(**settings | {"leave": False} | unseen)
            bars.append(self)

    download = partial(download, tqdm_class=Bar)
    if not progress:
        return str(patiently(download))
    # The library updates its bar from threads of its own, and a page can only be drawn from the caller's.
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(patiently, download)
        while True:
            finished = wait([future], timeout=0.1).done
            if bars:
                progress(int(bars[-1].n), bars[-1].total)
            if finished:
                return str(future.result())


def snapshot_of(repo_folder: Path, revision: str) -> Path:
    """Where the Hugging Face cache keeps a revision of a repository."""
    ref = repo_folder / "refs" / revision
    return repo_folder / "snapshots" / (ref.read_text().strip() if ref.is_file() else revision)


def _record(name: HubName) -> Path:
    """Lists the files last fetched for a name. The cache's own `main` may move on to a commit that lacks them."""
    return cache_folder() / "hub" / f"{quote(str(name), safe='@')}.json"


def _from_cache(name: HubName) -> list[File]:
    from huggingface_hub import constants

    with suppress(MergescopeError):
        return [LocalFile(copy) for copy in read_json(LocalFile(_record(name)))]
    snapshot = snapshot_of(Path(constants.HF_HUB_CACHE, f"models--{name.repo.replace('/', '--')}"), name.revision)
    if wanted := needed(
        name, {path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file()}
    ):
        return [LocalFile(snapshot / path) for path in wanted]
    commits = kept_headers(name)
    return [HeaderFile(name, path, commits[path], None, False) for path in needed(name, commits)]

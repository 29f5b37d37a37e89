"""Sorts files that were dropped together into the tokenizers that they hold, and names each."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath, PurePosixPath

from mergescope.errors import MergescopeError
from mergescope.formats.families import family_of
from mergescope.formats.files import File, has_usual_name
from mergescope.formats.folders import MAIN_NAMES, choose, is_side_file, split_parts, usual_name
from mergescope.formats.recognize import Content
from mergescope.formats.stored import stored_json
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Spec

_VOCABULARY_NAMES = (*MAIN_NAMES, "vocab.json", "vocab.txt")
_NOT_TOKENIZERS = (".safetensors", ".md", ".jinja", ".py", ".pt", ".pth", ".onnx")


def file_groups(files: Sequence[File], is_folder: bool = False) -> list[list[File]]:
    """Return one list of files for each tokenizer, to give to `load`.

    tokenizer.json, tokenizer_config.json, a.gguf -> [[tokenizer.json, tokenizer_config.json], [a.gguf]]

    A model's folder often holds one vocabulary in several formats, and those stay together. A loose file that belongs
    to nothing gets a list of its own, so that loading it says what is wrong.
    """
    is_one_model = is_folder or any(is_side_file(usual_name(file.name)) for file in files)
    remaining = list(files)
    ggufs: list[list[File]] = []
    others: list[list[File]] = []
    while remaining:
        try:
            content, main, beside, *_ = choose(remaining)
        except MergescopeError:
            break
        # `main` may be a copy in memory. Of two files with one name, `choose` takes the last.
        group = [next(file for file in reversed(remaining) if file.name == main.name)]
        if content == Content.GGUF:
            group += [part for part in split_parts(main, beside) if part.name != main.name]
        else:
            group += [file for file in beside.values() if _goes_with(file, main, content, is_one_model, beside)]
        (ggufs if content == Content.GGUF else others).append(group)
        taken = {file.name for file in group[1:]}
        remaining = [file for file in remaining if file is not group[0] and file.name not in taken]
    groups = others + ggufs
    if not groups:
        return [list(files)]
    if is_folder:
        return groups
    return groups + [[file] for file in remaining if not file.name.lower().endswith(_NOT_TOKENIZERS)]


def _goes_with(file: File, main: File, content: Content, is_one_model: bool, beside: dict[str, File]) -> bool:
    """Whether a file is for the reader of `main`, and not a tokenizer of its own."""
    if file is beside.get("merges.txt"):
        return content == Content.VOCAB_JSON or is_one_model
    if file.name.lower().endswith(".gguf"):
        return False
    if not is_one_model:
        return file is beside.get("tokenizer_config.json")
    if usual_name(file.name) in _VOCABULARY_NAMES:
        return has_usual_name(main)
    with suppress(MergescopeError):
        if not file.name.lower().endswith(_NOT_TOKENIZERS):
            choose([file])
            return False
    return True


def named_for_its_model(tokenizer: Tokenizer, folder: str | None = None) -> Tokenizer:
    """Return it under a telling name, if its file has a usual one such as tokenizer.json."""
    spec = tokenizer.spec
    if usual_name(spec.about.files[0]) not in _VOCABULARY_NAMES:
        return tokenizer
    name = folder or _name_in_configs(spec) or _description(spec)
    return Tokenizer(replace(spec, about=replace(spec.about, name=name)))


def _name_in_configs(spec: Spec) -> str | None:
    stored = stored_json(spec)
    for value in (stored.config.get("_name_or_path"), stored.tokenizer_config.get("name_or_path")):
        if isinstance(value, str) and (name := PurePosixPath(value.replace("\\", "/")).name):
            return name
    model_type = stored.config.get("model_type")
    return model_type if isinstance(model_type, str) else None


def _description(spec: Spec) -> str:
    """`Llama 3 tokenizer.json`, or `WordPiece tokenizer.json` for a vocabulary that is not a well-known one."""
    family = family_of(spec.vocabulary)
    tokenizer_class = stored_json(spec).tokenizer_config.get("tokenizer_class")
    model = str(tokenizer_class or "").removesuffix("Fast").removesuffix("Tokenizer").removeprefix("PreTrained")
    kind = family.name if family else model or spec.about.scheme
    return f"{kind} {PurePath(spec.about.files[0]).name}"

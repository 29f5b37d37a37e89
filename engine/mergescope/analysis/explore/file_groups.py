"""Sorts files that were dropped together into the tokenizers that they hold, and names each."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath, PurePosixPath

from mergescope.errors import MergescopeError
from mergescope.formats.families import family_of
from mergescope.formats.files import File
from mergescope.formats.folders import VOCABULARY_NAMES, Choice, choose, is_side_file, split_parts, usual_name
from mergescope.formats.recognize import Content
from mergescope.formats.stored import stored_json
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Spec

_MARIAN_SOURCE = "source.spm"  # It needs the vocab.json beside it.
_MODEL_ENDINGS = (".safetensors", ".index.json", ".md", ".py")


def file_groups(files: Sequence[File], is_folder: bool = False) -> list[list[File]]:
    """Return one list of files for each tokenizer, to give to `load`.

    tokenizer.json, tokenizer_config.json, a.gguf -> [[tokenizer.json, tokenizer_config.json], [a.gguf]]

    Apart from its GGUFs, a folder is one tokenizer, as it is for `load`. A loose file that belongs to nothing gets a
    list of its own, so that loading it says what is wrong.
    """
    ggufs = [file for file in files if file.name.lower().endswith(".gguf")]
    others = [file for file in files if not file.name.lower().endswith(".gguf")]
    if not is_folder:
        groups = _loose_groups(others)
    elif _choice(others) or any(usual_name(file.name) in VOCABULARY_NAMES for file in others):
        groups = [others]
    else:
        groups = []
    groups += _loose_groups(ggufs)
    return groups or [list(files)]


def _loose_groups(files: list[File]) -> list[list[File]]:
    # With a config, several vocabulary files are one model's, in several formats.
    is_one_model = any(is_side_file(usual_name(file.name)) or file.name == _MARIAN_SOURCE for file in files)
    unreadable = [file for file in files if usual_name(file.name) in VOCABULARY_NAMES and not _choice([file])]
    if is_one_model and unreadable:
        return [files]
    groups = []
    remaining = _without(files, unreadable)
    while choice := _choice(remaining):
        groups.append(_group_of(choice, remaining, is_one_model))
        remaining = _without(remaining, groups[-1])
    unexplained = [file for file in remaining if not _is_part_of_a_model(file.name)]
    return groups + [[file] for file in unreadable + unexplained]


def _choice(files: list[File]) -> Choice | None:
    """What `load` would read among these files, or None if it would refuse them."""
    try:
        return choose(files)
    except MergescopeError:
        return None


def _group_of(choice: Choice, files: list[File], is_one_model: bool) -> list[File]:
    """The chosen file, then those that are for its reader."""
    if choice.content == Content.GGUF:
        names = {part.name for part in split_parts(choice.file, choice.beside)}
    else:
        names = {file.name for place, file in choice.beside.items() if _is_for_reader(place, choice, is_one_model)}
    # The chosen file may be a copy in memory. Of two files with one name, `choose` takes the last.
    by_name = {file.name: file for file in files}
    main = by_name.pop(choice.file.name)
    return [main, *(file for name, file in by_name.items() if name in names)]


def _is_for_reader(place: str, choice: Choice, is_one_model: bool) -> bool:
    """`place` is the usual name of a file beside the chosen one."""
    if place == "merges.txt" and choice.content in (Content.VOCAB_JSON, Content.VOCAB_TXT):
        return True
    if is_one_model and usual_name(choice.file.name) in VOCABULARY_NAMES:
        return is_side_file(place) or place in (*VOCABULARY_NAMES, "merges.txt", "target.spm")
    return is_side_file(place)


def _without(files: list[File], taken: list[File]) -> list[File]:
    return [file for file in files if not any(file is other for other in taken)]


def _is_part_of_a_model(name: str) -> bool:
    return is_side_file(usual_name(name)) or name.lower().endswith(_MODEL_ENDINGS)


def named_for_its_model(tokenizer: Tokenizer, folder: str | None = None) -> Tokenizer:
    """Return it under a telling name, if its file has a usual one such as tokenizer.json."""
    spec = tokenizer.spec
    if usual_name(spec.about.files[0]) not in VOCABULARY_NAMES:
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

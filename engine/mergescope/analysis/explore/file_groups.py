"""Sorts files that were dropped together into the tokenizers that they hold, and names each."""

from collections.abc import Sequence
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
_MODEL_ENDINGS = (".safetensors", ".index.json", ".md", ".py")


def file_groups(files: Sequence[File], is_folder: bool = False) -> list[list[File]]:
    """Return one list of files for each tokenizer, to give to `load`.

    tokenizer.json, tokenizer_config.json, a.gguf -> [[tokenizer.json, tokenizer_config.json], [a.gguf]]

    A model's folder often holds one vocabulary in several formats, and those stay together. A loose file that belongs
    to nothing gets a list of its own, so that loading it says what is wrong.
    """
    is_one_model = is_folder or any(is_side_file(usual_name(file.name)) for file in files)
    groups = []
    remaining = list(files)
    while group := _next_group(remaining, is_one_model):
        groups.append(group)
        remaining = [file for file in remaining if not any(file is member for member in group)]
    if not groups:
        return [list(files)]
    # What is left holds no tokenizer. In a folder, the first reader may still have a use for it.
    if is_folder:
        if not groups[0][0].name.lower().endswith(".gguf"):
            groups[0] += [file for file in remaining if not file.name.lower().endswith(".gguf")]
        return groups
    unexplained = [file for file in remaining if not _is_part_of_a_model(file.name)]
    return groups + [[file] for file in unexplained]


def _next_group(files: list[File], is_one_model: bool) -> list[File]:
    """The tokenizer that `load` would choose, with the files that are for its reader. Empty if there is none."""
    try:
        choice = choose(files)
    except MergescopeError:
        return []
    # The chosen file may be a copy in memory. Of two files with one name, `choose` takes the last.
    main = next(file for file in reversed(files) if file.name == choice.file.name)
    if choice.content == Content.GGUF:
        return [main, *(part for part in split_parts(main, choice.beside) if part.name != main.name)]
    group = [main]
    for place, file in choice.beside.items():
        is_its_merges = place == "merges.txt" and choice.content == Content.VOCAB_JSON
        is_other_format = is_one_model and has_usual_name(main) and place in (*_VOCABULARY_NAMES, "merges.txt")
        if is_side_file(place) or is_its_merges or is_other_format:
            group.append(file)
    return group


def _is_part_of_a_model(name: str) -> bool:
    return is_side_file(usual_name(name)) or name.lower().endswith(_MODEL_ENDINGS)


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

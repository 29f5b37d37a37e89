"""Which of several files is the tokenizer, and which belong with it."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mergescope.errors import MergescopeError
from mergescope.formats.files import File, LocalFile, has_usual_name, path_of
from mergescope.formats.recognize import Content, are_word_codes, recognize

SIDE_NAMES = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "generation_config.json",
    "config.json",
)
SENTENCEPIECE_NAMES = (
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
    "sentencepiece.model",
    "spm.model",
    "source.spm",
)
# In order of precedence. After these come vocab.json with its merges, vocab.txt, and vocab.json alone.
MAIN_NAMES = ("tokenizer.json", "tekken.json", *SENTENCEPIECE_NAMES)
TEMPLATE_FOLDER = "additional_chat_templates"  # Holds a NAME.jinja for each chat template but the default.
_OTHER_NAMES = {"encoder.json": "vocab.json", "vocab.bpe": "merges.txt"}
# GGUFs that come with a model and are not it: vision or audio parts, importance matrices and draft models.
_SIDECAR = re.compile(
    r"(?i:mmproj|imatrix.gguf|^(imatrix|mtp-|dflash-|eagle3-|dspark-))|[-_.](mtp|dflash|eagle3|dspark)-"
)
_MAX_PARTS = 999
_SPLIT_PART = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.gguf", re.IGNORECASE)


class Choice(NamedTuple):
    content: Content
    file: File
    beside: dict[str, File]  # By their usual names, such as "merges.txt", whatever they are called.
    notes: tuple[str, ...] = ()
    alone: bool = False  # The user named this one file, and not a folder or several files.
    repository: str = ""  # The model's name on the Hub, if it came from there.

    @property
    def place(self) -> str:
        """The usual name of the chosen file."""
        usual = {
            Content.TOKENIZER_JSON: "tokenizer.json",
            Content.VOCAB_JSON: "vocab.json",
            Content.VOCAB_TXT: "vocab.txt",
        }
        return usual.get(self.content) or usual_name(self.file.name)


def usual_name(name: str) -> str:
    """`Vocab (1).json`, as a browser saves it, and `encoder.json` are both `vocab.json`."""
    name = re.sub(r" ?\(\d+\)(?=\.\w+$)", "", name.lower())
    return _OTHER_NAMES.get(name, name)


def folder_files(folder: Path) -> list[File]:
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith(".") and path.is_file())
    except OSError as error:
        raise MergescopeError(f"{folder}: {error.strerror}.") from None
    if not paths:
        raise MergescopeError(f"The folder {folder} holds no files. Name the folder or file of one tokenizer.")
    return [LocalFile(path) for path in (*paths, *_named_templates(folder))]


def _named_templates(folder: Path) -> list[Path]:
    return [path for path in sorted((folder / TEMPLATE_FOLDER).glob("[!.]*.jinja")) if path.is_file()]


def _usual_place(file: File) -> str:
    """A file's usual name. A named chat template keeps its own, after that of its folder."""
    path = path_of(file)
    if path:
        is_named_template = Path(path).parent.name == TEMPLATE_FOLDER
    else:  # A file that was uploaded has lost its folder.
        is_named_template = file.name.endswith(".jinja") and usual_name(file.name) not in SIDE_NAMES
    return f"{TEMPLATE_FOLDER}/{file.name}" if is_named_template else usual_name(file.name)


def is_side_file(place: str) -> bool:
    """Whether a usual name is that of a config or a chat template."""
    return place in SIDE_NAMES or (place.startswith(f"{TEMPLATE_FOLDER}/") and place.endswith(".jinja"))


def belonging(choice: Choice) -> list[File]:
    """The chosen file, and those beside it that are part of the same model."""
    vocabularies = (*MAIN_NAMES, "vocab.json", "merges.txt", "vocab.txt")
    beside = [
        file
        for place, file in choice.beside.items()
        if is_side_file(place) or place in vocabularies or _same_model(file.name, choice.file.name)
    ]
    return [choice.file, *beside]


def choose(files: Sequence[File]) -> Choice:
    """The tokenizer among files that came together. A usual name is tried first, since a look may be a download."""
    if not files:
        raise MergescopeError("No file was given.")
    beside = {_usual_place(file): file for file in files}
    if len(files) == 1:
        return _completed(*recognize(files[0]), beside)._replace(alone=True)
    named = [beside[name] for name in MAIN_NAMES if name in beside]
    loose = ["vocab.json", "vocab.txt"] if "merges.txt" in beside else ["vocab.txt", "vocab.json"]
    if named:
        (content, file), rivals = recognize(named[0]), [*named[1:], *(beside[name] for name in loose if name in beside)]
    else:
        (content, file), *others = _candidates(files, beside)
        rivals = [other for _, other in others]
    rivals = [rival for rival in rivals if not _same_model(rival.name, file.name) and file.name != "source.spm"]
    passed_over = ", ".join(rival.name for rival in rivals[:3]) + (" and others" if len(rivals) > 3 else "")
    notes = (f"Read from {file.name}, in preference to {passed_over}.",) if rivals else ()
    return _completed(content, file, beside)._replace(notes=notes)


def with_neighbours(file: LocalFile) -> Choice:
    """One file on this computer, with those beside it whose names say that they belong to it."""
    folder, name = os.path.split(file.path)
    wanted = {}
    if names := part_names(name):
        wanted = {other.lower(): other for other in names}
    elif has_usual_name(file) or name.lower() in (*MAIN_NAMES, *SIDE_NAMES):
        wanted = {
            other: other for other in (*SIDE_NAMES, *SENTENCEPIECE_NAMES, "vocab.json", "vocab.txt", "merges.txt")
        }
        for path in _named_templates(Path(folder)):
            wanted[f"{TEMPLATE_FOLDER}/{path.name}"] = f"{TEMPLATE_FOLDER}/{path.name}"
    if name.lower() in _OTHER_NAMES:
        wanted |= {usual: other for other, usual in _OTHER_NAMES.items()}
    elif prefixed := re.fullmatch(r"(.+)(vocab\.json|merges\.txt)", name):
        wanted |= {other: prefixed[1] + other for other in ("vocab.json", "merges.txt")}
    paths = {usual: os.path.join(folder, other) for usual, other in wanted.items()}
    beside: dict[str, File] = {usual: LocalFile(path) for usual, path in paths.items() if os.path.isfile(path)}
    return _completed(*recognize(file), beside)._replace(alone=True)


def is_model_gguf(path: str) -> bool:
    """Whether a name or a path is that of a GGUF, and not of a sidecar."""
    name = path.rpartition("/")[2]
    return name.lower().endswith(".gguf") and not _SIDECAR.search(name)


def part_names(name: str) -> list[str]:
    """The names of all parts of a split GGUF, given that of one. Any other name gives none."""
    part = _SPLIT_PART.fullmatch(name)
    if not part:
        return []
    count = min(int(part[3]), _MAX_PARTS)
    return [f"{part[1]}-{number:05}-of-{part[3]}{name[-5:]}" for number in range(1, count + 1)]


def split_parts(file: File, beside: Mapping[str, File]) -> list[File]:
    """The parts of a split GGUF that are at hand, in order."""
    return sorted(
        (part for part in (file, *beside.values()) if _same_model(part.name, file.name)), key=lambda p: p.name
    )


def _candidates(files: Sequence[File], beside: dict[str, File]) -> list[tuple[Content, File]]:
    """The tokenizers among the files, best first. Side files with other names are entered in `beside`."""
    found: list[tuple[Content, File]] = []
    errors: list[str] = []
    for file in files:
        if is_side_file(_usual_place(file)) or _usual_place(file) == "merges.txt":
            continue
        try:
            content, file = recognize(file)
        except MergescopeError as error:
            # A damaged vocabulary is not passed over for another tokenizer. Beside BPE codes it is only a word list.
            if usual_name(file.name) in ("vocab.json", "vocab.txt", "tokenizer.bin") and not any(
                "codes" in name for name in beside
            ):
                raise
            errors.insert(0 if has_usual_name(file) else len(errors), str(error))
            continue
        if content in (Content.MERGES, Content.CONFIG):
            beside.setdefault(content.value, file)
        else:
            found.append((content, file))
    order = list(Content)
    if "merges.txt" not in beside:
        order.insert(order.index(Content.VOCAB_TXT), order.pop(order.index(Content.VOCAB_JSON)))
    if found:
        found.sort(key=lambda pair: (order.index(pair[0]), not has_usual_name(pair[1]), pair[1].name))
        return [pair for pair in found if pair[0] != Content.GGUF or not _SIDECAR.search(pair[1].name)] or found
    if "merges.txt" in beside:
        return [(Content.MERGES, beside["merges.txt"])]
    place = f"in {os.path.dirname(path)}" if (path := path_of(files[0])) else f"among these {len(files)} files"
    raise MergescopeError(" ".join([f"There is no tokenizer {place}.", *errors[:3]]))


def _completed(content: Content, file: File, beside: dict[str, File]) -> Choice:
    if content == Content.MERGES:
        vocabulary = beside.get("vocab.json") or beside.get("vocab.txt")
        if are_word_codes(file) and not ("vocab.json" in beside and usual_name(file.name) == "merges.txt"):
            return Choice(Content.CODES, file, {})
        if not vocabulary:
            raise MergescopeError(f"{file.name} holds only merges. Open it together with its vocab.json or vocab.txt.")
        beside = beside | {"merges.txt": file}
        content, file = recognize(vocabulary)
    if content in (Content.MERGES, Content.CONFIG):
        raise MergescopeError(
            f"{file.name} holds a tokenizer's settings, but not its vocabulary. Open it together with the "
            "tokenizer.json or tokenizer.model beside it, or open their folder."
        )
    return Choice(content, file, {name: other for name, other in beside.items() if other.name != file.name})


def _same_model(a: str, b: str) -> bool:
    first, second = _SPLIT_PART.fullmatch(a), _SPLIT_PART.fullmatch(b)
    return bool(first and second and first[1] == second[1])

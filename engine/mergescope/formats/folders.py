"""Which of several files is the tokenizer, and which belong with it."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mergescope.errors import MergescopeError
from mergescope.formats.files import File, LocalFile, has_usual_name, path_of
from mergescope.formats.recognize import Content, are_word_codes, recognize
from mergescope.spec import LLAMA_CPP_RUNTIMES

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
VOCABULARY_NAMES = (*MAIN_NAMES, "vocab.json", "vocab.txt")  # Any of these makes a folder a model's.
BARE_NAMES = ("vocab.json", "vocab.txt", "merges.txt")
TEMPLATE_FOLDER = "additional_chat_templates"  # Holds a NAME.jinja for each chat template but the default.
_OTHER_NAMES = {"encoder.json": "vocab.json", "vocab.bpe": "merges.txt"}
# GGUFs that come with a model and are not it: vision or audio parts, importance matrices and draft models.
_SIDECAR = re.compile(
    r"(?i:mmproj|imatrix.gguf|^(imatrix|mtp-|dflash-|eagle3-|dspark-))|[-_.](mtp|dflash|eagle3|dspark)-"
)
_CLASS_WITHOUT_VOCABULARY = re.compile(rb'"tokenizer_class"\s*:\s*"((?:ByT5|Canine|Perceiver|Dia)Tokenizer)"')
_NO_VOCABULARY = "The class {} works ids out from bytes or code points, which mergescope does not implement."
_LONGEST_SEARCHED_CONFIG = 1 << 20
_MAX_PARTS = 999
SPLIT_PART = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.gguf", re.IGNORECASE)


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
    """The files in a folder that are not hidden, and its named chat templates."""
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
    vocabularies = (*MAIN_NAMES, *BARE_NAMES, "target.spm")
    beside = [
        file
        for place, file in choice.beside.items()
        if is_side_file(place) or place in vocabularies or _same_model(file.name, choice.file.name)
    ]
    return [choice.file, *beside]


def choose(files: Sequence[File], runtime: str | None = None) -> Choice:
    """The tokenizer among files that came together. A `runtime` prefers the format that it reads."""
    if not files:
        raise MergescopeError("No file was given.")
    beside = {_usual_place(file): file for file in files}
    if len(files) == 1:
        return _completed(*recognize(files[0]), beside)._replace(alone=True)
    # A usual name is tried first, since a look into a file may be a download.
    if named := _by_name(beside, runtime):
        content, file = recognize(named[0])
        rivals = [*named[1:], *(beside[name] for name in ("vocab.json", "vocab.txt") if name in beside)]
    else:
        (content, file), *others = _by_content(files, beside)
        rivals = [other for _, other in others]
    names = [rival.name for rival in rivals if not _same_model(rival.name, file.name)]
    choice = _completed(content, file, beside)
    if not names or file.name == "source.spm":  # Marian's vocab.json is no rival, but its other half.
        return choice
    passed_over = ", ".join(names[:3]) + (" and others" if len(names) > 3 else "")
    return choice._replace(notes=(f"Read from {file.name}, in preference to {passed_over}.",))


def _by_name(files: Mapping[str, File], runtime: str | None) -> list[File]:
    """The files whose names say that they are tokenizers, best first."""
    preferred: Sequence[str] = ()
    if runtime == "sentencepiece":
        preferred = SENTENCEPIECE_NAMES
    elif runtime in LLAMA_CPP_RUNTIMES:
        preferred = sorted(name for name, file in files.items() if is_model_gguf(file.name))
    elif runtime != "tokenizers" and "vocab.json" in files:
        preferred = ["source.spm"]  # Marian's class never reads a tokenizer.json.
    return [files[name] for name in dict.fromkeys([*preferred, *MAIN_NAMES]) if name in files]


def with_neighbours(file: LocalFile) -> Choice:
    """One file on this computer, with those beside it whose names say that they belong to it."""
    folder = Path(file.path).parent
    paths = {usual: folder / name for usual, name in _neighbour_names(file).items()}
    beside: dict[str, File] = {usual: LocalFile(path) for usual, path in paths.items() if os.path.isfile(path)}
    return _completed(*recognize(file), beside)._replace(alone=True)


def _neighbour_names(file: LocalFile) -> dict[str, str]:
    """What the files that belong with this one would be called, by their usual names."""
    if parts := part_names(file.name):
        return {part.lower(): part for part in parts}
    names = {}
    if has_usual_name(file) or file.name.lower() in (*MAIN_NAMES, *SIDE_NAMES):
        templates = [f"{TEMPLATE_FOLDER}/{path.name}" for path in _named_templates(Path(file.path).parent)]
        names = {name: name for name in (*SIDE_NAMES, *SENTENCEPIECE_NAMES, *BARE_NAMES, *templates)}
    if file.name.lower() in _OTHER_NAMES:
        names |= {usual: other for other, usual in _OTHER_NAMES.items()}
    elif prefixed := re.fullmatch(r"(.+)(vocab\.json|merges\.txt)", file.name):
        names |= {usual: prefixed[1] + usual for usual in ("vocab.json", "merges.txt")}
    return names


def is_model_gguf(path: str) -> bool:
    """Whether a name or a path is that of a GGUF, and not of a sidecar."""
    name = path.rpartition("/")[2]
    return name.lower().endswith(".gguf") and not _SIDECAR.search(name)


def part_names(name: str) -> list[str]:
    """The names of all parts of a split GGUF, given that of one. Any other name gives none."""
    part = SPLIT_PART.fullmatch(name)
    if not part:
        return []
    count = min(int(part[3]), _MAX_PARTS)
    return [f"{part[1]}-{number:05}-of-{part[3]}{name[-5:]}" for number in range(1, count + 1)]


def first_part_name(name: str) -> str:
    """The name of the part of a split GGUF that holds the tokenizer, given that of any. Other names are unchanged."""
    return next(iter(part_names(name)), name)


def split_parts(file: File, beside: Mapping[str, File]) -> list[File]:
    """The parts of a split GGUF that are at hand, in order."""
    parts = [part for part in (file, *beside.values()) if _same_model(part.name, file.name)]
    return sorted(parts, key=lambda part: part.name)


def _by_content(files: Sequence[File], beside: dict[str, File]) -> list[tuple[Content, File]]:
    """The tokenizers among the files, best first. Merges and configs with other names are entered in `beside`."""
    found: list[tuple[Content, File]] = []
    errors: list[str] = []
    has_codes = any("codes" in name for name in beside)
    for file in files:
        if is_side_file(_usual_place(file)) or _usual_place(file) == "merges.txt":
            continue
        try:
            content, file = recognize(file)
        except MergescopeError as error:
            # A damaged vocabulary is not passed over for another tokenizer. Beside BPE codes, it is only a word list.
            if usual_name(file.name) in ("vocab.json", "vocab.txt", "tokenizer.bin") and not has_codes:
                raise
            errors.insert(0 if has_usual_name(file) else len(errors), str(error))
            continue
        if content in (Content.MERGES, Content.CONFIG):
            beside.setdefault(content.value, file)
        else:
            found.append((content, file))
    if found:
        return _best_first(found, has_merges="merges.txt" in beside)
    if "merges.txt" in beside:
        return [(Content.MERGES, beside["merges.txt"])]
    path = path_of(files[0])
    place = f"in {os.path.dirname(path)}" if path else f"among these {len(files)} files"
    raise MergescopeError(" ".join([f"There is no tokenizer {place}.", *(_what_is_missing(beside) or errors[:3])]))


def _what_is_missing(beside: Mapping[str, File]) -> list[str]:
    """The cause, if the files are a model's, and none has the name of a vocabulary."""
    if any(name in beside for name in VOCABULARY_NAMES):
        return []
    if "adapter_config.json" in beside:
        return ["It is an adapter, such as a LoRA, whose tokenizer is that of its base model. Open that model."]
    if "tokenizer_config.json" in beside:
        if name := class_without_vocabulary(beside["tokenizer_config.json"]):
            return [_NO_VOCABULARY.format(name)]
        return [
            "It has tokenizer_config.json, but its vocabulary is missing: tokenizer.json, tokenizer.model, vocab.json "
            "or vocab.txt. Copy that from the original model."
        ]
    return []


def class_without_vocabulary(tokenizer_config: File) -> str | None:
    """Return the class that a config names, if it is one that needs no vocabulary file."""
    found = _CLASS_WITHOUT_VOCABULARY.search(tokenizer_config.read(0, _LONGEST_SEARCHED_CONFIG))
    return found[1].decode() if found else None


def _best_first(found: list[tuple[Content, File]], *, has_merges: bool) -> list[tuple[Content, File]]:
    order = list(Content)
    if not has_merges:  # Then a vocab.json is only characters, and comes after a vocab.txt.
        order.remove(Content.VOCAB_JSON)
        order.insert(order.index(Content.VOCAB_TXT) + 1, Content.VOCAB_JSON)
    models = [(content, file) for content, file in found if content != Content.GGUF or not _SIDECAR.search(file.name)]
    return sorted(models or found, key=lambda pair: (order.index(pair[0]), not has_usual_name(pair[1]), pair[1].name))


def _completed(content: Content, file: File, beside: dict[str, File]) -> Choice:
    """The choice for a file. Merges lead to their vocabulary, and a config alone is an error."""
    if content == Content.MERGES:
        vocabulary = beside.get("vocab.json") or beside.get("vocab.txt")
        if are_word_codes(file):
            return Choice(Content.CODES, file, {name: other for name, other in beside.items() if is_side_file(name)})
        if not vocabulary:
            raise MergescopeError(f"{file.name} holds only merges. Open it together with its vocab.json or vocab.txt.")
        beside = beside | {"merges.txt": file}
        content, file = recognize(vocabulary)
    if content == Content.CONFIG and usual_name(file.name) in VOCABULARY_NAMES:
        raise MergescopeError(
            f"{file.name} is a tokenizer_config.json under the wrong name: it holds a tokenizer's settings, but not "
            f"its vocabulary. Copy the real {file.name} from the original model."
        )
    if content == Content.CONFIG and (class_name := class_without_vocabulary(file)):
        raise MergescopeError(_NO_VOCABULARY.format(class_name))
    if content in (Content.MERGES, Content.CONFIG):
        raise MergescopeError(
            f"{file.name} holds a tokenizer's settings, but not its vocabulary. Open it together with the "
            "tokenizer.json or tokenizer.model beside it, or open their folder."
        )
    return Choice(content, file, {name: other for name, other in beside.items() if other.name != file.name})


def _same_model(name: str, other_name: str) -> bool:
    """Whether two names are those of parts of one split GGUF."""
    first = SPLIT_PART.fullmatch(name)
    second = SPLIT_PART.fullmatch(other_name)
    return bool(first and second and first[1] == second[1])

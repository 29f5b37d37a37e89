"""The vocabularies that transformers reads: tokenizer.json, a SentencePiece model, vocab.json or vocab.txt."""

from dataclasses import replace

from mergescope.formats.files import for_keeping, title_of
from mergescope.formats.folders import BARE_NAMES, SENTENCEPIECE_NAMES, Choice
from mergescope.formats.huggingface import bare_files
from mergescope.formats.huggingface import reader as json_reader
from mergescope.formats.huggingface.parts.assembly import assemble
from mergescope.formats.huggingface.parts.refusals import Inexact, Remarks
from mergescope.formats.huggingface.parts.wrapping import wrapping_roles
from mergescope.formats.huggingface.side_configs import DECIDING_IDS, SideConfigs, encoded
from mergescope.formats.json_nodes import Node
from mergescope.formats.recognize import Content
from mergescope.formats.stored import stored_json
from mergescope.formats.transformers import auto, guessing, marian, versions
from mergescope.formats.transformers.auto import ClassNames
from mergescope.formats.transformers.classes import CLASSES, GENERIC, GENERIC_SINCE_5, MARIAN
from mergescope.formats.transformers.classes.base import Version
from mergescope.formats.transformers.versions import Folder, Pipeline
from mergescope.spec import Format, Refusal, Runtime, Spec

_FORMATS: dict[Content, Format] = {
    Content.TOKENIZER_JSON: "tokenizer.json",
    Content.SENTENCEPIECE: "sentencepiece",
    Content.VOCAB_JSON: "vocab.json",
    Content.VOCAB_TXT: "vocab.txt",
}
# The library that reads each of these files by itself.
_LIBRARIES: dict[Format, Runtime] = {"tokenizer.json": "tokenizers", "sentencepiece": "sentencepiece"}

_NO_CLASS = "No config names a tokenizer class, so tokenizer.json alone decides the ids."
_OWN_CODE = "The model also brings a tokenizer class of its own. These are the ids without `trust_remote_code=True`."
_SPLITS_SPECIAL = "The config sets `split_special_tokens`, so special tokens are always read as text."
# The settings of tokenizer_config.json that decide ids. transformers would also take them from special_tokens_map.json.
_SETTINGS = (
    "add_bos_token add_eos_token add_prefix_space do_basic_tokenize do_lower_case extra_ids fix_mistral_regex "
    "from_slow keep_accents language legacy legacy_behaviour predict_timestamps sp_model_kwargs split_by_punct "
    "split_special_tokens src_lang strip_accents task tokenize_chinese_chars unk_id"
)


def read(choice: Choice, runtime: str | None) -> Spec:
    """The tokenizer as `runtime` reads it. By default that is transformers, if the configs lead to a class."""
    remarks = Remarks()
    folder = replace(_folder(choice, runtime, remarks), beside=choice.beside, repository=choice.repository)
    library = _LIBRARIES.get(folder.format)
    byte_level = bool(folder.json and folder.json.mentions("ByteLevel"))
    names = auto.class_names(folder.configs, byte_level, choice.repository or title_of(choice.file))
    is_generic_without_pipeline = names.main in (GENERIC, GENERIC_SINCE_5) and not library
    if not _broken_config(folder) and (names.main is None or is_generic_without_pipeline):
        if folder.json and not choice.alone and "tokenizer_config.json" in choice.beside:
            remarks.notes.append(_NO_CLASS)
        spec = _by_library(folder, remarks) if runtime == "sentencepiece" else _without_class(folder, remarks)
        return _with_files(spec, folder, choice, (), None)

    choices: tuple[Runtime, ...] = (*auto.RUNTIMES, library) if library else auto.RUNTIMES
    default: Runtime = "transformers"
    if library and choice.alone and (folder.json or names.unknown):
        default = library
    chosen = next((each for each in choices if each == runtime), default)
    spec = _by_library(folder, remarks) if chosen == library else _by_transformers(folder, chosen, names, remarks)
    spec = replace(spec, about=replace(spec.about, runtime=chosen))
    return _with_files(spec, folder, choice, choices, names.main)


def _folder(choice: Choice, runtime: str | None, remarks: Remarks) -> Folder:
    file, beside, form = choice.file, choice.beside, _FORMATS[choice.content]
    configs = SideConfigs(beside, decide_ids=form != "tokenizer.json" and runtime != "sentencepiece")
    match form:
        case "tokenizer.json":
            parsed = json_reader.parse(file, remarks)
            pieces_file = next((beside[name] for name in SENTENCEPIECE_NAMES if name in beside), None)
            return Folder(parsed.file or file, form, configs, parsed, pieces_file)
        case "sentencepiece":
            return Folder(file, form, configs, pieces_file=file)
        case "vocab.json":
            return Folder(file, form, configs, tables=bare_files.bpe_tables(file, beside["merges.txt"], remarks))
    tables = bare_files.line_tables(file, beside.get("merges.txt"), remarks)
    return Folder(file, "vocab.txt + merges.txt" if "merges" in tables else form, configs, tables=tables)


def _broken_config(folder: Folder) -> str | None:
    """Why one of the configs that decide ids could not be read, or None if all could."""
    # transformers reads the two older files only while the config lists no added tokens.
    unread = ("special_tokens_map.json", "added_tokens.json") if folder.configs["added_tokens_decoder"] else ()
    unreadable = folder.configs.unreadable
    return next((unreadable[name] for name in unreadable if name in DECIDING_IDS and name not in unread), None)


def _by_transformers(folder: Folder, runtime: Runtime, names: ClassNames, remarks: Remarks) -> Spec:
    if reason := _broken_config(folder):
        return _refused(folder, Refusal(f"transformers cannot open this model. {reason}", "runtime-refuses"), remarks)
    if names.unknown and names.main != MARIAN:  # Marian's class has a reader of its own.
        return _refused(folder, auto.class_refusal(folder.file.name, names.unknown), remarks)
    if auto.names_own_code(folder.configs):
        remarks.notes.append(_OWN_CODE)
    try:
        _check_settings(folder.configs)
        spec = _by_class(folder, runtime, names, remarks)
    except Inexact as inexact:
        return _refused(folder, inexact.refusal(folder.file.name), remarks)
    if folder.configs["split_special_tokens"].value:
        ordinary = tuple(token for token in spec.special.tokens if not token.special)
        about = replace(spec.about, notes=(*spec.about.notes, _SPLITS_SPECIAL))
        return replace(spec, about=about, special=replace(spec.special, tokens=ordinary))
    return spec


def _check_settings(configs: SideConfigs) -> None:
    """Raises `Inexact` for a setting that every class obeys, and that mergescope does not."""
    if configs["fast_tokenizer_files"].value:
        raise Inexact("comes with `fast_tokenizer_files`, which may make transformers read another file in its place")
    if "added_tokens_decoder" in configs.node("tokenizer_config.json").value:
        return
    for key, value in configs.node("special_tokens_map.json").value.items():
        # Version 5 obeys `add_bos_token` and `add_eos_token` here even where it drops them from the config.
        if key in _SETTINGS.split() and (value != configs[key].value or key.endswith("_token")):
            raise Inexact(f"comes with `{key}` in special_tokens_map.json. Move that to tokenizer_config.json")


def _by_class(folder: Folder, runtime: Runtime, names: ClassNames, remarks: Remarks) -> Spec:
    if names.main == MARIAN:
        version: Version = 4 if runtime == "transformers-4" else 5
        return marian.read(_by_library(folder, remarks), folder.beside, folder.configs, version)
    name_5 = names.in_5 or GENERIC
    if runtime == "transformers-5":
        pipeline = versions.in_version_5(folder, name_5, remarks)
    elif runtime == "transformers-4":
        pipeline = versions.in_version_4(folder, names.in_4, remarks)
    else:
        pipeline = versions.in_common(folder, names.in_4, name_5, remarks)
    return _assembled(folder, pipeline, remarks)


def _refused(folder: Folder, refusal: Refusal, remarks: Remarks) -> Spec:
    """The vocabulary, to be browsed, with the reason why it cannot be run and what to do."""
    spec = _by_library(folder, remarks)
    if spec.refusal and folder.format in _LIBRARIES:
        return spec  # The file is at fault whoever reads it.
    if library := _LIBRARIES.get(folder.format):
        advice = f"For the ids that the vocabulary file gives by itself, choose the runtime `{library}`."
    else:
        advice = "Open the model's tokenizer.json, if it has one."
    return replace(spec, refusal=refusal._replace(message=f"{refusal.message} {advice}"))


def _by_library(folder: Folder, remarks: Remarks) -> Spec:
    """The vocabulary file by itself. The configs add only facts that change no id."""
    if folder.format != "sentencepiece":
        return _without_class(folder, remarks)
    from mergescope.formats.sentencepiece.reader import read_alone

    return folder.configs.applied(read_alone(folder.file))


def _without_class(folder: Folder, remarks: Remarks) -> Spec:
    """Files that `AutoTokenizer` cannot open, since no config leads to a class."""
    if folder.json:
        return json_reader.as_spec(folder.json, folder.configs, remarks)
    if folder.format != "sentencepiece":
        return _assembled(folder, guessing.likely_pipeline(folder, remarks), remarks)
    from mergescope.formats.sentencepiece.reader import read_alone, with_configs

    return with_configs(read_alone(folder.file), folder.configs)


def _assembled(folder: Folder, pipeline: Pipeline, remarks: Remarks) -> Spec:
    parts = folder.json.document.value if folder.json else {}
    parts = parts | pipeline.stages._asdict() | {"model": pipeline.model, "post_processor": None}
    spec = assemble(Node(folder.file, parts), pipeline.tokens, pipeline.added, folder.format, remarks)
    ids = {token.text: token.id for token in pipeline.added}
    roles = {role: ids[encoded(text)] for role, text in pipeline.roles.items() if encoded(text) in ids}
    stored = replace(stored_json(spec), tokenizer=folder.json.settings if folder.json else {})
    spec = replace(
        spec,
        special=replace(spec.special, refused=pipeline.refused),
        wrap=pipeline.wrap,
        roles={**spec.roles, **wrapping_roles(pipeline.wrap), **roles},
        about=replace(spec.about, stored=stored),
    )
    return folder.configs.applied(spec, pipeline.tokens.ids)


def _with_files(
    spec: Spec, folder: Folder, choice: Choice, runtimes: tuple[Runtime, ...], class_name: str | None
) -> Spec:
    """The spec with the runtimes that apply, and the files that they would need to read."""
    stored = stored_json(spec)
    second_name = "merges.txt" if "merges" in folder.tables else "vocab.json" if class_name == MARIAN else None
    second = {name: file for name, file in choice.beside.items() if name == second_name}
    files = {choice.place: folder.file, **second}
    rules = CLASSES.get(class_name or "")
    if folder.json and rules and rules.ignores_json(folder.configs.node("tokenizer_config.json")):
        files |= {name: file for name, file in choice.beside.items() if name in (*SENTENCEPIECE_NAMES, *BARE_NAMES)}
    files = {name: for_keeping(file) for name, file in files.items()} | dict(stored.files)
    main, *sides = spec.about.files
    about = replace(
        spec.about,
        files=(main, *(file.name for file in second.values()), *sides),
        runtimes=runtimes,
        stored=replace(stored, files=files, tokenizer_class=class_name, repository=choice.repository),
    )
    return replace(spec, about=about)

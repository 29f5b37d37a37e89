"""The vocabularies that transformers reads: tokenizer.json, a SentencePiece model, vocab.json or vocab.txt."""

from collections.abc import Mapping
from dataclasses import replace

from mergescope.formats.files import File, for_keeping, title_of
from mergescope.formats.folders import SENTENCEPIECE_NAMES, Choice
from mergescope.formats.huggingface import bare_files
from mergescope.formats.huggingface import reader as json_reader
from mergescope.formats.huggingface.parts.assembly import assemble
from mergescope.formats.huggingface.parts.refusals import Inexact, Remarks
from mergescope.formats.huggingface.parts.wrapping import wrapping_roles
from mergescope.formats.huggingface.side_configs import DECIDING_IDS, SideConfigs, encoded
from mergescope.formats.json_nodes import Node
from mergescope.formats.recognize import Content
from mergescope.formats.stored import stored_json
from mergescope.formats.transformers import auto, guessing, versions
from mergescope.formats.transformers.classes import CLASSES, GENERIC, GENERIC_SINCE_5, MARIAN
from mergescope.formats.transformers.versions import Folder, Pipeline
from mergescope.spec import Format, Refusal, Runtime, Spec

_TRANSFORMERS: tuple[Runtime, ...] = ("transformers", "transformers-4", "transformers-5")
_FORMATS: dict[Content, Format] = {
    Content.TOKENIZER_JSON: "tokenizer.json",
    Content.SENTENCEPIECE: "sentencepiece",
    Content.VOCAB_JSON: "vocab.json",
    Content.VOCAB_TXT: "vocab.txt",
}
# The library that reads each of these files by itself.
_LIBRARIES: dict[Content, Runtime] = {Content.TOKENIZER_JSON: "tokenizers", Content.SENTENCEPIECE: "sentencepiece"}


def read(choice: Choice, runtime: str | None) -> Spec:
    """The tokenizer as `runtime` reads it. By default that is transformers, if the configs lead to a class."""
    content, file, beside = choice.content, choice.file, choice.beside
    library = _LIBRARIES.get(content)
    if runtime is None and content == Content.TOKENIZER_JSON and choice.alone:
        runtime = library
    configs = SideConfigs(beside, decide_ids=content != Content.TOKENIZER_JSON and runtime != "sentencepiece")
    remarks = Remarks()
    folder = _folder(choice, configs, remarks)
    choice = choice._replace(file=folder.file)
    name_4 = auto.class_in_version_4(configs)
    byte_level = bool(folder.json and folder.json.mentions("ByteLevel"))
    name_5 = auto.class_in_version_5(configs, byte_level=byte_level, repository=choice.repository or title_of(file))
    name = name_4 or name_5
    broken = next((configs.unreadable[each] for each in DECIDING_IDS if each in configs.unreadable), None)
    if not broken and (name is None or (name in (GENERIC, GENERIC_SINCE_5) and library is None)):
        if folder.json and not choice.alone and "tokenizer_config.json" in beside:
            remarks.notes.append("No config names a tokenizer class, so tokenizer.json alone decides the ids.")
        return _with_facts(_without_class(folder, content, remarks), choice, ())

    choices = (*_TRANSFORMERS, library) if library else _TRANSFORMERS
    unknown = next((each for each in (name_4, name_5) if each and each not in (*CLASSES, MARIAN)), None)
    chosen: Runtime = next((each for each in choices if each == runtime), "transformers")
    if unknown and runtime is None and choice.alone and library:
        chosen = library
    if chosen == library:
        spec = _by_library(folder, content, remarks)
    elif broken:
        message = f"transformers cannot open this model. {broken} {_advice(library)}"
        spec = replace(_by_library(folder, content, remarks), refusal=Refusal(message, "runtime-refuses"))
    elif unknown:
        spec = _refused(_by_library(folder, content, remarks), unknown, library)
    elif MARIAN in (name_4, name_5):
        from mergescope.formats.transformers import marian

        spec = marian.read(
            _by_library(folder, content, remarks), beside, configs, 4 if chosen == "transformers-4" else 5
        )
    else:
        spec = _by_transformers(folder, content, chosen, name_4, name_5 or GENERIC, remarks)
    spec = replace(spec, about=replace(spec.about, runtime=chosen))
    return _with_facts(spec, choice, choices, name)


def _folder(choice: Choice, configs: SideConfigs, remarks: Remarks) -> Folder:
    file, beside = choice.file, choice.beside
    match choice.content:
        case Content.TOKENIZER_JSON:
            parsed = json_reader.parse(file, remarks)
            return Folder(parsed.file or file, configs, parsed, _sentencepiece_file(beside))
        case Content.SENTENCEPIECE:
            return Folder(file, configs, pieces_file=file)
        case Content.VOCAB_JSON:
            return Folder(file, configs, tables=bare_files.bpe_tables(file, beside["merges.txt"], remarks))
        case _:
            return Folder(file, configs, tables=bare_files.line_tables(file, beside.get("merges.txt"), remarks))


def _sentencepiece_file(beside: Mapping[str, File]) -> File | None:
    return next((beside[name] for name in SENTENCEPIECE_NAMES if name in beside), None)


def _by_transformers(
    folder: Folder, content: Content, runtime: Runtime, name_4: str | None, name_5: str, remarks: Remarks
) -> Spec:
    try:
        if runtime == "transformers-5":
            pipeline = versions.in_version_5(folder, name_5, remarks)
        elif runtime == "transformers-4":
            pipeline = versions.in_version_4(folder, name_4, remarks)
        else:
            pipeline = versions.in_common(folder, name_4, name_5, remarks)
    except Inexact as reason:
        # The files can still be browsed.
        spec = _by_library(folder, content, remarks)
        remarks = Remarks()
        remarks.refuse(reason)
        return replace(spec, refusal=spec.refusal or remarks.refusal(folder.file.name))
    if auto.names_own_code(folder.configs):
        remarks.notes.append(
            "The model also brings a tokenizer class of its own. These are the ids without `trust_remote_code=True`."
        )
    if name_5 == "CodeLlamaTokenizer":
        remarks.notes.append(
            "transformers makes a text with <FILL_ME> into a prompt for infilling. That is not done here."
        )
    if folder.configs["split_special_tokens"].value is True:
        remarks.notes.append("The config sets `split_special_tokens`, so special tokens are always read as text.")
        spec = _assembled(folder, pipeline, _FORMATS[content], remarks)
        ordinary = tuple(token for token in spec.special.tokens if not token.special)
        return replace(spec, special=replace(spec.special, tokens=ordinary))
    return _assembled(folder, pipeline, _FORMATS[content], remarks)


def _by_library(folder: Folder, content: Content, remarks: Remarks) -> Spec:
    """The vocabulary file by itself. The configs add only facts that change no id."""
    if folder.json:
        return json_reader.as_spec(folder.json, folder.configs, remarks)
    if content == Content.SENTENCEPIECE:
        from mergescope.formats.sentencepiece.reader import read_alone

        return folder.configs.applied(read_alone(folder.file))
    return _without_class(folder, content, remarks)


def _without_class(folder: Folder, content: Content, remarks: Remarks) -> Spec:
    """Files that `AutoTokenizer` cannot open, since no config leads to a class."""
    if folder.json:
        return _by_library(folder, content, remarks)
    if content == Content.SENTENCEPIECE:
        from mergescope.formats.sentencepiece.reader import read_alone, with_configs

        return with_configs(read_alone(folder.file), folder.configs)
    form = "vocab.txt + merges.txt" if content == Content.VOCAB_TXT and "merges" in folder.tables else _FORMATS[content]
    return _assembled(folder, guessing.likely_pipeline(folder, remarks), form, remarks)


def _refused(spec: Spec, class_name: str, library: Runtime | None) -> Spec:
    message = (
        f"{spec.about.files[0]} is for the class {class_name!r:.60}, whose rules are code that mergescope does not "
        f"implement. {_advice(library)}"
    )
    return replace(spec, refusal=Refusal(message, "tokenizer-class"))


def _advice(library: Runtime | None) -> str:
    if library:
        return f"For the ids that the vocabulary file gives by itself, choose the runtime `{library}`."
    return "Open the model's tokenizer.json, if it has one."


def _assembled(folder: Folder, pipeline: Pipeline, form: Format, remarks: Remarks) -> Spec:
    parts = folder.json.document.value if folder.json else {}
    parts = parts | pipeline.stages._asdict() | {"model": pipeline.model, "post_processor": None}
    spec = assemble(Node(folder.file, parts), pipeline.tokens, pipeline.added, form, remarks)
    ids = {token.text: token.id for token in pipeline.added}
    roles = {role: ids[encoded(text)] for role, text in pipeline.roles.items() if encoded(text) in ids}
    stored = replace(stored_json(spec), tokenizer=folder.json.settings if folder.json else {})
    spec = replace(
        spec,
        wrap=pipeline.wrap,
        roles={**spec.roles, **wrapping_roles(pipeline.wrap), **roles},
        about=replace(spec.about, stored=stored),
    )
    return folder.configs.applied(spec, pipeline.tokens.ids)


def _with_facts(spec: Spec, choice: Choice, runtimes: tuple[Runtime, ...], class_name: str | None = None) -> Spec:
    """The spec with the files that another runtime would need to read."""
    stored = stored_json(spec)
    is_bare = choice.content not in _LIBRARIES
    companions = ("merges.txt",) if is_bare else ("vocab.json",) if class_name == MARIAN else ()
    read = {name: choice.beside[name] for name in companions if name in choice.beside}
    files = {choice.place: choice.file, **read}
    if choice.content == Content.TOKENIZER_JSON and stored.tokenizer_config.get("add_prefix_space") is not None:
        files |= {name: choice.beside[name] for name in SENTENCEPIECE_NAMES if name in choice.beside}
    files = {name: for_keeping(file) for name, file in files.items()} | dict(stored.files)
    main, *others = spec.about.files
    about = replace(
        spec.about,
        files=(main, *(file.name for file in read.values()), *others),
        runtimes=runtimes,
        stored=replace(stored, files=files, tokenizer_class=class_name),
    )
    return replace(spec, about=about)

"""File -> spec. Each format has a module with a `read(file, beside) -> Spec`, and is recognised by its content."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

from mergescope import limits
from mergescope.formats.files import File, LocalFile, check_limit, path_of
from mergescope.formats.folders import Choice, belonging, choose, with_neighbours
from mergescope.formats.recognize import Content, recognize
from mergescope.formats.runtimes import check_runtime
from mergescope.spec import Spec

_READERS = {
    Content.TOKENIZER_JSON: "transformers.reader",
    Content.TEKKEN: "tiktoken.tekken",
    Content.SENTENCEPIECE: "transformers.reader",
    Content.TIKTOKEN: "tiktoken.reader",
    Content.VOCAB_JSON: "transformers.reader",
    Content.VOCAB_TXT: "transformers.reader",
    Content.GGUF: "gguf.reader",
    Content.TOKENIZER_BIN: "tokenizer_bin.reader",
    Content.RWKV: "rwkv.reader",
    Content.CLIP: "clip.reader",
    Content.MINBPE: "minbpe.reader",
    Content.CODES: "subword_nmt.reader",
}
# Formats with a runtime of their own, which some tokenizer classes read in another way.
_READ_BY_CLASSES = (Content.CODES, Content.TIKTOKEN, Content.RWKV)


def read(
    files: Sequence[File],
    *,
    pre: str | None = None,
    pattern: str | None = None,
    runtime: str | None = None,
    repository: str = "",
) -> Spec:
    """Return the tokenizer in some files that belong together. The options are those of `mergescope.load`.

    `repository` is the name on the Hub of the model that they came from.
    """
    return _read_choice(choose(files, runtime)._replace(repository=repository), pre, pattern, runtime)


def read_local(
    file: LocalFile, *, pre: str | None = None, pattern: str | None = None, runtime: str | None = None
) -> Spec:
    """The same for one file on this computer, with the merges, settings or further parts that lie beside it."""
    return _read_choice(with_neighbours(file), pre, pattern, runtime)


def read_again(spec: Spec, *, pre: str | None, pattern: str | None, runtime: str) -> Spec:
    """Return the tokenizer that another runtime makes of the files behind `spec`."""
    from mergescope.formats.stored import stored_gguf, stored_json

    about = spec.about
    if stored_gguf(spec):
        from mergescope.formats.gguf.reader import read_again as read_header_again

        return _with_split(read_header_again(spec, pre=pre, ollama=runtime == "ollama"), None, pattern)
    beside = dict(stored_json(spec).files)
    place = next(iter(beside))
    main = beside.pop(place)
    content, main = (Content.TOKENIZER_JSON, main) if place == "tokenizer.json" else recognize(main)
    other = _read_choice(Choice(content, main, beside, repository=stored_json(spec).repository), pre, pattern, runtime)
    return replace(other, about=replace(other.about, paths=about.paths))


def _read_choice(choice: Choice, pre: str | None, pattern: str | None, runtime: str | None) -> Spec:
    spec = _read_format(choice, pre, runtime)
    check_runtime(spec, runtime)
    check_limit(choice.file, "tokens", len(spec.vocabulary), limits.MAX_TOKENS)
    longest = int(spec.vocabulary.spellings.lengths.max(initial=0))
    check_limit(choice.file, "bytes in one token", longest, limits.MAX_TOKEN_BYTES)
    if choice.content == Content.GGUF:
        pre = None  # Its reader has applied it, since there `pre` also decides such things as whether BOS is added.
    spec = _with_split(spec, pre, pattern)
    paths = tuple(filter(None, map(path_of, belonging(choice))))
    return replace(spec, about=replace(spec.about, notes=(*choice.notes, *spec.about.notes), paths=paths))


def _with_split(spec: Spec, pre: str | None, pattern: str | None) -> Spec:
    if pre is None and pattern is None:
        return spec
    from mergescope.formats.overrides import with_split

    return with_split(spec, pre, pattern)


def _read_format(choice: Choice, pre: str | None, runtime: str | None) -> Spec:
    """Readers are imported on demand, so that opening one format does not pay for the others."""
    content = choice.content
    if content == Content.VOCAB_JSON and "merges.txt" not in choice.beside:
        module = "characters.reader"
    else:
        module = _READERS[content]
    reader = import_module(f"{__name__}.{module}").read
    if module == "characters.reader":
        return reader(choice.file, choice.beside, runtime)
    if module == "transformers.reader":
        return reader(choice, runtime)
    if content == Content.GGUF:
        return reader(choice.file, choice.beside, pre=pre, ollama=runtime == "ollama")
    spec = reader(choice.file, choice.beside)
    in_a_folder = choice.beside and not choice.alone
    return _unless_for_a_class(spec, choice) if content in _READ_BY_CLASSES and in_a_folder else spec


def _unless_for_a_class(spec: Spec, choice: Choice) -> Spec:
    """In a model folder, such a file is half of a tokenizer whose class does the rest, as PhoBERT's and Qwen's do."""
    from mergescope.formats.huggingface.side_configs import SideConfigs
    from mergescope.formats.transformers import auto

    configs = SideConfigs(choice.beside, decide_ids=False)
    # A type of model alone leads to a class that reads codes, but to none that reads the others.
    name = auto.class_names(configs).main if choice.content == Content.CODES else configs.tokenizer_class
    if not name or spec.refusal:
        return spec
    refusal = auto.class_refusal(choice.file.name, name)
    advice = f"For the ids that {spec.about.runtime} gives, open that file by itself."
    return replace(spec, refusal=refusal._replace(message=f"{refusal.message} {advice}"))

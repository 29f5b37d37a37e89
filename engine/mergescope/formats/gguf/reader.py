"""GGUF, with the ids of llama.cpp."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.formats.files import File, MemoryFile, check_limit, path_of, title_of
from mergescope.formats.folders import part_names, split_parts
from mergescope.formats.gguf import models
from mergescope.formats.gguf.header import Header, ValueType, read_header
from mergescope.formats.gguf.id_pairs import id_pair_bpe
from mergescope.formats.gguf.keys import PREFIX, Keys, readable
from mergescope.formats.gguf.ollama import rewritten_keys, with_values
from mergescope.formats.gguf.pre import PRE, Pre
from mergescope.formats.gguf.tokens import Tokens
from mergescope.formats.overrides import ASK_FOR_SPLIT, named_pre
from mergescope.formats.stored import StoredGguf, require_gguf
from mergescope.spec import About, Spec
from mergescope.strings import NO_STRINGS, Strings

_RANKED = ("gpt2", "whitespace", "gemma4", "hybriddna")
_PLAMO = {"bos": 1, "eos": 2, "unk": 0, "pad": 3}
# Each other model's stages, and the ids that its roles have unless a key says otherwise.
_MODELS = {
    "llama": (models.score_bpe, {"bos": 1, "eos": 2, "unk": 0}),
    "bert": (models.word_piece, {"bos": 101, "unk": 100, "sep": 102, "pad": 0, "mask": 103}),
    "t5": (models.unigram, {"eos": 1, "unk": 2, "pad": 0}),
    "rwkv": (models.rwkv, {}),
    "plamo2": (models.vocabulary_only, _PLAMO),
    "plamo3": (models.vocabulary_only, _PLAMO),
}
_NOT_IMPLEMENTED = ("plamo2", "plamo3", "hybriddna", "test")
_TEMPLATE = "tokenizer.chat_template"
_EMBEDDING = "token_embd.weight"


def read(file: File, beside: Mapping[str, File], *, pre: str | None = None, ollama: bool = False) -> Spec:
    header = read_header(file)
    parts = split_parts(file, beside)
    notes = []
    if _part_number(header) > 1 and parts and parts[0] is not file:
        notes.append(f"{file.name} is part {_part_number(header)} of a split model, so {parts[0].name} was read.")
        file = parts[0]
        header = read_header(file)
    spec = from_header(header, file, pre=pre, ollama=ollama)
    if header.tensors and header.data_start + max(tensor.offset for tensor in header.tensors) >= file.size:
        notes.append("The file ends before its tensors do, as a partial download would. Its tokenizer is whole.")
    later_parts = _later_parts(file, header, parts)
    rows = [each.rows_of(_EMBEDDING) for each in (header, *later_parts.values()) if each]
    about = replace(
        spec.about,
        notes=(*notes, *spec.about.notes),
        embedding_rows=next((count for count in rows if count is not None), None),
        stored=replace(require_gguf(spec), later_parts=later_parts),
    )
    return replace(spec, about=about)


def read_again(spec: Spec, *, pre: str | None, ollama: bool) -> Spec:
    """The tokenizer in the same file, for llama.cpp or for Ollama. The file itself is not needed again."""
    about, stored = spec.about, require_gguf(spec)
    other = from_header(stored.header, MemoryFile(about.files[0], b"", about.path), pre=pre, ollama=ollama)
    stored = replace(require_gguf(other), later_parts=stored.later_parts)
    return replace(
        other, about=replace(other.about, paths=about.paths, embedding_rows=about.embedding_rows, stored=stored)
    )


def _later_parts(file: File, header: Header, parts: list[File]) -> dict[str, Header | None]:
    """The header of each other part of a split model, or None if that part is absent or cannot be read.

    Where each read is a download, parts are read only until the embedding is found, and the rest are left out.
    """
    if len(parts) < 2 and not path_of(file):
        return {}  # A part that was uploaded alone says nothing about the others.
    headers: dict[str, Header | None] = dict.fromkeys(name for name in part_names(file.name) if name != file.name)
    has_embedding = header.rows_of(_EMBEDDING) is not None
    for part in parts:
        if part.name == file.name:
            continue
        if has_embedding and not path_of(part) and not isinstance(part, MemoryFile):
            headers.pop(part.name, None)
            continue
        # A part that is still being downloaded does not stop the tokenizer from loading.
        with suppress(MergescopeError):
            headers[part.name] = part_header = read_header(part)
            has_embedding |= part_header.rows_of(_EMBEDDING) is not None
    return headers


def from_header(header: Header, file: File, *, pre: str | None = None, ollama: bool = False) -> Spec:
    """The tokenizer in a GGUF's header, as llama.cpp reads it or, with `ollama`, after Ollama's changes to its keys."""
    rewritten = rewritten_keys(header) if ollama else {}
    seen = with_values(header, rewritten)
    stored_tokens = seen.values.get(PREFIX + "tokens")
    if not isinstance(stored_tokens, Strings) or not len(stored_tokens):
        raise MergescopeError(f"{file.name} is {_without_tokens(header)}")
    check_limit(file, "tokens", len(stored_tokens), limits.MAX_TOKENS)
    keys = Keys(seen)
    if rewritten:
        keys.notes.append(f"Ollama replaces {', '.join(map(_described, rewritten.items()))} as it loads this file.")
    model = keys.text("model")
    about = About(
        name=title_of(file),
        format="gguf",
        runtime="ollama" if ollama else "llama.cpp",
        runtimes=("llama.cpp", "ollama"),
        scheme=model or "Unknown",
        files=(file.name,),
        path=path_of(file),
        chat_templates=_chat_templates(header),
        embedding_rows=header.rows_of(_EMBEDDING),
        stored=StoredGguf(header, model, rewritten=rewritten),
    )
    if pre is not None and model not in _RANKED:
        raise MergescopeError(f"{file.name} has the tokenizer model {model!r}, which does not use `pre`.")
    if model == "bpe":
        merges = header.values.get(PREFIX + "merges")
        about = replace(about, runtimes=())  # Only ember.cpp reads this model.
        spec = id_pair_bpe(about, keys, stored_tokens, merges if isinstance(merges, Strings) else NO_STRINGS)
    else:
        _check_container(header, keys)
        spec = _llama_cpp(file, about, keys, model, pre)
    # The reason that a pattern could overcome comes last, so that it is given only when it is the only one.
    obstacle = min(keys.obstacles, key=lambda reason: reason.code == "needs-split", default=None)
    stored = replace(require_gguf(spec), refusals=tuple(keys.refusals))
    return replace(
        spec,
        about=replace(spec.about, notes=tuple(keys.notes), stored=stored),
        refusal=obstacle and obstacle._replace(message=f"{file.name} cannot be run. {obstacle.message}"),
    )


def _described(change: tuple[str, object]) -> str:
    name, value = change
    return f"{name} with {value!r}" if isinstance(value, str | int) else name


def _llama_cpp(file: File, about: About, keys: Keys, model: str, pre: str | None) -> Spec:
    texts = keys.strings("tokens") or NO_STRINGS
    stored_pre = keys.text("pre") if pre is None else pre
    name = None
    if model in _NOT_IMPLEMENTED:
        keys.cannot_run(f"mergescope does not implement the tokenizer model {model!r}.")
    elif model not in (*_RANKED, *_MODELS):
        keys.block(f"llama.cpp has no tokenizer model {model!r}." if model else f"It has no {PREFIX}model.")
    if model in _RANKED:
        name = "gemma4" if model == "gemma4" and pre is None else stored_pre or "default"
        rules = _pre(keys, name) if pre is None else named_pre(name)
        if name == "default" and not stored_pre:
            keys.notes.append(
                f"{PREFIX}pre is missing, so the text is split by llama.cpp's default, which is often wrong."
            )
        defaults = {"bos": rules.default_bos, "eos": 11} if model != "gemma4" else {}
        tokens = Tokens(keys, texts, {role: token for role, token in defaults.items() if token is not None}, name)
        spec = models.ranked_bpe(about, keys, tokens, name, rules)
    else:
        stages, roles = _MODELS.get(model, (models.vocabulary_only, {}))
        tokens = Tokens(keys, texts, roles, "")
        spec = stages(about, keys, tokens)
    stops = tuple(dict.fromkeys(tokens.declared[role] for role in ("eos", "eot", "eom") if role in tokens.declared))
    stored = replace(require_gguf(spec), pre=name, end_of_generation=tokens.end_of_generation)
    about = replace(spec.about, stop_ids=stops, stored=stored)
    return replace(spec, about=about, special=tokens.special(file, stored_pre), roles=tokens.roles)


def _pre(keys: Keys, name: str) -> Pre:
    if name not in PRE:
        reason = f"llama.cpp has no pre-tokenizer called {name!r}."
        keys.refuse(reason, "pre-tokenizer")
        keys.cannot_run(f"{reason} {ASK_FOR_SPLIT}", "needs-split")
    return PRE.get(name, Pre(()))


def _check_container(header: Header, keys: Keys) -> None:
    if header.version == 1:
        keys.refuse("It is GGUF version 1, which llama.cpp no longer reads.")
    if header.byte_order == ">":
        keys.refuse("It is big-endian, which llama.cpp reads only on a big-endian computer.")
    for what, names in ("key", [k.name for k in header.keys]), ("tensor", [t.name for t in header.tensors]):
        for name, count in Counter(names).most_common(1):
            if count > 1:
                keys.refuse(f"The {what} {name!r} appears {count} times.")
    for key in header.keys:
        if key.item_type == ValueType.ARRAY:
            keys.refuse(f"The key {key.name!r} is an array of arrays, which llama.cpp does not read.")


def _chat_templates(header: Header) -> dict[str, str]:
    return {
        _template_name(key.name): readable(key.value)
        for key in header.keys
        if key.type == ValueType.STRING and f"{key.name}.".startswith(f"{_TEMPLATE}.")
    }


def _template_name(key: str) -> str:
    """llama.cpp takes the usual template only from the bare key, and not from one that ends in `.default`."""
    name = readable(key[len(_TEMPLATE) + 1 :])
    return key if name == "default" else name or "default"


def _part_number(header: Header) -> int:
    number = header.values.get("split.no")
    return number + 1 if isinstance(number, int) else 1


def _without_tokens(header: Header) -> str:
    def text(name: str) -> str:
        return value if isinstance(value := header.values.get(name), str) else ""

    if _part_number(header) > 1:
        return f"part {_part_number(header)} of a split GGUF. Only part 1, named -00001-of-, holds the tokenizer."
    if text("general.architecture") == "clip" or text("general.type") in ("mmproj", "clip-vision"):
        return "an mmproj sidecar for vision or audio, which holds no tokenizer. Open the language model's GGUF."
    if text("general.type") == "adapter":
        return "a LoRA adapter, which holds no tokenizer. Open the GGUF of its base model."
    return f"a GGUF file with no tokenizer: {PREFIX}tokens is absent or empty. Open the original model's tokenizer."

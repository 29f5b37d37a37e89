"""What the diagnoses share: taking a tokenizer in any form, and trying texts on one that may be broken."""

import os
from collections.abc import Sequence
from pathlib import PurePath
from typing import TypeAlias

from mergescope.errors import MergescopeError
from mergescope.loading import Source, load
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.blocks import Chips
from mergescope.report.prose import quoted
from mergescope.report.provenance import Provenance
from mergescope.spec import Kind

Loadable: TypeAlias = "Tokenizer | Source"


def opened(source: Loadable) -> Tokenizer:
    return source if isinstance(source, Tokenizer) else load(source)


def files_of(*tokenizers: Tokenizer | None) -> list[str]:
    """Every file on this computer that belongs to these tokenizers. Pass them to a writer as its `inputs`."""
    paths: list[str] = []
    for tokenizer in filter(None, tokenizers):
        about = tokenizer.spec.about
        paths += about.paths
        if about.path:
            paths += [os.path.join(os.path.dirname(about.path), name) for name in about.files]
    return paths


def provenance_of(subcommand: str, tokenizer: Tokenizer, *arguments: str) -> Provenance:
    """The provenance of `mergescope SUBCOMMAND FILE ARGUMENTS...`, with the options that the tokenizer was given."""
    command = (subcommand, source_of(tokenizer), *options_of(tokenizer), *arguments)
    return Provenance(tokenizer.spec.about.files, command)


def source_of(tokenizer: Tokenizer) -> str:
    """The FILE argument that opens this tokenizer again, from the folder that holds it."""
    about = tokenizer.spec.about
    source = about.source or next(iter(about.files), about.name)
    return f"./{source}" if source.startswith("-") else source


def sources_of(a: Tokenizer, b: Tokenizer) -> tuple[str, str]:
    """The same for two. If they have one name and lie in different folders, each gets its folder's name too."""
    is_one_file = a.spec.about.path is not None and a.spec.about.path == b.spec.about.path
    if source_of(a) != source_of(b) or is_one_file:
        return source_of(a), source_of(b)
    folders = [_folder_holding(each) for each in (a, b)]
    if folders[0] == folders[1] or not all(folders):
        folders = ["A", "B"]
    return f"./{folders[0]}/{source_of(a)}", f"./{folders[1]}/{source_of(b)}"


def _folder_holding(tokenizer: Tokenizer) -> str:
    """Its name, or "" if the tokenizer was not opened by a path."""
    path = PurePath(tokenizer.spec.about.path or "")
    named = path if path.name == tokenizer.spec.about.source else path.parent
    return named.parent.name


def options_of(tokenizer: Tokenizer) -> list[str]:
    """Its overrides as the command takes them, such as ["--pre=qwen2", "--no-bos"]."""
    options = []
    for name, value in tokenizer.spec.about.overrides.items():
        option = name.replace("_", "-")
        if isinstance(value, bool):
            options.append(f"--{option}" if value else f"--no-{option}")
        else:
            options.append(f"--{option}={value}")
    return options


def ids_of(tokenizer: Tokenizer, text: str | bytes, add_special: bool = False) -> list[int] | None:
    """None if the tokenizer fails on this text."""
    try:
        return tokenizer.encode(text, add_special).tolist()
    except MergescopeError:
        return None


def name_of(tokenizer: Tokenizer, token_id: int) -> str:
    """`<|im_end|>` (2), for prose."""
    known = 0 <= token_id < tokenizer.vocab_size
    return f"{quoted(_label(tokenizer, token_id))} ({token_id})" if known else f"id {token_id}"


def chips_of(tokenizer: Tokenizer, ids: Sequence[int], marked: range = range(0)) -> Chips:
    labels = [_label(tokenizer, i) if 0 <= i < tokenizer.vocab_size else b"" for i in ids]
    return Chips([label or b"(none)" for label in labels], ids, marked)


def _label(tokenizer: Tokenizer, token_id: int) -> bytes:
    """What a token decodes to. Where that would hide which token it is, how the file spells it."""
    vocabulary = tokenizer.spec.vocabulary
    content = vocabulary.contents[token_id]
    spelling = vocabulary.spellings[token_id]
    has_implied_space = content == b" " + spelling  # As WordPiece's words have, and normalized added tokens.
    has_affix = spelling in (b"##" + content, content.removesuffix(b" ") + b"</w>")
    if vocabulary.kinds[token_id] == Kind.BYTE or has_implied_space or has_affix:
        return spelling
    return content or spelling


def as_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")

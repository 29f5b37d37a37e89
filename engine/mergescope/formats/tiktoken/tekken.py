"""Mistral's tekken.json: tiktoken's ranks and their pattern, after a block of special ids."""

from collections.abc import Mapping
from dataclasses import replace

from mergescope import limits
from mergescope.formats.files import File, check_limit, damaged, path_of, read_json, title_of
from mergescope.formats.huggingface.side_configs import SideConfigs
from mergescope.formats.json_nodes import Node
from mergescope.formats.spelling import from_base64
from mergescope.formats.tiktoken.ranks import SCHEME, rank_bpe
from mergescope.spec import About, AddedToken, Spec, Special
from mergescope.strings import Strings

# Files up to version 7 list no special tokens, and have these.
_EARLY_SPECIAL_TOKENS = (
    "<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] [/TOOL_RESULTS] [TOOL_CALLS] "
    "[IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX] [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT]"
)
_ROLES = {"<unk>": "unk", "<s>": "bos", "</s>": "eos", "<pad>": "pad"}
_NOTE = "mistral-common reads a special token's text, such as [INST], as ordinary text, and adds its id by itself."


def read(file: File, beside: Mapping[str, File]) -> Spec:
    """Return the spec of a tekken.json. `beside` holds the other files of its folder, by name."""
    root = Node(file, read_json(file))
    config = root["config"]
    size = config["default_vocab_size"].number()
    special_count = config["default_num_special_tokens"].number()
    check_limit(file, "tokens", size, limits.MAX_TOKENS)
    check_limit(file, "special tokens", special_count, limits.MAX_SPECIAL_TOKENS)
    if special_count >= size:
        raise damaged(file, f"it has {special_count:,} special tokens in a vocabulary of {size:,}")
    ordinary = _ordinary_tokens(root["vocab"], size - special_count)
    names = _special_names(root["special_tokens"], special_count)
    roles = {_ROLES[name]: token for token, name in enumerate(names) if name in _ROLES}
    about = About(title_of(file), "tekken.json", "mistral-common", SCHEME, (file.name,), path_of(file), (_NOTE,))
    added = [AddedToken(token, name.encode()) for token, name in enumerate(names)]
    tokens = Strings.of([b""] * special_count) + ordinary
    spec = rank_bpe(about, tokens, config["pattern"].get(str), added)
    about = replace(about, stop_ids=(roles["eos"],) if "eos" in roles else ())
    # The special tokens stay in the vocabulary, but mistral-common never looks for them in a text.
    spec = replace(spec, about=about, special=Special(), roles=roles)
    return SideConfigs(beside, decide_ids=False).applied(spec)


def _ordinary_tokens(vocab: Node, count: int) -> Strings:
    """The first `count` tokens. The file lists more than the model uses."""
    entries = vocab.get(list)[:count]
    if len(entries) < count:
        vocab.fail(f"a list of at least {count:,} tokens")
    try:
        tokens = from_base64(Strings.of([entry["token_bytes"].encode() for entry in entries]))
        if tokens.lengths.all() and [entry["rank"] for entry in entries] == list(range(count)):
            return tokens
    except (AttributeError, KeyError, TypeError):
        pass
    raise damaged(vocab.file, "its vocab is not a list of tokens in base64, in order of rank")


def _special_names(listed: Node, count: int) -> list[str]:
    """Return the text of each of the `count` special ids. One that the file does not name is `<SPECIAL_id>`."""
    if listed:
        names = {entry["rank"].number(): entry["token_str"].get(str) for entry in listed.items()}
        if max(names, default=-1) >= count:
            listed.fail(f"a list of tokens with ranks below {count:,}")
    else:
        names = dict(enumerate(_EARLY_SPECIAL_TOKENS.split()))
    return [names.get(token) or f"<SPECIAL_{token}>" for token in range(count)]

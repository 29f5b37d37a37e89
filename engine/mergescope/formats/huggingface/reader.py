"""Hugging Face's tokenizer.json, in its versions 1.0 and 2.0."""

import json
from copy import copy
from dataclasses import replace
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from mergescope import limits
from mergescope.formats.files import File, check_limit, for_keeping
from mergescope.formats.huggingface.parts.assembly import assemble
from mergescope.formats.huggingface.parts.models import Tokens, tokens_of
from mergescope.formats.huggingface.parts.refusals import Remarks
from mergescope.formats.huggingface.parts.steps import UNICODE_OF
from mergescope.formats.huggingface.parts.tables import JsonTable, read_document, without_tables
from mergescope.formats.huggingface.side_configs import SideConfigs
from mergescope.formats.json_nodes import Node
from mergescope.spec import AddedToken, Spec
from mergescope.strings import Strings

_FLAGS = ("special", "lstrip", "rstrip", "single_word", "normalized")
_FIELDS_OF = itemgetter("content", *_FLAGS)
_TokenFields = tuple[str, bool, bool, bool, bool, bool]  # The content, and then `_FLAGS` in order.
# `check` reads one model as several runtimes, and parsing a large file would be most of the work each time.
_PARSED: "WeakKeyDictionary[File, tuple[TokenizerJson, Remarks]]" = WeakKeyDictionary()


class TokenizerJson(NamedTuple):
    """A tokenizer.json, parsed."""

    document: Node
    tokens: Tokens
    added: list[AddedToken]
    file: File | None = None  # As `for_keeping` returns it, so that a spec may hold on to it.

    @property
    def vocabulary(self) -> JsonTable:
        return self.document["model"]["vocab"].value

    @property
    def settings(self) -> dict[str, Any]:
        return without_tables(self.document)

    def mentions(self, part_type: str) -> bool:
        """Whether any stage has a part of this type, at any depth."""
        stages = [self.document[key].value for key in ("normalizer", "pre_tokenizer", "post_processor", "decoder")]
        return f'"{part_type}"' in json.dumps(stages)


def parse(file: File, remarks: Remarks) -> TokenizerJson:
    """Return a tokenizer.json parsed, and add its notes and refusals to `remarks`.

    The result is cached for as long as `file` exists, so reading it again as another runtime costs little.
    """
    if file not in _PARSED:
        own_remarks = Remarks()
        parsed = _parse(file, own_remarks)
        file = for_keeping(file)
        # The cached document gets a copy of the file. An entry that referred to its own key would never be freed.
        document = replace(parsed.document, file=copy(file))
        _PARSED[file] = (parsed._replace(document=document), own_remarks)
    parsed, own_remarks = _PARSED[file]
    remarks.notes += own_remarks.notes
    remarks.refusals += own_remarks.refusals
    remarks.code = own_remarks.code
    return parsed._replace(file=file)


def _parse(file: File, remarks: Remarks) -> TokenizerJson:
    document = read_document(file)
    version = document["version"].get(str, "1.0")
    if version not in UNICODE_OF:
        remarks.refusals.append(f"has the version {version!r:.20}, and mergescope knows only 1.0 and 2.0")
    if ignored := [key for key in ("truncation", "padding") if document[key]]:
        remarks.notes.append(f"The file asks for {' and '.join(ignored)}. That is ignored, since it falsifies counts.")
    tokens = tokens_of(document["model"], remarks)
    return TokenizerJson(document, tokens, _added_tokens(document["added_tokens"], tokens, remarks))


def as_spec(parsed: TokenizerJson, configs: SideConfigs, remarks: Remarks) -> Spec:
    """Return the spec that gives the same ids as `tokenizers`. The configs only add facts, such as roles."""
    spec = assemble(parsed.document, parsed.tokens, parsed.added, "tokenizer.json", remarks)
    return configs.applied(spec, parsed.tokens.ids)


def well_formed_token(value: Any) -> _TokenFields | None:
    """Return the text and flags of an added token's entry, or None if any is missing or of the wrong type.

    A file may list thousands, so complete entries take this quick path.
    """
    try:
        fields = _FIELDS_OF(value)
    except (KeyError, TypeError):
        return None
    return fields if tuple(map(type, fields)) == (str, bool, bool, bool, bool, bool) else None


def _added_tokens(listed: Node, tokens: Tokens, remarks: Remarks) -> list[AddedToken]:
    """Return the added tokens with the ids that `tokenizers` gives them, which need not be those in the file.

    A token that the model has keeps the model's id. The others are numbered in order, from the model's size up.
    """
    entries = listed.get(list, [])
    check_limit(listed.file, "added tokens", len(entries), limits.MAX_TOKENS)
    fields = [well_formed_token(entry) or _fields_with_defaults(listed, place) for place, entry in enumerate(entries)]
    texts = [content.encode() for content, *_ in fields]
    ids_in_model = tokens.ids.find(Strings.of(texts)).tolist()
    free_ids = count(tokens.size)
    added: dict[bytes, AddedToken] = {}
    moved = []
    for entry, (content, special, *flags), text, token_id in zip(entries, fields, texts, ids_in_model, strict=True):
        if not text:
            continue
        if earlier := added.get(text):
            token_id = earlier.id
            special |= earlier.special
        elif token_id < 0:
            token_id = next(free_ids)
        added[text] = AddedToken(token_id, text, special, *flags)
        if entry.get("id", token_id) != token_id:
            moved.append(f"{content!r:.40} gets {token_id}, not {entry['id']!r:.20}")
    if moved:
        remarks.notes.append(f"tokenizers gives {len(moved):,} of the added tokens other ids than listed: {moved[0]}.")
    last_with_each_id = {token.id: token for token in added.values()}
    return list(last_with_each_id.values())


def _fields_with_defaults(listed: Node, place: int) -> _TokenFields:
    """Return an entry's fields, with defaults for the flags that it lacks. A field of the wrong type is an error."""
    node = Node(listed.file, listed.value[place], f"{listed.place}[{place}]")
    content = node["content"].get(str)
    special = node["special"].get(bool, False)
    lstrip = node["lstrip"].get(bool, False)
    rstrip = node["rstrip"].get(bool, False)
    single_word = node["single_word"].get(bool, False)
    normalized = node["normalized"].get(bool, not special)
    return content, special, lstrip, rstrip, single_word, normalized

"""Hugging Face's tokenizer.json, in its versions 1.0 and 2.0."""

import json
from itertools import count
from typing import Any, NamedTuple

from mergescope import limits
from mergescope.formats.files import File, check_limit
from mergescope.formats.huggingface.parts.assembly import assemble
from mergescope.formats.huggingface.parts.models import Tokens, tokens_of
from mergescope.formats.huggingface.parts.refusals import Remarks
from mergescope.formats.huggingface.parts.steps import UNICODE_OF
from mergescope.formats.huggingface.parts.tables import Table, read_document, without_tables
from mergescope.formats.huggingface.side_configs import SideConfigs
from mergescope.formats.json_nodes import Node
from mergescope.spec import AddedToken, Spec
from mergescope.strings import Strings

_FLAGS = ("special", "lstrip", "rstrip", "single_word", "normalized")


class TokenizerJson(NamedTuple):
    """A tokenizer.json, parsed."""

    document: Node
    tokens: Tokens
    added: list[AddedToken]

    @property
    def vocabulary(self) -> Table:
        return self.document["model"]["vocab"].value

    @property
    def settings(self) -> dict[str, Any]:
        return without_tables(self.document)

    def mentions(self, part_type: str) -> bool:
        """Whether any stage has a part of this type, at any depth."""
        stages = [self.document[key].value for key in ("normalizer", "pre_tokenizer", "post_processor", "decoder")]
        return f'"{part_type}"' in json.dumps(stages)


def parse(file: File, remarks: Remarks) -> TokenizerJson:
    document = read_document(file)
    if (version := document["version"].get(str, "1.0")) not in UNICODE_OF:
        remarks.refusals.append(f"has the version {version!r:.20}, and mergescope knows only 1.0 and 2.0")
    if ignored := [key for key in ("truncation", "padding") if document[key]]:
        remarks.notes.append(f"The file asks for {' and '.join(ignored)}. That is ignored, since it falsifies counts.")
    tokens = tokens_of(document["model"], remarks)
    return TokenizerJson(document, tokens, _added_tokens(document["added_tokens"], tokens, remarks))


def as_spec(parsed: TokenizerJson, configs: SideConfigs, remarks: Remarks) -> Spec:
    """The tokenizer with the ids that `tokenizers` gives. The configs change none of them."""
    spec = assemble(parsed.document, parsed.tokens, parsed.added, "tokenizer.json", remarks)
    return configs.applied(spec, parsed.tokens.ids)


def _added_tokens(listed: Node, tokens: Tokens, remarks: Remarks) -> list[AddedToken]:
    """`tokenizers` ignores the ids in the file. A token that the model lacks gets the next after the model's count."""
    check_limit(listed.file, "added tokens", len(listed.get(list, [])), limits.MAX_TOKENS)
    entries = [_fields(listed, place) for place in range(len(listed.get(list, [])))]
    texts = [entry["content"].encode() for entry in entries]
    added: dict[bytes, AddedToken] = {}
    fresh, moved = count(tokens.size), []
    for entry, text, known in zip(entries, texts, tokens.ids.find(Strings.of(texts)).tolist(), strict=True):
        if not text:
            continue
        earlier = added.get(text)
        token_id = earlier.id if earlier else known if known >= 0 else next(fresh)
        special = entry["special"] or bool(earlier and earlier.special)
        added[text] = AddedToken(
            token_id, text, special, entry["lstrip"], entry["rstrip"], entry["single_word"], entry["normalized"]
        )
        if entry.get("id", token_id) != token_id:
            moved.append(f"{entry['content']!r:.40} gets {token_id}, not {entry['id']!r:.20}")
    if moved:
        remarks.notes.append(f"tokenizers gives {len(moved):,} of the added tokens other ids than listed: {moved[0]}.")
    return list({token.id: token for token in added.values()}.values())


def _fields(listed: Node, place: int) -> dict:
    """An entry with its text and every flag. There may be thousands, so a well-formed one is passed quickly."""
    match entry := listed.value[place]:
        case {
            "content": str(),
            "special": True | False,
            "lstrip": True | False,
            "rstrip": True | False,
            "single_word": True | False,
            "normalized": True | False,
        }:
            return entry
    node = Node(listed.file, entry, f"{listed.place}[{place}]")
    node["content"].get(str)
    return entry | {flag: node[flag].get(bool, flag == "normalized" and not entry.get("special")) for flag in _FLAGS}

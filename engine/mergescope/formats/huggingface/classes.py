"""What the tokenizer classes of transformers put around a bare vocabulary, in the terms of a tokenizer.json."""

from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from mergescope.formats.files import File
from mergescope.formats.huggingface.parts.assembly import assemble
from mergescope.formats.huggingface.parts.models import Tokens
from mergescope.formats.huggingface.parts.refusals import Remarks
from mergescope.formats.huggingface.parts.wrapping import wrapping_roles
from mergescope.formats.huggingface.side_configs import SideConfigs
from mergescope.formats.json_nodes import Node
from mergescope.formats.stored import (
    StoredJson,
)
from mergescope.spec import Format, PairPart, Spec, Wrap

_GENERIC_CLASSES = ("", "auto", "pretrained", "tokenizersbackend")
BERT_ROLES = {"unk": "[UNK]", "sep": "[SEP]", "pad": "[PAD]", "cls": "[CLS]", "mask": "[MASK]"}
ROBERTA_ROLES = {
    "bos": "<s>",
    "eos": "</s>",
    "sep": "</s>",
    "cls": "<s>",
    "unk": "<unk>",
    "pad": "<pad>",
    "mask": "<mask>",
}


class Habits(NamedTuple):
    """A template is a list of words: `A`, `B`, a role or a token. Those after a `/` are of the second type."""

    roles: Mapping[str, str]
    single: str = "A"
    pair: str = "A / B"
    mask_strips_left: bool = False


BERT = Habits(BERT_ROLES, "cls A sep", "cls A sep / B sep")
ROBERTA = Habits(ROBERTA_ROLES, "cls A sep", "cls A sep sep B sep", mask_strips_left=True)


def named_family(configs: SideConfigs, known: Container[str], remarks: Remarks) -> str | None:
    """`roberta`, if the configs name that class, or no class but that type of model."""
    name = configs.tokenizer_class
    family = (name or "").strip().lower().removesuffix("fast").removesuffix("tokenizer")
    if family in known:
        return family
    if family not in _GENERIC_CLASSES:
        remarks.refusals.append(
            f"is for the class {name!r:.60}, whose rules are code that mergescope does not implement. "
            "Open the model's tokenizer.json, if it has one"
        )
    return configs.model_type if configs.model_type in known else None


def assemble_as(
    habits: Habits,
    file: File,
    parts: dict[str, Any],
    tokens: Tokens,
    configs: SideConfigs,
    form: Format,
    remarks: Remarks,
) -> Spec:
    texts = {**habits.roles, **configs.role_texts()}
    added = configs.added_tokens(tokens.ids, habits.roles)
    if habits.mask_strips_left and not configs["added_tokens_decoder"]:
        added = [token._replace(lstrip=True) if token.text == texts["mask"].encode() else token for token in added]
    for token in added:
        if token.id < len(tokens.spellings) and tokens.spellings[token.id] not in (b"", token.text):
            remarks.refusals.append(f"gives the id {token.id} to one token, and its configs give it to another")
            break
    ids = {token.text.decode(errors="replace"): token.id for token in added}
    roles = {role: ids[text] for role, text in texts.items() if text in ids}
    if absent := [word for word in habits.single.split() if word != "A" and word not in roles | ids]:
        remarks.refusals.append(f"lacks the token {texts.get(absent[0], absent[0])!r}, which goes around each text")
    spec = assemble(Node(file, parts), tokens, added, form, remarks)
    if habits.single == "A" and any(ends := configs.ends(roles)):
        wrap = Wrap(*ends)
    else:
        wrap = Wrap() if absent else _wrap(habits, roles | ids)
    spec = replace(
        spec,
        wrap=wrap,
        roles={**spec.roles, **wrapping_roles(wrap), **roles},
        about=replace(spec.about, stored=StoredJson()),
    )
    return configs.applied(spec, tokens.ids)


def _wrap(habits: Habits, ids: Mapping[str, int]) -> Wrap:
    before, after = (tuple(ids[word] for word in part.split()) for part in habits.single.split("A"))
    pair = tuple(
        PairPart("A" if word == "A" else "B" if word == "B" else ids[word], type_id)
        for type_id, part in enumerate(habits.pair.split("/"))
        for word in part.split()
    )
    return Wrap(before, after, pair)

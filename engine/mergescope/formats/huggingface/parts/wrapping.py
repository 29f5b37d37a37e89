"""Post-processors, as the spec's `Wrap`.

A post-processor is run on the placeholders A and B, which stand for the texts. BERT's turns `A` into `[CLS] A [SEP]`,
so its wrap has [CLS] before the text and [SEP] after it.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

from mergescope import limits
from mergescope.formats.huggingface.parts.refusals import Inexact
from mergescope.formats.json_nodes import Node
from mergescope.spec import PairPart, Wrap

Encoding = list[PairPart]  # A text, or special tokens, as one part of the result.


def wrap_of(node: Node) -> Wrap:
    """Return the ids that a post-processor puts around one text, and its layout for a pair of texts."""
    text_a = [PairPart("A")]
    text_b = [PairPart("B", 1)]
    single = [part.value for part in chain(*_processed(node, [text_a]))]
    if single.count("A") != 1:
        raise Inexact("has a post-processor that repeats or omits the text, which mergescope does not implement")
    text_place = single.index("A")
    ids = tuple(value for value in single if isinstance(value, int))
    pair = tuple(chain(*_processed(node, [text_a, text_b])))
    return Wrap(ids[:text_place], ids[text_place:], pair)


def wrapping_roles(wrap: Wrap) -> dict[str, int]:
    """Return the roles that a wrap implies: the token that starts every text is BOS, and the one that ends it EOS."""
    roles = {}
    if wrap.before:
        roles["bos"] = wrap.before[0]
    if wrap.after:
        roles["eos"] = wrap.after[-1]
    return roles


def _processed(node: Node, encodings: list[Encoding]) -> list[Encoding]:
    """What a post-processor makes of a list of encodings."""
    if not node or node["type"].get(str, "") == "ByteLevel":
        return encodings
    # `tokenizers` tells the others apart by their fields, whatever type they claim.
    if node.has("sep", "cls"):
        cls_id = _id_of(node["cls"])
        sep_id = _id_of(node["sep"])
        if node.has("trim_offsets", "add_prefix_space"):
            return list(_like_roberta(encodings, cls_id, sep_id))
        return list(_like_bert(encodings, cls_id, sep_id))
    if node["single"] or node["type"].get(str) == "TemplateProcessing":
        if len(encodings) not in (1, 2):
            raise Inexact("has one TemplateProcessing after another, on which tokenizers itself fails")
        template = node["single"] if len(encodings) == 1 else node["pair"]
        return _within_limit(_filled(template, node["special_tokens"], encodings))
    if node["type"].get(str) != "Sequence":
        raise Inexact.unknown("post-processor", node)
    for item in node["processors"].items():
        encodings = _within_limit(_processed(item, encodings))
    return encodings


def _like_roberta(encodings: list[Encoding], cls_id: int, sep_id: int) -> Iterator[Encoding]:
    """`<s> A </s>` and then `</s> B </s>`, all with type id 0."""
    for place, encoding in enumerate(encodings):
        opener = cls_id if place == 0 else sep_id
        yield [PairPart(opener), *_with_type_id(encoding, 0), PairPart(sep_id)]


def _like_bert(encodings: list[Encoding], cls_id: int, sep_id: int) -> Iterator[Encoding]:
    """`[CLS] A [SEP]` and then `B [SEP]`, where the second [SEP] has type id 1."""
    for place, encoding in enumerate(encodings):
        if place == 0:
            yield [PairPart(cls_id), *encoding, PairPart(sep_id)]
        else:
            yield [*encoding, PairPart(sep_id, 1)]


def _within_limit(encodings: Iterable[Encoding]) -> list[Encoding]:
    """Return the encodings as a list, or raise `Inexact` as soon as they grow past the limit."""
    kept = []
    size = 0
    for encoding in encodings:
        kept.append(encoding)
        size += len(encoding)
        if size > limits.MAX_STEPS:
            raise Inexact(f"has a post-processor that adds more than {limits.MAX_STEPS} tokens, which is the limit")
    return kept


def _filled(template: Node, special_tokens: Node, encodings: list[Encoding]) -> Iterator[Encoding]:
    """Yield each item of a template, with the encodings in place of A and B."""
    texts = dict(zip("AB", encodings, strict=False))
    for item in template.items():
        if text := item["Sequence"]:
            yield _with_type_id(text["id"].one_of(texts), text["type_id"].number(0))
        elif token := item["SpecialToken"]:
            ids = special_tokens[token["id"].get(str)]["ids"]
            yield [PairPart(entry.number(), token["type_id"].number(0)) for entry in ids.items()]
        elif item["seq"]:  # This form and the next are those of version 2.0.
            yield _with_type_id(item["seq"].one_of(texts), item["type_id"].number(0))
        else:
            yield [PairPart(entry.number(), item["type_id"].number(0)) for entry in item["ids"].items()]


def _with_type_id(encoding: Encoding, type_id: int) -> Encoding:
    return [PairPart(part.value, type_id) for part in encoding]


def _id_of(token: Node) -> int:
    parts = token.items()
    if len(parts) != 2:
        token.fail("a token and its id")
    return parts[1].number()

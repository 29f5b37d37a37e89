"""Post-processors, as the spec's `Wrap`."""

from collections.abc import Iterable, Iterator
from itertools import chain

from mergescope import limits
from mergescope.formats.huggingface.parts.refusals import Inexact
from mergescope.formats.json_nodes import Node
from mergescope.spec import PairPart, Wrap

Encoding = list[PairPart]  # A text, or special tokens, as one part of the result.


def wrap_of(node: Node) -> Wrap:
    single = [part.value for part in chain(*_processed(node, [[PairPart("A")]]))]
    if single.count("A") != 1:
        raise Inexact("has a post-processor that repeats or omits the text, which mergescope does not implement")
    at, ids = single.index("A"), tuple(value for value in single if isinstance(value, int))
    return Wrap(ids[:at], ids[at:], tuple(chain(*_processed(node, [[PairPart("A")], [PairPart("B", 1)]]))))


def wrapping_roles(wrap: Wrap) -> dict[str, int]:
    """Whatever starts every text is BOS, and whatever ends it is EOS."""
    return {role: run[at] for role, run, at in (("bos", wrap.before, 0), ("eos", wrap.after, -1)) if run}


def _processed(node: Node, runs: list[Encoding]) -> list[Encoding]:
    """What a post-processor makes of a list of encodings."""
    if not node or node["type"].get(str, "") == "ByteLevel":
        return runs
    # `tokenizers` tells the others apart by their fields, whatever type they claim.
    if node.has("sep", "cls"):
        first, separator = _id_of(node["cls"]), _id_of(node["sep"])
        if node.has("trim_offsets", "add_prefix_space"):
            return [
                [PairPart(separator if place else first), *_typed(run, 0), PairPart(separator)]
                for place, run in enumerate(runs)
            ]
        return [
            [*run, PairPart(separator, 1)] if place else [PairPart(first), *run, PairPart(separator)]
            for place, run in enumerate(runs)
        ]
    if node["single"] or node["type"].get(str) == "TemplateProcessing":
        if len(runs) not in (1, 2):
            raise Inexact("has one TemplateProcessing after another, on which tokenizers itself fails")
        return _limited(_filled(node["single" if len(runs) == 1 else "pair"], node["special_tokens"], runs))
    if node["type"].get(str) != "Sequence":
        raise Inexact.unknown("post-processor", node)
    for item in node["processors"].items():
        runs = _limited(_processed(item, runs))
    return runs


def _limited(runs: Iterable[Encoding]) -> list[Encoding]:
    kept, size = [], 0
    for run in runs:
        kept.append(run)
        if (size := size + len(run)) > limits.MAX_STEPS:
            raise Inexact(f"has a post-processor that adds more than {limits.MAX_STEPS} tokens, which is the limit")
    return kept


def _filled(template: Node, special_tokens: Node, runs: list[Encoding]) -> Iterator[Encoding]:
    texts = dict(zip("AB", runs, strict=False))
    for item in template.items():
        if text := item["Sequence"]:
            yield _typed(text["id"].one_of(texts), text["type_id"].number(0))
        elif token := item["SpecialToken"]:
            ids = special_tokens[token["id"].get(str)]["ids"]
            yield [PairPart(entry.number(), token["type_id"].number(0)) for entry in ids.items()]
        elif item["seq"]:  # This form and the next are those of version 2.0.
            yield _typed(item["seq"].one_of(texts), item["type_id"].number(0))
        else:
            yield [PairPart(entry.number(), item["type_id"].number(0)) for entry in item["ids"].items()]


def _typed(run: Encoding, type_id: int) -> Encoding:
    return [PairPart(part.value, type_id) for part in run]


def _id_of(token: Node) -> int:
    if len(parts := token.items()) != 2:
        token.fail("a token and its id")
    return parts[1].number()

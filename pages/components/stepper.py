"""Steps through one chunk in the browser: a merge tree, a lattice, or longest-match attempts."""

from itertools import pairwise
from typing import Any

from mergescope import Tokenizer, limits
from mergescope.analysis.explore.steps import NarratedStep, Option, narrate
from mergescope.display import visible
from mergescope.pipeline.trace.merge_steps import Edge, Lattice, MergeSteps, Merging, Pair
from pages.components import component, safe, tokens

Span = tuple[int, int]

_PICTURE_KINDS: dict[type, str] = {Merging: "tree", Lattice: "lattice"}


def stepper(tokenizer: Tokenizer, merge_steps: MergeSteps | None, *, key: str) -> None:
    _mount("stepper", tokenizer, merge_steps, key)


def merge_tree(tokenizer: Tokenizer, merge_steps: MergeSteps | None, *, key: str) -> None:
    """The finished picture alone."""
    _mount("diagram", tokenizer, merge_steps, key)


def fits(chunk: bytes) -> bool:
    """Whether a chunk is short enough to draw. If not, the page says so."""
    if len(chunk) > limits.MAX_STEPPED_BYTES:
        size = f"{len(chunk):,} bytes"
        safe.notice("info", f"This chunk has {size}, and at most {limits.MAX_STEPPED_BYTES} can be drawn step by step.")
    return len(chunk) <= limits.MAX_STEPPED_BYTES


def _mount(name: str, tokenizer: Tokenizer, merge_steps: MergeSteps | None, key: str) -> None:
    if merge_steps is None:
        safe.notice("info", "This is a special or added token. It is found in the text whole, and never merged.")
    elif fits(merge_steps.chunk):
        component.mount(name, _picture(tokenizer, merge_steps), key=key)


def _picture(tokenizer: Tokenizer, merge_steps: MergeSteps) -> dict[str, Any]:
    """What stepper.js and diagram.js draw. Steps refer to nodes and options by their positions in those lists."""
    chunk = merge_steps.chunk
    steps = narrate(tokenizer.spec, merge_steps)
    nodes = _tree(merge_steps) if isinstance(merge_steps, Merging) else _bars(steps)
    for node in nodes:
        node["label"] = visible(chunk[node["start"] : node["end"]])
    node_at = {(node["start"], node["end"]): index for index, node in enumerate(nodes)}
    distinct = dict.fromkeys(option for step in steps for option in step.options)
    options = {option: index for index, option in enumerate(distinct)}
    characters = _characters(chunk)
    cuts = {0, len(chunk), *(edge for span in node_at for edge in span), *(start for start, _ in characters)}
    result = tokens.without_dropped_spaces(tokenizer, tokens.strip_data(tokenizer, list(merge_steps.ids)))
    return {
        "kind": _PICTURE_KINDS.get(type(merge_steps), "matches"),
        "measure": "score" if any(getattr(option, "rank", None) is None for option in options) else "rank",
        "cuts": sorted(cuts),
        "characters": [[start, end, visible(chunk[start:end])] for start, end in characters],
        "nodes": nodes,
        "options": [_option(chunk, option) for option in options],
        "steps": [
            {
                "held": [node_at[symbol[:2]] for symbol in step.held],
                "options": [options[option] for option in step.options],
                "reason": step.reason,
            }
            for step in steps
        ],
        "cards": tokens.cards(tokenizer, (node["id"] for node in nodes if node["id"] is not None)),
        "result": result,
    }


def _tree(merging: Merging) -> list[dict[str, Any]]:
    """The units, then one node for each merge, a level above the higher of its parts."""
    nodes: list[dict[str, Any]] = [
        {"start": start, "end": end, "id": token, "level": 0, "step": 0} for start, end, token in merging.symbols
    ]
    starting = {node["start"]: index for index, node in enumerate(nodes)}
    for step, (pair, _) in enumerate(merging.merges, 1):
        parts = [starting[pair.start], starting[pair.middle]]
        level = 1 + max(nodes[part]["level"] for part in parts)
        starting[pair.start] = len(nodes)
        nodes.append(
            {"start": pair.start, "end": pair.end, "id": pair.id, "level": level, "step": step, "parts": parts}
        )
    return nodes


def _bars(steps: list[NarratedStep]) -> list[dict[str, Any]]:
    """One bar for each token that was tried. The result has the lowest level; the rest are packed, shortest first."""
    result = {symbol[:2] for symbol in steps[-1].held}
    nodes: list[dict[str, Any]] = [
        {
            "start": option.start,
            "end": option.end,
            "id": option.id,
            "step": index,
            "score": getattr(option, "score", None),
        }
        for index, step in enumerate(steps)
        for option in step.options
    ]
    filled = [0]  # For each level, a bit for each byte that a bar covers.
    for node in sorted(nodes, key=lambda node: node["end"] - node["start"]):
        bits = (1 << node["end"]) - (1 << node["start"])
        free = (level for level in range(1, len(filled)) if not filled[level] & bits)
        node["level"] = 0 if (node["start"], node["end"]) in result else next(free, len(filled))
        if node["level"] == len(filled):
            filled.append(0)
        filled[node["level"]] |= bits
    return nodes


def _option(chunk: bytes, option: Option) -> dict[str, Any]:
    cuts = [option.start, option.middle, option.end] if isinstance(option, Pair) else [option.start, option.end]
    data = {"cuts": cuts, "parts": [visible(chunk[start:end]) for start, end in pairwise(cuts)], "id": option.id}
    if isinstance(option, Pair):
        return data | {"value": option.score if option.rank is None else option.rank}
    return data | {"value": option.score, "total": option.total} if isinstance(option, Edge) else data


def _characters(chunk: bytes) -> list[Span]:
    spans = []
    start = 0
    for character in chunk.decode("utf-8", "surrogateescape"):
        end = start + len(character.encode("utf-8", "surrogateescape"))
        spans.append((start, end))
        start = end
    return spans

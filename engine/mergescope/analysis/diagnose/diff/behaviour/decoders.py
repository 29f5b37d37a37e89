"""Whether the decoders of two tokenizer.json files print the same, once each token is known to stand for the same."""

from collections.abc import Iterator
from typing import Any

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.diff.behaviour.finding import Behaviour
from mergescope.analysis.explore.runtime_decoding import printed_by_decoder
from mergescope.analysis.inputs import chips_of, ids_of
from mergescope.formats.stored import stored_json
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.blocks import Table
from mergescope.report.prose import quoted


def compare_decoders(a: Tokenizer, b: Tokenizer) -> Behaviour | None:
    """None if the two have the same steps, or are not both tokenizer.json files."""
    if not a.spec.about.format == b.spec.about.format == "tokenizer.json":
        return None
    stored_a = stored_json(a.spec)
    stored_b = stored_json(b.spec)
    steps_a = _plain_steps(stored_a.steps("decoder"))
    steps_b = _plain_steps(stored_b.steps("decoder"))
    has_a = bool(stored_a.tokenizer.get("decoder"))
    has_b = bool(stored_b.tokenizer.get("decoder"))
    if has_a != has_b:
        name = "B" if has_a else "A"
        reason = f"{name}'s tokenizer.json has no `decoder`, so its replies keep marks such as `Ġ`, `▁` or `##`"
        return Behaviour("decode", "differs", reason)
    if steps_a == steps_b:
        return None
    found = _shortest_difference(a, b, [*_texts_for(steps_a + steps_b), *probes.ORDINARY])
    return found or Behaviour("decode", "unknown", "their decoders have other steps, though no text showed it")


def _plain_steps(steps: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The steps without the settings that have no part in decoding."""
    plain = []
    for step in steps:
        if step.get("type") == "ByteLevel":
            step = {"type": "ByteLevel"}
        elif step.get("type") == "Metaspace":
            keeps_space = step.get("prepend_scheme") == "never" or step.get("add_prefix_space") is False
            step = {"type": "Metaspace", "replacement": step.get("replacement"), "keeps_space": keeps_space}
        plain.append(step)
    return plain


def _texts_for(steps: list[dict[str, Any]]) -> Iterator[str]:
    """Texts with spaces at the ends, where decoders strip, and with each text that a step replaces."""
    yield from ("a", " a", "  a", "a ", "aa", "do not")
    for step in steps:
        pattern = step.get("pattern")
        if isinstance(pattern, dict) and isinstance(pattern.get("String"), str):
            yield from probes.in_contexts([pattern["String"]])


def _shortest_difference(a: Tokenizer, b: Tokenizer, texts: list[str]) -> Behaviour | None:
    for text in sorted(texts, key=len):
        ids = ids_of(a, text)
        if not ids or ids != ids_of(b, text):
            continue
        text_a = printed_by_decoder(a, ids)
        text_b = printed_by_decoder(b, ids)
        if text_a is None or text_b is None:
            return Behaviour("decode", "unknown", "their decoders have other steps, and one of them cannot be run here")
        if text_a != text_b:
            reason = f"A's decoder prints {quoted(text_a)} where B's prints {quoted(text_b)}"
            table = Table([("Tokens", chips_of(a, ids)), ("A shows", quoted(text_a)), ("B shows", quoted(text_b))])
            return Behaviour("decode", "differs", reason, (table,))
    return None

"""Says how a copy (B) compares with its source (A)."""

from collections.abc import Iterator

from mergescope.analysis.convert.targets import Target, byte_level_pre
from mergescope.analysis.diagnose.diff import Diff, Witness
from mergescope.analysis.inputs import name_of
from mergescope.display import counted
from mergescope.formats.stored import is_cased_bert
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, quoted

_MOST_IDS = 12
_NOTES = {
    "tiktoken": "A rank file holds no split pattern and no special tokens. Give them to tiktoken beside it.",
    "subword-nmt": "Codes hold no ids, so only the cuts were compared. Opened again, the tokens are numbered anew.",
}


def summary_of(result: Diff, copy: Tokenizer) -> str:
    """For a copy that loses nothing. `copy` is as it opens, with the BOS and EOS that its own program adds."""
    if result.verdict != "same":
        outcome = (
            "The copy (B) was read back, and no text was found on which its ids differ from the source's (A). "
            f"But that is not proved, since {result.unproven[0]}."
        )
    elif result.b.spec.about.format == "subword-nmt":
        outcome = "The copy was read back, and cuts text into the same tokens."
    elif _added(copy) == _added(result.a):
        outcome = "The copy was read back, and gives the same ids."
    else:
        outcome = "The copy was read back, and gives the text itself the same ids."
    if _added(copy) == _added(result.a):
        return outcome
    return (
        f"{outcome} But when it is opened it adds {_added(copy)}, where the source adds {_added(result.a)}: "
        "this format leaves BOS and EOS to the program that reads it."
    )


def loss_of(result: Diff, target: Target) -> str | None:
    """Why the copy gives other ids, with a text that shows it, or None if it does not."""
    if result.verdict != "differs":
        return None
    witnesses = [witness for witness in result.witnesses if witness.origin == "file"]
    if witnesses and (obstacle := _known_obstacle(result, target)):
        return f"{obstacle} So the copy (B) differs from {result.names[0]} (A). {_example(witnesses[0])}."
    first, *others = *(f"{witness.cause}. {_example(witness)}" for witness in witnesses), *result.failures
    more = f" {counted(len(others), 'more cause')} showed too." if others else ""
    return f"{target.title} cannot express {result.names[0]} (A), so the copy (B) differs: {first}.{more}"


def notes_on(result: Diff, target: Target) -> Iterator[str]:
    """What else the copy lacks, though its ids do not show it."""
    if target.name in _NOTES:
        yield _NOTES[target.name]
    if result.a.spec.about.chat_templates and not result.b.spec.about.chat_templates:
        yield "The chat template is left out, since this format has no place for one."
    if is_cased_bert(result.b.spec):
        yield "The copy needs a recent llama.cpp. Older builds, such as b9222, lowercase every text for such a model."
    for behaviour in result.behaviours:
        if behaviour.verdict == "differs":
            yield f"Beside the ids, the source (A) and the copy (B) differ in this: {behaviour.reason}."
    if quirks := [witness for witness in result.witnesses if witness.origin == "runtime"]:
        texts = ", ".join(quoted(witness.text, 20) for witness in quirks[:3])
        yield f"Whatever the files say, the two runtimes differ on unusual input such as {texts}."


def _known_obstacle(result: Diff, target: Target) -> str | None:
    """A reason in the format itself, which the first difference that shows would only hint at."""
    source = result.a
    if target.name == "bin" and byte_level_pre(source) == "gpt-2" and "eos" not in source.spec.roles:
        return (
            "The only layout of tokenizer.bin with GPT-2's split is llm.c's, which needs an EOS, and this tokenizer "
            "has none. Train it with the special token `<|endoftext|>`."
        )
    if target.name == "minbpe" and result.vocab == "moved":
        return "minbpe's ids are fixed: the 256 bytes in order, then the merges, then the special tokens."
    return None


def _added(tokenizer: Tokenizer) -> str:
    wrap = tokenizer.spec.wrap
    parts = [
        f"{listed(name_of(tokenizer, token_id) for token_id in ids)} {place} the text"
        for ids, place in ((wrap.before, "before"), (wrap.after, "after"))
        if ids
    ]
    return " and ".join(parts) or "nothing"


def _example(witness: Witness) -> str:
    text = quoted(witness.text)
    if not witness.text.isascii() and len(witness.text) <= 4:
        # Two texts that a normalizer would make one look alike.
        points = " ".join(f"U+{ord(character):04X}" for character in witness.text)
        text += f" ({points})"
    return f"For {text}, A gives {_ids(witness.ids_a)} and B gives {_ids(witness.ids_b)}"


def _ids(ids: list[int]) -> str:
    shown = ", ".join(map(str, ids[:_MOST_IDS]))
    return f"[{shown}, …]" if len(ids) > _MOST_IDS else f"[{shown}]"

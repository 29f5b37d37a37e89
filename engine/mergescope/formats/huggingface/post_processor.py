"""Writes the post-processor of a tokenizer.json, which adds the tokens around one text and around a pair."""

from collections.abc import Callable, Sequence
from typing import Literal

from mergescope.formats.huggingface.components import Component
from mergescope.spec import PairPart, Wrap


def template_processing(wrap: Wrap, name_of: Callable[[int], str]) -> Component | None:
    """Return a post-processor that adds these ids, or None if there are none. `name_of` gives an id's token."""

    def template(parts: Sequence[PairPart]) -> list[Component]:
        return [
            {"Sequence": {"id": value, "type_id": type_id}}
            if isinstance(value, str)
            else {"SpecialToken": {"id": name_of(value), "type_id": type_id}}
            for value, type_id in parts
        ]

    single = _wrapped(wrap.before, "A", wrap.after, 0)
    pair = wrap.pair or single + _usual_second_text(wrap, name_of)
    ids = sorted({value for value, _ in single + pair if not isinstance(value, str)})
    if not ids:
        return None
    return {
        "type": "TemplateProcessing",
        "single": template(single),
        "pair": template(pair),
        "special_tokens": {name_of(i): {"id": name_of(i), "ids": [i], "tokens": [name_of(i)]} for i in ids},
    }


def _usual_second_text(wrap: Wrap, name_of: Callable[[int], str]) -> tuple[PairPart, ...]:
    """Most formats do not say how two texts are joined, but the tokens around one text show the model's family."""
    ends = [name_of(token_id) for token_id in wrap.after]
    if ends == ["[SEP]"]:  # BERT's separator also starts the second text.
        return _wrapped((), "B", wrap.after, 1)
    if ends == ["</s>"] and wrap.before == (0,):  # RoBERTa repeats its end. Llama's `<s>` has the id 1.
        return _wrapped(wrap.after, "B", wrap.after, 0)
    if ends == ["</s>"] and not wrap.before:  # T5, like RoBERTa, has only one type.
        return _wrapped((), "B", wrap.after, 0)
    return _wrapped(wrap.before, "B", wrap.after, 1)


def _wrapped(
    before: Sequence[int], text: Literal["A", "B"], after: Sequence[int], type_id: int
) -> tuple[PairPart, ...]:
    values: list[int | Literal["A", "B"]] = [*before, text, *after]
    return tuple(PairPart(value, type_id) for value in values)

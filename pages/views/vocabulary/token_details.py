"""One token: the merges that build it, and the tokens that it builds."""

from collections.abc import Callable

from mergescope import Tokenizer
from mergescope.analysis.vocabulary import family, on_its_own, ranks
from mergescope.spec import Bpe
from pages.components import component, safe, stepper, tokens

_MOST_MERGES = 60


def draw(tokenizer: Tokenizer, token: int, on_pick: Callable[[int], None]) -> None:
    spec = tokenizer.spec
    can_run = not tokenizer.refusal
    lists = family(tokenizer, token)._asdict() if can_run and isinstance(spec.model, Bpe) else {}
    numbers = {token, *(number for rows in lists.values() for number in rows[:_MOST_MERGES, 1:].ravel().tolist())}
    # A merge may also name a symbol that is no token. Those are numbered on from the last id.
    symbols = getattr(spec.model, "symbols", ())
    data = {
        "id": token,
        "cards": tokens.cards(tokenizer, numbers),
        "symbols": {
            str(number): tokens.label(symbols[extra]) if extra < len(symbols) else "?"
            for number in numbers
            if (extra := number - tokenizer.vocab_size) >= 0
        },
        "merges": {name: {"rows": rows[:_MOST_MERGES].tolist(), "count": len(rows)} for name, rows in lists.items()},
        "ranked": ranks(tokenizer) is not None,
    }
    component.mount("family", data, key="family", on_pick=on_pick)
    if not isinstance(spec.model, Bpe):
        safe.caption(f"{spec.about.scheme} has no merges, so no token is built from others.")
    if can_run:
        _tree(tokenizer, token)


def _tree(tokenizer: Tokenizer, token: int) -> None:
    merge_steps = on_its_own(tokenizer, token)
    if merge_steps is None:
        return
    if token not in getattr(merge_steps, "merged_ids", merge_steps.ids):
        safe.caption("As a chunk of its own, this token's text does not become this token:")
    stepper.merge_tree(tokenizer, merge_steps, key="token-tree")

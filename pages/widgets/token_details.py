"""One token: the merges that build it, and the tokens that it builds."""

from collections.abc import Callable

import numpy as np

from mergescope import Tokenizer
from mergescope.analysis.vocabulary import family, on_its_own, ranks
from mergescope.spec import Bpe
from pages.widgets import component, safe, stepper, tokens

_MOST_MERGES = 60


def draw(tokenizer: Tokenizer, token: int, on_pick: Callable[[int], None]) -> None:
    spec, runs = tokenizer.spec, not tokenizer.refusal
    merges = family(tokenizer, token) if runs and isinstance(spec.model, Bpe) else None
    listed = {"builtBy": [], "builds": []} if merges is None else {"builtBy": merges.built_by, "builds": merges.builds}
    rows = {name: np.asarray(found[:_MOST_MERGES], np.int64).reshape(-1, 4) for name, found in listed.items()}
    numbers = {token, *np.concatenate(list(rows.values()))[:, 1:].ravel().tolist()}
    symbols = getattr(spec.model, "symbols", ())
    data = {
        "id": token,
        "cards": tokens.cards(tokenizer, numbers),
        "symbols": {
            str(number): tokens.label(symbols[extra]) if extra < len(symbols) else "?"
            for number in numbers
            if (extra := number - tokenizer.vocab_size) >= 0
        },
        "merges": merges and {name: {"rows": rows[name].tolist(), "count": len(listed[name])} for name in rows},
        "ranked": ranks(tokenizer) is not None,
    }
    component.mount("family", data, key="family", on_pick=on_pick)
    if runs:
        _tree(tokenizer, token)


def _tree(tokenizer: Tokenizer, token: int) -> None:
    working = on_its_own(tokenizer, token)
    if working is None:
        return
    if token not in getattr(working, "merged_ids", working.ids):
        safe.caption("As a chunk of its own, this token's text is not built into this token:")
    stepper.merge_tree(tokenizer, working, key="token-tree")

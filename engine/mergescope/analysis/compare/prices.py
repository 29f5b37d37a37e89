"""What tokens cost, given a price for a million of them."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real

from mergescope.errors import MergescopeError
from mergescope.report.prose import listed

Price = float | Sequence[float] | Mapping[str, float]


def prices_by_name(names: Sequence[str], price: Price | None) -> dict[str, float]:
    """`price` is one for all the tokenizers, one for each in their order, or a mapping from some of their names."""
    if price is None:
        return {}
    if isinstance(price, Mapping):
        prices = dict(price)
    else:
        given = list(price) if isinstance(price, Sequence) else [price]
        if len(given) not in (1, len(names)):
            raise MergescopeError(f"There are {len(given)} prices for {len(names)} tokenizers. Give one, or one each.")
        prices = dict(zip(names, given * len(names), strict=False))
    for name, value in prices.items():
        if name not in names:
            raise MergescopeError(f"There is a price for {name!r}, but the tokenizers are {listed(names, 20)}.")
        if not isinstance(value, Real) or not math.isfinite(value) or value < 0:
            raise MergescopeError(f"{value!r} is not a price. Give a number, 0 or more, for a million tokens.")
    return prices


def cost(tokens: int, price: float) -> float:
    return tokens * price / 1_000_000

"""The formulas behind the figures. docs/compare.md defines each, with its source."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

RENYI_ALPHA = 2.5
CONFIDENCE = 0.95
FEWEST_FOR_AN_INTERVAL = 10  # Documents.


class Interval(NamedTuple):
    """An estimate with its 95% confidence interval. The ends are None if there are too few documents."""

    estimate: float
    low: float | None
    high: float | None


class PairedSums(NamedTuple):
    """Sums over documents that have `a` tokens with one tokenizer and `b` tokens with another."""

    documents: int
    a: int
    b: int
    aa: int  # The sum of a × a.
    ab: int
    bb: int


def ratio(part: int | None, whole: int | None) -> float | None:
    return part / whole if part is not None and whole else None


def entropy(counts: NDArray[np.int64]) -> float | None:
    """The Shannon entropy of the tokens' frequencies, in bits. Two equally frequent tokens give 1."""
    if not counts.any():
        return None
    shares = counts[counts > 0] / counts.sum()
    return float(shares @ np.log2(1 / shares))


def renyi_efficiency(counts: NDArray[np.int64]) -> float | None:
    """The Rényi entropy of the tokens' frequencies, over the most that a vocabulary of this size allows."""
    if not counts.any() or len(counts) < 2:
        return None
    shares = counts[counts > 0] / counts.sum()
    return math.log(1 / np.sum(shares**RENYI_ALPHA)) / (RENYI_ALPHA - 1) / math.log(len(counts))


def gini(costs: Sequence[int]) -> float | None:
    """The mean difference between two costs, over twice the mean cost. [1, 1] gives 0, and [1, 3] gives 0.25."""
    if not sum(costs):
        return None
    # In order of size, a cost is added once for each that is smaller, and subtracted once for each that is larger.
    differences = sum((2 * rank - len(costs) + 1) * cost for rank, cost in enumerate(sorted(costs)))
    return differences / (len(costs) * sum(costs))


def mean_difference(sums: PairedSums) -> Interval:
    """How many more tokens `b` takes than `a` for the average document. The interval is the paired t-test's."""
    difference = sums.b - sums.a
    squares = sums.bb - 2 * sums.ab + sums.aa
    squared_deviations = (sums.documents * squares - difference**2) / sums.documents
    return _interval(difference / sums.documents, squared_deviations, sums.documents)


def relative_difference(sums: PairedSums) -> Interval | None:
    """How many more tokens `b` takes than `a` in all, as a share of `a`'s. The interval is the ratio estimator's."""
    if not sums.a:
        return None
    # The sum of (b - a × total b / total a)², in whole numbers up to the division, since its terms nearly cancel.
    residuals = (sums.bb * sums.a**2 - 2 * sums.ab * sums.a * sums.b + sums.aa * sums.b**2) / sums.a**2
    mean_a = sums.a / sums.documents
    return _interval(sums.b / sums.a - 1, residuals / mean_a**2, sums.documents)


def _interval(estimate: float, squared_deviations: float, documents: int) -> Interval:
    if documents < FEWEST_FOR_AN_INTERVAL:
        return Interval(estimate, None, None)
    standard_error = math.sqrt(squared_deviations / (documents - 1) / documents)
    margin = _student_quantile(documents - 1) * standard_error
    return Interval(estimate, estimate - margin, estimate + margin)


def _student_quantile(degrees: int) -> float:
    """Fisher's series for Student's t. From nine degrees of freedom on, it is right to four decimals."""
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / degrees**power for power, term in enumerate(terms))

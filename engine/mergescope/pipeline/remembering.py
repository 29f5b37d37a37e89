"""Results that are worked out once for a vocabulary, which all the variants of a tokenizer share."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from mergescope.spec import Vocabulary

Result = TypeVar("Result")


def per_vocabulary(function: Callable[[Vocabulary], Result]) -> Callable[[Vocabulary], Result]:
    """Keep a result for as long as its vocabulary lives."""
    results: WeakKeyDictionary[Vocabulary, Result] = WeakKeyDictionary()

    @wraps(function)
    def cached(vocabulary: Vocabulary) -> Result:
        if vocabulary not in results:
            results[vocabulary] = function(vocabulary)
        return results[vocabulary]

    return cached

"""The answers on the Learn page. Each is computed for one tokenizer and one example, so that it is true of them."""

from mergescope.analysis.explore.lessons.basics import (
    by_longest_match,
    byte_twins,
    fallback_verdict,
    order_verdict,
    space_spelling,
)

__all__ = ["by_longest_match", "byte_twins", "fallback_verdict", "order_verdict", "space_spelling"]

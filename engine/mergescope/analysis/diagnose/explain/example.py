"""An example to explain, made with any tokenizer."""

from mergescope.analysis.diagnose.mistakes.merging import merging_mistakes
from mergescope.analysis.diagnose.mistakes.variant import Variant
from mergescope.pipeline.tokenizer import Tokenizer

EXAMPLE_TEXT = "A brutalist misunderstands the undertaker."
EXAMPLE_DECODED_TEXT = "A naïve 🦙 says 你好."


def example_ids(tokenizer: Tokenizer) -> list[int]:
    """The ids that a program gives for `EXAMPLE_TEXT` if it takes the longest match, where that is a mistake."""
    variant = Variant.right(tokenizer)
    for mistake in merging_mistakes(tokenizer):
        if mistake.cause.code == "longest-match":
            variant = mistake.apply(variant)
            break
    return variant.encode(EXAMPLE_TEXT) or []


def example_decoding(tokenizer: Tokenizer) -> tuple[list[int], str]:
    """Some ids, and what a program prints for them if it decodes each one alone."""
    ids = Variant.right(tokenizer).body(EXAMPLE_DECODED_TEXT) or []
    return ids, "".join(tokenizer.decode([token_id]) for token_id in ids)

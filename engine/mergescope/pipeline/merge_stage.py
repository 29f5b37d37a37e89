"""The merge stage by itself, which shows what a vocabulary can and cannot build."""

from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Special, Wrap


def merge_stage_alone(tokenizer: Tokenizer) -> Tokenizer:
    """Return a tokenizer that takes its whole input as one chunk, spelled as the pieces are: `▁the`, not ` the`."""
    return tokenizer.replace(special=Special(), normalize=(), split=(), wrap=Wrap())

"""Which of two tokenizers is likely to be a faulty copy of the other."""

from mergescope.analysis.diagnose.check import check
from mergescope.analysis.diagnose.diff.vocabularies import compare_vocabularies
from mergescope.formats.stored import stored_gguf
from mergescope.pipeline.tokenizer import Tokenizer


def is_related(a: Tokenizer, b: Tokenizer) -> bool:
    """Return whether two tokenizers can be copies of one model's."""
    return compare_vocabularies(a.spec.vocabulary, b.spec.vocabulary).same_model


def more_suspect(first: Tokenizer, second: Tokenizer) -> Tokenizer:
    """Return the one that has errors; else the GGUF, which is a conversion; else the one with more warnings.

    A tie goes to the first, since people open the file that misbehaves before they fetch the original.
    """

    def suspicion(tokenizer: Tokenizer) -> tuple[bool, bool, int]:
        checkup = check(tokenizer)
        faults = sum(finding.severity != "note" for finding in checkup.findings)
        return checkup.fails("error"), stored_gguf(tokenizer.spec) is not None, faults

    return max(first, second, key=suspicion)

"""Programs join a query and a document by hand, often with the separators of another kind of model."""

from collections.abc import Iterator
from itertools import groupby

from mergescope.analysis.diagnose.mistakes.evidence import token_names
from mergescope.analysis.diagnose.mistakes.variant import Mistake, MistakeKind, editing_body
from mergescope.pipeline.tokenizer import Tokenizer

_JOINT = MistakeKind("pair-separator", "special", "Pass the two texts as a pair, so that the tokenizer joins them.")


def typed_separator(tokenizer: Tokenizer, body: list[int]) -> Iterator[str]:
    """A clause if the text itself holds a pair that is joined wrongly. `body` is its ids without the ends."""
    separator = _separator(tokenizer)
    if not separator:
        return
    runs = _runs(tokenizer, separator, body)
    # A pair is a text, some separators, and another text.
    if len(runs) == 3 and tokenizer.spec.wrap.after[-1] in runs[1] and runs[1] != separator:
        right = token_names(tokenizer, separator)
        yield f"a pair of texts is joined with {right} in this model, and not with {token_names(tokenizer, runs[1])}"


def separator_guesses(tokenizer: Tokenizer, body: list[int], given: list[int]) -> Iterator[Mistake]:
    """That the text holds a pair that is joined rightly, and the program lost its second text or its joint."""
    separator = _separator(tokenizer)
    if not separator:
        return
    runs = _runs(tokenizer, separator, body)
    if len(runs) != 3 or runs[1] != separator:
        return
    first, _, second = runs
    if given == [*tokenizer.spec.wrap.before, *first, *tokenizer.spec.wrap.after]:
        advice = "Pass the second text too. In transformers and transformers.js, that is `text_pair`."
        only_first = editing_body(lambda ids: first if ids == body else ids)
        yield _JOINT("encoded only the first text of the pair", only_first, advice=advice)
    theirs = _runs(tokenizer, separator, given)
    if first not in theirs[:-2]:
        return
    joint = theirs[theirs.index(first) + 1]
    if joint != separator:
        clause = f"joined the pair of texts with {token_names(tokenizer, joint)}"
        clause += f", where this model has {token_names(tokenizer, separator)}"
        yield _JOINT(clause, editing_body(lambda ids: first + joint + second if ids == body else ids))


def _separator(tokenizer: Tokenizer) -> list[int]:
    """The ids that the tokenizer puts between the texts of a pair. Empty if it has no way of its own to join them."""
    wrap = tokenizer.spec.wrap
    if not wrap.after or not wrap.pair or wrap.pair_refusal:
        return []
    empty_pair = tokenizer.encode_pair("", "").tolist()
    return list(empty_pair[len(wrap.before) : len(empty_pair) - len(wrap.after)])


def _runs(tokenizer: Tokenizer, separator: list[int], ids: list[int]) -> list[list[int]]:
    """Cut ids into runs of text and runs of the special tokens that go around or between texts."""
    wrap = tokenizer.spec.wrap
    special = {*wrap.before, *wrap.after, *separator}
    return [list(run) for _, run in groupby(ids, special.__contains__)]

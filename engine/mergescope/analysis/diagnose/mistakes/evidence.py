"""How reports name tokens and characters, and draw a right answer beside a wrong one."""

from collections.abc import Sequence

from mergescope.analysis.diagnose.mistakes.shrinking import Mismatch, mismatches
from mergescope.analysis.inputs import chips_of, name_of
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.blocks import Chips
from mergescope.report.prose import listed, parting, quoted

Row = tuple[str, str | Chips]

_SHOWN = 30
_BEFORE = 6
_NAMED = 4


def token_names(tokenizer: Tokenizer, ids: Sequence[int]) -> str:
    """The first few tokens by name, and a count of the rest."""
    return listed((name_of(tokenizer, i) for i in ids[:_NAMED]), _NAMED, len(ids)) if ids else "nothing"


def character_names(characters: Sequence[str]) -> str:
    return listed((f"{quoted(each)} (U+{ord(each):04X})" for each in characters[:_NAMED]), _NAMED, len(characters))


def first_mismatch(tokenizer: Tokenizer, right: list[int], given: list[int]) -> Mismatch:
    """A missing BOS counts only if the text's own tokens are right, since it is often left out on purpose."""
    before = list(tokenizer.spec.wrap.before)
    skipped = len(before)
    lacks_bos = right[:skipped] == before != given[:skipped]
    body = right[skipped : len(right) - len(tokenizer.spec.wrap.after)]
    has_right_body = given[: len(body)] == body[: len(given)] or given[skipped:] == right[skipped:]
    if lacks_bos and not has_right_body:
        ours, theirs = next(mismatches(right[skipped:], given))
        return Mismatch(range(ours.start + skipped, ours.stop + skipped), theirs)
    return next(mismatches(right, given), Mismatch(range(0), range(0)))


def id_rows(tokenizer: Tokenizer, right: Sequence[int], given: Sequence[int], label: str) -> list[Row]:
    """Two rows of tokens around the first difference, which is marked."""
    differing = first_mismatch(tokenizer, list(right), list(given))
    position = differing[0].start
    start = position - _BEFORE if position > _SHOWN - _BEFORE else 0
    rows: list[Row] = []
    for name, ids, wrong in zip(("Right ids", label), (right, given), differing, strict=True):
        shown = ids[start : start + _SHOWN]
        if 0 < len(shown) < len(ids):
            name += f" {start:,} to {start + len(shown) - 1:,}"
        rows.append((name, chips_of(tokenizer, shown, range(wrong.start - start, wrong.stop - start))))
    return rows


def text_rows(right: str, given: str, label: str) -> list[Row]:
    """Two texts from a little before their first difference."""
    start = max(parting(right, given)[0].start - 2 * _SHOWN // 3, 0) if right != given else 0
    lead = "…" if start else ""
    return [("Right text", quoted(lead + right[start:], 100)), (label, quoted(lead + given[start:], 100))]

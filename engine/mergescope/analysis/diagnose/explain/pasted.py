"""Reads a program's answer as people paste it: as ids, or as the tokens themselves."""

import ast
import re

from numpy.typing import ArrayLike

from mergescope import limits
from mergescope.analysis.diagnose.mistakes.variant import as_data
from mergescope.analysis.escapes import QUOTED_STRING
from mergescope.analysis.ids import parse_ids, with_failed_lookups
from mergescope.errors import MergescopeError
from mergescope.formats.spelling import METASPACE
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import quoted

_MOST_IDS = 2 * limits.MAX_EXPLAINED_BYTES
_LIST_OF_STRINGS = re.compile(rf"[^\[\]]*+(\[\s*+(?:{QUOTED_STRING}\s*+,\s*+)*+(?:{QUOTED_STRING}\s*+)?\])\s*+")


def printed_form(answer: str | ArrayLike) -> str:
    """A tensor prints only a few of its numbers, so it is first made a list."""
    return str(answer.tolist() if hasattr(answer, "tolist") else answer)


def ids_in(printed: str, tokenizer: Tokenizer, text: str, add_ends: bool) -> tuple[list[int], bool]:
    """The ids that a program printed, or those of the tokens that it printed, and whether ends were added to them.

    `text` is what they stand for. A list of tokens usually comes from a call that adds no BOS or EOS. With `add_ends`,
    one that lacks both gets them.
    """
    spellings = _spellings(printed, text)
    were_added = False
    if spellings is None:
        ids = parse_ids(with_failed_lookups(printed))
    else:
        ids = [_id_of(tokenizer, spelling) for spelling in spellings]
        wrap = tokenizer.spec.wrap
        if add_ends and ids[0] not in wrap.before and ids[-1] not in wrap.after:
            ids = [*wrap.before, *ids, *wrap.after]
            were_added = bool(wrap.before or wrap.after)
    if len(ids) > _MOST_IDS:
        raise MergescopeError(f"There are {len(ids):,} ids, too many to explain. Give just the part that goes wrong.")
    return ids, were_added


def _spellings(printed: str, text: str) -> list[str] | None:
    """The strings of a list such as `['▁Hello', '▁world']`. None if it is no such list, or a list of ids in quotes."""
    found = _LIST_OF_STRINGS.fullmatch(printed)
    if not found:
        return None
    try:
        strings: list[str] = ast.literal_eval(found[1])
    except (SyntaxError, ValueError):
        return None
    are_numbers = all(each.isdecimal() for each in strings)
    return strings if strings and (not are_numbers or "".join(strings) == "".join(text.split())) else None


def _id_of(tokenizer: Tokenizer, spelling: str) -> int:
    if not spelling:
        raise MergescopeError("The list has an empty token. Paste the ids instead.")
    token_id = tokenizer.token_to_id(spelling)
    if token_id is None:
        token_id = tokenizer.token_to_id(spelling.replace(" ", METASPACE))
    if token_id is not None:
        return token_id
    contents = list(tokenizer.spec.vocabulary.contents)
    if as_data(spelling) not in contents:
        raise MergescopeError(f"{quoted(spelling)} is not a token of {tokenizer.name}. Paste the ids instead.")
    return contents.index(as_data(spelling))

"""`mergescope decode`: ids to text."""

import sys
from typing import TYPE_CHECKING, Any

import click

from mergescope.cli import common
from mergescope.display import safe

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@common.subcommand
@click.argument("file")
@click.argument("ids", nargs=-1)
@click.option("--skip-special", is_flag=True, help="Leave out special tokens.")
@common.override_options
def command(file: str, ids: tuple[str, ...], skip_special: bool, as_json: bool, **overrides: Any) -> None:
    """Print the text of some ids.

    Give them in any usual form, as arguments or on standard input: numbers, a list, tensor([[...]]), or the output of
    llama-tokenize or of `mergescope encode`. A pipe gets the exact bytes; a terminal gets control characters as signs.
    """
    if ids or sys.stdin.isatty():
        tokenizer = common.open_tokenizer(file, **overrides)  # First, so that nobody types ids for a wrong file.
        numbers = _read_ids(" ".join(ids) if ids else None)
    else:
        numbers = _read_ids(None)  # First, so that the text of millions of ids is gone before the tokenizer loads.
        tokenizer = common.open_tokenizer(file, **overrides)
    data = tokenizer.decode_bytes(numbers, skip_special)
    if as_json:
        common.print_json({"text": data.decode("utf-8", "replace"), "hex": data.hex(), "count": len(numbers)})
    elif sys.stdout.isatty():
        print(safe(data))
    else:
        sys.stdout.buffer.write(data)


def _read_ids(argument: str | None) -> "list[int] | NDArray[np.integer]":
    import numpy as np

    from mergescope.analysis.ids import parse_ids, parse_long_run

    pasted = common.read_input(argument, "ids")
    numbers = parse_long_run(pasted)
    if numbers is not None:
        return numbers.astype(np.int32) if numbers.max() <= np.iinfo(np.int32).max else numbers

    from mergescope.formats.files import as_utf8

    return parse_ids(as_utf8(pasted).decode("utf-8", "replace"))


command.ignore_unknown_options = True  # So that -100 is reported as an id that does not exist, and not as an option.

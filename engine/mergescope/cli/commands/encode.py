"""`mergescope encode`: text to ids."""

import sys
from typing import TYPE_CHECKING, Any

from mergescope.cli import common
from mergescope.display import counted

if TYPE_CHECKING:
    from mergescope.pipeline.tokenizer import Ids, Tokenizer

_MAX_DRAWN = 1000


@common.subcommand
@common.text_arguments
@common.special_options
@common.override_options
def command(
    file: str, text: str | None, escapes: bool, add_special: bool, parse_special: bool, as_json: bool, **overrides: Any
) -> None:
    """Print the ids of a text.

    Without TEXT it reads standard input, exactly as it comes: the newline that `echo` adds is a token too. A terminal
    also gets the tokens drawn; a pipe gets only the ids.
    """
    import orjson

    tokenizer = common.open_tokenizer(file, **overrides)
    data = common.read_text(text, escapes)
    ids = tokenizer.encode(data, add_special, parse_special)
    if as_json:
        about = tokenizer.spec.about
        common.print_json({"ids": ids, "count": len(ids), "tokenizer": about.name, "runtime": about.runtime})
        return
    if sys.stdout.isatty():
        _draw(tokenizer, len(data), ids)
    print(orjson.dumps(ids, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].replace(b",", b" ").decode())


def _draw(tokenizer: "Tokenizer", size: int, ids: "Ids") -> None:
    from mergescope.analysis.vocabulary import shown
    from mergescope.report import console

    about = tokenizer.spec.about
    remark = f"{counted(size, 'byte')}, as {about.runtime} reads {about.name}"
    console.show(console.heading(counted(len(ids), "token"), remark), "")
    if 0 < len(ids) <= _MAX_DRAWN:
        console.show(console.Strip(shown(tokenizer.spec.vocabulary).take(ids), ids.tolist()), "")

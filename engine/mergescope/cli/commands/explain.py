"""`mergescope explain`."""

from typing import Any

import click

from mergescope.cli.commands.check import markdown_option
from mergescope.cli.common import FINE, FOUND, open_tokenizer, override_options, print_report, read_input, subcommand


@subcommand
@click.argument("file")
@click.argument("text")
@click.argument("ids", nargs=-1)
@click.option("--ids", "listed", metavar="IDS", help="The same as giving them last.")
@override_options
@markdown_option
def command(
    file: str, text: str, ids: tuple[str, ...], listed: str | None, as_json: bool, as_markdown: bool, **overrides: Any
) -> int:
    """Say why a runtime gave these IDS for TEXT.

    IDS may be a list, a printed tensor, bare numbers or llama-tokenize's output. Without them, they are read from
    standard input; so is TEXT, if it is -. The status is 1 if the ids are wrong.
    """
    from mergescope.analysis.diagnose.explain import explain
    from mergescope.formats.files import as_utf8

    pasted = " ".join(ids) if ids else listed
    if text == "-" and pasted in (None, "-"):
        raise click.UsageError("Only one of TEXT and IDS can come from standard input.")
    tokenizer = open_tokenizer(file, **overrides)
    result = explain(tokenizer, read_input(text), as_utf8(read_input(pasted, "ids")).decode(errors="replace"))
    print_report(result, as_json, as_markdown)
    return FINE if result.verdict == "right" else FOUND

"""`mergescope explain`."""

from typing import Any

import click

from mergescope.cli import common


@common.subcommand
@click.argument("file")
@click.argument("text", required=False)
@click.argument("ids", nargs=-1)
@click.option("--ids", "ids_option", metavar="IDS", help="The same as giving them last.")
@click.option(
    "--decoded", metavar="TEXT", help="Explain this text, which a program printed for IDS. Give no other TEXT."
)
@click.option("-e", "--escapes", is_flag=True, help=r"Read \n, \r, \t, \xFF and \u00E9 in the text as escapes.")
@common.override_options
@common.markdown_option
def command(
    file: str,
    text: str | None,
    ids: tuple[str, ...],
    ids_option: str | None,
    decoded: str | None,
    escapes: bool,
    as_json: bool,
    as_markdown: bool,
    **overrides: Any,
) -> int:
    """Say why a program gave these IDS for TEXT.

    IDS may be a list, a printed tensor, bare numbers, llama-tokenize's output or a list of tokens. Without them, they
    are read from standard input; so is TEXT, if it is -. The status is 1 if the program is wrong.
    """
    from mergescope.analysis.diagnose.explain import explain
    from mergescope.formats.files import as_utf8

    if decoded is not None:
        ids = ids if text is None else (text, *ids)
        text = decoded
    if text is None:
        raise click.UsageError("Give the TEXT that was encoded, or --decoded with the text that was printed.")
    if ids and ids_option is not None:
        raise click.UsageError("The ids are given twice, as arguments and with --ids.")
    pasted = " ".join(ids) if ids else ids_option
    if text == "-" and pasted in (None, "-"):
        raise click.UsageError("Only one of TEXT and IDS can come from standard input.")

    tokenizer = common.open_tokenizer(file, **overrides)
    data = common.read_text(text, escapes)
    numbers = as_utf8(common.read_input(pasted, "ids")).decode(errors="replace")
    result = explain(tokenizer, data, numbers) if decoded is None else explain(tokenizer, ids=numbers, decoded=data)
    common.print_report(result, as_json, as_markdown)
    return common.FINE if result.verdict == "right" else common.FOUND

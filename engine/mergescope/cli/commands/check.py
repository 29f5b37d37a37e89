"""`mergescope check`."""

from typing import Any

import click

from mergescope.cli.common import FINE, FOUND, open_tokenizer, override_options, print_report, subcommand

markdown_option = click.option("--markdown", "as_markdown", is_flag=True, help="Print Markdown, for a bug report.")


@subcommand
@click.argument("file")
@override_options
@markdown_option
def command(file: str, as_json: bool, as_markdown: bool, **overrides: Any) -> int:
    """Look for the known faults in one tokenizer.

    It reads the chat template, the side configs and the embedding's size too. The status is 1 if there are errors.
    """
    from mergescope.analysis.diagnose.check import check

    checkup = check(open_tokenizer(file, **overrides))
    print_report(checkup, as_json, as_markdown)
    return FOUND if checkup.errors else FINE

"""`mergescope diff`."""

import sys
from typing import Any

import click

from mergescope.cli.common import (
    FINE,
    FOUND,
    RUNTIME_NAMES,
    markdown_option,
    open_tokenizer,
    print_report,
    subcommand,
    switch_options,
)


@subcommand
@click.argument("a")
@click.argument("b")
@click.option("--corpus", "paths", multiple=True, metavar="PATH", help="Count the affected lines. - is standard input.")
@click.option("--column", "columns", multiple=True, metavar="NAME", help="A column of the corpus that holds text.")
@click.option(
    "--runtime",
    "runtimes",
    multiple=True,
    metavar="NAME",
    help=f"Open both as this program does: {RUNTIME_NAMES}. Give it twice for A and then B.",
)
@switch_options
@markdown_option
def command(
    a: str,
    b: str,
    paths: tuple[str, ...],
    columns: tuple[str, ...],
    runtimes: tuple[str, ...],
    as_json: bool,
    as_markdown: bool,
    **switches: Any,
) -> int:
    """Say whether two tokenizers make a model behave the same, and if not, why.

    It compares the ids of text, the chat templates, the stop tokens, decoding, and truncation and padding. Each cause
    comes with the shortest text that shows it. The status is 0 only if the ids are shown to be the same, and nothing
    else differs. Switches such as --bos apply to both.
    """
    from mergescope.analysis.diagnose.diff import diff
    from mergescope.corpus import Corpus
    from mergescope.report import console

    if len(runtimes) > 2:
        raise click.UsageError("Give --runtime once for both, or twice for A and then B.")
    if columns and not paths:
        raise click.UsageError("--column names a column of the corpus, so it needs --corpus.")
    sources = [sys.stdin.buffer if path == "-" else path for path in paths]
    corpus = Corpus(sources, column=columns, lines=True) if sources else None
    first = open_tokenizer(a, runtime=runtimes[0] if runtimes else None, **switches)
    second = open_tokenizer(b, runtime=runtimes[-1] if runtimes else None, **switches)
    with console.progress("Comparing") as progress:
        result = diff(first, second, corpus=corpus, progress=progress)
    print_report(result, as_json, as_markdown)
    return FINE if result.passes else FOUND

"""`mergescope diff`."""

import sys

import click

from mergescope.cli.commands.check import markdown_option
from mergescope.cli.common import FINE, FOUND, open_tokenizer, print_report, subcommand


@subcommand
@click.argument("a")
@click.argument("b")
@click.option("--corpus", "paths", multiple=True, metavar="PATH", help="Count the affected lines. - is standard input.")
@click.option("--column", metavar="NAME", help="The column that holds the text, if the corpus is a table.")
@click.option("--bos/--no-bos", default=None, help="Make both add BOS, or neither, whatever the files say.")
@click.option("--eos/--no-eos", default=None, help="The same for EOS.")
@markdown_option
def command(
    a: str, b: str, paths: tuple[str, ...], column: str | None, as_json: bool, as_markdown: bool, **ends: bool | None
) -> int:
    """Say why two tokenizers give different ids.

    Each cause comes with the shortest text that shows it. The status is 0 only if the two are shown to be the same.
    """
    from mergescope.analysis.diagnose.diff import diff
    from mergescope.corpus import Corpus
    from mergescope.report import console

    sources = [sys.stdin.buffer if path == "-" else path for path in paths]
    corpus = Corpus(sources, column=column, lines=True) if sources else None
    first, second = open_tokenizer(a, **ends), open_tokenizer(b, **ends)
    with console.progress("Comparing") as progress:
        result = diff(first, second, corpus=corpus, progress=progress)
    print_report(result, as_json, as_markdown)
    return FINE if result.verdict == "same" else FOUND

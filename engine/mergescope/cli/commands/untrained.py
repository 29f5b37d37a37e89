"""`mergescope untrained`."""

import sys

import click

from mergescope.cli.common import FINE, FOUND, markdown_option, print_report, subcommand


@subcommand
@click.argument("model")
@click.option("--corpus", "paths", multiple=True, metavar="PATH", help="Say which suspects this text uses.")
@click.option("--column", "columns", multiple=True, metavar="NAME", help="A column of the corpus that holds text.")
@click.option("--template", metavar="NAME|FILE", help="Try this chat template in place of the model's own.")
@click.option("--top", type=click.IntRange(1), default=100, show_default=True, help="How many tokens --json lists.")
@markdown_option
def command(
    model: str,
    paths: tuple[str, ...],
    columns: tuple[str, ...],
    template: str | None,
    top: int,
    as_json: bool,
    as_markdown: bool,
) -> int:
    """Rank the tokens that a model's weights may never have learned.

    MODEL is a GGUF, a folder with safetensors, or a name. Only the embedding is read, and no model is run. The status
    is 1 if the chat template uses a token whose row looks untouched.
    """
    from mergescope.analysis.untrained import untrained
    from mergescope.corpus import Corpus
    from mergescope.report import console

    if columns and not paths:
        raise click.UsageError("--column names a column of the corpus, so it needs --corpus.")
    sources = [sys.stdin.buffer if path == "-" else path for path in paths]
    corpus = Corpus(sources, column=columns) if sources else None
    with console.progress("Reading the embedding") as progress:
        result = untrained(model, corpus=corpus, template=template, top=top, progress=progress)
    print_report(result, as_json, as_markdown)
    return FOUND if result.chat_at_risk else FINE

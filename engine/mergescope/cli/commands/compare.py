"""`mergescope compare`: tokenizers side by side."""

import sys
from typing import Any

import click

from mergescope.cli import common


@common.subcommand
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--text", help="Show each one's tokens for this text. With -, it is standard input.")
@click.option("--corpus", "paths", metavar="PATH", multiple=True, help="A file, a folder, or - for standard input.")
@click.option("--column", metavar="NAME", multiple=True, help="A column or key that holds text.  [default: text]")
@click.option("--group-by", metavar="NAME", help="Also count for each value of this column or, with `file`, each file.")
@click.option("--lines", is_flag=True, help="Each line of a text file is a document, instead of the whole file.")
@click.option(
    "--format",
    type=click.Choice(["text", "jsonl", "csv", "parquet"], case_sensitive=False),
    help="Read the corpus as this, whatever it looks like.",
)
@click.option("--context", type=click.IntRange(1), default=8192, show_default=True, help="The context size, in tokens.")
@click.option("--parse-special/--no-parse-special", default=True, help="Recognise special tokens in the text.")
@click.option("--threads", type=click.IntRange(1), help="How many threads encode.  [default: one for each core]")
@click.option("--markdown", "as_markdown", is_flag=True, help="Print Markdown, to paste into a report.")
def command(
    files: tuple[str, ...],
    text: str | None,
    paths: tuple[str, ...],
    context: int,
    parse_special: bool,
    threads: int | None,
    as_markdown: bool,
    as_json: bool,
    **reading: Any,
) -> int:
    """Compare tokenizers on a text, on a corpus, or across languages.

    A corpus is text, JSON Lines, CSV or Parquet, gzipped or not, and --corpus may be repeated. A text file is one
    document, and so is a row. The status is 1 if a row could not be read, or a tokenizer failed on the text.

    With no text and no corpus, it compares the cost of one passage in 23 languages, and the vocabularies.
    """
    from mergescope.analysis.compare import Corpus, compare
    from mergescope.report import console

    if any(reading.values()) and not paths:
        raise click.UsageError("--column, --group-by, --lines and --format describe a corpus. Give one with --corpus.")
    if [text, *paths].count("-") > 1:
        raise click.UsageError("Standard input can be read only once.")
    corpus = Corpus([sys.stdin.buffer if path == "-" else path for path in paths], **reading) if paths else None
    data = None if text is None else common.read_input(text)
    with console.progress("Comparing") as progress:
        options: dict[str, Any] = {"context": context, "parse_special": parse_special, "threads": threads}
        result = compare(files, text=data, corpus=corpus, progress=progress, **options)
    common.print_report(result, as_json, as_markdown)
    failed = (corpus and corpus.malformed.count) or (result.alignment and result.alignment.errors)
    return common.FOUND if failed else common.FINE

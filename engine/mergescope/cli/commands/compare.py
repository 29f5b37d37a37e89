"""`mergescope compare`: tokenizers side by side."""

import sys
from contextlib import nullcontext
from typing import Any

import click

from mergescope.cli import common


@common.subcommand
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--text", help="Show each one's tokens for this text. With -, it is standard input.")
@click.option("--corpus", "paths", metavar="PATH", multiple=True, help="A file, a folder, or - for standard input.")
@click.option(
    "--column",
    metavar="NAME",
    multiple=True,
    help="A column or key that holds text, such as doc.text. It may be repeated.  [default: text]",
)
@click.option("--group-by", metavar="NAME", help="Also count for each value of this column, each `file` or `column`.")
@click.option("--baseline", metavar="GROUP", help="On parallel text, give each language's premium over this one.")
@click.option("--lines", is_flag=True, help="Each line of a text file is a document, instead of the whole file.")
@click.option(
    "--format",
    type=click.Choice(["text", "jsonl", "csv", "parquet"], case_sensitive=False),
    help="Read the corpus as this, whatever it looks like.",
)
@click.option("--price", type=float, multiple=True, help="For a million tokens. Give one, or one for each FILE.")
@click.option("--context", type=click.IntRange(1), default=8192, show_default=True, help="The context size, in tokens.")
@click.option("--parse-special/--no-parse-special", default=True, help="Recognise special tokens in the text.")
@click.option("--threads", type=click.IntRange(1), help="How many threads encode.  [default: one for each core]")
@click.option("--dask", metavar="ADDRESS", help="Spread the corpus's files over this Dask scheduler's workers.")
@click.option("--html", "html_path", metavar="FILE", help="Also write the report, with its figures, as one page.")
@click.option("--figures", "figures_path", metavar="FOLDER", help="Also write each figure as an SVG file.")
@common.force_option
@common.markdown_option
@click.option("--latex", "as_latex", is_flag=True, help="Print LaTeX, to paste into a paper.")
def command(
    files: tuple[str, ...],
    text: str | None,
    paths: tuple[str, ...],
    baseline: str | None,
    price: tuple[float, ...],
    context: int,
    parse_special: bool,
    threads: int | None,
    dask: str | None,
    html_path: str | None,
    figures_path: str | None,
    overwrite: bool,
    as_markdown: bool,
    as_latex: bool,
    as_json: bool,
    **reading: Any,
) -> int:
    """Compare tokenizers on a text, on a corpus, or across languages.

    A corpus is text, JSON, CSV or Parquet, packed or not, and --corpus may be repeated. A text file is one document,
    and so is a row. Conversations are counted through each tokenizer's chat template. The status is 1 if a row or a
    file could not be read, or a tokenizer failed on the text.

    With no text and no corpus, it compares the cost of one passage in 23 languages, and the vocabularies.
    """
    from mergescope import output
    from mergescope.analysis.compare import compare
    from mergescope.analysis.inputs import files_of
    from mergescope.corpus import Corpus
    from mergescope.corpus.spreading import dask_executor
    from mergescope.report import console

    if not paths and (any(reading.values()) or baseline or dask):
        raise click.UsageError("--column, --group-by, --baseline, --lines, --format and --dask need a --corpus.")
    if [text, *paths].count("-") > 1:
        raise click.UsageError("Standard input can be read only once.")
    if as_json + as_markdown + as_latex > 1:
        raise click.UsageError("Choose one of --json, --markdown and --latex.")
    corpus = Corpus([sys.stdin.buffer if path == "-" else path for path in paths], **reading) if paths else None
    tokenizers = [common.open_tokenizer(file) for file in files]
    inputs = [*files_of(*tokenizers), *(corpus.paths() if corpus else ())]
    if html_path:
        output.check_target(html_path, overwrite=overwrite, inputs=inputs)
    if figures_path:
        # Counting may take long, so what an earlier count left in the folder is noticed first.
        output.check_folder_target(figures_path, ["tokens.svg"] if corpus else [], overwrite=overwrite, inputs=inputs)

    data = None if text is None else common.read_input(text)
    with dask_executor(dask) if dask else nullcontext() as executor, console.progress("Comparing") as progress:
        result = compare(
            tokenizers,
            text=data,
            corpus=corpus,
            baseline=baseline,
            price=price or None,
            context=context,
            parse_special=parse_special,
            threads=threads,
            executor=executor,
            progress=progress,
        )

    if as_latex:
        print(result.latex(), end="")
    else:
        common.print_report(result, as_json, as_markdown)
    if html_path:
        output.write(html_path, result.html().encode(), overwrite=overwrite, inputs=inputs)
        common.note(f"Wrote {html_path}.")
    if figures_path:
        drawings = {f"{name}.svg": figure.svg().encode() for name, figure in result.figures().items()}
        output.write_folder(figures_path, drawings, overwrite=overwrite, inputs=inputs)
        common.note(f"Wrote {', '.join(drawings)} in {figures_path}.")
    left_out = result.statistics and result.statistics.malformed.count
    failed = result.alignment and result.alignment.errors
    return common.FOUND if left_out or failed else common.FINE

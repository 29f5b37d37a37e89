"""`mergescope vectors`."""

import sys
from typing import Any

import click

from mergescope.cli import common
from mergescope.display import counted


@common.subcommand
@click.argument("file")
@click.option("-o", "--output", "path", metavar="PATH", help="The file to write. By default, standard output.")
@click.option("--full", is_flag=True, help="Cover every token and merge, and not a sample.")
@click.option("--corpus", "paths", multiple=True, metavar="PATH", help="Add your own texts.")
@click.option("--column", "columns", multiple=True, metavar="NAME", help="The text's column, if the corpus is a table.")
@common.force_option
@common.override_options
def command(
    file: str,
    path: str | None,
    full: bool,
    paths: tuple[str, ...],
    columns: tuple[str, ...],
    overwrite: bool,
    as_json: bool,
    **overrides: Any,
) -> None:
    """Write test vectors for a port's own test suite.

    Each line is {"text": ..., "ids": [...]}. Put a port's own ids in their place, and `mergescope verify --cases`
    names its bug.
    """
    from mergescope import output
    from mergescope.analysis.diagnose.verify import vectors
    from mergescope.analysis.inputs import files_of
    from mergescope.corpus import Corpus
    from mergescope.report.prose import quoted

    if columns and not paths:
        raise click.UsageError("--column needs a --corpus.")
    tokenizer = common.open_tokenizer(file, **overrides)
    corpus = Corpus(paths, column=columns) if paths else None
    inputs = [*files_of(tokenizer), *(corpus.paths() if corpus else ())]
    if path in (None, "-"):
        sys.stdout.buffer.write(vectors(tokenizer, full=full, corpus=corpus).json_lines())
        return
    output.check_target(path, overwrite=overwrite, inputs=inputs)
    made = vectors(tokenizer, full=full, corpus=corpus)
    data = made.json_lines()
    output.write(path, data, overwrite=overwrite, inputs=inputs)
    if as_json:
        common.print_json({"path": path, "cases": len(made.cases), "bytes": len(data), "coverage": made.coverage})
    else:
        print(f"Wrote {counted(len(made.cases), 'case')} to {quoted(path, 400)} ({len(data):,} bytes).")

"""`mergescope verify`."""

import sys
from typing import Any

import click

from mergescope import limits
from mergescope.cli import common


@common.subcommand
@click.argument("file")
@click.argument("program", nargs=-1, metavar="[-- PROGRAM [ARG]...]")
@click.option("--url", metavar="URL", help="Test this server: llama.cpp, vLLM, SGLang, TGI, TEI or Ollama.")
@click.option("--model", metavar="NAME", help="Which of the server's models to test, if it has several.")
@click.option(
    "--lines", is_flag=True, help="Start PROGRAM once. It reads a JSON string a line, and prints a line of ids."
)
@click.option("--cases", metavar="PATH", help='Judge recorded answers: {"text": ..., "ids": [...]} on each line.')
@click.option("--corpus", "paths", multiple=True, metavar="PATH", help="Test your own texts too.")
@click.option("--column", "columns", multiple=True, metavar="NAME", help="The text's column, if the corpus is a table.")
@click.option(
    "--timeout", default=limits.VERIFY_REPLY_SECONDS, show_default=True, help="Seconds to wait for one answer."
)
@click.option("--seconds", default=limits.VERIFY_SECONDS, show_default=True, help="Send no new texts after this long.")
@common.override_options
@common.markdown_option
def command(
    file: str,
    program: tuple[str, ...],
    url: str | None,
    model: str | None,
    lines: bool,
    cases: str | None,
    paths: tuple[str, ...],
    columns: tuple[str, ...],
    timeout: float,
    seconds: float,
    as_json: bool,
    as_markdown: bool,
    **overrides: Any,
) -> int:
    """Test a server or a program against FILE, and name its bug.

    PROGRAM is started for each text, which it gets on standard input or in place of {}, and prints the ids. A
    server's key is read from MERGESCOPE_API_KEY. The status is 1 if any answer is wrong.
    """
    from mergescope.analysis.diagnose.verify import verify
    from mergescope.corpus import Corpus
    from mergescope.report import console

    if [bool(program), url is not None, cases is not None].count(True) != 1:
        raise click.UsageError("Give one thing to test: --url URL, --cases PATH, or -- PROGRAM.")
    if columns and not paths:
        raise click.UsageError("--column needs a --corpus.")
    tokenizer = common.open_tokenizer(file, **overrides)
    corpus = Corpus([sys.stdin.buffer if path == "-" else path for path in paths], column=columns) if paths else None
    with console.progress("Testing") as progress:
        result = verify(
            tokenizer,
            program or None,
            lines=lines,
            url=url,
            model=model,
            cases=sys.stdin.buffer if cases == "-" else cases,
            corpus=corpus,
            timeout=timeout,
            seconds=seconds,
            progress=progress,
        )
    common.print_report(result, as_json, as_markdown)
    return common.FINE if result.verdict == "agrees" else common.FOUND

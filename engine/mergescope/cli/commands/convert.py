"""`mergescope convert`."""

from typing import TYPE_CHECKING, Any

import click

from mergescope.cli.common import force_option, open_tokenizer, override_options, print_json, subcommand

if TYPE_CHECKING:
    from mergescope.analysis.convert import Conversion

_FORMATS = "json, gguf, bin, tiktoken, sentencepiece, merges, minbpe, subword-nmt or characters"


def format_options(function: Any) -> Any:
    """How `convert` and `train` write."""
    function = force_option(function)
    function = click.option("--lossy", is_flag=True, help="Write the copy even if it gives other ids.")(function)
    return click.option("--to", metavar="FORMAT", help=f"One of {_FORMATS}.")(function)


def output_options(function: Any) -> Any:
    function = format_options(function)
    return click.option("-o", "--output", metavar="OUT", required=True, help="The file to write.")(function)


@subcommand
@click.argument("file")
@output_options
@override_options
def command(
    file: str, output: str, to: str | None, lossy: bool, overwrite: bool, as_json: bool, **overrides: Any
) -> None:
    """Write a tokenizer in another format.

    OUT's name picks the format: .json, .gguf, .bin, .tiktoken, .model (SentencePiece's, or minbpe's for byte-level
    BPE), .codes, merges.txt or vocab.json. The copy is read back and compared with FILE first, and is refused if it
    would give other ids.
    """
    from mergescope.analysis.convert import save

    report(save(open_tokenizer(file, **overrides), output, to, lossy, overwrite), as_json)


def report(conversion: "Conversion", as_json: bool, **facts: Any) -> None:
    if as_json:
        names = "format", "paths", "verdict", "summary", "loss", "witnesses", "notes", "arguments"
        print_json(facts | {name: getattr(conversion, name) for name in names})
        return
    from mergescope.report.console import show
    from mergescope.report.prose import listed

    show(f"Wrote {listed(map(str, conversion.paths))}.", conversion.summary, *conversion.notes)
    for name, value in conversion.arguments.items():
        click.echo(f"{name}={value!a}")  # Not wrapped, so that it can be pasted.

"""`mergescope fix`."""

import click

from mergescope.cli.common import FINE, FOUND, force_option, markdown_option, print_report, subcommand


@subcommand
@click.argument("file", metavar="FILE_OR_FOLDER")
@click.option("--like", metavar="REFERENCE", help="The tokenizer that the model was trained with, in any format.")
@click.option("--pre", metavar="NAME", help="Set a GGUF's pre-tokenizer to this name of llama.cpp's.")
@click.option("-o", "--output", metavar="OUT", help="The copy to write. Without it, the changes are only listed.")
@force_option
@markdown_option
def command(
    file: str, like: str | None, pre: str | None, output: str | None, overwrite: bool, as_json: bool, as_markdown: bool
) -> int:
    """Write a repaired copy of a GGUF or of a model folder's tokenizer.

    The original is never touched. A GGUF's tensors are copied as they are. Of a folder, only the tokenizer and config
    files are written. The status is 1 if the copy still has errors, or still differs from the reference.
    """
    from mergescope.analysis.diagnose.fix import fix
    from mergescope.report import console

    with console.progress("Repairing") as progress:
        repair = fix(file, output, like=like, pre=pre, overwrite=overwrite, progress=progress)
    print_report(repair, as_json, as_markdown)
    if not (repair.output or as_json or as_markdown):
        hint = " Add `-o OUT` to write the copy." if repair.changes else ""
        print(f"\nNo file was written.{hint}")
    return FINE if repair.passes else FOUND

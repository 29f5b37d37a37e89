"""`mergescope fix`."""

import click

from mergescope.cli.commands.check import markdown_option
from mergescope.cli.common import FINE, FOUND, force_option, open_tokenizer, print_report, subcommand
from mergescope.output import check_target


@subcommand
@click.argument("file")
@click.option("--like", metavar="REFERENCE", help="The tokenizer that the model was trained with, in any format.")
@click.option("--pre", metavar="NAME", help="Set the pre-tokenizer to this name of llama.cpp's.")
@click.option("-o", "--output", metavar="OUT", help="The copy to write. Without it, the changes are only listed.")
@force_option
@markdown_option
def command(
    file: str, like: str | None, pre: str | None, output: str | None, overwrite: bool, as_json: bool, as_markdown: bool
) -> int:
    """Write a repaired copy of a GGUF.

    Only tokenizer keys change, and FILE is never touched. The status is 1 if the copy still has errors, or still
    differs from the reference.
    """
    from mergescope.analysis.diagnose.fix import fix
    from mergescope.report import console
    from mergescope.report.terminal import print_blocks

    tokenizer, reference = open_tokenizer(file), None if like is None else open_tokenizer(like)
    if output:
        check_target(output, overwrite=overwrite, inputs=[t.spec.about.path for t in (tokenizer, reference) if t])
    repair = fix(tokenizer, like=reference, pre=pre)
    if for_people := not (as_json or as_markdown):
        print_blocks(repair.change_blocks())
    if output and repair.changes:
        with console.progress("Copying the tensors") as progress:
            repair = repair.write(output, overwrite=overwrite, progress=progress)
    if for_people:
        console.show("")
        hint = " Add `-o OUT` to write the copy." * bool(repair.changes)
        print_blocks([*repair.outcome_blocks(), *[f"No file was written.{hint}"] * (not repair.output)])
    else:
        print_report(repair, as_json, as_markdown)
    has_errors = any(finding.severity == "error" for finding in repair.remaining)
    return FOUND if has_errors or (repair.diff and repair.diff.verdict != "same") else FINE

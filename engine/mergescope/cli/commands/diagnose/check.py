"""`mergescope check`."""

from typing import TYPE_CHECKING, Any

import click

from mergescope.cli.common import (
    FINE,
    FOUND,
    markdown_option,
    note,
    open_tokenizer,
    override_options,
    print_report,
    subcommand,
)

if TYPE_CHECKING:
    from mergescope.report.blocks import Severity


@subcommand
@click.argument("places", metavar="FILE_OR_FOLDER...", nargs=-1, required=True)
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning", "note"], case_sensitive=False),
    default="error",
    show_default=True,
    help="The least severe finding that makes the status 1.",
)
@override_options
@markdown_option
def command(places: tuple[str, ...], fail_on: "Severity", as_json: bool, as_markdown: bool, **overrides: Any) -> int:
    """Look for the known faults in one model or many.

    Folders are searched at any depth. One model gets a full report, with evidence and repairs. Several get one table.
    """
    from mergescope.analysis.diagnose.check import check, sweep
    from mergescope.analysis.diagnose.check.models import find_models
    from mergescope.report import console

    sources, passed_over = find_models(places)
    if len(sources) == 1:
        for path, reason in passed_over.items():
            note(f"{path} was passed over, since {reason}.")
        checkup = check(open_tokenizer(sources[0], **overrides))
        print_report(checkup, as_json, as_markdown)
        return FOUND if checkup.fails(fail_on) else FINE
    with console.progress("Checking") as progress:
        result = sweep(places, progress=progress, **overrides)
    print_report(result, as_json, as_markdown)
    if result.fails("note") and not (as_json or as_markdown):
        note("Check one model by itself to see its evidence and repairs.")
    return FOUND if result.fails(fail_on) else FINE

"""`mergescope homework`."""

from typing import Any

import click

from mergescope.cli.commands.train import note_left_out, open_corpus, recipe_options, word_counts_in
from mergescope.cli.common import FINE, FOUND, markdown_option, print_report, subcommand
from mergescope.errors import MergescopeError


@subcommand
@click.argument("merges", metavar="MERGES")
@click.argument("sources", metavar="CORPUS...", nargs=-1, required=True)
@recipe_options
@markdown_option
def command(
    merges: str,
    sources: tuple[str, ...],
    special: tuple[str, ...],
    counts: bool,
    column: tuple[str, ...],
    lines: bool,
    as_json: bool,
    as_markdown: bool,
    **settings: Any,
) -> int:
    """Check a student's BPE merges, and say why they depart.

    MERGES is a file with the list as the student's program printed it, or - for standard input. CORPUS is the text
    that it was learned from, and --recipe the course.
    """
    from mergescope.analysis.teaching.homework import check_homework
    from mergescope.training import COURSES, recipe_for

    if settings["recipe"] is None and settings["split"] is None:
        raise MergescopeError(f"Name the course with --recipe: {', '.join(COURSES)}.")
    if merges == "-" and "-" in sources:
        raise MergescopeError("Only one of the merges and the corpus can come from standard input.")
    recipe = recipe_for(**settings)
    corpus = open_corpus(sources, column, lines, as_text=counts)
    listed = b"\n".join(open_corpus([merges], as_text=True)).decode(errors="surrogateescape")
    result = check_homework(word_counts_in(corpus) if counts else corpus, listed, recipe, special_tokens=special)
    note_left_out(corpus)
    print_report(result, as_json, as_markdown)
    return FINE if result.verdict == "right" else FOUND

"""`mergescope chat`."""

from typing import Any

import click

from mergescope.cli.commands.check import markdown_option
from mergescope.cli.common import open_tokenizer, override_options, print_report, read_input, subcommand


@subcommand
@click.argument("file")
@click.argument("turns", nargs=-1, metavar="[TURN]...")
@click.option("--system", metavar="TEXT", help="Start with this system message.")
@click.option("--template", default="default", metavar="NAME", help="Which of the file's templates to use.")
@click.option("--generation-prompt/--no-generation-prompt", default=True, help="Open the assistant's next turn.")
@click.option("--add-special/--no-add-special", default=True, help="Add the BOS and EOS that the file asks for.")
@override_options
@markdown_option
def command(
    file: str,
    turns: tuple[str, ...],
    system: str | None,
    template: str,
    generation_prompt: bool,
    add_special: bool,
    as_json: bool,
    as_markdown: bool,
    **overrides: Any,
) -> None:
    """Show a conversation's tokens, and who added the special ones.

    The TURNs are the user's and the assistant's, in turn. Without any, a JSON list of messages is read from standard
    input.
    """
    from mergescope.analysis.chat import chat
    from mergescope.formats.files import MemoryFile, read_json

    messages = [{"role": ("user", "assistant")[i % 2], "content": turn} for i, turn in enumerate(turns)]
    if turns in ((), ("-",)):
        document = read_json(MemoryFile("Standard input", read_input(next(iter(turns), None), "messages, as JSON")))
        messages = document.get("messages") if isinstance(document, dict) else document  # type: ignore[assignment]
    if system is not None and isinstance(messages, list):
        messages.insert(0, {"role": "system", "content": system})
    tokenizer = open_tokenizer(file, **overrides)
    result = chat(
        tokenizer, messages, add_generation_prompt=generation_prompt, add_special=add_special, template=template
    )
    print_report(result, as_json, as_markdown)

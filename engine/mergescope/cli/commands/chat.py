"""`mergescope chat`: one conversation's tokens, or an audit of a dataset."""

import json
import os
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

from mergescope import limits
from mergescope.cli import common

if TYPE_CHECKING:
    from mergescope.analysis.chat.audit.result import Audit
    from mergescope.analysis.chat.result import Chat
    from mergescope.pipeline.tokenizer import Tokenizer

_ONE_REQUEST_OPTIONS = ("turns", "request_path", "system", "arguments", "generation_prompt")
_DATASET_OPTIONS = ("column", "format", "context", "marker", "escapes", "dask")


@common.subcommand
@click.argument("file")
@click.argument("turns", nargs=-1, metavar="[TURN]...")
@click.option(
    "--request",
    "request_path",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
    help="Read the request from this JSON file.",
)
@click.option("--system", metavar="TEXT", help="Start with this system message.")
@click.option("--set", "arguments", metavar="NAME=VALUE", multiple=True, help="An argument for the template.")
@click.option("--template", metavar="NAME|PATH", help="One of the file's templates, or a Jinja file.")
@click.option("--generation-prompt/--no-generation-prompt", default=None, help="Open the assistant's next turn.")
@click.option(
    "--add-special/--no-add-special",
    default=None,
    help="Add the file's BOS and EOS even if the template wrote them, or add none.  [default: as the runtime does]",
)
@click.option("--corpus", "paths", metavar="PATH", multiple=True, help="Audit this dataset: a file, a folder, or -.")
@click.option("--column", metavar="NAME", help="The dataset's column that holds each list of turns.")
@click.option("--format", type=click.Choice(["jsonl", "csv", "parquet"], False), help="Read the dataset as this.")
@click.option("--context", type=click.IntRange(1), help="Where a trainer cuts a row, in tokens.  [default: 8192]")
@click.option("--marker", metavar="TEXT", help="The text by which a trainer finds the answers.")
@click.option("-e", "--escapes", is_flag=True, default=None, help=r"Read \n and \t in the marker as escapes.")
@click.option("--dask", metavar="ADDRESS", help="Spread the dataset's files over this Dask scheduler's workers.")
@common.override_options
@common.markdown_option
def command(
    file: str,
    paths: tuple[str, ...],
    template: str | None,
    add_special: bool | None,
    as_json: bool,
    as_markdown: bool,
    **options: Any,
) -> int:
    """Show what a model gets for a conversation, or audit a dataset.

    The TURNs are the user's and the assistant's, in turn. Without any, the request is read as JSON from standard
    input: a list of messages, or an object with messages, tools, documents, chat_template_kwargs,
    add_generation_prompt and continue_final_message.

    With --corpus, each row is rendered for training. Rows may be messages, ShareGPT, Alpaca, or prompt and completion.
    The status is then 1 if there is an error or a warning.
    """
    one_request = {name: options.pop(name) for name in _ONE_REQUEST_OPTIONS}
    dataset = {name: options.pop(name) for name in _DATASET_OPTIONS}
    if paths and _any_given(one_request):
        raise click.UsageError("With --corpus, the rows are the requests. Give no turns and no options for a request.")
    if not paths and _any_given(dataset):
        raise click.UsageError(
            "--column, --format, --context, --marker, -e and --dask are for a dataset. Give --corpus."
        )
    if add_special is None and (options["bos"] or options["eos"]):
        add_special = True
    tokenizer = common.open_tokenizer(file, **options)
    if paths:
        result = _audit(tokenizer, paths, template, add_special, **dataset)
        common.print_report(result, as_json, as_markdown)
        return common.FOUND if result.has_faults else common.FINE
    common.print_report(_chat(tokenizer, template, add_special, **one_request), as_json, as_markdown)
    return common.FINE


def _any_given(options: dict[str, Any]) -> bool:
    return any(value not in (None, ()) for value in options.values())


def _chat(
    tokenizer: "Tokenizer",
    template: str | None,
    add_special: bool | None,
    turns: tuple[str, ...],
    request_path: str | None,
    system: str | None,
    arguments: tuple[str, ...],
    generation_prompt: bool | None,
) -> "Chat":
    from mergescope.analysis.chat import chat

    typed = turns not in ((), ("-",))
    if typed and request_path:
        raise click.UsageError("Give turns or --request, not both.")
    if typed:
        body: dict[str, Any] = {
            "messages": [
                {"role": ("user", "assistant")[place % 2], "content": turn} for place, turn in enumerate(turns)
            ]
        }
    else:
        body = _read_request(request_path or next(iter(turns), None))
    if system is not None and isinstance(body.get("messages"), list):
        body["messages"].insert(0, {"role": "system", "content": system})
    if arguments and isinstance(body.setdefault("chat_template_kwargs", {}), dict):
        body["chat_template_kwargs"] |= dict(map(_argument, arguments))
    return chat(
        tokenizer,
        body,
        add_generation_prompt=generation_prompt,
        add_special=add_special,
        template=template,
        shape=typed,
    )


def _read_request(path: str | None) -> dict[str, Any]:
    from mergescope.analysis.chat.request import parse_body

    if path in (None, "-"):
        return parse_body(common.read_input(path, "request, as JSON"), "Standard input")
    with open(path, "rb") as file:
        return parse_body(file.read(limits.MAX_ROW_BYTES + 1), path)


def _argument(setting: str) -> tuple[str, Any]:
    """`enable_thinking=false` gives a boolean, and `effort=low` a string."""
    name, has_value, value = setting.partition("=")
    if not has_value:
        raise click.UsageError(f"--set takes NAME=VALUE, such as enable_thinking=false, and not {setting!r}.")
    try:
        return name, json.loads(value.lower() if value.lower() in ("true", "false") else value)
    except ValueError:
        return name, value


def _audit(
    tokenizer: "Tokenizer",
    paths: tuple[str, ...],
    template: str | None,
    add_special: bool | None,
    column: str | None,
    format: str | None,
    context: int | None,
    marker: str | None,
    escapes: bool | None,
    dask: str | None,
) -> "Audit":
    from mergescope.analysis.chat.audit import DEFAULT_CONTEXT, audit
    from mergescope.analysis.escapes import unescape
    from mergescope.corpus import Corpus
    from mergescope.corpus.spreading import dask_executor
    from mergescope.report import console

    if marker and escapes:
        marker = os.fsdecode(unescape(os.fsencode(marker)))
    corpus = Corpus([sys.stdin.buffer if path == "-" else path for path in paths], column=column, format=format)
    with dask_executor(dask) if dask else nullcontext() as executor, console.progress("Auditing") as progress:
        return audit(
            tokenizer,
            corpus,
            context=context or DEFAULT_CONTEXT,
            marker=marker,
            template=template,
            add_special=add_special,
            executor=executor,
            progress=progress,
        )

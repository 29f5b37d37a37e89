"""What subcommands share: options, input, JSON and the exit status. It imports nothing slow."""

import functools
import io
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

from mergescope import limits
from mergescope.analysis.escapes import unescape
from mergescope.display import safe
from mergescope.errors import MergescopeError
from mergescope.report.json import json_line
from mergescope.report.json import plain as plain

if TYPE_CHECKING:
    from mergescope.pipeline.tokenizer import Tokenizer
    from mergescope.report import Report

Function = TypeVar("Function", bound=Callable[..., Any])

RUNTIME_NAMES = "transformers-4, transformers-5, tokenizers, llama.cpp or ollama"

FINE = 0
FOUND = 1
FAILED = 2
INTERRUPTED = 130


def subcommand(function: Callable[..., int | None]) -> click.Command:
    """A subcommand named after its module, with --json as `as_json`. The function returns FOUND, FINE or None."""

    @functools.wraps(function)
    def run(**arguments: Any) -> None:
        from mergescope.pipeline.compile_notice import announce_compiling

        with reporting_errors():
            announce_compiling(note)
            status = function(**arguments)
            sys.stdout.flush()
        sys.exit(status or FINE)

    command = click.command(function.__module__.rpartition(".")[2])(run)
    command.params.append(click.Option(["--json", "as_json"], is_flag=True, help="Print JSON, for other programs."))
    return command


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Turns any failure into a message and status 2, since Python's own status 1 would read as "differences found"."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            encoding="utf-8", errors="backslashreplace"
        )  # A pipe on Windows is not UTF-8 by default.
    try:
        yield
    except (click.ClickException, click.exceptions.Exit):
        raise
    except (KeyboardInterrupt, click.Abort):
        sys.exit(INTERRUPTED)
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(FINE)
    except Exception as error:
        expected = isinstance(error, MergescopeError | OSError | MemoryError)
        message = (str(error) or "out of memory.") if expected else traceback.format_exc()
        click.echo(f"{click.style('error:', fg='red', bold=True)} {safe(message)}", err=True)
        sys.exit(FAILED)


def note(message: str) -> None:
    """A remark on standard error."""
    click.secho(safe(message), dim=True, err=True)


def _options(*options: Callable[[Any], Any]) -> Callable[[Function], Function]:
    return lambda function: functools.reduce(lambda wrapped, option: option(wrapped), reversed(options), function)


switch_options = _options(
    click.option("--pre", metavar="NAME", help="Split as llama.cpp's pre-tokenizer of this name does."),
    click.option("--pattern", metavar="REGEX", help="Split with this pattern."),
    click.option("--bos/--no-bos", default=None, help="Add BOS, or not, whatever the file says."),
    click.option("--eos/--no-eos", default=None, help="Add EOS, or not, whatever the file says."),
    click.option("--dummy-space/--no-dummy-space", default=None, help="Put a space before the text, or not."),
)
# Collect these in `**overrides`, and hand them to `open_tokenizer`.
override_options = _options(
    click.option("--runtime", metavar="NAME", help=f"Give the ids of this program: {RUNTIME_NAMES}."),
    switch_options,
)
special_options = _options(
    click.option("--add-special/--no-add-special", default=True, help="Add the BOS and EOS that the file asks for."),
    click.option("--parse-special/--no-parse-special", default=True, help="Recognise special tokens in the text."),
)
text_arguments = _options(
    click.argument("file"),
    click.argument("text", required=False),
    click.option("-e", "--escapes", is_flag=True, help=r"Read \n, \r, \t, \xFF and \u00E9 in the text as escapes."),
)
markdown_option = click.option("--markdown", "as_markdown", is_flag=True, help="Print Markdown, for a bug report.")
force_option = click.option("--force", "overwrite", is_flag=True, help="Replace the output file if it exists.")


def open_tokenizer(source: str, **overrides: Any) -> "Tokenizer":
    from mergescope.loading import load

    return load(source, **{name: value for name, value in overrides.items() if value is not None})


def read_input(argument: str | None, what: str = "text") -> bytes:
    """The argument, or standard input if it is missing or `-`. Either way the bytes are exactly as given."""
    if argument not in (None, "-"):
        return os.fsencode(argument)
    if argument is None and sys.stdin.isatty():
        note(f"Type the {what}, then {'Ctrl-Z and Enter' if os.name == 'nt' else 'Ctrl-D'}.")
    data = sys.stdin.buffer.read(limits.MAX_TEXT_BYTES + 1)
    if len(data) > limits.MAX_TEXT_BYTES:
        raise MergescopeError(f"standard input: more than {limits.MAX_TEXT_BYTES:,} bytes. Send it in parts.")
    return data


def read_text(argument: str | None, escapes: bool) -> bytes:
    """The values of `text_arguments`, as the bytes to tokenize."""
    data = read_input(argument)
    return unescape(data) if escapes else data


def print_report(report: "Report", as_json: bool, as_markdown: bool) -> None:
    if as_json:
        print_json(report.to_dict())
    elif as_markdown:
        print(report.markdown(), end="")
    else:
        from mergescope.report.terminal import print_blocks

        print_blocks(report.blocks())


def print_json(value: object) -> None:
    sys.stdout.write(json_line(value))

"""The `mergescope` command. Each subcommand is `command` in a module of its own, imported when it is used."""

import gc
import os
import signal
import sys
from importlib import import_module

import click

from mergescope.display import safe

# Each subcommand, in the order of --help, with its module in commands/.
SUBCOMMANDS = {
    "encode": "encode",
    "decode": "decode",
    "trace": "trace",
    "info": "info",
    "check": "diagnose.check",
    "diff": "diagnose.diff",
    "explain": "diagnose.explain",
    "fix": "diagnose.fix",
    "verify": "diagnose.verify",
    "vectors": "diagnose.vectors",
    "chat": "chat",
    "compare": "compare",
    "untrained": "untrained",
    "train": "train",
    "homework": "homework",
    "convert": "convert",
}


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return ["app", *SUBCOMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = "app" if cmd_name == "app" else SUBCOMMANDS.get(cmd_name)
        return import_module(f"{__name__}.commands.{module}").command if module else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = args and args[0] in (*self.list_commands(ctx), *ctx.help_option_names, "--version")
        return super().parse_args(ctx, args if named else ["app", *args])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            raise click.UsageError(safe(error.format_message()), error.ctx) from None  # It may quote an argument.


@click.group(
    "mergescope",
    cls=_Group,
    options_metavar="",
    subcommand_metavar="[FILE...] | COMMAND [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="mergescope", message="mergescope %(version)s")
def group() -> None:
    """See what a tokenizer does to a text, why, and where it differs from another.

    With no command, it opens the app on the given files; `mergescope app --help` lists the options, such as --window
    and --serve. A FILE is a tokenizer file, a folder, or a name: openai-community/gpt2, o200k_base, ollama:llama3.2.

    The exit status is 0 (fine), 1 (errors or differences found) or 2 (could not run).
    """


def _end_cleanly_on_signals() -> None:
    """Ending by an exception lets a half-written file be removed. A closed terminal sends SIGHUP, or SIGBREAK."""
    for number in signal.Signals:
        # A signal that is ignored, as SIGHUP is under nohup, stays ignored.
        if number.name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    _end_cleanly_on_signals()
    gc.set_threshold(300_000)  # Importing Numba makes very many objects and no garbage.
    try:
        group(prog_name="mergescope")
    finally:
        gc.freeze()  # Otherwise Python walks all of Numba's objects several times on its way out.

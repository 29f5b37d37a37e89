"""Starts Numba for a command."""

from numba.core import event

from mergescope.cli.common import note


class _CompileNotice(event.Listener):
    """Numba sends this event only when a kernel is not in its cache."""

    given = False

    def on_start(self, _: event.Event) -> None:
        if not self.given:
            self.given = True
            note("Compiling for this computer. Each part of the engine is compiled on first use, and then kept.")

    def on_end(self, _: event.Event) -> None:
        pass


def announce_compiling() -> None:
    event.register("numba:compile", _CompileNotice())


def prepare_engine() -> None:
    announce_compiling()

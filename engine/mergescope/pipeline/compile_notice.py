"""Tells the user why the first run is slow."""

from collections.abc import Callable

from numba.core import event

_NOTICE = "Compiling for this computer. Each part of the engine is compiled on first use, and then kept."


class _CompileNotice(event.Listener):
    """Numba sends this event only when a kernel is not in its cache."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._given = False

    def on_start(self, _: event.Event) -> None:
        if not self._given:
            self._given = True
            self._say(_NOTICE)

    def on_end(self, _: event.Event) -> None:
        pass


def announce_compiling(say: Callable[[str], None]) -> None:
    """Call `say` with a notice, once, if this process has to compile a kernel."""
    event.register("numba:compile", _CompileNotice(say))

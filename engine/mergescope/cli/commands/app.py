"""`mergescope [FILE...]`: opens the app."""

import html
import os
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from mergescope import launch
from mergescope.cli import SUBCOMMANDS
from mergescope.cli.common import note, open_tokenizer, print_json, reporting_errors
from mergescope.errors import MergescopeError


@click.command("app")
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option("--window", is_flag=True, help="Open a window of its own; closing it stops the app.")
@click.option("--serve", is_flag=True, help="Share with the network. Visitors get the FILEs, and no other file.")
@click.option("--address", metavar="IP", help="Listen here. Any address but loopback implies --serve.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", default=8501, help="8501, or the next free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--json", "as_json", is_flag=True, help="Print the address as JSON, for other programs.")
def command(
    files: tuple[str, ...], window: bool, serve: bool, address: str | None, port: int, no_browser: bool, as_json: bool
) -> None:
    """Open the app. This is what `mergescope` does when it is given no command."""
    address = address or ("0.0.0.0" if serve else "127.0.0.1")
    shared = serve or bool(os.environ.get(launch.SERVE_VARIABLE)) or not launch.is_loopback(address)
    with reporting_errors(), suppress(KeyboardInterrupt):
        _refuse_mistyped_command(files)
        if window:
            _require_window()
        with launch.running(files, address, port, shared) as server:
            # While the server starts. A bad file is reported here, and a download shows its progress here.
            for file in files:
                open_tokenizer(file)
            server.wait_until_ready()
            if as_json:
                print_json({"url": server.url, "network_url": server.network_url, "shared": shared})
            else:
                _announce(server, shared)
            sys.stdout.flush()
            if window:
                from mergescope.cli.window import show_window

                show_window(server.url)
                return
            wants_browser = not (no_browser or shared or as_json) and _has_screen()
            with _browser_opened(server.url) if wants_browser else nullcontext():
                status = server.process.wait()
            if status:
                raise MergescopeError(f"The app's server stopped, with status {status}.")


@contextmanager
def _browser_opened(url: str) -> Iterator[None]:
    """Opens a private file that leads to `url`. As an argument of the browser, its secret would be in process lists."""
    # A browser that was installed as a snap, as Ubuntu's are, can read neither /tmp nor a hidden folder.
    snaps = Path.home() / "snap"
    parent = snaps if os.access(snaps, os.W_OK) else None
    with TemporaryDirectory(prefix="mergescope-", dir=parent) as folder:
        page = Path(folder, "open.html")
        target = html.escape(url)
        page.write_text(f'<meta http-equiv="refresh" content="0; url={target}"><a href="{target}">Open mergescope</a>')
        threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        yield


def _refuse_mistyped_command(files: tuple[str, ...]) -> None:
    if files and not os.path.lexists(files[0]) and (near := get_close_matches(files[0].lower(), SUBCOMMANDS, 1, 0.7)):
        raise MergescopeError(f"There is no command or file called {files[0]!r}. Did you mean `mergescope {near[0]}`?")


def _require_window() -> None:
    if not find_spec("webview"):
        raise MergescopeError("--window needs the `window` extra. In mergescope's folder, run: pip install '.[window]'")
    if not _has_screen():
        raise MergescopeError("--window needs a desktop, and there is none here. Leave it out, and use a browser.")


def _announce(server: launch.Server, shared: bool) -> None:
    click.echo(f"mergescope is at {click.style(server.url, bold=True)}")
    if server.network_url:
        click.echo(f"Others can open  {click.style(server.network_url, bold=True)}, or this computer's IP address.")
    if shared:
        note("Shared: visitors get the samples and the files named here, and cannot reach any other file.")
    else:
        note('Keep the token to yourself: it lets a browser open your files. "Share a link" leaves it out.')
    note("Press Ctrl-C to stop.")


def _has_screen() -> bool:
    """Without one, `webbrowser` would start a text browser in this terminal."""
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))

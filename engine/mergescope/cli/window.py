"""Shows the app in a native window. It needs the `window` extra."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import webview

from mergescope.errors import MergescopeError


def show_window(url: str) -> None:
    """Returns when the window is closed."""
    # Windows and macOS have a web view of their own. On Linux, the extra brings Qt's.
    qt = sys.platform == "linux" and find_spec("PySide6") is not None
    webview.settings["ALLOW_DOWNLOADS"] = not qt
    window = webview.create_window("mergescope", url, width=1360, height=880, text_select=True, zoomable=True)
    if qt:
        window.events.before_show += _complete_qt
    try:
        webview.start(gui="qt" if qt else None)
    except webview.WebViewException as error:
        raise MergescopeError(f"The window did not open: {error} Leave out --window to use a browser.") from error


def _complete_qt(window: Any) -> None:
    """pywebview's own downloads and clipboard permission use calls that Qt 6 no longer has."""
    from PySide6.QtWidgets import QFileDialog

    def save(download: Any) -> None:
        suggested = Path(download.downloadDirectory(), download.downloadFileName())
        if chosen := QFileDialog.getSaveFileName(window.native, "Save", str(suggested))[0]:
            download.setDownloadDirectory(str(Path(chosen).parent))
            download.setDownloadFileName(Path(chosen).name)
            download.accept()

    page = window.native.webview.page()
    page.profile().downloadRequested.connect(save)
    page.settings().setAttribute(page.settings().WebAttribute.JavascriptCanAccessClipboard, True)

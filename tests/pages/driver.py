"""Runs the app, and uses it in Chromium as a person would."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import TimeoutError as BrowserTimeoutError
from playwright.sync_api import expect, sync_playwright

from mergescope.launch import SECRET_VARIABLE

SECRET = secrets.token_hex(16)
ROOT = Path(__file__).parents[2]
PATIENCE = 180_000  # Milliseconds. The first run compiles the engine.
_MENU_ATTEMPTS = 4
QUIET_MILLISECONDS = 300  # A page is at rest once nothing has happened on it for this long.

expect.set_options(timeout=30_000)

# A busy server may take long to start a run, and until then the page shows no sign that it has asked for one.
_WATCH_REQUESTS = """{
    const send = WebSocket.prototype.send;
    WebSocket.prototype.send = function (message) {
        if (this.url.endsWith('/_stcore/stream')) {
            window.askedAt = performance.now();
            this.addEventListener('message', () => (window.askedAt = 0), { once: true });
        }
        send.call(this, message);
    };
}"""

_IDLE = """(quiet) => {
    if (document.querySelector('[data-testid=stException]')) return true;
    const isWaiting = window.askedAt && performance.now() - window.askedAt < 5000;
    const app = document.querySelector('[data-testid=stApp]');
    const widgets = [...document.querySelectorAll('[data-testid=stBidiComponentIsolated]')];
    const idle = !isWaiting && app?.dataset.testScriptState === 'notRunning'
        && document.querySelector('.title, .notice')
        && !document.querySelector('[data-stale=true], [data-testid=stSkeleton]')
        && widgets.every((widget) => widget.shadowRoot?.querySelector('.root:not(:has([aria-busy=true]))'));
    window.idleSince = idle ? window.idleSince || performance.now() : 0;
    return idle && performance.now() - window.idleSince > quiet;
}"""

# The first few elements that reach past the page's edge, and are not inside a part that scrolls or clips on purpose.
_STICKING_OUT = """() => {
    const main = document.querySelector('[data-testid=stMain]');
    const edge = main.getBoundingClientRect().right + 1;
    const found = [];
    const walk = (node) => {
        const box = node.getBoundingClientRect();
        const style = getComputedStyle(node);
        if (style.position === 'fixed' || style.visibility === 'hidden') return;
        if (node.matches('details:not([open]) > div')) return;
        if (box.width > 1 && box.right > edge) {
            const name = node.dataset.testid ?? node.getAttribute('class') ?? '';
            found.push(`<${node.localName} ${name}> ends at ${box.right}: ${node.textContent.slice(0, 40)}`);
        } else if (style.overflowX === 'visible') [...(node.shadowRoot ?? node).children].forEach(walk);
    };
    [...main.children].forEach(walk);
    if (main.scrollWidth > main.clientWidth + 1) found.push(`the page is ${main.scrollWidth} px wide`);
    return found.slice(0, 5);
}"""


class Server:
    def __init__(self, url, process, log):
        self.url = url
        self.process = process
        self._log = log

    def output(self):
        return self._log.read_text(errors="replace")


@contextmanager
def serve(script=ROOT / "app.py", port=0, options=(), **environment):
    """The app on a loopback port, by default a free one, with these options of Streamlit's and variables."""
    environment = {SECRET_VARIABLE: SECRET} | environment
    with socket.create_server(("127.0.0.1", port)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "streamlit", "run", str(script), f"--server.port={port}", "--server.headless=true"]
    with tempfile.TemporaryDirectory() as folder, open(Path(folder) / "log", "wb") as log:
        process = subprocess.Popen([*command, *options], cwd=ROOT, env=os.environ | environment, stdout=log, stderr=log)
        server = Server(f"http://127.0.0.1:{port}", process, Path(log.name))
        try:
            _wait_for(port, server)
            yield server
        finally:
            process.kill()
            process.wait()


def _wait_for(port, server):
    deadline = time.monotonic() + PATIENCE / 1000
    while server.process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    raise RuntimeError(f"The app did not start:\n{server.output()}")


@contextmanager
def chromium():
    """The system's Chromium or Chrome, or else Playwright's own."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        try:
            yield browser
        finally:
            browser.close()


class App:
    """One visitor. The owner has opened the address with the secret."""

    def __init__(self, browser, server, theme="light", size=(1366, 768), is_owner=True, **options):
        self.server = server
        viewport = {"width": size[0], "height": size[1]}
        permissions = ["clipboard-read", "clipboard-write"] if browser.browser_type.name == "chromium" else []
        self.context = browser.new_context(color_scheme=theme, viewport=viewport, permissions=permissions, **options)
        if is_owner:
            self.context.request.get(f"{server.url}/?token={SECRET}")
        self.context.add_init_script(_WATCH_REQUESTS)
        self.page = self.context.new_page()
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.sidebar = self.page.get_by_test_id("stSidebar")
        self.main = self.page.get_by_test_id("stMain")

    def open(self, path=""):
        """Arrive afresh. Chunks is the first page, so its path is empty."""
        self.page.goto(f"{self.server.url}/{path}", timeout=PATIENCE)
        return self.settle()

    def reload(self):
        self.page.reload(timeout=PATIENCE)
        return self.settle()

    def upload(self, key, *paths):
        """Give files to `uploads.files(key=key)`."""
        zone = self.page.locator(f".root[data-key='uploads-{key}']")
        zone.locator("input").set_input_files(list(paths))
        # The page is at rest while a file is on its way, so wait until the server has listed it.
        expect(zone.locator("ul")).to_contain_text(Path(paths[-1]).name, timeout=PATIENCE)
        return self.settle()

    def sticking_out(self):
        return self.page.evaluate(_STICKING_OUT)

    def assert_no_overflow(self):
        """Nothing on the page as it stands scrolls or sticks out sideways, on a phone, a tablet or a laptop."""
        size = self.page.viewport_size
        for width in (1280, 800, 375):
            self.page.set_viewport_size({"width": width, "height": 800})
            self.settle()
            if sticking_out := self.sticking_out():
                raise AssertionError(f"At {width} px: {sticking_out}")
        self.page.set_viewport_size(size)
        self.settle()
        # A narrow window folds the sidebar away, and a wider one does not bring it back.
        if self.page.get_by_test_id("stExpandSidebarButton").is_visible():
            self.page.get_by_test_id("stExpandSidebarButton").click()
        return self.settle()

    def visit(self, title):
        """Go to a page by the navigation bar, keeping the session."""
        link = self.page.get_by_test_id("stHeader").get_by_role("link", name=title, exact=True)
        link.click()
        expect(self.page).to_have_title(f"{title} · mergescope", timeout=PATIENCE)
        return self.settle()

    def type(self, text, label="Text"):
        self.main.get_by_role("textbox", name=label, exact=True).fill(text)
        return self.settle()

    def paste(self, text, label="Text"):
        """Replace a box's text through the clipboard. For many lines, that is far quicker than `type`."""
        self.page.evaluate("(text) => navigator.clipboard.writeText(text)", text)
        box = self.main.get_by_role("textbox", name=label, exact=True)
        box.press("ControlOrMeta+a")
        box.press("ControlOrMeta+v")
        return self.settle()

    def enter(self, value, label, role="textbox"):
        """Fill in a field of one line, and press Enter."""
        field = self.page.get_by_role(role, name=label)
        field.fill(str(value))
        field.press("Enter")
        return self.settle()

    def open_path(self, path):
        return self.enter(path, "Path or Hub name")

    def click(self, text):
        """Click a view, a tab, a switch or whatever else on the page has just this text."""
        self.main.get_by_text(text, exact=True).click()
        return self.settle()

    def press(self, name):
        """Press the button whose name ends so. An icon's name may come before it."""
        self.main.get_by_role("button", name=re.compile(rf"(^| ){re.escape(name)}$")).click()
        return self.settle()

    def select(self, label, option):
        """Pick from the menu with this label."""
        return self.pick(self.page.get_by_role("combobox", name=label), option)

    def pick(self, menu, name, role="option"):
        """Open a menu and click an item. A menu closes if the page moves under it, and is then opened again."""
        items = self.page.get_by_role(role, name=name)
        exact = self.page.get_by_role(role, name=name, exact=True)
        for attempts_left in reversed(range(_MENU_ATTEMPTS)):
            self.settle()
            if not items.count():
                menu.click()
            try:
                items.first.wait_for(timeout=5000)
                (exact if exact.count() else items).first.click(timeout=5000)
                break
            except BrowserTimeoutError:
                if not attempts_left:
                    raise
        return self.settle()

    def drop(self, *paths):
        self.widget("drop").locator("input").set_input_files(list(paths))
        return self.settle()

    def drag(self, *paths):
        """Drop files or folders on the middle of the page, as from a file manager."""
        protocol = self.context.new_cdp_session(self.page)
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            protocol.send("Input.dispatchDragEvent", {"type": kind, "x": 700, "y": 90, "data": data})
        return self.settle()

    def choose(self, label):
        """Switch to a tokenizer that is in the sidebar."""
        return self.pick(self.sidebar.get_by_role("combobox", name="Tokenizer"), label)

    def widget(self, name):
        """The components drawn by `name`.js."""
        return self.page.locator(f".root[data-widget={name}]")

    def download(self, button):
        with self.page.expect_download() as waiting:
            button.click()
        return Path(waiting.value.path()).read_bytes()

    def settle(self):
        """Wait until the page has been at rest for a moment, and check that nothing crashed."""
        self.page.evaluate("window.idleSince = 0")
        crash = self.page.get_by_test_id("stException")
        self.page.wait_for_function(_IDLE, arg=QUIET_MILLISECONDS, timeout=PATIENCE, polling=50)
        assert not crash.count(), crash.first.inner_text() + self.server.output()[-3000:]
        assert not self.page.get_by_text("BidiComponent Error").count(), self.page.locator("body").inner_text()
        assert not self.errors, self.errors
        return self

    def close(self):
        self.context.close()

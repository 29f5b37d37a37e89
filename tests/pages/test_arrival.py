"""A visitor's work through a reload, an outage and a restart of the server, and what the secret opens."""

import json
import shutil
from urllib.parse import urlsplit

from playwright.sync_api import expect

import mergescope
from mergescope.launch import FILES_VARIABLE, SECRET_VARIABLE
from tests.pages.driver import SECRET, serve
from tests.pages.test_explorer import FIRST, GGUF, drawn_ids
from tests.pages.test_sidebar import current, enter

NO_BOS = mergescope.load(GGUF, bos=False)


class Line:
    """A page's connection to its session, which can be cut."""

    def __init__(self, app):
        self.app = app
        self.is_up = True
        self.sockets = []
        app.page.route_web_socket("**/_stcore/stream", self._connect)

    def _connect(self, socket):
        if self.is_up:
            self.sockets += [socket, socket.connect_to_server()]
        else:
            socket.close()

    def cut(self):
        self.is_up = False
        self.app.context.set_offline(True)
        while self.sockets:
            self.sockets.pop().close()

    def mend(self):
        self.is_up = True
        self.app.context.set_offline(False)


def test_a_reload_keeps_the_text_the_drop_and_the_switches_over_those_of_a_link(app, tmp_path):
    app.open("?text=linked&tokenizer=byte-level.json").type("edited").drop(shutil.copy(GGUF, tmp_path / "mine.gguf"))
    app.sidebar.get_by_text("Add BOS").click()
    assert drawn_ids(app.settle().reload()) == NO_BOS.encode("edited").tolist()
    expect(current(app)).to_have_value("mine")
    assert app.page.url == f"{app.server.url}/"


def test_a_duplicated_tab_starts_the_same_and_goes_its_own_way(app):
    app.open().type("first")
    with app.page.expect_popup() as waiting:
        app.page.evaluate("window.open(location.href)")
    box = waiting.value.get_by_role("textbox", name="Text")
    expect(box).to_have_value("first")
    box.fill("second")
    expect(waiting.value.locator(".counts")).to_contain_text("6 characters")
    assert drawn_ids(app.reload()) == FIRST.encode("first").tolist()


def test_text_typed_during_an_outage_arrives(app):
    line = Line(app)
    app.open().type("before")
    line.cut()
    app.main.get_by_role("textbox", name="Text").fill("during it")
    expect(app.main.get_by_role("alert")).to_contain_text("Waiting for the server")
    line.mend()
    expect(app.widget("stages").locator(".counts")).to_contain_text("9 characters")
    expect(app.main.get_by_role("alert")).to_have_count(0)
    assert drawn_ids(app.visit("Bytes").visit("Chunks")) == FIRST.encode("during it").tolist()


def test_work_outlasts_the_session(visitor, tmp_path):
    with serve(options=["--server.disconnectedSessionTTL=1"]) as server:
        app = visitor(server)
        line = Line(app)
        app.open().drop(shutil.copy(GGUF, tmp_path / "mine.gguf"))
        line.cut()
        app.main.get_by_role("textbox", name="Text").fill("asleep")
        app.page.wait_for_timeout(2500)
        line.mend()
        expect(app.widget("stages").locator(".counts")).to_contain_text("6 characters")
        assert drawn_ids(app.settle()) == mergescope.load(GGUF).encode("asleep").tolist()


def test_a_restart_brings_back_the_text_and_what_has_a_name(visitor, tmp_path):
    files = {FILES_VARIABLE: json.dumps([str(shutil.copy(GGUF, tmp_path / "launched.gguf"))])}
    with serve(**files) as server:
        app = visitor(server).open().type("kept\\n").drop(shutil.copy(GGUF, tmp_path / "dropped.gguf"))
        enter(app, "Path", str(shutil.copy(GGUF, tmp_path / "typed.gguf"))).choose("launched")
        app.sidebar.get_by_text("Add BOS").click()
        app.settle()
    with serve(port=urlsplit(server.url).port, **files, **{SECRET_VARIABLE: "another"}):
        # The tab reconnects by itself, with the old server's secret.
        expect(app.main).to_contain_text("For typed, launched: open the new address", timeout=120_000)
        expect(app.settle().main.get_by_role("textbox", name="Text")).to_have_value("kept\\n")
        expect(app.open("?token=another").main.locator(".warning").first).to_contain_text("these again: dropped.")
        expect(current(app)).to_have_value("launched")
        assert drawn_ids(app) == NO_BOS.encode("kept\\n").tolist()
        app.choose("typed").drop(tmp_path / "dropped.gguf")
        expect(app.main).not_to_contain_text("restarted")


def test_without_the_secret_a_visitor_reaches_nothing_of_the_owners(visitor, tmp_path):
    path = shutil.copy(GGUF, tmp_path / "private.gguf")
    with serve(**{FILES_VARIABLE: json.dumps([str(path)])}) as server:
        guest = visitor(server, is_owner=False).open("?token=wrong&tokenizer=private")
        expect(guest.sidebar).to_contain_text("You are a guest")
        expect(current(guest)).to_have_value("Sample: byte-level.gguf")
        expect(enter(guest, "name", str(path)).sidebar.get_by_role("alert")).to_contain_text("not open its own files")
        expect(current(guest.open(f"merges?token={SECRET}"))).to_have_value("private")
        assert guest.page.url == f"{server.url}/merges"
        assert SECRET not in guest.page.evaluate("document.cookie")

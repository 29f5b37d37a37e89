"""The app's navigation and sidebar. Run it with `mergescope`, or `streamlit run app.py`."""

from pathlib import Path

import streamlit as st

from pages.components import component, layout, uploads
from pages.server import hosting, warming
from pages.state import arrival, kept, link
from pages.views.sidebar import drop, health, panel

PAGES = {
    "Chunks": "pages/chunks.py",
    "Merges": "pages/merges.py",
    "Bytes": "pages/bytes.py",
    "Vocabulary": "pages/vocabulary.py",
    "Diagnose": "pages/diagnose.py",
    "Chat": "pages/chat.py",
    "Compare": "pages/compare.py",
    "Train": "pages/train.py",
    "Learn": "pages/learn.py",
}
ROUTES = [component.ROUTE, drop.ROUTE, uploads.ROUTE]
LOGO = Path(__file__).parent / "pages" / "components" / "base" / "logo.svg"


def main() -> None:
    pages = {title: st.Page(path, title=title) for title, path in PAGES.items()}
    page = st.navigation(list(pages.values()), position="top")
    st.set_page_config(f"{page.title} · mergescope", LOGO, layout="wide")
    st.logo(LOGO, size="medium")
    component.style_page()
    warming.wait()
    arrival.greet()
    kept.save_widgets()
    # One container for all notices, so that the page keeps its place, and the text box its focus, as they come and go.
    notices = st.container(key="notices")
    with notices:
        arrival.reopen_after_restart()
        link.restore()
    panel.draw()
    arrival.leave_note()
    with layout.errors_shown():
        page.run()
    # Last, so that the page does not wait for the check of a large vocabulary.
    with notices, layout.errors_shown():
        health.notice(pages["Diagnose"], page)


# With a plain script, a link to a page on a fresh server would skip `main`.
app = st.App(main, routes=ROUTES, lifespan=warming.lifespan, middleware=hosting.MIDDLEWARE)

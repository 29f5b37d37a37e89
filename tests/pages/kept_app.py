"""A small app that uses each way of keeping work, for test_kept.py."""

import streamlit as st
from pandas import DataFrame

from pages.components import component, layout, tables, uploads
from pages.server import hosting
from pages.state import arrival, kept


@layout.live
def form():
    fruit = st.selectbox("Fruit", ["apple", "pear"], key=kept.key("fruit"))
    name = st.text_input("Name", "nobody", key=kept.key("name"))
    files = uploads.files("Any files", key="files")
    inputs = fruit, name, files
    if st.button("Count"):
        kept.store("count", inputs, f"{fruit} {name} {[file.read() for file in files]}")
    if counted := kept.stored("count", inputs):
        with layout.result("count", counted.is_current, "Press Count."):
            st.text(counted.value)


def main():
    component.style_page()
    arrival.greet()
    arrival.leave_note()
    kept.save_widgets()
    layout.title("Kept", "")
    first, second = st.tabs(["Table", "Form"], key=kept.key("view"), on_change="rerun")
    with first:
        tables.table(DataFrame({"token": ["=SUM("]}), "tokens", key="tokens")
    if second.open:
        with second:
            form()


app = st.App(main, routes=[component.ROUTE, uploads.ROUTE], lifespan=hosting.lifespan, middleware=hosting.MIDDLEWARE)

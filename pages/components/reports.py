"""Draws a report's blocks on a page."""

from collections.abc import Iterable

import streamlit as st

from mergescope.report import Report
from mergescope.report.blocks import Block, Heading, Table
from mergescope.report.html import html
from pages.components import downloads
from pages.components.layout import for_a_page


def draw(blocks: Iterable[Block]) -> None:
    st.html(html(map(_worded_for_a_page, blocks)))


def _worded_for_a_page(block: Block) -> Block:
    if isinstance(block, str):
        return for_a_page(block)
    if isinstance(block, Table):
        rows = [[for_a_page(cell) if isinstance(cell, str) else cell for cell in row] for row in block.rows]
        return block._replace(rows=rows)
    return block


def cards(blocks: Iterable[Block]) -> None:
    """Each heading starts a card of its own."""
    groups: list[list[Block]] = []
    for block in blocks:
        if isinstance(block, Heading) or not groups:
            groups.append([])
        groups[-1].append(block)
    for group in groups:
        with st.container(border=_is_card(group)):
            draw(group)


def _is_card(group: list[Block]) -> bool:
    """A sentence before the first heading, and a bare heading over several cards, stand between the cards."""
    first = group[0]
    return isinstance(first, Heading) and (bool(first.badge) or len(group) > 1)


def offer_download(result: Report, stem: str) -> None:
    downloads.button("Download the report as Markdown", result.markdown, f"{stem}.md", key=f"report-{stem}")

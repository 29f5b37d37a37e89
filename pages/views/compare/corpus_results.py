"""What counting a corpus found, in charts and tables."""

from typing import Any

import streamlit as st
from pandas import DataFrame, json_normalize

from mergescope.analysis.compare import tables
from mergescope.analysis.compare.statistics import DEFAULT_CONTEXT, Statistics
from mergescope.display import safe as safe_text
from mergescope.display import visible
from pages.components import charts, downloads, layout, safe
from pages.views.compare import corpus_charts, heat_map
from pages.views.compare.vocabularies import token_pages

_MOST_GROUPS = 40
_DRAWN_WORDS, _SAVED_WORDS = 15, 1000


def draw(statistics: Statistics) -> None:
    layout.section("Totals", f"{tables.corpus_sentence(statistics)}. BOS and EOS are not counted.")
    _left_out(statistics)
    _totals(statistics)
    if groups := statistics.by_group():
        _groups(statistics, DataFrame(groups))
    layout.section("Words", "Those that cost one tokenizer more than another.")
    _words(statistics)
    layout.section("Tokens", "Frequency against rank, and the tokens that are used most, or never.")
    _tokens(statistics)


def _left_out(statistics: Statistics) -> None:
    malformed = statistics.malformed
    if not malformed.count:
        return
    safe.notice("warning", f"Left out: {tables.left_out(malformed)}, starting with {malformed.listed[0]}.")
    rows = [(safe_text(place.file), place.line, safe_text(reason)) for place, reason in malformed.listed]
    with st.expander("The rows that were left out"):
        _table(DataFrame(rows, columns=["file", "line", "reason"]).astype({"line": "Int64"}), "left-out")


def _table(frame: DataFrame, stem: str) -> None:
    st.dataframe(frame, hide_index=True, placeholder="")
    downloads.table(frame, stem, key=stem)


@layout.live
def _totals(statistics: Statistics) -> None:
    names = [usage.name for usage in statistics.usages]
    left, right = st.columns(2, gap="large")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        context = st.number_input(
            "Context size, in tokens",
            1,
            10**9,
            DEFAULT_CONTEXT,
            1024,
            key="context",
            width=200,
            persist_state="session",
        )
        safe.caption("A document's length includes BOS and EOS.")
    summary = statistics.summary(context)
    with left:
        charts.show(corpus_charts.totals(summary), key="corpus-totals", alt="Tokens for each tokenizer")
    with right:
        charts.show(corpus_charts.lengths(statistics, context), key="corpus-lengths", alt="Lengths of documents")
    rows = tables.summary_rows(summary, context)
    cells = [[heat_map.Cell(text, None) for text in row] for row in rows.values()]
    heat_map.draw(list(rows), names, cells, key="totals-table")
    if any(map(tables.is_flattered, summary)):
        safe.caption(f"A †, or stripes, mean that {tables.FLATTERED}.")
    downloads.table(lambda: json_normalize(summary), "totals", key="totals")
    lossy = [(usage.name, safe_text(place.file), place.line) for usage in statistics.usages for place in usage.lossy]
    if lossy:
        with st.expander("The documents that fail a round trip"):
            safe.caption("Decoding their tokens gives other bytes. Paste one on the Bytes page to see the first loss.")
            _table(DataFrame(lossy, columns=["tokenizer", "file", "line"]).astype({"line": "Int64"}), "round-trip")


def _groups(statistics: Statistics, groups: DataFrame) -> None:
    names = [usage.name for usage in statistics.usages]
    drawn = groups[groups["group"].isin(groups[groups["name"] == names[0]].nlargest(_MOST_GROUPS, "bytes")["group"])]
    more = f" These are the {_MOST_GROUPS} largest of {len(statistics.groups):,}." * (len(drawn) < len(groups))
    layout.section("Groups", f"Tokens in each, shaded by how far they are above the row's fewest.{more}")
    rows = {str(group): part.to_dict("records") for group, part in drawn.groupby("group", sort=False)}
    cells = [[_group_cell(record, tables.fewest_tokens(row)) for record in row] for row in rows.values()]
    heat_map.draw(list(rows), names, cells, key="groups", warm=True)
    downloads.table(groups, "groups", key="groups")


def _group_cell(record: dict[Any, Any], fewest: int) -> heat_map.Cell:
    note = (
        f"{record['group']} with {record['name']}: {record['bytes'] / max(record['tokens'], 1):.2f} bytes per token, "
        f"{record['byte_fallback']:,} fallback bytes, {record['unknown']:,} unknown, "
        f"{record['split_characters']:,} split characters."
    )
    flattered = tables.is_flattered(record)
    heat = 1 - fewest / record["tokens"] if 0 < fewest < record["tokens"] else None
    return heat_map.Cell(f"{record['tokens']:,}", heat, note + f" Here {tables.FLATTERED}." * flattered, flattered)


@layout.live
def _words(statistics: Statistics) -> None:
    names = [usage.name for usage in statistics.usages]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        a = st.selectbox("One", names)
        b = st.selectbox("The other", [name for name in names if name != a])
        in_total = "In the corpus"
        order = st.segmented_control("Largest gap", [in_total, "In one word"], default=in_total, required=True)
    gaps = statistics.word_gaps(names.index(a), names.index(b), _SAVED_WORDS, in_total=order == in_total)
    if not gaps:
        safe.notice("info", "Every word that was counted costs both the same.")
        return
    figure = corpus_charts.word_gaps(gaps[:_DRAWN_WORDS], names.index(a), names.index(b), names, order == in_total)
    charts.show(
        figure, key="word-gaps", height=90 + 30 * len(gaps[:_DRAWN_WORDS]), alt="Words that differ most in cost"
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        longest = statistics.words.longest
        safe.caption(f"A word is the letters that follow whitespace, up to {longest} bytes, encoded after a space.")
        rows = [(visible(gap.word), *gap[1:]) for gap in gaps]
        columns = ["word", "occurrences", f"tokens with {a}", f"tokens with {b}"]
        downloads.table(lambda: DataFrame(rows, columns=columns), "words", key="words")


@layout.live
def _tokens(statistics: Statistics) -> None:
    usages = {usage.name: usage for usage in statistics.usages}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        usage = usages[st.selectbox("Tokens of", list(usages))]
        which = st.segmented_control("Show", ["Commonest", "Unused"], default="Commonest", required=True)
    left, right = st.columns(2, gap="large")
    with left:
        charts.show(corpus_charts.frequencies(statistics), key="zipf", height=340, alt="Frequency against rank")
    with right:
        figure = corpus_charts.commonest(usage) if which == "Commonest" else corpus_charts.unused(usage)
        figure.update_traces(marker_color=corpus_charts.colour(list(usages).index(usage.name)))
        charts.show(figure, key="corpus-tokens", height=340, alt=f"{which} tokens")
    if which == "Commonest":
        token_pages(usage.tokenizer, usage.commonest(), "commonest-tokens", usage.counts)
    else:
        token_pages(usage.tokenizer, usage.unused(), "unused-tokens")

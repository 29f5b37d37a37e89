"""What counting a corpus found, in charts and tables."""

import streamlit as st
from pandas import DataFrame, json_normalize

from mergescope import display
from mergescope.analysis.compare import Comparison
from mergescope.analysis.compare.fairness import languages_of, parity
from mergescope.analysis.compare.statistics import DEFAULT_CONTEXT, Statistics
from mergescope.analysis.compare.views import groups, totals, usage
from mergescope.corpus.wording import left_out
from mergescope.report.blocks import Table
from pages.components import charts, downloads, layout, reports, safe, tables
from pages.state import kept
from pages.views.compare import heat_map
from pages.views.compare.vocabularies import token_pages

BASELINE_KEY = "compare-baseline"

_SAVED_WORDS = 1000
_MOST_BASELINES = 1000  # With more groups than this, they are not languages.
_IN_TOTAL = "In the corpus"


def draw(statistics: Statistics, description: str) -> None:
    layout.section("Totals", f"{totals.corpus_sentence(statistics)}.")
    safe.caption(description)
    _left_out(statistics)
    comparison = _pick_settings(statistics)
    _totals(comparison, statistics)
    if any(statistics.groups):
        _groups(comparison, statistics)
    layout.section("Words", "Those that cost one tokenizer more than another.")
    _words(statistics)
    layout.section("Tokens", "Frequency against rank, and the tokens that are used most, or never.")
    _tokens(statistics)


def _left_out(statistics: Statistics) -> None:
    malformed = statistics.malformed
    if not malformed.count:
        return
    layout.message("warning", f"Left out: {left_out(malformed)}, starting with {malformed.listed[0]}.")
    rows = [(display.safe(place.file), place.line, display.safe(reason)) for place, reason in malformed.listed]
    with st.expander("What was left out"):
        frame = DataFrame(rows, columns=["file", "line", "reason"]).astype({"line": "Int64"})
        tables.table(frame, "left-out", key="left-out")


def _pick_settings(statistics: Statistics) -> Comparison:
    """Draws the settings that need no new count, and returns the comparison under them."""
    baseline = None
    prices = {}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        languages = languages_of(statistics)
        if 2 <= len(languages) <= _MOST_BASELINES:
            label = "Baseline, for parallel text"
            baseline = st.selectbox(label, languages, None, key=kept.key(BASELINE_KEY), placeholder="None", width=240)
        label = "Context size, in tokens"
        context = st.number_input(label, 1, 10**9, DEFAULT_CONTEXT, 1024, key=kept.key("compare-context"), width=200)
        with st.popover("Prices"):
            safe.caption("For a million tokens, in any currency.")
            for name in statistics.names:
                key = kept.key(f"compare-price-{name}")
                price = st.number_input(safe.plain(name), 0.0, 1e12, None, 0.1, "%g", key=key, placeholder="No price")
                if price is not None:
                    prices[name] = price
        tokenizers = {used.name: used.tokenizer for used in statistics.usages}
        fairness = parity(statistics, baseline) if baseline else None
        comparison = Comparison(tokenizers, None, statistics, context, fairness, prices)
        downloads.button("Report as HTML", comparison.html, "comparison.html", key="comparison-html")
    return comparison


def _totals(comparison: Comparison, statistics: Statistics) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        charts.draw(totals.tokens_figure(statistics), "tokens", height=240)
    with right:
        charts.draw(totals.lengths_figure(statistics, comparison.context), "lengths", height=240)

    def records() -> DataFrame:
        frame = json_normalize(comparison.to_dict()["tokenizers"])
        return frame.drop(columns=["commonest", "round_trip_failed_at"])

    heat_map.draw(totals.totals_figure(statistics, comparison.context, comparison.prices), "totals", records)
    with st.expander("What the figures mean"):
        measures = totals.measures(statistics, comparison.context, comparison.prices)
        reports.draw([Table([(measure.label, measure.meaning) for measure in measures])])
    failures = [
        (used.name, display.safe(place.file), place.line)
        for used in statistics.usages
        for place in used.round_trip_failed_at
    ]
    if failures:
        with st.expander("The documents that fail a round trip"):
            safe.caption("Decoding their tokens gives other bytes. Paste one on the Bytes page to see the first loss.")
            frame = DataFrame(failures, columns=["tokenizer", "file", "line"]).astype({"line": "Int64"})
            tables.table(frame, "round-trip", key="round-trip")


def _groups(comparison: Comparison, statistics: Statistics) -> None:
    def records() -> DataFrame:
        return DataFrame(comparison.to_dict()["groups"])

    if fairness := comparison.parity:
        figure = groups.premiums_figure(statistics, fairness)
        layout.section("Fairness", f"{figure.title}. {groups.PREMIUM_MEANING} {groups.GINI_MEANING}")
        if fairness.misaligned:
            safe.notice("warning", "The groups are not aligned, so these figures do not measure fairness.")
        heat_map.draw(figure, "premiums", records)
    figure = groups.groups_figure(statistics)
    advice = "" if comparison.parity else " If the groups are translations, choose a baseline above."
    layout.section("Groups", f"{figure.title}. A darker cell is further above its row's fewest.{advice}")
    heat_map.draw(figure, "groups", records)


@layout.live
def _words(statistics: Statistics) -> None:
    names = statistics.names
    with st.container(horizontal=True, vertical_alignment="bottom"):
        one = st.selectbox("One", names, key=kept.key("compare-words-one"))
        other = st.selectbox("The other", [name for name in names if name != one], key=kept.key("compare-words-other"))
        order = st.segmented_control(
            "Largest gap", [_IN_TOTAL, "In one word"], default=_IN_TOTAL, required=True, key=kept.key("compare-gap")
        )
    a = names.index(one)
    b = names.index(other)
    in_total = order == _IN_TOTAL
    figure = usage.words_figure(statistics, a, b, in_total)
    if not figure.labels:
        safe.notice("info", f"No word costs the two differently. {figure.caption}")
        return

    def records() -> DataFrame:
        gaps = statistics.word_gaps(a, b, _SAVED_WORDS, in_total=in_total)
        rows = [(display.visible(gap.word), gap.occurrences, gap.tokens_a, gap.tokens_b) for gap in gaps]
        return DataFrame(rows, columns=["word", "occurrences", f"tokens with {one}", f"tokens with {other}"])

    charts.draw(figure, "words", height=60 + 36 * len(figure.labels))
    downloads.table(records, "words", key="words")


@layout.live
def _tokens(statistics: Statistics) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox("Tokens of", statistics.names, key=kept.key("compare-tokens-of"))
        which = st.segmented_control(
            "Show", ["Commonest", "Unused"], default="Commonest", required=True, key=kept.key("compare-tokens-shown")
        )
    position = statistics.names.index(name)
    used = statistics.usages[position]
    left, right = st.columns(2, gap="large")
    with left:
        charts.draw(usage.frequencies_figure(statistics), "frequencies", height=320)
    if which == "Commonest":
        with right:
            charts.draw(usage.commonest_figure(statistics, position), "commonest", height=320)
        token_pages(used.tokenizer, used.commonest(), "commonest-tokens", used.counts)
    else:
        with right:
            charts.draw(usage.unused_figure(statistics, position), "unused", height=320)
        token_pages(used.tokenizer, used.unused(), "unused-tokens")

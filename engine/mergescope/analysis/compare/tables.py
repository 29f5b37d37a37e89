"""A comparison in words and tables, with a column for each tokenizer."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from mergescope.analysis.compare.alignment import Alignment
from mergescope.analysis.compare.overlap import Overlap
from mergescope.analysis.compare.passages import CAVEAT, Cost
from mergescope.analysis.compare.statistics import Statistics
from mergescope.analysis.inputs import chips_of
from mergescope.corpus import FORMATS, Malformed
from mergescope.display import counted
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.blocks import Block, Heading, Table
from mergescope.report.prose import listed, quoted

LOST = "much of the text became unknown or was dropped, so a low count is no merit"
FLATTERED = "over 1% of the tokens are unknown, so a low count is no merit"
_MOST_TOKENS = 200
_MOST_ROWS = 30
_MOST_WORDS = 10


def figure(value: float | None, style: str = ",") -> str:
    return "–" if value is None else format(value, style)


def percent(share: float | None) -> str:
    """Never rounds something to nothing."""
    if not share:
        return "–" if share is None else "0%"
    return "<0.01%" if share < 0.0001 else f"{share:.2%}" if share < 0.1 else f"{share:.1%}"


def text_blocks(tokenizers: Mapping[str, Tokenizer], alignment: Alignment) -> Iterator[Block]:
    places = alignment.disagreements().tolist()
    yield Heading(f"On {counted(len(alignment.data), 'byte')} of text")
    rows = [
        (name, figure(len(trace.ids)), chips_of(tokenizers[name], trace.ids[:_MOST_TOKENS].tolist()))
        for name, trace in alignment.traces.items()
    ]
    shortened = any(len(trace.ids) > _MOST_TOKENS for trace in alignment.traces.values())
    yield Table(rows, ("", "Count", f"The first {_MOST_TOKENS} tokens" if shortened else "Tokens"))
    yield from (f"{name} is left out. {error}" for name, error in alignment.errors.items())
    if len(alignment.traces) > 1:
        texts = listed((quoted(alignment.data[start:end], 30) for start, end in places[:10]), 10, len(places))
        yield f"They cut it differently at {texts}." if places else "They all cut it at the same places."


def passage_blocks(names: Collection[str], costs: list[Cost]) -> Iterator[Block]:
    rows: dict[str, list[str]] = {}
    for cost in costs:
        relative = f" ({cost.relative_to_english:.1f}×)" if cost.relative_to_english else ""
        rows.setdefault(cost.passage, []).append("† " * cost.lost + figure(cost.tokens) + relative)
    yield Heading("Tokens for one passage, and relative to English")
    yield Table([(passage, *cells) for passage, cells in rows.items()], ("", *names), numeric=True)
    yield CAVEAT + f" A † means that {LOST}." * any(cost.lost for cost in costs)


def vocabulary_blocks(names: Collection[str], overlap: Overlap) -> Iterator[Block]:
    shared = [(name, *map(figure, row)) for name, row in zip(names, overlap.shared.tolist(), strict=True)]
    yield Heading("Tokens in common, by their bytes")
    yield Table([*shared, ("In no other", *(figure(len(ids)) for ids in overlap.unique))], ("", *names), numeric=True)
    yield Heading("Tokens by script")
    yield Table(
        [(script, *map(figure, counts)) for script, counts in overlap.scripts.items()], ("", *names), numeric=True
    )


def corpus_sentence(statistics: Statistics) -> str:
    size = statistics.size
    files = [counted(count, f"{FORMATS[kind]} file") for kind, count in statistics.formats.items()]
    sizes = [counted(size[f"{noun}s"], noun) for noun in ("document", "word", "byte")]
    return listed(sizes) + f", from {listed(files)}" * bool(files)


def is_flattered(record: Mapping[Any, Any]) -> bool:
    """Whether unknown tokens make a count look better than it is."""
    return record["unknown"] > record["tokens"] / 100


def fewest_tokens(records: Iterable[Mapping[Any, Any]]) -> int:
    return min((record["tokens"] for record in records if not is_flattered(record)), default=0)


def _tokens(record: Mapping[str, Any]) -> str:
    return "† " * is_flattered(record) + figure(record["tokens"])


def summary_rows(summary: list[dict[str, Any]], context: int) -> dict[str, list[str]]:
    fewest = fewest_tokens(summary)
    columns = [
        {
            "Tokens": _tokens(record),
            "Against the fewest": f"{record['tokens'] / fewest - 1:+.1%}" if 0 < fewest < record["tokens"] else "–",
            "Bytes per token": figure(record["bytes_per_token"], ".2f"),
            "Tokens per word": figure(record["tokens_per_word"], ".2f"),
            "Byte fallback, of tokens": percent(record["byte_fallback_rate"]),
            "Unknown, of tokens": percent(record["unknown_rate"]),
            "Split, of characters": percent(record["split_character_rate"]),
            "Vocabulary used": percent(record["vocab_used_share"]),
            "Round-trip failures": figure(record["round_trip_failures"]),
            "Median document": figure(record["lengths"]["median"]),
            "99th percentile": figure(record["lengths"]["p99"]),
            "Longest document": figure(record["lengths"]["max"]),
            f"Documents over {context:,} tokens": figure(record["lengths"]["over_context"]),
        }
        for record in summary
    ]
    return {label: [column[label] for column in columns] for label in columns[0]}


def corpus_blocks(statistics: Statistics, context: int) -> Iterator[Block]:
    names = [usage.name for usage in statistics.usages]
    summary, groups = statistics.summary(context), statistics.by_group()
    rows = summary_rows(summary, context)
    yield Heading(f"On {corpus_sentence(statistics)}")
    yield Table([(label, *cells) for label, cells in rows.items()], ("", *names), numeric=True)
    yield "Totals leave out BOS and EOS. The lengths of documents include them."
    if any(map(is_flattered, summary + groups)):
        yield f"A † means that {FLATTERED}."
    if groups:
        yield from _group_blocks(names, groups)
    if len(names) > 1 and (gaps := statistics.word_gaps(most=_MOST_WORDS)):
        yield Heading(f"The words on which {names[0]} and {names[1]} differ most")
        words = [(quoted(gap.word), *map(figure, gap[1:])) for gap in gaps]
        yield Table(words, ("", "Occurrences", *names[:2]), numeric=True)
    if statistics.malformed.count:
        yield from malformed_blocks(statistics.malformed)


def _group_blocks(names: Sequence[str], records: list[dict[str, Any]]) -> Iterator[Block]:
    rows: dict[str, list[str]] = {}
    for record in sorted(records, key=lambda record: -record["bytes"]):
        cell = f"{_tokens(record)} ({figure(record['bytes_per_token'], '.2f')})"
        rows.setdefault(record["group"], []).append(cell)
    largest = f": the {_MOST_ROWS} largest of {len(rows):,}" * (len(rows) > _MOST_ROWS)
    yield Heading(f"Tokens, and bytes per token, by group{largest}")
    yield Table([(group, *cells) for group, cells in rows.items()][:_MOST_ROWS], ("", *names), numeric=True)


def left_out(malformed: Malformed) -> str:
    if all(place.line for place, _ in malformed.listed):
        return counted(malformed.count, "row")
    return "1 file" if malformed.count == 1 else f"{malformed.count:,} files or rows"


def malformed_blocks(malformed: Malformed) -> Iterator[Block]:
    first = f", of which the first {_MOST_ROWS}" * (malformed.count > _MOST_ROWS)
    yield Heading(f"{left_out(malformed)} could not be read{first}", "warning", "left out")
    yield Table([(str(place), reason) for place, reason in malformed.listed[:_MOST_ROWS]])

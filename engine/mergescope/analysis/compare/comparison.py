"""The result of `compare`, as data, as a report and as figures."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple

from mergescope.analysis import vocabulary
from mergescope.analysis.compare.alignment import Alignment
from mergescope.analysis.compare.fairness import Parity
from mergescope.analysis.compare.overlap import Overlap, overlap
from mergescope.analysis.compare.passages import CAVEAT, PassageCost, passage_costs
from mergescope.analysis.compare.prices import cost
from mergescope.analysis.compare.statistics import DEFAULT_CONTEXT, Statistics, Usage
from mergescope.analysis.compare.views import groups, languages, text, totals, usage, vocabularies
from mergescope.analysis.compare.views.wording import table_blocks
from mergescope.corpus.wording import left_out_blocks
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report import Report
from mergescope.report.blocks import Block, Heading, Table
from mergescope.report.figures import Figure, HeatMap
from mergescope.report.figures.document import html_document
from mergescope.report.json import plain
from mergescope.report.latex import latex
from mergescope.report.prose import listed

_LISTED_TOKENS = 20


class _Section(NamedTuple):
    blocks: Iterable[Block]  # The first is its heading.
    figures: Mapping[str, Callable[[], Figure]]  # By name. They are made only when they are asked for.

    def illustrated(self) -> list[Block | Figure]:
        """The heading, the figures, and those of the other blocks that no figure says already."""
        blocks = list(self.blocks)
        figures = [make() for make in self.figures.values()]
        drawn: list[Block] = [figure.caption for figure in figures]
        drawn += [Heading(figure.title) for figure in figures]
        drawn += [figure.table() for figure in figures if isinstance(figure, HeatMap)]
        heading = [block for block in blocks[:1] if block not in drawn]
        return [*heading, *figures, *(block for block in blocks[1:] if block not in drawn)]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Report):
    """A report covers the text and the corpus or, if there is neither, the passages and the vocabularies."""

    tokenizers: dict[str, Tokenizer]
    alignment: Alignment | None = None
    statistics: Statistics | None = None
    context: int = DEFAULT_CONTEXT
    parity: Parity | None = None  # Set if a baseline was given.
    prices: Mapping[str, float] = field(default_factory=dict)  # For a million tokens, by the tokenizer's name.

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(self.tokenizers)}>"

    @cached_property
    def passages(self) -> list[PassageCost]:
        """What each sample passage costs each tokenizer."""
        return passage_costs(self.tokenizers)

    @cached_property
    def overlap(self) -> Overlap:
        """What the vocabularies share."""
        return overlap(self.tokenizers)

    def blocks(self) -> Iterator[Block]:
        for section in self._sections():
            yield from section.blocks

    def figures(self) -> dict[str, Figure]:
        """Every chart and heat map of the report, by name. Each has `svg()`, and draws itself in a notebook."""
        return {name: make() for section in self._sections() for name, make in section.figures.items()}

    def latex(self) -> str:
        """The report's tables and sentences, to paste into a paper."""
        return latex(self.blocks())

    def html(self) -> str:
        """The report with its figures, as one page that opens offline."""
        parts: list[Block | Figure] = []
        for section in self._sections():
            parts += section.illustrated()
        if self.statistics:
            parts += totals.meaning_blocks(self.statistics, self.context, self.prices)
        parts += _origin_blocks(self.tokenizers)
        return html_document(f"Comparing {listed(self.tokenizers, 8)}", parts)

    def to_dict(self) -> dict[str, Any]:
        records: list[dict[str, Any]] = [
            {"name": name, "runtime": tokenizer.spec.about.runtime, "vocab_size": tokenizer.vocab_size}
            for name, tokenizer in self.tokenizers.items()
        ]
        result: dict[str, Any] = {"tokenizers": records}
        if self.alignment:
            _add_text(result, self.alignment)
        if self.statistics:
            _add_corpus(result, self.statistics, self.context)
        if self.parity:
            _add_parity(result, self.parity)
        if not self.alignment and not self.statistics:
            _add_samples(result, self.passages, self.overlap)
        for record in [*records, *result.get("groups", ())]:
            if record["name"] in self.prices and record["tokens"] is not None:
                record["cost"] = cost(record["tokens"], self.prices[record["name"]])
        return plain(result)

    def _sections(self) -> Iterator[_Section]:
        if self.alignment:
            blocks = text.text_blocks(self.tokenizers, self.alignment, self.prices)
            yield _Section(blocks, {"aligned": partial(text.aligned_figure, self.alignment)})
        if self.statistics:
            yield from self._corpus_sections(self.statistics)
        if not self.alignment and not self.statistics:
            yield from self._sample_sections()

    def _corpus_sections(self, statistics: Statistics) -> Iterator[_Section]:
        charts: dict[str, Callable[[], Figure]] = {
            "tokens": partial(totals.tokens_figure, statistics),
            "lengths": partial(totals.lengths_figure, statistics, self.context),
            "frequencies": partial(usage.frequencies_figure, statistics),
        }
        yield _Section(table_blocks(totals.totals_figure(statistics, self.context, self.prices)), charts)
        if self.parity:
            premiums = partial(groups.premiums_figure, statistics, self.parity)
            yield _Section(groups.parity_blocks(statistics, self.parity), {"premiums": premiums})
        if any(statistics.groups):
            by_group = groups.groups_figure(statistics)
            yield _Section(table_blocks(by_group), {"groups": lambda: by_group})
        if len(self.tokenizers) > 1 and statistics.word_gaps(most=1):
            yield _Section(usage.word_blocks(statistics), {"words": partial(usage.words_figure, statistics)})
        yield _Section(left_out_blocks(statistics.malformed), {})

    def _sample_sections(self) -> Iterator[_Section]:
        names = list(self.tokenizers)
        heat_maps = {
            "languages": partial(languages.passages_figure, names, self.passages),
            "bytes-per-token": partial(languages.passages_figure, names, self.passages, relative=False),
        }
        yield _Section(languages.passage_blocks(names, self.passages), heat_maps)
        shared = partial(vocabularies.overlap_figure, names, self.overlap)
        yield _Section(vocabularies.overlap_blocks(names, self.overlap), {"overlap": shared})
        scripts = vocabularies.scripts_figure(names, self.overlap)
        yield _Section(table_blocks(scripts), {"scripts": lambda: scripts})


def _origin_blocks(tokenizers: Mapping[str, Tokenizer]) -> Iterator[Block]:
    from importlib.metadata import version  # Slow to import, and seldom needed.

    rows = []
    for name, tokenizer in tokenizers.items():
        about = tokenizer.spec.about
        rows.append((name, ", ".join(about.files), about.scheme, f"{tokenizer.vocab_size:,}", about.runtime))
    yield Heading("The tokenizers")
    yield Table(rows, ("", "Files", "Scheme", "Vocabulary", "With the ids of"))
    yield f"Made by mergescope {version('mergescope')}."


def _add_text(result: dict[str, Any], alignment: Alignment) -> None:
    result["disagreements"] = alignment.disagreements()
    for record in result["tokenizers"]:
        trace = alignment.traces.get(record["name"])
        record["tokens"] = len(trace.ids) if trace else None
        record["ids"] = trace.ids if trace else None
        record["lost_share"] = alignment.lost_shares.get(record["name"])
        record["error"] = alignment.errors.get(record["name"])


def _add_corpus(result: dict[str, Any], statistics: Statistics, context: int) -> None:
    malformed = statistics.malformed
    result["corpus"] = {
        **statistics.size,
        "files": statistics.formats,
        "context": context,
        "conversations": statistics.conversations,
        "unused_columns": sorted(statistics.unused_columns),
    }
    result["malformed"] = {
        "count": malformed.count,
        "rows": [{**place._asdict(), "reason": reason} for place, reason in malformed.listed],
    }
    result["groups"] = statistics.by_group()
    result["differences"] = [statistics.difference(a, b) for a, b in combinations(range(len(statistics.usages)), 2)]
    for record, figures, used in zip(result["tokenizers"], statistics.summary(context), statistics.usages, strict=True):
        record |= figures
        record["commonest"] = _commonest(used)
        record["round_trip_failed_at"] = used.round_trip_failed_at


def _commonest(used: Usage) -> list[dict[str, Any]]:
    spellings = vocabulary.shown(used.tokenizer.spec.vocabulary)
    ids = used.commonest()[:_LISTED_TOKENS].tolist()
    return [{"id": token, "token": spellings[token], "count": int(used.counts[token])} for token in ids]


def _add_parity(result: dict[str, Any], parity: Parity) -> None:
    result["baseline"] = parity.baseline
    result["aligned"] = not parity.misaligned
    result["alignment_note"] = groups.alignment_note(parity)
    for record in result["tokenizers"]:
        record["gini"] = parity.gini[record["name"]]
    for record in result["groups"]:
        record["premium"] = parity.premiums[record["name"]].get(record["group"])


def _add_samples(result: dict[str, Any], costs: list[PassageCost], shared: Overlap) -> None:
    result["passages"] = costs
    result["passages_note"] = CAVEAT
    for position, record in enumerate(result["tokenizers"]):
        record["shared_tokens"] = shared.shared[position]
        record["unique_tokens"] = len(shared.unique[position])
        record["scripts"] = {script: counts[position] for script, counts in shared.scripts.items()}

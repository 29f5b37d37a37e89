"""The result of `compare`, as data and as a report."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mergescope.analysis import vocabulary
from mergescope.analysis.compare import tables
from mergescope.analysis.compare.alignment import Alignment
from mergescope.analysis.compare.overlap import Overlap, overlap
from mergescope.analysis.compare.passages import CAVEAT, Cost, passage_costs
from mergescope.analysis.compare.statistics import Statistics, Usage
from mergescope.analysis.inputs import as_text
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report import Report
from mergescope.report.blocks import Block

_LISTED = 20


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Report):
    """A report covers the text and the corpus or, if there is neither, the passages and the vocabularies."""

    tokenizers: dict[str, Tokenizer]
    alignment: Alignment | None
    statistics: Statistics | None
    context: int

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(self.tokenizers)}>"

    @cached_property
    def passages(self) -> list[Cost]:
        return passage_costs(self.tokenizers)

    @cached_property
    def overlap(self) -> Overlap:
        return overlap(self.tokenizers)

    def blocks(self) -> Iterator[Block]:
        if self.alignment:
            yield from tables.text_blocks(self.tokenizers, self.alignment)
        if self.statistics:
            yield from tables.corpus_blocks(self.statistics, self.context)
        if not self.alignment and not self.statistics:
            yield from tables.passage_blocks(self.tokenizers, self.passages)
            yield from tables.vocabulary_blocks(self.tokenizers, self.overlap)

    def to_dict(self) -> dict[str, Any]:
        records: list[dict[str, Any]] = [
            {"name": name, "runtime": tokenizer.spec.about.runtime, "vocab_size": tokenizer.vocab_size}
            for name, tokenizer in self.tokenizers.items()
        ]
        result: dict[str, Any] = {"tokenizers": records}
        if self.alignment:
            result["disagreements"] = self.alignment.disagreements().tolist()
            for record in records:
                trace = self.alignment.traces.get(record["name"])
                record |= {"tokens": trace and len(trace.ids), "ids": trace and trace.ids.tolist()}
                record["error"] = self.alignment.errors.get(record["name"])
        if self.statistics:
            result |= _corpus_data(self.statistics, self.context)
            for record, figures, usage in zip(
                records, self.statistics.summary(self.context), self.statistics.usages, strict=True
            ):
                record |= figures | _usage_data(usage)
        if not self.alignment and not self.statistics:
            result |= {"passages": [cost._asdict() for cost in self.passages], "passages_note": CAVEAT}
            for index, record in enumerate(records):
                record["shared_tokens"] = self.overlap.shared[index].tolist()
                record["unique_tokens"] = len(self.overlap.unique[index])
                record["scripts"] = {script: counts[index] for script, counts in self.overlap.scripts.items()}
        return result


def _usage_data(usage: Usage) -> dict[str, Any]:
    shown = vocabulary.shown(usage.tokenizer.spec.vocabulary)
    return {
        "commonest": [
            {"id": token, "token": as_text(shown[token]), "count": int(usage.counts[token])}
            for token in usage.commonest()[:_LISTED].tolist()
        ],
        "round_trip_failed_at": [place._asdict() for place in usage.lossy],
    }


def _corpus_data(statistics: Statistics, context: int) -> dict[str, Any]:
    malformed = statistics.malformed
    return {
        "corpus": {**statistics.size, "files": dict(statistics.formats), "context": context},
        "malformed": {
            "count": malformed.count,
            "rows": [{**place._asdict(), "reason": reason} for place, reason in malformed.listed],
        },
        "groups": statistics.by_group(),
    }

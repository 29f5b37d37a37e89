"""Several tokenizers' tokens for one text."""

from collections.abc import Iterator, Mapping

from mergescope.analysis import vocabulary
from mergescope.analysis.compare.alignment import Alignment
from mergescope.analysis.compare.prices import cost
from mergescope.analysis.compare.views.wording import loss_note, marked, money, number, sentences
from mergescope.analysis.inputs import chips_of
from mergescope.display import counted, visible
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.blocks import Block, Heading, Table
from mergescope.report.figures import AlignedTokens, DrawnToken, Segment
from mergescope.report.prose import listed, quoted

TOKENS_IN_A_PART = 800  # In one row. A longer text is drawn a part at a time.

_LISTED_TOKENS = 200
_LISTED_PLACES = 10


def text_blocks(
    tokenizers: Mapping[str, Tokenizer], alignment: Alignment, prices: Mapping[str, float]
) -> Iterator[Block]:
    traces = alignment.traces
    yield Heading(f"On {counted(len(alignment.data), 'byte')} of text")
    rows = []
    for name, trace in traces.items():
        count = marked(number(len(trace.ids)), alignment.lost_shares[name])
        if name in prices:
            count += f", costing {money(cost(len(trace.ids), prices[name]))}"
        rows.append((name, count, chips_of(tokenizers[name], trace.ids[:_LISTED_TOKENS].tolist())))
    shortened = any(len(trace.ids) > _LISTED_TOKENS for trace in traces.values())
    yield Table(rows, ("", "Count", f"The first {_LISTED_TOKENS} tokens" if shortened else "Tokens"))
    if note := loss_note(alignment.lost_shares.values()):
        yield note
    for name, error in alignment.errors.items():
        yield f"{name} is left out. {error}"
    if len(traces) > 1:
        places = alignment.disagreements().tolist()
        texts = [quoted(alignment.data[start:end], 30) for start, end in places[:_LISTED_PLACES]]
        if places:
            yield f"They cut it differently at {listed(texts, _LISTED_PLACES, len(places))}."
        else:
            yield "They all cut it at the same places."


def aligned_figure(alignment: Alignment, part: int = 0) -> AlignedTokens:
    """One of the text's `parts`, with a row for each tokenizer."""
    parts = alignment.parts(TOKENS_IN_A_PART).tolist()
    segments = [_segment(alignment, index) for index in range(parts[part], parts[part + 1])]
    counts = [
        f"{name} {marked(number(len(trace.ids)), alignment.lost_shares[name])}"
        for name, trace in alignment.traces.items()
    ]
    is_cut_short = any(len(row) == 2 * TOKENS_IN_A_PART for segment in segments for row in segment.rows)
    caption = sentences(
        f"This is part {part + 1:,} of {len(parts) - 1:,}." if len(parts) > 2 else "",
        f"Tokens in the whole text: {', '.join(counts)}.",
        "A heavy frame marks where they cut it differently." if alignment.differs.any() else "",
        "Only the start of the longest stretch is drawn." if is_cut_short else "",
        loss_note(alignment.lost_shares.values()),
    )
    return AlignedTokens("Tokens, lined up under the text", list(alignment.traces), segments, caption)


def _segment(alignment: Alignment, index: int) -> Segment:
    differs = bool(alignment.differs[index])
    rows = []
    for row, (name, trace) in enumerate(alignment.traces.items()):
        first, stop = alignment.firsts[name][index : index + 2]
        ids = trace.ids[first:stop][: 2 * TOKENS_IN_A_PART].tolist()
        spellings = vocabulary.shown(trace.spec.vocabulary)
        rows.append([DrawnToken(visible(spellings[token]), token, row if differs else None) for token in ids])
    start, end = alignment.cuts[index : index + 2]
    return Segment(visible(alignment.data[start:end]), rows, differs)

"""How much of a corpus two tokenizers encode differently."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from mergescope.analysis.diagnose.search import disagreement
from mergescope.analysis.inputs import as_text
from mergescope.corpus import Corpus
from mergescope.output import StrPath
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.progress import Progress

CorpusSource = Corpus | StrPath | BinaryIO | Sequence[StrPath | BinaryIO]

_EXAMPLES = 20


@dataclass(frozen=True)
class Lines:
    lines: int
    affected: int
    share: float
    affected_in_text: int  # Without counting BOS and EOS.
    examples: tuple[str, ...]  # The shortest affected lines.
    left_out: tuple[str, ...]  # The first of the rows that could not be read.
    left_out_count: int


def affected_lines(a: Tokenizer, b: Tokenizer, source: CorpusSource, progress: Progress | None) -> Lines:
    """Count the lines of a corpus, or the rows of a table, to which A and B give different ids."""
    corpus = source if isinstance(source, Corpus) else Corpus(source, lines=True)
    differs = disagreement(a, b)
    total = in_text = 0
    examples: list[bytes] = []
    for block in corpus.blocks():
        found = [block.texts[i] for i in np.flatnonzero(differs(block.texts))]
        total += len(block.texts)
        in_text += len(found)
        examples = sorted(dict.fromkeys([*examples, *found]), key=len)[:_EXAMPLES]
        if progress:
            progress(corpus.position, corpus.size)
    same_ends = (a.spec.wrap.before, a.spec.wrap.after) == (b.spec.wrap.before, b.spec.wrap.after)
    affected = in_text if same_ends else total
    return Lines(
        total,
        affected,
        affected / max(total, 1),
        in_text,
        tuple(as_text(line[:2000]) for line in examples),
        tuple(map(str, corpus.malformed.listed[:5])),
        corpus.malformed.count,
    )

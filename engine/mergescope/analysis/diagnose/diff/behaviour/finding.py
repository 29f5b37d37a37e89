"""The result of comparing one kind of behaviour."""

from dataclasses import dataclass, field
from typing import Literal

from mergescope.report.blocks import Block

Verdict = Literal["same", "differs", "unknown"]
Topic = Literal["chat", "stop", "decode", "batch"]


@dataclass(frozen=True)
class Behaviour:
    topic: Topic
    verdict: Verdict  # "unknown" includes a format that cannot hold the thing, which is not a difference.
    reason: str  # A clause about A and B.
    evidence: tuple[Block, ...] = field(default=(), repr=False)

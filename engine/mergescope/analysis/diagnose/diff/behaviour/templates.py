"""Whether two models get the same prompt for a conversation."""

from dataclasses import replace

from mergescope.analysis.chat.difference import diff_templates
from mergescope.analysis.diagnose.diff.behaviour.finding import Behaviour
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.blocks import Table

_REASONS = {
    "template": "the chat templates write different prompts",
    "encoding": "the same chat prompt gets different ids",
}


def compare_chat(a: Tokenizer, b: Tokenizer) -> Behaviour:
    found = diff_templates(_named(a, "A"), _named(b, "B"))
    reason = _REASONS.get(found.cause or "") or _as_clause(found.summary)
    tables = tuple(block for block in found.blocks() if isinstance(block, Table))
    return Behaviour("chat", found.verdict, reason, tables)


def _named(tokenizer: Tokenizer, name: str) -> Tokenizer:
    """The rest of the report speaks of A and B, and two files often have the same name."""
    return tokenizer.replace(about=replace(tokenizer.spec.about, name=name))


def _as_clause(sentence: str) -> str:
    clause = sentence[0].lower() + sentence[1:].removesuffix(".")
    return clause.replace("`A`", "A").replace("`B`", "B")

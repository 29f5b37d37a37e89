"""Whether two models get the same prompt for a conversation."""

import codecs
from dataclasses import replace

from mergescope.analysis.chat.difference import diff_templates
from mergescope.analysis.diagnose.check.faults.chat.dialect import stops_llama_server
from mergescope.analysis.diagnose.diff.behaviour.finding import Behaviour
from mergescope.formats.stored import stored_json
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.blocks import Table

_REASONS = {
    "template": "the chat templates write different prompts",
    "encoding": "the same chat prompt gets different ids",
}


def compare_chat(a: Tokenizer, b: Tokenizer) -> Behaviour:
    found = diff_templates(_named(a, "A"), _named(b, "B"))
    if found.verdict == "same" and (reason := _beyond_rendering(a, b)):
        return Behaviour("chat", "differs", reason)
    reason = _REASONS.get(found.cause or "") or _as_clause(found.summary)
    tables = tuple(block for block in found.blocks() if isinstance(block, Table))
    return Behaviour("chat", found.verdict, reason, tables)


def _beyond_rendering(a: Tokenizer, b: Tokenizer) -> str | None:
    """Why two templates that render alike here give other prompts in their own programs."""
    sides = {"A": a, "B": b}
    marked = [name for name, each in sides.items() if _has_byte_order_mark(each)]
    if len(marked) == 1:
        return f"{marked[0]}'s chat_template.jinja starts with a byte order mark, which ends up in every prompt"
    if a.spec.about.chat_templates == b.spec.about.chat_templates:
        return None
    failing = [name for name, each in sides.items() if stops_llama_server(each)]
    if len(failing) == 1:
        return f"llama-server's build 9222 does not start with {failing[0]}'s chat template, as `check` explains"
    return None


def _has_byte_order_mark(tokenizer: Tokenizer) -> bool:
    file = stored_json(tokenizer.spec).files.get("chat_template.jinja")
    return file is not None and file.read(0, len(codecs.BOM_UTF8)) == codecs.BOM_UTF8


def _named(tokenizer: Tokenizer, name: str) -> Tokenizer:
    """The rest of the report speaks of A and B, and two files often have the same name."""
    return tokenizer.replace(about=replace(tokenizer.spec.about, name=name))


def _as_clause(sentence: str) -> str:
    clause = sentence[0].lower() + sentence[1:].removesuffix(".")
    return clause.replace("`A`", "A").replace("`B`", "B")

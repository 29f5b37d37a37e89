"""Whether two models get the same prompt for a conversation."""

import codecs
from dataclasses import replace

from mergescope.analysis.chat.difference import ChatDifference, diff_templates
from mergescope.analysis.diagnose.check.faults.chat.dialect import stops_llama_server
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.diagnose.diff.behaviour.finding import Behaviour
from mergescope.analysis.inputs import name_of
from mergescope.formats.stored import stored_gguf, stored_json
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.blocks import Table

_REASONS = {
    "template": "the chat templates write different prompts",
    "encoding": "the same chat prompt gets different ids",
}
_INFILLING_PARTS = {"fim_pre": "prefix", "fim_suf": "suffix", "fim_mid": "middle"}


def compare_chat(a: Tokenizer, b: Tokenizer) -> Behaviour:
    found = diff_templates(_named(a, "A"), _named(b, "B"))
    if found.verdict == "same" and (reason := _beyond_rendering(a, b) or _other_infilling(a, b)):
        return Behaviour("chat", "differs", reason)
    if found.verdict == "same" and (in_processors := _in_processors(Subject(a), Subject(b))):
        return in_processors
    reason = _REASONS.get(found.cause or "") or _as_clause(found.summary)
    return Behaviour("chat", found.verdict, reason, _tables(found))


def _tables(found: ChatDifference) -> tuple[Table, ...]:
    return tuple(block for block in found.blocks() if isinstance(block, Table))


def _in_processors(a: Subject, b: Subject) -> Behaviour | None:
    """A model that sees gets its prompts from its processor, which never reads tokenizer_config.json's template."""
    in_a = _processor_template(a)
    in_b = _processor_template(b)
    if in_a == in_b or not (a.json.tokenizer_config and b.json.tokenizer_config):
        return None
    if in_a is None or in_b is None:
        both_see = all("vision_config" in each.json.config for each in (a, b))
        # A tokenizer saves chat_template.jinja too, so that file does not show that there is a processor.
        has_processor = any(each.processor_template or each.template_in_processor_config for each in (a, b))
        reason = f"only {'B' if in_a is None else 'A'} has a chat template in a file that a processor reads"
        return Behaviour("chat", "differs", reason) if both_see and has_processor else None
    if (in_a, in_b) == (a.template, b.template):
        return None  # These have been compared.
    found = diff_templates(_named(a.with_template(in_a).tokenizer, "A"), _named(b.with_template(in_b).tokenizer, "B"))
    if found.verdict != "differs":
        return None
    return Behaviour("chat", "differs", "their processors' templates write different prompts", _tables(found))


def _processor_template(subject: Subject) -> str | None:
    in_jinja_file = subject.template if "chat_template.jinja" in subject.json.files else None
    return subject.template_in_processor_config or subject.processor_template or in_jinja_file


def _other_infilling(a: Tokenizer, b: Tokenizer) -> str | None:
    """llama.cpp writes the prompt for filling in the middle of a text from these roles."""
    if not (stored_gguf(a.spec) and stored_gguf(b.spec)):
        return None
    for role, part in _INFILLING_PARTS.items():
        ids = [each.spec.roles.get(role) for each in (a, b)]
        if ids[0] != ids[1]:
            first, second = ("no token" if i is None else name_of(each, i) for each, i in zip((a, b), ids, strict=True))
            return f"a prompt for infilling marks its {part} with {first} in A, and with {second} in B"
    return None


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

"""Jinja that transformers runs and that other programs do not."""

import re
from collections.abc import Iterator

from mergescope.analysis.diagnose.check.findings import MOST_LISTED, Finding
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.escapes import QUOTED_STRING
from mergescope.report.prose import listed, quoted

_TAG = re.compile(r"\{\{.*?(?:\}\}|\Z)|\{%.*?(?:%\}|\Z)", re.DOTALL)
_STRING = re.compile(QUOTED_STRING, re.DOTALL)
_METHODS = "format|r?find|index|count|join|splitlines|r?partition|remove(?:pre|suf)fix|is(?:digit|alpha|space)|zfill"
_FILTERS = (
    "attr|batch|center|count|d|e|escape|filesizeformat|forceescape|format|groupby|max|min|pprint|random|round|"
    "striptags|sum|truncate|unique|urlencode|urlize|wordcount|wordwrap|xmlattr"
)


# Build 9222 of llama.cpp raised an error on each of these, as soon as a request reached it.
_NOT_IN_LLAMA_CPP = (
    (r"\b[A-Za-z_]\w*\.\d+\b", "an index after a dot"),
    (rf"\.(?:{_METHODS})(?=\()", "Python's method"),
    (rf"\|\s*(?:{_FILTERS})\b", "the filter"),
)
_NOT_IN_LM_STUDIO = re.compile(r"\| ?safe\b|\bis (?:not )?sequence\b|\[::-1\]")


def unportable_jinja(subject: Subject) -> Iterator[Finding]:
    code = _STRING.sub("''", " ".join(_TAG.findall(subject.template)))
    found = {
        match[0].lstrip("| \n"): what for pattern, what in _NOT_IN_LLAMA_CPP for match in re.finditer(pattern, code)
    }
    if found:
        yield Finding(
            "template-dialect",
            "note",
            "The chat template uses Jinja that some builds of llama.cpp lack",
            f"It has {listed(f'{what} {quoted(text)}' for text, what in found.items())}. transformers runs that, but "
            "llama.cpp has a Jinja engine of its own, and its build 9222 fails on any request that reaches such a "
            "part. Later builds have added some.",
            "Update llama.cpp, or write those parts in plainer Jinja.",
            {"constructs": list(found)[:MOST_LISTED]},
            is_common=not subject.gguf,
        )
    lacked = list(dict.fromkeys(" ".join(match.split()) for match in _NOT_IN_LM_STUDIO.findall(code)))
    if subject.gguf and lacked:
        yield Finding(
            "template-dialect",
            "note",
            f"The chat template uses {listed(f'`{each}`' for each in lacked)}, which LM Studio has lacked",
            "Older releases of its Jinja engine fail on that, as with `Unknown StringValue filter` or a syntax error.",
            "Update the program, or write those parts in plainer Jinja.",
            {"constructs": lacked},
        )
    extensions = ["`{% generation %}`"] if subject.chat_template.facts.has_generation_tags else []
    if "strftime_now(" in code and "strftime_now is" not in code:
        extensions.append("`strftime_now`")
    if extensions and (subject.gguf or "`strftime_now`" in extensions):
        yield Finding(
            "template-dialect",
            "note",
            f"The chat template uses {listed(extensions)}, which plain Jinja lacks",
            "transformers adds that to Jinja. Programs with their own environment, such as older versions of "
            "llama-cpp-python, fail on it.",
            "Update such a program, or give it a template without that.",
            {"constructs": [text.strip("`") for text in extensions]},
            is_common=not subject.gguf,
        )

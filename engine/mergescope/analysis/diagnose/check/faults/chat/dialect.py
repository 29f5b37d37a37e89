"""Jinja that transformers runs and that other programs do not."""

import re
from collections.abc import Iterator

from mergescope.analysis.chat.template import ChatTemplate
from mergescope.analysis.chat.worker.records import Rendered
from mergescope.analysis.diagnose.check.findings import MOST_LISTED, Finding
from mergescope.analysis.diagnose.check.subject import JINJA_COMMENT, Subject
from mergescope.analysis.diagnose.conversation import request_of
from mergescope.analysis.escapes import QUOTED_STRING
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, quoted

_INSIDE = rf"(?>{QUOTED_STRING}|.)*?"  # A string may hold `}}` without ending its tag.
_TAG = re.compile(rf"\{{\{{{_INSIDE}(?:\}}\}}|\Z)|\{{%{_INSIDE}(?:%\}}|\Z)", re.DOTALL)
_STRING = re.compile(QUOTED_STRING, re.DOTALL)
_METHODS = (
    "format|r?find|index|count|join|splitlines|r?partition|remove(?:pre|suf)fix|zfill|casefold|swapcase|[lr]just|"
    "center|expandtabs|encode|copy|cycle|changed|is(?:digit|alpha|space|upper|lower|alnum|numeric)"
)
_FILTERS = (
    "attr|batch|center|count|d|e|escape|filesizeformat|forceescape|format|groupby|max|min|pprint|random|round|"
    "striptags|sum|truncate|unique|urlencode|urlize|wordcount|wordwrap|xmlattr"
)
_MAY_SKIP = re.compile(r"\b(?:and|or|elif)\b|[\w)\]']\s+if\b")  # Such a tag may not evaluate all of itself.
_SHOWN = 30
_REACHED = "⁂"  # Put before a tag, to see whether a prompt passes through it.

# Build 9222 of llama.cpp cannot parse a template with one of these.
_UNPARSED = (
    (r"//|(?:(?<=[(,])|(?<=, ))\*\*", "the operator"),
    (r"\{%\+|\+%\}", "the mark"),
    (r"(?:(?<=\{%)|(?<=\{%-))\s*(?:raw|with|block|autoescape)\b", "the statement"),
    (r"\bsameas (?:true|false|none)\b", "a test without brackets,"),
)
# It raises an error on each of these, as soon as a request reaches it.
_UNKNOWN = (
    (r"\b[A-Za-z_]\w*\.\d+\b", "an index after a dot"),
    (rf"\.(?:{_METHODS})(?=\()", "the method"),
    (rf"\|\s*(?:{_FILTERS})\b", "the filter"),
    (r"\|\s*map(?=\(\s*'')", "a filter's name in"),
    (r"(?<![\w.])(?:dict|cycler|joiner)(?=\()", "the function"),
    (r"\*\*", "the operator"),
    (r"sort_keys ?= ?[Tt]rue", "the argument"),
    (r"(?<='') ?%(?!\})", "a text that is formatted with"),
    (r"(?:(?<=\{%)|(?<=\{%-))\s*call\b", "the statement"),
)
_STRING_METHOD = re.compile(r"\.([lr]?strip|startswith|endswith|r?split|replace|title|capitalize|lower|upper)\(")
_NOT_IN_LM_STUDIO = re.compile(r"\| ?safe\b|\bis (?:not )?sequence\b|\[::-1\]")


def unportable_jinja(subject: Subject) -> Iterator[Finding]:
    code = _STRING.sub("''", " ".join(_TAG.findall(JINJA_COMMENT.sub("", subject.template))))
    yield from _lacking_in_llama_cpp(subject, code)
    yield from _needs_tools_defined(subject)
    yield from _last_newline(subject)
    yield from _string_methods(code)
    yield from _json_arguments(code)
    lacked = list(dict.fromkeys(" ".join(match.split()) for match in _NOT_IN_LM_STUDIO.findall(code)))
    if subject.gguf and lacked:
        yield Finding(
            "template-dialect",
            "note",
            f"The chat template uses {listed(f'`{each}`' for each in lacked)}, which LM Studio has lacked",
            "Older releases of its Jinja engine fail on that, with an unknown filter or test, or a syntax error.",
            "Update the program, or write those parts in plainer Jinja.",
            {"constructs": lacked},
        )
    extensions = ["`{% generation %}`"] if subject.chat_template.facts.has_generation_tags else []
    if "strftime_now(" in code and "strftime_now is" not in code:
        extensions.append("`strftime_now`")
    if extensions:
        yield Finding(
            "template-dialect",
            "note",
            f"The chat template uses {listed(extensions)}, which plain Jinja lacks",
            "transformers adds that to Jinja. Programs with their own environment, such as older versions of "
            "llama-cpp-python and transformers.js, fail on it.",
            "Update such a program, or give it a template without that.",
            {"constructs": [text.strip("`") for text in extensions]},
            is_common=not subject.gguf,
        )


def stops_llama_server(tokenizer: Tokenizer) -> bool:
    """Return whether this is a GGUF with a template, which transformers renders, on which that server fails."""
    subject = Subject(tokenizer)
    return bool(subject.gguf) and any(finding.severity == "warning" for finding in unportable_jinja(subject))


def _lacking_in_llama_cpp(subject: Subject, code: str) -> Iterator[Finding]:
    """`code` is the template's tags, with their strings emptied."""
    unparsed = _constructs_in(code, _UNPARSED)
    found = unparsed | _constructs_in(code, _UNKNOWN)
    if not found:
        return
    stops_server = bool(unparsed) or _is_in_every_chat(subject)
    outcome = "llama-server does not start" if stops_server else "a request fails if it reaches such a part"
    yield Finding(
        "template-dialect",
        "warning" if stops_server and subject.gguf else "note",
        "The chat template uses Jinja that some builds of llama.cpp lack",
        f"It has {listed(f'{what} {quoted(text)}' for text, what in found.items())}. transformers runs that, but "
        f"llama.cpp has a Jinja engine of its own. In its build 9222, {outcome}. Later builds have added some.",
        "Update llama.cpp, or write those parts in plainer Jinja.",
        {"constructs": list(found)[:MOST_LISTED]},
        is_common=not subject.gguf,
    )


def _constructs_in(code: str, kinds: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """Each text that llama.cpp lacks, with what it is."""
    found = {}
    for pattern, what in kinds:
        for match in re.finditer(pattern, code):
            found[match[0].lstrip("| \n")] = what
    return found


def _is_in_every_chat(subject: Subject) -> bool:
    """Whether a plain conversation, which llama-server renders as it starts, surely reaches such a part."""

    def marked(tag: re.Match[str]) -> str:
        code = _STRING.sub("''", tag[0])
        return _REACHED + tag[0] if _constructs_in(code, _UNKNOWN) and not _MAY_SKIP.search(code) else tag[0]

    source = _TAG.sub(marked, JINJA_COMMENT.sub("", subject.template))
    return any(_REACHED in prompt.text for prompt in _plain_prompts(subject, source))


def _needs_tools_defined(subject: Subject) -> Iterator[Finding]:
    """For a request without tools, transformers sets `tools` to none, and llama.cpp does not set it at all."""
    if not subject.gguf or subject.conversations.prompt is None or "tools" not in subject.template:
        return
    with_none = _plain_prompts(subject, subject.template)
    undefined = _plain_prompts(subject, "{% set tools = no_such_variable %}" + subject.template)
    if any(changed.error and not usual.error for usual, changed in zip(with_none, undefined, strict=False)):
        yield Finding(
            "template-dialect",
            "warning",
            "The chat template fails if `tools` is not defined",
            "transformers always defines it. llama.cpp does so only for a request with tools, and in its build 9222, "
            "llama-server does not start.",
            "Test `tools` with `{% if tools %}`, and not with `is not none`.",
            {"constructs": ["tools"]},
        )


def _string_methods(code: str) -> Iterator[Finding]:
    if methods := list(dict.fromkeys(_STRING_METHOD.findall(code))):
        yield Finding(
            "template-dialect",
            "note",
            f"The chat template calls Python's string methods: {listed(map(quoted, methods), len(methods))}",
            "They are no part of Jinja itself. minijinja has them only with `pycompat`, and other engines that are "
            "not written in Python may lack some. Such an engine fails with an unknown method.",
            "Update the program, or use filters, such as `trim` for `strip`.",
            {"constructs": methods},
            is_common=True,
        )


def _json_arguments(code: str) -> Iterator[Finding]:
    if re.search(r"tojson\([^()]*ensure_ascii", code):
        yield Finding(
            "template-dialect",
            "note",
            "The chat template gives `tojson` the argument `ensure_ascii`",
            "Only transformers' own `tojson` is sure to take it. Plain Jinja and some other engines fail, though only "
            "on a request that reaches that part, such as one with tools.",
            "Take the argument out if it is false, which is transformers' default.",
            {"constructs": ["ensure_ascii"]},
            is_common=True,
        )


def _last_newline(subject: Subject) -> Iterator[Finding]:
    """A newline after a tag comes from saving the file. One after plain text is meant for the prompt."""
    if re.search(r"[^\s}]\n\Z", subject.template):
        yield Finding(
            "template-dialect",
            "note",
            "Jinja drops the newline at the end of the chat template",
            f"The template ends with {quoted(subject.template[-_SHOWN:])}, and the prompt lacks that last newline.",
            "If the model needs it, write it as `{{ '\\n' }}`.",
            {"constructs": ["last newline"]},
        )


def _plain_prompts(subject: Subject, source: str) -> list[Rendered]:
    """What a template writes for a question, alone and after a system message. Empty if it cannot be rendered."""
    requests = [request_of(turns, subject.conversations.style) for turns in ("Q", "SQ")]
    try:
        return ChatTemplate(subject.tokenizer, source).render(requests)
    except MergescopeError:
        return []

"""Faults between a chat template and its vocabulary, found by rendering it."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from mergescope.analysis.chat import token_variables
from mergescope.analysis.chat.sandbox import render
from mergescope.analysis.diagnose.check.findings import BY_FIX, MOST_LISTED, Finding
from mergescope.analysis.diagnose.check.stopping import ANSWER, NEXT_QUESTION, stop_token
from mergescope.analysis.inputs import as_text, chips_of, ids_of, name_of
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.blocks import Chips
from mergescope.report.prose import listed, quoted
from mergescope.spec import Kind

_BARRED = re.compile(r"<[|｜][^\s<>|｜'\"{}]{1,60}[|｜]>")  # Never ordinary text.
_MARKER = re.compile(r"<[^\s<>'\"{}]{1,60}>|\[/?[A-Za-z_]{3,30}\]")
_COMMENT = re.compile(r"\{#.*?(?:#\}|\Z)", re.DOTALL)
_MOST_MARKERS = 500

_SYSTEM = {"role": "system", "content": "Be brief."}
_USER, _ASSISTANT = {"role": "user", "content": "Hello"}, {"role": "assistant", "content": ANSWER}
_CONVERSATIONS = (
    ([_USER, _ASSISTANT], False),
    ([_USER, _ASSISTANT, {"role": "user", "content": NEXT_QUESTION}], True),
    ([_SYSTEM, _USER], True),
)


def template_faults(tokenizer: Tokenizer) -> Iterator[Finding]:
    templates = tokenizer.spec.about.chat_templates
    if not (template := templates.get("default") or next(iter(templates.values()), "")):
        return
    tokens = token_variables(tokenizer)
    try:
        results = render(template, [{**tokens, "messages": m, "add_generation_prompt": p} for m, p in _CONVERSATIONS])
    except MergescopeError as error:
        cause, _, repair = str(error).rpartition(". ")
        yield Finding("template-invalid", "warning", "The chat template is broken", f"{cause}.", repair, {})
        results = []
    texts = [result.text for result in results]
    written = _markers(texts)
    # The source also has the markers of tools, images and other branches that these conversations do not take.
    markers = _markers([*texts, *(_COMMENT.sub("", source) for source in templates.values())])
    ids = {marker: token_id for marker in markers if (token_id := tokenizer.token_to_id(marker)) is not None}
    yield from _split_markers(tokenizer, ids)
    yield from _missing_markers(tokenizer, [marker for marker in written if marker not in ids], markers)
    if texts:
        yield from stop_token(tokenizer, texts[0], texts[1], ids)
        yield from _double_bos(tokenizer, texts[1] or texts[2])


def _markers(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(marker for text in texts for marker in _MARKER.findall(text)))[:_MOST_MARKERS]


def _split_markers(tokenizer: Tokenizer, markers: dict[str, int]) -> Iterator[Finding]:
    spec = tokenizer.spec
    added = {token.text for token in spec.special.tokens}
    broken = {}
    for marker, token_id in markers.items():
        if spec.vocabulary.kinds[token_id] in (Kind.NORMAL, Kind.UNUSED) and marker.encode() not in added:
            pieces = ids_of(tokenizer, f"\n{marker}")
            if token_id not in pieces if pieces is not None else _BARRED.fullmatch(marker):
                broken[marker] = ids_of(tokenizer, marker) or []
    if not broken:
        return
    in_gguf = spec.about.format == "gguf"
    yield Finding(
        "marker-split",
        "error",
        "A template marker falls into pieces",
        f"The template writes {listed(name_of(tokenizer, markers[marker]) for marker in broken)}, which the file does "
        "not mark as special. Such a marker is encoded as ordinary text, so the model never sees the token that it "
        "was trained on, and answers with garbage.",
        f"Give it the type `control`. {BY_FIX}" if in_gguf else "List it under `added_tokens`.",
        {"markers": [{"text": text, "id": markers[text], "pieces": pieces} for text, pieces in broken.items()]},
        tuple((f"{quoted(text)} becomes", chips_of(tokenizer, ids)) for text, ids in list(broken.items())[:5] if ids),
    )


def _missing_markers(tokenizer: Tokenizer, absent: list[str], all_markers: list[str]) -> Iterator[Finding]:
    if not absent:
        return
    added = [as_text(token.text) for token in tokenizer.spec.special.tokens]
    folded = {_folded(text): text for text in added}
    has_markers = len(absent) < len(all_markers)
    missing = {}
    for marker in absent[:MOST_LISTED]:
        if any(marker in text for text in added) or len(ids_of(tokenizer, marker) or ()) == 1:
            continue
        # `[INST]` and `<think>` are often meant as plain text. A lone `<start_of_turn>` is not.
        lone = marker[0] == "<" and "_" in marker and "/" not in marker and f"</{marker[1:]}" not in all_markers
        if _BARRED.fullmatch(marker) or _folded(marker) in folded or (lone and has_markers):
            missing[marker] = [folded[key] for key in get_close_matches(_folded(marker), folded, 1, 0.85)]
    if not missing:
        return
    shown: list[tuple[str, str | Chips]] = []
    for marker, near in list(missing.items())[:5]:
        if pieces := ids_of(tokenizer, marker):
            shown.append((f"{quoted(marker)} becomes", chips_of(tokenizer, pieces)))
        shown += [("Nearest token", quoted(other) + _code_points(marker, other)) for other in near]
    yield Finding(
        "marker-missing",
        "warning",
        "A template marker is not in the vocabulary",
        f"The template writes {listed(map(quoted, missing))}, and no token has that text. Unless the model was trained "
        "on the pieces, it cannot tell the turns apart and talks to itself.",
        "Use the template that was made for this vocabulary, or correct the marker's spelling.",
        {"markers": [{"text": marker, "near": near} for marker, near in missing.items()]},
        tuple(shown),
    )


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("▁", "_")


def _code_points(marker: str, token: str) -> str:
    pairs = dict.fromkeys(pair for pair in zip(token, marker, strict=False) if pair[0] != pair[1])
    if len(marker) != len(token) or len(pairs) > 3:
        return ""
    return ", which has " + listed(f"{quoted(a)} U+{ord(a):04X} for {quoted(b)} U+{ord(b):04X}" for a, b in pairs)


def _double_bos(tokenizer: Tokenizer, prompt: str) -> Iterator[Finding]:
    before = tokenizer.spec.wrap.before
    if not before or (ids := (ids_of(tokenizer, prompt[:2000], add_special=True) or [])[:6])[1:2] != [before[0]]:
        return
    yield Finding(
        "double-bos",
        "note",
        "The template and the encoder both add BOS",
        f"A rendered conversation starts with {name_of(tokenizer, before[0])}, and `add_special` puts another before. "
        "Two of them lower a model's scores. Many healthy files are like this, and chat programs usually allow for it.",
        "If you render the template yourself, encode the result without adding special tokens.",
        {"ids": ids, "added_by": ["encoder", "template"]},
        (("First ids", chips_of(tokenizer, ids, range(2))), ("Added by", "the encoder, then the template")),
    )

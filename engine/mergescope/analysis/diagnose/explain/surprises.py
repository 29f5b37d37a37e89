"""What the tokenizer itself does to a text that people take for a bug. Right ids are often asked about for this."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from itertools import islice, pairwise

import numpy as np

from mergescope.analysis.chat.cautions.images import foreign_placeholders
from mergescope.analysis.diagnose.check.faults.files.lengths import last_position
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.diagnose.explain.pairs import typed_separator
from mergescope.analysis.diagnose.mistakes.evidence import character_names
from mergescope.analysis.diagnose.mistakes.normalizing import rewriting_steps, step_name
from mergescope.analysis.diagnose.mistakes.variant import as_data
from mergescope.analysis.diagnose.probes import valid_texts
from mergescope.analysis.diagnose.search import disagreement, passing
from mergescope.analysis.inputs import as_text, ids_of, name_of
from mergescope.formats.spelling import METASPACE
from mergescope.pipeline.settings import has_dummy_space
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Cause, Trace
from mergescope.report.json import SURROGATE
from mergescope.report.prose import listed, parting, quoted
from mergescope.spec import AddedToken, CharsMap, Kind, LongestMatch, Lookup, Prepend, Spec, Step

_MOST_CHARACTERS = 500
_SHOWN = 30
_LEAST_LIKENESS = 0.85
_SPECIAL_LOOKING = re.compile(r"<[|｜][^\s<>]{1,40}[|｜]>|<\w+_\w+>|</?s>|\[/?[A-Z_]{3,20}\]|\[unused\d+\]")
_TAG_IN_CAPITALS = re.compile("<[A-Z]{3,12}>")
_ENCODED_SURROGATE = re.compile(rb"\xed[\xa0-\xbf][\x80-\xbf]")
_PLAIN_MARKERS = ("[INST]", "[/INST]")  # Llama 2 and the first Mistral were trained with these as ordinary text.
# Programs search for the ids of a marker such as `### Response:`, and force those of some JSON into a reply.
_MARKER_STARTS = (b"#", b"[", b"<", b"{", b'"')


def surprises(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    """Clauses about the text of a trace, the one that matters most first."""
    text = as_text(trace.data)
    yield from damage(tokenizer, trace)
    yield from _beyond_the_positions(tokenizer, trace)
    yield from typed_separator(tokenizer, trace.ids[trace.causes != Cause.WRAP].tolist())
    yield from _normalizing(tokenizer, _without_raw_added_tokens(tokenizer, text, trace))
    yield from _mapped_by_grapheme(tokenizer, text)
    yield from _decomposed_characters(tokenizer, text)
    yield from islice(_spaces_beside_added_tokens(tokenizer, trace), 1)
    yield from _typed_space_mark(tokenizer, text)
    yield from _lost_whitespace(tokenizer, trace)
    yield from _lone_spaces(tokenizer, trace)
    yield from _cut_at_marks(trace)
    yield from _split_characters(tokenizer, trace)
    yield from _twin_token(tokenizer, trace)


def damage(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    """The surprises that keep part of the text from the model."""
    yield from _invalid_text(trace)
    yield from _unmatched_special_tokens(tokenizer, trace)
    yield from islice(_unmerged_markers(tokenizer, trace), 1)
    yield from _beyond_the_embedding(tokenizer, trace)
    yield from _lost_text(tokenizer, trace)
    yield from _punctuation_as_pad(tokenizer, trace)
    yield from foreign_placeholders(tokenizer, as_text(trace.data))
    yield from islice(_absent_markers(tokenizer, as_text(trace.data)), 1)
    yield from islice(_swallowed_newlines(tokenizer, trace), 1)


def _invalid_text(trace: Trace) -> Iterator[str]:
    if surrogate := _ENCODED_SURROGATE.search(trace.data):
        code = ord(surrogate[0].decode(errors="surrogatepass"))
        yield f"the text has the lone surrogate U+{code:04X}, which most programs refuse or replace with U+FFFD"
    elif stray := SURROGATE.search(as_text(trace.data)):
        yield f"the text is not valid UTF-8 at {quoted(as_data(stray[0]))}, as when it is cut inside a character"


def _unmerged_markers(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    """Code Llama's `▁<SUF>` is built by merging, so only after a space, and if no earlier merge takes its `>`."""
    typed = Counter(_TAG_IN_CAPITALS.findall(as_text(trace.data)))
    for marker, count in typed.items():
        token_id = tokenizer.token_to_id(METASPACE + marker)
        if token_id is not None and (trace.ids == token_id).sum() < count and tokenizer.token_to_id(marker) is None:
            yield f"the text beside {quoted(marker)} keeps it from becoming {name_of(tokenizer, token_id)}"


def _unmatched_special_tokens(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    spec = tokenizer.spec
    matched = trace.ids[trace.causes == Cause.ADDED_TOKEN].tolist()
    rest = b" ".join(piece.data for piece in trace.fragments if piece.added_token is None)
    for token in spec.special.tokens:
        if token.text in rest and trace.data.count(token.text) > matched.count(token.id):
            reason = _why_unmatched(spec, token, trace)
            yield f"the tokenizer splits {name_of(tokenizer, token.id)} here as ordinary text{reason}"
    looked_for = {token.id for token in spec.special.tokens}
    for token_id in np.flatnonzero(spec.vocabulary.kinds == Kind.CONTROL).tolist():
        content = spec.vocabulary.contents[token_id]
        if token_id not in looked_for and content and content in rest:
            name = name_of(tokenizer, token_id)
            yield f"{spec.about.runtime} never looks for {name} in a text, and splits it as ordinary text"


def _beyond_the_positions(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    limit = last_position(Subject(tokenizer))
    if limit is not None and len(trace.ids) > limit:
        yield f"there are {len(trace.ids):,}, and the model crashes on more than {limit:,}, so truncate the text"


def _beyond_the_embedding(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    rows = tokenizer.spec.about.embedding_rows
    if rows and (beyond := trace.ids[trace.ids >= rows].tolist()):
        yield f"the model has only {rows:,} embedding rows, so it crashes on {name_of(tokenizer, beyond[0])}"


def _typed_space_mark(tokenizer: Tokenizer, text: str) -> Iterator[str]:
    with_spaces = text.replace(METASPACE, " ")
    if with_spaces != text and ids_of(tokenizer, as_data(with_spaces)) == ids_of(tokenizer, as_data(text)):
        yield "the vocabulary writes a space as `▁`, so a `▁` in the text is read as a space"


def _punctuation_as_pad(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    pad = tokenizer.spec.roles.get("pad")
    if pad is not None and pad in trace.ids[trace.causes == Cause.ADDED_TOKEN] and len(tokenizer.id_to_token(pad)) == 1:
        yield f"the config makes {name_of(tokenizer, pad)} PAD, so it is cut out of a text as a special token"


def _swallowed_newlines(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    matched = set(trace.ids[trace.causes == Cause.ADDED_TOKEN].tolist())
    for token in tokenizer.spec.special.tokens:
        if token.rstrip and token.id in matched and token.text + b"\n" in trace.data:
            yield f"{name_of(tokenizer, token.id)} swallows the newline after it (`rstrip`)"


def _absent_markers(tokenizer: Tokenizer, text: str) -> Iterator[str]:
    for marker in dict.fromkeys(_SPECIAL_LOOKING.findall(text)):
        if len(ids_of(tokenizer, as_data(marker)) or []) < 2:
            continue
        token_id = tokenizer.token_to_id(marker)
        if token_id is None and marker in _PLAIN_MARKERS:
            continue
        if token_id is None:
            hint = _similar_marker(tokenizer, marker)
            yield f"{quoted(marker)} is no token of this vocabulary{hint}, and is split as ordinary text"
        elif tokenizer.spec.vocabulary.kinds[token_id] == Kind.NORMAL:
            yield f"{name_of(tokenizer, token_id)} is not marked as an added token, and so is split as ordinary text"


def _similar_marker(tokenizer: Tokenizer, marker: str) -> str:
    """An aside that names the added token which may have been meant. `<|User|>` is a slip for `<｜User｜>`."""

    def letters(text: str) -> str:
        return "".join(filter(str.isalnum, text.casefold()))

    by_letters = {letters(as_text(token.text)): token.id for token in tokenizer.spec.special.tokens}
    similar = get_close_matches(letters(marker), by_letters, 1, _LEAST_LIKENESS)
    return f" (the nearest is {name_of(tokenizer, by_letters[similar[0]])})" if similar else ""


def _why_unmatched(spec: Spec, token: AddedToken, trace: Trace) -> str:
    if spec.about.format == "clip" and any(chunk.find(b"<|") > 0 for chunk in trace.chunks.texts):
        return ", since CLIP's pattern puts its `<|` in one chunk with the punctuation before it"
    if token.single_word:
        return ", since its `single_word` flag keeps it from matching beside a letter"
    if token.normalized and any(isinstance(step, Prepend) for step in spec.normalize):
        return ", since its `normalized` flag makes it depend on what stands before it"
    return ""


def _lost_text(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    for start, end in trace.byte_offsets[trace.causes == Cause.UNKNOWN][:1].tolist():
        yield f"the tokenizer cannot spell {quoted(trace.data[start:end], _SHOWN)}, and gives the unknown token for it"
    for start, end in trace.dropped.reshape(-1, 2)[:1].tolist():
        yield f"the tokenizer has no token for {quoted(trace.data[start:end], _SHOWN)}, and drops it"


def _without_raw_added_tokens(tokenizer: Tokenizer, text: str, trace: Trace) -> str:
    """Added tokens without the `normalized` flag are matched first, so the normalizer never sees them."""
    matched = set(trace.ids[trace.causes == Cause.ADDED_TOKEN].tolist())
    for token in tokenizer.spec.special.tokens:
        if token.id in matched and not token.normalized:
            text = text.replace(as_text(token.text), " ")
    return text


def _normalizing(tokenizer: Tokenizer, text: str) -> Iterator[str]:
    """What each step does to one character of the text. Of two steps that change it, the later is named."""
    characters = [each for each in dict.fromkeys(text) if not each.isspace()][:_MOST_CHARACTERS]
    step_of: dict[str, Step] = {}
    for step in rewriting_steps(tokenizer.spec):
        without = tokenizer.replace(normalize=tuple(each for each in tokenizer.spec.normalize if each is not step))
        for character in passing(characters, [disagreement(tokenizer, without)])[:1]:
            step_of[character] = step
    changes = []
    for character, step in step_of.items():
        normalized = as_text(b"".join(tokenizer.trace(as_data(character)).normalized.texts)).strip(f" {METASPACE}")
        if not normalized and _reads_as_a_space(tokenizer, character):
            changes.append(f"{quoted(character)} into a space")
        elif normalized != character:
            result = quoted(normalized) if normalized else "nothing"
            if unicodedata.normalize("NFD", normalized) == unicodedata.normalize("NFD", character):
                result = character_names(normalized)  # The two look alike.
            changes.append(f"{quoted(character)} into {result} ({step_name(step)})")
    if changes:
        yield f"the tokenizer's own normalizer turns {listed(changes)}"


def _reads_as_a_space(tokenizer: Tokenizer, text: str) -> bool:
    return ids_of(tokenizer, as_data(f"a{text}a")) == ids_of(tokenizer, "a a") != ids_of(tokenizer, "aa")


def _mapped_by_grapheme(tokenizer: Tokenizer, text: str) -> Iterator[str]:
    steps = tokenizer.spec.normalize
    longest = tuple(replace(step, match="longest") if isinstance(step, CharsMap) else step for step in steps)
    if longest != steps and ids_of(tokenizer.replace(normalize=longest), text) != ids_of(tokenizer, text):
        yield "SentencePiece itself gives others, since `tokenizers` applies its character map by grapheme"


def _decomposed_characters(tokenizer: Tokenizer, text: str) -> Iterator[str]:
    composed = unicodedata.normalize("NFC", text)
    if composed != text and ids_of(tokenizer, as_data(composed)) != ids_of(tokenizer, as_data(text)):
        character = quoted(composed[parting(text, composed)[1].start])
        yield f"{character} is decomposed here, and the tokenizer gives its composed form (NFC) other ids"


def _spaces_beside_added_tokens(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    """Compares the whitespace on each side of an added token in the text with what the tokens there spell."""
    tokens = {token.id: token for token in tokenizer.spec.special.tokens}
    is_body = trace.causes != Cause.WRAP
    ids = trace.ids[is_body].tolist()
    is_added = (trace.causes[is_body] == Cause.ADDED_TOKEN).tolist()
    # WordPiece and word lists keep no whitespace, and decode a space before every word.
    keeps_spaces = not isinstance(tokenizer.spec.model, LongestMatch | Lookup)
    for place, (start, end) in enumerate(trace.byte_offsets[is_body].tolist()):
        if not is_added[place] or (token := tokens.get(ids[place])) is None:
            continue
        name = name_of(tokenizer, token.id)
        at = trace.data.find(token.text, start, end)
        if at < 0 or token.text.isspace():
            continue
        typed_before = trace.data[max(at - 1, 0) : at]
        typed_after = trace.data[at + len(token.text) :][:1]
        spelled_after = b"".join(map(tokenizer.token_bytes, ids[place + 1 : place + 2]))[:1]
        if token.text.isalnum() and (typed_before.isalpha() or typed_after.isalpha()):
            yield f"the added token {name} is matched inside a word, and the rest is encoded as a word of its own"
        if token.lstrip and typed_before.isspace():
            yield f"{name} swallows the whitespace before it (`lstrip`)"
        elif keeps_spaces and typed_before == b" " and not _spells_space_before(tokenizer, ids, place):
            yield f"the tokenizer throws away the space before {name}, so decoding cannot bring it back"
        if token.rstrip and typed_after.isspace():
            if typed_after != b"\n":  # That is named as damage.
                yield f"{name} swallows the whitespace after it (`rstrip`)"
        elif keeps_spaces and typed_after.isspace() and spelled_after and not spelled_after.isspace():
            yield f"the tokenizer throws away the whitespace after {name}, so decoding cannot bring it back"
        elif keeps_spaces and has_dummy_space(tokenizer.spec) and spelled_after == b" " and typed_after not in b" ":
            yield f"the tokenizer puts a dummy space after {name}"


def _spells_space_before(tokenizer: Tokenizer, ids: list[int], place: int) -> bool:
    previous = tokenizer.token_bytes(ids[place - 1]) if place else b" "
    return previous.endswith(b" ") or tokenizer.token_bytes(ids[place]).startswith(b" ")


def _twin_token(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    """Someone who asks about one word may expect the id that `token_to_id` gives for it."""
    word = as_text(trace.data)
    twin = tokenizer.token_to_id(word) if word.isalnum() else None
    marks_words = has_dummy_space(tokenizer.spec) or bool(getattr(tokenizer.spec.model, "final_suffix", b""))
    if marks_words and twin is not None and twin not in trace.ids:
        yield (
            f"the token {name_of(tokenizer, twin)} is not among them, since it stands only for a part of a word. The "
            f"tokenizer {'puts a dummy space before a text' if has_dummy_space(tokenizer.spec) else 'marks its end'}"
        )


def _lone_spaces(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    body = trace.ids[trace.causes != Cause.WRAP].tolist()
    if len(body) < 2:
        return
    spelled = b"".join(map(tokenizer.token_bytes, body[:2]))
    typed_spaces = len(trace.data) - len(trace.data.lstrip(b" "))
    if has_dummy_space(tokenizer.spec) and typed_spaces == 1 and spelled.startswith(b"  "):
        yield "the text starts with a space, and the tokenizer puts its dummy space before that, which makes two"
    elif has_dummy_space(tokenizer.spec) and not typed_spaces and tokenizer.token_bytes(body[0]) == b" ":
        yield f"the first, {name_of(tokenizer, body[0])}, is the dummy space that the tokenizer puts before a text"
    elif has_dummy_space(tokenizer.spec) and spelled.startswith(b" ") and _is_a_changing_marker(tokenizer, trace.data):
        first = name_of(tokenizer, body[0])
        yield f"the first, {first}, holds the dummy space, so the same text gets other ids after a newline"
    keeps_last_space = trace.data.endswith(b" ") and ids_of(tokenizer, trace.data.rstrip(b" ")) != body
    if keeps_last_space and tokenizer.token_bytes(body[-1]) == b" ":
        yield f"the space at the end has no word to join, and so is a token of its own, {name_of(tokenizer, body[-1])}"


def _is_a_changing_marker(tokenizer: Tokenizer, data: bytes) -> bool:
    if data[:1] not in _MARKER_STARTS:
        return False
    alone = ids_of(tokenizer, data) or []
    return (ids_of(tokenizer, b"a\n" + data) or alone)[-len(alone) :] != alone


def _cut_at_marks(trace: Trace) -> Iterator[str]:
    """In scripts such as Devanagari and Thai, most words hold combining marks."""
    for before, chunk in pairwise(map(as_text, trace.chunks.texts)):
        if before[-1:].isalpha() and chunk and unicodedata.category(chunk[0]) in ("Mn", "Mc"):
            yield f"the split counts no combining mark as a letter, and so cuts a word before {quoted(chunk[0])}"
            return


def _split_characters(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    if not valid_texts([trace.data]):
        return
    for place, token_id in enumerate(trace.ids.tolist()):
        if not valid_texts([tokenizer.token_bytes(token_id)]) and not tokenizer.token_bytes(token_id).isascii():
            start, end = trace.offsets[place].tolist()
            character = as_text(trace.data)[start:end][-1:]
            if character.isascii():
                continue  # These are the bytes of `▁`, and of no character of the text.
            yield f"the bytes of {quoted(character)} are spread over several tokens, which decode rightly only together"
            return


def _lost_whitespace(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    text = as_text(trace.data)
    if ids_of(tokenizer, as_data(" ".join(text.split())), add_special=True) != trace.ids.tolist():
        return
    # An added token's flags lose whitespace too, so each is tried again beside a plain letter.
    clauses = []
    padded = text[: len(text) - len(text.lstrip())] + "a" + text[len(text.rstrip()) :]
    if text != text.strip() and ids_of(tokenizer, padded) == ids_of(tokenizer, "a"):
        clauses.append("trims the text")
    runs = set(re.findall(r"\s+", text.strip())) - {" "}
    if runs and all(_reads_as_a_space(tokenizer, run) for run in runs):
        clauses.append("turns each run of whitespace into one space")
    if clauses:
        yield f"the tokenizer itself {listed(clauses)}"

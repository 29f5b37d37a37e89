"""What to add to "Right": a program can follow the files exactly, and its user still have a problem."""

from collections.abc import Iterator
from itertools import islice, pairwise
from weakref import WeakKeyDictionary

from mergescope.analysis.diagnose.check.examination import Aspect, faults_in
from mergescope.analysis.diagnose.conversation import markers_in
from mergescope.analysis.diagnose.mistakes.evidence import token_names
from mergescope.analysis.inputs import as_text, name_of
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Cause, Trace
from mergescope.report.prose import quoted
from mergescope.spec import Bpe, Kind, LongestMatch

RARE_CHARACTERS = (
    "SentencePiece gives the rarest characters no token, unless it is trained with `character_coverage=1.0`, or with "
    "`byte_fallback`. A newline is in no line of its corpus, and so needs that fallback or `user_defined_symbols`."
)

_INFILLING_ENDS = ("<|endoftext|>", "<|fim_pad|>", "<|file_sep|>", "<file_sep>", "<|file_separator|>")
_FEW_IDS = 30
_SHORTEST_WORD = 3

# The page asks again for each text that is typed.
_known_faults: WeakKeyDictionary[Tokenizer, dict[Aspect, str]] = WeakKeyDictionary()


def fault_in_the_files(tokenizer: Tokenizer, aspect: Aspect) -> str:
    """A sentence, after a space, that names what `check` finds wrong with encoding or decoding. Empty if nothing."""
    if tokenizer.spec.about.overrides.keys() - {"runtime"}:
        return ""  # What looks like a fault may be the user's own switch.
    known = _known_faults.setdefault(tokenizer, {})
    if aspect not in known:
        titles = [finding.title for finding in faults_in(tokenizer, aspect)]
        known[aspect] = f" The files themselves are faulty, as `check` explains: {titles[0]}." if titles else ""
    return known[aspect]


def notes_on_right_ids(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    spec = tokenizer.spec
    ids = trace.ids.tolist()
    template = spec.about.chat_templates.get("default", "")
    added = {as_text(token.text): token.id for token in spec.special.tokens if token.id != spec.roles.get("bos")}
    markers = [added[marker] for marker in markers_in([template]) if marker in added]
    is_no_chat = set(markers).isdisjoint(ids)
    is_infilling = is_no_chat and any("fim_middle" in text and token_id in ids for text, token_id in added.items())
    if is_infilling and (stops := [added[text] for text in _INFILLING_ENDS if text in added]):
        yield f"This is a prompt for infilling. Besides EOS, let it stop at {token_names(tokenizer, stops)}."
    if markers and is_no_chat and not is_infilling:
        yield (
            f"The text has none of the chat template's markers, such as {name_of(tokenizer, markers[0])}. If this is a "
            "chat model, it will not answer as it should, or stop, unless its prompt is written with the template."
        )
    yield from islice(_spellings_of_one_word(tokenizer, ids), 1)
    yield from islice(_parted_spaces(tokenizer, trace), 1)
    if spec.about.format == "sentencepiece" and Cause.UNKNOWN in trace.causes:
        yield RARE_CHARACTERS
    if isinstance(spec.model, Bpe) and spec.model.unit == "byte" and spec.about.format != "tiktoken":
        ordinary = [token_id for token_id in ids if spec.vocabulary.kinds[token_id] == Kind.NORMAL]
        for token_id in [token_id for token_id in ordinary if not tokenizer.token_bytes(token_id).isascii()][:1]:
            spelling = quoted(tokenizer.id_to_token(token_id))
            yield f"The file spells each byte as one letter, so lists of tokens show id {token_id} as {spelling}."
    if spec.wrap.before and spec.wrap.after:
        ends = token_names(tokenizer, (*spec.wrap.before, *spec.wrap.after))
        yield f"The tokenizer puts {ends} around every text. To count a text's own tokens, add no special tokens."
    elif spec.wrap.after:
        yield (
            f"The tokenizer puts {token_names(tokenizer, spec.wrap.after)} after every text. Encode one that the model "
            "is to go on with, such as the start of a sentence, without special tokens."
        )
    if isinstance(spec.model, LongestMatch):
        return
    bos = spec.roles.get("bos")
    eos = spec.roles.get("eos")
    if bos is not None and bos not in ids and "bos_token" in template and "bos" not in spec.about.overrides:
        yield f"Only the chat template adds {name_of(tokenizer, bos)}, so a plain prompt like this one has no BOS."
    if spec.wrap.before and not spec.wrap.after:
        yield (
            f"The tokenizer puts {token_names(tokenizer, spec.wrap.before)} before every text. Encode one that is to "
            "follow another, such as an answer, without special tokens."
        )
    if eos is not None and eos not in ids and is_no_chat:  # A chat's turns have their own ends.
        yield f"No EOS is added, which suits a prompt. A text for training must end with {name_of(tokenizer, eos)}."


def _spellings_of_one_word(tokenizer: Tokenizer, ids: list[int]) -> Iterator[str]:
    """In a long text, nobody is asking about one word."""
    first_ids: dict[bytes, int] = {}
    for token_id in dict.fromkeys(ids if len(ids) <= _FEW_IDS else ()):
        word = tokenizer.token_bytes(token_id).strip().lower()
        first = first_ids.setdefault(word, token_id)
        if first != token_id and len(word) >= _SHORTEST_WORD and word.isalpha():
            names = token_names(tokenizer, [first, token_id])
            yield f"{names} are two tokens, since a word's case and the space before it are part of its token."


def _parted_spaces(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    if len(trace.ids) > _FEW_IDS or b"  " not in trace.data:
        return
    # Without `by_word`, the chunks are those that the split itself makes.
    for first, second in pairwise(tokenizer.trace(trace.data, by_word=False).tokens):
        spaces, word = (tokenizer.token_bytes(token.id) for token in (first, second))
        if first.chunk != second.chunk and set(spaces) == set(b" ") and word.startswith(b" ") and word.strip():
            yield f"The split gives the last of several spaces to {quoted(word)}, and no token crosses that cut."

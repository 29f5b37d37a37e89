"""Mistakes in finding added tokens in the text."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mergescope.analysis.diagnose.mistakes.variant import (
    Change,
    Mistake,
    MistakeKind,
    Variant,
    as_data,
    editing_ids,
    editing_text,
    setting,
    setting_spec,
)
from mergescope.analysis.inputs import as_text
from mergescope.report.prose import quoted
from mergescope.spec import AddedToken, Kind, Spec

AS_TEXT = MistakeKind(
    "special-as-text",
    "special",
    "Cut every added token out of the text first, special or not, and give it its own id. In llama.cpp, this takes "
    "`parse_special`, and a token type other than normal.",
    "special",
)
PARSED = MistakeKind(
    "special-parsed", "special", "The two differ only on a text that holds the name of such a token.", "special"
)
_ORDER = MistakeKind("added-token-order", "special", "Where several added tokens match, take the longest.", "special")
_OFFSETS = MistakeKind("other-text", "special", "Read each part between added tokens from its own offset.")
_STRIPPING = MistakeKind("strip-flags", "special", "Follow each added token's `lstrip`, `rstrip` and `single_word`.")


def special_mistakes(spec: Spec) -> Iterator[Mistake]:
    tokens = spec.special.tokens
    if tokens:
        yield from _not_loaded(spec)
        yield AS_TEXT("read special tokens as ordinary text", setting(parse_special=False))
        yield from _unmatched(spec)
        yield from _wrong_order(tokens)
        yield from _wrong_flags(tokens)
        if not spec.wrap.after:  # Otherwise the last id is EOS, which has mistakes of its own.
            yield _lost_last_token({token.id for token in tokens})
        clause = "read the text after each added token from the start of the input"
        yield _OFFSETS(clause, editing_text(partial(_parts_from_the_start, tokens)))

    matched = {token.id for token in tokens}
    contents = spec.vocabulary.contents
    markers = np.flatnonzero(np.isin(spec.vocabulary.kinds, (Kind.CONTROL, Kind.UNKNOWN))).tolist()
    if more := [AddedToken(i, contents[i]) for i in markers if i not in matched and contents[i]]:
        special = replace(spec.special, tokens=(*tokens, *more))
        clause = "matched special tokens, which this file's own runtime reads as text"
        yield PARSED(clause, setting_spec(special=special))


def _lost_last_token(added: set[int]) -> Mistake:
    change = editing_ids(lambda ids: ids[:-1] if ids and ids[-1] in added else ids)
    advice = "Keep that token. If its id is 0, look for a test that takes 0 for no token."
    return MistakeKind("eos", "wrap", advice)("left out the special token at the end of the text", change)


def _parts_from_the_start(tokens: tuple[AddedToken, ...], text: str) -> str:
    """`ab<s>c` becomes `ab<s>a`."""
    data = as_data(text)
    present = sorted((token.text for token in tokens if token.text.strip() and token.text in data), key=len)
    if not present:
        return text
    parts = re.split(b"(" + b"|".join(map(re.escape, reversed(present))) + b")", data)
    return as_text(b"".join(part if place % 2 else data[: len(part)] for place, part in enumerate(parts)))


def _not_loaded(spec: Spec) -> Iterator[Mistake]:
    """For a vocabulary that has special tokens of its own, and further ones that a fine-tune put after its last."""
    last_ordinary = int(np.flatnonzero(spec.vocabulary.kinds == Kind.NORMAL).max(initial=0))
    appended = {token.id for token in spec.special.tokens if token.id > last_ordinary}
    are_a_chats = bool(spec.about.chat_templates) or not appended.isdisjoint(spec.roles.values())
    if 0 < len(appended) < len(spec.special.tokens) and not are_a_chats:
        clause = "did not load the tokens that were added after the vocabulary's last"
        advice = "Load the tokenizer that was saved after adding them, with all its files, and not the base model's."
        yield AS_TEXT(clause, without_tokens(appended), advice=advice)


def normalized_flag_mistakes(spec: Spec) -> Iterator[Mistake]:
    """A token with `normalized` is normalized too, so it takes in the dummy space and matches only after a space."""
    if not spec.normalize:
        return
    for normalized, when in (True, "after"), (False, "before"):
        tokens = tuple(token._replace(normalized=normalized) for token in spec.special.tokens)
        if tokens != spec.special.tokens:
            clause = f"looked for added tokens {when} normalizing, as with `normalized` = {str(normalized).lower()}"
            special = replace(spec.special, tokens=tokens, normalize_tokens=True)
            yield _STRIPPING(clause, setting_spec(special=special), advice="Follow each added token's `normalized`.")


def without_tokens(ids: Iterable[int]) -> Change:
    """The change after which these added tokens are not looked for."""
    left_out = set(ids)
    return _editing_tokens(lambda tokens: [token for token in tokens if token.id not in left_out])


def extra_token_mistake(token_id: int, text: str) -> Mistake:
    """llama.cpp does this to some tokens because of their names, such as Qwen's `</s>`."""
    change = with_tokens([AddedToken(token_id, text.encode())])
    return replace(PARSED, group=text)(f"matched the ordinary token {quoted(text)} as a special token", change)


def with_tokens(more: Iterable[AddedToken]) -> Change:
    """The change after which these are looked for too."""
    added = list(more)
    return _editing_tokens(lambda tokens: [*tokens, *added])


def _editing_tokens(edit: Callable[[tuple[AddedToken, ...]], list[AddedToken]]) -> Change:
    def apply(variant: Variant) -> Variant:
        special = variant.tokenizer.spec.special
        return variant.with_spec(special=replace(special, tokens=tuple(edit(special.tokens))))

    return apply


def _unmatched(spec: Spec) -> Iterator[Mistake]:
    tokens = spec.special.tokens
    if ordinary := [token.id for token in tokens if not token.special]:
        yield AS_TEXT("read all added tokens as ordinary text", without_tokens(token.id for token in tokens))
        yield AS_TEXT("matched only the added tokens that are marked special", without_tokens(ordinary))
    without_role = [token.id for token in tokens if token.id not in spec.roles.values()]
    if 0 < len(without_role) < len(tokens):
        yield AS_TEXT("matched only BOS, EOS and the other tokens that have a role", without_tokens(without_role))


def _wrong_order(tokens: tuple[AddedToken, ...]) -> Iterator[Mistake]:
    """A token that another one always beats might as well not be there."""
    ids_by_text = {token.text: token.id for token in tokens}
    has_prefix = []
    has_earlier_prefix = []
    for token in tokens:
        prefixes = [token.text[:end] for end in range(1, len(token.text))]
        prefix_ids = [ids_by_text[prefix] for prefix in prefixes if prefix in ids_by_text]
        if prefix_ids:
            has_prefix.append(token.id)
        if prefix_ids and min(prefix_ids) < token.id:
            has_earlier_prefix.append(token.id)
    if has_prefix:
        yield _ORDER("matched a shorter added token where a longer one starts", without_tokens(has_prefix))
    if has_earlier_prefix and has_earlier_prefix != has_prefix:
        clause = "tried the added tokens in the order of their ids, so that a shorter one matched first"
        yield _ORDER(clause, without_tokens(has_earlier_prefix))


def _wrong_flags(tokens: tuple[AddedToken, ...]) -> Iterator[Mistake]:
    def flagged(lstrip: bool, rstrip: bool) -> Change:
        return _editing_tokens(lambda old: [token._replace(lstrip=lstrip, rstrip=rstrip) for token in old])

    if any(token.lstrip or token.rstrip for token in tokens):
        clause = "kept the whitespace beside an added token that should swallow it (`lstrip` or `rstrip`)"
        yield _STRIPPING(clause, flagged(False, False))
    yield _STRIPPING("dropped the whitespace after an added token", flagged(False, True))
    yield _STRIPPING("dropped the whitespace before an added token", flagged(True, False))
    yield _STRIPPING("dropped the whitespace on both sides of an added token", flagged(True, True))
    if any(token.single_word for token in tokens):
        anywhere = _editing_tokens(lambda old: [token._replace(single_word=False) for token in old])
        yield _STRIPPING("matched an added token inside a word", anywhere)

"""Whether the same ids are shown as the same text, as a reply would be."""

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.conversation import looks_like_marker
from mergescope.analysis.diagnose.diff.behaviour.decoders import compare_decoders
from mergescope.analysis.diagnose.diff.behaviour.finding import Behaviour
from mergescope.analysis.diagnose.diff.stages.added import retyped_on_loading
from mergescope.analysis.diagnose.diff.stages.sides import same_program
from mergescope.analysis.diagnose.diff.vocabularies import equal_at_each_id, same_token_at_each_id
from mergescope.analysis.explore.runtime_decoding import respelled_added_tokens, transformers_tidies
from mergescope.analysis.inputs import as_text, chips_of, ids_of, name_of
from mergescope.analysis.vocabulary import PLACEHOLDER
from mergescope.formats.stored import stored_json
from mergescope.formats.writing import is_byte_level
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.blocks import Table
from mergescope.report.prose import listed, quoted
from mergescope.spec import TRANSFORMERS_VERSIONS, Kind, Spec

_HIDDEN_KINDS = [Kind.CONTROL, Kind.UNKNOWN]
_SHOWN_KINDS = [Kind.NORMAL, Kind.USER_DEFINED, Kind.BYTE]
# These formats store no token types, so they cannot say which tokens a reply hides.
_UNTYPED_FORMATS = ("tokenizer.bin", "tiktoken")


def compare_decoding(a: Tokenizer, b: Tokenizer) -> Behaviour:
    """Only ids that hold the same token in both are compared. The others are a difference of the vocabularies."""
    shared = same_token_at_each_id(a.spec.vocabulary, b.spec.vocabulary)
    if not shared.any():
        return Behaviour("decode", "unknown", "no id holds the same token in both")
    found = _hidden_in_one(a, b, shared) or _other_text(a, b, shared) or _tidied_in_one(a, b) or compare_decoders(a, b)
    found = found or _other_text_by_type(a, b, shared) or _other_rules(a, b)
    if found:
        return found
    scope = "every token" if shared.all() else "every token that has one id in both"
    return Behaviour("decode", "same", f"both show {scope} alike{_about_roles(a, b, shared)}")


def _about_roles(a: Tokenizer, b: Tokenizer, shared: NDArray[np.bool_]) -> str:
    """A clause on the tokens with a role, such as BOS, that only one side hides. They are no part of a reply's text."""
    if a.spec.about.format in _UNTYPED_FORMATS or b.spec.about.format in _UNTYPED_FORMATS:
        return ""
    ids = [i for i in sorted(_with_roles(a.spec) | _with_roles(b.spec)) if i < len(shared) and shared[i]]
    differing = [i for i in ids if len({each.spec.vocabulary.kinds[i] in _HIDDEN_KINDS for each in (a, b)}) > 1]
    return f", but only one takes {listed(name_of(a, i) for i in differing)} for special" if differing else ""


def _hidden_in_one(a: Tokenizer, b: Tokenizer, shared: NDArray[np.bool_]) -> Behaviour | None:
    if a.spec.about.format in _UNTYPED_FORMATS or b.spec.about.format in _UNTYPED_FORMATS:
        return None
    kinds_a, kinds_b = (each.spec.vocabulary.kinds[: len(shared)] for each in (a, b))
    # A reply never holds a token that has a role, such as EOS, and no file decides what llama.cpp retypes by name.
    exempt = _with_roles(a.spec) | _with_roles(b.spec)
    if same_program(a.spec, b.spec):
        # Fine-tuning often makes PAD of a token that is in use.
        pads_of_one = {a.spec.roles.get("pad")} ^ {b.spec.roles.get("pad")}
        exempt -= pads_of_one.difference(a.spec.about.stop_ids, b.spec.about.stop_ids)
    else:
        exempt |= retyped_on_loading(a.spec, _HIDDEN_KINDS) | retyped_on_loading(b.spec, _HIDDEN_KINDS)
    for name, other, hiding, showing in ("B", "A", kinds_b, kinds_a), ("A", "B", kinds_a, kinds_b):
        differing = shared & np.isin(hiding, _HIDDEN_KINDS) & np.isin(showing, _SHOWN_KINDS)
        ids = [token_id for token_id in np.flatnonzero(differing).tolist() if token_id not in exempt]
        if ids:
            names = listed((name_of(a, token_id) for token_id in ids[:3]), 3, len(ids))
            return _differs(a, b, ids[:3], f"{name} leaves {names} out of a reply as special, and {other} does not")
    return None


def _with_roles(spec: Spec) -> set[int]:
    return {*spec.roles.values(), *spec.about.stop_ids}


def _other_text(a: Tokenizer, b: Tokenizer, shared: NDArray[np.bool_]) -> Behaviour | None:
    first = a.spec.vocabulary
    second = b.spec.vocabulary
    kinds = [Kind.NORMAL, Kind.BYTE]
    ordinary = shared & np.isin(first.kinds[: len(shared)], kinds) & np.isin(second.kinds[: len(shared)], kinds)
    for unused, normal in (first, second), (second, first):
        # llama.cpp prints nothing for a token of the type `unused`. That does no harm to a placeholder.
        mute = shared & (unused.kinds[: len(shared)] == Kind.UNUSED) & (normal.kinds[: len(shared)] == Kind.NORMAL)
        for token_id in np.flatnonzero(mute).tolist():
            ordinary[token_id] = not looks_like_marker(as_text(normal.contents[token_id]))
    ordinary[[token_id for token_id in _with_roles(a.spec) | _with_roles(b.spec) if token_id < len(shared)]] = False
    differing = np.flatnonzero(ordinary & ~equal_at_each_id(first.contents, second.contents))
    if len(differing):
        token_id = int(differing[0])
        texts = [quoted(each.token_bytes(token_id)) for each in (a, b)]
        others = f", and {len(differing) - 1:,} more of the tokens differ" if len(differing) > 1 else ""
        return _differs(a, b, [token_id] * 2, f"id {token_id} decodes to {texts[0]} in A and {texts[1]} in B{others}")

    if is_byte_level(a.spec) and is_byte_level(b.spec):
        return None  # A byte-level decoder keeps a dummy space, whatever `Tokenizer.decode` does with it.
    # The tokens agree one by one, so only the start and the end of a text can still differ.
    for text in probes.ORDINARY[:3]:
        ids = ids_of(a, text)
        if ids and max(ids) < len(shared) and shared[ids].all() and a.decode(ids) != b.decode(ids):
            return _differs(a, b, ids, "A and B treat the dummy space differently when they decode")
    return None


def _other_text_by_type(a: Tokenizer, b: Tokenizer, shared: NDArray[np.bool_]) -> Behaviour | None:
    """llama.cpp prints an added token as it is spelled, and tokenizers passes it through the decoder.

    A byte token that is typed `unused` prints nothing.
    """
    kinds = np.stack([each.spec.vocabulary.kinds[: len(shared)] for each in (a, b)])
    are_shown = ~np.isin(kinds, _HIDDEN_KINDS).any(axis=0)
    is_unusual = np.isin(kinds, [Kind.USER_DEFINED, Kind.BYTE]).any(axis=0)
    respelled_a = respelled_added_tokens(a.spec)
    respelled_b = respelled_added_tokens(b.spec)
    for token_id in np.flatnonzero(shared & are_shown & is_unusual).tolist():
        text_a = respelled_a.get(token_id, a.token_bytes(token_id))
        text_b = respelled_b.get(token_id, b.token_bytes(token_id))
        if text_a != text_b and not PLACEHOLDER.fullmatch(a.id_to_token(token_id)):
            shown_a, shown_b = (quoted(text) if text else "nothing" for text in (text_a, text_b))
            return Behaviour("decode", "differs", f"id {token_id} decodes to {shown_a} in A and {shown_b} in B")
    return None


def _other_rules(a: Tokenizer, b: Tokenizer) -> Behaviour | None:
    """A SentencePiece model may say how to rewrite decoded text, and how to print the unknown token."""
    first = a.spec.decoding
    second = b.spec.decoding
    if first.unknown_text != second.unknown_text and None not in (first.unknown_text, second.unknown_text):
        return Behaviour("decode", "differs", "A and B print the unknown token in different ways (`unk_surface`)")
    if first.denormalizer != second.denormalizer:
        return Behaviour("decode", "unknown", "their rules for rewriting decoded text differ, and are not run here")
    return None


def _tidied_in_one(a: Tokenizer, b: Tokenizer) -> Behaviour | None:
    """Programs have defaults of their own for this, so only two files or versions of one program are compared."""
    tidy_a, tidy_b = (_tidies(each.spec) for each in (a, b))
    are_versions = all(each.spec.about.runtime in TRANSFORMERS_VERSIONS for each in (a, b))
    if not (are_versions or same_program(a.spec, b.spec)) or tidy_a == tidy_b:
        return None
    name, other = ("A", "B") if tidy_a > tidy_b else ("B", "A")
    example = "it␣'␣s" if tidy_a and tidy_b else "hello␣!"
    reason = f"{name} removes the space before punctuation when it decodes, as in `{example}`, and {other} does not"
    return Behaviour("decode", "differs", reason)


def _tidies(spec: Spec) -> int:
    """0 if not at all, 1 in each token by itself, as WordPiece's decoder does, and 2 in the whole text."""
    is_asked = stored_json(spec).tokenizer_config.get("clean_up_tokenization_spaces") is True
    in_whole_text = transformers_tidies(spec) if spec.about.runtime in TRANSFORMERS_VERSIONS else is_asked
    return 2 if in_whole_text else int(spec.decoding.clean_spaces)


def _differs(a: Tokenizer, b: Tokenizer, ids: list[int], reason: str) -> Behaviour:
    rows = [(f"{name} shows", quoted(each.decode(ids, skip_special=True))) for name, each in (("A", a), ("B", b))]
    return Behaviour("decode", "differs", reason, (Table([("Tokens", chips_of(a, ids)), *rows]),))

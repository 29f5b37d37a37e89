"""Takes a GGUF's tokenizer keys from a reference. Keys that already behave like the reference's are kept."""

import re
from typing import Any

import numpy as np

from mergescope import limits
from mergescope.analysis.convert import gguf_keys
from mergescope.analysis.diagnose.check.faults.special.turn_end import turn_end
from mergescope.analysis.diagnose.check.stop_ids import stop_ids
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.diagnose.diff.vocabularies import equal_at_each_id
from mergescope.analysis.diagnose.fix.bare_references import is_bare_list
from mergescope.analysis.diagnose.fix.fine_tunes import (
    has_own_ends,
    has_own_template,
    is_tuned_for_chat,
    is_written,
    own_added_tokens,
    own_words,
    takes_role,
)
from mergescope.analysis.diagnose.fix.gguf_draft import GgufDraft
from mergescope.analysis.diagnose.fix.reference import REASON, differing_stages
from mergescope.analysis.diagnose.mistakes.ends import leaves_ends_to_caller
from mergescope.analysis.inputs import as_text
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.gguf.pre import PRE
from mergescope.formats.gguf.tokens import ROLE_KEYS
from mergescope.formats.spelling import with_spaces
from mergescope.formats.stored import require_gguf, stored_gguf, stored_pre
from mergescope.formats.writing import repeated
from mergescope.kernels.tables.index import joined
from mergescope.pipeline.settings import has_dummy_space
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Kind, Spec, Wrap
from mergescope.strings import Strings

_COLUMNS = ("tokens", "token_type", "scores")
_KEYS_OF_ENDS = ("add_bos_token", "add_eos_token", "bos_token_id", "eos_token_id")
_HIDDEN_BY_CONVERTER = re.compile(r"<[|｜]|<(unused|pad>|mask>|2mass>)|\[(@BOS@|PAD\d|UNUSED)")
_ROLE_OF_KEY = {key: role for role, keys in ROLE_KEYS.items() for key in keys}


def copy_to_gguf(draft: GgufDraft, reference: Tokenizer) -> None:
    """Change a draft so that it tokenizes, chats and stops as the reference does."""
    gguf = stored_gguf(reference.spec)
    stored = gguf.header.values if gguf else gguf_keys(reference)
    keys = {name.removeprefix(PREFIX): value for name, value in stored.items() if name.startswith("tokenizer.")}
    if (draft.get("model"), keys["model"]) == ("gemma4", "llama") and not (gguf or has_dummy_space(reference.spec)):
        keys = _as_gemma4(keys, reference)
    if not gguf and not draft.original.refusal:
        keys = _without_needless_changes(draft, reference, keys)
    has_own_chat = has_own_template(draft.original, reference)
    if has_own_chat:  # Whether BOS is added goes with the template.
        own_keys = ("tokenizer.chat_template", "add_bos_token")
        keys = {name: value for name, value in keys.items() if not name.startswith(own_keys)}
    keeps_ends = has_own_ends(draft.original, reference)
    if keeps_ends:
        keys = {name: value for name, value in keys.items() if name not in _KEYS_OF_ENDS}
    kept = own_added_tokens(draft.original, reference) | own_words(draft.original, reference)
    _copy_columns(draft, keys, kept, exactly=bool(gguf))
    for name, value in keys.items():
        if name in _COLUMNS or not _is_writable(value):
            continue
        if name in _ROLE_OF_KEY and value in kept and draft.original.id_to_token(value) != reference.id_to_token(value):
            continue  # The reference means another token by that id.
        if gguf and name in _ROLE_OF_KEY and not takes_role(draft.original, reference, _ROLE_OF_KEY[name]):
            continue
        if gguf or _is_needed(draft, reference, name, value, has_own_chat):
            draft.set(name, value, REASON)
    if gguf and not is_tuned_for_chat(draft.original, reference):
        _remove_stray_stops(draft, reference, kept)
    # An absent flag has a default that depends on the model and on `pre`, so flags are compared by their effect.
    own = draft.tokenizer().spec
    if not has_own_chat and not keeps_ends and not leaves_ends_to_caller(reference.spec):
        _match_ends(draft, own.wrap, reference.spec.wrap)
    _match_splitting(draft, own, reference.spec)


def _without_needless_changes(draft: GgufDraft, reference: Tokenizer, keys: dict[str, Any]) -> dict[str, Any]:
    """Scores, merges and added tokens that are worked out from another format may differ, and have the same effect."""
    stages = differing_stages(reference, draft.original)
    needed = dict(keys)
    if "merge" not in stages and keys["model"] == draft.get("model"):
        needed = {name: value for name, value in keys.items() if name not in ("scores", "merges")}
    if stages <= {"special", "wrap"} and stored_pre(draft.original.spec) not in (None, "default"):
        needed.pop("pre", None)  # It splits as the reference does. Older versions may not know another name.
    if stages <= {"wrap"} and len(keys.get("token_type", ())) == len(draft.types()):
        is_built = (draft.types() == Kind.NORMAL) & (keys["token_type"] == Kind.USER_DEFINED)
        needed["token_type"] = np.where(is_built, Kind.NORMAL, keys["token_type"])
    return needed


def _is_writable(value: Any) -> bool:
    """Whether a value has one of the types that tokenizer keys are written in."""
    return 0 <= value < 1 << 32 if isinstance(value, int) else not isinstance(value, float | list)


def _as_gemma4(keys: dict[str, Any], reference: Tokenizer) -> dict[str, Any]:
    """The keys with merges in place of scores. Scores that are worked out from merges may give other ids."""
    pieces = reference.spec.vocabulary.pieces
    rows = reference.merges()
    rows = rows[(rows < len(pieces)).all(axis=1)]
    merges = joined(pieces.take(rows[:, 0]), repeated(b" ", len(rows)), pieces.take(rows[:, 1]))
    return {name: value for name, value in keys.items() if name != "scores"} | {"model": "gemma4", "merges": merges}


def _copy_columns(draft: GgufDraft, keys: dict[str, Any], kept: set[int], exactly: bool) -> None:
    """Copy tokens, types and scores, but not at the `kept` ids.

    A shorter reference leaves the file's last tokens, and a longer one is cut.
    """
    tokens = keys["tokens"]
    size = max(len(draft.get("tokens")), len(tokens))
    # Tokens without a row could never be used. Padding up to the rows is left to `check`, which knows who needs it.
    size = min(size, draft.original.spec.about.embedding_rows or size, limits.MAX_TOKENS)
    if size != len(draft.get("tokens")):
        draft.resize(size, REASON)
    own = draft.get("tokens")
    types = draft.types()
    count = min(len(own), len(tokens))
    wanted = keys["token_type"][:count] if "token_type" in keys else np.full(count, Kind.NORMAL)
    is_taken = ~np.isin(np.arange(count), list(kept))
    renamed = is_taken & ~equal_at_each_id(own, tokens)
    retyped = is_taken & (wanted != types[:count])
    if not exactly:
        # Formats name their gaps differently, and llama.cpp's converter has its own view of which tokens to hide.
        renamed &= (wanted != Kind.UNUSED) & ~equal_at_each_id(own, with_spaces(tokens))
        is_matched_otherwise = _matched_as(wanted) != _matched_as(types[:count])
        retyped &= renamed | is_matched_otherwise | _wrongly_hidden(own, types[:count], wanted)
    draft.set("tokens", own.replaced(np.flatnonzero(renamed), tokens.take(np.flatnonzero(renamed))), REASON)
    if retyped.any() or (not np.array_equal(types, draft.get("token_type")) and draft.get("token_type") is not None):
        types[:count][retyped] = wanted[retyped]
        draft.set("token_type", types, REASON)
    if "scores" in keys:
        scores = draft.column("scores", 0, np.float32)
        taken = np.flatnonzero(exactly | (wanted == Kind.NORMAL))
        scores[taken] = keys["scores"][taken]
        draft.set("scores", scores, REASON)


def _wrongly_hidden(tokens: Strings, types: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Which tokens would vanish from a reply. The converter hides those like `<|x|>` and `<unused1>` on purpose."""
    hidden = np.isin(types, [Kind.CONTROL, Kind.UNUSED]) & np.isin(wanted, [Kind.NORMAL, Kind.USER_DEFINED])
    for token_id in np.flatnonzero(hidden).tolist():
        hidden[token_id] = not _HIDDEN_BY_CONVERTER.match(as_text(tokens[token_id]))
    return hidden


def _matched_as(types: np.ndarray) -> np.ndarray:
    """How each token is found in a text: 1 as an added token, 2 as a byte, and 0 as ordinary text."""
    is_added = np.isin(types, [Kind.UNKNOWN, Kind.CONTROL, Kind.USER_DEFINED])
    return np.select([is_added, types == Kind.BYTE], [1, 2])


def _is_needed(draft: GgufDraft, reference: Tokenizer, name: str, value: Any, has_own_chat: bool) -> bool:
    """Other formats leave much unsaid, and what they do not say must not overrule the file."""
    own = draft.get(name)
    if name == "pre":
        rules = PRE.get(own) if isinstance(own, str) else None
        if not rules or is_bare_list(reference):
            return not rules
        return (rules.split, rules.whole_chunks) != (PRE[value].split, PRE[value].whole_chunks)
    if name.startswith("normalizer."):
        return not is_bare_list(reference)
    if name in _ROLE_OF_KEY:
        spec = reference.spec
        role = _ROLE_OF_KEY[name]
        if role == "bos" and "bos" not in spec.roles and not spec.wrap.before:
            return False
        if role == "unk" and own is None and is_bare_list(reference):
            return False
        is_further_stop = role in ("eot", "eom") and role not in spec.roles
        if is_further_stop and (_is_mere_stop(draft, reference, value) or _is_stale_stop(reference, value)):
            return False
        is_invalid = type(own) is not int or own >= len(draft.get("tokens"))
        is_added = value in (*spec.wrap.before, *spec.wrap.after) and not has_own_chat
        return is_invalid or is_added or takes_role(draft.original, reference, role)
    return name not in ("add_bos_token", "add_eos_token", "add_space_prefix", "clean_spaces")


def _is_mere_stop(draft: GgufDraft, reference: Tokenizer, token_id: int) -> bool:
    """Whether llama.cpp stops at a token already, and it ends no turn. Such is `<|endoftext|>` in a chat model."""
    return token_id in require_gguf(draft.original.spec).end_of_generation and not is_written(reference, token_id)


def _is_stale_stop(reference: Tokenizer, token_id: int) -> bool:
    """A config that stops at this token in place of the tokenizer's EOS, as Falcon's does, is another model's."""
    configured = stop_ids(reference).get("transformers")
    eos = reference.spec.roles.get("eos")
    if configured is None or eos is None or eos in configured:
        return False
    return token_id < eos and not is_written(reference, token_id)  # A fine-tune puts a token of its own after EOS.


def _remove_stray_stops(draft: GgufDraft, reference: Tokenizer, kept: set[int]) -> None:
    right = {*require_gguf(reference.spec).end_of_generation, *kept}
    for key in (*ROLE_KEYS["eot"], *ROLE_KEYS["eom"]):
        if type(draft.get(key)) is int and draft.get(key) not in right and not _ends_turns(draft, draft.get(key)):
            draft.set(key, None, "The reference does not stop there.")


def _ends_turns(draft: GgufDraft, token_id: int) -> bool:
    end = turn_end(Subject(draft.original))
    return end is not None and token_id == end.terminator


def _match_ends(draft: GgufDraft, own: Wrap, wanted: Wrap) -> None:
    if bool(own.before) != bool(wanted.before):
        draft.set("add_bos_token", bool(wanted.before), REASON)
    if bool(own.after) != bool(wanted.after):
        draft.set("add_eos_token", bool(wanted.after), REASON)


def _match_splitting(draft: GgufDraft, own: Spec, wanted: Spec) -> None:
    if draft.get("model") in ("llama", "t5") and has_dummy_space(own) != has_dummy_space(wanted):
        draft.set("add_space_prefix", has_dummy_space(wanted), REASON)
    if stored_pre(own) not in (None, "default") and stored_pre(wanted) == "default":
        draft.set("pre", "default", REASON)

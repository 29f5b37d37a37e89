"""Taking a GGUF's tokenizer keys from a reference. What already does the same is left as it is."""

from typing import Any

import numpy as np

from mergescope.analysis.convert import gguf_keys
from mergescope.analysis.diagnose.diff.vocabularies import compare_vocabularies, equal_at_each_id
from mergescope.analysis.diagnose.fix.draft import Draft
from mergescope.analysis.diagnose.fix.from_findings import resize
from mergescope.errors import MergescopeError
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.gguf.pre import PRE
from mergescope.formats.spelling import with_spaces
from mergescope.formats.stored import (
    stored_gguf,
    stored_json,
    stored_pre,
)
from mergescope.formats.writing import repeated
from mergescope.kernels.tables.index import joined
from mergescope.pipeline.settings import has_dummy_space
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Kind

_REASON = "As in the reference."
_COLUMNS = ("tokens", "token_type", "scores")
# How each type takes part in encoding: as ordinary text, as an added token, or as a byte.
_PARTS = {Kind.UNKNOWN: 1, Kind.CONTROL: 1, Kind.USER_DEFINED: 1, Kind.BYTE: 2}


def copy_from(draft: Draft, reference: Tokenizer) -> None:
    target = draft.original
    if compare_vocabularies(target.spec.vocabulary, reference.spec.vocabulary).relation == "unrelated":
        raise MergescopeError(
            f"{reference.name} shares under half of its tokens with {target.name}, so copying from it would ruin "
            "the model. Give the tokenizer that the model was trained with."
        )
    if reference.refusal:
        raise MergescopeError(f"The reference cannot be used. {reference.refusal}")
    gguf = stored_gguf(reference.spec)
    stored = gguf.header.values if gguf else gguf_keys(reference)
    keys = {name.removeprefix(PREFIX): value for name, value in stored.items() if name.startswith("tokenizer.")}
    if (draft.get("model"), keys["model"]) == ("gemma4", "llama") and not (gguf or has_dummy_space(reference.spec)):
        keys = _as_gemma4(keys, reference)
    _copy_columns(draft, keys, exactly=bool(gguf))
    for name, value in keys.items():
        if name not in _COLUMNS and _is_writable(value) and (gguf or _is_needed(draft, reference, name, value)):
            draft.set(name, value, _REASON)
    _match_defaults(draft, reference)


def _is_writable(value: Any) -> bool:
    return 0 <= value < 1 << 32 if isinstance(value, int) else not isinstance(value, float | list)


def _as_gemma4(keys: dict[str, Any], reference: Tokenizer) -> dict[str, Any]:
    """That model ranks its merges, which is exact where scores worked out from them may not be."""
    pieces, rows = reference.spec.vocabulary.pieces, reference.merges()
    rows = rows[(rows < len(pieces)).all(axis=1)]
    merges = joined(pieces.take(rows[:, 0]), repeated(b" ", len(rows)), pieces.take(rows[:, 1]))
    return {name: value for name, value in keys.items() if name != "scores"} | {"model": "gemma4", "merges": merges}


def _copy_columns(draft: Draft, keys: dict[str, Any], exactly: bool) -> None:
    """The model's rows fix the size, so a shorter reference leaves the padding, and a longer one is cut."""
    rows, tokens = draft.original.spec.about.embedding_rows, keys["tokens"]
    if len(draft.get("tokens")) != (size := rows or max(len(draft.get("tokens")), len(tokens))):
        resize(draft, size, "llama.cpp wants one token for each row of the embedding." if rows else _REASON)
    own, types = draft.get("tokens"), draft.types()
    count = min(len(own), len(tokens))
    wanted = keys["token_type"][:count] if "token_type" in keys else np.full(count, Kind.NORMAL)
    renamed = ~equal_at_each_id(own, tokens)
    retyped = wanted != types[:count]
    if not exactly:
        # Formats name their gaps differently, and llama.cpp's converter has its own view of which tokens to hide.
        renamed &= (wanted != Kind.UNUSED) & ~equal_at_each_id(own, with_spaces(tokens))
        retyped &= renamed | (_parts(wanted) != _parts(types[:count]))
    draft.set("tokens", own.replaced(np.flatnonzero(renamed), tokens.take(np.flatnonzero(renamed))), _REASON)
    if retyped.any() or (not np.array_equal(types, draft.get("token_type")) and draft.get("token_type") is not None):
        types[:count][retyped] = wanted[retyped]
        draft.set("token_type", types, _REASON)
    if "scores" in keys:
        scores = draft.column("scores", 0, np.float32)
        taken = np.flatnonzero(exactly | (wanted == Kind.NORMAL))
        scores[taken] = keys["scores"][taken]
        draft.set("scores", scores, _REASON)


def _parts(types: np.ndarray) -> np.ndarray:
    return np.select([types == kind for kind in _PARTS], list(_PARTS.values()))


def _is_needed(draft: Draft, reference: Tokenizer, name: str, value: Any) -> bool:
    """Other formats leave much unsaid, and what they do not say must not overrule the file."""
    own = draft.get(name)
    configured = bool(stored_json(reference.spec).tokenizer_config)
    if name == "pre":
        rules, wanted = PRE.get(own) if isinstance(own, str) else None, PRE[value]
        return not rules or (rules.split, rules.whole_chunks) != (wanted.split, wanted.whole_chunks)
    if name.endswith("_token_id"):
        spec = reference.spec
        if name == "bos_token_id" and "bos" not in spec.roles and not spec.wrap.before:
            return False
        in_use = value in (*spec.wrap.before, *spec.wrap.after)
        return configured or in_use or type(own) is not int or own >= len(draft.get("tokens"))
    return name not in ("add_bos_token", "add_eos_token", "add_space_prefix", "clean_spaces")


def _match_defaults(draft: Draft, reference: Tokenizer) -> None:
    """An absent flag has a default that depends on the model and on `pre`, so flags are compared by their effect."""
    own, wanted = draft.tokenizer().spec, reference.spec
    # A bare SentencePiece or tiktoken file does not say whether to add BOS, so the file's own choice stands.
    silent = wanted.about.format in ("sentencepiece", "tiktoken") and not (wanted.wrap.before or wanted.wrap.after)
    ends = draft.original.spec.wrap if silent else wanted.wrap
    if bool(own.wrap.before) != bool(ends.before):
        draft.set("add_bos_token", bool(ends.before), _REASON)
    if bool(own.wrap.after) != bool(ends.after):
        draft.set("add_eos_token", bool(ends.after), _REASON)
    if draft.get("model") in ("llama", "t5") and has_dummy_space(own) != has_dummy_space(wanted):
        draft.set("add_space_prefix", has_dummy_space(wanted), _REASON)
    if stored_pre(own) not in (None, "default") and stored_pre(wanted) == "default":
        draft.set("pre", "default", _REASON)

"""The repairs that a file shows by itself. What it does not show is never guessed."""

from collections.abc import Callable, Iterable

import numpy as np

from mergescope import limits
from mergescope.analysis.diagnose.check import Finding
from mergescope.analysis.diagnose.fix.draft import Draft
from mergescope.formats.gguf.header import ValueType
from mergescope.formats.gguf.keys import PREFIX, Keys
from mergescope.formats.stored import (
    require_gguf,
)
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Kind
from mergescope.strings import Strings

_USUAL_TEXTS = {
    "bos_token_id": (
        "<s>",
        "<bos>",
        "<|begin_of_text|>",
        "<|startoftext|>",
        "<｜begin▁of▁sentence｜>",
        "<|endoftext|>",
    ),
    "eos_token_id": ("</s>", "<eos>", "<|end_of_text|>", "<|endoftext|>", "<｜end▁of▁sentence｜>"),
    "unknown_token_id": ("<unk>", "[UNK]"),
    "padding_token_id": ("<pad>", "[PAD]"),
    "seperator_token_id": ("[SEP]",),
    "mask_token_id": ("<mask>", "[MASK]"),
}
_ARRAYS = {"token_type": np.int32, "scores": np.float32, "precompiled_charsmap": np.uint8}
_FLAGS = ("add_", "clean_", "remove_", "normalizer.")
_PADDING_SCORE = -10_000


def repair(draft: Draft, tokenizer: Tokenizer, findings: Iterable[Finding]) -> None:
    """`tokenizer` is the one in which these were found."""
    for finding in findings:
        if finding.severity != "note" and finding.code in _REPAIRS:
            _REPAIRS[finding.code](draft, tokenizer, finding)


def _pre(draft: Draft, tokenizer: Tokenizer, finding: Finding) -> None:
    if name := finding.evidence["fits"]:
        draft.set("pre", name, "It is the value that fits this vocabulary.")


def _special_id(draft: Draft, tokenizer: Tokenizer, finding: Finding) -> None:
    key = finding.evidence["key"]
    added = {token.text: token.id for token in tokenizer.spec.special.tokens}
    usual = (added.get(text.encode()) for text in _USUAL_TEXTS.get(key.removeprefix(PREFIX), ()))
    token_id = next((each for each in usual if each is not None), None)
    outcome = "llama.cpp ignored it" if token_id is None else "this token has the usual name"
    draft.set(key, token_id, f"The id was beyond the vocabulary, and {outcome}.")


def _stop_token(draft: Draft, tokenizer: Tokenizer, finding: Finding) -> None:
    spec, terminator = tokenizer.spec, finding.evidence["terminator"]
    # Where EOS is also written into the input, changing it would change the ids.
    in_input = spec.wrap.after or any("eos_token" in template for template in spec.about.chat_templates.values())
    old = spec.about.stop_ids[:1]
    draft.set("eot_token_id" if in_input else "eos_token_id", terminator, "The template ends a turn with it.")
    was_marker = old and spec.vocabulary.kinds[old[0]] == Kind.CONTROL and draft.get("eot_token_id") is None
    if was_marker and old[0] not in require_gguf(draft.tokenizer().spec).end_of_generation:
        draft.set("eot_token_id", old[0], "Generation stopped at it before, and still should.")


def _markers(draft: Draft, tokenizer: Tokenizer, finding: Finding) -> None:
    types = draft.types()
    for marker in finding.evidence["markers"]:
        # A control token is hidden from the output, and programs need to see tags such as <think>.
        text = marker["text"]
        twin = text.replace("</", "<") if "/" in text else text.replace("<", "</")
        is_tag = twin != text and text not in ("<s>", "</s>") and tokenizer.token_to_id(twin) is not None
        types[marker["id"]] = Kind.USER_DEFINED if is_tag else Kind.CONTROL
    draft.set("token_type", types, "The template writes it as a marker.")


def _byte_types(draft: Draft, tokenizer: Tokenizer, finding: Finding) -> None:
    if ids := [i for i in finding.evidence["mistyped"] if tokenizer.id_to_token(i).startswith("<0x")]:
        types = draft.types()
        types[ids] = Kind.BYTE
        draft.set("token_type", types, "Otherwise a byte token does not decode to its byte.")


def _clean_spaces(draft: Draft, tokenizer: Tokenizer, finding: Finding) -> None:
    draft.set("clean_spaces", False, "It removes spaces from decoded text.")


def _rows(draft: Draft, tokenizer: Tokenizer, finding: Finding) -> None:
    rows = finding.evidence["rows"]
    if rows and (tokenizer.spec.vocabulary.kinds[rows:] == Kind.UNUSED).all():
        resize(draft, rows, "llama.cpp wants one token for each row of the embedding.")


def resize(draft: Draft, size: int, reason: str) -> None:
    """Cut the vocabulary short, or pad it with unused tokens."""
    if size > limits.MAX_TOKENS:
        return
    tokens, types, scores = draft.get("tokens"), draft.types(), draft.column("scores", 0, np.float32)
    padding = Strings.of(b"[PAD%d]" % i for i in range(len(tokens), size))
    draft.set("tokens", tokens.take(slice(size)) + padding, reason)
    draft.set("token_type", np.pad(types[:size], (0, len(padding)), constant_values=Kind.UNUSED), reason)
    if draft.get("scores") is not None:
        draft.set("scores", np.pad(scores[:size], (0, len(padding)), constant_values=_PADDING_SCORE), reason)


def _key_types(draft: Draft, tokenizer: Tokenizer, finding: Finding) -> None:
    stored = require_gguf(tokenizer.spec)
    header = stored.header
    mistyped = {refusal.key for refusal in stored.refusals}
    keys, reason = Keys(header), "llama.cpp reads it only as this type."
    for key in header.keys:
        name = key.name.removeprefix(PREFIX)
        if key.item_type == ValueType.ARRAY:
            draft.set(key.name, None, "llama.cpp refuses an array of arrays.")
        elif key.name not in mistyped:
            continue
        elif name in _ARRAYS:
            values = key.value.astype(_ARRAYS[name]) if isinstance(key.value, np.ndarray) else None
            draft.set(name, values, reason, even_if_equal=True)
        elif name.endswith("_id") and str(key.value).removesuffix(".0").isdecimal() and float(key.value) < 1 << 32:
            draft.set(name, int(float(key.value)), reason, even_if_equal=True)
        elif name.startswith(_FLAGS) and keys.flag(name, True) == keys.flag(name, False):
            draft.set(name, keys.flag(name, True), reason, even_if_equal=True)


_REPAIRS: dict[str, Callable[[Draft, Tokenizer, Finding], None]] = {
    "runtime-refuses": _key_types,
    "id-out-of-range": _special_id,
    "embedding-rows": _rows,
    "pre-tokenizer": _pre,
    "stop-token": _stop_token,
    "marker-split": _markers,
    "byte-coverage": _byte_types,
    "lossy-decode": _clean_spaces,
}

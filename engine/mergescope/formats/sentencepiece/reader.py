"""SentencePiece's .model files: BPE, Unigram and character models."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.formats import spelling
from mergescope.formats.added_tokens import with_added
from mergescope.formats.files import File, check_limit, damaged, path_of, read_all, title_of, truncated
from mergescope.formats.huggingface.side_configs import SideConfigs
from mergescope.formats.sentencepiece.proto import BPE, CHAR, UNIGRAM, WORD, message_class, piece_columns
from mergescope.formats.sentencepiece.steps import is_well_formed, normalizer_steps
from mergescope.kernels.tables.index import Index
from mergescope.spec import (
    About,
    AddedToken,
    Bpe,
    Decoding,
    Fallback,
    Kind,
    Lookup,
    Model,
    Prepend,
    Refusal,
    Spec,
    Special,
    Unigram,
    Vocabulary,
    Wrap,
)
from mergescope.strings import Strings

_SCHEMES = {UNIGRAM: "Unigram", BPE: "Score-based BPE", WORD: "Word lookup", CHAR: "Characters"}
_NOT_DENORMALIZED = "sentencepiece also rewrites decoded text by the file's rules. That is not done here."
_UNKNOWN_PENALTY = np.float32(10)


def parsed_model(file: File) -> tuple[Any, Strings, NDArray[np.float64], NDArray[np.uint8]]:
    """The protobuf message, and the texts, scores and kinds of its pieces."""
    data = read_all(file)
    proto = _parsed(file, data)
    spellings, scores, types = piece_columns(data, proto)
    # As for any enum of protobuf's, a number that is not listed reads as the default.
    kinds = np.where((types >= min(Kind)) & (types <= max(Kind)), types, Kind.NORMAL).astype(np.uint8)
    return proto, spellings, scores, kinds


def read_alone(file: File) -> Spec:
    """The tokenizer with the ids that sentencepiece gives."""
    proto, spellings, scores, kinds = parsed_model(file)
    trainer = proto.trainer_spec
    normalizer = proto.normalizer_spec
    index = Index.of(spellings)
    if trainer.byte_fallback and (null := index.get(b"\0")) is not None:
        kinds[null] = Kind.UNUSED
    byte_ids = spelling.byte_token_ids(index)
    byte_ids[kinds[byte_ids] != Kind.BYTE] = -1
    pieces = spellings.blanked((kinds != Kind.NORMAL) & (kinds != Kind.USER_DEFINED))
    contents = spelling.where(kinds == Kind.CONTROL, spellings, spelling.with_spaces(spellings))
    refusals = list(_refusals(proto, spellings, index, kinds, scores, byte_ids))
    model, scores = _model(trainer.model_type, spellings, kinds, scores)
    symbols = [AddedToken(at, spellings[at], special=False, normalized=True) for at in _ids(kinds, Kind.USER_DEFINED)]
    protected = tuple(symbol.text for symbol in symbols)
    roles = _roles(trainer, index, kinds)
    has_denormalizer = bool(proto.denormalizer_spec.precompiled_charsmap)
    as_suffix = trainer.treat_whitespace_as_suffix
    return Spec(
        About(
            name=title_of(file),
            format="sentencepiece",
            runtime="sentencepiece",
            scheme=_SCHEMES.get(trainer.model_type, "Unigram"),
            files=(file.name,),
            path=path_of(file),
            notes=(_NOT_DENORMALIZED,) if has_denormalizer else (),
            stop_ids=(roles["eos"],) if "eos" in roles else (),
        ),
        Vocabulary(spellings, pieces, spelling.with_bytes(contents, byte_ids), kinds, scores),
        model,
        # Unigram finds user-defined symbols by their scores. The others set them apart, once the text is normalized.
        Special(() if isinstance(model, Unigram) else tuple(symbols), normalize_tokens=False),
        tuple(normalizer_steps(normalizer, as_suffix, protected)),
        fallback=Fallback(
            byte_ids=tuple(byte_ids.tolist()) if trainer.byte_fallback else None,
            unknown_id=roles.get("unk"),
            fuse_unknown=True,
            otherwise="error",
        ),
        decoding=Decoding(
            strip_first_space=normalizer.add_dummy_prefix and not as_suffix,
            strip_last_space=normalizer.add_dummy_prefix and as_suffix,
            denormalizer=proto.denormalizer_spec.precompiled_charsmap,
            unknown_text=trainer.unk_surface,
        ),
        roles=roles,
        refusal=refusals[0]._replace(message=f"{file.name} {refusals[0].message}.") if refusals else None,
    )


def _parsed(file: File, data: bytes) -> Any:
    try:
        proto = message_class().FromString(data)
    except DecodeError:
        raise MergescopeError(
            f"{file.name} starts as a SentencePiece model, but is truncated or damaged. Download it again."
        ) from None
    if not proto.pieces:
        raise damaged(file, "it has no pieces")
    check_limit(file, "tokens", len(proto.pieces), limits.MAX_TOKENS)
    # The settings come last, so a file that is cut between two fields still parses.
    if not proto.HasField("normalizer_spec"):
        raise truncated(file, "its pieces or settings")
    return proto


def _roles(trainer: Any, index: Index, kinds: NDArray[np.uint8]) -> dict[str, int]:
    unknown_ids = _ids(kinds, Kind.UNKNOWN)
    roles = {"unk": unknown_ids[0]} if unknown_ids else {}
    for role, usual_text in ("bos", b"<s>"), ("eos", b"</s>"), ("pad", b"<pad>"):
        token_id = index.get(getattr(trainer, f"{role}_piece") or usual_text)
        if token_id is not None and kinds[token_id] == Kind.CONTROL:
            roles[role] = token_id
    return roles


def _ids(kinds: NDArray[np.uint8], kind: Kind) -> list[int]:
    return np.flatnonzero(kinds == kind).tolist()


def _model(
    model_type: int, spellings: Strings, kinds: NDArray[np.uint8], scores: NDArray[np.float64]
) -> tuple[Model, NDArray[np.float64]]:
    """The model, and the scores that it really uses."""
    normal = kinds == Kind.NORMAL
    if model_type in (CHAR, WORD):
        return Lookup("character" if model_type == CHAR else "chunk"), scores
    if model_type == BPE:
        # sentencepiece compares the bits, by which -0.0 comes after 0.0.
        zero = normal & (scores == 0)
        if len(set(np.signbit(scores[zero]))) == 2:
            scores = np.where(zero & np.signbit(scores), -np.finfo(np.float32).smallest_normal, scores)
        return Bpe(None, "character"), scores
    lowest = np.float32(scores[normal].min(initial=np.finfo(np.float32).max))
    bonuses = (0.1 * (spellings.lengths - 1)).astype(np.float32)
    return Unigram(float(lowest - _UNKNOWN_PENALTY), "f32"), np.where(kinds == Kind.USER_DEFINED, bonuses, scores)


def _refusals(
    proto: Any,
    spellings: Strings,
    index: Index,
    kinds: NDArray[np.uint8],
    scores: NDArray[np.float64],
    byte_ids: NDArray[np.int32],
) -> Iterator[Refusal]:
    def refused(fault: str) -> Refusal:
        return Refusal(f"{fault}, so sentencepiece refuses it", "runtime-refuses")

    trainer = proto.trainer_spec
    if trainer.model_type == WORD:
        yield Refusal("is a SentencePiece word model, which mergescope does not implement")
    if not spellings.lengths.all():
        yield refused(f"has an empty piece at id {np.argmin(spellings.lengths)}")
    # Outside BPE, an ordinary piece may have the text of a control or byte piece.
    ordinary = (trainer.model_type == BPE) | np.isin(kinds, (Kind.NORMAL, Kind.USER_DEFINED, Kind.UNUSED))
    counts = np.bincount(2 * index.find(spellings).clip(0) + ordinary)
    if counts.max() > 1:
        yield refused(f"has the piece at id {counts.argmax() // 2} twice")
    if (unknowns := len(_ids(kinds, Kind.UNKNOWN))) > 1 or not (unknowns or trainer.byte_fallback):
        yield refused(f"has {unknowns} unknown pieces")
    if (byte_ids < 0).any() if trainer.byte_fallback else Kind.BYTE in kinds:
        yield refused(f"has {len(_ids(kinds, Kind.BYTE))} byte pieces with byte_fallback={trainer.byte_fallback}")
    if not np.isfinite(scores).all():
        fault = f"has a score that is not a finite number, at id {np.argmin(np.isfinite(scores))}"
        yield Refusal(fault) if trainer.model_type in (BPE, CHAR, WORD) else refused(fault)
    if not is_well_formed(proto.normalizer_spec.precompiled_charsmap):
        yield refused("has a broken character map")
    if trainer.model_type == BPE:
        for token_id in _ids(kinds, Kind.UNUSED):
            if _can_be_merged(spellings[token_id], index):
                yield Refusal(
                    f"has an unused piece at id {token_id}, which sentencepiece merges and then splits again. "
                    "mergescope does not implement that"
                )


def _can_be_merged(piece: bytes, index: Index) -> bool:
    text = piece[: limits.MAX_STEPS].decode(errors="ignore")
    halves = ((text[:cut], text[cut:]) for cut in range(1, len(text)))
    return any(all(len(half) == 1 or index.get(half.encode()) is not None for half in pair) for pair in halves)


def with_configs(spec: Spec, configs: SideConfigs) -> Spec:
    """The added tokens, BOS and EOS that configs ask for. This is for configs that name no tokenizer class."""
    index = Index.of(spec.vocabulary.spellings)
    spellings, kinds, notes = spec.vocabulary.spellings, spec.vocabulary.kinds, []
    added = configs.added_tokens(index)
    if clash := next((token for token in added if token.id < len(kinds) and spellings[token.id] != token.text), None):
        refusal = Refusal(
            f"The configs give the id {clash.id} to another token than {spec.about.files[0]} does, so code outside the "
            "files must renumber its pieces. For the model's own ids, open it with the runtime `sentencepiece`."
        )
        spec = replace(spec, refusal=spec.refusal or refusal)
    elif added := [
        token._replace(normalized=False)
        for token in added
        if token.id >= len(kinds) or token.special or kinds[token.id] != Kind.USER_DEFINED
    ]:
        notes.append(f"The configs add {len(added):,} tokens, which sentencepiece alone would read as text.")
        taken = {token.id for token in added}
        where: dict[str, Any] = dict.fromkeys(("first_only", "first_fragment"), not configs["legacy"].get(bool, True))
        symbols = [symbol for symbol in spec.special.tokens if symbol.id not in taken]
        spec = replace(
            spec,
            vocabulary=with_added(spec.vocabulary, added),
            special=replace(spec.special, tokens=(*symbols, *added)),
            normalize=tuple(replace(step, **where) if isinstance(step, Prepend) else step for step in spec.normalize),
        )
    spec = configs.applied(replace(spec, about=replace(spec.about, notes=(*spec.about.notes, *notes))), index)
    return replace(spec, wrap=Wrap(*configs.ends(spec.roles)))

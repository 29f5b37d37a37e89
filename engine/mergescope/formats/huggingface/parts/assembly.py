"""From the parts of a tokenizer.json to a spec."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mergescope import limits
from mergescope.formats import spelling
from mergescope.formats.added_tokens import with_added
from mergescope.formats.files import check_limit, path_of, title_of
from mergescope.formats.huggingface.parts import models
from mergescope.formats.huggingface.parts.decoders import DecoderChain, implied_decoder, unspelled
from mergescope.formats.huggingface.parts.fewer_steps import fewer_steps
from mergescope.formats.huggingface.parts.refusals import Inexact, Remarks
from mergescope.formats.huggingface.parts.steps import (
    UNICODE_OF,
    Unicode,
    normalizer_steps,
    piece_normalizer_steps,
    pre_tokenizer_steps,
)
from mergescope.formats.huggingface.parts.tables import without_tables
from mergescope.formats.huggingface.parts.wrapping import wrap_of, wrapping_roles
from mergescope.formats.json_nodes import Node
from mergescope.formats.stored import StoredJson
from mergescope.spec import (
    About,
    AddedToken,
    Bpe,
    ByteAlphabet,
    Fallback,
    Format,
    Kind,
    Model,
    Prepend,
    Spec,
    Special,
    Split,
    Step,
    Vocabulary,
    Wrap,
)
from mergescope.strings import Strings

# The texts that usually have each role, for files whose configs do not say. The first that is present gets the role.
USUAL_ROLES = {
    "bos": (b"<s>", b"<bos>", b"<|begin_of_text|>", b"<|startoftext|>"),
    "eos": (b"</s>", b"<eos>", b"<|end_of_text|>", b"<|endoftext|>"),
    "pad": (b"<pad>", b"[PAD]"),
    "sep": (b"[SEP]",),
    "cls": (b"[CLS]",),
    "mask": (b"<mask>", b"[MASK]"),
}


def assemble(
    document: Node, tokens: models.Tokens, added: Sequence[AddedToken], form: Format, remarks: Remarks
) -> Spec:
    """Return the spec for a tokenizer.json. Parts that cannot be run go in `remarks` and the spec's refusal."""
    file = document.file
    model = document["model"]
    normalize, split = _steps(document, remarks)
    steps = (*normalize, *split)
    decoder = _decoder(document, steps, remarks)
    # If the last step only spells bytes in GPT-2's alphabet, it is dropped, and the model runs on the bytes themselves.
    on_bytes = split[-1:] == (ByteAlphabet(),) and models.runs_on_bytes(model, tokens)
    fallback = Fallback()
    with remarks.refusing():
        fallback = models.fallback_of(model, tokens)
    wrap = Wrap()
    with remarks.refusing():
        wrap = wrap_of(document["post_processor"])
    vocabulary = _vocabulary(tokens, fallback, decoder, on_bytes)
    vocabulary = with_added(vocabulary, added, partial(_added_contents, decoder, normalize))
    merging = models.model_of(model, tokens, on_bytes, remarks)
    merging = _with_symbols_renumbered(merging, len(tokens.spellings), len(vocabulary))

    about = About(
        name=title_of(file),
        format=form,
        runtime="tokenizers",
        scheme=_scheme_label(models.scheme_of(model), steps, fallback),
        files=(file.name,),
        path=path_of(file),
        notes=tuple(remarks.notes),
        stored=StoredJson(tokenizer=without_tables(document)),
    )
    decoding = decoder.decoding
    if any(_dummy_spaces(steps)):
        decoding = replace(decoding, strip_first_space=True)
    return Spec(
        about=about,
        vocabulary=vocabulary,
        model=merging,
        special=Special(tuple(added), rescans=document["version"].value == "2.0"),
        normalize=normalize,
        split=split[:-1] if on_bytes else split,
        fallback=fallback,
        wrap=wrap,
        decoding=decoding,
        roles=_roles(document, added, fallback, wrap),
        refusal=remarks.refusal(file.name),
    )


def _with_symbols_renumbered(model: Model, old_size: int, new_size: int) -> Model:
    """Symbols that are not tokens are numbered after the vocabulary, so they move up when added tokens lengthen it."""
    if not isinstance(model, Bpe) or model.merges is None or not len(model.symbols):
        return model
    shift = np.where(model.merges >= old_size, new_size - old_size, 0)
    return replace(model, merges=(model.merges + shift).astype(np.int32))


def _scheme_label(model_type: str, steps: tuple[Step, ...], fallback: Fallback) -> str:
    """Return the name under which people see this kind of tokenizer."""
    if model_type == "WordLevel":
        return "Word lookup"
    if model_type != "BPE":
        return model_type[:40]
    if ByteAlphabet() in steps:
        return "Byte-level BPE"
    return "BPE with byte fallback" if fallback.byte_ids else "BPE"


def _steps(document: Node, remarks: Remarks) -> tuple[tuple[Step, ...], tuple[Step, ...]]:
    """Return the normalizing steps and the splitting steps."""

    def unless_refused(steps: Iterator[Step]) -> list[Step]:
        with remarks.refusing():
            return list(steps)
        return []

    unicode = UNICODE_OF.get(document["version"].get(str, "1.0"), Unicode())
    normalize = unless_refused(normalizer_steps(document["normalizer"], unicode))
    split = unless_refused(piece_normalizer_steps(document["piece_normalizer"]))
    cuts = unless_refused(pre_tokenizer_steps(document["pre_tokenizer"], unicode))
    if split and not all(isinstance(step, Split) for step in cuts):
        remarks.refusals.append("changes text in its pre-tokenizer as well as in its piece normalizer")
    split += cuts
    if document["model"]["byte_level"].get(bool, False):
        split.append(ByteAlphabet())
    check_limit(document.file, "normalizing and splitting steps", len(normalize) + len(split), limits.MAX_STEPS)
    return tuple(normalize), fewer_steps(tuple(normalize), split)


def _decoder(document: Node, steps: tuple[Step, ...], remarks: Remarks) -> DecoderChain:
    """Return the file's decoder or, if it has none that can be run, one that undoes the steps."""
    try:
        if document["decoder"]:
            return _stated_decoder(document)
        reason = "has no decoder, so tokenizers would print each token as spelled, with spaces between"
    except Inexact as inexact:
        reason = str(inexact)
    remarks.notes.append(f"{document.file.name} {reason}. Here, decoding undoes what encoding does.")
    return DecoderChain(implied_decoder(document["model"], steps))


def _stated_decoder(document: Node) -> DecoderChain:
    decoder = DecoderChain(document["decoder"])
    check_limit(document.file, "decoders", len(decoder.changes), limits.MAX_STEPS)
    suffix = document["model"]["end_of_word_suffix"].get(str, "")
    if suffix and decoder.changes == [unspelled]:
        # CLIP's file leaves it to other code to turn the suffix into a space, so that step is added here.
        parts = [document["decoder"].value, {"type": "BPEDecoder", "suffix": suffix}]
        return DecoderChain(Node(document.file, {"type": "Sequence", "decoders": parts}))
    return decoder


def _vocabulary(tokens: models.Tokens, fallback: Fallback, decoder: DecoderChain, on_bytes: bool) -> Vocabulary:
    pieces = spelling.unspell(tokens.usable) if on_bytes else tokens.usable
    if on_bytes and decoder.changes == [unspelled] and tokens.usable is tokens.spellings:
        # The decoder would only unspell the tokens again, so the pieces are reused.
        contents = spelling.where(pieces.lengths == 0, tokens.spellings, pieces)
    else:
        contents = decoder.contents(tokens.spellings)
    kinds = np.where(tokens.spellings.lengths > 0, np.uint8(Kind.NORMAL), np.uint8(Kind.UNUSED))
    kinds[[token_id for token_id in fallback.byte_ids or () if token_id >= 0]] = Kind.BYTE
    if fallback.unknown_id is not None:
        kinds[fallback.unknown_id] = Kind.UNKNOWN
        contents = contents.replaced([fallback.unknown_id], Strings.of([tokens.spellings[fallback.unknown_id]]))
    return Vocabulary(tokens.spellings, pieces, contents, kinds, tokens.scores)


def _dummy_spaces(steps: tuple[Step, ...]) -> Iterator[str]:
    return (step.text for step in steps if isinstance(step, Prepend) and step.text in (" ", spelling.METASPACE))


def _added_contents(decoder: DecoderChain, normalize: tuple[Step, ...], tokens: Sequence[AddedToken]) -> Strings:
    # A normalized token is matched together with the dummy space, so it stands for that too.
    dummy = next(_dummy_spaces(normalize), "").encode()
    texts = Strings.of(dummy + token.text if token.normalized else token.text for token in tokens)
    return decoder.contents(texts, plain=True)


def _roles(document: Node, added: Sequence[AddedToken], fallback: Fallback, wrap: Wrap) -> dict[str, int]:
    """Return each role's id. A guess from a token's text is overruled by what the file does, or says, with a token."""
    ids = {token.text: token.id for token in added if token.special}
    roles = {}
    for role, texts in USUAL_ROLES.items():
        present = [text for text in texts if text in ids]
        if present:
            roles[role] = ids[present[0]]
    roles |= wrapping_roles(wrap)
    if fallback.unknown_id is not None:
        roles["unk"] = fallback.unknown_id
    named = document["role_to_token"]
    for role in named.get(dict, {}):
        text = named[role].get(str, "").encode()
        if text in ids:
            roles[role.removesuffix("_token")] = ids[text]
    return roles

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
    Prepend,
    Spec,
    Special,
    Split,
    Step,
    Vocabulary,
    Wrap,
)
from mergescope.strings import Strings

# What a token with one of these texts is for, where no config says.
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
    file, model = document.file, document["model"]
    normalize, split = _steps(document, remarks)
    decoder = _decoder(document, (*normalize, *split), remarks)
    on_bytes = split[-1:] == (ByteAlphabet(),) and models.runs_on_bytes(model, tokens)
    fallback, wrap = Fallback(), Wrap()
    with remarks.refusing():
        fallback = models.fallback_of(model, tokens)
    with remarks.refusing():
        wrap = wrap_of(document["post_processor"])
    vocabulary = _vocabulary(tokens, fallback, decoder, on_bytes)
    vocabulary = with_added(vocabulary, added, partial(_added_contents, decoder, normalize))
    merging = models.model_of(model, tokens, on_bytes, remarks)
    if isinstance(merging, Bpe) and merging.merges is not None and len(merging.symbols):
        # Symbols that are not tokens are numbered after the vocabulary, which the added tokens have made longer.
        shift = np.where(merging.merges >= len(tokens.spellings), len(vocabulary) - len(tokens.spellings), 0)
        merging = replace(merging, merges=(merging.merges + shift).astype(np.int32))

    scheme = {"WordLevel": "Word lookup"}.get(name := models.scheme_of(model), name[:40])
    if name == "BPE":
        with_bytes = "BPE with byte fallback" if fallback.byte_ids else "BPE"
        scheme = "Byte-level BPE" if ByteAlphabet() in (*normalize, *split) else with_bytes
    about = About(
        name=title_of(file),
        format=form,
        runtime="tokenizers",
        scheme=scheme,
        files=(file.name,),
        path=path_of(file),
        notes=tuple(remarks.notes),
        stored=StoredJson(tokenizer=without_tables(document)),
    )
    decoding = decoder.decoding
    if any(_dummy_spaces((*normalize, *split))):
        decoding = replace(decoding, strip_first_space=True)
    return Spec(
        about,
        vocabulary,
        merging,
        Special(tuple(added), rescans=document["version"].value == "2.0"),
        normalize,
        split[:-1] if on_bytes else split,
        fallback,
        wrap,
        decoding,
        _roles(document, added, fallback, wrap),
        remarks.refusal(file.name),
    )


def _steps(document: Node, remarks: Remarks) -> tuple[tuple[Step, ...], tuple[Step, ...]]:
    def allowed(steps: Iterator[Step]) -> list[Step]:
        with remarks.refusing():
            return list(steps)
        return []

    unicode = UNICODE_OF.get(document["version"].get(str, "1.0"), Unicode())
    normalize = allowed(normalizer_steps(document["normalizer"], unicode))
    split = allowed(piece_normalizer_steps(document["piece_normalizer"]))
    cuts = allowed(pre_tokenizer_steps(document["pre_tokenizer"], unicode))
    if split and not all(isinstance(step, Split) for step in cuts):
        remarks.refusals.append("changes text in its pre-tokenizer as well as in its piece normalizer")
    split += cuts
    if document["model"]["byte_level"].get(bool, False):
        split.append(ByteAlphabet())
    check_limit(document.file, "normalizing and splitting steps", len(normalize) + len(split), limits.MAX_STEPS)
    return tuple(normalize), fewer_steps(tuple(normalize), split)


def _decoder(document: Node, steps: tuple[Step, ...], remarks: Remarks) -> DecoderChain:
    try:
        if document["decoder"]:
            decoder = DecoderChain(document["decoder"])
            check_limit(document.file, "decoders", len(decoder.changes), limits.MAX_STEPS)
            # A model that ends its words with a suffix leaves that to code outside the file, as CLIP does.
            if (suffix := document["model"]["end_of_word_suffix"].get(str, "")) and decoder.changes == [unspelled]:
                parts = [document["decoder"].value, {"type": "BPEDecoder", "suffix": suffix}]
                return DecoderChain(Node(document.file, {"type": "Sequence", "decoders": parts}))
            return decoder
        reason = "has no decoder, so tokenizers would print each token as spelled, with spaces between"
    except Inexact as inexact:
        reason = str(inexact)
    remarks.notes.append(f"{document.file.name} {reason}. Here, decoding undoes what encoding does.")
    return DecoderChain(implied_decoder(document["model"], steps))


def _vocabulary(tokens: models.Tokens, fallback: Fallback, decoder: DecoderChain, on_bytes: bool) -> Vocabulary:
    pieces = spelling.unspell(tokens.usable) if on_bytes else tokens.usable
    if on_bytes and decoder.changes == [unspelled] and tokens.usable is tokens.spellings:
        contents = spelling.where(pieces.lengths == 0, tokens.spellings, pieces)  # The same, without a second pass.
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
    return decoder.contents(Strings.of(dummy * token.normalized + token.text for token in tokens), plain=True)


def _roles(document: Node, added: Sequence[AddedToken], fallback: Fallback, wrap: Wrap) -> dict[str, int]:
    ids = {token.text: token.id for token in added if token.special}
    roles = {role: ids[text] for role, texts in USUAL_ROLES.items() for text in reversed(texts) if text in ids}
    roles |= wrapping_roles(wrap)
    if fallback.unknown_id is not None:
        roles["unk"] = fallback.unknown_id
    for role in (named := document["role_to_token"]).get(dict, {}):
        if (text := named[role].get(str, "").encode()) in ids:
            roles[role.removesuffix("_token")] = ids[text]
    return roles

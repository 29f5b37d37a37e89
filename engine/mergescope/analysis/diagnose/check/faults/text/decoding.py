"""Faults that turn the right ids into the wrong text."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mergescope.analysis.diagnose.check.edits import Edit, Retype, SetJson, SetKey
from mergescope.analysis.diagnose.check.faults.text.spelling import space_mark
from mergescope.analysis.diagnose.check.findings import MOST_LISTED, CannotExamine, Finding
from mergescope.analysis.diagnose.check.subject import TOKENIZER_CONFIG, TOKENIZER_JSON, Subject
from mergescope.analysis.diagnose.conversation import looks_like_marker
from mergescope.analysis.explore.runtime_decoding import printed_by_decoder, respelled_added_tokens
from mergescope.analysis.inputs import as_text, ids_of, name_of
from mergescope.analysis.merging import has_affixes
from mergescope.analysis.vocabulary import PLACEHOLDER
from mergescope.display import counted
from mergescope.formats import spelling, writing
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.huggingface.components import decoder_of
from mergescope.pipeline.settings import has_dummy_space
from mergescope.report.prose import listed, quoted
from mergescope.spec import Bpe, Kind, LongestMatch

# Programs look for these in a reply, to find its reasoning and its tool calls.
REPLY_TAG = re.compile(r"</?(think|thinking|reasoning|tool_calls?|function|param|parameter)[>=]?|\[/?THINK\]")
_PLAIN_WORD = re.compile(r" ?[^\W\d_][\w' -]*[^\W\d_]")
_FEWEST_HIDDEN_WORDS = 3  # A model may have a control token or two that look like words.


def cleaned_spaces(subject: Subject) -> Iterator[Finding]:
    tokenizer = subject.tokenizer
    in_config = subject.json.tokenizer_config.get("clean_up_tokenization_spaces") is True
    # WordPiece loses the spaces around punctuation while encoding, so there the clean-up is meant.
    if not (in_config or subject.spec.decoding.clean_spaces) or isinstance(subject.spec.model, LongestMatch):
        return
    ids = ids_of(tokenizer, "hello !")
    if ids is None or not tokenizer.decode(ids).endswith(" !") or ids == ids_of(tokenizer, "hello!"):
        return
    is_asked_for = in_config or subject.key("clean_spaces") is not None
    # Translations and transcripts are better for it. Code, and text that is decoded to be encoded again, are not.
    does_harm = is_asked_for and subject.continues_text
    cause = "as the file asks" if is_asked_for else "by default for this `pre`"
    reason = "It removes spaces from decoded text."
    edit: Edit
    if in_config:
        program = "transformers 4"
        repair = f"Set `clean_up_tokenization_spaces` to false in {TOKENIZER_CONFIG}."
        edit = SetJson(TOKENIZER_CONFIG, ("clean_up_tokenization_spaces",), False, reason)
    else:
        program = "llama.cpp's `llama_detokenize`"
        repair = f"Set `{PREFIX}clean_spaces` to false. Only recent builds read that key, and b9222 does not."
        edit = SetKey("clean_spaces", False, reason)
    yield Finding(
        "lossy-decode",
        "warning" if does_harm else "note",
        "Decoding removes spaces before punctuation",
        f"{program} tidies the text that it decodes, {cause}: the right ids of `hello␣!` come back as `hello!`. "
        "A stream is affected only if its program tidies it too.",
        repair,
        {"text": "hello !", "ids": ids, "decoded": "hello!"},
        edits=(edit,) if does_harm else (),
        is_common=True,
    )


def wrong_decoder(subject: Subject) -> Iterator[Finding]:
    """The decoder of a tokenizer.json does not undo what its pre-tokenizer does."""
    if not subject.has_tokenizer_json:
        return
    yield from lacking_step(subject)
    if subject.json.tokenizer.get("decoder") and printed_by_decoder(subject.tokenizer, []) is None:
        raise CannotExamine("a step of the file's decoder cannot be run here")


def lacking_step(subject: Subject) -> Iterator[Finding]:
    """The first step that a tokenizer.json's decoder needs for its vocabulary, and does not have."""
    steps = subject.json.steps("decoder")
    types = [step.get("type") for step in steps]
    model = subject.spec.model
    edits: tuple[Edit, ...] = ()
    if isinstance(model, Bpe) and model.unit == "byte":
        if "ByteLevel" in types:
            return
        lacking = "ByteLevel"
        symptom = "`Ġ` for each space and `Ċ` for each newline"
        decoder = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True, "use_regex": True}
        if not model.final_suffix:
            edits = (SetJson(TOKENIZER_JSON, ("decoder",), decoder, "The vocabulary is byte-level."),)
    elif "Metaspace" not in types and "Replace" not in types and space_mark(subject) == "▁":
        lacking = "Metaspace"
        symptom = "`▁` for each space"
        edits = _sentencepiece_decoder(subject)
    elif subject.spec.fallback.byte_ids and max(subject.spec.fallback.byte_ids) >= 0 and "ByteFallback" not in types:
        lacking = "ByteFallback"
        symptom = "names such as `<0xF0>` for rare characters"
        edits = _sentencepiece_decoder(subject)
    elif isinstance(model, LongestMatch) and model.continuing_prefix and "WordPiece" not in types:
        lacking = "WordPiece"
        symptom = f"{quoted(model.continuing_prefix)} before each later piece of a word"
        decoder = {"type": "WordPiece", "prefix": as_text(model.continuing_prefix), "cleanup": True}
        # That step puts a space between words, which is right only if the ids keep none.
        if ids_of(subject.tokenizer, "a  a") == ids_of(subject.tokenizer, "a a") and "Metaspace" not in types:
            edits = (SetJson(TOKENIZER_JSON, ("decoder",), decoder, "The vocabulary is WordPiece."),)
    elif isinstance(model, Bpe) and model.final_suffix and not {"BPEDecoder", "ByteLevel", "Replace"} & set(types):
        lacking = "BPEDecoder"
        symptom = f"{quoted(model.final_suffix)} after each word"
    elif "Strip" in types and "Fuse" not in types[: types.index("Strip")]:
        lacking = "Fuse"
        symptom = "no spaces, since Strip takes one from every token"
        edits = _sentencepiece_decoder(subject)
    elif "Replace" in types and not {"Strip", "Metaspace"} & set(types) and has_dummy_space(subject.spec):
        lacking = "Strip"
        symptom = "a space at its start, which the encoder put there"
    else:
        yield from _no_word_boundaries(subject)
        return
    yield Finding(
        "lossy-decode",
        "warning",
        "The decoder does not fit the vocabulary",
        f"The `decoder` of tokenizer.json has no {lacking} step, so decoded text shows {symptom}.",
        f"Give the decoder a {lacking} step." if edits else subject.copy_from_original("the decoder"),
        {"decoder": sorted(map(str, types)), "lacks": lacking},
        edits=edits,
    )


def _sentencepiece_decoder(subject: Subject) -> tuple[Edit, ...]:
    """The edit that writes the whole decoder anew, if the encoder shows that it turns spaces into `▁`."""
    spec = subject.spec
    if subject.tokenizer.refusal or writing.space_mark(spec) != "▁" or isinstance(spec.model, LongestMatch):
        return ()
    decoding = replace(spec.decoding, strip_first_space=has_dummy_space(spec))
    decoder = decoder_of(replace(spec, decoding=decoding))
    return (SetJson(TOKENIZER_JSON, ("decoder",), decoder, "It must undo what the encoder does to spaces and bytes."),)


def _no_word_boundaries(subject: Subject) -> Iterator[Finding]:
    model = subject.spec.model
    spaced = ids_of(subject.tokenizer, "a a")
    if not isinstance(model, Bpe) or has_affixes(model) or not spaced:
        return
    if spaced == [subject.tokenizer.token_to_id("a")] * 2:
        yield Finding(
            "lossy-decode",
            "warning",
            "The ids do not say where words end",
            "The pre-tokenizer throws spaces away, and no token marks the start or the end of a word. Decoding "
            "puts a space between all the pieces of a word, or none between words.",
            "Train the tokenizer again with a ByteLevel or Metaspace pre-tokenizer, or give `end_of_word_suffix` to "
            "the trainer. It overwrites the one that the model was made with.",
            {"text": "a a", "ids": spaced},
        )


def garbled_added_tokens(subject: Subject) -> Iterator[Finding]:
    printed = respelled_added_tokens(subject.spec)
    garbled = {token: printed[token.id] for token in subject.spec.special.tokens if token.id in printed}
    if not garbled:
        return
    token, back = next(iter(garbled.items()))
    yield Finding(
        "lossy-decode",
        "warning",
        "Added tokens are garbled by decoding",
        f"tokenizers reads {listed(quoted(each.text) for each in garbled)} as if spelled in GPT-2's "
        f"byte alphabet, so {quoted(token.text)} encodes to {token.id} and comes back as {quoted(back)}.",
        "Decode these ids by their text, or add the words as merged tokens in their byte-level spelling.",
        {"ids": [each.id for each in garbled][:MOST_LISTED], "text": as_text(token.text), "decoded": as_text(back)},
    )


def misspelled_tokens(subject: Subject) -> Iterator[Finding]:
    """An added word in a byte-level GGUF that is typed `normal`, though it is not in GPT-2's alphabet."""
    model = subject.spec.model
    vocabulary = subject.spec.vocabulary
    if not subject.gguf or subject.gguf.model != "gpt2" or not isinstance(model, Bpe) or model.unit != "byte":
        return
    unreadable = spelling.unspell(vocabulary.spellings).lengths == 0
    ids = np.flatnonzero(unreadable & (vocabulary.kinds == Kind.NORMAL)).tolist()
    if not ids:
        return
    names = listed((f"{quoted(vocabulary.spellings[i])} ({i})" for i in ids[:3]), 3, len(ids))
    yield Finding(
        "lossy-decode",
        "warning",
        "Some tokens decode to `[UNK_BYTE_…]`",
        f"{names} should be spelled in GPT-2's byte alphabet, as every token of the type `normal` must be. No text "
        "encodes to them, and llama.cpp writes `[UNK_BYTE_0x…]` when the model does.",
        "If they are added tokens, give them the type `user-defined`.",
        {"count": len(ids), "ids": ids[:MOST_LISTED]},
    )


def printed_marks(subject: Subject) -> Iterator[Finding]:
    """llama.cpp turns `▁` back into a space only in a token of the type `normal`."""
    vocabulary = subject.spec.vocabulary
    runs = [token_id for text, token_id in subject.added_ids.items() if not text.strip("▁")]
    ids = [token_id for token_id in runs if vocabulary.kinds[token_id] == Kind.USER_DEFINED]
    if subject.gguf and ids:
        yield Finding(
            "lossy-decode",
            "warning",
            "Runs of spaces decode to `▁`",
            f"{listed((name_of(subject.tokenizer, token_id) for token_id in ids[:3]), 3, len(ids))} are typed as "
            "`user-defined`, and llama.cpp prints such a token as it is spelled. That spoils indented code.",
            "Give them the type `normal`.",
            {"count": len(ids), "ids": ids[:MOST_LISTED]},
            edits=(Retype(dict.fromkeys(ids, Kind.NORMAL), "Otherwise it does not decode to spaces."),),
        )


def hidden_tokens(subject: Subject) -> Iterator[Finding]:
    """Tags and words that belong in a reply, typed so that decoding leaves them out."""
    kinds = subject.spec.vocabulary.kinds
    control = {text: token_id for text, token_id in subject.added_ids.items() if kinds[token_id] == Kind.CONTROL}
    written = "".join([*subject.markers, subject.template])
    tags = [token_id for text, token_id in control.items() if REPLY_TAG.fullmatch(text) and text in written]
    roles = set(subject.spec.roles.values())
    words = [i for text, i in control.items() if "_" not in text and _PLAIN_WORD.fullmatch(text) and i not in roles]
    spaces = [token_id for text, token_id in control.items() if text.isspace() and token_id not in roles]
    # In a SentencePiece vocabulary, a word with `▁` before it is a trained piece.
    pieces = [i for text, i in control.items() if text[:1] == "▁" and _PLAIN_WORD.fullmatch(text[1:]) and subject.gguf]
    merged = _built_by_merges(subject, words) + pieces
    hidden = tags + spaces + (words if len(words) >= _FEWEST_HIDDEN_WORDS else merged)
    if not hidden or not subject.may_generate:
        return
    names = listed((name_of(subject.tokenizer, token_id) for token_id in hidden[:4]), 4, len(hidden))
    if subject.gguf:
        cause = f"The file gives {names} the type `control`, and llama.cpp leaves such tokens out of a plain completion"
        repair = f"Give them the type `{'normal' if hidden == merged else 'user-defined'}`."
    else:
        cause = f"The files mark {names} as `special`, so `skip_special_tokens`, which servers use, hides that"
        repair = "Set `special` to false for these tokens, or decode replies without skipping special tokens."
    outcome = "A program that looks for such a tag finds no reasoning or no call." if tags else "Text goes missing."
    if tags and subject.gguf:
        outcome += " llama-server's chat endpoint keeps the tags that it parses."
    new_kinds = {token_id: Kind.NORMAL if token_id in merged else Kind.USER_DEFINED for token_id in hidden}
    yield Finding(
        "hidden-token",
        # In transformers the caller chooses whether special tokens are shown.
        "warning" if subject.gguf or spaces else "note",
        "Tokens vanish from the model's replies",
        f"{cause}. {outcome}",
        repair,
        {"count": len(hidden), "ids": hidden[:MOST_LISTED]},
        edits=(Retype(new_kinds, "It must show in a reply."),) if subject.gguf else (),
    )


def hidden_bytes(subject: Subject) -> Iterator[Finding]:
    """The trainer of tokenizers puts byte tokens into a vocabulary only if it is given them as special tokens."""
    special = {token.id for token in subject.spec.special.tokens if token.special}
    ids = sorted(special.intersection(subject.spec.fallback.byte_ids or ()))
    if ids and subject.has_tokenizer_json:
        yield Finding(
            "hidden-token",
            "warning",
            "The byte tokens are marked as special",
            f"tokenizer.json marks {counted(len(ids), 'byte token')} as `special`. So `skip_special_tokens` drops "
            "each character that has no token of its own from the decoded text.",
            "Take them out of `added_tokens`, and leave them in the model's vocabulary.",
            {"count": len(ids), "ids": ids[:MOST_LISTED]},
        )


def _built_by_merges(subject: Subject, ids: list[int]) -> list[int]:
    """Those of a GGUF's tokens that come from its merges, and so are ordinary text whatever their type."""
    model = subject.spec.model
    if not ids or not subject.gguf or not isinstance(model, Bpe) or model.merges is None:
        return []
    built: list[int] = np.intersect1d(ids, model.merges[:, 2]).tolist()
    return built


def shown_stop_tokens(subject: Subject) -> Iterator[Finding]:
    """A stop token that is not special stays in a decoded reply."""
    tokenizer = subject.tokenizer
    types = subject.key("token_type") if subject.gguf else subject.spec.vocabulary.kinds
    stops = subject.gguf.end_of_generation if subject.gguf else subject.spec.about.stop_ids
    if not isinstance(types, np.ndarray) or not subject.continues_text or subject.tokenizer.refusal:
        return
    in_use = {*subject.spec.about.stop_ids, *subject.marker_ids.values()}
    shown = [i for i in stops if i in in_use and i < len(types) and types[i] in (Kind.NORMAL, Kind.USER_DEFINED)]
    shown = [token_id for token_id in shown if looks_like_marker(tokenizer.id_to_token(token_id))]
    shown = [token_id for token_id in shown if not REPLY_TAG.fullmatch(tokenizer.id_to_token(token_id))]
    shown = [token_id for token_id in shown if not PLACEHOLDER.fullmatch(tokenizer.id_to_token(token_id))]
    if not shown:
        return
    names = listed(name_of(tokenizer, token_id) for token_id in shown)
    if subject.gguf:
        cause = f"The file does not give {names} the type `control`. llama.cpp corrects that for names that it knows, "
        cause += "with a warning. Its older versions and other programs print the token, or read it as ordinary text."
    else:
        cause = f"The files do not mark {names} as `special`, so it stays in a reply even with `skip_special_tokens`."
    yield Finding(
        "shown-token",
        "warning",
        "A stop token is not marked as special",
        cause,
        "Give it the type `control`." if subject.gguf else "Set `special` to true for it, in each file that lists it.",
        {"ids": shown},
        edits=(Retype(dict.fromkeys(shown, Kind.CONTROL), "It ends a reply."),) if subject.gguf else (),
    )

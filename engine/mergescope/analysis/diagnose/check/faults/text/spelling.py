"""A pipeline that spells text in one way, in front of a vocabulary that is spelled in another."""

from collections.abc import Iterator

import numpy as np

from mergescope.analysis.diagnose.check.edits import Edit, SetJson, SetKey
from mergescope.analysis.diagnose.check.findings import Finding
from mergescope.analysis.diagnose.check.subject import TOKENIZER_CONFIG, TOKENIZER_JSON, Subject
from mergescope.analysis.inputs import as_text, chips_of, ids_of
from mergescope.report.prose import quoted
from mergescope.spec import Bpe, Kind, LongestMatch
from mergescope.strings import Strings

_TITLE = "The file's settings are for another kind of vocabulary"
_SAMPLE_SIZE = 2000
_CONFIG_KEYS = {"lowercase": "do_lower_case", "strip_accents": "strip_accents"}  # For the normalizer's settings.
_FEWEST_TOKENS = 200
_WORDS_TRIED = 20
_SCHEMES = {"Ġ": "GPT-2's byte alphabet", "▁": "SentencePiece"}


def wrong_scheme(subject: Subject) -> Iterator[Finding]:
    """The vocabulary marks the start of a word with `Ġ` or `▁`, and encoding never gives such a token."""
    tokenizer = subject.tokenizer
    mark = space_mark(subject)
    if mark is None or not (subject.gguf or subject.has_tokenizer_json):
        return
    if subject.gguf:
        # This needs no ids, which matters since such a file often lacks the merges or byte tokens to give any.
        model = subject.spec.model
        is_byte_level = isinstance(model, Bpe) and model.unit == "byte"
        if not (subject.gguf.model in ("llama", "bert", "t5") if mark == "Ġ" else is_byte_level):
            return
    words = [text[1:] for text in _sample(subject) if text[0] == mark and text[1:].isalpha() and text[1:].isascii()]
    text = " ".join(words[:_WORDS_TRIED])
    ids = ids_of(tokenizer, text)
    if not subject.gguf and (len(words) < 2 or not ids or any(mark in tokenizer.id_to_token(i) for i in ids)):
        return
    example = " ".join(words[:2])
    example_ids = ids_of(tokenizer, example) or []
    if subject.gguf:
        cause = f"`tokenizer.ggml.model` is {quoted(subject.gguf.model)}, which writes spaces in another way"
    else:
        cause = "its normalizer and pre-tokenizer never write that"
    edits = _model_edits(subject, mark)
    yield Finding(
        "wrong-scheme",
        "error",
        _TITLE,
        f"The vocabulary writes a space as `{mark}`, as {_SCHEMES[mark]} does, but {cause}. No word gets the token "
        "that the model was trained on, spaces are lost, and the runtime may crash.",
        "Set `tokenizer.ggml.model` to `gpt2`." if edits else subject.copy_from_original("the settings"),
        {"space": mark, "text": example, "ids": example_ids},
        ((f"{quoted(example)} is now", chips_of(tokenizer, example_ids)),) if example_ids else (),
        edits,
    )


def wrong_affixes(subject: Subject) -> Iterator[Finding]:
    """The model and its vocabulary disagree on marking a word's later pieces with `##`, or its last with `</w>`."""
    model = subject.spec.model
    sample = _sample(subject)
    if not isinstance(model, Bpe | LongestMatch):
        return
    is_large = len(sample) >= _FEWEST_TOKENS
    # Training a model with a mark gives some token that mark before the first merge.
    is_trained = isinstance(model, Bpe) and (is_large or (model.merges is not None and len(model.merges) > 0))
    prefix = as_text(model.continuing_prefix)
    suffix = as_text(model.final_suffix) if isinstance(model, Bpe) else ""
    settings = (
        ("continuing_subword_prefix", prefix, prefix or "##", str.startswith),
        ("end_of_word_suffix", suffix, suffix or "</w>", str.endswith),
    )
    for key, value, mark, has_mark in settings:
        count = sum(has_mark(text, mark) for text in sample)
        if value and count < len(sample) / 200 and subject.has_tokenizer_json and is_trained:
            cause = f"The model's `{key}` is {quoted(mark)}, but the vocabulary was trained without that mark"
            repair = "Set it to null, or give the trainer the same setting and train again."
        elif is_large and not value and count > len(sample) / 20:
            wanted = "llama.cpp needs `▁` before each word in its place" if subject.gguf else f"`{key}` is not set"
            cause = f"The vocabulary marks pieces of words with {quoted(mark)}, but {wanted}"
            repair = subject.copy_from_original("the tokens and settings")
        else:
            continue
        message = f"{cause}. The file fails to load, or words get other ids than the model was trained on."
        yield Finding("wrong-scheme", "error", _TITLE, message, repair, {"affix": mark})


def no_normal_tokens(subject: Subject) -> Iterator[Finding]:
    kinds = subject.spec.vocabulary.kinds
    normal = int((kinds == Kind.NORMAL).sum())
    if subject.gguf and len(kinds) > _SAMPLE_SIZE and normal < len(kinds) / 100:
        commonest = Kind(int(np.bincount(kinds).argmax())).name.lower().replace("_", "-")
        yield Finding(
            "wrong-scheme",
            "error",
            "The ordinary tokens have the wrong type",
            f"Only {normal:,} of {len(kinds):,} tokens have the type `normal`, and most have `{commonest}`. llama.cpp "
            "merges and decodes a token as ordinary text only if its type is `normal`.",
            subject.copy_from_original("the types"),
            {"normal": normal, "type": commonest},
        )


def _model_edits(subject: Subject, mark: str) -> tuple[Edit, ...]:
    if mark != "Ġ" or not isinstance(subject.key("merges"), Strings):
        return ()
    return (SetKey("model", "gpt2", "The vocabulary is byte-level BPE."),)


def space_mark(subject: Subject) -> str | None:
    """Return `Ġ` or `▁`, if that is how many of the vocabulary's tokens start."""
    sample = _sample(subject)
    for mark in _SCHEMES:
        if len(sample) >= _FEWEST_TOKENS and sum(text[0] == mark for text in sample) > len(sample) / 10:
            return mark
    return None


def _sample(subject: Subject) -> list[str]:
    """Some ordinary tokens from all over the vocabulary, as the file spells them."""
    vocabulary = subject.spec.vocabulary
    ids = np.flatnonzero((vocabulary.kinds == Kind.NORMAL) & (vocabulary.spellings.lengths > 0))
    return [as_text(text) for text in vocabulary.spellings.take(ids[:: len(ids) // _SAMPLE_SIZE + 1])]


def wrong_case(subject: Subject) -> Iterator[Finding]:
    """Lowercasing is on for a vocabulary that has capitals, or off for one that has none. Likewise for accents."""
    tokenizer = subject.tokenizer
    words = [text.lstrip("Ġ▁#") for text in _sample(subject)]
    words = [word for word in words if word.isascii() and word.isalpha() and len(word) > 1]
    unknown = subject.spec.fallback.unknown_id
    capital, small, accented = (ids_of(tokenizer, text) or [] for text in ("Hello", "hello", "héllo"))
    if len(words) < _FEWEST_TOKENS or not small or unknown in small:
        return
    share = sum(not word.islower() for word in words) / len(words)
    if capital == small and share > 0.1:
        title = "Text is lowercased for a vocabulary that has capitals"
        message = f"About {share:.0%} of its words have a capital letter, and no text can reach them."
        text = "Hello"
        setting = "lowercase"
        value = False
    elif unknown in capital and share == 0:
        title = "Text is not lowercased for a vocabulary that has no capitals"
        message = "Every word with a capital letter becomes the unknown token."
        text = "Hello"
        setting = "lowercase"
        value = True
    elif unknown in accented and share == 0 and _has_bert_normalizer(subject):
        title = "Accents are kept for a vocabulary that has none"
        message = "Every word with an accent becomes the unknown token, so all such words look alike to the model."
        text = "héllo"
        setting = "strip_accents"
        value = True
    else:
        return
    ids = ids_of(tokenizer, text) or []
    edits = tuple(_normalizer_edits(subject, setting)) if value else ()  # A model may be trained on lowercased text.
    yield Finding(
        "letter-case",
        "warning",
        title,
        message,
        f"Set {_where_set(subject, setting)} to {str(value).lower()}, unless the model was trained like this.",
        {"text": text, "ids": ids, "share_with_capitals": share},
        ((f"{quoted(text)} is now", chips_of(tokenizer, ids)),),
        edits,
    )


def upper_cased_speech(subject: Subject) -> Iterator[Finding]:
    """In wav2vec2, `do_lower_case` means that the vocabulary is in capitals, and that only the output is lowercased."""
    tokenizer = subject.tokenizer
    is_asked = subject.spec.refusal and subject.spec.refusal.code == "upper-case"
    has_only_small = tokenizer.token_to_id("a") is not None and tokenizer.token_to_id("A") is None
    if is_asked and has_only_small:
        yield Finding(
            "letter-case",
            "warning",
            "Text is turned into capitals for a vocabulary that has none",
            "Despite its name, wav2vec2's `do_lower_case` does that. Every letter becomes the unknown token.",
            f"Set `do_lower_case` to false in {TOKENIZER_CONFIG}, and lowercase the text yourself.",
            {"text": "a"},
            edits=(SetJson(TOKENIZER_CONFIG, ("do_lower_case",), False, "The vocabulary has no capitals."),),
        )


def _where_set(subject: Subject, setting: str) -> str:
    """transformers puts its config's value in the normalizer, whatever tokenizer.json says."""
    in_normalizer = f"the normalizer's `{setting}`"
    in_config = f"`{_CONFIG_KEYS[setting]}` in {TOKENIZER_CONFIG}"
    if subject.gguf or (subject.has_tokenizer_json and not subject.json.tokenizer_config):
        return in_normalizer
    return f"{in_normalizer} and {in_config}" if subject.has_tokenizer_json else in_config


def _has_bert_normalizer(subject: Subject) -> bool:
    if subject.gguf:
        return subject.gguf.model == "bert"
    return (subject.json.tokenizer.get("normalizer") or {}).get("type") == "BertNormalizer"


def _normalizer_edits(subject: Subject, setting: str) -> Iterator[Edit]:
    """The edits that turn on `lowercase` or `strip_accents`."""
    reason = "The vocabulary has no tokens for such letters."
    if not _has_bert_normalizer(subject):
        return
    if subject.gguf:
        yield SetKey(f"normalizer.{setting}", True, reason)
        return
    yield SetJson(TOKENIZER_JSON, ("normalizer", setting), True, reason)
    key = _CONFIG_KEYS[setting]
    if key in subject.json.tokenizer_config:
        yield SetJson(TOKENIZER_CONFIG, (key,), True, reason)

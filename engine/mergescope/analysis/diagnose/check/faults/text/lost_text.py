"""Ordinary text that is lost or damaged on its way to the model, or that cannot be encoded at all."""

import re
import string
import unicodedata
from collections.abc import Iterator

from mergescope.analysis.diagnose.check.findings import Finding
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.diagnose.conversation import QUESTION
from mergescope.analysis.inputs import as_text, chips_of, ids_of, name_of
from mergescope.analysis.merging import has_affixes
from mergescope.formats import spelling
from mergescope.report.prose import listed, quoted
from mergescope.spec import Bpe, CharsMap, LongestMatch, Lookup
from mergescope.strings import Strings

_RARE_TEXT = "a 𓀀 b"  # No vocabulary has a token for an Egyptian hieroglyph.
_ADD_OR_RETRAIN = "Add tokens for them and fine-tune, or train the tokenizer with byte fallback and no normalization."
_FEW_TOKENS = 5000  # So small a vocabulary was trained on little text, which may lack any character.
# What normalizers do, each with a text that shows it.
_NORMALIZED_TEXTS = {
    "lowercases": "Paris",
    "strips accents": "café",
    "strips Japanese voicing marks": "バス",
    "strips vowel signs": "कुछ",
    "takes Korean syllables apart": "한",
    "replaces compatibility characters, as NFKC does": "x²…",
}
_MANY_TOKENS = 0.05  # With this share of tokens in a script, a vocabulary was made for it.
# Texts that a model for chat or code must get as they are, by what each one holds.
_SPACED_TEXTS = {
    "spaces": "one two",
    "newlines": "one\ntwo",
    "indentation": "if x:\n    y",
    "punctuation": "a, b: (c)",
}
_LETTERED_TEXTS = {"accents": "un café", "capitals": "One Two", "full-width characters": "好，x²"}


def missing_unknown_token(subject: Subject) -> Iterator[Finding]:
    """A vocabulary without byte tokens needs an unknown token for the characters that it lacks."""
    spec = subject.spec
    is_byte_level = subject.is_spelled_out or (isinstance(spec.model, Bpe) and spec.model.unit == "byte")
    if (
        not subject.has_tokenizer_json
        or is_byte_level
        or spec.fallback.byte_ids
        or spec.fallback.unknown_id is not None
    ):
        return
    subject.require_ids()
    ids = ids_of(subject.tokenizer, _RARE_TEXT)
    outcome = "makes tokenizers raise an error" if ids is None else "is dropped without a word"
    yield Finding(
        "unknown-token",
        "warning",
        "There is no unknown token",
        "The model of tokenizer.json names no unknown token, or one that is not in its vocabulary. A character that "
        f"has no token, as in {quoted(_RARE_TEXT)}, {outcome}.",
        "Put the unknown token into the model's own vocabulary, and name it as the model's `unk_token` or `unk_id`.",
        {"text": _RARE_TEXT, "ids": ids},
    )


def _no_unknown_line(subject: Subject) -> Iterator[Finding]:
    if not subject.tokenizer.refusal and ids_of(subject.tokenizer, _RARE_TEXT) is None:
        yield Finding(
            "unknown-token",
            "warning",
            "There is no unknown token",
            f"vocab.txt has no line for it. A character that has no token, as in {quoted(_RARE_TEXT)}, makes "
            "tokenizers raise an error.",
            "Get vocab.txt again. If a line such as `[UNK]` was lost, every later id is wrong too.",
            {"text": _RARE_TEXT, "ids": None},
        )


def misnamed_unknown_token(subject: Subject) -> Iterator[Finding]:
    """vocab.txt names no roles, so loaders look for BERT's names unless a config gives others."""
    tokenizer = subject.tokenizer
    if subject.spec.about.format == "vocab.txt" and tokenizer.token_to_id("<unk>") is None:
        yield from _no_unknown_line(subject)
    is_bare = subject.spec.about.format == "vocab.txt" and "unk_token" not in subject.json.tokenizer_config
    if is_bare and tokenizer.token_to_id("<unk>") is not None and b"[UNK]" not in subject.spec.vocabulary.pieces:
        yield Finding(
            "unknown-token",
            "warning",
            "The unknown token has another name than loaders expect",
            "The vocabulary has `<unk>`, and no `[UNK]`. BERT's loaders look for `[UNK]`, `[CLS]` and `[SEP]`, and "
            "fail or append them.",
            "Name this vocabulary's own in tokenizer_config.json, as `unk_token`, `cls_token` and `sep_token`.",
            {"text": "<unk>"},
        )


def altered_text(subject: Subject) -> Iterator[Finding]:
    if finding := _changed_before_merging(subject) or _space_as_bytes(subject) or _unwritable_characters(subject):
        yield finding


def _changed_before_merging(subject: Subject) -> Finding | None:
    """A vocabulary that can spell any text, behind a normalizer or a split that takes some of it away."""
    family = subject.family
    tokenizer = subject.tokenizer
    model = subject.spec.model
    if family and family.eos is None:  # Encoders do tidy their input.
        texts = _SPACED_TEXTS | _LETTERED_TEXTS
        premise = f"This is the vocabulary of {family.name}, which takes text as it is."
        repair = subject.copy_from_original("those settings")
    elif isinstance(model, Bpe) and model.unit == "byte" and not has_affixes(model):
        texts = _SPACED_TEXTS
        premise = "A byte-level vocabulary can spell any text, and decoding should give it back."
        repair = "Leave out the step that removes or adds whitespace, such as Whitespace before ByteLevel."
    else:
        return None
    for what, text in texts.items() if subject.may_generate else ():
        ids = ids_of(tokenizer, text)
        if ids is None or set(ids).intersection(subject.added_ids.values()):
            continue
        kept = _kept(subject, text)
        if kept != text:
            return Finding(
                "text-altered",
                "warning",
                f"The model does not get a text's {what}",
                f"{premise} But the file's normalizer or pre-tokenizer turns {quoted(text)} into {quoted(kept)}.",
                repair,
                {"text": text, "kept": kept, "ids": ids},
                (("Tokens", chips_of(tokenizer, ids)),),
            )
    return None


def _space_as_bytes(subject: Subject) -> Finding | None:
    byte_ids = subject.spec.fallback.byte_ids
    if not byte_ids:
        return None
    ids = ids_of(subject.tokenizer, "a b") or []
    if not {byte_ids[byte] for byte in spelling.METASPACE.encode()} <= set(ids):
        return None
    return Finding(
        "text-altered",
        "warning",
        "There is no token for a space",
        "A space is written as `▁`, and the vocabulary lacks that token. So it takes three byte tokens, which most "
        "decoders print as `▁`.",
        "Train the tokenizer again, so that it has `▁`.",
        {"text": "a b", "ids": ids},
        (("`a␣b` is now", chips_of(subject.tokenizer, ids)),),
    )


def _unwritable_characters(subject: Subject) -> Finding | None:
    """Characters on every keyboard that a model can neither read nor write."""
    tokenizer = subject.tokenizer
    # A vocabulary of characters or words is made for one narrow kind of text.
    if isinstance(subject.spec.model, Lookup) or tokenizer.refusal:
        return None
    without = [ids_of(tokenizer, text) for text in ("ab", "a b")]
    unknown_id = subject.spec.fallback.unknown_id
    if unknown_id in (without[1] or ()):
        return None  # It is not for text in Latin letters.
    lost = []
    for character in ("\n\t" if subject.may_generate else "") + string.punctuation + string.digits:
        ids = ids_of(tokenizer, f"a{character}b")
        if ids is not None and (ids in without or unknown_id in ids):
            lost.append(character)
    # WordPiece may have a letter only with `##`, and then no word that starts with it can be spelled in pieces.
    lost += [letter for letter in string.ascii_lowercase if unknown_id in (ids_of(tokenizer, letter) or ())]
    if not lost:
        return None
    is_word_piece = isinstance(subject.spec.model, LongestMatch)
    is_grave = subject.continues_text or (tokenizer.vocab_size > _FEW_TOKENS and bool(set(lost).intersection(".,?!")))
    return Finding(
        "text-altered",
        "warning" if is_grave else "note",
        f"{'Newlines and other' if lost[0].isspace() else 'Some'} everyday characters do not reach the model",
        f"{'Each of ' if lost[1:] else ''}{listed(map(quoted, lost), 10)} becomes the unknown token or a space, or is "
        "dropped, at least in some places. The vocabulary has no token for it, or the normalizer takes it away.",
        "Add tokens for them, and fine-tune." if is_word_piece else _ADD_OR_RETRAIN,
        {"characters": lost},
        is_common=subject.family is not None,
    )


def normalized_text(subject: Subject) -> Iterator[Finding]:
    """What the normalizer changes for good. That is meant, unless it ruins the script that the vocabulary is for."""
    if not subject.spec.normalize or subject.tokenizer.refusal:
        return
    changed = {}
    for what, text in _NORMALIZED_TEXTS.items():
        if ids_of(subject.tokenizer, text) is None:
            continue
        kept = _kept(subject, text).replace(" ", "")
        if kept != text:
            # Korean letters are drawn as one syllable again, unless something stands between them.
            parts = list(kept) if unicodedata.normalize("NFC", kept) == text else [kept]
            changed[what] = f"{quoted(text)} → {' + '.join(map(quoted, parts))}"
    if not changed:
        return
    has_map = any(isinstance(step, CharsMap) for step in subject.spec.normalize)
    in_sentencepiece = " In SentencePiece, that is the rule `identity`." if has_map else ""
    strips_kana = "strips Japanese voicing marks" in changed and _kept(subject, "バス") == "ハス"
    ruins_kana = strips_kana and _share_with(subject, "[ぁ-ヿ]") > _MANY_TOKENS
    yield Finding(
        "text-normalized",
        "warning" if ruins_kana else "note",
        "Stripping accents changes Japanese words" if ruins_kana else "The normalizer changes some text for good",
        f"It {listed((f'{what} ({example})' for what, example in changed.items()), len(changed))}. The model cannot "
        "tell such texts apart, and decoding does not bring them back.",
        f"To keep them, train the tokenizer without that step.{in_sentencepiece}",
        {"changes": list(changed)},
        is_common=not ruins_kana,
    )


def _kept(subject: Subject, text: str) -> str:
    """What is left of a text before any token is looked for."""
    chunks = subject.tokenizer.trace(text).chunks
    data = b"".join(chunk.data for chunk in chunks)
    if subject.is_spelled_out:
        data = spelling.unspell(Strings.of([data]))[0]
    return as_text(data).replace("▁", " ").strip()


def _share_with(subject: Subject, pattern: str) -> float:
    contents = subject.spec.vocabulary.contents
    return sum(bool(re.search(pattern, as_text(content))) for content in contents) / len(contents)


def stripped_whitespace(subject: Subject) -> Iterator[Finding]:
    """The template writes whitespace beside a marker whose flags swallow it."""
    prompt = subject.conversations.prompt or ""
    stripping = [token for token in subject.spec.special.tokens if token.lstrip or token.rstrip]
    swallowing = [
        token.id
        for token in stripping
        if (token.rstrip and f"{as_text(token.text)}\n" in prompt)
        or (token.lstrip and f"\n{as_text(token.text)}" in prompt)
    ]
    if not swallowing or QUESTION not in prompt:
        return
    names = listed(name_of(subject.tokenizer, token_id) for token_id in swallowing)
    cause = "llama.cpp does that for this model's name" if subject.gguf else "Their `lstrip` or `rstrip` flag does that"
    yield Finding(
        "whitespace-stripped",
        "note",
        "The template's newlines never reach the model",
        f"The whitespace beside {names} is dropped while encoding. {cause}. Phi-3 was trained this way, but a program "
        "that ignores such flags gives the model other ids.",
        "None is needed, if the model was trained this way.",
        {"ids": swallowing},
        is_common=subject.architecture.startswith("phi"),
    )

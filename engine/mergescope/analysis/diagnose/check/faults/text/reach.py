"""The steps before merging keep text from reaching the vocabulary's own tokens.

A vocabulary is trained on what those steps leave, so each of its tokens passes through them whole. That shows a wrong
normalizer or pre-tokenizer even where nothing is known of the model.
"""

import re
from collections.abc import Iterator

import numpy as np

from mergescope.analysis.diagnose.check.findings import Finding
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.diagnose.conversation import looks_like_marker
from mergescope.analysis.diagnose.search import encode_all, forgiving
from mergescope.analysis.inputs import as_text, chips_of, ids_of
from mergescope.pipeline.merge_stage import merge_stage_alone
from mergescope.pipeline.settings import has_dummy_space
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, quoted
from mergescope.spec import Bpe, Kind

_SAMPLE_SIZE = 8000
_FEWEST_TOKENS = 200
_TWO_WORDS = re.compile(rb"\w \w")
_MOST_LOST_SHARE = 0.005  # Healthy vocabularies lose a tenth of this, to quirks of their trainers.


def tokens_out_of_reach(subject: Subject) -> Iterator[Finding]:
    if subject.family and subject.family.pres:
        return  # Its right pattern is known. That of Qwen does cut some of its tokens, which were appended.
    subject.require_ids()
    tokenizer = subject.tokenizer
    texts = _whole_texts(subject)
    lost = _not_given(tokenizer, texts)
    # Merging or scores may pass a token over by themselves, which is another matter.
    pieces = {token_id: subject.spec.vocabulary.pieces[token_id] for token_id in lost}
    lost = sorted(set(lost).difference(_not_given(merge_stage_alone(tokenizer), pieces)))
    if len(texts) < _FEWEST_TOKENS or len(lost) <= _MOST_LOST_SHARE * len(texts):
        return
    example = texts[lost[0]]
    ids = ids_of(tokenizer, example)
    if ids is None:
        return  # It has no unknown token, which is reported by itself.
    chunks = [chunk.data for chunk in tokenizer.trace(example).chunks]
    piece = pieces[lost[0]]
    reaches = "No text reaches"
    if any(piece in chunk for chunk in chunks):
        if sum(bool(_TWO_WORDS.search(text, 1)) for text in texts.values()) > _MOST_LOST_SHARE * len(texts):
            return  # It was trained without a split, so a token may rightly join the word before.
        reaches = "Running text does not reach"
        stage = "pre-tokenizer"
        cause = "does not separate them from the word before"
    elif piece in b"".join(chunks):
        stage = "pre-tokenizer"
        cause = "cuts them apart"
    else:
        stage = "normalizer"
        cause = f"turns {quoted(example)} into {quoted(b' '.join(chunks))}"
    share = len(lost) / len(texts)
    examples = listed(quoted(tokenizer.token_bytes(token_id)) for token_id in lost[:4])
    repair = subject.copy_from_original(f"the {stage}")
    if stage == "normalizer" and subject.spec.about.format == "vocab.txt":
        repair = "vocab.txt holds no settings. Give `do_lower_case` and `strip_accents` as in training, in the config."
    yield Finding(
        "tokens-out-of-reach",
        "warning",
        f"The {stage} does not fit the vocabulary",
        f"{reaches} about {share:.1%} of the vocabulary's words, such as {examples}, since the {stage} "
        f"{cause}. The vocabulary was trained with other settings, or these tokens were appended to it.",
        repair,
        {"share": share, "text": as_text(example), "ids": ids, "lost": lost[:100]},
        ((f"{quoted(example)} is now", chips_of(tokenizer, ids)),),
    )


def _whole_texts(subject: Subject) -> dict[int, bytes]:
    """For a sample of the tokens that can start a chunk, a text that should give each."""
    vocabulary = subject.spec.vocabulary
    model = subject.spec.model
    needs_no_space = isinstance(model, Bpe) and model.unit == "byte" and not has_dummy_space(subject.spec)
    ids = np.flatnonzero(vocabulary.kinds == Kind.NORMAL)
    ids = ids[:: len(ids) // _SAMPLE_SIZE + 1]
    prefix = model.continuing_prefix if isinstance(model, Bpe) else b""
    texts = {}
    for token_id, content in zip(ids.tolist(), vocabulary.contents.take(ids), strict=True):
        text = content.decode(errors="replace")
        if not text.strip() or "\ufffd" in text or looks_like_marker(text):
            continue
        if prefix and vocabulary.pieces[token_id].startswith(prefix):
            continue
        if content.startswith(b" "):
            texts[token_id] = b"a" + content
        elif needs_no_space:
            texts[token_id] = content
    return texts


def _not_given(tokenizer: Tokenizer, texts: dict[int, bytes]) -> list[int]:
    """The ids that are not among those of their own text."""
    wanted = np.fromiter(texts, np.int64, len(texts))
    ids, counts = encode_all(forgiving(tokenizer), list(texts.values()))
    return np.setdiff1d(wanted, ids[ids == np.repeat(wanted, counts)]).tolist()

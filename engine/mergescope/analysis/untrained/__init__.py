"""Finds the tokens that a model's weights never learned. No tokenizer file shows those."""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.chat.battery import battery
from mergescope.analysis.chat.template import prompt_ids, render_requests
from mergescope.analysis.compare.counting import count
from mergescope.analysis.inputs import Loadable, as_text, name_of, opened
from mergescope.analysis.untrained.result import RankedToken, Untrained
from mergescope.analysis.untrained.scoring import Ids, score_rows
from mergescope.analysis.vocabulary import shown
from mergescope.corpus import Corpus
from mergescope.corpus.blocks import Malformed
from mergescope.display import counted
from mergescope.errors import MergescopeError
from mergescope.formats.files import File
from mergescope.formats.stored import stored_json
from mergescope.formats.weights.embeddings import find_embeddings
from mergescope.formats.weights.matrix import Rows
from mergescope.output import StrPath
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.progress import Progress
from mergescope.report.prose import listed
from mergescope.sources import weight_files
from mergescope.spec import Kind, Vocabulary

__all__ = ["RankedToken", "Untrained", "hub_name", "untrained"]

# On GPT-2, the tokens that running the model shows to be untrained score under about this share of the median.
_SUSPECT_SHARE = 0.4
_ROUNDING = 1e-4  # What storing a row in 16 bits can add to its distance.
_BYTES_NOT_IN_UTF8 = (0xC0, 0xC1, *range(0xF5, 0x100))


def untrained(
    source: Loadable,
    *,
    corpus: Corpus | StrPath | Sequence[StrPath] | None = None,
    template: str | None = None,
    top: int = 100,
    weights: Sequence[File] | None = None,
    progress: Progress | None = None,
) -> Untrained:
    """Rank a model's tokens by how little training has changed their embedding rows. No model is run.

    `source` is a GGUF, a folder with safetensors, a name, or a tokenizer that was loaded from one. The result's
    `tokens` are the `top` most suspect, and `used` are the suspects that the chat template or a `corpus` uses.
    `template` is another template to try, such as the one that a base model will be tuned with. `weights` are the
    files to read, if they are not beside the tokenizer.
    """
    tokenizer = opened(_folder_of_weights(source))
    declared_tied = stored_json(tokenizer.spec).config.get("tie_word_embeddings")
    files = _weight_files(tokenizer) if weights is None else weights
    embeddings = find_embeddings(files, tokenizer.name, tokenizer.vocab_size, declared_tied)
    matrix = embeddings.input
    size = min(matrix.rows, tokenizer.vocab_size)
    notes = []
    if size < tokenizer.vocab_size:
        notes.append(f"The ids from {size:,} on have no row at all, so the model cannot read them.")
    in_template = _ids_used_in_chat(tokenizer, template, notes)
    occurrences, malformed = _count_corpus(tokenizer, corpus)

    unreachable = _unreachable_rows(tokenizer.spec.vocabulary, matrix.rows)
    method, scores, norms, reference_ids = score_rows(embeddings, size, unreachable, progress)
    ranked = np.flatnonzero(~np.isin(np.arange(size), unreachable))
    order = ranked[np.argsort(scores[ranked], kind="stable")]
    median = float(np.median(scores[ranked]))
    if not median > 0:
        raise MergescopeError(f"Most rows of {matrix.name} are zero or alike, so these are not trained weights.")
    threshold = _SUSPECT_SHARE * median
    suspects = order[scores[order] < threshold].tolist()

    untouched_score = _untouched_score(scores[reference_ids], threshold)

    def described(token_id: int) -> RankedToken:
        return RankedToken(
            id=token_id,
            token=as_text(shown(tokenizer.spec.vocabulary)[token_id]),
            score=float(scores[token_id]),
            relative_score=float(scores[token_id]) / median,
            norm=float(norms[token_id]),
            suspect=bool(scores[token_id] < threshold),
            untouched=bool(scores[token_id] < untouched_score),
            special=bool(tokenizer.spec.vocabulary.kinds[token_id] in (Kind.CONTROL, Kind.USER_DEFINED)),
            in_template=token_id in in_template,
            occurrences=None if occurrences is None else int(occurrences[token_id]),
        )

    used = [described(i) for i in suspects if i in in_template or (occurrences is not None and occurrences[i])]
    used.sort(key=lambda token: (not token.in_template, -(token.occurrences or 0)))
    return Untrained(
        summary=_summary(tokenizer, len(suspects), used, bool(in_template), corpus is not None),
        method=method,
        tensor=matrix.name,
        tensor_type=matrix.type_name,
        tied=embeddings.tied,
        median=median,
        threshold=threshold,
        suspects=len(suspects),
        reference_ids=tuple(reference_ids.tolist()),
        not_ranked=len(unreachable),
        tokens=tuple(map(described, order[:top].tolist())),
        used=tuple(used),
        notes=tuple(notes),
        tokenizer=tokenizer,
        matrix=matrix,
        scores=scores,
        order=order,
        malformed=malformed,
    )


def _folder_of_weights(source: Loadable) -> Loadable:
    """A safetensors file holds no tokenizer, so its folder is opened."""
    if isinstance(source, str | os.PathLike) and os.fspath(source).endswith(".safetensors") and os.path.isfile(source):
        return os.path.dirname(os.path.abspath(source))
    return source


def hub_name(tokenizer: Tokenizer) -> str | None:
    """The name under which the weights are on the Hub, if the tokenizer came from there. No file's name has a slash."""
    source = tokenizer.spec.about.source
    return source if source and "/" in source else None


def _weight_files(tokenizer: Tokenizer) -> Sequence[File]:
    place = hub_name(tokenizer) or tokenizer.spec.about.path
    return weight_files(place) if place else ()


def _unreachable_rows(vocabulary: Vocabulary, rows: int) -> Ids:
    """The bytes that UTF-8 never uses, and then the padding."""
    single_bytes = np.flatnonzero(vocabulary.contents.lengths == 1)
    values = vocabulary.contents.data[vocabulary.contents.starts[single_bytes]]
    impossible = single_bytes[np.isin(values, _BYTES_NOT_IN_UTF8)]
    padding = np.append(np.flatnonzero(vocabulary.kinds == Kind.UNUSED), np.arange(len(vocabulary), rows))
    ids = np.union1d(impossible, padding)
    return ids[ids < rows]


def _untouched_score(reference_scores: Rows, threshold: float) -> float:
    """Under this score, a row cannot be told from the unused ones. A little training already takes it past that."""
    if not len(reference_scores):
        return threshold
    return min(threshold, 2 * float(reference_scores.max()) + _ROUNDING)


def _ids_used_in_chat(tokenizer: Tokenizer, template: str | None, notes: list[str]) -> set[int]:
    """The ids of many kinds of conversation, and the declared stop ids. Empty if there is no template."""
    if template is None and not tokenizer.spec.about.chat_templates:
        return set()
    try:
        rendered = render_requests(tokenizer, battery().values(), template=template)
        ids = {token_id for each in rendered if not each.error for token_id in prompt_ids(tokenizer, each.text)}
    except MergescopeError as error:
        if template is not None:
            raise
        notes.append(f"The chat template was not examined. {error}")
        return set()
    return ids and ids | set(tokenizer.spec.about.stop_ids)


def _count_corpus(
    tokenizer: Tokenizer, corpus: Corpus | StrPath | Sequence[StrPath] | None
) -> tuple[NDArray[np.int64] | None, Malformed]:
    if corpus is None:
        return None, Malformed()
    statistics = count({tokenizer.name: tokenizer}, corpus if isinstance(corpus, Corpus) else Corpus(corpus))
    return statistics.usages[0].counts, statistics.malformed


def _summary(
    tokenizer: Tokenizer, suspects: int, used: Sequence[RankedToken], has_template: bool, has_corpus: bool
) -> str:
    if not suspects:
        return f"No token of {tokenizer.name} stands out as untrained."
    sentences = [f"{counted(suspects, 'token')} of {tokenizer.name} may never have been trained."]
    untouched = [name_of(tokenizer, token.id) for token in used if token.in_template and token.untouched]
    moved = [name_of(tokenizer, token.id) for token in used if token.in_template]
    if untouched:
        sentences.append(f"Its chat prompts use {listed(untouched, 3)}, so it may not follow the turns, or stop.")
    elif moved:
        sentences.append(
            f"Its chat prompts use {listed(moved, 3)}, which training has moved only a little, as is usual for tokens "
            "that are first met in fine-tuning."
        )
    elif has_template:
        sentences.append("The chat template uses none of them.")
    if has_corpus:
        in_corpus = [token.occurrences for token in used if token.occurrences]
        times = f"{len(in_corpus):,} of them, {counted(sum(in_corpus), 'time')} in all" if in_corpus else "none of them"
        sentences.append(f"The corpus uses {times}.")
    return " ".join(sentences)

"""A folder holds its vocabulary twice: in tokenizer.json, and in an older file such as tokenizer.model or vocab.txt.

Each program reads only one of them, so an edit to one, or a file from another model, goes unnoticed.
"""

import os
from collections.abc import Iterator

import numpy as np

from mergescope.analysis.diagnose.check.findings import MOST_LISTED, Finding
from mergescope.analysis.diagnose.check.subject import TOKENIZER_CONFIG, TOKENIZER_JSON, Subject
from mergescope.analysis.inputs import as_text, name_of
from mergescope.display import counted
from mergescope.errors import MergescopeError
from mergescope.formats import impostors
from mergescope.formats.files import File, LocalFile, read_text
from mergescope.formats.folders import SENTENCEPIECE_NAMES, usual_name
from mergescope.formats.huggingface.bare_files import read_merges
from mergescope.formats.huggingface.parts.tables import read_ids
from mergescope.formats.recognize import Content, recognize
from mergescope.formats.sentencepiece.reader import read_alone
from mergescope.kernels.tables.index import Index
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, quoted
from mergescope.spec import Bpe, Kind, Spec, Vocabulary
from mergescope.strings import Strings

# Marian's source.spm holds only half of its vocabulary.
_NAMES = {*SENTENCEPIECE_NAMES, "vocab.json", "vocab.txt", "merges.txt"} - {"source.spm"}
_FAIRSEQ_SHIFTS = (1, 4)  # The classes of XLM-RoBERTa and CamemBERT add these to a SentencePiece model's ids.
_PEGASUS_SHIFT = 103
_NORMALIZED_TEXTS = ("Hello world", "Hello  world", "Hello\nworld", "ﬁve ２")
_SAVE_AGAIN = "Keep the file that the model was trained with, and remove or rewrite the other."


def older_files(subject: Subject) -> dict[str, LocalFile]:
    """Return the other vocabulary files beside a tokenizer.json, by their usual names."""
    about = subject.spec.about
    # A tokenizer.json may itself have been saved under one of those names.
    paths = {usual_name(os.path.basename(path)): path for path in about.paths if path != about.path}
    return {name: LocalFile(path) for name, path in paths.items() if name in _NAMES and os.path.isfile(path)}


def second_vocabulary(subject: Subject) -> Iterator[Finding]:
    for name, file in older_files(subject).items():
        try:
            if description := impostors.by_start(file.read(0, 1000)):
                raise MergescopeError(f"{file.name} is {description}")
            if name == "vocab.json":
                table = read_ids(file)
                yield from _other_ids(subject, file, table.texts, table.numbers.astype(np.int64))
            elif name == "vocab.txt":
                lines = Strings.of(line.strip(" \r").encode() for line in read_text(file).rstrip("\r\n").split("\n"))
                conflicts = list(_other_ids(subject, file, lines, np.arange(len(lines))))
                yield from conflicts or _cut_off(subject, file, len(lines))
            elif name == "merges.txt":
                yield from _other_merges(subject, file)
            else:
                yield from _sentencepiece(subject, file)
        except MergescopeError as error:
            message = f"{error} tokenizer.json is whole, but {_readers(file)} read this file, and fail."
            yield _conflict(file, f"{file.name} cannot be read", message, "Get that file again, or remove it.")


def _readers(file: File) -> str:
    if usual_name(file.name) in SENTENCEPIECE_NAMES:
        return "llama.cpp's converter and slow tokenizers (`use_fast=False`)"
    return "slow tokenizers (`use_fast=False`) and some converters"


def _conflict(file: File, title: str, message: str, repair: str, **evidence: object) -> Finding:
    return Finding("file-conflict", "warning", title, message, repair, {"file": file.name, **evidence})


def _sentencepiece(subject: Subject, file: File) -> Iterator[Finding]:
    content, file = recognize(file)
    if content != Content.SENTENCEPIECE:
        kind = "a tiktoken rank file" if content == Content.TIKTOKEN else "a file of another format"
        message = f"It is {kind}, though {_readers(file)} take a file of that name for SentencePiece, and fail on it."
        yield _conflict(file, f"{file.name} is not a SentencePiece model", message, "Move it out of the folder.")
        return
    model = read_alone(file)
    vocabulary = model.vocabulary
    ids = np.flatnonzero(np.isin(vocabulary.kinds, (Kind.NORMAL, Kind.USER_DEFINED, Kind.BYTE)))
    texts = vocabulary.spellings.take(ids)
    shifts = Index.of(subject.spec.vocabulary.spellings).find(texts) - ids
    usual_shift = int(np.median(shifts)) if len(shifts) else 0
    may_be_shifted = not subject.continues_text or subject.architecture == "xglm"
    is_shifted = usual_shift in (*_FAIRSEQ_SHIFTS, _PEGASUS_SHIFT) and may_be_shifted
    conflicts = list(_other_ids(subject, file, texts, ids + usual_shift if is_shifted else ids))
    yield from conflicts
    if not conflicts and not subject.tokenizer.refusal and not model.refusal:
        yield from _other_normalizing(subject, file, model)
    if not conflicts and not is_shifted:
        yield from _markers_typed_normal(subject, file, vocabulary)
        yield from _added_only_to_json(subject, file, len(vocabulary))


def _other_ids(subject: Subject, file: File, texts: Strings, ids: np.ndarray) -> Iterator[Finding]:
    """The file gives `texts` these `ids`. tokenizer.json may have further tokens, but must agree on those."""
    tokenizer = subject.tokenizer
    own_ids = Index.of(subject.spec.vocabulary.spellings).find(texts)
    is_last = Index.of(texts).find(texts) == np.arange(len(texts))
    places = np.flatnonzero((own_ids != ids) & is_last & (texts.lengths > 0))
    if not len(places):
        return
    token_id = int(ids[places[0]])
    has_it = 0 <= token_id < tokenizer.vocab_size
    in_json = quoted(tokenizer.id_to_token(token_id)) if has_it else "no token"
    if len(places) > len(texts) / 2:
        title = f"tokenizer.json and {file.name} are different vocabularies"
        cause = f"One of them is stale, or is another model's: {file.name} has {ids.max() + 1:,} tokens, and "
        cause += f"tokenizer.json has {tokenizer.vocab_size:,}."
    else:
        title = f"tokenizer.json and {file.name} disagree on {counted(len(places), 'token')}"
        cause = "One of them was edited, and the other was not."
    message = f"{cause} Id {token_id} is {quoted(texts[places[0]])} in {file.name}, and {in_json} in tokenizer.json. "
    message += f"transformers reads tokenizer.json, while {_readers(file)} read {file.name}."
    if rows := subject.spec.about.embedding_rows:
        message += f" The model's `vocab_size` is {rows:,}."
    yield _conflict(file, title, message, _SAVE_AGAIN, count=len(places), ids=ids[places[:MOST_LISTED]].tolist())


def _cut_off(subject: Subject, file: File, size: int) -> Iterator[Finding]:
    if lost := int((subject.spec.vocabulary.kinds[size:] == Kind.NORMAL).sum()):
        message = f"It ends after {size:,} tokens, and lacks {lost:,} ordinary ones that tokenizer.json has. So "
        message += f"{_readers(file)} give other ids."
        yield _conflict(file, f"{file.name} is cut off", message, "Get that file again, or remove it.", count=lost)


def _other_normalizing(subject: Subject, file: File, model: Spec) -> Iterator[Finding]:
    """A converter may leave out what a SentencePiece model does to a text, such as collapsing runs of spaces."""
    # Only the steps of the model are wanted, so its vocabulary is never compiled.
    with_its_steps = subject.tokenizer.replace(normalize=model.normalize, split=model.split)
    # These slow tokenizers lowercase a text themselves, before SentencePiece sees it.
    is_lowercased = subject.json.tokenizer_config.get(
        "do_lower_case", subject.json.tokenizer_class == "AlbertTokenizer"
    )
    for text in map(str.lower, _NORMALIZED_TEXTS) if is_lowercased else _NORMALIZED_TEXTS:
        in_model = _merged_text(with_its_steps, text)
        in_json = _merged_text(subject.tokenizer, text)
        if subject.json.tokenizer_config.get("add_prefix_space") is False:  # Slow tokenizers obey that too.
            in_model = in_model.removeprefix("▁")
            in_json = in_json.removeprefix("▁")
        if in_model != in_json:
            message = f"{file.name} turns {quoted(text)} into {quoted(in_model)}, and tokenizer.json into "
            message += f"{quoted(in_json)}. So slow tokenizers (`use_fast=False`) give other ids than fast ones."
            title = f"tokenizer.json and {file.name} normalize text differently"
            repair = f"If the model was trained with {file.name}, write tokenizer.json anew with `mergescope convert`."
            yield _conflict(file, title, message, repair, text=text)
            return


def _merged_text(tokenizer: Tokenizer, text: str) -> str:
    """The text as it reaches the merge stage."""
    return as_text(b"".join(chunk.data for chunk in tokenizer.trace(text, by_word=False).chunks))


def _markers_typed_normal(subject: Subject, file: File, pieces: Vocabulary) -> Iterator[Finding]:
    listed_ids = subject.json.tokenizer_config.get("added_tokens_decoder") or {}
    special = [token.id for token in subject.spec.special.tokens if token.special and token.id < len(pieces)]
    ids = [i for i in special if pieces.kinds[i] == Kind.NORMAL and str(i) not in listed_ids]
    ids = [token_id for token_id in ids if as_text(pieces.spellings[token_id]).startswith(("<", "["))]
    if ids and subject.continues_text:
        yield _conflict(
            file,
            f"Special tokens are ordinary pieces in {file.name}",
            f"tokenizer.json marks {_names(subject, ids)} as special, but the type in {file.name} is `normal`. "
            "llama.cpp's converter takes that type, so in a GGUF such a token falls into pieces.",
            f"List them in `added_tokens_decoder` of {TOKENIZER_CONFIG}, which the converter reads too.",
            ids=ids[:MOST_LISTED],
        )


def _added_only_to_json(subject: Subject, file: File, size: int) -> Iterator[Finding]:
    stored = subject.json
    listed_ids = {*(stored.tokenizer_config.get("added_tokens_decoder") or ()), *map(str, stored.added_tokens.values())}
    ids = [token_id for token_id in range(size, subject.tokenizer.vocab_size) if str(token_id) not in listed_ids]
    if ids and subject.continues_text:
        yield _conflict(
            file,
            f"Added tokens are only in {TOKENIZER_JSON}",
            f"{file.name} ends before {_names(subject, ids)}, and neither added_tokens.json nor {TOKENIZER_CONFIG} "
            "lists them. llama.cpp's converter reads only those three files, so a GGUF gets placeholders for them.",
            f"List them in `added_tokens_decoder` of {TOKENIZER_CONFIG}.",
            ids=ids[:MOST_LISTED],
        )


def _other_merges(subject: Subject, file: File) -> Iterator[Finding]:
    model = subject.spec.model
    if not isinstance(model, Bpe) or model.merges is None:
        return
    spellings = subject.spec.vocabulary.spellings
    theirs = Index.of(spellings).find(read_merges(file).texts).reshape(-1, 2)
    ours = model.merges[:, :2]
    # Without a line for its version, some readers drop the first merge in its place.
    if np.array_equal(theirs, ours) or np.array_equal(theirs[1:], ours) or (ours >= len(spellings)).any():
        return
    shared = min(len(theirs), len(ours))
    rank = int(np.append(np.flatnonzero((theirs[:shared] != ours[:shared]).any(axis=1)), shared)[0])
    message = f"{file.name} has {len(theirs):,} merges, tokenizer.json has {len(ours):,}, and they part at merge "
    message += f"{rank:,}. transformers reads tokenizer.json, while {_readers(file)} read {file.name}."
    yield _conflict(file, f"tokenizer.json and {file.name} have different merges", message, _SAVE_AGAIN, rank=rank)


def _names(subject: Subject, ids: list[int]) -> str:
    return listed((name_of(subject.tokenizer, token_id) for token_id in ids[:3]), 3, len(ids))

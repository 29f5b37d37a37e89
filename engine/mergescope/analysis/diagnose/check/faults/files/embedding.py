"""The number of tokens against the number of rows that the model has for them."""

from collections.abc import Iterator

from mergescope import limits
from mergescope.analysis.diagnose.check.edits import Edit, Resize
from mergescope.analysis.diagnose.check.findings import MOST_LISTED, CannotExamine, Finding
from mergescope.analysis.diagnose.check.stop_ids import configured_ids
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.inputs import as_text, name_of
from mergescope.analysis.vocabulary import PLACEHOLDER
from mergescope.display import counted
from mergescope.formats.stored import token_text, writes_audio
from mergescope.report.prose import listed
from mergescope.spec import Kind

_MOST_SPARE_SHARE = 0.2  # Models round their rows up by a few hundred, or keep a few thousand for later.
_FEWEST_SUSPECT_ROWS = 5000
_MOST_LOST_TOKENS = 16
_MOST_ADDED = 500  # With more, it is the vocabulary of a later model of that family.
_ROUNDINGS = (8, 100)  # Padding rounds the number of rows up to a multiple of one of these.
# llama.cpp lets these architectures, and their variants such as inkling2_loop, have more rows than tokens.
_WITH_SPARE_ROWS = ("inkling2", "eagle3")
# These are known to have one row of `output.weight` for each token. Draft and speech models do not.
_WITH_FULL_OUTPUT = ("llama", "qwen2", "qwen3", "qwen2moe", "qwen3moe", "phi3", "gpt2", "falcon")


def embedding_rows(subject: Subject) -> Iterator[Finding]:
    rows = subject.spec.about.embedding_rows
    size = subject.tokenizer.vocab_size
    stated = subject.key("vocab_size", f"{subject.architecture}.")
    may_have_spare_rows = subject.architecture.startswith(_WITH_SPARE_ROWS)
    if rows is None and type(stated) is int and (stated < size or (stated > size and not may_have_spare_rows)):
        yield Finding(
            "embedding-rows",
            "warning",
            "The vocabulary does not have the size that the file states",
            f"There are {size:,} tokens, but `vocab_size` is {stated:,}. No embedding was recognised in the file. If "
            "the model has that many rows, llama.cpp refuses it with a wrong-shape error.",
            "Convert the model again, with the tokenizer that it was trained with and all its added tokens.",
            {"tokens": size, "rows": stated, "surplus": []},
        )
    elif rows is None and writes_audio(subject.json.config):
        raise CannotExamine("the model writes audio, and its `vocab_size` is that of the audio codes")
    elif rows is None or rows < 0:
        raise CannotExamine("the file holds no `token_embd.weight`" if subject.gguf else "no config.json gives it")
    elif rows < size:
        yield _too_few_rows(subject, rows)
    elif rows > size and subject.gguf and not may_have_spare_rows:
        yield Finding(
            "embedding-rows",
            "error",
            "The vocabulary and the embedding differ in size",
            f"There are {size:,} tokens and {rows:,} embedding rows. llama.cpp wants the two equal, so the model fails "
            "to load with a wrong-shape error.",
            "If added tokens were lost, copy them with `--like ORIGINAL`. Else pad the vocabulary with unused tokens.",
            {"tokens": size, "rows": rows, "surplus": []},
            edits=_resizing(rows),
        )
    elif subject.gguf and subject.architecture in _WITH_FULL_OUTPUT:
        output_rows = subject.gguf.header.rows_of("output.weight")
        if output_rows not in (None, size):
            yield Finding(
                "embedding-rows",
                "error",
                "The vocabulary and the output matrix differ in size",
                f"There are {size:,} tokens, but `output.weight` has {output_rows:,} rows. The model fails to load "
                "with a wrong-shape error. Resizing only the input embedding after adding tokens does this.",
                "Resize both matrices in the original model, and convert it again.",
                {"tokens": size, "rows": output_rows, "surplus": []},
            )


def _too_few_rows(subject: Subject, rows: int) -> Finding:
    tokenizer = subject.tokenizer
    size = tokenizer.vocab_size
    surplus = range(rows, min(size, rows + MOST_LISTED))
    texts = [tokenizer.id_to_token(token_id) for token_id in surplus]
    only_padding = bool(subject.gguf and rows and (subject.spec.vocabulary.kinds[rows:] == Kind.UNUSED).all())
    # Models are published with a mask or image token that they never use, and that no prompt of theirs holds.
    unused_ids = [subject.spec.roles.get("mask"), subject.added_ids.get("<image_soft_token>")]
    is_harmless = not subject.gguf and all(token_id in unused_ids for token_id in surplus)
    names = listed((name_of(tokenizer, token_id) for token_id in surplus), total=size - rows)
    outcome = "It fails to load with a wrong-shape error." if subject.gguf else "A text that holds one crashes it."
    repair = "Resize the model's embedding to the tokenizer, or use the tokenizer that it was trained with."
    if only_padding:
        repair = "Remove the unused tokens at the end."
    elif set(texts) <= _listed_within(subject, rows):
        repair = "tokenizer_config.json gives them ids that other tokens hold, so they were appended. Rename those "
        repair += "tokens in the vocabulary itself."
    elif size - rows <= _empty_lines(subject):
        repair = "vocab.txt has empty lines, each of which shifts the later ids. Take out those that do not belong."
    elif all(text in subject.json.added_tokens for text in texts):
        repair += " If it was trained without them, take them out of added_tokens.json and the other files."
    return Finding(
        "embedding-rows",
        "note" if is_harmless else "error",
        "The vocabulary and the embedding differ in size",
        f"There are {size:,} tokens and {rows:,} embedding rows. The model has no row for {names}. {outcome}",
        repair,
        {"tokens": size, "rows": rows, "surplus": texts},
        edits=_resizing(rows) if only_padding else (),
        is_common=is_harmless,
    )


def _listed_within(subject: Subject, rows: int) -> set[str | None]:
    """The added tokens to which the config gives an id that has a row."""
    entries = subject.json.tokenizer_config.get("added_tokens_decoder")
    pairs = entries.items() if isinstance(entries, dict) else ()
    return {token_text(entry) for key, entry in pairs if key.isdecimal() and int(key) < rows}


def _empty_lines(subject: Subject) -> int:
    is_list = subject.spec.about.format.startswith("vocab.txt")
    return int((subject.spec.vocabulary.spellings.lengths == 0).sum()) if is_list else 0


def _resizing(rows: int) -> tuple[Edit, ...]:
    if rows > limits.MAX_TOKENS:
        return ()
    return (Resize(rows, "llama.cpp wants one token for each row of the embedding."),)


def lacks_tokens(subject: Subject) -> bool:
    """Whether a folder's model has more rows than tokens, and a number of them that padding does not give."""
    rows = subject.spec.about.embedding_rows or 0
    if subject.gguf or subject.architecture == "blip":  # BLIP's two further rows start its decoder and its encoder.
        return False
    return rows > subject.tokenizer.vocab_size and all(rows % multiple for multiple in _ROUNDINGS)


def spare_rows(subject: Subject) -> Iterator[Finding]:
    """A few rows without a token are usual. Very many mean that the tokenizer is another model's."""
    size = subject.tokenizer.vocab_size
    rows = subject.spec.about.embedding_rows or 0
    if subject.gguf:
        texts = subject.spec.vocabulary.spellings
        rows = size
        while size and PLACEHOLDER.fullmatch(as_text(texts[size - 1])):
            size -= 1
    spare = rows - size
    evidence = {"tokens": size, "rows": rows, "surplus": []}
    counts = f"The tokenizer has {size:,} real tokens, and the model has {rows:,} rows"
    if spare > max(_MOST_SPARE_SHARE * rows, _FEWEST_SUSPECT_ROWS):
        # If the model's own special ids have no token, it is the tokenizer that is wrong, and not those ids.
        configured = configured_ids(subject.json, "eos")
        lacks_eos = configured is not None and min(configured.ids) >= size
        yield Finding(
            "embedding-rows",
            "error" if lacks_eos else "warning",
            "The tokenizer is far smaller than the model's vocabulary",
            f"{counts}. Most likely it is another model's tokenizer, or it has lost the tokens that were added to it.",
            "Use the tokenizer that the model was trained with.",
            evidence,
            symptoms=("id-out-of-range", "stop-token") if lacks_eos else (),
        )
    elif lacks_tokens(subject):
        is_few = spare <= _MOST_LOST_TOKENS  # Multilingual MiniLM is published with 35 rows more.
        yield Finding(
            "embedding-rows",
            "warning" if is_few else "note",
            f"The tokenizer {'lacks' if is_few else 'may lack'} {counted(spare, 'token')} that the model has",
            f"{counts}, which is no round number, as padding usually is. Added tokens may be lost, as when "
            "added_tokens.json is left out, or the vocabulary may lack one, which shifts every later id.",
            "Get the files of the tokenizer that the model was trained with. If the rows are unused, pad the "
            "vocabulary to their number.",
            evidence,
            is_common=not is_few,
        )
    elif spare > 0 and not subject.gguf:
        yield Finding(
            "spare-rows",
            "note",
            "The model has more rows than the tokenizer has tokens",
            f"{counts}. That is usually padding, unless tokens that were added for training were not saved. If the "
            f"model writes an id from {size} up, it decodes to nothing, or makes a program fail.",
            "None is needed for padding. Where a program wants the two equal, use `vocab_size` of config.json.",
            evidence,
            is_common=True,
        )


def beyond_the_base_model(subject: Subject) -> Iterator[Finding]:
    """Without a config.json, as in a LoRA adapter's folder, the rows are most likely those of the family's models."""
    family = subject.family
    size = subject.tokenizer.vocab_size
    is_known = subject.spec.about.embedding_rows is not None
    if subject.gguf or is_known or not family or not family.rows or size <= family.rows or subject.borrows_vocabulary:
        return
    if size - family.rows > _MOST_ADDED and not subject.is_adapter:
        return
    names = listed((name_of(subject.tokenizer, token_id) for token_id in range(family.rows, size)), 3)
    sees = subject.added_ids.get("<image>", 0) >= family.rows  # A model such as LLaVA has been given more rows.
    yield Finding(
        "embedding-rows",
        "warning" if subject.is_adapter and not sees else "note",
        "The tokenizer has more tokens than its base model has rows",
        f"Models of the {family.name} family have {family.rows:,} rows, and none for {names}. Unless the embedding "
        "is resized, a text that holds one crashes the model, and weights that were saved with it do not load.",
        f"If the base model has under {size:,} rows, resize its embedding first, and save that with any adapter.",
        {"tokens": size, "rows": family.rows, "surplus": []},
    )

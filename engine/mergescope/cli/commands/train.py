"""`mergescope train`, and the options that it shares with `homework`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from mergescope.cli.commands.convert import format_options, report
from mergescope.cli.common import note, open_tokenizer, print_json, subcommand
from mergescope.display import counted, safe
from mergescope.errors import MergescopeError

if TYPE_CHECKING:
    from mergescope.analysis.convert import Conversion
    from mergescope.corpus import Corpus
    from mergescope.pipeline.tokenizer import Tokenizer
    from mergescope.progress import Progress
    from mergescope.training import Recipe, Training

_PRINTED_ROWS = 50
_MOST_PRINTED_MERGES = 2000  # If their number was asked for.

_RECIPE_OPTIONS = [
    click.option(
        "--recipe",
        metavar="NAME",
        help="Train as a course does: cs336, minbpe-basic, minbpe-regex, subword-nmt, huggingface or textbook.",
    ),
    click.option("--model", metavar="NAME", help="bpe, wordpiece or unigram.  [default: bpe]"),
    click.option(
        "--split",
        metavar="RULE",
        help="gpt2, llama3, id-pair, sentencepiece, none or characters.  [default: the usual one for the format]",
    ),
    click.option("--pattern", metavar="REGEX", help="Split with this pattern instead."),
    click.option("--tie", "tie_rule", metavar="RULE", help="Who wins a tie: smallest-ids, first-seen or greatest."),
    click.option("--end-of-word", metavar="TEXT", help="Spell the recipe's end-of-word symbol so.  [default: </w>]"),
    click.option("--min-count", "least_count", type=int, metavar="N", help="Merge no pair that is rarer than this."),
    click.option("--special", metavar="TOKEN", multiple=True, help="A special token. Repeat it for more."),
    click.option("--counts", is_flag=True, help="The corpus is a table with a word and its count on each line."),
    click.option("--column", metavar="NAME", multiple=True, help="A column of a table that holds text."),
    click.option("--lines", is_flag=True, help="Take each line of a text file as a document."),
]


def recipe_options(function: Any) -> Any:
    """Adds `special`, `counts`, `column` and `lines`. Collect the rest in `**settings`, for `recipe_for`."""
    for option in reversed(_RECIPE_OPTIONS):
        function = option(function)
    return function


def open_corpus(
    sources: Sequence[str], column: Sequence[str] = (), lines: bool = False, *, as_text: bool = False
) -> "Corpus":
    """With `as_text`, each file is one text whatever it looks like, as a table of word counts must be."""
    from mergescope.corpus import Corpus

    files = [sys.stdin.buffer if source == "-" else source for source in sources]
    if as_text and (column or lines):
        raise MergescopeError("--counts reads a word and its count from each line, so it takes no --column or --lines.")
    return Corpus(files, format="text") if as_text else Corpus(files, column=column, lines=lines)


def word_counts_in(corpus: "Corpus") -> dict[str, int]:
    """The tables in a corpus, added up."""
    from collections import Counter

    from mergescope.training import read_word_counts

    table: Counter[str] = Counter()
    for document in corpus:
        table.update(read_word_counts(document.decode(errors="surrogateescape")))
    return table


def note_left_out(corpus: "Corpus") -> None:
    from mergescope.corpus.wording import left_out

    if corpus.malformed.count:
        note(
            "\n".join(
                [f"Left out {left_out(corpus.malformed)} that could not be read:", *map(str, corpus.malformed.listed)]
            )
        )


@subcommand
@click.argument("sources", metavar="CORPUS...", nargs=-1, required=True)
@click.option("--vocab-size", type=int, metavar="N", help="The number of tokens, all included.  [default: 4096]")
@click.option("--merges", type=int, metavar="N", help="The number of merges, instead of a size.")
@recipe_options
@click.option("--extend", "base", metavar="BASE", help="Go on training this BPE tokenizer, and keep its ids.")
@click.option("--held-out", metavar="CORPUS", multiple=True, help="With --extend: measure the saving on this.")
@click.option("--key", metavar="FILE.csv", help="Write every step with its count, as an answer key.")
@click.option("-o", "--output", metavar="OUT", help="The file to write. Without it, the steps are printed.")
@format_options
def command(
    sources: tuple[str, ...],
    vocab_size: int | None,
    merges: int | None,
    special: tuple[str, ...],
    counts: bool,
    column: tuple[str, ...],
    lines: bool,
    base: str | None,
    held_out: tuple[str, ...],
    key: str | None,
    output: str | None,
    to: str | None,
    lossy: bool,
    overwrite: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Train a BPE, WordPiece or Unigram tokenizer, or extend one.

    A CORPUS is a file or folder of text, JSON Lines, CSV or Parquet, or - for standard input. OUT's name picks the
    format, as for `convert`.
    """
    corpus = open_corpus(sources, column, lines, as_text=counts)
    destination = _Destination(output, to, lossy, overwrite, as_json)
    if output is None and (to or lossy):
        raise MergescopeError("--to and --lossy say how to write a file. Name the file with -o.")
    if base is None:
        if held_out:
            raise MergescopeError("--held-out measures an extension. Name the tokenizer to extend with --extend.")
        _train(corpus, counts, vocab_size, merges, special, settings, key, destination)
    elif special or counts or key or any(value is not None for name, value in settings.items() if name != "pattern"):
        raise MergescopeError(
            "--extend keeps the base's own split and special tokens, so it takes only --merges or --vocab-size, "
            "--held-out, --column, --lines, --pattern for a base that has none, and the options for writing."
        )
    else:
        unseen = open_corpus(held_out, column, lines) if held_out else None
        _extend(open_tokenizer(base, pattern=settings["pattern"]), corpus, unseen, vocab_size, merges, destination)


class _Destination(NamedTuple):
    """Where and how the result goes."""

    path: str | None
    to: str | None
    lossy: bool
    overwrite: bool
    as_json: bool


def _train(
    corpus: "Corpus",
    counts: bool,
    vocab_size: int | None,
    merges: int | None,
    special: Sequence[str],
    settings: dict[str, Any],
    key: str | None,
    destination: _Destination,
) -> None:
    from mergescope import output
    from mergescope.analysis.teaching.answer_key import answer_key
    from mergescope.training import recipe_for, run_training

    path, to, lossy, overwrite, as_json = destination
    if path is not None and not (settings["recipe"] or settings["split"]) and settings["model"] in (None, "bpe"):
        from mergescope.analysis.convert import target_for

        settings = settings | {"recipe": target_for(path, to).usual_split}
    recipe = recipe_for(**settings)
    _check_destinations(destination, key, recipe, corpus)
    with _two_stage_progress() as (reading, learning):
        training = run_training(
            word_counts_in(corpus) if counts else corpus,
            recipe,
            vocab_size,
            merges=merges,
            special_tokens=special,
            name=Path(path).stem if path else "trained",
            shown=2 if key or not (path or as_json) else 1,  # The runner-up tells the key whether there was a tie.
            progress=learning,
            reading=reading,
        )
    note_left_out(corpus)
    conversion = None
    if path is not None:
        from mergescope.analysis.convert import save

        conversion = save(training.tokenizer, path, to, lossy, overwrite)
    if key is not None:
        output.write(key, answer_key(training).csv(), overwrite=overwrite, inputs=corpus.paths())
    if not as_json:
        _describe(training, with_steps=path is None and key is None, all_steps=merges is not None)
        if key is not None:
            click.echo(f"Wrote the answer key to {safe(key)}.")
    _finish(conversion, as_json, _facts(training) | {"malformed": corpus.malformed.count} if as_json else {})


def _check_destinations(destination: _Destination, key: str | None, recipe: "Recipe", corpus: "Corpus") -> None:
    """Raise before the long work if a file could not be written, or would replace one of the corpus."""
    from mergescope import output
    from mergescope.training.assembly import Blueprint, chunking_spec

    if key is not None:
        output.check_target(key, overwrite=destination.overwrite, inputs=corpus.paths())
    if destination.path is not None:
        from mergescope.analysis.convert import destinations, target_for

        target = target_for(destination.path, destination.to, chunking_spec(Blueprint(recipe, [], "trained")))
        written = destinations(destination.path, target, destination.overwrite, [*corpus.paths()])
        if key is not None and Path(key).resolve() in [place.resolve() for place in written]:
            raise MergescopeError(f"{key}: the tokenizer is written there. Give the key another name.")


def _describe(training: "Training", *, with_steps: bool, all_steps: bool) -> None:
    from mergescope.analysis.teaching.answer_key import answer_key, title_of
    from mergescope.report.console import show
    from mergescope.report.terminal import print_blocks

    steps = (
        f"in {counted(training.steps, 'round')}"
        if training.recipe.pruning
        else f"with {counted(training.steps, 'merge')}"
    )
    tokenizer = training.tokenizer
    show(
        f"Trained {counted(tokenizer.vocab_size, 'token')} {steps} ({title_of(training)}).", *tokenizer.spec.about.notes
    )
    if with_steps:
        if training.steps:
            print_blocks(answer_key(training, _MOST_PRINTED_MERGES if all_steps else _PRINTED_ROWS).blocks())
        note("Nothing was written. -o saves the tokenizer, and --key every step.")


def _facts(training: "Training") -> dict[str, Any]:
    from mergescope.training import MergeTraining

    recipe = training.recipe
    merge_list = training.merge_list() if isinstance(training, MergeTraining) else []
    return {
        "vocab_size": training.tokenizer.vocab_size,
        "model": recipe.model,
        "recipe": recipe.name,
        "split": recipe.name,
        "exhausted": training.exhausted,
        "remarks": training.tokenizer.spec.about.notes,
        "merges": len(merge_list),
        "merge_list": _in_hex(merge_list),
        "merge_counts": training.leaders["count"][:, 0] if isinstance(training, MergeTraining) else [],
    }


def _extend(
    base: "Tokenizer",
    corpus: "Corpus",
    held_out: "Corpus | None",
    vocab_size: int | None,
    merges: int | None,
    destination: _Destination,
) -> None:
    from mergescope.analysis.teaching.extending import extend, extension_destinations
    from mergescope.report.terminal import print_blocks

    if (vocab_size is None) == (merges is None):
        raise MergescopeError("Say how far to extend: --merges for the new tokens, or --vocab-size for the total.")
    if vocab_size is not None and vocab_size <= base.vocab_size:
        raise MergescopeError(
            f"{base.name} has {base.vocab_size:,} tokens already. Give a larger size, or use --merges."
        )
    new_tokens = (merges or 0) if vocab_size is None else vocab_size - base.vocab_size
    path, to, lossy, overwrite, as_json = destination
    if path is not None:
        extension_destinations(base, path, to, overwrite, [*corpus.paths(), *(held_out.paths() if held_out else [])])
    with _two_stage_progress() as (reading, learning):
        extension = extend(base, corpus, new_tokens, held_out=held_out, progress=learning, reading=reading)
    note_left_out(corpus)
    if held_out:
        note_left_out(held_out)

    conversion = extension.save(path, to, lossy, overwrite) if path is not None else None
    facts = {}
    if as_json:
        merge_list = extension.merge_list()
        facts = extension.to_dict() | {"merges": len(merge_list), "merge_list": _in_hex(merge_list)}
        facts |= {"old_ids": {str(token): old for token, old in extension.old_ids.items()}}
        facts |= {"malformed": corpus.malformed.count}
    else:
        print_blocks(extension.blocks())
        if path is None:
            note("Nothing was written. -o saves the tokenizer, with a table of the old ids behind each new one.")
    _finish(conversion, as_json, facts)


def _finish(conversion: "Conversion | None", as_json: bool, facts: dict[str, Any]) -> None:
    if conversion is not None:
        report(conversion, as_json, **facts)
    elif as_json:
        print_json(facts)


def _in_hex(merges: list[tuple[bytes, bytes]]) -> list[list[str]]:
    return [[left.hex(), right.hex()] for left, right in merges]


@contextmanager
def _two_stage_progress() -> Iterator[tuple["Progress", "Progress"]]:
    """One bar, whose first half is the reading and whose second the learning."""
    from mergescope.report.console import progress

    with progress("Training") as advance:
        yield (
            lambda done, total: advance(done / total if total else 0, 2),
            lambda done, total: advance(1 + done / (total or 1), 2),
        )

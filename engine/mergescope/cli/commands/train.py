import sys
from collections.abc import Iterator

import click

from mergescope.cli.commands.convert import output_options, report
from mergescope.cli.common import note, subcommand
from mergescope.display import counted


@subcommand
@click.argument("sources", metavar="CORPUS...", nargs=-1, required=True)
@click.option("--vocab-size", type=int, metavar="N", help="The number of tokens, all included.  [default: 4096]")
@click.option(
    "--split",
    metavar="RULE",
    help="gpt2, llama3, id-pair, sentencepiece, none or characters.  [default: the usual one for the format]",
)
@click.option("--special", metavar="TOKEN", multiple=True, help="A special token. Repeat it for more.")
@click.option("--column", metavar="NAME", help="The column of a table that holds the text.")
@click.option("--lines", is_flag=True, help="Take each line of a text file as a document.")
@output_options
def command(
    sources: tuple[str, ...],
    vocab_size: int | None,
    split: str | None,
    special: tuple[str, ...],
    column: str | None,
    lines: bool,
    output: str,
    to: str | None,
    lossy: bool,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Train a BPE tokenizer or a character vocabulary.

    A CORPUS is a file or folder of text, JSON Lines, CSV or Parquet, or - for standard input. OUT's name picks the
    format: .json, .gguf, .bin, .tiktoken, or vocab.json for a character vocabulary.
    """
    from pathlib import Path

    from mergescope.analysis.convert import destinations, save, target_for
    from mergescope.corpus import Corpus
    from mergescope.report.console import progress, show
    from mergescope.training import DEFAULT_SIZE, run_training

    target = target_for(output, to)
    destinations(output, target, overwrite, [source for source in sources if source != "-"])
    corpus = Corpus([sys.stdin.buffer if source == "-" else source for source in sources], column=column, lines=lines)

    def documents() -> Iterator[bytes]:
        for document in corpus:
            yield document
            if corpus.size:
                advance(corpus.position / corpus.size, 2)

    size = DEFAULT_SIZE if vocab_size is None else vocab_size
    with progress("Training") as advance:
        training = run_training(
            documents(),
            size,
            split or target.usual_split,
            special,
            Path(output).stem,
            lambda done, total: advance(1 + done / (total or size), 2),
        )
    if corpus.malformed.count:
        note(
            "\n".join(
                [f"Left out {counted(corpus.malformed.count, 'malformed row')}:", *map(str, corpus.malformed.listed)]
            )
        )

    tokenizer, merges = training.tokenizer, len(training.leaders)
    conversion = save(tokenizer, output, to, lossy, overwrite)
    if not as_json:
        made = f"{counted(tokenizer.vocab_size, 'token')} with {counted(merges, 'merge')}"
        show(f"Trained {made} ({training.rule.title}).", *tokenizer.spec.about.notes)
    report(
        conversion,
        as_json,
        vocab_size=tokenizer.vocab_size,
        merges=merges,
        split=training.rule.name,
        exhausted=training.exhausted,
        malformed=corpus.malformed.count,
    )

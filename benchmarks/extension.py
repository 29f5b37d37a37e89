"""python -m benchmarks.extension TOKENIZER_JSON TEXT: extend a byte-level vocabulary, against the paper's own code.

That is the package `tokenizer_extension` of taidopurason/tokenizer-extension, which must be on PYTHONPATH.
"""

import json
import os
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import click
from tokenizers import Tokenizer

from benchmarks.timing import print_table
from mergescope.analysis.teaching.extending import extend

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _by_the_paper(base: Path, documents: list[str], new_tokens: int) -> tuple[Tokenizer, float]:
    """The extended tokenizer, and the seconds that learning its merges took."""
    from tokenizer_extension.train_vocab_extension import train_vocab_extension

    start = time.perf_counter()
    tokenizer = Tokenizer.from_file(str(base))
    learned = train_vocab_extension(SimpleNamespace(_tokenizer=tokenizer), documents, new_tokens)
    seconds = time.perf_counter() - start

    document = json.loads(tokenizer.to_str())
    vocab = document["model"]["vocab"]
    vocab.update(tokenizer.get_vocab())
    for token in learned["vocab"]:
        vocab.setdefault(token, len(vocab))
    document["model"]["merges"] += learned["merges"]
    return Tokenizer.from_str(json.dumps(document)), seconds


@click.command()
@click.argument("base", type=_FILE)
@click.argument("text", type=_FILE)
@click.option("--new-tokens", type=click.IntRange(1), default=8000, show_default=True)
def main(base: Path, text: Path, new_tokens: int) -> None:
    """The time from a file and documents in memory to the new merges. Ours includes measuring what they save."""
    os.environ["RAYON_NUM_THREADS"] = "1"
    lines = text.read_text("utf-8").splitlines(keepends=True)
    documents = ["".join(lines[start : start + 50]) for start in range(0, len(lines), 50)]
    seen = [document for number, document in enumerate(documents) if number % 20 != 19]
    unseen = documents[19::20]

    extend(base, seen[:20], 10)  # Compiles the kernels.
    start = time.perf_counter()
    extension = extend(base, seen, new_tokens)
    our_seconds = time.perf_counter() - start
    with tempfile.TemporaryDirectory() as folder:
        extension.save(Path(folder, "tokenizer.json"))
        ours = Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
    theirs, their_seconds = _by_the_paper(base, seen, new_tokens)

    our_ids = [encoding.ids for encoding in ours.encode_batch_fast(unseen)]
    is_same = our_ids == [ids.tolist() for ids in extension.tokenizer.encode_batch(unseen)]
    difference = sum(map(len, our_ids)) / sum(map(len, theirs.encode_batch_fast(unseen))) - 1
    print_table(
        ["Corpus", "mergescope", "Times as fast", "Held-out tokens against the paper's", "tokenizers gives our ids"],
        [
            [
                text.stem,
                f"{our_seconds:.2f} s",
                f"{their_seconds / our_seconds:.1f}",
                f"{difference:+.2%}",
                "yes" if is_same else "NO",
            ]
        ],
    )


if __name__ == "__main__":
    main()

"""python -m benchmarks.unigram_training TEXT: train Unigram against sentencepiece, and WordPiece against tokenizers."""

import io
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click

import mergescope
from benchmarks.timing import print_table

TokenCounter = Callable[[list[str]], int]


def _ours(model: str, lines: list[str], size: int) -> TokenCounter:
    tokenizer = mergescope.train(lines, size, model=model)
    return lambda texts: len(tokenizer.encode_flat(texts, add_special=False)[0])


def _sentencepiece(lines: list[str], size: int, threads: int) -> TokenCounter:
    import sentencepiece

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=size,
        num_threads=threads,
        minloglevel=2,
        max_sentence_length=1 << 20,
        # Ours loses no text, so this one must keep all of it too.
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        byte_fallback=True,
    )
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return lambda texts: sum(map(len, processor.encode(texts)))


def _tokenizers(lines: list[str], size: int) -> TokenCounter:
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    trainer = trainers.WordPieceTrainer(vocab_size=size, special_tokens=["[UNK]"], show_progress=False)
    tokenizer.train_from_iterator(lines, trainer)
    return lambda texts: sum(map(len, tokenizer.encode_batch_fast(texts)))


def _rows(path: Path, size: int, threads: int) -> Iterator[list[str]]:
    lines = [line for line in path.read_text("utf-8").split("\n") if line]
    # Every twentieth run of 200 lines is held out.
    seen = [line for number, line in enumerate(lines) if number // 200 % 20 != 19]
    unseen = [line for number, line in enumerate(lines) if number // 200 % 20 == 19]
    peers: dict[str, tuple[str, Callable[[], TokenCounter]]] = {
        "unigram": ("sentencepiece", lambda: _sentencepiece(seen, size, threads)),
        "wordpiece": ("tokenizers, which ranks by count", lambda: _tokenizers(seen, size)),
    }
    for model, (peer, train_peer) in peers.items():
        _ours(model, seen[:100], 1000)  # Compiles the kernels.
        start = time.perf_counter()
        ours = _ours(model, seen, size)
        middle = time.perf_counter()
        theirs = train_peer()
        ratio = (time.perf_counter() - middle) / (middle - start)
        yield [
            path.stem,
            model,
            peer,
            f"{middle - start:.2f} s",
            f"{ratio:.1f}",
            f"{ours(unseen) / theirs(unseen) - 1:+.1%}",
        ]


@click.command()
@click.argument("texts", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--vocab-size", type=click.IntRange(1000), default=32_000, show_default=True)
@click.option("--threads", type=click.IntRange(1), default=1, show_default=True, help="The peers'. Ours uses one.")
def main(texts: list[Path], vocab_size: int, threads: int) -> None:
    """The time from lines in memory to a trained vocabulary, and the tokens that it gives for held-out lines."""
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    rows = (row for text in texts for row in _rows(text, vocab_size, threads))
    print_table(["Corpus", "Model", "Peer", "mergescope", "Times as fast", "Held-out tokens against the peer's"], rows)


if __name__ == "__main__":
    main()

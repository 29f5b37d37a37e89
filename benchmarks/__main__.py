"""python -m benchmarks TOKENIZER... --text FILE [--text FILE...]"""

from pathlib import Path

import click

import mergescope
from benchmarks import latency, scaling, throughput
from benchmarks.timing import use_cpu_time

PARTS = ("throughput", "latency", "scaling")
EXISTING = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("tokenizers", nargs=-1, required=True, type=EXISTING)
@click.option("--text", "texts", multiple=True, required=True, type=EXISTING, help="A UTF-8 file, or a folder of them.")
@click.option("--threads", multiple=True, type=click.IntRange(1), default=(1, 2), show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True, help="The median is reported.")
@click.option("--only", multiple=True, type=click.Choice(PARTS), default=PARTS)
@click.option("--cpu-time", is_flag=True, help="Count the processor's time, for one thread on a machine that is busy.")
def main(
    tokenizers: list[Path], texts: list[Path], threads: list[int], rounds: int, only: list[str], cpu_time: bool
) -> None:
    """Time mergescope against every installed library that reads these files, after checking that the ids agree."""
    paths = [Path(mergescope.load(source).spec.about.path or source) for source in tokenizers]
    corpora = []
    for text in texts:
        corpora += sorted(text.glob("*.txt"), reverse=True) if text.is_dir() else [text]
    use_cpu_time(cpu_time)
    if "throughput" in only:
        throughput.report(paths, corpora, threads, rounds, cpu_time)
    if "latency" in only:
        latency.report(paths, rounds)
    if "scaling" in only:
        scaling.report(paths, rounds)


if __name__ == "__main__":
    main()

"""`mergescope info`: what a tokenizer's file says."""

from typing import TYPE_CHECKING, Any

import click

from mergescope.cli import common

if TYPE_CHECKING:
    from mergescope.pipeline.tokenizer import Tokenizer

_MAX_ROWS = 8


@common.subcommand
@click.argument("file")
@click.option("--template", is_flag=True, help="Print the chat template too.")
@common.override_options
def command(file: str, template: bool, as_json: bool, **overrides: Any) -> None:
    """Describe a tokenizer's scheme, stages and vocabulary."""
    tokenizer = common.open_tokenizer(file, **overrides)
    if as_json:
        common.print_json(_as_data(tokenizer))
    else:
        _show(tokenizer, template)


def _as_data(tokenizer: "Tokenizer") -> dict[str, Any]:
    from mergescope.analysis.vocabulary import kind_counts, script_counts
    from mergescope.loading import runtimes
    from mergescope.pipeline.settings import has_dummy_space

    spec, about = tokenizer.spec, tokenizer.spec.about
    merges = getattr(spec.model, "merges", None)
    return {
        **{name: getattr(about, name) for name in ("name", "format", "scheme", "runtime", "files", "notes")},
        "runtimes": runtimes(tokenizer),
        "refusal": tokenizer.refusal,
        "vocab_size": tokenizer.vocab_size,
        "embedding_rows": about.embedding_rows,
        "merges": None if merges is None else len(merges),
        "added_tokens": len(spec.special.tokens),
        "dummy_space": has_dummy_space(spec),
        "adds_before": spec.wrap.before,
        "adds_after": spec.wrap.after,
        "special_ids": spec.roles,
        "stop_ids": about.stop_ids,
        **_stages(tokenizer),
        "types": kind_counts(spec.vocabulary),
        "scripts": script_counts(spec.vocabulary),
        "chat_templates": about.chat_templates,
    }


def _stages(tokenizer: "Tokenizer") -> dict[str, list[str]]:
    from mergescope.analysis.diagnose.diff.settings import described

    return {stage: list(map(described, getattr(tokenizer.spec, stage))) for stage in ("normalize", "split")}


def _show(tokenizer: "Tokenizer", template: bool) -> None:
    from mergescope.analysis.explore.facts import facts, special_ids
    from mergescope.analysis.vocabulary import kind_counts, script_counts
    from mergescope.loading import runtimes
    from mergescope.report import console

    spec = tokenizer.spec
    stages = {stage.capitalize(): "\n".join(steps) or "nothing" for stage, steps in _stages(tokenizer).items()}
    console.show(console.heading(tokenizer.name), console.facts((facts(spec) | stages).items()))
    if special := special_ids(spec):
        console.show("", console.heading("Special tokens"), console.facts(special.items()))
    for title, counts in ("Types", kind_counts(spec.vocabulary)), ("Commonest scripts", script_counts(spec.vocabulary)):
        console.show("", console.heading(title), console.facts(console.shares(counts)[:_MAX_ROWS]))
    for name, source in spec.about.chat_templates.items() if template else ():
        console.show("", console.heading("Chat template", name), source)
    if others := [runtime for runtime in runtimes(tokenizer) if runtime != spec.about.runtime]:
        console.show("", console.heading("Other runtimes", "choose one with --runtime"), ", ".join(others))
    if spec.about.notes:
        console.show("", console.heading("Notes"), *spec.about.notes)
    if tokenizer.refusal:
        console.show("", console.heading("It can be browsed, but not run"), tokenizer.refusal)

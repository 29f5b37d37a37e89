"""What a tokenizer's file says about itself."""

from mergescope.analysis.explore.byte_report import fallback_ids
from mergescope.analysis.vocabulary import shown
from mergescope.display import visible
from mergescope.pipeline.settings import has_dummy_space
from mergescope.spec import Bpe, Spec


def facts(spec: Spec) -> dict[str, str]:
    """Return the settings worth showing, as names and values in plain text."""
    about = spec.about
    model = spec.model
    is_byte_level = isinstance(model, Bpe) and model.unit == "byte"
    rows = {
        "Scheme": about.scheme,
        "Runtime": about.runtime,
        "Format": about.format,
        "Files": ", ".join(about.files),
        "Tokens": f"{len(spec.vocabulary):,}",
        "Embedding rows": "" if about.embedding_rows is None else f"{about.embedding_rows:,}",
        "Merges": f"{len(model.merges):,}" if isinstance(model, Bpe) and model.merges is not None else "",
        "Added tokens": f"{len(spec.special.tokens):,}",
        "Dummy space": "yes" if has_dummy_space(spec) else "no",
        "Byte fallback": "yes" if fallback_ids(spec) else "not needed" if is_byte_level else "no",
        "Adds before": _named(spec, *spec.wrap.before) or "nothing",
        "Adds after": _named(spec, *spec.wrap.after) or "nothing",
        "Chat template": ", ".join(about.chat_templates) or "none",
    }
    return {name: value for name, value in rows.items() if value}


def special_ids(spec: Spec) -> dict[str, str]:
    """Return each role, such as BOS, with its token and id."""
    rows = {role.upper().replace("_", " "): _named(spec, token) for role, token in spec.roles.items()}
    return rows | ({"Stops at": _named(spec, *spec.about.stop_ids[:8])} if spec.about.stop_ids else {})


def _named(spec: Spec, *ids: int) -> str:
    names = shown(spec.vocabulary)
    return ", ".join(
        f"{visible(names[token]) if 0 <= token < len(names) else 'no such token'} ({token})" for token in ids
    )

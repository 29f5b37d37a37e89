"""Tokenizers that have a name: on the Hugging Face Hub, among tiktoken's encodings, or in a store on this computer."""

from typing import NamedTuple

from mergescope.errors import MergescopeError
from mergescope.formats.files import File, LocalFile
from mergescope.progress import Progress
from mergescope.sources import encodings, hub, ollama
from mergescope.sources.listing import WELL_KNOWN, Listed, local_models
from mergescope.sources.names import parse_hub_name
from mergescope.sources.suggestions import suggestion
from mergescope.sources.weights import weight_files
from mergescope.spec import Runtime

__all__ = ["WELL_KNOWN", "Fetched", "Listed", "fetch", "is_name", "local_models", "suggestion", "weight_files"]


class Fetched(NamedTuple):
    """What `mergescope.load` needs to open a named tokenizer."""

    name: str
    files: list[File]
    runtime: Runtime | None = None  # The program that the name belongs to, if the files do not show it.


def is_name(text: str) -> bool:
    """Whether a text has the shape of a name. Nothing is looked up."""
    return bool(encodings.encoding_of(text) or text.startswith(ollama.PREFIX) or parse_hub_name(text))


def fetch(name: str, *, progress: Progress | None = None, anonymous: bool = False) -> Fetched:
    """The files behind a name. `progress` is called on this thread with (bytes so far, total or None) for each file.

    `anonymous` is for a name that a stranger gave: it uses no Hub token, and no model that is on this computer.
    """
    name = name.strip()
    if encoding := encodings.encoding_of(name):
        return Fetched(name, [encodings.fetch(encoding, progress)])
    if name.startswith(ollama.PREFIX):
        if anonymous:
            raise MergescopeError(f"{name}: a shared server does not open its own models. Drop the file here instead.")
        return Fetched(name, [LocalFile(ollama.find(name))], "ollama")
    if place := parse_hub_name(name):
        # A tokenizer.json that is named by itself gives its own ids, as it does on this computer.
        runtime: Runtime | None = "tokenizers" if f"/{place.path}".endswith("/tokenizer.json") else None
        return Fetched(str(place), hub.fetch(place, progress, anonymous), runtime)
    meant = suggestion(name, anonymous=anonymous)
    advice = f"Did you mean {meant}?" if meant else "Names look like openai-community/gpt2 or o200k_base."
    raise MergescopeError(f"{name[:200]!r} is not a name. {advice}")

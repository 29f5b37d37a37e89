"""Models that Ollama has pulled. A manifest names a blob, which is a GGUF with no extension."""

import os
import re
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.formats.files import LocalFile, read_json, read_text

PREFIX = "ollama:"
SERVICE_ROOT = Path("/usr/share/ollama/.ollama/models")

_LAYER = "application/vnd.ollama.image."
_KINDS = ("model", "template", "system", "params", "config")
_DEFAULTS = re.compile(r"^(?:(?:registry\.ollama\.ai|ollama\.com)/)?(?:library/)?|:latest$")


class Modelfile(NamedTuple):
    """What Ollama keeps beside a model's GGUF."""

    template: str  # In Go's syntax. Empty if there is none.
    has_renderer: bool  # Ollama has code of its own for this model's prompts.
    has_system_message: bool
    stops: tuple[str, ...]


def _short(name: str) -> str:
    """`registry.ollama.ai/library/llama3.2:latest` is `llama3.2`."""
    return _DEFAULTS.sub("", re.sub(r"^huggingface\.co/", "hf.co/", name))


def _manifests() -> dict[str, tuple[Path, Path]]:
    """Each model's store and manifest, by short name."""
    chosen = os.environ.get("OLLAMA_MODELS")
    found: dict[str, tuple[Path, Path]] = {}
    for root in [Path(chosen).expanduser()] if chosen else [Path.home() / ".ollama" / "models", SERVICE_ROOT]:
        with suppress(OSError):
            for path in (*root.glob("manifests-v2/*/*/*/[!.]*"), *root.glob("manifests/*/*/*/[!.]*")):
                host, namespace, model, tag = path.parts[-4:]
                found.setdefault(_short(f"{unquote(host)}/{namespace}/{model}:{tag}"), (root, path))
    return found


def _blob(root: Path, digest: str) -> Path:
    if not re.fullmatch("sha256[:-][0-9a-f]{64}", digest):
        raise ValueError(digest)
    return root / "blobs" / digest.replace(":", "-")


def _blobs(root: Path, manifest: Any) -> dict[str, Path]:
    """The files of a GGUF model by their kind, such as "model" or "template". Empty if it is of another format.

    A manifest holds layers, or lists other manifests, in place or by digest.
    """
    for entry in manifest.get("manifests", [manifest])[: limits.MAX_NESTING]:
        if entry.get("format", "gguf") != "gguf":
            continue
        if "layers" not in entry and "digest" in entry:
            entry = read_json(LocalFile(_blob(root, entry["digest"])))
        digests = {layer["mediaType"].removeprefix(_LAYER): layer.get("digest") for layer in entry.get("layers") or ()}
        if "model" in digests:
            digests["config"] = entry.get("config", {}).get("digest")
            return {kind: _blob(root, digests[kind]) for kind in _KINDS if digests.get(kind) is not None}
    return {}


def _model_file(name: str, root: Path, manifest: Path) -> Path:
    try:
        blob = _blobs(root, read_json(LocalFile(manifest))).get("model")
    except (MergescopeError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise MergescopeError(f"{manifest}: this manifest is damaged. Run `ollama pull {name}` again.") from error
    if blob is None:
        raise MergescopeError(
            f"{PREFIX}{name} has no GGUF here, since it is a cloud or safetensors model. Open it by its Hub name."
        )
    if not os.path.isfile(blob):
        raise MergescopeError(f"{PREFIX}{name}: its file {blob} is missing. Run `ollama pull {name}` again.")
    return blob


def has(name: str) -> bool:
    """Whether Ollama has pulled a model of this name."""
    return _short(name.lower()) in map(str.lower, _manifests())


def find(name: str) -> Path:
    """The GGUF of a model, given `ollama:` and its name as Ollama prints it."""
    wanted = _short(name.removeprefix(PREFIX).strip().lower())
    manifests = {short.lower(): place for short, place in _manifests().items()}
    if wanted in manifests:
        return _model_file(wanted, *manifests[wanted])
    tagged = [short for short in manifests if short.startswith(f"{wanted}:")]
    similar = " or ".join(PREFIX + short for short in tagged[:3] or get_close_matches(wanted, manifests))
    advice = (
        f"Did you mean {similar}?" if similar else f"Run `ollama pull {wanted}`, or set OLLAMA_MODELS to its store."
    )
    raise MergescopeError(f"{name}: Ollama has no such model on this computer. {advice}")


def modelfile(name: str) -> Modelfile:
    """The settings of a model that `find` has found."""
    wanted = _short(name.removeprefix(PREFIX).strip().lower())
    try:
        root, manifest = {short.lower(): place for short, place in _manifests().items()}[wanted]
        files = {kind: LocalFile(path) for kind, path in _blobs(root, read_json(LocalFile(manifest))).items()}
        params = read_json(files["params"]) if "params" in files else {}
        config = read_json(files["config"]) if "config" in files else {}
        template = read_text(files["template"]) if "template" in files else ""
        stops = tuple(map(str, params.get("stop") or ()))
        return Modelfile(template, bool(config.get("renderer")), "system" in files, stops)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise MergescopeError(f"{name}: its template or its parameters are damaged.") from error


def models() -> list[str]:
    """The short names of those that can be opened."""
    names = []
    for name, place in sorted(_manifests().items()):
        with suppress(MergescopeError):
            _model_file(name, *place)
            names.append(name)
    return names

"""`fix_mistral_regex`, with which transformers replaces a split pattern that Mistral's models were converted with.

It is an argument of `from_pretrained`, and `save_pretrained` writes it to tokenizer_config.json. From there it applies
to whoever opens the folder, and in version 4 not only to Mistral's models.
"""

from mergescope.formats.huggingface.parts.refusals import Inexact, RuntimeRefuses
from mergescope.formats.huggingface.side_configs import SideConfigs
from mergescope.formats.transformers.classes.base import Part, Version, pre_tokenizers

_KEY = "fix_mistral_regex"
_MODEL_TYPES = ("mistral", "mistral3", "voxtral", "ministral", "pixtral")
_LARGEST_LEFT_ALONE = 100_000  # In tokens. Mistral's older vocabularies have no pattern.
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_PATTERN = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_SPLIT = {"type": "Split", "pattern": {"Regex": _PATTERN}, "behavior": "Isolated", "invert": False}


def fixed_splitter(
    splitter: Part | None, configs: SideConfigs, version: Version, size: int, on_hub: bool
) -> Part | None:
    """Return the pre-tokenizer that a version makes of `splitter`, for a vocabulary of `size` tokens."""
    if not configs[_KEY].value or splitter is None or size <= _LARGEST_LEFT_ALONE:
        return splitter
    if _was_saved_since(configs, "5.0.0"):
        return splitter
    if on_hub and _with_mistral_split(splitter, 5) != splitter:
        raise Inexact(
            f"comes with `{_KEY}`, which transformers applies to a model on the Hub only if the tags of its page name "
            "one of Mistral's as its base. mergescope does not read those, so download the folder and open that"
        )
    if on_hub or not _is_taken_for_mistral(configs, version):
        return splitter
    return _with_mistral_split(splitter, version)


def _is_taken_for_mistral(configs: SideConfigs, version: Version) -> bool:
    if "config.json" not in configs.stored:
        return False
    config = configs.node("config.json")
    if config["model_type"].value in (*_MODEL_TYPES, None):
        return True
    # Version 4 looks at the type only if the model was saved by 4.57.2 or earlier.
    return version == 4 and (not config["transformers_version"].value or _was_saved_since(configs, "4.57.3.dev0"))


def _was_saved_since(configs: SideConfigs, release: str) -> bool:
    from packaging import version  # Few folders get here, and it takes a while to import.

    saved_by = configs.node("config.json")["transformers_version"].get(str, "")
    try:
        return bool(saved_by) and version.parse(saved_by) >= version.parse(release)
    except version.InvalidVersion:
        raise RuntimeRefuses(f"comes with the version {saved_by!r:.40}, on which transformers fails") from None


def _with_mistral_split(splitter: Part, version: Version) -> Part:
    """The first of a sequence is replaced, whatever it was."""
    if isinstance(parts := splitter.get("pretokenizers"), list):
        return pre_tokenizers(_SPLIT, *parts[1:])
    if version == 4:
        raise RuntimeRefuses(f"comes with `{_KEY}` but has no sequence of pre-tokenizers, so transformers 4 fails")
    if splitter.get("type") == "Metaspace":
        return pre_tokenizers(_SPLIT, {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False})
    return pre_tokenizers(_SPLIT, splitter)

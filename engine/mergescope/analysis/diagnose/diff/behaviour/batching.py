"""Whether two Hugging Face tokenizers cut, pad and pair texts alike. No other format holds these settings."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mergescope.analysis.diagnose.check.faults.special.encoders import loses_segments, returns_unwanted_segments
from mergescope.analysis.diagnose.diff.behaviour.finding import Behaviour
from mergescope.analysis.inputs import name_of
from mergescope.errors import MergescopeError
from mergescope.formats.files import LocalFile
from mergescope.formats.sentencepiece.reader import read_alone
from mergescope.formats.stored import stored_json
from mergescope.pipeline.settings import pair_template
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, quoted

# These apply only when a caller asks for padding or truncation, and fine-tuning changes them on purpose.
_CALLERS_DEFAULTS = ("padding_side", "truncation_side", "model_max_length", "max_length")


def compare_batching(a: Tokenizer, b: Tokenizer) -> Behaviour:
    if reason := _other_targets(a, b):
        return Behaviour("batch", "differs", reason)
    if not all(stored_json(each.spec).tokenizer for each in (a, b)):
        if join_pairs_otherwise(a, b):
            return _other_pairs(a, b)
        return Behaviour("batch", "unknown", "only a tokenizer.json holds truncation, padding and pairs")
    for describe in _truncation, _padding:
        if describe(a) != describe(b):
            reason = f"A's tokenizer.json {describe(a)}, and B's {describe(b)}"
            return Behaviour("batch", "differs", reason, ("The `tokenizers` library does this to every text.",))
    if join_pairs_otherwise(a, b):
        return _other_pairs(a, b)
    if loses_segments(a) != loses_segments(b):
        name = "A" if loses_segments(a) else "B"
        return Behaviour("batch", "differs", f"transformers returns no `token_type_ids` for {name}'s pairs of texts")
    have_configs = all(stored_json(each.spec).config for each in (a, b))
    if have_configs and returns_unwanted_segments(a) != returns_unwanted_segments(b):
        name = "A" if returns_unwanted_segments(a) else "B"
        return Behaviour("batch", "differs", f"{name} returns `token_type_ids`, on which it fails in transformers 4")
    if defaults := list(other_defaults(a, b)):
        return Behaviour("batch", "same", f"both are alike until a caller pads or cuts. Then {'; '.join(defaults)}")
    return Behaviour("batch", "same", "both cut, pad and pair texts alike")


def _other_targets(a: Tokenizer, b: Tokenizer) -> str | None:
    """A translator encodes the second text of a pair, the translation, with settings of its own."""
    configs = [stored_json(each.spec).tokenizer_config for each in (a, b)]
    first, second = (quoted(str(config["tgt_lang"])) if config.get("tgt_lang") else "not set" for config in configs)
    if all(configs) and first != second:
        return f"`tgt_lang` is {first} in A and {second} in B"
    pieces = [_target_pieces(each) for each in (a, b)]
    if all(pieces) and pieces[0] != pieces[1]:
        return "their target.spm files, which cut a translation, hold different pieces"
    return None


def _target_pieces(tokenizer: Tokenizer) -> set[bytes]:
    """Empty if the folder has no target.spm that can be read."""
    for path in tokenizer.spec.about.paths:
        if os.path.basename(path) == "target.spm":
            with suppress(MergescopeError):
                return set(read_alone(LocalFile(path)).vocabulary.spellings)
    return set()


def join_pairs_otherwise(a: Tokenizer, b: Tokenizer) -> bool:
    """Return whether both say how two texts are joined, by a tokenizer.json or by a class, and say it differently."""
    if not (_states_pairs(a) and _states_pairs(b)):
        return False
    # A BOS or EOS that differs shows in a pair too, and has been reported.
    wraps = [(each.spec.wrap.before, each.spec.wrap.after) for each in (a, b)]
    return wraps[0] == wraps[1] and pair_template(a.spec.wrap) != pair_template(b.spec.wrap)


def _states_pairs(tokenizer: Tokenizer) -> bool:
    stored = stored_json(tokenizer.spec)
    return bool(stored.tokenizer or (stored.tokenizer_class and tokenizer.spec.wrap.pair))


def _other_pairs(a: Tokenizer, b: Tokenizer) -> Behaviour:
    return Behaviour("batch", "differs", f"A joins a pair of texts as {_pair(a)}, and B as {_pair(b)}")


def other_pad(a: Tokenizer, b: Tokenizer) -> Iterator[str]:
    """A clause if both have a config, and those name different tokens as PAD."""
    pads = [each.spec.roles.get("pad") for each in (a, b)]
    if pads[0] != pads[1] and all(stored_json(each.spec).tokenizer_config for each in (a, b)):
        first, second = ("none" if pad is None else name_of(each, pad) for each, pad in zip((a, b), pads, strict=True))
        yield f"PAD is {first} in A and {second} in B"


def other_defaults(a: Tokenizer, b: Tokenizer) -> Iterator[str]:
    """Clauses about the settings that both have and that differ, but change no id unless a caller pads or cuts."""
    configs = [stored_json(each.spec).tokenizer_config for each in (a, b)]
    if not all(configs):
        return
    yield from other_pad(a, b)
    for key in _CALLERS_DEFAULTS:
        first, second = (
            str(config.get(key, "right" if key.endswith("side") else "not set"))[:40] for config in configs
        )
        if first != second:
            yield f"`{key}` is {first} in A and {second} in B"


def _truncation(tokenizer: Tokenizer) -> str:
    stored = stored_json(tokenizer.spec)
    if stored.truncated_length is None:
        return "has no `truncation`"
    settings = stored.tokenizer["truncation"]
    end = "last" if settings.get("direction") == "Left" else "first"
    details = _unusual(settings, {"strategy": "LongestFirst", "stride": 0})
    return f"keeps only the {end} {stored.truncated_length} ids (`truncation`{details})"


def _padding(tokenizer: Tokenizer) -> str:
    stored = stored_json(tokenizer.spec)
    settings = stored.tokenizer.get("padding")
    if not isinstance(settings, dict):
        return "has no `padding`"
    length = "the longest of its batch" if stored.padded_length is None else f"{stored.padded_length} ids"
    details = _unusual(settings, {"direction": "Right", "pad_to_multiple_of": None, "pad_id": 0, "pad_type_id": 0})
    return f"pads every text to {length} (`padding`{details})"


def _unusual(settings: dict[str, Any], defaults: dict[str, Any]) -> str:
    """Such as ", with `pad_id` 2". Empty if each setting has its default."""
    changed = [f"`{key}` {settings[key]!s:.20}" for key, usual in defaults.items() if settings.get(key, usual) != usual]
    return f", with {listed(changed)}" if changed else ""


def _pair(tokenizer: Tokenizer) -> str:
    names = {"A": "the first text", "B": "the second"}
    parts = []
    for value, segment in pair_template(tokenizer.spec.wrap):
        name = names[value] if isinstance(value, str) else name_of(tokenizer, value)
        parts.append(f"{name} in segment {segment}" if segment else name)
    return listed(parts, len(parts))

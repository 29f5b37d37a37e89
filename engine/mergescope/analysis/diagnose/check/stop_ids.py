"""The ids at which each program stops generating. Each reads other settings, so one model can stop in one only."""

from typing import Literal, NamedTuple

from mergescope.formats.gguf.tokens import END_TEXTS
from mergescope.formats.stored import TEXT_PARTS, JsonObject, StoredJson, stored_gguf, stored_json, writes_audio
from mergescope.pipeline.tokenizer import Tokenizer

# "declared" stands for any program that stops at just the ids that the file declares, and guesses none by name.
StoppingProgram = Literal["llama.cpp", "transformers", "vLLM", "declared"]
GENERATION_CONFIG = "generation_config.json"
# The `eos_token_id` that a model's class has if config.json gives none. transformers 4 and 5 agree on these.
_DEFAULT_STOPS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "gpt_oss", "mpt"), ()),
    **dict.fromkeys(("gemma", "gemma2", "gemma3_text", "deepseek_v3"), (1,)),
    **dict.fromkeys(("llama", "mistral", "mixtral", "gpt_neox", "phi", "granite", "opt", "bloom"), (2,)),
    **dict.fromkeys(("gpt2", "gptj", "gpt_bigcode", "starcoder2"), (50256,)),
    **dict.fromkeys(("olmo", "olmo2"), (50279,)),
    "stablelm": (0,),
    "falcon": (11,),
    "phi3": (32000,),
    "smollm3": (128001,),
    "glm4": (151329, 151336, 151338),
    "cohere": (255001,),
}


class ConfiguredIds(NamedTuple):
    file: str
    ids: tuple[int, ...]


def stop_ids(tokenizer: Tokenizer) -> dict[StoppingProgram, frozenset[int]]:
    """Return the ids at which each program that runs these files stops, the files' own program first.

    - llama.cpp stops at a GGUF's EOS, EOT and EOM, and at tokens whose names it knows, such as `<|im_end|>`.
    - transformers stops only at `eos_token_id` of generation_config.json. It reads config.json's only if there is no
      such file, and if that has none either, it takes the default of the model's class.
    - vLLM stops at those and at the tokenizer's `eos_token`.

    A program is left out if the files do not say where it stops, so a bare tokenizer.json gives an empty dict.
    """
    spec = tokenizer.spec
    declared = frozenset(spec.about.stop_ids)
    gguf = stored_gguf(spec)
    if gguf and gguf.end_of_generation:
        return {"llama.cpp": frozenset(gguf.end_of_generation), "declared": declared}
    eos = frozenset([spec.roles["eos"]] if "eos" in spec.roles else [])
    stored = stored_json(spec)
    if writes_audio(stored.config):
        return {}
    configured = class_stops(stored)
    if configures_stops(stored):
        configured = ids_in(model_configs(stored)[stop_file(stored)], "eos")
    if configured is not None:
        return {"transformers": frozenset(configured), "vLLM": eos.union(configured)}
    declared |= eos
    return {"declared": declared} if declared else {}


def configures_stops(stored: StoredJson) -> bool:
    """Whether the configs decide where transformers stops, if only by saying that it never does."""
    return _has_generation_config(stored) or "eos_token_id" in model_configs(stored)["config.json"]


def class_stops(stored: StoredJson) -> tuple[int, ...] | None:
    """Return the default stop ids of the model's class. None if the configs overrule them, or they are not known."""
    return None if configures_stops(stored) else _DEFAULT_STOPS.get(str(stored.config.get("model_type")))


def stop_file(stored: StoredJson) -> str:
    """Return the file from which transformers takes its stop ids, or the one to write if there is neither.

    A new generation_config.json would also overrule every other setting for generation in config.json.
    """
    has_only_config = "config.json" in stored.files and not _has_generation_config(stored)
    return "config.json" if has_only_config else GENERATION_CONFIG


def _has_generation_config(stored: StoredJson) -> bool:
    """transformers passes over one that is not valid JSON."""
    return GENERATION_CONFIG in stored.files and GENERATION_CONFIG not in stored.unreadable


def known_to_llama_cpp(tokenizer: Tokenizer) -> frozenset[int]:
    """Return the tokens at which llama.cpp would stop because of their names, if this tokenizer were a GGUF."""
    found = (tokenizer.token_to_id(text) for text in END_TEXTS.split())
    return frozenset(token_id for token_id in found if token_id is not None)


def configured_ids(stored: StoredJson, role: str) -> ConfiguredIds | None:
    """Return the ids that `generate` uses for a role such as "eos", and the file that gives them."""
    for file, settings in model_configs(stored).items():
        if ids := ids_in(settings, role):
            return ConfiguredIds(file, ids)
    return None


def model_configs(stored: StoredJson) -> dict[str, JsonObject]:
    """Return the settings of generation_config.json, which overrule those of config.json, and then those.

    Both are empty for a model that writes audio, since its settings are not about this vocabulary.
    """
    if writes_audio(stored.config):
        return {GENERATION_CONFIG: {}, "config.json": {}}
    config = dict(stored.config)
    for part in TEXT_PARTS:
        if isinstance(inner := stored.config.get(part), dict):
            config |= {key: value for key, value in inner.items() if value is not None and config.get(key) is None}
    return {GENERATION_CONFIG: stored.generation_config, "config.json": config}


def ids_in(settings: JsonObject, role: str) -> tuple[int, ...]:
    """Return the ids that one config gives a role. It may give one id or a list, and a negative id means none."""
    value = settings.get(f"{role}_token_id")
    values = value if isinstance(value, list) else [value]
    return tuple(each for each in values if type(each) is int and each >= 0)

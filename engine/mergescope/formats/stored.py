"""What each kind of source stored, as typed facts for diagnosis and for the writers. None of them changes an id."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mergescope.formats.files import File
from mergescope.formats.gguf.header import Header
from mergescope.formats.gguf.keys import PREFIX
from mergescope.spec import Refusal, Spec, Stored

JsonObject = Mapping[str, Any]
# The keys of config.json under which a model that also sees or hears keeps the settings of its text part.
TEXT_PARTS = ("text_config", "llm_config", "decoder")
_AUDIO_WRITERS = ("musicgen", "musicgen_melody", "parler_tts", "csm", "dia", "bark")


@dataclass(frozen=True, eq=False)
class StoredGguf(Stored):
    header: Header
    model: str  # The value of `tokenizer.ggml.model`.
    pre: str | None = None  # The pre-tokenizer in effect, or None if the model uses none.
    refusals: tuple[Refusal, ...] = ()  # Each reason why llama.cpp would not open the file.
    end_of_generation: tuple[int, ...] = ()  # The ids at which llama.cpp stops, whether declared or not.
    rewritten: Mapping[str, Any] = field(default_factory=dict)  # The keys that Ollama replaces, with their new values.
    # The further parts of a split model, by file name. A part that is absent or unreadable has None.
    later_parts: Mapping[str, Header | None] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class StoredJson(Stored):
    """The JSON files of a model folder, parsed. A file that is absent is an empty object."""

    tokenizer: JsonObject = field(default_factory=dict)  # tokenizer.json, without its vocabulary and merges.
    tokenizer_config: JsonObject = field(default_factory=dict)
    special_tokens_map: JsonObject = field(default_factory=dict)
    added_tokens: JsonObject = field(default_factory=dict)
    generation_config: JsonObject = field(default_factory=dict)
    config: JsonObject = field(default_factory=dict)
    files: Mapping[str, File] = field(default_factory=dict)  # By their usual names, for another runtime to read.
    tokenizer_class: str | None = None  # The class that AutoTokenizer picks, without "Fast".
    repository: str = ""  # The model's name on the Hub, if the files came from there.
    unreadable: Mapping[str, str] = field(default_factory=dict)  # Why each file that was passed over could not be read.

    def steps(self, stage: str) -> list[dict[str, Any]]:
        """The parts of one stage of tokenizer.json, such as "decoder", in order and without their sequences."""
        return _flattened(self.tokenizer.get(stage))

    @property
    def reads_older_configs(self) -> bool:
        """Whether transformers reads special_tokens_map.json and added_tokens.json, which then overrule the config."""
        return "added_tokens_decoder" not in self.tokenizer_config

    @property
    def has_template_only_for_processor(self) -> bool:
        """Whether the chat template is only in a file that a tokenizer of transformers does not read."""
        has_usual_place = "chat_template.jinja" in self.files or self.tokenizer_config.get("chat_template")
        return "chat_template.json" in self.files and not has_usual_place

    @property
    def truncated_length(self) -> int | None:
        """The length at which tokenizer.json asks for every text to be cut off."""
        return _number_at(self.tokenizer, "truncation", "max_length")

    @property
    def padded_length(self) -> int | None:
        """The length to which it asks for every text to be padded. Padding to the longest of a batch has none."""
        return _number_at(self.tokenizer, "padding", "strategy", "Fixed")


def _flattened(part: Any) -> list[dict[str, Any]]:
    if not isinstance(part, dict):
        return []
    if part.get("type") != "Sequence":
        return [part]
    members = next((value for value in part.values() if isinstance(value, list)), [])
    return [step for member in members for step in _flattened(member)]


def _number_at(value: Any, *keys: str) -> int | None:
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value if isinstance(value, int) else None


@dataclass(frozen=True, eq=False)
class StoredBin(Stored):
    layout: str  # The program that writes this layout of tokenizer.bin.
    misfits: tuple[str, ...] = ()  # Sentences on what that program would misread, and mergescope makes up for.


def stored_gguf(spec: Spec) -> StoredGguf | None:
    """What the GGUF held, or None if the tokenizer did not come from one."""
    return spec.about.stored if isinstance(spec.about.stored, StoredGguf) else None


def require_gguf(spec: Spec) -> StoredGguf:
    """The same, for a tokenizer that is known to come from a GGUF."""
    assert isinstance(spec.about.stored, StoredGguf)
    return spec.about.stored


def stored_pre(spec: Spec) -> str | None:
    """The name of the pre-tokenizer that llama.cpp applies, or None if there is none."""
    gguf = stored_gguf(spec)
    return gguf.pre if gguf else None


def lacks_pre(spec: Spec) -> bool:
    """Whether llama.cpp falls back on its default split because the GGUF names no pre-tokenizer."""
    if stored_pre(spec) != "default":
        return False
    value = require_gguf(spec).header.values.get(PREFIX + "pre")
    return not (isinstance(value, str) and value)


def is_cased_bert(spec: Spec) -> bool:
    """Whether a BERT GGUF asks to keep capitals, which older builds of llama.cpp cannot do."""
    gguf = stored_gguf(spec)
    return (
        gguf is not None and gguf.model == "bert" and gguf.header.values.get(PREFIX + "normalizer.lowercase") is False
    )


def stored_refusals(spec: Spec) -> tuple[Refusal, ...]:
    """Each reason why llama.cpp would not open the file. Other formats have none."""
    gguf = stored_gguf(spec)
    return gguf.refusals if gguf else ()


def stored_misfits(spec: Spec) -> tuple[str, ...]:
    """What llama2.c would misread in a tokenizer.bin. Other formats have nothing."""
    return spec.about.stored.misfits if isinstance(spec.about.stored, StoredBin) else ()


def stored_json(spec: Spec) -> StoredJson:
    """The JSON files that were read. They are all empty if the tokenizer came with none."""
    return spec.about.stored if isinstance(spec.about.stored, StoredJson) else StoredJson()


def token_text(token: Any) -> Any:
    """A config gives a token as its text, or as an object with the text under "content"."""
    return token.get("content") if isinstance(token, dict) else token


def writes_audio(config: JsonObject) -> bool:
    """Whether config.json is that of a model whose `vocab_size` and special ids are an audio codec's, not a text's."""
    return config.get("model_type") in _AUDIO_WRITERS

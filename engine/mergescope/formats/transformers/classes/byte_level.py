"""The classes for byte-level BPE."""

from collections.abc import Mapping
from typing import Literal

from mergescope.formats.huggingface.parts.refusals import RuntimeRefuses
from mergescope.formats.transformers.classes.base import (
    BERT_ROLES,
    FIXED_BERT_TEMPLATE,
    ROBERTA_ROLES,
    ROBERTA_TEMPLATE,
    Part,
    Setup,
    Stages,
    Template,
    TokenizerClass,
    ends_template,
    normalizers,
    pre_tokenizers,
    replace_matches,
)
from mergescope.formats.transformers.facts import facts

_END = "<|endoftext|>"
_NFC = {"type": "NFC"}
_DECODER = {"type": "ByteLevel"}
_CLIP_PATTERN = r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"


def _byte_level(setup: Setup) -> Part:
    return {"type": "ByteLevel", "add_prefix_space": setup.strict_flag("add_prefix_space", False)}


def _with_prefix_spaces(part: Part) -> Part:
    """A pre-tokenizer with `add_prefix_space` switched on at every depth."""
    if isinstance(inner := part.get("pretokenizers"), list):
        return part | {"pretokenizers": [_with_prefix_spaces(item) for item in inner if isinstance(item, dict)]}
    return part | {"add_prefix_space": True} if part.get("type") == "ByteLevel" else part


class Gpt2(TokenizerClass):
    reads: Literal["vocab.json"] | None = "vocab.json"
    roles: Mapping[str, str] = {"bos": _END, "eos": _END, "unk": _END}

    def model(self, setup: Setup) -> Part:
        return {"type": "BPE"}

    def stages(self, setup: Setup) -> Stages:
        return Stages(None, _byte_level(setup), _DECODER)

    def template(self, setup: Setup) -> Template | None:
        if setup.version == 4 and not setup.has_json:
            return Template("bos A", "bos A / B") if setup.flag("add_bos_token", False) else Template()
        return super().template(setup)


class Gpt2Itself(Gpt2):
    """GPT-2's own class. In version 5 its pad token is none by default, whatever a tokenizer.json pads with."""

    roles_since_5: Mapping[str, str] = {"pad": ""}


class OwnPattern(Gpt2):
    """GPT-2's rules with another split pattern. No class does that, but it suits a well-known bare vocabulary."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern

    def stages(self, setup: Setup) -> Stages:
        words = {"type": "Split", "pattern": {"Regex": self.pattern}}
        byte_level = {"type": "ByteLevel", "add_prefix_space": setup.flag("add_prefix_space", False)}
        return Stages(None, pre_tokenizers(words, byte_level | {"use_regex": False}), _DECODER)


class Qwen2(OwnPattern):
    roles: Mapping[str, str] = {"eos": _END, "unk": _END, "pad": _END}
    enters_again: Literal["without flags"] | None = "without flags"

    def stages(self, setup: Setup) -> Stages:
        return super().stages(setup)._replace(normalizer=_NFC)

    def template(self, setup: Setup) -> Template | None:
        return Template() if setup.version == 4 and not setup.has_json else super().template(setup)


class Qwen3Point5(Qwen2):
    """Only version 5 has this class, which finds no vocabulary without a tokenizer.json."""

    reads = None
    enters_again = None


class GptNeoX(Gpt2):
    converts = False
    roles: Mapping[str, str] = {**Gpt2.roles, "pad": ""}  # Not even the token that tokenizer.json pads with.
    roles_since_5: Mapping[str, str] = {"pad": "<|padding|>"}

    def stages(self, setup: Setup) -> Stages:
        return super().stages(setup)._replace(normalizer=_NFC)

    def template(self, setup: Setup) -> Template:
        return Template() if setup.version == 5 and setup.has_json else ends_template(setup)


class Bloom(TokenizerClass):
    """Only version 4 has this class."""

    roles: Mapping[str, str] = {"bos": "<s>", "eos": "</s>", "unk": "<unk>", "pad": "<pad>"}

    def edited(self, stages: Stages, setup: Setup) -> Stages:
        if stages.pre_tokenizer and setup.flag("add_prefix_space", False):
            return stages._replace(pre_tokenizer=_with_prefix_spaces(stages.pre_tokenizer))
        return super().edited(stages, setup)


class Cohere(Bloom):
    roles: Mapping[str, str] = {"bos": "<BOS_TOKEN>", "eos": "<|END_OF_TURN_TOKEN|>", "unk": "<UNK>"}
    roles_since_5: Mapping[str, str] = {"pad": "<PAD>", "cls": "<CLS>", "sep": "<SEP>", "mask": "<MASK_TOKEN>"}
    enters_again = "with flags"

    def model(self, setup: Setup) -> Part:
        return {"type": "BPE"}

    def stages(self, setup: Setup) -> Stages:
        return Stages(_NFC, pre_tokenizers({"type": "Digits", "individual_digits": True}, _byte_level(setup)), _DECODER)

    def template(self, setup: Setup) -> Template | None:
        return ends_template(setup, bos=True) if setup.version == 4 else super().template(setup)


class Roberta(Gpt2):
    roles = ROBERTA_ROLES

    def mask_flags(self, setup: Setup) -> Mapping[str, bool] | None:
        return {"lstrip": True} if setup.version == 4 else None

    def template(self, setup: Setup) -> Template | None:
        return None if setup.version == 4 and setup.has_json else ROBERTA_TEMPLATE


class Deberta(Gpt2):
    roles = BERT_ROLES | {"bos": "[CLS]", "eos": "[SEP]"}

    def mask_flags(self, setup: Setup) -> Mapping[str, bool] | None:
        return {"lstrip": True} if setup.version == 4 and not setup.has_json else None

    def template(self, setup: Setup) -> Template | None:
        if setup.version == 5:
            return ROBERTA_TEMPLATE
        return None if setup.has_json else FIXED_BERT_TEMPLATE


class Clip(Gpt2):
    roles: Mapping[str, str] = {"bos": "<|startoftext|>", "eos": _END, "unk": _END, "pad": _END}

    def model(self, setup: Setup) -> Part:
        return {"type": "BPE", "end_of_word_suffix": "</w>", "unk_token": setup.roles.get("unk")}

    def stages(self, setup: Setup) -> Stages:
        pattern = _CLIP_PATTERN if setup.version == 5 else _CLIP_PATTERN[_CLIP_PATTERN.index("'s") :]
        words = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Removed", "invert": True}
        return Stages(
            normalizers(_NFC, replace_matches(r"\s+", " "), {"type": "Lowercase"}),
            pre_tokenizers(words, {"type": "ByteLevel", "add_prefix_space": False}),
            _DECODER,
        )

    def template(self, setup: Setup) -> Template | None:
        return None if setup.version == 4 and setup.has_json else Template("bos A eos", "bos A eos eos B eos")


class Whisper(Gpt2):
    def template(self, setup: Setup) -> Template | None:
        if setup.version == 4 and setup.has_json:
            return None
        start = ["<|startoftranscript|>"]
        if language := setup.config["language"].get(str, "").lower():
            start.append(f"<|{facts().whisper_language_names.get(language, language)}|>")
        if task := setup.config["task"].get(str, ""):
            start.append(f"<|{task}|>")
        if not setup.flag("predict_timestamps", False):
            start.append("<|notimestamps|>")
        if any(word.split() != [word] for word in start):
            raise RuntimeRefuses("has a config with an unknown language or task, so transformers refuses it")
        return Template(f"{' '.join(start)} A eos", f"{' '.join(start)} A / B eos")

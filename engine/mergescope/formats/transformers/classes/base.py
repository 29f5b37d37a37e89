"""What every tokenizer class of transformers decides. The parts of a pipeline are written as in a tokenizer.json."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from mergescope.formats.huggingface.parts.refusals import RuntimeRefuses
from mergescope.formats.json_nodes import Node
from mergescope.spec import RefusedText

Version = Literal[4, 5]
Part = dict[str, Any]
Piece = tuple[str, float]  # A token and its score.


@dataclass(frozen=True)
class Setup:
    """What a class is given when it is built."""

    version: Version
    config: Node  # tokenizer_config.json.
    has_json: bool  # The vocabulary comes from a tokenizer.json.
    roles: Mapping[str, str]  # Such as {"eos": "</s>"}, from the configs or else from the class.
    charsmap: str = ""  # SentencePiece's compiled character map, in base64.
    has_post_processor: bool = False  # The tokenizer.json has one. Only version 5 asks.

    def is_null(self, key: str) -> bool:
        return key in self.config.value and not self.config[key]

    def flag(self, key: str, default: bool) -> bool:
        """A switch that Python tests, so that null turns it off."""
        return False if self.is_null(key) else self.optional_flag(key, default)

    def optional_flag(self, key: str, default: bool) -> bool:
        """A switch for which null means the default."""
        return self.config[key].get(bool, default)

    def strict_flag(self, key: str, default: bool) -> bool:
        """A switch that is handed to tokenizers, which fails on null."""
        if self.is_null(key):
            raise RuntimeRefuses(f"has a config that sets `{key}` to null, so transformers {self.version} refuses it")
        return self.optional_flag(key, default)


class Stages(NamedTuple):
    normalizer: Part | None
    pre_tokenizer: Part | None
    decoder: Part | None


class Template(NamedTuple):
    """What goes around one text and around two, as words: `A`, `B`, a role or a token.

    In `cls A sep / B sep`, the words after the slash have type id 1.
    """

    single: str = "A"
    pair: str = "A / B"
    pair_refusal: str | None = None  # As in `Wrap`.


BERT_TEMPLATE = Template("cls A sep", "cls A sep / B sep")
# Some converters of version 4 write the tokens themselves, whatever the configs give those roles to.
FIXED_BERT_TEMPLATE = Template("[CLS] A [SEP]", "[CLS] A [SEP] / B [SEP]")
BERT_ROLES = {"unk": "[UNK]", "sep": "[SEP]", "pad": "[PAD]", "cls": "[CLS]", "mask": "[MASK]"}
ROBERTA_TEMPLATE = Template("cls A sep", "cls A sep sep B sep")
ROBERTA_ROLES = {
    "bos": "<s>",
    "eos": "</s>",
    "unk": "<unk>",
    "sep": "</s>",
    "pad": "<pad>",
    "cls": "<s>",
    "mask": "<mask>",
}


class TokenizerClass:
    """The behaviour that all classes share.

    Version 4 takes a tokenizer.json as it is, apart from a few `edited` settings. Without one, it converts the older
    files. Version 5 always builds its own `stages` and `model`, and takes only the vocabulary and merges.
    """

    reads: Literal["vocab.json", "vocab.txt", "sentencepiece"] | None = None  # If there is no tokenizer.json.
    converts = True  # Version 4 can do without a tokenizer.json.
    prefix_space_converts = False  # With `add_prefix_space` set, version 4 converts although there is a tokenizer.json.
    marks_role_pieces = False  # Version 4 makes a user-defined piece special if it has one of the class's roles.
    roles: Mapping[str, str] = {}
    roles_since_5: Mapping[str, str] = {}
    needed_roles_in_4: tuple[str, ...] = ()  # Version 4 fails to convert the older files if one of them is null.
    needed_roles_in_5: tuple[str, ...] = ()  # Version 5 looks their tokens up before it has added any.
    # Some classes of version 5 enter their special tokens a second time.
    enters_again: Literal["with flags", "without flags"] | None = None

    def default_roles(self, version: Version) -> Mapping[str, str]:
        return {**self.roles, **self.roles_since_5} if version == 5 else self.roles

    def mask_flags(self, setup: Setup) -> Mapping[str, bool] | None:
        """The flags that the class gives a mask token that is named only by its text."""
        return None

    def own_roles(self, setup: Setup) -> Mapping[str, str]:
        """The defaults of any roles that only this class has, by their keys in the config."""
        return {}

    def additional_tokens(self, setup: Setup, named: list[str] | None) -> list[str]:
        """The special tokens without a role, given those `named` in the configs, if they have such a list."""
        return named or []

    def model(self, setup: Setup) -> Part:
        """The model's type and settings."""
        raise NotImplementedError

    def stages(self, setup: Setup) -> Stages:
        raise NotImplementedError

    def template(self, setup: Setup) -> Template | None:
        """None keeps the post-processor of tokenizer.json."""
        return None if setup.has_json else ends_template(setup)

    def edited(self, stages: Stages, setup: Setup) -> Stages:
        """What version 4 makes of the stages of a tokenizer.json."""
        splitter = stages.pre_tokenizer
        if splitter is None or splitter.get("type") != "ByteLevel" or setup.is_null("add_prefix_space"):
            return stages
        return stages._replace(pre_tokenizer=splitter | {"add_prefix_space": setup.flag("add_prefix_space", False)})

    def ignores_json(self, config: Node) -> bool:
        """Whether version 4 converts the older files although there is a tokenizer.json."""
        if self.prefix_space_converts and config["add_prefix_space"].value is not None:
            return True
        return bool(config["from_slow"].value) or config.value.get("tokenizer_file", "") is None

    def refused_texts(self, setup: Setup) -> tuple[RefusedText, ...]:
        """The texts that make the class do something that is not reproduced."""
        return ()

    def around_pieces(self, setup: Setup) -> tuple[list[Piece], int, list[Piece]]:
        """The tokens before SentencePiece's pieces, how many of those are skipped, and the tokens after them."""
        return [], 0, []


def ends_template(setup: Setup, *, bos: bool = False) -> Template:
    """The template that `add_bos_token` and `add_eos_token` ask for. `bos` is the default of the first."""
    wanted = {"bos": setup.flag("add_bos_token", bos), "eos": setup.flag("add_eos_token", False)}
    if setup.version == 4 and any(wanted[role] and role not in setup.roles for role in wanted):
        raise RuntimeRefuses("has a config that adds a BOS or EOS but sets it to null, so transformers 4 refuses it")
    before, after = (role if wanted[role] and role in setup.roles else "" for role in ("bos", "eos"))
    return Template(f"{before} A {after}", f"{before} A {after} / {before} B {after}")


def normalizers(*parts: Part | None) -> Part:
    return {"type": "Sequence", "normalizers": [part for part in parts if part]}


def pre_tokenizers(*parts: Part | None) -> Part:
    return {"type": "Sequence", "pretokenizers": [part for part in parts if part]}


def replace_text(text: str, content: str) -> Part:
    return {"type": "Replace", "pattern": {"String": text}, "content": content}


def replace_matches(pattern: str, content: str) -> Part:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}

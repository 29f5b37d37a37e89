"""Which class `AutoTokenizer` picks for a folder."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from mergescope.formats.huggingface.side_configs import SideConfigs
from mergescope.formats.transformers.classes import CLASSES, GENERIC, GENERIC_SINCE_5, ONLY_IN_4
from mergescope.formats.transformers.facts import facts
from mergescope.spec import Refusal, Runtime

RUNTIMES: tuple[Runtime, ...] = ("transformers", "transformers-4", "transformers-5")
_GENERIC_NAMES = (GENERIC, GENERIC_SINCE_5, "PythonBackend", "MistralCommonBackend")


class ClassNames(NamedTuple):
    """The class that each version picks, without `Fast`. None if the configs lead to none."""

    in_4: str | None
    in_5: str | None

    @property
    def main(self) -> str | None:
        return self.in_4 or self.in_5

    @property
    def unknown(self) -> str | None:
        """One of the two that mergescope does not implement."""
        return next((name for name in self if name and name not in CLASSES), None)


def class_names(configs: SideConfigs, byte_level: bool = False, repository: str = "") -> ClassNames:
    """`byte_level` says that there is a tokenizer.json with a ByteLevel part. `repository` is the name on the Hub."""
    in_4 = _named_class(configs) or facts().class_of_model_type_4.get(_model_type(configs))
    return ClassNames(in_4, _class_in_version_5(configs, byte_level, repository))


def is_unimplemented(class_name: str) -> bool:
    """Whether transformers has a class of this name, and mergescope does not."""
    known = facts().usual_classes()
    known.add("FastSpeech2ConformerTokenizer")  # The tables list it only where the package g2p_en is installed.
    return class_name in known and class_name not in CLASSES


def class_refusal(file_name: str, class_name: str) -> Refusal:
    return Refusal(
        f"{file_name} is for the class {class_name!r:.60}, whose rules are code that mergescope does not implement.",
        "tokenizer-class",
    )


def _class_in_version_5(configs: SideConfigs, byte_level: bool, repository: str) -> str | None:
    """Version 5 overrules the classes that it knows to be wrong."""
    named = _named_class(configs)
    model_type = _model_type(configs)
    usual = facts().class_of_model_type_5.get(model_type)
    model_name = configs.stored.get("config.json", {}).get("model_name")
    distrusted = model_type in facts().types_with_wrong_class or model_name in facts().types_with_wrong_class
    if not model_type and not named:
        return None
    if not names_own_code(configs):
        if model_type and any(fnmatchcase(repository.lower(), name) for name in facts().repositories_with_wrong_class):
            return GENERIC
        if named == "LlamaTokenizer" and byte_level and not distrusted:
            return GENERIC
        if named and usual and (distrusted or usual in _GENERIC_NAMES):
            named = usual
        elif usual and named != usual and (configs.tokenizer_class or "").startswith("DPR"):
            # Here the name keeps its `Fast`, and DPR's classes of that name act as ConvBERT's does.
            named = "ConvBertTokenizer" if configs.tokenizer_class != named else named
    chosen = named or usual or GENERIC
    return GENERIC if chosen in (*_GENERIC_NAMES, *ONLY_IN_4) else chosen


def names_own_code(configs: SideConfigs) -> bool:
    """Whether the model brings a tokenizer class in Python, which `trust_remote_code=True` would run."""
    auto_map = configs["auto_map"].value
    return isinstance(auto_map, list) or (isinstance(auto_map, dict) and "AutoTokenizer" in auto_map)


def _named_class(configs: SideConfigs) -> str | None:
    name = configs.tokenizer_class
    return name.strip().removesuffix("Fast") if name else None


def _model_type(configs: SideConfigs) -> str:
    """A model that joins an encoder and a decoder takes its tokenizer from the encoder."""
    config = configs.stored.get("config.json", {})
    if config.get("model_type") == "encoder-decoder" and isinstance(config.get("encoder"), dict):
        config = config["encoder"]
    model_type = config.get("model_type")
    return model_type if isinstance(model_type, str) else ""

"""Which class `AutoTokenizer` picks for a folder."""

from fnmatch import fnmatchcase

from mergescope.formats.huggingface.side_configs import SideConfigs
from mergescope.formats.transformers.classes import GENERIC, GENERIC_SINCE_5, ONLY_IN_4
from mergescope.formats.transformers.facts import facts

_GENERIC_NAMES = (GENERIC, GENERIC_SINCE_5, "PythonBackend", "MistralCommonBackend")


def class_in_version_4(configs: SideConfigs) -> str | None:
    """The name of the class without `Fast`, or None if the configs lead to none."""
    return _named_class(configs) or facts().class_of_model_type_4.get(_model_type(configs))


def class_in_version_5(configs: SideConfigs, *, byte_level: bool, repository: str) -> str | None:
    """The same for version 5, which overrules classes that it knows to be wrong.

    `byte_level` says that there is a tokenizer.json with a ByteLevel part. `repository` is the model's name on the Hub.
    """
    named = _named_class(configs)
    model_type = _model_type(configs)
    usual = facts().class_of_model_type_5.get(model_type)
    distrusted = model_type in facts().types_with_wrong_class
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

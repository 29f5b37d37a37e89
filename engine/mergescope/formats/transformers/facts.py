"""Tables of transformers 4.57 and 5.27, as scripts/record_transformers.py recorded them."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import orjson


class Facts(NamedTuple):
    class_of_model_type_4: dict[str, str]
    class_of_model_type_5: dict[str, str]
    types_with_wrong_class: list[str]  # Version 5 overrules the class that the configs of these model types name.
    repositories_with_wrong_class: list[str]  # For these patterns of names, it takes tokenizer.json as it is.
    whisper_languages: list[str]  # In the order of their tokens.
    whisper_language_names: dict[str, str]
    mbart50_languages: list[str]  # In the order of their tokens. mBART has the first 25.
    nllb_languages: list[str]

    def usual_classes(self) -> set[str]:
        """The classes that either version takes for some model type."""
        return {*self.class_of_model_type_4.values(), *self.class_of_model_type_5.values()}


@cache
def facts() -> Facts:
    return Facts(**orjson.loads(Path(__file__).with_suffix(".json").read_bytes()))

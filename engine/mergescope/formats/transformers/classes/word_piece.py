"""BERT and its kin."""

from collections.abc import Mapping

from mergescope.formats.huggingface.parts.refusals import RuntimeRefuses
from mergescope.formats.transformers.classes.base import (
    BERT_ROLES,
    BERT_TEMPLATE,
    ROBERTA_ROLES,
    ROBERTA_TEMPLATE,
    Part,
    Setup,
    Stages,
    Template,
    TokenizerClass,
)


class Bert(TokenizerClass):
    reads = "vocab.txt"
    roles = BERT_ROLES

    def model(self, setup: Setup) -> Part:
        return {
            "type": "WordPiece",
            "unk_token": setup.roles.get("unk", ""),
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        }

    def stages(self, setup: Setup) -> Stages:
        normalizer = {"type": "BertNormalizer", "clean_text": True, **self.normalizer_settings(setup)}
        return Stages(normalizer, {"type": "BertPreTokenizer"}, {"type": "WordPiece", "prefix": "##", "cleanup": True})

    def template(self, setup: Setup) -> Template | None:
        return None if setup.version == 4 and setup.has_json else BERT_TEMPLATE

    def edited(self, stages: Stages, setup: Setup) -> Stages:
        if stages.normalizer is None:
            raise RuntimeRefuses("has no normalizer, which its class needs, so transformers 4 refuses it")
        if "lowercase" in stages.normalizer:
            stages = stages._replace(normalizer=stages.normalizer | self.normalizer_settings(setup))
        return super().edited(stages, setup)

    def normalizer_settings(self, setup: Setup) -> Part:
        strip_accents = setup.config["strip_accents"]
        return {
            "lowercase": setup.strict_flag("do_lower_case", True),
            "strip_accents": strip_accents.get(bool) if strip_accents else None,
            "handle_chinese_chars": setup.strict_flag("tokenize_chinese_chars", True),
        }


class Dpr(Bert):
    def normalizer_settings(self, setup: Setup) -> Part:
        """Version 5 lowercases whatever the config says."""
        settings = super().normalizer_settings(setup)
        return settings | {"lowercase": True} if setup.version == 5 else settings


class MpNet(Bert):
    roles = ROBERTA_ROLES | {"unk": "[UNK]"}

    def mask_flags(self, setup: Setup) -> Mapping[str, bool]:
        return {"lstrip": True}

    def template(self, setup: Setup) -> Template | None:
        if setup.version == 5:
            return ROBERTA_TEMPLATE
        return None if setup.has_json else Template("cls A sep", "cls A sep sep / B sep")

    def normalizer_settings(self, setup: Setup) -> Part:
        settings = super().normalizer_settings(setup)
        if setup.version == 4 and setup.has_json:
            del settings["handle_chinese_chars"]
        elif setup.version == 4 and not setup.flag("do_basic_tokenize", True):
            settings["handle_chinese_chars"] = False
        return settings

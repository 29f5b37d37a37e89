"""The classes for vocabularies that SentencePiece trained, in which a space is written `▁`."""

from collections.abc import Mapping

from mergescope.formats.huggingface.parts.refusals import Inexact
from mergescope.formats.huggingface.side_configs import encoded
from mergescope.formats.spelling import METASPACE
from mergescope.formats.transformers.classes.base import (
    BERT_ROLES,
    BERT_TEMPLATE,
    FIXED_BERT_TEMPLATE,
    ROBERTA_ROLES,
    Part,
    Piece,
    Setup,
    Stages,
    Template,
    TokenizerClass,
    ends_template,
    normalizers,
    pre_tokenizers,
    replace_matches,
    replace_text,
)
from mergescope.formats.transformers.facts import facts
from mergescope.spec import RefusedText

_LOWERCASE = {"type": "Lowercase"}
_STRIP_RIGHT = {"type": "Strip", "strip_left": False, "strip_right": True}
_WHITESPACE_SPLIT = {"type": "WhitespaceSplit"}
_MARK_SPACES = replace_text(" ", METASPACE)
_SQUEEZE_SPACES = replace_matches(" {2,}", " ")
_FILL = "<FILL_ME>"
_INFILLING = (
    "into a prompt for infilling, which mergescope does not implement. Write the prompt out with its own tokens, or "
    "choose the runtime `tokenizers` or `sentencepiece`, which do no infilling"
)


def metaspace(scheme: str = "always", split: bool = True) -> Part:
    return {"type": "Metaspace", "replacement": METASPACE, "prepend_scheme": scheme, "split": split}


def precompiled(setup: Setup) -> Part:
    return {"type": "Precompiled", "precompiled_charsmap": setup.charsmap}


def byte_fallback_decoder(strips_space: bool) -> Part:
    parts = [replace_text(METASPACE, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    if strips_space:
        parts.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return {"type": "Sequence", "decoders": parts}


def _piece(setup: Setup, role: str) -> Piece:
    """A token that a class puts in beside SentencePiece's. Only version 5 takes its text from the configs."""
    if setup.version == 5 and setup.is_null(f"{role}_token"):
        raise Inexact(f"has a config that sets `{role}_token` to null, so transformers 5 makes up a token `None`")
    usual = ROBERTA_ROLES[role]
    return (setup.roles.get(role, usual) if setup.version == 5 else usual), 0.0


def _fairseq_start(setup: Setup) -> list[Piece]:
    """fairseq has these four where SentencePiece has three, so every other piece moves up by one."""
    return [_piece(setup, role) for role in ("bos", "pad", "eos", "unk")]


def _prepend_scheme(setup: Setup, *, legacy: bool) -> str:
    """Which fragments get a dummy space. `legacy` is the default of that setting."""
    flag = setup.flag if setup.version == 4 else setup.optional_flag
    if not flag("add_prefix_space", True):
        return "never"
    return "always" if setup.optional_flag("legacy", legacy) else "first"


class Llama(TokenizerClass):
    reads = "sentencepiece"
    prefix_space_converts = True
    marks_role_pieces = True
    roles: Mapping[str, str] = {"bos": "<s>", "eos": "</s>", "unk": "<unk>"}

    def model(self, setup: Setup) -> Part:
        return {"type": "BPE", "fuse_unk": True, "byte_fallback": True}

    def stages(self, setup: Setup) -> Stages:
        scheme = _prepend_scheme(setup, legacy=setup.version == 4)
        decoder = byte_fallback_decoder(scheme != "never")
        if setup.version == 5 or not setup.optional_flag("legacy", True):
            return Stages(None, metaspace(scheme, split=False), decoder)
        dummy_space = None if scheme == "never" else {"type": "Prepend", "prepend": METASPACE}
        return Stages(normalizers(dummy_space, _MARK_SPACES), None, decoder)

    def template(self, setup: Setup) -> Template | None:
        return ends_template(setup, bos=True) if setup.version == 4 else super().template(setup)


class CodeLlama(Llama):
    prefix_space_converts = False

    def own_roles(self, setup: Setup) -> Mapping[str, str]:
        roles = {"prefix_token": "▁<PRE>", "middle_token": "▁<MID>", "suffix_token": "▁<SUF>", "eot_token": "▁<EOT>"}
        return roles | {"fill_token": _FILL} if setup.version == 5 else roles

    def refused_texts(self, setup: Setup) -> tuple[RefusedText, ...]:
        if setup.is_null("fill_token"):
            return ()
        # Version 5 makes a special token of the config's text, but goes on filling at the usual one.
        text = setup.config["fill_token"].value if setup.version == 4 else None
        text = text if isinstance(text, str) and text else _FILL
        return (RefusedText(encoded(text), f"transformers turns a text that holds {text!r:.60} {_INFILLING}"),)

    def model(self, setup: Setup) -> Part:
        return super().model(setup) | {"unk_token": setup.roles.get("unk")}

    def stages(self, setup: Setup) -> Stages:
        decoder = byte_fallback_decoder(strips_space=True)
        if setup.version == 4:
            return Stages(normalizers({"type": "Prepend", "prepend": METASPACE}, _MARK_SPACES), None, decoder)
        scheme = "first" if setup.optional_flag("add_prefix_space", True) else "never"
        return Stages(None, metaspace(scheme, split=False), decoder)

    def template(self, setup: Setup) -> Template:
        if setup.version == 5 and setup.has_json:
            return Template("bos A", "bos A / bos B")
        refusal = f"transformers 4 turns a pair of texts {_INFILLING}" if setup.version == 4 else None
        return ends_template(setup, bos=True)._replace(pair_refusal=refusal)


class Gemma(Llama):
    needed_roles_in_4 = ("pad", "eos", "bos")
    prefix_space_converts = False
    roles: Mapping[str, str] = {"bos": "<bos>", "eos": "<eos>", "unk": "<unk>", "pad": "<pad>"}
    roles_since_5: Mapping[str, str] = {"mask": "<mask>"}

    def model(self, setup: Setup) -> Part:
        return super().model(setup) | {"unk_token": setup.roles.get("unk")}

    def stages(self, setup: Setup) -> Stages:
        return Stages(_MARK_SPACES, None, byte_fallback_decoder(strips_space=False))

    def around_pieces(self, setup: Setup) -> tuple[list[Piece], int, list[Piece]]:
        if setup.version == 5:
            return [], 0, []
        return [(setup.roles.get(role, ""), 0.0) for role in ("pad", "eos", "bos")], 3, []


class UnigramClass(TokenizerClass):
    """Each version has one usual way to run a SentencePiece model, from which some classes depart."""

    reads = "sentencepiece"
    unknown_id = 0
    template_in_4 = Template()  # Without a tokenizer.json.
    template_in_5 = Template()

    def model(self, setup: Setup) -> Part:
        return {"type": "Unigram", "unk_id": self.unknown_id}

    def stages(self, setup: Setup) -> Stages:
        splitter = metaspace(self.prepend_scheme(setup))
        if setup.version == 5:
            return Stages(precompiled(setup), pre_tokenizers(_WHITESPACE_SPLIT, splitter), splitter)
        normalizer = normalizers(precompiled(setup), _STRIP_RIGHT, replace_matches(" {2,}", METASPACE))
        return Stages(normalizer, splitter, splitter)

    def template(self, setup: Setup) -> Template | None:
        if setup.version == 5:
            return self.template_in_5
        return None if setup.has_json else self.template_in_4

    def prepend_scheme(self, setup: Setup) -> str:
        return "never" if setup.version == 5 and not setup.flag("add_prefix_space", True) else "always"


class T5(UnigramClass):
    roles: Mapping[str, str] = {"eos": "</s>", "unk": "<unk>", "pad": "<pad>"}
    prefix_space_converts = True
    marks_role_pieces = True
    unknown_id = 2
    template_in_4 = Template("A </s>", "A </s> B </s>")
    template_in_5 = Template("A eos", "A eos B eos")

    def additional_tokens(self, setup: Setup, named: list[str] | None) -> list[str]:
        named = named or []
        return named if any("<extra_id_" in text for text in named) else [*named, *self._sentinels(setup)]

    def around_pieces(self, setup: Setup) -> tuple[list[Piece], int, list[Piece]]:
        return [], 0, [(text, 0.0) for text in reversed(self._sentinels(setup))]

    def prepend_scheme(self, setup: Setup) -> str:
        return "always" if setup.version == 5 else _prepend_scheme(setup, legacy=True)

    def _sentinels(self, setup: Setup) -> list[str]:
        return [f"<extra_id_{number}>" for number in range(setup.config["extra_ids"].token_count(100))]


class XlmRoberta(UnigramClass):
    roles: Mapping[str, str] = ROBERTA_ROLES
    unknown_id = 3
    template_in_4 = Template("<s> A </s>", "<s> A </s> </s> B </s>")
    template_in_5 = Template("bos A eos", "bos A eos eos B eos")

    def mask_flags(self, setup: Setup) -> Mapping[str, bool] | None:
        return {"lstrip": True} if setup.version == 4 else None

    def around_pieces(self, setup: Setup) -> tuple[list[Piece], int, list[Piece]]:
        return _fairseq_start(setup), 3, [_piece(setup, "mask")]


class Camembert(XlmRoberta):
    needed_roles_in_4 = ("pad", "unk")

    def mask_flags(self, setup: Setup) -> Mapping[str, bool]:
        return {"lstrip": True}

    def model(self, setup: Setup) -> Part:
        return super().model(setup) | {"unk_token": setup.roles.get("unk")}

    def additional_tokens(self, setup: Setup, named: list[str] | None) -> list[str]:
        return ["<s>NOTUSED", "</s>NOTUSED", "<unk>NOTUSED"] if named is None else named

    def around_pieces(self, setup: Setup) -> tuple[list[Piece], int, list[Piece]]:
        start = [("<s>NOTUSED", 0.0), _piece(setup, "pad"), ("</s>NOTUSED", 0.0), _piece(setup, "unk")]
        return [*start, ("<unk>NOTUSED", -100.0)], 1, [_piece(setup, "mask")]


class MBart(XlmRoberta):
    """Each text is marked with the token of its language."""

    def languages(self) -> list[str]:
        return facts().mbart50_languages[:25]

    def mask_flags(self, setup: Setup) -> Mapping[str, bool]:
        return {"lstrip": True}

    def additional_tokens(self, setup: Setup, named: list[str] | None) -> list[str]:
        return [*self.languages(), *(named or ())]

    def around_pieces(self, setup: Setup) -> tuple[list[Piece], int, list[Piece]]:
        return _fairseq_start(setup), 3, [*((code, 0.0) for code in self.languages()), _piece(setup, "mask")]

    def stages(self, setup: Setup) -> Stages:
        normalizer = normalizers(precompiled(setup), _STRIP_RIGHT, replace_matches(" {2,}", METASPACE))
        splitter = pre_tokenizers(_WHITESPACE_SPLIT if setup.version == 5 else None, metaspace())
        return Stages(normalizer, splitter, metaspace())

    def template(self, setup: Setup) -> Template:
        language = setup.config["src_lang"].get(str, "en_XX")
        return Template(f"A eos {language}", f"A B eos {language}")


class MBart50(MBart):
    roles: Mapping[str, str] = {role: text for role, text in ROBERTA_ROLES.items() if role != "bos"}

    def languages(self) -> list[str]:
        return facts().mbart50_languages

    def mask_flags(self, setup: Setup) -> Mapping[str, bool]:
        return {"lstrip": True, "normalized": setup.version == 4 and not setup.has_json}

    def additional_tokens(self, setup: Setup, named: list[str] | None) -> list[str]:
        return [*(named or ()), *self.languages()]

    def stages(self, setup: Setup) -> Stages:
        if setup.version == 4:
            return super().stages(setup)
        return Stages(normalizers(precompiled(setup), _STRIP_RIGHT, _SQUEEZE_SPACES), metaspace(), metaspace())

    def template(self, setup: Setup) -> Template:
        language = setup.config["src_lang"].get(str, "en_XX")
        return Template(f"{language} A eos", f"{language} A B eos")


class Nllb(XlmRoberta):
    needed_roles_in_4 = ("bos", "pad", "eos", "unk")

    marks_role_pieces = True

    def mask_flags(self, setup: Setup) -> Mapping[str, bool]:
        return {"lstrip": True, "normalized": True}

    def additional_tokens(self, setup: Setup, named: list[str] | None) -> list[str]:
        return facts().nllb_languages if named is None else named

    def around_pieces(self, setup: Setup) -> tuple[list[Piece], int, list[Piece]]:
        return _fairseq_start(setup), 3, []

    def model(self, setup: Setup) -> Part:
        return {"type": "BPE", "fuse_unk": True, "unk_token": setup.roles.get("unk"), "unk_id": self.unknown_id}

    def stages(self, setup: Setup) -> Stages:
        if setup.version == 4:
            return super().stages(setup)
        normalizer = normalizers(precompiled(setup), _SQUEEZE_SPACES) if setup.charsmap else None
        return Stages(normalizer, metaspace(), metaspace())

    def template(self, setup: Setup) -> Template:
        language = setup.config["src_lang"].get(str, "eng_Latn")
        if setup.flag("legacy_behaviour", False):
            return Template(f"A eos {language}", f"A B eos {language}")
        return Template(f"{language} A eos", f"{language} A B eos")


class DebertaV2(UnigramClass):
    roles = BERT_ROLES | {"bos": "[CLS]", "eos": "[SEP]"}
    unknown_id = 1
    template_in_4 = FIXED_BERT_TEMPLATE
    template_in_5 = BERT_TEMPLATE

    def model(self, setup: Setup) -> Part:
        unknown_id = setup.config["unk_id"].number(self.unknown_id)
        return super().model(setup) | {"unk_token": setup.roles.get("unk"), "unk_id": unknown_id}

    def stages(self, setup: Setup) -> Stages:
        lowercase = _LOWERCASE if setup.flag("do_lower_case", False) else None
        if setup.version == 4:
            tidying = (_STRIP_RIGHT | {"strip_left": True}, precompiled(setup), _SQUEEZE_SPACES)
        elif setup.charsmap:
            tidying = (precompiled(setup), _STRIP_RIGHT, _SQUEEZE_SPACES)
        else:
            tidying = (replace_matches(r"\s{2,}|[\n\r\t]", " "), {"type": "NFC"}, _STRIP_RIGHT)
        punctuation = {"type": "Punctuation"} if setup.flag("split_by_punct", False) else None
        splitter = metaspace("first" if self.prepend_scheme(setup) == "never" else "always")
        return Stages(normalizers(lowercase, *tidying), pre_tokenizers(punctuation, splitter), splitter)


class Albert(UnigramClass):
    roles = BERT_ROLES | {"bos": "[CLS]", "eos": "[SEP]", "unk": "<unk>", "pad": "<pad>"}
    needed_roles_in_5 = ("cls", "sep")
    unknown_id = 1

    def mask_flags(self, setup: Setup) -> Mapping[str, bool] | None:
        return {"lstrip": True} if setup.version == 4 else None

    def stages(self, setup: Setup) -> Stages:
        parts = [replace_text("``", '"'), replace_text("''", '"')]
        if not setup.flag("keep_accents", False):
            parts += [{"type": "NFKD"}, {"type": "StripAccents"}]
        if setup.flag("do_lower_case", True):
            parts.append(_LOWERCASE)
        parts.append(precompiled(setup))
        if setup.version == 4:
            parts.append(_SQUEEZE_SPACES)
        return super().stages(setup)._replace(normalizer=normalizers(*parts))

    def template(self, setup: Setup) -> Template | None:
        if setup.version == 4:
            return None if setup.has_json else FIXED_BERT_TEMPLATE
        if setup.has_json:
            return None if setup.has_post_processor else BERT_TEMPLATE
        sets_ends = "add_bos_token" in setup.config.value or "add_eos_token" in setup.config.value
        return ends_template(setup) if sets_ends else BERT_TEMPLATE

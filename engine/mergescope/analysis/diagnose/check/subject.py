"""The tokenizer that is being checked, with the facts that several searches for faults share."""

import json
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mergescope.analysis.chat.sandbox import BrokenTemplateError
from mergescope.analysis.chat.template import ChatTemplate
from mergescope.analysis.chat.worker.records import Rendered, Request
from mergescope.analysis.diagnose.check.edits import SetJson
from mergescope.analysis.diagnose.check.findings import CannotExamine
from mergescope.analysis.diagnose.check.stop_ids import model_configs
from mergescope.analysis.diagnose.conversation import (
    Conversations,
    looks_like_marker,
    markers_in,
    rendered_conversations,
)
from mergescope.analysis.inputs import as_text
from mergescope.formats.families import Family, family_resembling
from mergescope.formats.files import LocalFile, read_json
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.stored import stored_gguf, stored_json, writes_audio
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import ByteAlphabet, Kind, LongestMatch

TOKENIZER_JSON = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
TOKENS_MAP = "special_tokens_map.json"
PROCESSOR_TEMPLATE = "chat_template.json"

JINJA_COMMENT = re.compile(r"\{#.*?(?:#\}|\Z)", re.DOTALL)
_OTHER_ARCHITECTURE = re.compile("bert|bart|t5|whisper|clip|siglip|marian|m2m|wav2vec|encoder|mpnet|electra")
# Older converters stored no sign of an embedding model but its name, and the EOS that it appends.
_EMBEDDER_NAME = re.compile(r"(?i)embed|rerank|\b(e5|gte|bge)\b")
_READING_TASK = re.compile(rb'"task_type"\s*:\s*"(FEATURE_EXTRACTION|SEQ_CLS|TOKEN_CLS|QUESTION_ANS)"')
_POOL_LAST_TOKEN = 3  # A value of a GGUF's `pooling_type`.
_LAST_TOKEN_MODE = re.compile(rb'"pooling_mode_lasttoken"\s*:\s*true|"pooling_mode"\s*:\s*"lasttoken"')
_LONGEST_SIDE_FILE = 1 << 16
# Models such as Phi-3, SmolLM3 and Nemotron borrow a family's vocabulary, and were trained without its BOS.
_ARCHITECTURES_WITH_BOS = (
    *("llama", "mistral", "mixtral", "ministral", "gemma", "deepseek", "command-r", "cohere"),
    *("bert", "distilbert", "xlm-roberta", "t5"),
)
_DECODER_ARCHITECTURES = ("llama", "mistral", "mixtral", "gemma", "qwen", "phi", "gpt", "opt", "bloom", "falcon")
_DECODER_CLASSES = ("CausalLM", "LMHeadModel")
_TRANSLATOR_CLASSES = ("Generation", "EncoderDecoderModel", "MTModel")
# For each role, the texts that its token usually has.
_USUAL_TEXTS = {
    "bos": ("<s>", "<bos>", "<|begin_of_text|>", "<|startoftext|>", "<｜begin▁of▁sentence｜>", "<|endoftext|>"),
    "eos": ("<eos>", "<|end_of_text|>", "<|endoftext|>", "<｜end▁of▁sentence｜>", "</s>"),
    "unk": ("<unk>", "[UNK]"),
    "pad": ("<pad>", "[PAD]"),
    "sep": ("[SEP]",),
    "mask": ("<mask>", "[MASK]"),
}


class Subject:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.spec = tokenizer.spec
        self.gguf = stored_gguf(tokenizer.spec)
        self.json = stored_json(tokenizer.spec)
        self.has_tokenizer_json = tokenizer.spec.about.format == TOKENIZER_JSON

    def key(self, name: str, prefix: str = PREFIX) -> Any:
        """A GGUF key's value as the runtime sees it, which for Ollama is not always the file's. None if absent."""
        if not self.gguf:
            return None
        return self.gguf.rewritten.get(prefix + name, self.gguf.header.values.get(prefix + name))

    def require_ids(self) -> None:
        """Stop a search that needs to encode, if this tokenizer cannot."""
        if self.tokenizer.refusal:
            raise CannotExamine("this tokenizer cannot be run")

    @cached_property
    def family(self) -> Family | None:
        return family_resembling(self.spec.vocabulary)

    @cached_property
    def added_ids(self) -> dict[str, int]:
        """The id of each token that is matched before the text is split, by its text."""
        return {as_text(token.text): token.id for token in self.spec.special.tokens}

    def usual_token(self, role: str) -> int | None:
        """The token whose name says that it has a role, such as `</s>` for "eos"."""
        ids = [self.added_ids[text] for text in _USUAL_TEXTS.get(role, ()) if text in self.added_ids]
        if self.family and self.family.name.startswith("Qwen"):  # Its `</s>` is HTML, though llama.cpp retypes it.
            ids = [token_id for token_id in ids if token_id != self.added_ids.get("</s>")]
        return next(iter(ids), None)

    def is_ordinary_text(self, token_id: int) -> bool:
        """Whether a token is a piece of ordinary text, whatever role a config has given it."""
        tokenizer = self.tokenizer
        if not 0 <= token_id < tokenizer.vocab_size:
            return False
        if tokenizer.token_bytes(token_id).isspace():
            return True  # GPT-NeoX and others have runs of spaces as added tokens.
        is_ordinary = self.spec.vocabulary.kinds[token_id] in (Kind.NORMAL, Kind.BYTE)
        if self.has_tokenizer_json and token_id < tokenizer.vocab_size - len(self.added_ids):
            # transformers makes a token special if a config gives it a role, so tokenizer.json must say what it is.
            added = {entry.get("content") for entry in self.json.tokenizer.get("added_tokens") or ()}
            is_ordinary = is_ordinary or tokenizer.id_to_token(token_id) not in added
        return is_ordinary and not looks_like_marker(tokenizer.decode([token_id]))

    @cached_property
    def is_spelled_out(self) -> bool:
        """Whether the later steps see text in GPT-2's alphabet, and not as it is."""
        return ByteAlphabet() in (*self.spec.normalize, *self.spec.split)

    # The model that the tokenizer belongs to.

    @cached_property
    def folder(self) -> Path | None:
        """The model's folder, if it is on this computer and has a config.json, as a whole model does."""
        path = self.spec.about.path
        return Path(path).parent if path and self.json.config else None

    @cached_property
    def model_config(self) -> dict[str, Any]:
        """The settings of config.json, with those of its text part if the model also sees or hears."""
        return dict(model_configs(self.json)["config.json"])

    @cached_property
    def architecture(self) -> str:
        """Such as "llama". Empty if the files do not say."""
        name = self.key("architecture", "general.") if self.gguf else self.json.config.get("model_type")
        return name if isinstance(name, str) else ""

    @cached_property
    def continues_text(self) -> bool:
        """Whether the files show a model that goes on from its prompt, unlike an embedding model or a translator."""
        if self.writes_no_text or self.json.config.get("is_encoder_decoder"):
            return False
        if self.gguf:
            return self.gguf.model not in ("bert", "t5") and "bert" not in self.architecture
        classes = self.model_classes
        if any(name.endswith(_DECODER_CLASSES) for name in classes):
            return True
        if self.architecture and not classes:
            return not isinstance(self.spec.model, LongestMatch) and not _OTHER_ARCHITECTURE.search(self.architecture)
        return bool(self.template) and (not classes or bool(self.json.generation_config))

    @cached_property
    def may_generate(self) -> bool:
        """Whether stop tokens can matter. Configs of models that never generate often hold meaningless ids."""
        if self.gguf:
            return self.continues_text or self.architecture == "t5"
        if self.writes_no_text:
            return False
        classes = self.model_classes
        generating = any(name.endswith((*_DECODER_CLASSES, *_TRANSLATOR_CLASSES)) for name in classes)
        if generating or self.json.generation_config or self.continues_text:
            return True
        return not classes and self.tokenizer.token_to_id("[CLS]") is None

    @cached_property
    def writes_no_text(self) -> bool:
        """Whether a setting shows that a language model has been put to another use, such as embedding texts."""
        if self.gguf:
            prefix = f"{self.architecture}."
            if self.key("attention.causal", prefix) is False or self.key("pooling_type", prefix) in (1, 2, 3, 4):
                return True
            is_named = self.spec.wrap.after and _EMBEDDER_NAME.search(str(self.key("name", "general.")))
            return bool(is_named) or "embed" in self.architecture
        config = self.json.config
        sees_ahead = config.get("is_causal") is False or config.get("use_bidirectional_attention") is True
        has_reading_adapter = bool(_READING_TASK.search(self._side_file("adapter_config.json")))
        has_other_head = self.is_sentence_model or self.classifies_by_last_token
        return sees_ahead or has_reading_adapter or has_other_head or writes_audio(config)

    @cached_property
    def borrows_vocabulary(self) -> bool:
        """Whether the architecture may have been trained on a family's vocabulary without that family's BOS."""
        if "<|placeholder1|>" in self.added_ids:
            return True  # Only Phi-3 has this token, and some copies of it call themselves Llama.
        return bool(self.architecture) and not self.architecture.startswith(_ARCHITECTURES_WITH_BOS)

    @cached_property
    def is_sentence_model(self) -> bool:
        """sentence-transformers makes an embedding model of any architecture, by a pooling step in this file."""
        return b"Pooling" in self._side_file("modules.json")

    @cached_property
    def pools_last_token(self) -> bool:
        """Whether this is an embedding model that takes the vector of a text's last token."""
        if self.gguf:
            return bool(self.key("pooling_type", f"{self.architecture}.") == _POOL_LAST_TOKEN)
        return bool(_LAST_TOKEN_MODE.search(self._side_file("1_Pooling/config.json")))

    @cached_property
    def classifies_by_last_token(self) -> bool:
        """Whether this is a classifier or a reward model that was made of a language model."""
        is_classifier = any(name.endswith("ForSequenceClassification") for name in self.model_classes)
        return is_classifier and self.architecture.startswith(_DECODER_ARCHITECTURES)

    def has_row(self, token_id: int) -> bool:
        """Whether the embedding has a row for an id, as far as the files say."""
        return token_id < (self.spec.about.embedding_rows or self.tokenizer.vocab_size)

    @cached_property
    def is_adapter(self) -> bool:
        """Whether the folder holds an adapter such as LoRA's, which runs on a base model that is elsewhere."""
        return bool(self._side_file("adapter_config.json"))

    def _side_file(self, name: str) -> bytes:
        """The start of a file that lies beside a tokenizer's configs on this computer. Empty if there is none."""
        path = self.spec.about.path
        if self.gguf or not path or not (file := Path(path).parent / name).is_file():
            return b""
        return LocalFile(file).read(0, _LONGEST_SIDE_FILE)

    @cached_property
    def model_classes(self) -> list[str]:
        classes = self.model_config.get("architectures")
        return [str(name) for name in classes] if isinstance(classes, list) else []

    # The chat template.

    @cached_property
    def template(self) -> str:
        """The source of the usual chat template, or "" if there is none."""
        templates = self.spec.about.chat_templates
        return templates.get("default") or next(iter(templates.values()), "")

    @cached_property
    def processor_template(self) -> str | None:
        """The template with which a model that sees writes its prompts, if it has a file for that."""
        if PROCESSOR_TEMPLATE not in self.json.files or PROCESSOR_TEMPLATE in self.json.unreadable:
            return None
        source = read_json(self.json.files[PROCESSOR_TEMPLATE]).get("chat_template")
        return source if isinstance(source, str) else None

    @cached_property
    def template_in_processor_config(self) -> str | None:
        """Older processors were saved with their template in this file, which then overrules the others."""
        try:
            source = json.loads(self._side_file("processor_config.json"))["chat_template"]
        except (ValueError, KeyError, TypeError, RecursionError):
            return None
        return source if isinstance(source, str) else None

    def with_template(self, source: str) -> "Subject":
        about = replace(self.spec.about, chat_templates={"default": source})
        return Subject(self.tokenizer.replace(about=about))

    @cached_property
    def names_built_in_template(self) -> bool:
        """Whether a GGUF holds, in place of Jinja, the one name that llama.cpp's server takes for a template."""
        return bool(self.gguf) and self.template == "chatml"

    @cached_property
    def chat_template(self) -> ChatTemplate:
        return ChatTemplate(self.tokenizer, self.template)

    def render(self, *requests: Request) -> list[Rendered]:
        """Render further requests, with a template that is known to work."""
        try:
            return self.chat_template.render(requests)
        except BrokenTemplateError as error:
            raise CannotExamine(f"it cannot write every request ({error.cause})") from None

    @cached_property
    def rendering(self) -> Conversations | BrokenTemplateError:
        """The conversations that the template writes, or why it cannot be rendered at all."""
        if not self.template or self.names_built_in_template:
            return Conversations()
        try:
            return rendered_conversations(self.chat_template)
        except BrokenTemplateError as error:
            return error

    @property
    def conversations(self) -> Conversations:
        """The same, with no texts if the template cannot be rendered."""
        return self.rendering if isinstance(self.rendering, Conversations) else Conversations()

    @cached_property
    def markers(self) -> list[str]:
        """The markers that the templates write, also in branches for tools or images that `check` does not take."""
        sources = [JINJA_COMMENT.sub("", source) for source in self.spec.about.chat_templates.values()]
        return markers_in([*self.conversations.texts, *sources])

    @cached_property
    def marker_ids(self) -> dict[str, int]:
        """The ids of those markers that are tokens."""
        found = {marker: self.tokenizer.token_to_id(marker) for marker in self.markers}
        if "<|endoftext|>" in self.added_ids and "</s>" not in self.added_ids:
            found |= {"<s>": None, "</s>": None}  # Qwen has these as ordinary tokens, for the tags of HTML.
        return {marker: token_id for marker, token_id in found.items() if token_id is not None}

    @property
    def can_chat(self) -> bool:
        """Whether the template is Jinja, and writes some conversation."""
        return bool(self.conversations.texts) and "{" in self.template

    def template_writes(self, role: str) -> bool:
        """Whether a template uses the variable of a role, such as `eos_token`."""
        return any(f"{role}_token" in source for source in self.spec.about.chat_templates.values())

    # Repairs.

    def copy_from_original(self, what: str) -> str:
        """The advice to take something, such as "the merges", from the tokenizer that the model was trained with."""
        if self.gguf or self.has_tokenizer_json:
            return f"Copy {what} from the original tokenizer, with `mergescope fix FILE --like ORIGINAL -o OUT`."
        return "Get this file again from the original model, or write it anew with `mergescope convert ORIGINAL`."

    def role_edits(self, role: str, token_id: int, reason: str) -> list[SetJson]:
        """The edits that give a role to a token in a folder's tokenizer configs."""
        key = f"{role}_token"
        text = self.tokenizer.id_to_token(token_id)
        files = [TOKENIZER_CONFIG, TOKENS_MAP]
        return [
            SetJson(file, (key,), text, reason) for file in files[: 2 if key in self.json.special_tokens_map else 1]
        ]

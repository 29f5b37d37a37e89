"""The files that lie beside a Hugging Face tokenizer: roles, added tokens, chat templates, stop ids and sizes."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.formats.files import File, MemoryFile, check_limit, for_keeping, read_json, read_text
from mergescope.formats.folders import SIDE_NAMES, TEMPLATE_FOLDER, is_side_file
from mergescope.formats.json_nodes import Node
from mergescope.formats.stored import TEXT_PARTS, stored_json, writes_audio
from mergescope.kernels.tables.index import Index
from mergescope.spec import AddedToken, Spec

ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")  # In the order in which transformers adds their tokens.
_FLAGS = ("lstrip", "rstrip", "single_word")

_CONFIG, _MAP, _ADDED = "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"
DECIDING_IDS = (_CONFIG, _MAP, _ADDED)


class SideConfigs:
    """The configs and chat templates of a model. `stored` has the content of each, by its usual name.

    A file that cannot be read is passed over with a note. With `decide_ids`, one of `DECIDING_IDS` is an error instead.
    """

    def __init__(self, beside: Mapping[str, File], *, decide_ids: bool) -> None:
        names = (*SIDE_NAMES, *sorted(filter(is_side_file, beside)))
        self._files = {name: beside[name] for name in names if name in beside}
        self.stored: dict[str, Any] = {}
        self.unreadable: dict[str, str] = {}
        for name, file in self._files.items():
            try:
                self.stored[name] = _read_object(file) if name.endswith(".json") else _read_template(file)
            except MergescopeError as error:
                if decide_ids and name in DECIDING_IDS:
                    raise
                self.unreadable[name] = str(error)

    def __getitem__(self, key: str) -> Node:
        """A setting of tokenizer_config.json."""
        return self.node(_CONFIG)[key]

    @property
    def tokenizer_class(self) -> str | None:
        return _content(self._get(_CONFIG, "tokenizer_class") or self._get("config.json", "tokenizer_class"))

    def role_texts(self) -> dict[str, str]:
        """The text of each token that the configs give a role, such as `{"eos": "</s>"}`."""
        texts = {role: _content(self._named(f"{role}_token").value) for role in ROLES}
        return {role: text for role, text in texts.items() if text}

    def added_ids(self) -> dict[str, int]:
        """The id of each token in added_tokens.json."""
        added = self.node(_ADDED)
        texts = added.get(dict)
        if texts and all(key.isdecimal() and isinstance(value, str) for key, value in texts.items()):
            raise MergescopeError(f"{_ADDED} gives a token for each id. Swap them: it must give an id for each token.")
        return {text: added[text].number() for text in texts}

    def added_tokens(self, spellings: Index, defaults: Mapping[str, str] | None = None) -> list[AddedToken]:
        """The added tokens with the ids that the configs state, for a vocabulary that no class of transformers reads.

        `defaults` is a format's usual text for each role. If it is given, the result also has the tokens of the
        vocabulary that have a role or are named as special.
        """
        named = {encoded(_content(node.value) or ""): node for node in self._special(defaults or {})}
        tokens: dict[bytes, AddedToken] = {}
        if defaults is not None:
            for text, node in named.items():
                if (token_id := spellings.get(text)) is not None:
                    tokens[text] = _token(node, token_id, text, special=True)
        for key, token_id in self.added_ids().items():
            text = encoded(key)
            tokens[text] = _token(named.get(text), token_id, text, special=text in named)
        listed = self["added_tokens_decoder"]
        for key in listed.get(dict, {}):
            if not (key.isdecimal() and len(key) < 10):
                listed.fail("an object whose keys are ids")
            entry = listed[key]
            text = encoded(entry["content"].get(str))
            tokens[text] = _token(entry, int(key), text, special=text in named or entry["special"].get(bool, False))
        tokens.pop(b"", None)
        if tokens:
            source = listed.file if listed else self.node(_ADDED).file
            check_limit(source, "tokens", max(token.id for token in tokens.values()) + 1, limits.MAX_TOKENS)
        return sorted(tokens.values())

    def ends(self, roles: Mapping[str, int]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """What `add_bos_token` and `add_eos_token` put before and after a text."""
        before, after = (
            (roles[role],) if role in roles and self[f"add_{role}_token"].get(bool, False) else ()
            for role in ("bos", "eos")
        )
        return before, after

    def applied(self, spec: Spec, spellings: Index | None = None) -> Spec:
        """The spec with what the files say about it. No id changes. `spellings` may spare indexing the vocabulary."""
        if not self._files:
            return spec
        roles = self._roles(spec, spellings)
        eos = [roles["eos"]] if "eos" in roles else []
        rows = self._model_setting("text_vocab_size" if self._writes_audio() else "vocab_size")
        passed_over = [f"{reason} It was passed over." for reason in self.unreadable.values()]
        about = replace(
            spec.about,
            files=(*spec.about.files, *(self._files[name].name for name in self.stored)),
            notes=(*spec.about.notes, *passed_over),
            stop_ids=tuple(dict.fromkeys([*eos, *self._ids("eos_token_id"), *spec.about.stop_ids])),
            chat_templates={**spec.about.chat_templates, **self._templates()},
            embedding_rows=rows if type(rows) is int else spec.about.embedding_rows,
            stored=replace(
                stored_json(spec),
                tokenizer_config=self.stored.get(_CONFIG, {}),
                special_tokens_map=self.stored.get(_MAP, {}),
                added_tokens=self.stored.get(_ADDED, {}),
                generation_config=self.stored.get("generation_config.json", {}),
                config=self.stored.get("config.json", {}),
                files={
                    name: for_keeping(file) for name, file in self._files.items() if file.size <= limits.MAX_FILE_BYTES
                },
                unreadable=self.unreadable,
            ),
        )
        return replace(spec, about=about, roles=roles)

    def node(self, name: str) -> Node:
        """The content of the config with this usual name. One that is absent is an empty object."""
        return Node(self._files.get(name) or MemoryFile(name, b""), self.stored.get(name, {}))

    def _roles(self, spec: Spec, spellings: Index | None) -> dict[str, int]:
        """The tokenizer's config overrules the spec, and the model's config only fills in a missing BOS or EOS."""
        roles = {}
        for role in "bos", "eos":
            ids = self._ids(f"{role}_token_id")
            if ids and ids[0] < len(spec.vocabulary):
                roles[role] = ids[0]
        roles |= spec.roles
        added = {token.text: token.id for token in spec.special.tokens}
        for role, text in self.role_texts().items():
            token_id = added.get(encoded(text))
            if token_id is None:
                spellings = spellings or Index.of(spec.vocabulary.spellings)
                token_id = spellings.get(encoded(text))
            if token_id is not None:
                roles[role] = token_id
        return roles

    def _get(self, name: str, key: str) -> Any:
        return self.stored.get(name, {}).get(key)

    def _named(self, key: str) -> Node:
        # As in transformers, the older file counts for more only while the config lists no added tokens.
        first, second = (_CONFIG, _MAP) if self["added_tokens_decoder"] else (_MAP, _CONFIG)
        return self.node(first)[key] or self.node(second)[key]

    def _special(self, defaults: Mapping[str, str]) -> Iterator[Node]:
        for role in ROLES:
            yield self._named(f"{role}_token") or replace(self.node(_CONFIG), value=defaults.get(role))
        for key in "additional_special_tokens", "extra_special_tokens":
            for listed in self.node(_CONFIG)[key], self.node(_MAP)[key]:
                if isinstance(listed.value, dict):
                    yield from (listed[name] for name in listed.value)
                elif listed:
                    yield from listed.items()

    def _model_setting(self, key: str) -> Any:
        """A model that also sees or hears keeps the settings of its text part one level down."""
        config = self.stored.get("config.json", {})
        parts = [*(config.get(part) for part in TEXT_PARTS), config]
        return next((part[key] for part in parts if isinstance(part, dict) and part.get(key) is not None), None)

    def _writes_audio(self) -> bool:
        return writes_audio(self.stored.get("config.json", {}))

    def _ids(self, key: str) -> list[int]:
        if self._writes_audio():
            return []
        # The model's own ids count only where there is no generation_config.json to overrule them.
        value = self._get("generation_config.json", key)
        value = self._model_setting(key) if value is None else value
        return [item for item in (value if isinstance(value, list) else [value]) if type(item) is int and item >= 0]

    def _templates(self) -> dict[str, str]:
        """As in transformers, any template that has a file of its own hides all those in the configs."""
        in_files = {
            name.removeprefix(f"{TEMPLATE_FOLDER}/").removesuffix(".jinja"): template
            for name, template in self.stored.items()
            if name.startswith(f"{TEMPLATE_FOLDER}/")
        }
        if (template := self.stored.get("chat_template.jinja")) is not None:
            in_files = {"default": template, **in_files}
        if in_files:
            return {name: template for name, template in in_files.items() if template}
        templates: dict[str, Any] = {}
        for value in self._get("chat_template.json", "chat_template"), self._get(_CONFIG, "chat_template"):
            if isinstance(value, list):
                templates |= {str(item.get("name")): item.get("template") for item in value if isinstance(item, dict)}
            elif value:
                templates |= value if isinstance(value, dict) else {"default": value}
        return {name: template for name, template in templates.items() if isinstance(template, str)}


def _read_object(file: File) -> dict[str, Any]:
    try:
        # Python wrote these files, so they may hold NaN or Infinity, which only its own parser accepts.
        value = json.loads(read_text(file))
    except (ValueError, RecursionError):
        value = read_json(file)
    return Node(file, value).get(dict)


def _read_template(file: File) -> str:
    return read_text(file).replace("\r\n", "\n")


def _content(token: Any) -> str | None:
    """A token is given by its text, or by an object with its text and flags."""
    text = token.get("content") if isinstance(token, dict) else token
    return text if isinstance(text, str) else None


def encoded(text: str) -> bytes:
    """A text from a config as bytes. JSON can spell a lone surrogate, so that must not fail."""
    return text.encode(errors="surrogatepass")


def _token(entry: Node | None, token_id: int, text: bytes, *, special: bool) -> AddedToken:
    if entry is None or not isinstance(entry.value, dict):
        return AddedToken(token_id, text, special, normalized=not special)
    lstrip, rstrip, single_word = (entry[flag].get(bool, False) for flag in _FLAGS)
    return AddedToken(token_id, text, special, lstrip, rstrip, single_word, entry["normalized"].get(bool, not special))

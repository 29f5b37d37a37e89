"""The added tokens that transformers enters on top of a vocabulary, and the ids that they get.

No id in a config is believed. Tokens are entered one by one, and each that is new takes the next free id.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mergescope import limits
from mergescope.formats.files import check_limit
from mergescope.formats.huggingface.parts.models import Tokens
from mergescope.formats.huggingface.parts.refusals import Inexact, RuntimeRefuses
from mergescope.formats.huggingface.reader import well_formed_token
from mergescope.formats.huggingface.side_configs import ROLES, SideConfigs, encoded
from mergescope.formats.json_nodes import Node
from mergescope.formats.transformers.classes.base import Setup, TokenizerClass, Version
from mergescope.spec import AddedToken
from mergescope.strings import Strings


class Entry(NamedTuple):
    """A token as a config describes it."""

    text: str
    special: bool = False
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False
    normalized: bool | None = None  # None means that only a token that is not special is normalized.
    has_flags: bool = True  # False if it was named by its text alone.


def _bare(text: str) -> Entry:
    return Entry(text, special=True, has_flags=False)


def _entry(node: Node) -> Entry:
    if isinstance(node.value, str):
        return _bare(node.value)
    if not isinstance(node.value, dict):
        node.fail("a token's text")
    special, lstrip, rstrip, single_word = (node[flag].get(bool, False) for flag in Entry._fields[1:5])
    entry = Entry(node["content"].get(str), special, lstrip, rstrip, single_word)
    return entry._replace(normalized=node["normalized"].get(bool)) if node["normalized"] else entry


def _entry_of(token: AddedToken) -> Entry:
    return Entry(token.text.decode(errors="surrogatepass"), *token[2:])


class ConfiguredTokens:
    """The tokens that a folder's files name, gathered as `from_pretrained` does.

    special_tokens_map.json, added_tokens.json and the list in tokenizer.json count only while tokenizer_config.json has
    no `added_tokens_decoder`.
    """

    def __init__(self, configs: SideConfigs, version: Version, in_json: Sequence[AddedToken]) -> None:
        self._version = version
        config = configs.node("tokenizer_config.json")
        if version == 4 and isinstance(config["extra_special_tokens"].value, list):
            raise RuntimeRefuses("comes with a list as its `extra_special_tokens`, on which transformers 4 fails")
        has_decoder = "added_tokens_decoder" in config.value
        self._sources = [config] if has_decoder else [config, configs.node("special_tokens_map.json")]

        self._roles: dict[str, Entry | None] = {}  # None where a config sets a role to null.
        for source in self._sources:
            for role in ROLES:
                if f"{role}_token" in source.value:
                    node = source[f"{role}_token"]
                    self._roles[role] = _entry(node) if node else None
        self._additional, self._extra = self._lists_without_roles()

        by_id = self._decoder(config) if has_decoder else {token.id: _entry_of(token) for token in in_json}
        older = {} if has_decoder else self._added_tokens_json(configs)
        if version == 4 and older:
            self._check_last_additional(configs, by_id)
        self.stated_ids = {entry.text: token_id for token_id, entry in (older | by_id).items()}
        self.listed = [entry for _, entry in sorted((older | by_id).items())]
        # A token that has a role takes its flags from these. Version 4 overlooks added_tokens.json there.
        self._with_flags = {entry.text: entry for entry in (self.listed if version == 5 else by_id.values())}

    def role_texts(self, rules: TokenizerClass, padding: str = "") -> dict[str, str]:
        """Such as `{"eos": "</s>"}`, with the defaults of a class. `padding` is what a tokenizer.json pads with."""
        texts = {role: entry.text if entry else "" for role, entry in self._roles.items()}
        texts = {"pad": padding, **rules.default_roles(self._version), **texts}
        return {role: text for role, text in texts.items() if text}

    def with_roles(self, rules: TokenizerClass, setup: Setup) -> list[Entry]:
        """The tokens that have one of the usual roles."""
        entries = []
        for role in filter(setup.roles.__contains__, ROLES):
            text = setup.roles[role]
            configured = self._roles.get(role)
            entry = self._with_flags.get(text, configured) if configured else _bare(text)
            if role == "mask" and not entry.has_flags and (flags := rules.mask_flags(setup)):
                entry = Entry(text, **flags)
            entries.append(entry._replace(special=True))
        return entries

    def with_own_roles(self, rules: TokenizerClass, setup: Setup) -> list[Entry]:
        """The tokens with a role that only some models have, such as `image_token`."""
        named = {key: _bare(text) for key, text in rules.own_roles(setup).items()}
        if self._version == 5:
            nodes = self._own_roles_in_5()
        else:
            nodes = {key: source[key] for source in self._sources for key in named if key in source.value}
            nodes |= self._by_role("extra_special_tokens")
        for key, node in nodes.items():
            if isinstance(node.value, str) or (isinstance(node.value, dict) and "content" in node.value):
                named[key] = _entry(node)._replace(special=True)
            elif not node:
                named.pop(key, None)
        return list(named.values())

    def without_roles(self, rules: TokenizerClass, setup: Setup, pieces: list[Entry] | None = None) -> list[Entry]:
        """The other special tokens. In version 5, the `pieces` of a SentencePiece model take the place of a list."""
        if self._extra is not None:
            return self._extra
        entries = self._additional if pieces is None else pieces
        by_text = {entry.text: entry for entry in entries or ()}
        texts = rules.additional_tokens(setup, None if entries is None else list(by_text))
        return [by_text.get(text) or _bare(text) for text in texts]

    def _own_roles_in_5(self) -> dict[str, Node]:
        """Those that the config gives as plain texts are entered last, and hide `model_specific_special_tokens`."""
        usual = {f"{role}_token" for role in ROLES}
        keys = [(key, source) for source in self._sources for key in source.value if key.endswith("_token")]
        nodes = {key: source[key] for key, source in keys if key not in usual}
        config = self._sources[0]
        plain = {key: config[key] for key in nodes if isinstance(config[key].value, str)}
        last = plain | self._by_role("extra_special_tokens") or self._by_role("model_specific_special_tokens")
        return {key: node for key, node in nodes.items() if key not in plain} | last

    def _by_role(self, key: str) -> dict[str, Node]:
        """The entries of a setting that maps roles to tokens."""
        tables = [source[key] for source in self._sources if isinstance(source[key].value, dict)]
        return {role: table[role] for table in tables for role in table.value}

    def _lists_without_roles(self) -> tuple[list[Entry] | None, list[Entry] | None]:
        """The lists `additional_special_tokens` and `extra_special_tokens`, or None for one that is absent.

        Version 4 knows only the first. Version 5 gives the config's list the second name, which then hides the first.
        """
        additional = [source["additional_special_tokens"] for source in self._sources]
        extra = []
        if self._version == 5:
            extra = [source["extra_special_tokens"] for source in self._sources]
            if additional[0] and not extra[0].value:
                extra[0] = additional.pop(0)
            additional = [node for node in additional if node][-1:]
        return _joined(additional), _joined(extra)

    def _check_last_additional(self, configs: SideConfigs, in_json: Mapping[int, Entry]) -> None:
        """By a slip, version 4 files the tokens of added_tokens.json under the last additional special token's text."""
        listed = _joined([configs.node("special_tokens_map.json")["additional_special_tokens"]])
        if not listed or listed[-1].text in {entry.text for entry in in_json.values()}:
            return
        text = listed[-1].text
        has_role = any(entry and entry.text == text for entry in self._roles.values())
        if has_role and text != list(configs.node("added_tokens.json").value)[-1]:
            raise Inexact(f"comes with a role for {text!r:.60} that transformers 4 gives to another token by mistake")

    def _decoder(self, config: Node) -> dict[int, Entry]:
        listed = config["added_tokens_decoder"]
        if not all(key.isdecimal() and len(key) < 10 for key in listed.get(dict, {})):
            listed.fail("an object whose keys are ids")
        entries = {}
        for key, value in listed.get(dict, {}).items():
            fields = well_formed_token(value)
            entries[int(key)] = Entry(*fields) if fields else _entry(listed[key])
        return entries

    def _added_tokens_json(self, configs: SideConfigs) -> dict[int, Entry]:
        others = self._extra if self._version == 5 else self._additional
        special = {entry.text for entry in (*self._roles.values(), *(others or ())) if entry}
        ids = configs.added_ids()
        return {ids[text]: Entry(text, text in special, normalized=text not in special) for text in ids}


def _joined(nodes: list[Node]) -> list[Entry] | None:
    lists = [node for node in nodes if isinstance(node.value, list)]
    return [_entry(item) for node in lists for item in node.items()] if lists else None


def entered_by_4(
    tokens: Tokens, present: Sequence[AddedToken], configured: ConfiguredTokens, rules: TokenizerClass, setup: Setup
) -> list[AddedToken]:
    """The added tokens once version 4 has entered those of the configs. Those `present` came with the vocabulary."""
    special: dict[str, Entry] = {}
    for find in configured.with_roles, configured.without_roles, configured.with_own_roles:
        for entry in find(rules, setup):
            special.setdefault(entry.text, entry._replace(special=True))
    known = {entry.text for entry in (*configured.listed, *map(_entry_of, present))}
    listed = [entry._replace(special=True) if entry.text in special else entry for entry in configured.listed]
    # A token that comes with flags is entered again, and its flags replace the earlier ones.
    again = [entry for entry in special.values() if entry.has_flags or entry.text not in known]
    return with_entries(tokens, present, [*listed, *again], keeps_pass=True)


def entered_by_5(
    tokens: Tokens,
    present: Sequence[AddedToken],
    configured: ConfiguredTokens,
    rules: TokenizerClass,
    setup: Setup,
    pieces: list[Entry] | None,
) -> list[AddedToken]:
    """The same for version 5. `pieces` are the control pieces of a SentencePiece model, if that is the vocabulary."""
    with_roles = [*configured.with_roles(rules, setup), *configured.with_own_roles(rules, setup)]
    special = [*with_roles, *configured.without_roles(rules, setup, pieces)]
    role_texts = {entry.text for entry in with_roles}
    known = {entry.text for entry in (*configured.listed, *map(_entry_of, present))}
    listed = [entry._replace(special=True) if entry.text in role_texts else entry for entry in configured.listed]
    entries = [*listed, *(entry for entry in special if entry.text not in known)]
    if rules.enters_again == "with flags":
        entries += [entry._replace(special=True) for entry in special]
    elif rules.enters_again == "without flags":
        entries += [_bare(entry.text) for entry in special]
    return with_entries(tokens, present, entries)


def entered_in_python(
    tokens: Tokens, configured: ConfiguredTokens, rules: TokenizerClass, setup: Setup
) -> list[AddedToken]:
    """The same for a class that does not run on tokenizers. Such a class believes the ids in the configs."""
    if setup.version == 4:
        entered = entered_by_4(tokens, (), configured, rules, setup)
    else:
        entered = entered_by_5(tokens, (), configured, rules, setup, None)
    stated = {encoded(text): token_id for text, token_id in configured.stated_ids.items()}
    check_limit(setup.config.file, "tokens", max(stated.values(), default=0) + 1, limits.MAX_TOKENS)
    added = []
    for token in entered:
        if token.text in stated:
            added.append(token._replace(id=stated[token.text]))
        elif setup.version == 5:  # It takes only the text of a token that is not listed.
            added.append(AddedToken(token.id, token.text))
        else:
            added.append(token)
    if any(token.single_word for token in added):
        raise Inexact("comes with a `single_word` token, for which its class has a rule that mergescope does not have")
    return added


def with_entries(
    tokens: Tokens, present: Sequence[AddedToken], entries: Sequence[Entry], *, keeps_pass: bool = False
) -> list[AddedToken]:
    """The added tokens after `add_tokens` of tokenizers. A token that is entered twice keeps its first id.

    With `keeps_pass`, as in tokenizers 0.22, it is also still looked for where it was: before or after normalizing.
    """
    added = {token.text: token for token in present}
    free_id = max([tokens.size, *(token.id + 1 for token in present)])
    texts = [encoded(entry.text) for entry in entries]
    for entry, text, token_id in zip(entries, texts, tokens.ids.find(Strings.of(texts)).tolist(), strict=True):
        if not text:
            continue
        earlier = added.get(text)
        if earlier:
            token_id = earlier.id
        elif token_id < 0:
            token_id = free_id
            free_id += 1
        special = entry.special or bool(earlier and earlier.special)
        normalized = not entry.special if entry.normalized is None else entry.normalized
        if keeps_pass and earlier:
            normalized = earlier.normalized and (earlier.special or normalized)
        added[text] = AddedToken(token_id, text, special, entry.lstrip, entry.rstrip, entry.single_word, normalized)
    return list(added.values())


def agreed(
    in_json: Sequence[AddedToken], preferred: Sequence[AddedToken], rival: Sequence[AddedToken]
) -> list[AddedToken]:
    """The tokens of tokenizer.json that a version keeps, with each further token and each flag on which both agree.

    Any other flag is the file's or, for a token that the file lacks, that of the `preferred` version.
    """
    kept_texts = {token.text for token in (*preferred, *rival)}
    added = {token.text: token for token in in_json if token.text in kept_texts}
    others: Mapping[bytes, AddedToken] = {token.text: token for token in rival}
    for token in preferred:
        other = others.get(token.text)
        if other == token:
            added[token.text] = token
        elif other and other.id == token.id:
            fallback = added.get(token.text, token)
            fields = (a if a == b else kept for a, b, kept in zip(token, other, fallback, strict=True))
            added[token.text] = AddedToken._make(fields)
    return list({token.id: token for token in added.values()}.values())

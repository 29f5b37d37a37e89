"""A GGUF's tokens as llama.cpp holds them once loaded: it finds roles by name and retypes tokens, which changes ids."""

import numpy as np

from mergescope import limits
from mergescope.formats.files import File, check_limit
from mergescope.formats.gguf.header import ValueType
from mergescope.formats.gguf.keys import Keys
from mergescope.kernels.tables.index import Index
from mergescope.spec import AddedToken, Kind, Special
from mergescope.strings import Strings

# The keys that can declare each role. If a file has both of a role's keys, the second is used.
ROLE_KEYS = {
    "bos": ("bos_token_id",),
    "eos": ("eos_token_id",),
    "eot": ("eot_token_id",),
    "eom": ("eom_token_id",),
    "unk": ("unknown_token_id",),
    "sep": ("seperator_token_id",),
    "pad": ("padding_token_id",),
    "mask": ("mask_token_id",),
    "fim_pre": ("fim_pre_token_id", "prefix_token_id"),
    "fim_suf": ("fim_suf_token_id", "suffix_token_id"),
    "fim_mid": ("fim_mid_token_id", "middle_token_id"),
    "fim_pad": ("fim_pad_token_id",),
    "fim_rep": ("fim_rep_token_id",),
    "fim_sep": ("fim_sep_token_id",),
}
# The names that model families give a fill-in-the-middle token. Here and below, spaces separate the texts.
_FIM = (
    "<|fim_{word}|> <fim-{word}> <fim_{word}> <|code_{word}|> <|{word}|> <|plamo:fim_{word}|> "
    "<{code_llama}> ▁<{code_llama}> <｜fim▁{deepseek}｜>"
)
# The texts by which llama.cpp finds a role that no key declares.
_ROLE_TEXTS = {
    "eot": "<|eot_id|> <|im_end|> <|end|> <end_of_turn> <|endoftext|> <|end_of_text|> <EOT> _<EOT> [EOT] "
    "<｜end▁of▁sentence｜> <end_of_utterance>",
    "eom": "<|eom_id|>",
    "fim_pre": _FIM.format(word="prefix", code_llama="PRE", deepseek="begin"),
    "fim_suf": _FIM.format(word="suffix", code_llama="SUF", deepseek="hole"),
    "fim_mid": _FIM.format(word="middle", code_llama="MID", deepseek="end"),
    "fim_pad": "<|fim_pad|> <fim-pad> <fim_pad> <PAD> [PAD]",
    "fim_rep": "<|fim_repo|> <|repo_name|> <fim-repo> <REPO> <reponame>",
    "fim_sep": "<|file_sep|> <|plamo:file_separator|>",
}
# llama.cpp stops generating at a token with one of these texts, or with one of these roles.
END_TEXTS = (
    f"{_ROLE_TEXTS['eot']} {_ROLE_TEXTS['eom']} <|return|> <|call|> <|calls|> <|flush|> </s> [EOS] <eos> <turn|> "
    "<|tool_response> <|eot|> [e~[ <|ifm|im_end|>"
)
_END_ROLES = ("eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep")
# In these models, <mask> takes the whitespace to its left.
_MASK_STRIPPING_PRES = ("jina-v2-de", "jina-v2-es", "jina-v2-code", "mmbert")
_MASK_STRIPPING_ARCHITECTURES = ("nomic-bert-moe", "jina-bert-v3")


class Tokens:
    """The spellings, kinds, scores and roles of a GGUF's tokens. Whatever llama.cpp refuses is recorded in `keys`."""

    def __init__(self, keys: Keys, texts: Strings, default_roles: dict[str, int], pre: str) -> None:
        self._keys = keys
        self.spellings = texts
        empty = np.flatnonzero(texts.lengths == 0)
        if len(empty):
            self.spellings = texts.replaced(empty, Strings.of(b"[EMPTY_%d]" % i for i in empty))
        self.index = Index.of(self.spellings)
        self._check_duplicates()

        types = keys.column("token_type", len(texts), Kind.NORMAL, ValueType.INT32)
        self.types = np.full(len(texts), Kind.NORMAL) if types is None else types  # As stored.
        self.kinds = np.where(np.isin(self.types, list(Kind)), self.types, Kind.UNUSED).astype(np.uint8)
        self._check_byte_tokens()
        scores = keys.column("scores", len(texts), 0, ValueType.FLOAT32, ValueType.INT32)
        with np.errstate(all="ignore"):
            self.scores = None if scores is None else scores.astype(np.float32).astype(np.float64)

        # These change no id, but llama.cpp refuses them if they have the wrong type.
        keys.number("token_type_count")
        keys.flag("add_sep_token", False)

        self.roles = {role: token for role, token in default_roles.items() if token < len(texts)}
        self.declared = self._declared_roles()
        self.roles |= self.declared
        self._find_roles()
        self.end_of_generation = self._retype(pre)

    def ids(self, texts: str) -> list[int]:
        """Return the ids of some texts, given with spaces between. A text that is not a token is left out."""
        found = self.index.find(Strings.of(texts.encode().split()))
        return [token for token in found.tolist() if token >= 0]

    def special(self, file: File, pre: str) -> Special:
        """The tokens that are looked for in a text before it is split."""
        ids = np.flatnonzero(np.isin(self.kinds, [Kind.UNKNOWN, Kind.CONTROL, Kind.USER_DEFINED]))
        check_limit(file, "special tokens", len(ids), limits.MAX_SPECIAL_TOKENS)
        strip_left, strip_right = self._stripping_ids(pre, ids.tolist())
        is_special = (self.kinds[ids] != Kind.USER_DEFINED).tolist()
        tokens = [
            AddedToken(token, text, special, lstrip=token in strip_left, rstrip=token in strip_right)
            for token, text, special in zip(ids.tolist(), self.spellings.take(ids), is_special, strict=True)
        ]
        return Special(tuple(tokens), "longest")

    def _declared_roles(self) -> dict[str, int]:
        """Return the roles that keys declare. An id outside the vocabulary is ignored."""
        roles = {}
        for role, key_names in ROLE_KEYS.items():
            for key_name in key_names:
                token = self._keys.number(key_name)
                if token is not None and 0 <= token < len(self.spellings):
                    roles[role] = token
        return roles

    def _check_duplicates(self) -> None:
        last_ids = self.index.find(self.spellings)  # For each token, the last id that has its text.
        duplicates = np.flatnonzero(last_ids != np.arange(len(last_ids)))
        if len(duplicates):
            first = duplicates[0]
            self._keys.refuse(f"Tokens {first} and {last_ids[first]} have the same text.", "duplicate-token")
            self._keys.notes.append("llama.cpp aborts when two tokens have the same text. Here the later id is used.")

    def _check_byte_tokens(self) -> None:
        """llama.cpp reads a byte token's number from after its `<0x`, and fails on a shorter text."""
        too_short = np.flatnonzero((self.kinds == Kind.BYTE) & (self.spellings.lengths < len("<0x")))
        if len(too_short):
            reason = f"Token {too_short[0]} has the type `byte`, but is not spelled like `<0x0A>`."
            self._keys.refuse(reason, "false-byte-token")

    def _find_roles(self) -> None:
        """Give each role that no key declares to a token with a well-known text."""
        for role, texts in _ROLE_TEXTS.items():
            if role in self.roles:
                continue
            found = self.ids(texts)
            if not found:
                continue
            # llama.cpp takes the first in its hash table, which is most often the last entered.
            self.roles[role] = max(found)
            if role != "eot" and len(found) > 1 and (self.kinds[found] != Kind.CONTROL).any():
                self._keys.notes.append(
                    f"Which of the tokens {sorted(found)} llama.cpp makes a control token, for the role {role}, "
                    f"depends on how it was built. Here it is {max(found)}."
                )
            self.kinds[max(found)] = Kind.CONTROL

    def _retype(self, pre: str) -> tuple[int, ...]:
        """Give tokens the types that llama.cpp gives them by name. Returns the ids at which it stops generating."""
        named = self.ids(END_TEXTS + (" <|user|> <|observation|>" if pre == "flint" else ""))
        self.kinds[named] = Kind.CONTROL
        self.kinds[self.ids("<|channel|> <|message|> <|start|> <|constrain|>")] = Kind.USER_DEFINED
        stop_ids = set(named) | {self.roles[role] for role in _END_ROLES if role in self.roles}

        def never_stop_at(text: str, new_kind: Kind) -> None:
            self.kinds[self.ids(text)] = new_kind
            stop_ids.difference_update(self.ids(text))

        # In chat formats that have these tokens, <|end|> closes one message of a reply and not the whole reply.
        if self.ids("<|call|> <|calls|>") and self.ids("<|return|> <|flush|>"):
            never_stop_at("<|end|>", Kind.USER_DEFINED)
        # llama.cpp knows by these tokens the models in which </s> is ordinary text.
        has_rfl_token = self.index.get(b'<rfl:parameter name="') is not None
        if has_rfl_token or stop_ids.intersection(self.ids("<|tool_response> <|plamo:eos|>")):
            never_stop_at("</s>", Kind.NORMAL)
        return tuple(sorted(stop_ids))

    def _stripping_ids(self, pre: str, special: list[int]) -> tuple[set[int], set[int]]:
        """Return the tokens that take the whitespace to their left, and those that take it to their right.

        No key stores this, so llama.cpp goes by the model's name, architecture and pre-tokenizer.
        """
        name = self._keys.text("name", "general.").lower()
        architecture = self._keys.text("architecture", "general.")
        pre_strips_mask = any(part in pre for part in _MASK_STRIPPING_PRES)
        architecture_strips_mask = any(part in architecture for part in _MASK_STRIPPING_ARCHITECTURES)
        if pre_strips_mask or architecture_strips_mask:
            return set(self.ids("<mask>")), set()
        if "phi-3" in name or "phi3" in name:
            if len(self.ids("<unk> <s> </s> <|endoftext|>")) < 4:
                self._keys.refuse("A model named Phi-3 must have the tokens <unk>, <s>, </s> and <|endoftext|>.")
            return set(), set(special).difference(self.ids("<unk> <s> <|endoftext|>"))
        if "modern-bert" in name:
            return set(self.ids("[MASK]")), set()
        return set(), set()

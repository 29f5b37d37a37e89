"""A GGUF's tokens as llama.cpp holds them once loaded: it finds roles by name and retypes tokens, which changes ids."""

import numpy as np

from mergescope import limits
from mergescope.formats.files import File, check_limit
from mergescope.formats.gguf.header import ValueType
from mergescope.formats.gguf.keys import Keys
from mergescope.kernels.tables.index import Index
from mergescope.spec import AddedToken, Kind, Special
from mergescope.strings import Strings

# Each role's keys. Of two, the later wins.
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
_FIM = "<|fim_{0}|> <fim-{0}> <fim_{0}> <|code_{0}|> <|{0}|> <|plamo:fim_{0}|> <{1}> ▁<{1}> <｜fim▁{2}｜>"
_ROLE_TEXTS = {
    "eot": "<|eot_id|> <|im_end|> <|end|> <end_of_turn> <|endoftext|> <|end_of_text|> <EOT> _<EOT> [EOT] "
    "<｜end▁of▁sentence｜> <end_of_utterance>",
    "eom": "<|eom_id|>",
    "fim_pre": _FIM.format("prefix", "PRE", "begin"),
    "fim_suf": _FIM.format("suffix", "SUF", "hole"),
    "fim_mid": _FIM.format("middle", "MID", "end"),
    "fim_pad": "<|fim_pad|> <fim-pad> <fim_pad> <PAD> [PAD]",
    "fim_rep": "<|fim_repo|> <|repo_name|> <fim-repo> <REPO> <reponame>",
    "fim_sep": "<|file_sep|> <|plamo:file_separator|>",
}
END_TEXTS = (
    f"{_ROLE_TEXTS['eot']} {_ROLE_TEXTS['eom']} <|return|> <|call|> <|calls|> <|flush|> </s> [EOS] <eos> <turn|> "
    "<|tool_response> <|eot|> [e~[ <|ifm|im_end|>"
)
_END_ROLES = ("eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep")


class Tokens:
    def __init__(self, keys: Keys, texts: Strings, default_roles: dict[str, int], pre: str) -> None:
        self._keys = keys
        self.spellings = texts
        if len(empty := np.flatnonzero(texts.lengths == 0)):
            self.spellings = texts.replaced(empty, Strings.of(b"[EMPTY_%d]" % i for i in empty))
        self.index = Index.of(self.spellings)
        self._check_duplicates()

        types = keys.column("token_type", len(texts), Kind.NORMAL, ValueType.INT32)
        self.types = np.full(len(texts), Kind.NORMAL) if types is None else types  # As stored.
        self.kinds = np.where(np.isin(self.types, list(Kind)), self.types, Kind.UNUSED).astype(np.uint8)
        scores = keys.column("scores", len(texts), 0, ValueType.FLOAT32, ValueType.INT32)
        with np.errstate(all="ignore"):
            self.scores = None if scores is None else scores.astype(np.float32).astype(np.float64)

        self.roles = {role: token for role, token in default_roles.items() if token < len(texts)}
        self.declared = {
            role: token
            for role, names in ROLE_KEYS.items()
            for token in (keys.number(name) for name in names)
            if token is not None and 0 <= token < len(texts)
        }
        self.roles |= self.declared
        self._find_roles()
        self.end_of_generation = self._retype(pre)

    def ids(self, texts: str) -> list[int]:
        """The ids of some texts, which are given with spaces between. A text that is no token is left out."""
        return [token for token in self.index.find(Strings.of(texts.encode().split())).tolist() if token >= 0]

    def special(self, file: File, pre: str) -> Special:
        """The tokens that are looked for in a text before it is split."""
        ids = np.flatnonzero(np.isin(self.kinds, [Kind.UNKNOWN, Kind.CONTROL, Kind.USER_DEFINED]))
        check_limit(file, "special tokens", len(ids), limits.MAX_SPECIAL_TOKENS)
        left, right = self._strips(pre, ids.tolist())
        rows = zip(ids.tolist(), self.spellings.take(ids), (self.kinds[ids] != Kind.USER_DEFINED).tolist(), strict=True)
        tokens = (AddedToken(at, text, special, lstrip=at in left, rstrip=at in right) for at, text, special in rows)
        return Special(tuple(tokens), "longest")

    def _check_duplicates(self) -> None:
        last = self.index.find(self.spellings)
        if len(twins := np.flatnonzero(last != np.arange(len(last)))):
            self._keys.refuse(f"Tokens {twins[0]} and {last[twins[0]]} have the same text.", "duplicate-token")
            self._keys.notes.append("llama.cpp aborts when two tokens have the same text. Here the later id is used.")

    def _find_roles(self) -> None:
        """Give each role that no key declares to a token with a well-known text."""
        for role, texts in _ROLE_TEXTS.items():
            if role in self.roles or not (found := self.ids(texts)):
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
        ends = {*named, *(self.roles[role] for role in _END_ROLES if role in self.roles)}

        def release(text: str, kind: Kind) -> None:
            self.kinds[self.ids(text)] = kind
            ends.difference_update(self.ids(text))

        if self.ids("<|call|> <|calls|>") and self.ids("<|return|> <|flush|>"):
            release("<|end|>", Kind.USER_DEFINED)
        marker = self.index.get(b'<rfl:parameter name="')
        if marker is not None or ends.intersection(self.ids("<|tool_response> <|plamo:eos|>")):
            release("</s>", Kind.NORMAL)
        return tuple(sorted(ends))

    def _strips(self, pre: str, special: list[int]) -> tuple[set[int], set[int]]:
        """The tokens that swallow whitespace to their left, and to their right. No key stores this."""
        name, architecture = self._keys.text("name", "general.").lower(), self._keys.text("architecture", "general.")
        if any(part in pre for part in ("jina-v2-de", "jina-v2-es", "jina-v2-code", "mmbert")) or any(
            part in architecture for part in ("nomic-bert-moe", "jina-bert-v3")
        ):
            return set(self.ids("<mask>")), set()
        if "phi-3" in name or "phi3" in name:
            if len(self.ids("<unk> <s> </s> <|endoftext|>")) < 4:
                self._keys.refuse("A model named Phi-3 must have the tokens <unk>, <s>, </s> and <|endoftext|>.")
            return set(), set(special).difference(self.ids("<unk> <s> <|endoftext|>"))
        return set(self.ids("[MASK]") if "modern-bert" in name else ()), set()

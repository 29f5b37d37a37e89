"""The ways in which people write the name of something on the Hugging Face Hub."""

import re
from typing import NamedTuple
from urllib.parse import unquote

_PREFIX = re.compile(r"hf:(?://)?|(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/", re.IGNORECASE)
_WORD = r"\w[\w.-]{0,95}"
_NAME = re.compile(
    rf"(?P<repo>{_WORD}(?:/{_WORD})?)"
    rf"(?:(?:@|/(?:blob|resolve|tree|raw)/)(?P<revision>refs/pr/\d+|{_WORD}))?"
    r"(?:/(?P<path>\w[\w.+ -]*(?:/\w[\w.+ -]*)*))?/?"
    rf"(?::(?P<quant>{_WORD}))?",
    re.ASCII,
)
_FILE_ENDINGS = (".gguf", ".json", ".bin", ".model", ".txt", ".tiktoken", ".tokenizer")


class HubName(NamedTuple):
    repo: str
    revision: str = "main"
    path: str = ""  # A file or a folder in the repository.
    quant: str = ""  # Picks a GGUF, as in llama.cpp's `-hf owner/repo:Q4_K_M`.

    def __str__(self) -> str:
        parts = zip("@/:", ("" if self.revision == "main" else self.revision, self.path, self.quant), strict=True)
        return self.repo + "".join(sign + part for sign, part in parts if part)


def parse_hub_name(text: str) -> HubName | None:
    """`owner/repo[@revision][/path][:quant]`, or the address of a page on the Hub. None for anything else."""
    if text == "gpt2":  # tiktoken and transformers both know it by this name.
        return HubName("openai-community/gpt2")
    if prefix := _PREFIX.match(text):
        text = unquote(re.split("[?#]", text[prefix.end() :])[0])
    if len(text) > 500 or not (match := _NAME.fullmatch(text)):
        return None
    name = HubName(**{part: value for part, value in match.groupdict().items() if value})
    # Without a prefix, `llama` and `models/llama.gguf` are mistyped paths, and are not sent anywhere.
    if not prefix and ("/" not in name.repo or name.repo.lower().endswith(_FILE_ENDINGS)):
        return None
    return name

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
    rf"(?::(?P<quant>\w[\w.+-]*))?",
    re.ASCII,
)
_FILE_ENDINGS = (".gguf", ".json", ".bin", ".model", ".txt", ".tiktoken", ".tokenizer")

# Models from before the Hub had owners, which tutorials still call by their bare names.
_MODELS_OF = {
    "openai-community": "gpt2 gpt2-medium gpt2-large gpt2-xl",
    "google-bert": """bert-base-uncased bert-base-cased bert-large-uncased bert-large-cased bert-base-chinese
        bert-base-multilingual-cased bert-base-multilingual-uncased bert-base-german-cased""",
    "distilbert": """distilbert-base-uncased distilbert-base-cased distilbert-base-multilingual-cased distilgpt2
        distilroberta-base distilbert-base-uncased-finetuned-sst-2-english distilbert-base-cased-distilled-squad""",
    "FacebookAI": "roberta-base roberta-large roberta-large-mnli xlm-roberta-base xlm-roberta-large",
    "google-t5": "t5-base t5-small t5-large t5-3b t5-11b",
    "albert": "albert-base-v1 albert-base-v2 albert-large-v2 albert-xlarge-v2 albert-xxlarge-v2",
    "almanach": "camembert-base",
}
OWNERS = {model: owner for owner, models in _MODELS_OF.items() for model in models.split()}


class HubName(NamedTuple):
    repo: str
    revision: str = "main"
    path: str = ""  # A file or a folder in the repository.
    quant: str = ""  # Picks a GGUF, as in `owner/repo:Q4_K_M`. Ollama also allows `latest` or a file's name.

    def __str__(self) -> str:
        parts = zip("@/:", ("" if self.revision == "main" else self.revision, self.path, self.quant), strict=True)
        return self.repo + "".join(sign + part for sign, part in parts if part)


def parse_hub_name(text: str) -> HubName | None:
    """`owner/repo[@revision][/path][:quant]`, or the address of a page on the Hub. None for anything else."""
    if text in OWNERS:
        return HubName(f"{OWNERS[text]}/{text}")
    if prefix := _PREFIX.match(text):
        text = unquote(re.split("[?#]", text[prefix.end() :])[0])
    if len(text) > 500 or not (match := _NAME.fullmatch(text)):
        return None
    name = HubName(**{part: value for part, value in match.groupdict().items() if value})
    # Without a prefix, `llama` and `models/llama.gguf` are mistyped paths, and are not sent anywhere.
    if not prefix and ("/" not in name.repo or name.repo.lower().endswith(_FILE_ENDINGS)):
        return None
    return name

"""tiktoken's encodings, downloaded once from where OpenAI publishes them."""

import re
from contextlib import suppress
from hashlib import sha256

from mergescope.errors import MergescopeError
from mergescope.formats.files import MemoryFile
from mergescope.progress import Progress
from mergescope.sources.transfer import cache_folder, is_http_error, keep, read_range

FOLDER_URL = "https://openaipublic.blob.core.windows.net/encodings"
HASHES = {
    "r50k_base": "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930",
    "p50k_base": "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069",
    "cl100k_base": "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
    "o200k_base": "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
}
# Each encoding, and the one whose ranks it has.
ENCODINGS = {**{name: name for name in HASHES}, "p50k_edit": "p50k_base", "o200k_harmony": "o200k_base"}

# OpenAI's models, as tiktoken 0.14 lists them.
_MODELS_OF = {
    "o200k_base": "gpt-4o gpt-4.1 gpt-5 o1 o3 o4-mini",
    "cl100k_base": """gpt-4 gpt-3.5 gpt-3.5-turbo gpt-35-turbo davinci-002 babbage-002 text-embedding-ada-002
        text-embedding-3-small text-embedding-3-large""",
    "p50k_base": """text-davinci-002 text-davinci-003 code-davinci-001 code-davinci-002 code-cushman-001
        code-cushman-002 davinci-codex cushman-codex""",
    "p50k_edit": "text-davinci-edit-001 code-davinci-edit-001",
    "r50k_base": """gpt-2 davinci curie babbage ada text-davinci-001 text-curie-001 text-babbage-001 text-ada-001
        text-similarity-davinci-001 text-similarity-curie-001 text-similarity-babbage-001 text-similarity-ada-001
        text-search-davinci-doc-001 text-search-curie-doc-001 text-search-babbage-doc-001 text-search-ada-doc-001
        code-search-babbage-code-001 code-search-ada-code-001""",
}
MODELS = {model: encoding for encoding, models in _MODELS_OF.items() for model in models.split()}
_MODEL_PREFIXES = {
    **dict.fromkeys(
        ("o1-", "o3-", "o4-mini-", "gpt-5", "gpt-4.5-", "gpt-4.1-", "chatgpt-4o-", "gpt-4o-"), "o200k_base"
    ),
    **dict.fromkeys(("gpt-4-", "gpt-3.5-turbo-", "gpt-35-turbo-"), "cl100k_base"),
    "gpt-oss-": "o200k_harmony",
    "ft:gpt-4o": "o200k_base",
    **dict.fromkeys(("ft:gpt-4", "ft:gpt-3.5-turbo", "ft:davinci-002", "ft:babbage-002"), "cl100k_base"),
}
# A dot stands only inside a version, so that a mistyped `gpt-oss-20b.gguf` is not taken for a model's name.
_VERSIONED_NAME = re.compile(r"(?:[\w:-]|\.(?=\d)){1,200}")
_MAX_BYTES = 8 << 20  # The largest has 3.6 MB.


def encoding_of(name: str) -> str | None:
    """`o200k_base`, for that name and for a model's, such as `gpt-4o` or `gpt-4o-2024-08-06`. Otherwise None."""
    name = name.lower()
    if name in ENCODINGS:
        return name
    if name in MODELS:
        return MODELS[name]
    if not _VERSIONED_NAME.fullmatch(name):
        return None
    return next((encoding for start, encoding in _MODEL_PREFIXES.items() if name.startswith(start)), None)


def fetch(encoding: str, progress: Progress | None) -> MemoryFile:
    """An encoding's rank file. It is named after the encoding, from which its reader knows the special tokens."""
    name = ENCODINGS[encoding]
    path = cache_folder() / "tiktoken" / f"{name}.tiktoken"
    with suppress(OSError):
        if sha256(data := path.read_bytes()).hexdigest() == HASHES[name]:
            return MemoryFile(f"{encoding}.tiktoken", data)

    url = f"{FOLDER_URL}/{path.name}"
    try:
        data = read_range(url, 0, _MAX_BYTES, {}, progress)
    except Exception as error:
        if not is_http_error(error, "HTTPError", "OSError"):
            raise
        raise MergescopeError(
            f"{encoding}: could not download {url}, and it has not been fetched before. "
            "Connect to the internet once; after that it works offline."
        ) from error
    if sha256(data).hexdigest() != HASHES[name]:
        raise MergescopeError(
            f"{name}: the download does not have the published SHA-256 hash, so it was not used. "
            "A proxy or a sign-in page may have answered instead. Try again on another network."
        )
    keep(path, data)
    return MemoryFile(f"{encoding}.tiktoken", data)

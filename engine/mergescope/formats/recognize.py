"""What a file is, judged by its content. What is no tokenizer is named for what it is."""

import re
from enum import Enum, auto

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.formats.files import File, MemoryFile, as_utf8, path_of, read_all, read_json, read_utf8

_HEAD_BYTES = 4096


class Content(Enum):
    """In order of precedence, where a folder holds several. The last two values are the usual names of such files."""

    TOKENIZER_JSON = auto()
    TEKKEN = auto()
    SENTENCEPIECE = auto()
    TIKTOKEN = auto()
    VOCAB_JSON = auto()
    VOCAB_TXT = auto()
    GGUF = auto()
    TOKENIZER_BIN = auto()
    MERGES = "merges.txt"
    CONFIG = "tokenizer_config.json"


_WEIGHTS = "Open the tokenizer.json or tokenizer.model that came with it, or its folder."
_UNPACK = "Unpack it and open the tokenizer inside."
_IMPOSTORS = [
    (
        rb"version https://(git-lfs|hawser)",
        "a Git LFS pointer, which stands in for the real file. Run `git lfs pull`, or download the file itself.",
    ),
    (rb"(\.\./)*(/annex|\.git/annex)/objects/", "a git-annex pointer. Run `git annex get`."),
    (rb"\.\./(\.\./)*blobs/[0-9a-f]{40,64}\s*\Z", "a symbolic link saved as text. Copy the file that it points to."),
    (
        rb"(?i)\s*<(!doctype html|html|head|\?xml)[\s>]",
        "an HTML or XML page, most likely an error or a sign-in page. Download the file itself: on Hugging Face, its "
        "address has /resolve/ in place of /blob/.",
    ),
    (
        rb"(Entry not found|Repository not found|Invalid username or password|Access to model \S+ is restricted"
        rb'|40\d: \w|\{"error":\s*")[^\n]*\s*\Z',
        "a server's error message, saved in place of the file. Check the address and your access, and get it again.",
    ),
    (rb'(?s).{4}\0{4}\{\s*"', f"a safetensors file, which holds weights and no tokenizer. {_WEIGHTS}"),
    (rb"(?s)PK\x03\x04.{26,200}data\.pkl", f"a PyTorch checkpoint, which holds no tokenizer. {_WEIGHTS}"),
    (rb"\x80[\x02-\x05][\x8a\x95c}\]]", "a Python pickle, which is never opened, since loading one runs its code."),
    (rb"PK\x03\x04", f"a zip archive. {_UNPACK}"),
    (rb"\x1f\x8b\x08|\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY|7z\xbc\xaf", f"a compressed file. {_UNPACK}"),
    (rb"(?s).{257}ustar", f"a tar archive. {_UNPACK}"),
    (rb"lmgg|fmgg|tjgg", "in a GGML format from before GGUF. Convert it with llama.cpp's script for those."),
    (
        rb"(?s)24ka|1cja|(?:(?!\0\0)..\0\0){5}",
        "a checkpoint for llama2.c or one of its ports, which holds no tokenizer. Open its tokenizer.bin.",
    ),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "an image, not a tokenizer."),
    (rb"%PDF-", "a PDF document, not a tokenizer."),
    (rb"\0{64}", "filled with zeros at its start, as an unfinished download can be. Download it again."),
]
# After a comment or a code fence too, so that the parser points at that line.
_JSON_START = re.compile(rb'\s*((//|/\*|```)[^\n]*\n\s*)?\{\s*("|//|/\*|\}|\Z)')
_CONFIG_KEYS = {"tokenizer_class", "added_tokens_decoder", "model_max_length", "unk_token", "eos_token", "bos_token"}
_MODEL_KEYS = {"architectures", "model_type", "transformers_version", "eos_token_id", "hidden_size", "vocab_size"}


def recognize(file: File) -> tuple[Content, File]:
    """A file's content, and the file, now in memory if it had to be read whole."""
    if not file.size:
        raise MergescopeError(f"{file.name} is empty. Download or copy it again.")
    if b"GGUF".startswith(file.read(0, 4)):
        return Content.GGUF, file
    head = file.read(0, _HEAD_BYTES)
    text = as_utf8(head)
    for pattern, description in _IMPOSTORS:
        if re.match(pattern, head) or re.match(pattern, text):
            raise MergescopeError(f"{file.name} is {description}")
    # A SentencePiece model starts with its first piece: field 1, holding a field 1 and then a score or a type.
    if re.match(rb"(?s)\n.\n.{2,130}?[\x15\x18]", head):
        return Content.SENTENCEPIECE, file
    if re.match(rb"(?s)\xc8\xd7\x34\x01|nktq|...\0", text) and file.size <= limits.MAX_FILE_BYTES:
        return Content.TOKENIZER_BIN, file
    if b"\0" not in text[:64]:
        file = MemoryFile(file.name, read_all(file), path_of(file))
        if content := _json_content(file) if _JSON_START.match(text) else _lines_content(file):
            return content, file
    raise unrelated(file)


def unrelated(file: File) -> MergescopeError:
    return MergescopeError(
        f"{file.name} is not a tokenizer file. Open a GGUF, tokenizer.json, tokenizer.model, tokenizer.bin, "
        "tekken.json, a tiktoken rank file, vocab.json or vocab.txt."
    )


def _json_content(file: File) -> Content:
    # The large formats are told apart without parsing, which their readers will do.
    data = read_utf8(file)
    if re.search(rb'"model"\s*:\s*\{', data) and re.search(rb'"vocab"\s*:\s*[\[{]', data):
        return Content.TOKENIZER_JSON
    if re.search(rb'"token_bytes"\s*:\s*"', data):
        return Content.TEKKEN
    document = read_json(file)
    numbers = sum(type(value) is int for value in document.values())
    if numbers > 200:  # So large a vocabulary may have any of the words below as a token.
        return Content.VOCAB_JSON
    if {"model", "added_tokens"} <= document.keys():
        return Content.TOKENIZER_JSON
    if _CONFIG_KEYS & document.keys():
        return Content.CONFIG
    if _MODEL_KEYS & document.keys():
        raise MergescopeError(f"{file.name} holds a model's settings, not its tokenizer. {_WEIGHTS}")
    if {"schemaVersion", "layers"} <= document.keys():
        raise MergescopeError(f"{file.name} is an Ollama manifest. Open the model by name, as in ollama:llama3.2.")
    languages = sum(isinstance(value, dict) and "<unk>" in value for value in document.values())
    if max(numbers, languages) > len(document) / 2:
        return Content.VOCAB_JSON
    raise MergescopeError(f"{file.name} is JSON, but holds no tokenizer: it has no vocabulary of tokens and ids.")


def _lines_content(file: File) -> Content | None:
    data = read_utf8(file)
    lines = [line.split() for line in data[: 16 * _HEAD_BYTES].splitlines() if line.strip()]
    if not lines:
        raise MergescopeError(f"{file.name} is empty but for whitespace. Download or copy it again.")
    if lines[0][0].lower().startswith(b"#version"):
        return Content.MERGES
    pairs = [line for line in lines if len(line) == 2]
    ranks = sum(rank.isdigit() and len(token) % 4 == 0 for token, rank in pairs)
    if ranks > len(lines) / 2:
        return Content.TIKTOKEN
    # Merges build on each other, which sets them apart from other lines of two words.
    if len(pairs) > 0.9 * len(lines) and {a + b for a, b in pairs} & {part for pair in pairs for part in pair}:
        return Content.MERGES
    words = sum(len(line) == 1 for line in lines)
    if words > 0.9 * len(lines) and re.search(rb"(?i)(?<![^\r\n])(\[UNK\]|<unk>|##\S+)[ \t]*(?![^\r\n])", data):
        return Content.VOCAB_TXT
    return None

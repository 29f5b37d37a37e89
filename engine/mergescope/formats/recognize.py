"""What a file is, judged by its content. What is no tokenizer is named for what it is."""

import re
import zlib
from enum import Enum, auto

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.formats import impostors
from mergescope.formats.files import GZIP_MAGIC, File, MemoryFile, as_utf8, path_of, read_all, read_json, read_utf8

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
    RWKV = auto()
    CLIP = auto()
    MINBPE = auto()
    CODES = auto()  # subword-nmt's. They are first recognised as MERGES.
    MERGES = "merges.txt"
    CONFIG = "tokenizer_config.json"


# After a comment or a code fence too, so that the parser points at that line.
_JSON_START = re.compile(rb'\s*((//|/\*|```)[^\n]*\n\s*)?\{\s*("|//|/\*|\}|\Z)')
_CLIP_TITLE = re.compile(rb'\s*"?[\w.-]+\.txt#version')  # The name of the file has slipped into its first line.
_RANK_LINE = re.compile(rb"(?:[A-Za-z0-9+/=]{4})+\s+\d+")
_RWKV_LINE = re.compile(rb"\d+\s+b?['\"].*['\"]\s+\d+")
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
    if _CLIP_TITLE.match(_unpacked_start(head) if head.startswith(GZIP_MAGIC) else text):
        return Content.CLIP, file
    if description := impostors.by_start(head) or impostors.by_start(text):
        raise MergescopeError(f"{file.name} is {description}")
    # A SentencePiece model starts with its first piece: field 1, holding a field 1 and then a score or a type.
    if re.match(rb"(?s)\n.\n.{2,130}?[\x15\x18]", head):
        return Content.SENTENCEPIECE, file
    # A tokenizer.bin starts with a magic or with a small number.
    if re.match(rb"(?s)\xc8\xd7\x34\x01|nktq|...\0|.\0", text) and file.size <= limits.MAX_FILE_BYTES:
        return Content.TOKENIZER_BIN, file
    if b"\0" not in text[:64]:
        file = MemoryFile(file.name, read_all(file), path_of(file))
        if content := _json_content(file) if _JSON_START.match(text) else _lines_content(file):
            return content, file
    raise unrelated(file)


def unrelated(file: File) -> MergescopeError:
    """The error for a file in no known format."""
    if re.search(r"(?i)(token|vocab).*\.bin$", file.name):
        return MergescopeError(
            f"{file.name} is not in a layout that mergescope reads. Each program lays such a file out in its own way, "
            "and the known ones are lists of lengths and tokens. Open the tokenizer that it was exported from."
        )
    return MergescopeError(
        f"{file.name} is not a tokenizer file in a format that mergescope reads, such as GGUF, tokenizer.json, a "
        "SentencePiece model, a tiktoken rank file, vocab.json or vocab.txt."
    )


def are_word_codes(file: File) -> bool:
    """Whether a file of merges is subword-nmt's codes, which need no vocabulary beside them."""
    name = file.name.lower()
    if ("merges" in name and "codes" not in name) or name == "vocab.bpe":
        return False
    return "codes" in name or b"</w>" in read_utf8(file)


def _unpacked_start(head: bytes) -> bytes:
    try:
        return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(head, _HEAD_BYTES)
    except zlib.error:
        return b""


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
        raise MergescopeError(f"{file.name} {impostors.MODEL_SETTINGS}")
    if {"schemaVersion", "layers"} <= document.keys():
        raise MergescopeError(f"{file.name} is an Ollama manifest. Open the model by name, as in ollama:llama3.2.")
    if document.get("class_name") == "Tokenizer":
        raise MergescopeError(f"{file.name} is a Keras word index, a format that mergescope does not read.")
    languages = sum(isinstance(value, dict) and "<unk>" in value for value in document.values())
    if max(numbers, languages) > len(document) / 2:
        return Content.VOCAB_JSON
    raise MergescopeError(
        f"{file.name} is JSON, but holds no tokenizer that mergescope reads. It is neither a tokenizer.json nor one "
        "object of tokens and their ids."
    )


def _lines_content(file: File) -> Content | None:
    data = read_utf8(file)
    lines = [line.strip() for line in data[: 16 * _HEAD_BYTES].splitlines() if line.strip()]
    if not lines:
        raise MergescopeError(f"{file.name} is empty but for whitespace. Download or copy it again.")
    if re.match(rb"(?i)minbpe v\d", lines[0]):
        return Content.MINBPE
    if lines[0].lower().startswith(b"#version"):
        return Content.MERGES
    if sum(bool(_RWKV_LINE.fullmatch(line)) for line in lines) > len(lines) / 2:
        return Content.RWKV
    if description := impostors.by_lines(lines):
        raise MergescopeError(f"{file.name} is {description}")
    if sum(bool(_RANK_LINE.fullmatch(line)) for line in lines) > len(lines) / 2:
        return Content.TIKTOKEN
    if _are_merges(lines):
        return Content.MERGES
    if impostors.nearly_all(lines, lambda line: len(line.split()) == 1):
        is_word_piece = re.search(rb"(?i)(?<![^\r\n])(\[UNK\]|<unk>|##\S+)[ \t]*(?![^\r\n])", data)
        is_byte_level = sum(line.startswith("Ġ".encode()) for line in lines) > 2
        if is_word_piece or is_byte_level:
            return Content.VOCAB_TXT
    if description := impostors.plain_list(lines):
        raise MergescopeError(f"{file.name} is {description}")
    return None


def _are_merges(lines: list[bytes]) -> bool:
    """Merges build on each other, which sets them apart from other lines of two words. fastBPE adds a count."""
    words = [line.split() for line in lines]
    pairs = [line[:2] for line in words if len(line) == 2 or (len(line) == 3 and line[2].isdigit())]
    results = {left + right for left, right in pairs}
    builds = any(part in results or part.endswith(b"</w>") for pair in pairs for part in pair)
    are_numbered = len(pairs) > 9 and all(right.isdigit() for _, right in pairs)
    return len(pairs) > 0.9 * len(lines) and builds and not are_numbered

"""Files that people take for tokenizers, each named for what it is, with what to do."""

import re
from collections.abc import Callable

_WEIGHTS = "Open the tokenizer.json or tokenizer.model that came with it, or its folder."
_UNPACK = "Unpack it and open the tokenizer inside."
MODEL_SETTINGS = f"holds a model's settings, not its tokenizer. {_WEIGHTS}"

# By how the file starts. Each description completes "NAME is ...".
_BY_START = [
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
    (
        rb"(?:#[^\n]*\n|\s)*+FROM \S++(?s:.*)\n(TEMPLATE|PARAMETER|SYSTEM) ",
        "an Ollama Modelfile. Create the model from it, and open that as `ollama:NAME`.",
    ),
    (rb"%PDF-", "a PDF document, not a tokenizer."),
    (rb"\0{64}", "filled with zeros at its start, as an unfinished download can be. Download it again."),
]
# By what nearly all of its lines look like.
_BY_LINE = [
    (
        rb"(\[.*\]\[.*\] -> )?\[.*\] \d+",
        "minbpe's .vocab, a listing for people that loses bytes. Open the .model file that was saved with it.",
    ),
    (
        rb".+\t(-\d+(\.\d+)?(e[-+]?\d+)?|0(\.0+)?)",
        "SentencePiece's .vocab, a listing of pieces and scores without the model's type or normalizer. Open the "
        ".model file that was trained with it.",
    ),
]
_NUMBERED_LINE = re.compile(rb"\S+[ \t]+(\d{1,18})( #\S+)?")


def by_start(head: bytes) -> str | None:
    """What a file with these first bytes is, if it is known to be no tokenizer."""
    return next((description for pattern, description in _BY_START if re.match(pattern, head)), None)


def by_lines(lines: list[bytes]) -> str | None:
    """The same for a text file, given its first lines that are not blank."""
    for pattern, description in _BY_LINE:
        if nearly_all(lines, re.compile(pattern).fullmatch):
            return description
    if _are_counts(lines):
        return (
            "a list of tokens with their counts, such as fairseq's dict.txt, which does not say how text is cut. "
            "Open the BPE codes or the SentencePiece model that came with it."
        )
    return None


def plain_list(lines: list[bytes]) -> str | None:
    """What a list of tokens is, once it has proved to be of no known format."""
    if len(lines) < 10:
        return None
    if nearly_all(lines, _NUMBERED_LINE.fullmatch):
        return "a list of tokens with their ids, which does not say how text is cut. Open the tokenizer that made it."
    if nearly_all(lines, lambda line: len(line.split()) == 1):
        return (
            "a plain list of words or tokens. It is no WordPiece vocabulary, since it has no [UNK] and no ## pieces. "
            "If it is a BPE's vocab.txt, open it together with its merges.txt."
        )
    return None


def nearly_all(lines: list[bytes], test: Callable[[bytes], object]) -> bool:
    return sum(bool(test(line)) for line in lines) > 0.9 * len(lines)


def _are_counts(lines: list[bytes]) -> bool:
    """Counts fall from line to line, where ranks and ids rise."""
    numbers = [int(match[1]) for match in map(_NUMBERED_LINE.fullmatch, lines) if match]
    falls = numbers == sorted(numbers, reverse=True)
    are_ranks = numbers == list(range(numbers[0], numbers[0] - len(numbers), -1)) if numbers else False
    return len(numbers) > max(2, 0.9 * len(lines)) and falls and not are_ranks

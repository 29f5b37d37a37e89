"""CLIP's bpe_simple_vocab_16e6.txt.gz. It holds only merges, and CLIP's code derives the vocabulary from them."""

import re
import zlib
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mergescope import limits
from mergescope.formats.clip.cleaning import WORDS, cleaning_steps
from mergescope.formats.files import GZIP_MAGIC, File, MemoryFile, damaged, path_of, read_all, read_utf8, truncated
from mergescope.formats.huggingface.bare_files import read_merges
from mergescope.formats.huggingface.parts.assembly import assemble
from mergescope.formats.huggingface.parts.models import tokens_of
from mergescope.formats.huggingface.parts.refusals import Remarks
from mergescope.formats.huggingface.parts.tables import IDS, JsonTable
from mergescope.formats.json_nodes import Node
from mergescope.kernels.tables.index import joined
from mergescope.spec import AddedToken, Spec, Stored, Wrap
from mergescope.strings import Strings
from mergescope.unicode.database import BYTE_ALPHABET

_END_OF_WORD = "</w>"
_SPECIAL = (b"<|startoftext|>", b"<|endoftext|>")
_MERGES_USED = 49152 - 256 - len(_SPECIAL)  # The file lists many more.


def read(file: File, beside: Mapping[str, File]) -> Spec:
    merges = read_merges(MemoryFile(file.name, _used_lines(file)))
    left, right = merges.texts.take(slice(0, None, 2)), merges.texts.take(slice(1, None, 2))
    letters = sorted(BYTE_ALPHABET)
    units = Strings.of((letter + end).encode() for end in ("", _END_OF_WORD) for letter in letters)
    texts = units + joined(left, right) + Strings.of(_SPECIAL)
    vocabulary = JsonTable(IDS, texts, np.arange(len(texts), dtype=np.float64))
    words = {"type": "Split", "pattern": {"Regex": WORDS}, "behavior": "Removed", "invert": True}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}
    parts = {
        "model": {"type": "BPE", "vocab": vocabulary, "merges": merges, "end_of_word_suffix": _END_OF_WORD},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [words, byte_level]},
        "decoder": {"type": "ByteLevel"},
    }
    remarks = Remarks()
    document = Node(file, parts)
    start, end = len(texts) - 2, len(texts) - 1
    added = [AddedToken(start, _SPECIAL[0], normalized=True), AddedToken(end, _SPECIAL[1], normalized=True)]
    spec = assemble(document, tokens_of(document["model"], remarks), added, "clip", remarks)
    name = file.name.removesuffix(".gz").removesuffix(".txt")
    about = replace(spec.about, name=name, runtime="clip", path=path_of(file), stop_ids=(end,), stored=Stored())
    return replace(spec, about=about, normalize=cleaning_steps(), wrap=Wrap((start,), (end,)))


def _used_lines(file: File) -> bytes:
    """The lines of the merges that CLIP uses. The first line, a title, is left empty."""
    if file.read(0, len(GZIP_MAGIC)) == GZIP_MAGIC:
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)
        try:
            data = unpacker.decompress(read_all(file), limits.MAX_FILE_BYTES)
        except zlib.error:
            raise damaged(file, "it cannot be unpacked") from None
        if not unpacker.eof and len(data) < limits.MAX_FILE_BYTES:
            raise truncated(file, "its compressed data")
    else:
        data = read_utf8(file)
    lines = re.split(rb"[\r\n]+", data.strip(), maxsplit=_MERGES_USED + 1)
    return b"\n".join([b"", *lines[1 : _MERGES_USED + 1]])

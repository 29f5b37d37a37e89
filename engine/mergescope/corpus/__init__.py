"""Reads a corpus as a stream of documents: text, JSON Lines, CSV or Parquet, gzipped or not.

for document in Corpus(["notes/", "chats.jsonl.gz"], column="text"):
    ...  # UTF-8 bytes
"""

from mergescope.corpus.blocks import Block, Malformed, Place, Problem
from mergescope.corpus.files import FORMATS, Source
from mergescope.corpus.reader import BLOCK_BYTES, BY_FILE, Corpus, Documents

__all__ = [
    "BLOCK_BYTES",
    "BY_FILE",
    "FORMATS",
    "Block",
    "Corpus",
    "Documents",
    "Malformed",
    "Place",
    "Problem",
    "Source",
]

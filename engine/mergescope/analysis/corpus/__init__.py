"""Reads a corpus as a stream of documents: text, JSON Lines, CSV or Parquet, gzipped or not.

for document in Corpus(["notes/", "chats.jsonl.gz"], column="text"):
    ...  # UTF-8 bytes
"""

from mergescope.analysis.corpus.blocks import Block, Malformed, Place, Problem
from mergescope.analysis.corpus.files import FORMATS, Source
from mergescope.analysis.corpus.reader import BY_FILE, Corpus

__all__ = ["BY_FILE", "FORMATS", "Block", "Corpus", "Malformed", "Place", "Problem", "Source"]

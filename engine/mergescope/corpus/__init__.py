"""Reads a corpus as a stream of documents or of whole rows: text, JSON, CSV or Parquet, packed or not.

for document in Corpus(["notes/", "chats.jsonl.gz"], column="text"):
    ...  # UTF-8 bytes
"""

from mergescope.corpus.blocks import Block, Malformed, Place, Problem, Record
from mergescope.corpus.columns import BY_COLUMN, BY_FILE, ColumnName
from mergescope.corpus.documents import Documents
from mergescope.corpus.files import Source
from mergescope.corpus.reader import BLOCK_BYTES, Corpus
from mergescope.corpus.recognize import FORMATS
from mergescope.corpus.spreading import spread

__all__ = [
    "BLOCK_BYTES",
    "BY_COLUMN",
    "BY_FILE",
    "FORMATS",
    "Block",
    "ColumnName",
    "Corpus",
    "Documents",
    "Malformed",
    "Place",
    "Problem",
    "Record",
    "Source",
    "spread",
]

"""Input past these limits is refused. Each is well above what real models need; docs/limits.md lists them."""

MAX_TOKENS = 2_000_000
MAX_SPECIAL_TOKENS = 300_000  # In a GGUF or a tekken.json.
MAX_MERGES = 2_000_000
MAX_TOKEN_BYTES = 65_536
MAX_TEXT_BYTES = 1 << 30
MAX_STEPS = 256
MAX_GROWTH = 64
MAX_PATTERN_CHARS = 100_000
MAX_NESTING = 64
PATTERN_SECONDS = 2.0

# On a shared server.
MAX_VISITORS = 100
MAX_VISITOR_TEXT_BYTES = 2 << 20
MAX_VISITOR_UPLOAD_BYTES = 100 << 20
MAX_VISITOR_BYTES = 600 << 20
MAX_SERVER_UPLOAD_BYTES = 1 << 30
MAX_SERVER_BYTES = 4 << 30
MAX_FILE_BYTES = 256 << 20  # A tokenizer file that is read whole; a GGUF may have any size.
MAX_HEADER_BYTES = 256 << 20  # Of a GGUF.
MAX_HEADER_ENTRIES = 200_000  # Its keys, tensors and nested arrays.
MAX_ROW_BYTES = 128 << 20  # One line or cell of a corpus, or one JSON array.
FREE_UNPACKED_BYTES = 256 << 20  # Past this, a gzip or Parquet file is held to the ratio below.
MAX_UNPACKED_RATIO = 200
MAX_GROUPS = 100_000
MAX_LISTED_ROWS = 1000  # Malformed rows past this are only counted.

# Rendering a chat template.
TEMPLATE_SECONDS = 5.0
MAX_TEMPLATE_CHARS = 1_000_000
MAX_TEMPLATE_MEMORY_BYTES = 512 << 20
MAX_RENDERED_CHARS = 2_000_000
MAX_MESSAGES = 200
MAX_EXPLAINED_BYTES = 200_000  # The text of `explain`, which is encoded in dozens of ways.

# In the app.
MAX_PAGE_TEXT_BYTES = 4 << 20
MAX_LINK_TEXT_BYTES = 1_500
MAX_STEPPED_BYTES = 600  # Of one chunk.
MAX_TRAINING_BYTES = 1 << 27  # In the distinct chunks of a training text, which may itself be far larger.
MAX_COUNTED_WORDS = 500_000  # Of more distinct words, the shortest are kept.

"""Input past these limits is refused. Each is well above what real models need; docs/limits.md lists them."""

# Tokenizer files.
MAX_TOKENS = 2_000_000
MAX_SPECIAL_TOKENS = 300_000  # In a GGUF or a tekken.json.
MAX_MERGES = 2_000_000
MAX_TOKEN_BYTES = 65_536
MAX_FILE_BYTES = 256 << 20  # A tokenizer file that is read whole; a GGUF may have any size.
MAX_HEADER_BYTES = 256 << 20  # Of a GGUF.
MAX_HEADER_ENTRIES = 200_000  # Its keys, tensors and nested arrays.
MAX_NESTING = 64
MAX_EMBEDDING_WIDTH = 131_072
MAX_STEPS = 256
MAX_GROWTH = 64
MAX_PATTERN_CHARS = 100_000
PATTERN_SECONDS = 2.0

# Texts and corpora.
MAX_TEXT_BYTES = 1 << 30
MAX_EXPLAINED_BYTES = 200_000  # The text of `explain`, which is encoded in dozens of ways.
MAX_ROW_BYTES = 128 << 20  # One line, cell or JSON row of a corpus.
FREE_UNPACKED_BYTES = 256 << 20  # Past this, a compressed file is held to the ratio below.
MAX_UNPACKED_RATIO = 200
MAX_GROUPS = 100_000
MAX_TRAINING_BYTES = 1 << 27  # In the distinct chunks of a training text, which may itself be far larger.

# Rendering a chat template.
TEMPLATE_SECONDS = 5.0
MAX_TEMPLATE_CHARS = 1_000_000
MAX_TEMPLATE_MEMORY_BYTES = 512 << 20
MAX_RENDERED_CHARS = 8_000_000
MAX_MESSAGES = 10_000

# Testing another program with `verify`.
VERIFY_REPLY_SECONDS = 20.0
VERIFY_SECONDS = 300.0
MAX_VERIFY_CALLS = 50_000
MAX_REPLY_BYTES = 32 << 20
MAX_VERIFIED_BYTES = 16 << 20  # Of a corpus or of recorded cases.

# On a shared server.
MAX_VISITORS = 100
MAX_ABSENT_VISITORS = 200  # Closed or sleeping tabs whose work is kept.
ABSENT_VISITOR_SECONDS = 24 * 3600
MAX_VISITOR_TEXT_BYTES = 2 << 20
MAX_VISITOR_UPLOAD_BYTES = 100 << 20
MAX_UPLOADS = 2000
MAX_DROPPED_FILES = 500
MAX_DROPPED_TOKENIZERS = 8
MAX_VISITOR_BYTES = 600 << 20
MAX_SERVER_UPLOAD_BYTES = 1 << 30
MAX_SERVER_BYTES = 4 << 30

# Past these, the work goes on and less of it is shown.
MAX_PAGE_TEXT_BYTES = 4 << 20
MAX_LINK_TEXT_BYTES = 1_500
MAX_STEPPED_BYTES = 600  # Of one chunk.
MAX_LISTED_ROWS = 1000  # Malformed rows past this are only counted.
MAX_COUNTED_WORDS = 500_000  # Of more distinct words, the shortest are kept.

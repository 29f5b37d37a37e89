"""A tokenizer as plain data: its vocabulary, and the settings of each stage.

Every format is read into a `Spec`, and the engine never asks where it came from. Each way in which real runtimes
differ is a setting here. Change one with `dataclasses.replace`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import EnumType, IntEnum
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.strings import NO_STRINGS, Strings

UnicodeVersion = Literal["8.0", "9.0", "15.1", "16.0", "17.0", "18.0"]

Format = Literal[
    "gguf",
    "tokenizer.json",
    "vocab.json",
    "vocab.json + merges.txt",
    "vocab.txt",
    "vocab.txt + merges.txt",
    "sentencepiece",
    "tiktoken",
    "tekken.json",
    "tokenizer.bin",
    "clip",
    "rwkv",
    "minbpe",
    "subword-nmt",
    "trained",
]

# The programs whose ids mergescope gives.
Runtime = Literal[
    "llama.cpp",
    "ollama",
    "ember.cpp",
    "tokenizers",
    "transformers",  # What versions 4 and 5 agree on.
    "transformers-4",
    "transformers-5",
    "sentencepiece",
    "tiktoken",
    "mistral-common",
    "llama2.c",
    "rwkv",
    "clip",
    "minbpe",
    "subword-nmt",
    "mergescope",
]
LLAMA_CPP_RUNTIMES: tuple[Runtime, ...] = ("llama.cpp", "ollama")  # Ollama runs llama.cpp.
TRANSFORMERS_VERSIONS: tuple[Runtime, ...] = ("transformers-4", "transformers-5")
TOKENIZERS_RUNTIMES: tuple[Runtime, ...] = ("tokenizers", "transformers", *TRANSFORMERS_VERSIONS)


class _ArrayEnumType(EnumType):
    # NumPy probes the class of every operand for special attributes, and discards any exception that this raises. In
    # Python 3.11 an enum answers with Python code, so a Ctrl-C that arrived just then would be lost.
    __getattr__ = type.__getattribute__


class ArrayEnum(IntEnum, metaclass=_ArrayEnumType):
    """An IntEnum whose members are stored in arrays and compared with them."""


class Kind(ArrayEnum):
    """A token's type, numbered as in GGUF and SentencePiece."""

    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """One entry in each column for each id. `Ġthe`, `▁the` and ` the` are three spellings of one content."""

    spellings: Strings  # As the file stores it.
    pieces: Strings  # What the merge stage matches: " the" if byte-level, "▁the", "##ing". Empty if it never can.
    contents: Strings  # What it decodes to.
    kinds: NDArray[np.uint8]
    scores: NDArray[np.float64] | None = None

    def __len__(self) -> int:
        return len(self.kinds)


@dataclass(frozen=True)
class Pattern:
    """A regular expression, with the dialect and the Unicode version in which its runtime reads it."""

    source: str
    syntax: Literal["python", "oniguruma", "rust", "literal"] = "python"
    unicode: UnicodeVersion = "16.0"


# Stage 1, special: added tokens cut the text into fragments.


class AddedToken(NamedTuple):
    id: int
    text: bytes
    special: bool = True  # Matches only with `parse_special`.
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False
    normalized: bool = False  # Looked for in a second pass, after the normalizer.


class RefusedText(NamedTuple):
    """Any input that holds `text` is refused, since the runtime does something with it that no setting expresses."""

    text: bytes
    reason: str  # What the runtime does, and what the user can do instead.


@dataclass(frozen=True)
class Special:
    """With `leftmost`, the leftmost longest match wins, even one that is then read as text, and stripping takes any
    whitespace. With `longest`, the longest token claims all its places first, and stripping takes ASCII whitespace."""

    tokens: tuple[AddedToken, ...] = ()
    order: Literal["leftmost", "longest"] = "leftmost"
    normalize_tokens: bool = True  # The second pass looks for the normalized form of each text.
    rescans: bool = False  # The search goes on after stripped whitespace, and inside a match that was no single word.
    refused: tuple[RefusedText, ...] = ()  # Looked for before any token, whatever `parse_special` is.
    strips_separators: bool = False  # Stripping also takes U+001C to U+001F, which only Python counts as whitespace.


# Stages 2 and 3, normalize and split: steps, each applied to every piece that the one before left.


@dataclass(frozen=True)
class RepairUtf8:
    """Each byte that starts no valid sequence becomes U+FFFD. Encoded surrogates are valid."""


@dataclass(frozen=True)
class UnicodeForm:
    """`NFD-first` keeps only the first code point of each character's NFD."""

    form: Literal["NFC", "NFD", "NFKC", "NFKD", "NFD-first"]
    unicode: UnicodeVersion


@dataclass(frozen=True)
class Lowercase:
    """Character by character. U+0130 gives `i` if `simple`, and otherwise `i` and U+0307."""

    unicode: UnicodeVersion
    simple: bool = False


# What a runtime does by itself, where no file spells out the step. `diff` tells these from a file's own steps.
Idiom = Literal[
    "stop-at-nul",  # A C program takes a NUL for the end of the text.
    "squeeze-spaces",  # SentencePiece's `remove_extra_whitespaces`, which trims spaces and collapses runs of them.
]


@dataclass(frozen=True)
class Replace:
    pattern: Pattern
    content: str
    idiom: Idiom | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Pad:
    """A space on each side of every character in a class."""

    characters: Pattern


@dataclass(frozen=True)
class Prepend:
    """The dummy space. `unless`: the piece is empty; is empty or starts with `text`; holds only spaces; or never."""

    text: str
    unless: Literal["empty", "present", "blank", "never"] = "empty"
    first_only: bool = False  # Only for a piece that starts at the input's first character.
    first_fragment: bool = False  # With `first_only`: the first character that the normalizer leaves will do.


@dataclass(frozen=True)
class CharsMap:
    """SentencePiece's compiled character map, which may be empty, as one of its three readers applies it.

    `longest` takes the longest key at each position, and turns a stray byte into U+FFFD. A `protected` text is copied
    unchanged; with `longest-partial`, so is the start of one. `grapheme` looks up short graphemes, then characters.
    """

    data: bytes = field(repr=False)
    match: Literal["longest", "longest-partial", "grapheme"]
    protected: tuple[bytes, ...] = field(default=(), repr=False)
    squeeze: bool = False  # Each replacement loses its leading spaces at the start and after a space.


class Match(NamedTuple):
    text: str
    start: int  # In the bytes of its piece.
    end: int


@dataclass(frozen=True)
class PythonRewrite:
    """Each match is replaced by a function, for a runtime that calls a library of Python's. No file can hold one.

    The function is given a piece and the matches in it, and returns the new text of each. It is slow, so the pattern
    should match as little as it can. The text must be valid UTF-8, as `RepairUtf8` leaves it.
    """

    pattern: Pattern = field(repr=False)
    function: Callable[[bytes, Sequence[Match]], Iterable[str]]
    name: str  # Such as "ftfy's repair of wrongly decoded text".
    example: str  # A text that it changes.


@dataclass(frozen=True)
class ByteAlphabet:
    """Respell in GPT-2's alphabet. Only for a step that comes later and reads that spelling."""


@dataclass(frozen=True)
class Split:
    """Cut at the matches. With `invert`, the text between the matches is the delimiter that `behavior` speaks of."""

    pattern: Pattern
    behavior: Literal["isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"] = "isolated"
    invert: bool = False


Step = RepairUtf8 | UnicodeForm | Lowercase | Replace | Pad | Prepend | CharsMap | PythonRewrite | ByteAlphabet | Split


# Stage 4, merge: each chunk becomes ids. Of two tokens with one piece, the later is used.


@dataclass(frozen=True, eq=False)
class Bpe:
    """`merges` has a row of (left, right, result) for each rank. A number past the vocabulary is one of `symbols`.

    Without `merges`, any two neighbours that spell a token merge, the highest score first. Ties go to the leftmost.
    """

    merges: NDArray[np.int32] | None
    unit: Literal["byte", "character"]
    symbols: Strings = NO_STRINGS  # Parts and results of merges that are not tokens.
    repeated_pair: Literal["first", "last"] = "first"
    whole_chunks: Literal["never", "always", "newlines"] = "never"  # Which chunks are looked up before any merging.
    continuing_prefix: bytes = b""  # On every unit of a chunk but the first.
    final_suffix: bytes = b""  # On the last unit of a chunk.
    # Where a character ends in invalid UTF-8: after one byte, where its first byte says, or at the next first byte.
    broken_utf8: Literal["byte", "lead", "continuation"] = "byte"


@dataclass(frozen=True)
class Unigram:
    """The segmentation with the highest sum of scores. On a tie, the last token that starts earliest wins.

    A token whose score is -inf never competes. It is used only where a run of unknown characters spells it.
    """

    unknown_score: float
    precision: Literal["f32", "f64"] = "f64"  # f32 sums as SentencePiece does.
    # Marian has pieces with no id. They compete like any other, and give the unknown id.
    unknown_pieces: Strings = NO_STRINGS
    unknown_piece_scores: tuple[float, ...] = ()


@dataclass(frozen=True)
class LongestMatch:
    """WordPiece and RWKV. Where nothing matches, the `chunk` or just that `byte` is unknown."""

    unknown: Literal["chunk", "byte"]
    continuing_prefix: bytes = b""
    max_characters: int | None = None  # A longer chunk is unknown.


@dataclass(frozen=True)
class Lookup:
    """One token for each character, or for each chunk."""

    unit: Literal["character", "chunk"]


Model = Bpe | Unigram | LongestMatch | Lookup


def cuts_by_score(model: Model) -> bool:
    """Whether the tokens' scores decide how a word is cut."""
    return isinstance(model, Unigram) or (isinstance(model, Bpe) and model.merges is None)


@dataclass(frozen=True)
class Fallback:
    """What becomes of text that has no token: byte tokens if all of them exist, else unknown, else `otherwise`."""

    byte_ids: tuple[int, ...] | None = field(default=None, repr=False)  # 256 ids; -1 where a byte has none.
    unknown_id: int | None = None
    fuse_unknown: bool = False  # A run of unknowns gives one id.
    otherwise: Literal["drop", "drop-bytes", "error"] = "drop"  # `drop-bytes` keeps the bytes that have a token.
    before_merging: bool = False  # BPE falls back first, so what comes of it takes part in merges.


# Stage 5, wrap.


class PairPart(NamedTuple):
    value: int | Literal["A", "B"]
    type_id: int = 0


@dataclass(frozen=True)
class Wrap:
    """What `add_special` adds. Without `pair`, two texts are wrapped one by one."""

    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    pair: tuple[PairPart, ...] | None = None
    pair_refusal: str | None = None  # Why the ids that the runtime gives two texts cannot be reproduced.


@dataclass(frozen=True)
class Decoding:
    strip_first_space: bool = False  # The dummy space, which may follow a leading BOS.
    strip_last_space: bool = False  # The space that a final suffix decodes to.
    clean_spaces: bool = False  # The runtime tidies spaces around punctuation. Reported, never applied.
    # SentencePiece's rules for rewriting decoded text, and what it prints for the unknown token. Also never applied.
    denormalizer: bytes = field(default=b"", repr=False)
    unknown_text: bytes | None = None


RefusalCode = Literal[
    "unsupported",  # The file's runtime may run it, but mergescope cannot give the same ids.
    "upper-case",  # wav2vec2's `do_lower_case`, which turns the text into capitals.
    "needs-split",  # Only the split pattern is missing, and the user can supply it.
    "runtime-refuses",  # The file's own runtime will not open it, for a reason that has no code of its own.
    "tokenizer-class",  # The folder names a class of transformers that mergescope does not implement.
    "end-without-id",  # BOS or EOS is to be added, and there is no such token.
    "false-byte-token",  # An ordinary token has the type of a byte token.
    "pre-tokenizer",
    "merges-missing",
    "duplicate-token",
]


class Refusal(NamedTuple):
    """A reason why a file cannot be run. Code tests `code`, and only people read `message`."""

    message: str
    code: RefusalCode = "unsupported"
    key: str | None = None  # The GGUF key that has the wrong type, if that is the reason.


@dataclass(frozen=True, eq=False)
class Stored:
    """What the files said, before any repair. `formats.stored` has a subclass for each kind of source."""


@dataclass(frozen=True, eq=False)
class About:
    """Facts for people and for `check`. None of them changes an id."""

    name: str
    format: Format
    runtime: Runtime
    scheme: str  # "Byte-level BPE", "Unigram", ...
    files: tuple[str, ...] = ()  # The names of the files that were read, the main one first.
    path: str | None = None  # The main file, if it is on this computer.
    notes: tuple[str, ...] = ()
    stop_ids: tuple[int, ...] = ()  # Declared by the files.
    chat_templates: Mapping[str, str] = field(default_factory=dict)  # The usual one is "default".
    embedding_rows: int | None = None
    paths: tuple[str, ...] = ()  # Every file on this computer that belongs to the model, read or not.
    runtimes: tuple[Runtime, ...] = ()  # What `runtime=` accepts for these files. Empty if there is no choice.
    source: str | None = None  # What to type to open it again: a name, or a file or folder without its parents.
    overrides: Mapping[str, str | bool] = field(default_factory=dict)  # The options of `load` that were given.
    stored: Stored = field(default=Stored(), repr=False)


@dataclass(frozen=True, eq=False)
class Spec:
    about: About
    vocabulary: Vocabulary
    model: Model
    special: Special = Special()
    normalize: tuple[Step, ...] = ()
    split: tuple[Step, ...] = ()
    fallback: Fallback = Fallback()
    wrap: Wrap = Wrap()
    decoding: Decoding = Decoding()
    roles: Mapping[str, int] = field(default_factory=dict)  # "bos", "eos", "unk", "pad", "sep", "eot", ...
    refusal: Refusal | None = None  # Why it cannot be run exactly. It can still be browsed and checked.

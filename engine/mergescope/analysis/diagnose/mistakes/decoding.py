"""Mistakes in turning ids back into text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any, Literal, NamedTuple

from mergescope.analysis.diagnose.mistakes.text import CHARSETS
from mergescope.analysis.diagnose.mistakes.variant import NamedCause
from mergescope.formats.spelling import METASPACE, unspell
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import quoted
from mergescope.spec import Kind
from mergescope.strings import Strings

_TIDIED = re.compile(r" ([.?!,]|n't|'(?:m|s|ve|re))")
_EAGER_TIDYING = (" (?=[.?!,'])", "")  # A streaming decoder sees only the first character of what follows.
_EACH_BYTE = "surrogateescape"  # Go replaces each stray byte, where Python replaces a whole unfinished character.
STRAY_BYTE = re.compile("[\udc80-\udcff]")
_MOST_AT_ONCE = 3
_LONGEST_UNFINISHED = 256  # Bytes. A longer run is broken for good, and need not be decoded again.
_REPEAT_REACH = 8
_MOST_SHIFTED_BY = 300
_MOST_SHIFTED_IDS = 40
_FEWEST_SHIFTED = 3
_LONG_IDS = 2000  # For more ids, mistakes are tried only one at a time.
_SKIPPED_KINDS = {
    "nothing": (),
    "special": (Kind.CONTROL, Kind.UNKNOWN),
    "added": (Kind.CONTROL, Kind.UNKNOWN, Kind.USER_DEFINED),
    "bytes": (Kind.BYTE,),
}


class _Spacing(NamedTuple):
    before: bool = False
    after: bool = False
    strips_next: bool = False  # The next token loses its own leading space.
    at_start: bool = False  # Even the first token gets a space before it, as one in a stream does.


_ADDED_TOKEN_SPACES = {
    "right": _Spacing(),
    "space after": _Spacing(after=True),
    "space before": _Spacing(before=True, strips_next=True),
    "space around": _Spacing(before=True, after=True),
    "one space around": _Spacing(before=True, after=True, strips_next=True),
    "space around all": _Spacing(before=True, after=True, at_start=True),
    "lost after": _Spacing(strips_next=True),
}


@dataclass(frozen=True)
class DecodingStyle:
    """One way to decode. The defaults are the right way."""

    offset: int = 0
    skip: Literal["nothing", "special", "added", "bytes", "repeats", "last"] = "nothing"
    spelling: Literal[
        "bytes", "stored", "metaspace", "later metaspace", "spaces only", "but 0xAD", "added unspelled"
    ] = "bytes"
    byte_tokens: Literal["bytes", "names", "latin-1"] = "bytes"
    unknown_text: bytes | None = None
    most_bytes: int | None = None  # Nothing is printed for a longer token.
    by_token: str | None = None  # The `errors` with which each token is decoded by itself.
    by_length: str | None = None  # The `errors` of a stream that sends whatever its whole text has grown by.
    first_space: Literal["right", "kept", "lost", "each lost"] = "right"
    taken_for_bos: int | None = None  # The token after this one loses its leading space.
    beside_added: str = "right"  # A key of `_ADDED_TOKEN_SPACES`.
    separator: bytes = b""
    charset: str = "utf-8"
    replacing: tuple[str, str] = ("", "")  # A pattern, and what takes its place in the finished text.
    tidy: bool = False
    strip: bool = False
    ending: str = ""

    def decode(self, tokenizer: Tokenizer, ids: Sequence[int]) -> str:
        text = self.separator.join(self.parts(tokenizer, ids)).decode(self.charset, "replace")
        if tokenizer.spec.decoding.strip_last_space:
            text = text.removesuffix(" ")
        if pattern := self.replacing[0]:
            text = re.sub(pattern, self.replacing[1], text)
        if self.tidy:
            text = _TIDIED.sub(r"\1", text.replace(" ' ", "'"))
        return (text.strip() if self.strip else text) + self.ending

    def parts(self, tokenizer: Tokenizer, ids: Sequence[int]) -> list[bytes]:
        """What is printed for each id that is not skipped."""
        ids = self._kept(tokenizer, [(i + self.offset) % tokenizer.vocab_size for i in ids])
        part_of = {i: self._part(tokenizer, i) for i in set(ids)}
        if self.by_token:
            texts = {i: part.decode("utf-8", self.by_token) for i, part in part_of.items()}
            part_of = {i: STRAY_BYTE.sub("\ufffd", text).encode() for i, text in texts.items()}
        parts = [part_of[i] for i in ids]
        if self.by_length:
            parts = list(_growth(parts, self.by_length))
        self._strip_spaces(tokenizer, ids, parts)
        if self.beside_added != "right":
            self._space_added_tokens(tokenizer, ids, parts)
        return parts

    def _kept(self, tokenizer: Tokenizer, ids: list[int]) -> list[int]:
        if self.skip == "repeats":
            return [i for i, _ in groupby(ids)]
        if self.skip == "last":
            return ids[:-1]
        kinds = tokenizer.spec.vocabulary.kinds
        return [i for i in ids if kinds[i] not in _SKIPPED_KINDS[self.skip]]

    def _part(self, tokenizer: Tokenizer, token_id: int) -> bytes:
        vocabulary = tokenizer.spec.vocabulary
        stored = vocabulary.spellings[token_id]
        content = vocabulary.contents[token_id]
        kind = vocabulary.kinds[token_id]
        if self.most_bytes and len(content) > self.most_bytes:
            return b""
        if kind == Kind.BYTE:
            return {"bytes": content, "names": stored, "latin-1": content.decode("latin-1").encode()}[self.byte_tokens]
        if self.unknown_text is not None and token_id == tokenizer.spec.roles.get("unk"):
            return self.unknown_text
        match self.spelling:
            case "stored":
                return stored
            case "metaspace":
                return stored.replace(b" ", METASPACE.encode())
            case "later metaspace":
                return stored.replace(b" ", METASPACE.encode()).replace(METASPACE.encode(), b" ", 1)
            case "spaces only":
                return stored.replace("Ġ".encode(), b" ").replace("Ċ".encode(), b"\n")
            case "but 0xAD" if "Ń".encode() in stored:
                return content.replace(b"\xad", "Ń".encode())
            case "added unspelled" if kind in _SKIPPED_KINDS["added"]:
                return unspell(Strings.of([stored]))[0] or content
        return content

    def _strip_spaces(self, tokenizer: Tokenizer, ids: Sequence[int], parts: list[bytes]) -> None:
        spec = tokenizer.spec
        leading = {*spec.wrap.before, spec.roles.get("bos"), spec.roles.get("cls")}
        places = [at for at, token in enumerate(ids) if token not in leading]
        for at in range(1, len(ids)):
            if ids[at - 1] == self.taken_for_bos:
                parts[at] = parts[at].removeprefix(b" ")
        if self.first_space == "kept" or (self.first_space == "right" and not spec.decoding.strip_first_space):
            return
        for at in places if self.first_space == "each lost" else places[:1]:
            if parts[at] != self.unknown_text:
                parts[at] = parts[at].removeprefix(b" ")

    def _space_added_tokens(self, tokenizer: Tokenizer, ids: Sequence[int], parts: list[bytes]) -> None:
        kinds = tokenizer.spec.vocabulary.kinds
        is_added = [kinds[i] in _SKIPPED_KINDS["added"] for i in ids]
        spacing = _ADDED_TOKEN_SPACES[self.beside_added]
        for at in range(1, len(ids)):
            if is_added[at - 1] and spacing.strips_next:
                parts[at] = parts[at].removeprefix(b" ")
            if (is_added[at - 1] and spacing.after) or (is_added[at] and spacing.before):
                parts[at] = b" " + parts[at]
        if spacing.at_start and any(is_added[:1]):
            parts[0] = b" " + parts[0]


def _growth(parts: list[bytes], errors: str) -> Iterator[bytes]:
    """For each part, the characters past those already sent. A U+FFFD that was sent early takes another's place."""
    unfinished = b""
    sent = 0
    for part in parts:
        unfinished += part
        text = STRAY_BYTE.sub("\ufffd", unfinished.decode("utf-8", errors))
        yield text[sent:].encode()
        sent = max(sent, len(text))
        if not text.endswith("\ufffd") or len(unfinished) > _LONGEST_UNFINISHED:
            unfinished = b""
            sent -= len(text)


class DecodingMistake(NamedTuple):
    cause: NamedCause
    field: str  # Of `DecodingStyle`.
    value: Any


class DecodingAccount(NamedTuple):
    causes: tuple[NamedCause, ...]
    style: DecodingStyle


_ADVICE = {
    "token-by-token": "Join the bytes of the tokens first, and hold back an incomplete character.",
    "byte-names": "Turn each `<0xNN>` token into that one byte, and read the joined bytes as UTF-8.",
    "marks-left-in": "Map each letter of a token's spelling back to its byte, such as `▁` or `Ġ` to a space. Join the "
    "bytes of all the tokens, and then read them as UTF-8.",
    "tidied-punctuation": "To keep the spaces, turn `clean_up_tokenization_spaces` off. transformers 4 obeys that "
    "setting, and transformers 5 ignores it for BPE.",
    "added-space": "Join the tokens with nothing between, and drop the dummy space at the start.",
    "added-token-spaces": "Print an added token as it is. In transformers, see `spaces_between_special_tokens`.",
    "lost-space": "Drop no space but the dummy one, if the tokenizer adds it. In a stream, decode all the ids so far, "
    "and send what is new.",
    "special-skipped": "Pass `skip_special_tokens=False` to see them.",
    "tokens-skipped": "Print every token that is not a special one, and at the end whatever was held back.",
    "unknown-token": "The text was lost in encoding, where the tokenizer had no token for it.",
    "added-token-garbled": "An added token is stored as plain text, and not in GPT-2's alphabet.",
    "text-encoding": "Read the joined bytes as UTF-8. The fault may be the terminal's.",
    "other-text": "This probably comes from printing the text, and not from decoding it.",
    "offset": "Number the tokens as the file does, from 0, special tokens included.",
}
# Each row is a code, a clause, and a field of `DecodingStyle` with its wrong value. The commonest come first.
_ROWS: list[tuple[str, str, str, Any]] = [
    (
        "token-by-token",
        "decoded each token by itself, which breaks characters of several tokens",
        "by_token",
        "replace",
    ),
    ("tokens-skipped", "never printed the bytes of an unfinished character at the end", "replacing", ("\ufffd\\Z", "")),
    ("token-by-token", "decoded each token by itself, and dropped the parts of characters", "by_token", "ignore"),
    ("token-by-token", "decoded each token by itself, and escaped stray bytes", "by_token", "backslashreplace"),
    ("token-by-token", "decoded each token by itself, with U+FFFD for each stray byte", "by_token", _EACH_BYTE),
    *(
        ("token-by-token", "sent U+FFFD for half a character, and then only what its text grew by", "by_length", errors)
        for errors in ("replace", _EACH_BYTE)
    ),
    ("byte-names", "printed byte tokens by name, such as `<0x0A>`", "byte_tokens", "names"),
    ("marks-left-in", "printed tokens as the file spells them, with marks like `Ġ`, `▁` or `##`", "spelling", "stored"),
    ("marks-left-in", "left `▁` in the text", "spelling", "metaspace"),
    ("marks-left-in", "turned only the first `▁` of each token into a space", "spelling", "later metaspace"),
    ("marks-left-in", "turned `Ġ` and `Ċ` back, but not the rest of GPT-2's alphabet", "spelling", "spaces only"),
    ("tidied-punctuation", "removed the spaces before punctuation (`clean_up_tokenization_spaces`)", "tidy", True),
    ("tidied-punctuation", "removed the space before each `'` or end mark, as a clean-up", "replacing", _EAGER_TIDYING),
    ("tidied-punctuation", "cleaned the text up as WordPiece's older decoder does", "replacing", (" do not", " don't")),
    ("marks-left-in", "did not turn `Ń` back into the byte 0xAD, the last of GPT-2's alphabet", "spelling", "but 0xAD"),
    ("added-space", "kept the dummy space at the start", "first_space", "kept"),
    ("added-token-spaces", "put a space after each added token", "beside_added", "space after"),
    ("added-token-spaces", "put spaces around each added token", "beside_added", "one space around"),
    ("added-token-spaces", "put spaces around each added token", "beside_added", "space around"),
    ("added-token-spaces", "put spaces around each added token", "beside_added", "space around all"),
    ("added-token-spaces", "put a space before each added token", "beside_added", "space before"),
    ("added-space", "put a space between the tokens", "separator", b" "),
    ("lost-space", "dropped the space at the start", "first_space", "lost"),
    ("added-token-spaces", "dropped the space after each added token", "beside_added", "lost after"),
    ("lost-space", "dropped every token's leading space, as when each is decoded alone", "first_space", "each lost"),
    ("lost-space", "dropped the space after id 1, as llama2.c does since that is Llama 2's BOS", "taken_for_bos", 1),
    ("lost-space", "dropped one space too many at the start", "replacing", (r"\A ", "")),
    ("lost-space", "cut the first character off, as if it were the dummy space", "replacing", (r"(?s)\A.", "")),
    (
        "tokens-skipped",
        "printed nothing for tokens of over 32 bytes, as if its buffer were that small",
        "most_bytes",
        32,
    ),
    ("lost-space", "trimmed the text", "strip", True),
    ("lost-space", "collapsed each run of spaces into one", "replacing", (" {2,}", " ")),
    ("special-skipped", "left out the special tokens", "skip", "special"),
    ("tokens-skipped", "left out all added tokens, even those that are not special", "skip", "added"),
    ("tokens-skipped", "left out the byte tokens, such as `<0x0A>`", "skip", "bytes"),
    ("tokens-skipped", "printed a repeated token only once, as CTC decoding does (`group_tokens`)", "skip", "repeats"),
    ("tokens-skipped", "left out the last token", "skip", "last"),
    ("unknown-token", "printed the unknown token as ` ⁇ `, as SentencePiece does", "unknown_text", " ⁇ ".encode()),
    ("added-token-garbled", "passed an added token through the byte-level decoder", "spelling", "added unspelled"),
    *(("text-encoding", f"showed the UTF-8 bytes as {name}", "charset", codec) for name, codec in CHARSETS.items()),
    ("byte-names", "took each byte token for a Latin-1 character", "byte_tokens", "latin-1"),
    ("text-encoding", "printed `?` for each character beyond ASCII", "replacing", ("[^\0-\x7f]", "?")),
    ("text-encoding", "dropped each character beyond ASCII", "replacing", ("[^\0-\x7f]", "")),
    ("other-text", "put a newline at the end", "ending", "\n"),
    ("other-text", "put a space at the end", "ending", " "),
    ("added-space", "put a space before the text", "replacing", (r"\A(?! )", " ")),
    ("other-text", "dropped the newlines", "replacing", ("\n", "")),
    ("other-text", "printed each newline as `\\n`", "replacing", ("\n", r"\\n")),
    ("other-text", "stopped at a NUL, as a C string does", "replacing", ("(?s)\0.*", "")),
    ("tokens-skipped", "printed nothing for any id, as if its table of texts were empty", "replacing", ("(?s).+", "")),
    ("offset", "looked each id up 1 too high", "offset", 1),
    ("offset", "looked each id up 1 too low", "offset", -1),
]
_IN_SOME_TOKENS = {
    "token-by-token": "decoded some tokens by themselves, which breaks characters of several tokens",
    "byte-names": "did not turn some byte tokens, such as `<0x0A>`, into their bytes",
    "marks-left-in": "printed some tokens as the file spells them, and did not turn them back into bytes",
}
_MISTAKES = [
    DecodingMistake(NamedCause(code, "decode", clause, _ADVICE[code]), field, value)
    for code, clause, field, value in _ROWS
]


def decoding_accounts(tokenizer: Tokenizer, examples: Sequence[tuple[Sequence[int], str]]) -> list[DecodingAccount]:
    """The smallest sets of mistakes that turn each example's ids into its text, the likeliest first."""
    is_long = sum(len(ids) for ids, _ in examples) > _LONG_IDS
    printed = [text for _, text in examples]

    def outcome(places: tuple[int, ...]) -> list[str]:
        style = _style(places)
        return [style.decode(tokenizer, ids) for ids, _ in examples]

    # Where no mark is to be seen, the same text comes more simply from lost spaces.
    has_marks = any("##" in text or "</w>" in text or not text.isascii() for text in printed)

    def is_far_fetched(places: tuple[int, ...]) -> bool:
        return not has_marks and any(_MISTAKES[at].cause.code == "marks-left-in" for at in places)

    # A set is a tuple of places in `_MISTAKES`. It grows only by a mistake that changes what it prints.
    outcomes: dict[tuple[int, ...], list[str]] = {(): outcome(())}
    for _ in range(1 if is_long else _MOST_AT_ONCE):
        grown: dict[tuple[int, ...], list[str]] = {}
        for places, before in outcomes.items():
            for larger in _with_one_more(places):
                if larger not in grown and (after := outcome(larger)) != before:
                    grown[larger] = after
        outcomes = grown
        if found := sorted(places for places, texts in outcomes.items() if texts == printed):
            found.sort(key=is_far_fetched)
            return [DecodingAccount(tuple(_MISTAKES[at].cause for at in places), _style(places)) for places in found]
    return []


def cause_in_some_tokens(tokenizer: Tokenizer, ids: Sequence[int], printed: str) -> NamedCause | None:
    """A mistake that gives the text if it is made for some tokens and not for others, as streaming decoders do."""
    data = printed.encode()
    right = DecodingStyle().parts(tokenizer, ids)
    for code, clause in _IN_SOME_TOKENS.items():
        places = [at for at, mistake in enumerate(_MISTAKES) if mistake.cause.code == code]
        wrong = [_style((at,)).parts(tokenizer, ids) for at in places]
        if code == "token-by-token":
            # A stream that has printed U+FFFD for half a character may take the other half for nothing new.
            wrong.append([part if part == alone else b"" for part, alone in zip(right, wrong[0], strict=True)])
        ends = {0}  # Where in the text the tokens so far can end.
        for choices in zip(right, *wrong, strict=True):
            ends = {end + len(part) for end in ends for part in choices if data.startswith(part, end)}
        if len(data) in ends:
            return NamedCause(code, "decode", clause, _ADVICE[code])
    return None


def sign_of_a_shift(tokenizer: Tokenizer, ids: Sequence[int], printed: str) -> str | None:
    """A sentence if most ids seem to have been looked up in a shifted table. It is no cause, since not all were."""
    data = printed.encode()
    contents = tokenizer.spec.vocabulary.contents
    ids = ids[:_MOST_SHIFTED_IDS]

    def words_found(offset: int) -> int:
        """How many of the longer tokens stand in the text, in their order."""
        found = 0
        end = 0
        for token_id in ids:
            word = contents[(token_id + offset) % len(contents)].strip()
            if len(word) > 1 and 0 <= (start := data.find(word, end)) <= end + _REPEAT_REACH:
                found += 1
                end = start + len(word)
        return found

    offset = max(range(-_MOST_SHIFTED_BY, _MOST_SHIFTED_BY + 1), key=words_found)
    if words_found(offset) < max(_FEWEST_SHIFTED, 0.4 * len(ids), 2 * words_found(0) + 1):
        return None
    direction = "high" if offset > 0 else "low"
    return f"It seems to have looked ids up in a table in which most are {abs(offset)} too {direction}."


def repeating_cause(right: str, printed: str) -> NamedCause | None:
    """That the text is the right one with some of it printed again, a few characters after its place."""
    if len(printed) <= len(right) or len(printed) > _LONG_IDS:
        return None
    repeated = []
    for tag, start, _, new_start, new_end in SequenceMatcher(None, right, printed, autojunk=False).get_opcodes():
        added = printed[new_start:new_end]
        nearby = right[max(start - _REPEAT_REACH, 0) : start + _REPEAT_REACH]
        # One letter is near its like by chance, so it must stand right beside it.
        is_repeat = set(added) <= set(nearby if len(added) > 1 else right[max(start - 1, 0) : start + 1])
        if tag != "equal" and (tag != "insert" or added.isspace() or not is_repeat):
            return None
        if tag == "insert":
            repeated.append(added)
    clause = f"printed {quoted(repeated[0], 20)} once too often, as a stream does that sends some text again"
    advice = "Keep count of what has been sent, in bytes or code points, and never let that count go back."
    return NamedCause("repeated-text", "decode", clause, advice)


def _style(places: tuple[int, ...]) -> DecodingStyle:
    return DecodingStyle(**{_MISTAKES[at].field: _MISTAKES[at].value for at in places})


def _with_one_more(places: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    taken = {_MISTAKES[at].field for at in places}
    for at, mistake in enumerate(_MISTAKES):
        if mistake.field not in taken:
            yield tuple(sorted((*places, at)))

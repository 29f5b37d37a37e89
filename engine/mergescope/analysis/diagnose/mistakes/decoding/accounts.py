"""The known mistakes in decoding, and the search for those that give a program's text."""

from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from mergescope.analysis.diagnose.mistakes.decoding.style import SKIPPED_KINDS, DecodingStyle
from mergescope.analysis.diagnose.mistakes.text import CHARSETS
from mergescope.analysis.diagnose.mistakes.variant import NamedCause
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import quoted

_EAGER_TIDYING = (" (?=[.?!,'])", "")  # A streaming decoder sees only the first character of what follows.
_EACH_BYTE = "surrogateescape"  # Go replaces each stray byte, where Python replaces a whole unfinished character.
_SENT_EARLY = "sent U+FFFD for half a character, and then only what its text grew by"
_MOST_AT_ONCE = 3
_REPEAT_REACH = 8
_SMALLEST_BUFFER = 8  # Bytes for one token's text.
_LATE_IDS = 1000  # A count that leaves out the added tokens falls short by no more.
_MOST_SHIFTED_BY = 300
_MOST_SHIFTED_IDS = 40
_FEWEST_SHIFTED = 3
_LONG_IDS = 2000  # For more ids, mistakes are tried only one at a time.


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
    "special-skipped": "To see them, pass `skip_special_tokens=False`, or `--special` to llama.cpp.",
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
    ("token-by-token", _SENT_EARLY, "by_length", "replace"),
    ("token-by-token", _SENT_EARLY, "by_length", _EACH_BYTE),
    ("token-by-token", _SENT_EARLY, "by_byte_runs", True),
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
    "lost-space": "dropped the leading space of some tokens, as a stream does that decodes each batch by itself",
}
_MISTAKES = [
    DecodingMistake(NamedCause(code, "decode", clause, _ADVICE[code]), field, value)
    for code, clause, field, value in _ROWS
]


def decoding_accounts(tokenizer: Tokenizer, examples: Sequence[tuple[Sequence[int], str]]) -> list[DecodingAccount]:
    """The smallest sets of mistakes that turn each example's ids into its text, the likeliest first."""
    is_long = sum(len(ids) for ids, _ in examples) > _LONG_IDS
    printed = [text for _, text in examples]
    mistakes = [*_MISTAKES, *_small_buffer(tokenizer, examples), *_short_table(tokenizer, examples)]

    def style_of(places: tuple[int, ...]) -> DecodingStyle:
        return _style(mistakes[at] for at in places)

    def outcome(places: tuple[int, ...]) -> list[str]:
        style = style_of(places)
        return [style.decode(tokenizer, ids) for ids, _ in examples]

    # Where no mark is to be seen, the same text comes more simply from lost spaces.
    has_marks = any("##" in text or "</w>" in text or not text.isascii() for text in printed)

    def is_far_fetched(places: tuple[int, ...]) -> bool:
        return not has_marks and any(mistakes[at].cause.code == "marks-left-in" for at in places)

    # A set is a tuple of places in `mistakes`. It grows only by a mistake that changes what it prints.
    outcomes: dict[tuple[int, ...], list[str]] = {(): outcome(())}
    for _ in range(1 if is_long else _MOST_AT_ONCE):
        grown: dict[tuple[int, ...], list[str]] = {}
        for places, before in outcomes.items():
            for larger in _with_one_more(mistakes, places):
                if larger not in grown and (after := outcome(larger)) != before:
                    grown[larger] = after
        outcomes = grown
        if found := sorted(places for places, texts in outcomes.items() if texts == printed):
            found.sort(key=is_far_fetched)
            return [DecodingAccount(tuple(mistakes[at].cause for at in places), style_of(places)) for places in found]
    return []


def _small_buffer(tokenizer: Tokenizer, examples: Sequence[tuple[Sequence[int], str]]) -> Iterator[DecodingMistake]:
    """The mistake of losing each token that is longer than any that was printed, if there are such tokens."""
    vocabulary = tokenizer.spec.vocabulary
    longest_printed = _SMALLEST_BUFFER - 1
    lengths = set()
    for ids, text in examples:
        data = text.encode(errors="replace")
        for token_id in set(ids):
            content = vocabulary.contents[token_id]
            if len(content) > longest_printed and content.removeprefix(b" ") in data:
                longest_printed = len(content)
            elif vocabulary.kinds[token_id] not in SKIPPED_KINDS["special"]:
                lengths.add(len(content))
    if lost := [length for length in lengths if length > longest_printed]:
        clause = f"printed nothing for tokens of {min(lost)} bytes or more, as if its buffer were too small"
        advice = "Let the buffer for a token's text grow to the size that the token needs."
        yield DecodingMistake(NamedCause("tokens-skipped", "decode", clause, advice), "most_bytes", min(lost) - 1)


def _short_table(tokenizer: Tokenizer, examples: Sequence[tuple[Sequence[int], str]]) -> Iterator[DecodingMistake]:
    """The mistake of losing the last tokens of the vocabulary, if the ids have one of them."""
    ids = {token_id for each, _ in examples for token_id in each}
    late = [i for i in ids if i >= tokenizer.vocab_size - _LATE_IDS and tokenizer.decode([i], skip_special=True)]
    if late:
        clause = f"printed nothing for ids from {min(late)} up, as if its table of tokens were too short"
        advice = "Take the size of the vocabulary from its highest id, added tokens included."
        yield DecodingMistake(NamedCause("tokens-skipped", "decode", clause, advice), "highest_id", min(late) - 1)


def cause_in_some_tokens(tokenizer: Tokenizer, ids: Sequence[int], printed: str) -> NamedCause | None:
    """A mistake that gives the text if it is made for some tokens and not for others, as streaming decoders do."""
    data = printed.encode()
    right = DecodingStyle().parts(tokenizer, ids)
    for code, clause in _IN_SOME_TOKENS.items():
        if code == "lost-space":
            wrong = [[part.removeprefix(b" ") for part in right]]
        else:
            wrong = [_style([mistake]).parts(tokenizer, ids) for mistake in _MISTAKES if mistake.cause.code == code]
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


def _style(mistakes: Iterable[DecodingMistake]) -> DecodingStyle:
    return DecodingStyle(**{mistake.field: mistake.value for mistake in mistakes})


def _with_one_more(mistakes: list[DecodingMistake], places: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    taken = {mistakes[at].field for at in places}
    for at, mistake in enumerate(mistakes):
        if mistake.field not in taken:
            yield tuple(sorted((*places, at)))

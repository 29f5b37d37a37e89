"""Explains the text that a program printed for some ids."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, groupby, pairwise

from mergescope.analysis.diagnose.explain.encoded import TONES, Verdict
from mergescope.analysis.diagnose.explain.headline import clauses
from mergescope.analysis.diagnose.explain.remarks import RARE_CHARACTERS, fault_in_the_files
from mergescope.analysis.diagnose.mistakes.decoding import (
    STRAY_BYTE,
    DecodingStyle,
    cause_in_some_tokens,
    decoding_accounts,
    repeating_cause,
    sign_of_a_shift,
)
from mergescope.analysis.diagnose.mistakes.evidence import text_rows, token_names
from mergescope.analysis.diagnose.mistakes.variant import NamedCause
from mergescope.analysis.escapes import escape
from mergescope.analysis.explore.runtime_decoding import decode_as_runtime, printed_by_decoder
from mergescope.analysis.inputs import as_text, chips_of, ids_of, name_of, provenance_of
from mergescope.formats.stored import stored_json
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report import Report
from mergescope.report.blocks import Block, Heading, Table
from mergescope.report.prose import parting, quoted
from mergescope.report.provenance import Provenance
from mergescope.spec import Kind, LongestMatch, Lookup

# Texts whose ids tell the ways of decoding apart.
_TELLING_TEXTS = (" a b", "a b ", "a , b", "a\nb", "é 🦙", "unbelievably", "a  b")
_MOST_RIVALS = 4
_SHOWN = 40


@dataclass(frozen=True)
class DecodingExplanation(Report):
    verdict: Verdict
    summary: str
    ids: list[int]
    decoded: str  # What the program printed.
    right_text: str
    tokenizer: Tokenizer = field(repr=False)
    causes: tuple[NamedCause, ...] = ()  # The likeliest mistakes that together give exactly the text.
    alternatives: tuple[NamedCause, ...] = ()  # Other mistakes that give it too.
    position: int | None = None  # Of the first wrong character, counting from 0.
    notes: tuple[str, ...] = ()

    def blocks(self) -> Iterator[Block]:
        yield Heading(self.summary, TONES[self.verdict], self.verdict.capitalize())
        if self.position is not None:
            yield f"The first wrong character is at position {self.position:,}, counting from 0."
        rows = text_rows(self.right_text, self.decoded, "Your text")
        if self.decoded == self.right_text:
            rows[1] = ("Tokens", chips_of(self.tokenizer, self.ids[:_SHOWN]))
        yield Table(rows)
        yield from dict.fromkeys(cause.advice for cause in self.causes)
        yield from self.notes

    def provenance(self) -> Provenance:
        typed = escape(self.decoded.encode()).replace("\n", r"\n")
        return provenance_of("explain", self.tokenizer, "-e", f"--decoded={typed}", str(self.ids))


def explain_decoded(tokenizer: Tokenizer, ids: list[int], decoded: str) -> DecodingExplanation:
    right = tokenizer.decode(ids)
    if decoded == right:
        summary = _about_right_text(tokenizer, ids) + fault_in_the_files(tokenizer, "decoding")
        return DecodingExplanation("right", summary, ids, decoded, right, tokenizer)
    if decoded == tokenizer.decode(ids, skip_special=True):
        hidden = [i for i in dict.fromkeys(ids) if tokenizer.decode([i]) != tokenizer.decode([i], skip_special=True)]
        names = token_names(tokenizer, hidden)
        summary = f"This is the right text, with the special tokens left out (`skip_special_tokens`): {names}."
        summary += fault_in_the_files(tokenizer, "decoding")
        return DecodingExplanation("right", summary, ids, decoded, right, tokenizer)

    shown = [i for i in ids if tokenizer.decode_bytes([i], skip_special=True)]
    if decoded == _without_timestamps(tokenizer, shown):
        summary = "This is the right text, with the special tokens and Whisper's timestamps left out."
        return DecodingExplanation("right", summary, ids, decoded, right, tokenizer)
    if decoded == _without_timestamps(tokenizer, ids):
        summary = "This is the right text, with Whisper's timestamps left out."
        return DecodingExplanation("right", summary, ids, decoded, right, tokenizer)
    if decoded == _as_frames(tokenizer, ids):
        summary = "This is the right text for a speech model's frames, in which repeats and then PAD are dropped (CTC)."
        return DecodingExplanation("right", summary, ids, decoded, right, tokenizer)
    if decoded == STRAY_BYTE.sub("\ufffd", as_text(tokenizer.decode_bytes(ids))):
        summary = "This is the right text. The ids hold only part of a character, and each of its bytes is `\ufffd`."
        summary += " Other decoders print one for the whole part."
        return DecodingExplanation("right", summary, ids, decoded, right, tokenizer)

    as_runtime = (decode_as_runtime(tokenizer, each) for each in (ids, shown))
    if isinstance(tokenizer.spec.model, LongestMatch) and decoded.encode() in as_runtime:
        summary = (
            "This is the text that the tokenizer's own decoder gives. WordPiece keeps no record of the spaces around "
            "punctuation, so it puts one between all words, and then tidies some away. The decoder's `cleanup` "
            "does that, and so does `clean_up_tokenization_spaces`."
        )
        return DecodingExplanation("right", summary, ids, decoded, right, tokenizer)

    # `decode` makes up for some slips of a file's decoder, and a program that follows the file is not at fault.
    if right.replace(" ", "") == decoded.replace(" ", "") and decoded == printed_by_decoder(tokenizer, ids):
        summary = "This is the text that the file's own decoder prints, though its spaces are not those that were "
        summary += f"encoded. {_first_difference(tokenizer, ids, right, decoded)}"
        summary += fault_in_the_files(tokenizer, "decoding")
        return DecodingExplanation("right", summary, ids, decoded, right, tokenizer)

    # Leaving out special tokens is no fault, so the first wrong character is looked for with and without them.
    texts = ((ids, right), (shown, tokenizer.decode(ids, skip_special=True)))
    near_ids, near_text = min(texts, key=lambda entry: len(parting(entry[1], decoded)[0]))
    position = parting(near_text, decoded)[0].start
    difference = _first_difference(tokenizer, near_ids, near_text, decoded)
    accounts = decoding_accounts(tokenizer, [(ids, decoded)])
    if not accounts and (cause := cause_in_some_tokens(tokenizer, ids, decoded) or repeating_cause(right, decoded)):
        summary = f"The program {cause.clause}. {difference}"
        return DecodingExplanation("explained", summary, ids, decoded, right, tokenizer, (cause,), position=position)
    if not accounts:
        hint = sign_of_a_shift(tokenizer, ids, decoded) or difference
        summary = f"No known mistake gives exactly this text. {hint}"
        character = near_text[position : position + 1]
        if decoded.startswith("\ufffd", position) and _spans_tokens(tokenizer, ids, character):
            summary += " That character spans several tokens, and may have been printed before all had come."
        return DecodingExplanation("unexplained", summary, ids, decoded, right, tokenizer, position=position)

    likeliest, style = accounts[0]
    # Most programs leave special tokens out on purpose.
    causes = tuple(cause for cause in likeliest if cause.code != "special-skipped") or likeliest
    if isinstance(tokenizer.spec.model, LongestMatch) and style.beside_added == "one space around":
        # WordPiece's decoders treat `[SEP]` as a word.
        causes = tuple(cause for cause in causes if cause.code != "added-token-spaces")
        if not causes:
            summary = "This is the right text, with the special tokens set apart as words."
            return DecodingExplanation("right", summary, ids, decoded, right, tokenizer)
    alternatives = []
    notes = []
    for other_causes, other_style in accounts[1 : 1 + _MOST_RIVALS]:
        if note := _how_to_tell(tokenizer, style, other_style, other_causes):
            alternatives += [cause for cause in other_causes if cause not in likeliest]
            notes.append(note)
    if style.tidy and tokenizer.spec.decoding.clean_spaces:
        notes.append(f"The tokenizer's own settings make {tokenizer.spec.about.runtime} tidy spaces in this way.")
    summary = f"The program {clauses(causes)}. That gives exactly this text."
    if alternatives:
        summary = f"Several mistakes give exactly this text. Most likely, the program {clauses(causes)}."
    return DecodingExplanation(
        "explained", summary, ids, decoded, right, tokenizer, causes, tuple(alternatives), position, tuple(notes)
    )


def _spans_tokens(tokenizer: Tokenizer, ids: list[int], character: str) -> bool:
    return not any(character.encode() in tokenizer.token_bytes(token_id) for token_id in set(ids))


def _without_timestamps(tokenizer: Tokenizer, ids: list[int]) -> str | None:
    """Whisper's timestamps are all the tokens after this one. None for any other model."""
    last = tokenizer.token_to_id("<|notimestamps|>")
    return None if last is None else tokenizer.decode([token_id for token_id in ids if token_id < last])


def _as_frames(tokenizer: Tokenizer, ids: list[int]) -> str | None:
    """None unless the ids can be a CTC model's output, which has PAD between its letters. Labels have none."""
    pad = tokenizer.spec.roles.get("pad")
    if tokenizer.spec.model != Lookup("character") or pad not in ids:
        return None
    return tokenizer.decode([token_id for token_id, _ in groupby(ids) if token_id != pad]).strip(" ")


def _about_right_text(tokenizer: Tokenizer, ids: list[int]) -> str:
    """Someone who asks about the right text may be surprised by what the ids stand for."""
    data = tokenizer.decode_bytes(ids)
    if data.decode(errors="ignore").encode() != data:
        return "This is the right text. The ids hold only part of a character, and `\ufffd` stands for that part."
    if tokenizer.spec.roles.get("unk") in ids and tokenizer.spec.fallback.unknown_id in ids:
        summary = "This is the right text. The ids hold the unknown token, so some text was lost in encoding."
        return f"{summary} {RARE_CHARACTERS}" if tokenizer.spec.about.format == "sentencepiece" else summary
    is_asked = stored_json(tokenizer.spec).tokenizer_config.get("clean_up_tokenization_spaces") is True
    if is_asked and DecodingStyle(tidy=True).decode(tokenizer, ids) != DecodingStyle().decode(tokenizer, ids):
        return (
            "This is the right text, but the config asks for `clean_up_tokenization_spaces`, which drops spaces before "
            "punctuation. transformers 4 does that, and transformers 5 does not for BPE."
        )
    if ids and tokenizer.id_to_token(ids[0]).startswith("##") and isinstance(tokenizer.spec.model, LongestMatch):
        return "This is the text that the ids spell. The first goes on from a word, and tokenizers prints its `##`."
    as_bytes = [i for i in ids if tokenizer.spec.vocabulary.kinds[i] == Kind.BYTE]
    if as_bytes and as_bytes[0] not in (ids_of(tokenizer, data) or as_bytes):
        return (
            f"This is the right text. {name_of(tokenizer, as_bytes[0])} is a byte token, which encoding gives only for "
            "a character that has no token of its own."
        )
    for token in tokenizer.spec.special.tokens:
        if token.id in ids and (token.lstrip or token.rstrip):
            name = name_of(tokenizer, token.id)
            return f"This is the right text. In encoding, {name} swallows whitespace beside it (`lstrip` or `rstrip`)."
    added = {token.id for token in tokenizer.spec.special.tokens} - set(tokenizer.spec.wrap.before)
    for token_id in ids[1:]:
        if token_id in added and _loses_space(tokenizer, token_id):
            return f"This is the right text. Encoding keeps no space before {name_of(tokenizer, token_id)}."
    for token_id, following in pairwise(ids):
        if token_id in added and tokenizer.token_bytes(following).startswith(b" ") and _adds_space(tokenizer, token_id):
            return (
                f"This is the right text. The space after {name_of(tokenizer, token_id)} may be a dummy one, which "
                "encoding puts there and decoding keeps."
            )
    if set(ids[-1:]) & {*tokenizer.spec.about.stop_ids, tokenizer.spec.roles.get("pad")}:
        return "This is the right text. It ends with a stop or PAD token, which `skip_special_tokens` leaves out."
    if ids and tokenizer.spec.decoding.strip_first_space and tokenizer.token_bytes(ids[0]).startswith(b" "):
        return (
            f"This is the right text. Decoding takes the space of {name_of(tokenizer, ids[0])} for the dummy one, and "
            "drops it. To keep the space before a continuation, decode it together with its prompt."
        )
    return "This is the right text."


def _loses_space(tokenizer: Tokenizer, token_id: int) -> bool:
    """The same goes for EOS in T5, but nobody looks for a space there."""
    text = tokenizer.token_bytes(token_id)
    is_word = tokenizer.spec.vocabulary.kinds[token_id] == Kind.USER_DEFINED and not text.startswith(b" ")
    return bool(is_word) and ids_of(tokenizer, b"a " + text) == ids_of(tokenizer, b"a" + text)


def _adds_space(tokenizer: Tokenizer, token_id: int) -> bool:
    ids = ids_of(tokenizer, tokenizer.token_bytes(token_id) + b"a") or []
    return ids[:1] == [token_id] and tokenizer.decode_bytes(ids).endswith(b" a")


def _first_difference(tokenizer: Tokenizer, ids: list[int], right: str, decoded: str) -> str:
    ours, theirs = parting(right, decoded)
    lost = right[ours.start : ours.stop]
    printed = decoded[theirs.start : theirs.stop]
    ends = list(accumulate(map(len, DecodingStyle().parts(tokenizer, ids))))
    at = bisect_right(ends, len(right[: ours.start].encode()))
    where = f"At the token {name_of(tokenizer, ids[at])}" if at < len(ids) else "After the last token"
    if not printed:
        return f"{where}, it lacks {quoted(lost, _SHOWN)}."
    if not lost:
        return f"{where}, it adds {quoted(printed, _SHOWN)}."
    return f"{where}, it has {quoted(printed, _SHOWN)} in place of {quoted(lost, _SHOWN)}."


def _how_to_tell(
    tokenizer: Tokenizer, likeliest: DecodingStyle, rival: DecodingStyle, causes: tuple[NamedCause, ...]
) -> str | None:
    for text in _TELLING_TEXTS:
        ids = ids_of(tokenizer, text) or []
        theirs = rival.decode(tokenizer, ids)
        ours = likeliest.decode(tokenizer, ids)
        if theirs != ours:
            return f"Or it {clauses(causes)}. Then it decodes {ids} as {quoted(theirs)}, and not as {quoted(ours)}."
    return None

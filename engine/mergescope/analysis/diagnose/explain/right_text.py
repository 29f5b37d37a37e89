"""The texts that are right for some ids, and where another one first departs from them."""

from bisect import bisect_right
from itertools import accumulate, groupby, pairwise

from mergescope.analysis.chat.cautions.stops import INSIDE_A_REPLY
from mergescope.analysis.diagnose.check.faults.text.decoding import REPLY_TAG
from mergescope.analysis.diagnose.explain.remarks import RARE_CHARACTERS, fault_in_the_files
from mergescope.analysis.diagnose.mistakes.decoding.style import STRAY_BYTE, DecodingStyle
from mergescope.analysis.diagnose.mistakes.evidence import token_names
from mergescope.analysis.explore.runtime_decoding import decode_as_runtime, printed_by_decoder
from mergescope.analysis.inputs import as_text, ids_of, name_of
from mergescope.formats.stored import stored_json
from mergescope.pipeline.settings import has_dummy_space
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import parting, quoted
from mergescope.spec import Kind, LongestMatch, Lookup

_SHOWN = 40


def why_right(tokenizer: Tokenizer, ids: list[int], right: str, decoded: str) -> str | None:
    """Return a headline if a right program can print this text. `right` is what the ids spell."""
    if decoded == right:
        fault = fault_in_the_files(tokenizer, "decoding")
        return f"This is the text that the files give.{fault}" if fault else _about_right_text(tokenizer, ids)
    if decoded in _texts_without_special(tokenizer, ids):
        hidden = [i for i in dict.fromkeys(ids) if tokenizer.decode([i]) != tokenizer.decode([i], skip_special=True)]
        texts = map(tokenizer.id_to_token, hidden)
        if any(REPLY_TAG.fullmatch(text) or INSIDE_A_REPLY.fullmatch(text) for text in texts):
            return None  # Without a tag such as `<tool_call>`, a reply loses its meaning.
        names = token_names(tokenizer, hidden)
        summary = f"This is the right text, with the special tokens left out (`skip_special_tokens`): {names}."
        return summary + fault_in_the_files(tokenizer, "decoding")

    shown = without_special(tokenizer, ids)
    if decoded == _without_timestamps(tokenizer, shown):
        return "This is the right text, with the special tokens and Whisper's timestamps left out."
    if decoded == _without_timestamps(tokenizer, ids):
        return "This is the right text, with Whisper's timestamps left out."
    if decoded == _as_frames(tokenizer, ids):
        return "This is the right text for a speech model's frames, in which repeats and then PAD are dropped (CTC)."
    if decoded == STRAY_BYTE.sub("\ufffd", as_text(tokenizer.decode_bytes(ids))):
        summary = "This is the right text. The ids hold only part of a character, and each of its bytes is `\ufffd`."
        return summary + " Other decoders print one for the whole part."

    as_runtime = (decode_as_runtime(tokenizer, each) for each in (ids, shown))
    if isinstance(tokenizer.spec.model, LongestMatch) and decoded.encode() in as_runtime:
        return (
            "This is the text that the tokenizer's own decoder gives. WordPiece keeps no record of the spaces around "
            "punctuation, so it puts one between all words, and then tidies some away. The decoder's `cleanup` "
            "does that, and so does `clean_up_tokenization_spaces`."
        )

    # `decode` makes up for some slips of a file's decoder, and a program that follows the file is not at fault.
    if right.replace(" ", "") == decoded.replace(" ", "") and decoded == printed_by_decoder(tokenizer, ids):
        summary = "This is the text that the file's own decoder prints, though its spaces are not those that were "
        summary += f"encoded. {first_difference(tokenizer, ids, right, decoded)}"
        if has_dummy_space(tokenizer.spec) and ids[0] in tokenizer.spec.wrap.before and len(decoded) == len(right) + 1:
            summary += " That decoder removes the dummy space only at the very start, and not after a special token."
        return summary + fault_in_the_files(tokenizer, "decoding")
    return None


def _texts_without_special(tokenizer: Tokenizer, ids: list[int]) -> list[str]:
    """A speech model's decoder also joins the spaces that were on both sides of a token that it left out."""
    text = tokenizer.decode(ids, skip_special=True)
    joins_spaces = tokenizer.spec.model == Lookup("character") and text != tokenizer.decode(ids)
    return [text, " ".join(text.split())] if joins_spaces else [text]


def without_special(tokenizer: Tokenizer, ids: list[int]) -> list[int]:
    """Return the ids that still print something with `skip_special_tokens`."""
    shown = {token_id for token_id in set(ids) if tokenizer.decode_bytes([token_id], skip_special=True)}
    return [token_id for token_id in ids if token_id in shown]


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


def first_difference(tokenizer: Tokenizer, ids: list[int], right: str, decoded: str) -> str:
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

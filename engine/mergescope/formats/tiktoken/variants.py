"""Encodings that add special tokens of their own to a rank file."""

from mergescope.formats.families import GPT2_PATTERN, Family, family_of_ranks, fingerprint
from mergescope.formats.transformers.facts import facts
from mergescope.strings import Strings

_WHISPER_LANGUAGES = 99
_WHISPER_TIMES = 1501  # From 0 to 30 seconds, in steps of 0.02.
WHISPER_NOTE = "Whisper large-v3 and turbo have one more language, so for them each id from 50358 up is one higher."


def _whisper_tokens() -> dict[int, str]:
    names = ["endoftext", "startoftranscript", *facts().whisper_languages[:_WHISPER_LANGUAGES]]
    names += ["translate", "transcribe", "startoflm", "startofprev", "nospeech", "notimestamps"]
    names += [f"{step * 0.02:.2f}" for step in range(_WHISPER_TIMES)]
    return dict(enumerate((f"<|{name}|>" for name in names), WHISPER.ranks))


WHISPER = Family(
    "Whisper", ranks=50257, fingerprint="b4b736450b49eac8", pattern=GPT2_PATTERN, special_tokens=_whisper_tokens
)


def family_of_file(tokens: Strings) -> Family | None:
    if len(tokens) == WHISPER.ranks and fingerprint(tokens) == WHISPER.fingerprint:
        return WHISPER
    return family_of_ranks(tokens)


def special_tokens(family: Family, file_name: str) -> dict[str, int]:
    """The id of each special token. Two encodings have another's ranks, and only their files' names tell them apart."""
    ids = {text: token_id for token_id, text in family.special_tokens().items()}
    if family.name == "p50k" and "edit" in file_name.lower():
        return ids | {"<|fim_prefix|>": 50281, "<|fim_middle|>": 50282, "<|fim_suffix|>": 50283}
    if family.name == "o200k" and "harmony" in file_name.lower():
        names = {199998: "startoftext", 200002: "return", 200003: "constrain", 200005: "channel", 200006: "start"}
        names |= {200007: "end", 200008: "message", 200012: "call"}
        ids |= {f"<|{names.get(at, f'reserved_{at}')}|>": at for at in (199998, *range(200000, 201088))}
    return ids

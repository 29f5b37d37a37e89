"""Which token ends the assistant's turn, going by what the chat template writes."""

import re
from typing import NamedTuple

from mergescope.analysis.diagnose.check.stop_ids import (
    known_to_llama_cpp,
)
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.diagnose.conversation import (
    ANSWER,
    NEXT_QUESTION,
    text_between,
)
from mergescope.spec import Kind

_SOUNDS_LIKE_AN_END = re.compile("end|eo[st]", re.IGNORECASE)
LONGEST_ENDING = 1000  # Characters after an answer that are searched for tokens.


class TurnEnd(NamedTuple):
    """What the template writes after the assistant's answer."""

    text: str
    ids: list[int]  # The special tokens in it that the model would write. It could be stopped at any.
    terminator: int | None  # The one that is meant to end the turn.
    closing: list[int]  # Those of them that also close a conversation's last turn.

    @property
    def is_closed(self) -> bool:
        """If the last turn is not closed, the model may stop in another way."""
        return bool(self.closing)


def turn_end(subject: Subject) -> TurnEnd | None:
    conversations = subject.conversations
    at_the_end = text_between(conversations.answered, ANSWER)
    before_next = text_between(conversations.continued, ANSWER, NEXT_QUESTION)
    if at_the_end is None and before_next is None:
        return None
    closing = _ids_from_the_start(subject, at_the_end or "")
    if closing and closes_a_channel(subject, closing[0]):
        returning = subject.added_ids["<|return|>"]
        return TurnEnd(before_next or at_the_end or "", [returning], returning, [returning])
    between = _ids_from_the_start(subject, before_next or "")
    if between:
        # Phi-3 writes `<|end|>`, and then EOS after the last turn only. In a chat, the model never reaches that EOS.
        closing = closing[:1] + [token_id for token_id in closing[1:] if token_id in between]
    terminator = _terminator(subject, closing or between)
    ids = [*closing, *special_ids_in(subject, before_next or "")]
    if closing:
        # A token after the next turn's role, such as `<|end_header_id|>`, comes too late to stop at.
        too_late = set(special_ids_in(subject, text_between(before_next, ">user") or "")) - {terminator}
        ids = [token_id for token_id in ids if token_id not in too_late]
    return TurnEnd(before_next or at_the_end or "", ids, terminator, closing)


def closes_a_channel(subject: Subject, token_id: int) -> bool:
    """In gpt-oss's format, `<|end|>` closes the reasoning and earlier answers, and `<|return|>` the model's reply."""
    ids = subject.added_ids
    return "<|return|>" in ids and "<|channel|>" in ids and ids.get("<|end|>") == token_id


def _ids_from_the_start(subject: Subject, text: str) -> list[int]:
    """The special tokens in a text that starts with one. If words come first, they belong to the next turn."""
    ids = special_ids_in(subject, text)
    return ids if ids and text.lstrip().startswith(subject.tokenizer.id_to_token(ids[0]).lstrip()) else []


def special_ids_in(subject: Subject, text: str) -> list[int]:
    """The added tokens and markers in a text, in order. This works on a tokenizer that cannot be run."""
    text = text[:LONGEST_ENDING]
    ids = {token: i for token, i in (subject.added_ids | subject.marker_ids).items() if token.strip() and token in text}
    if not ids:
        return []
    longest_first = sorted(ids, key=len, reverse=True)
    return [ids[token] for token in re.findall("|".join(map(re.escape, longest_first)), text)]


def _terminator(subject: Subject, candidates: list[int]) -> int | None:
    """Of `<|END_RESPONSE|><|END_OF_TURN_TOKEN|><|START_OF_TURN_TOKEN|>`, the second."""
    known = known_to_llama_cpp(subject.tokenizer)
    named = [token_id for token_id in candidates if token_id in known]
    ends = [token_id for token_id in candidates if _SOUNDS_LIKE_AN_END.search(subject.tokenizer.id_to_token(token_id))]
    control = [token_id for token_id in candidates if subject.spec.vocabulary.kinds[token_id] == Kind.CONTROL]
    return next(iter(named or ends[-1:] or control or candidates), None)

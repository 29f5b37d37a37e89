"""What all targets have in common, and the simplest one: a Python function."""

from collections.abc import Callable
from typing import Any, Literal

from mergescope.analysis.ids import parse_ids
from mergescope.errors import MergescopeError
from mergescope.spec import UnicodeVersion

API_KEY_VARIABLE = "MERGESCOPE_API_KEY"


class NoAnswer(Exception):
    """The target gave no ids for a text. `detail` completes "It ...", as in "exited with status 1"."""

    def __init__(self, kind: Literal["crash", "hang", "bad-reply"], detail: str, *, is_final: bool = False) -> None:
        super().__init__(detail)
        self.kind = kind
        self.detail = detail
        self.is_final = is_final  # The target will not answer again.


class TooLong(Exception):
    """The target declined a text for its size, which is its right."""


class VerifyTarget:
    """Something that turns a text into ids."""

    noun = "program"  # How reports refer to it.
    description = ""
    arguments: tuple[str, ...] | None = None  # The command's arguments that name it, if there are any.
    is_llama_cpp = False
    habits: tuple[str, ...] = ()  # The codes of the mistakes that it makes by design.
    unicode: UnicodeVersion | None = None  # Its Unicode version, if it is known and no setting can change it.
    most_bytes = 1 << 17  # Of one text.

    def accepts(self, text: str) -> bool:
        """Whether this text can be put to the target at all."""
        return len(text.encode()) <= self.most_bytes

    def encode(self, text: str, seconds: float) -> list[int]:
        """The target's ids, with the special tokens that it adds. Raises NoAnswer after `seconds` at the latest."""
        raise NotImplementedError

    def close(self) -> None:
        """Release whatever the target holds."""


class Function(VerifyTarget):
    """It runs on the caller's thread, so it cannot be timed out."""

    noun = "function"

    def __init__(self, function: Callable[[str], Any]) -> None:
        self._function = function
        self.description = getattr(function, "__qualname__", type(function).__name__)

    def encode(self, text: str, seconds: float) -> list[int]:
        try:
            result = self._function(text)
        except (Exception, SystemExit) as error:
            raise NoAnswer("crash", f"raised {type(error).__name__}: {str(error)[:200]}") from None
        return ids_in(result)


def ids_in(reply: Any) -> list[int]:
    """The ids in a list, an array, an encoding of `tokenizers` or transformers, or printed text."""
    if hasattr(reply, "keys") and "input_ids" in reply:
        reply = reply["input_ids"]
    reply = getattr(reply, "ids", reply)
    if hasattr(reply, "tolist"):
        reply = reply.tolist()
    if isinstance(reply, list) and all(type(item) is int and abs(item) < 1 << 62 for item in reply):
        return reply
    try:
        return parse_ids(reply.decode(errors="replace") if isinstance(reply, bytes) else str(reply), from_program=True)
    except MergescopeError as error:
        raise NoAnswer("bad-reply", f"answered with something other than ids: {str(error).rstrip('.')}") from None

"""What the sandbox and its child process send each other, and how."""

import marshal
import re
from typing import IO, Any, Literal, NamedTuple

Message = dict[str, Any]

# The names under which a message may hold its reasoning, in the order in which transformers looks for it.
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
TEXT_KEYS = ("text", "thinking")  # Of a part of a message's content.

# The roles of the turns that a model writes. Gemma's templates also take "model".
ANSWER_ROLES = ("assistant", "model")
# The roles that some templates have beside the usual three.
OTHER_ROLES = ("developer", "tool", "ipython", "function", "observation", "model", "environment")

_GO_ACTION = re.compile(r"\{\{-?\s*(?:(?:(?:if|range|with)\s+(?:\$\w+, \$\w+ := )?)?\$?\.[A-Z]|end\s*-?\}\})")

FieldName = Literal["content", "reasoning", "tool_calls", "tools", "documents", "media"]
TextSpan = tuple[int, int, int, FieldName]  # Start, end, message, field.


class Request(NamedTuple):
    """Everything that a template is given, apart from the tokenizer's special tokens. It holds only JSON's types."""

    messages: list[Message]
    tools: list[Any] | None = None
    documents: list[Any] | None = None
    arguments: dict[str, Any] | None = None  # `chat_template_kwargs`.
    add_generation_prompt: bool = True
    continue_final_message: bool | str = False  # A string names the key to continue, in place of `content`.


class Rendered(NamedTuple):
    """What a template wrote for one request. Every `start` and `end` counts characters of `text`.

    The last three fields are filled only when a layout is asked for. A message's index is -1 for tools and documents.
    """

    text: str = ""
    error: str | None = None  # Why the template refused the request.
    spans: tuple[TextSpan, ...] = ()  # Of the request's own text.
    answers: tuple[tuple[int, int], ...] = ()  # (start, end) of what a model is trained to write.
    dropped: tuple[tuple[int, FieldName], ...] = ()  # (message, field) of what the template left out.


class TemplateFacts(NamedTuple):
    """What can be read from a template's source without running it."""

    variables: dict[str, list[Any]]  # Each variable that it reads, with the constants that it compares it to.
    words: list[str]  # Short strings that it compares anything to, or looks up: roles, keys and kinds of part.
    switches: list[str]  # Strings such as `</think>` and `/no_think`, which it may look for in a message's text.
    has_generation_tags: bool


def is_go_template(source: str) -> bool:
    """Whether a template has actions such as `{{ .Prompt }}`, as those in Ollama's Modelfiles do."""
    return bool(_GO_ACTION.search(source))


def send(stream: IO[bytes], value: Any) -> None:
    data = marshal.dumps(value)
    stream.write(len(data).to_bytes(8, "little") + data)
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """The next value that `send` wrote. Raises EOFError if the other process has gone."""
    size = int.from_bytes(stream.read(8), "little")
    return marshal.loads(stream.read(size))

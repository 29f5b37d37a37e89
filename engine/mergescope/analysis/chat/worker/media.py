"""Finds lost content that cannot be marked, such as an image or a number. The prompt is the same without it."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from mergescope.analysis.chat.worker.records import TEXT_KEYS, FieldName, Request
from mergescope.analysis.chat.worker.rendering import PAST_A_LIMIT

_MEDIA_KEYS = ("image", "image_url", "audio", "video")
_MOST_TRIED = 8  # Each takes another render, and a template treats such messages alike.


def is_media(part: Any) -> bool:
    """Whether a part of a message's content stands for something other than text."""
    if not isinstance(part, dict) or any(isinstance(part.get(key), str) for key in TEXT_KEYS):
        return False
    return part.get("type") != "text" if "type" in part else any(key in part for key in _MEDIA_KEYS)


def lost_content(render: Callable[[Request], str], request: Request, text: str) -> Iterator[tuple[int, FieldName]]:
    """The message and field of each such content that has no effect on `text`, the request's prompt."""
    for index, field, rest in islice(_without_each(request), _MOST_TRIED):
        messages = request.messages.copy()
        messages[index] = messages[index] | {"content": rest}
        try:
            is_lost = render(request._replace(messages=messages)) == text
        except PAST_A_LIMIT:
            raise
        except Exception:  # The template misses it, so it had an effect.
            continue
        if is_lost:
            yield index, field


def _without_each(request: Request) -> Iterator[tuple[int, FieldName, Any]]:
    """Each message with such content, and what is left of its content without that."""
    for index, message in enumerate(request.messages):
        content = message.get("content")
        if isinstance(content, int | float):
            yield index, "content", ""
        elif isinstance(content, list) and any(map(is_media, content)):
            yield index, "media", [part for part in content if not is_media(part)]

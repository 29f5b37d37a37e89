"""The three things that people most often turn on and off in a request: tools, thinking and the generation prompt."""

from typing import Any

from mergescope.analysis.chat.battery import EXAMPLE_TOOL
from mergescope.analysis.chat.template import ChatTemplate

_THINKING_VARIABLES = ("enable_thinking", "thinking")


def thinking_variable(template: ChatTemplate) -> str | None:
    """The argument by which this template turns thinking on and off, or None if it has no such switch."""
    return next((name for name in _THINKING_VARIABLES if name in template.facts.variables), None)


def with_tools(body: dict[str, Any], on: bool) -> dict[str, Any]:
    """The request without its tools or, if it has none and they are turned on, with an example."""
    if on:
        return body | {"tools": body.get("tools") or [EXAMPLE_TOOL]}
    return {key: value for key, value in body.items() if key != "tools" or not value}


def with_thinking(body: dict[str, Any], variable: str, on: bool) -> dict[str, Any]:
    arguments = body.get("chat_template_kwargs", {})
    return body | {"chat_template_kwargs": arguments | {variable: on}} if isinstance(arguments, dict) else body


def has_generation_prompt(body: dict[str, Any]) -> bool:
    return bool(body.get("add_generation_prompt", not body.get("continue_final_message")))


def with_generation_prompt(body: dict[str, Any], on: bool) -> dict[str, Any]:
    if on == has_generation_prompt(body):
        return body
    return body | {"add_generation_prompt": on, "continue_final_message": False}

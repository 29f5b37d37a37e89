"""A conversation as the model receives it: rendered by the file's template, then encoded.

The sandbox's child process imports this package, so the engine is imported only inside the functions.
"""

from typing import Any


def chat(*args: Any, **kwargs: Any) -> Any:
    from mergescope.analysis.chat.result import old_chat

    return old_chat(*args, **kwargs)


def token_variables(tokenizer: Any) -> dict[str, str]:
    from mergescope.analysis.chat.result import token_variables

    return token_variables(tokenizer)

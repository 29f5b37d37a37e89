"""A conversation as the model receives it: rendered by the file's template, then encoded.

The sandbox's child process imports this package, so the engine is imported only inside `chat`.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mergescope.analysis.chat.request import RequestLike
    from mergescope.analysis.chat.result import Chat
    from mergescope.analysis.chat.template import TemplateChoice
    from mergescope.analysis.inputs import Loadable

EXAMPLE = (
    {"role": "user", "content": "What is a token?"},
    {"role": "assistant", "content": "A piece of text with a number."},
    {"role": "user", "content": "Thanks!"},
)


def chat(
    source: "Loadable",
    request: "RequestLike" = EXAMPLE,
    *,
    add_generation_prompt: bool | None = None,
    add_special: bool | None = None,
    template: "TemplateChoice" = None,
    shape: bool = False,
) -> "Chat":
    """Render a request with a tokenizer's chat template, as transformers 5 does, and encode it.

    `source` is a tokenizer, or whatever `load` takes. `request` is a list of messages, or a dictionary with `messages`
    and any of `tools`, `documents`, `chat_template_kwargs`, `add_generation_prompt` and `continue_final_message`.

    `add_generation_prompt` overrides the request's. By default, the ids have the BOS and EOS that the model's runtime
    would add; `add_special` adds those that the file asks for even if the template wrote them too, or adds none.
    `template` is the name of one of the file's templates, a path, or Jinja. With `shape`, text is given as a list of
    parts if the template needs that.

    Returns a `Chat`, with the `text`, its `ids`, and a `mask` that is true where a model is trained to write the id.
    It also has `authors`, `cost`, `prefix` and `warnings`. Raises MergescopeError if the template refuses the request.
    """
    from mergescope.analysis.chat.result import render_chat
    from mergescope.analysis.inputs import opened

    return render_chat(opened(source), request, add_generation_prompt, add_special, template, shape)

"""A tokenizer's chat template, ready to render requests and to encode them as the model's runtime does."""

import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from mergescope.analysis.chat import sandbox
from mergescope.analysis.chat.request import RequestLike, as_body, read_request, with_parts
from mergescope.analysis.chat.worker.records import Rendered, Request, TemplateFacts
from mergescope.analysis.inputs import as_text
from mergescope.errors import MergescopeError
from mergescope.formats.stored import stored_gguf, stored_json
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed

_STANDARD_ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
_PROBE_TEXT = "Is this text kept"


class ChatTemplate:
    """One template's source, with the tokenizer that gives it its special tokens."""

    def __init__(self, tokenizer: Tokenizer, source: str) -> None:
        self.tokenizer = tokenizer
        self.source = source
        self.variables = token_variables(tokenizer)

    @cached_property
    def facts(self) -> TemplateFacts:
        return sandbox.inspect(self.source)

    @cached_property
    def needs_parts(self) -> bool:
        """Whether a message's text reaches the prompt only when it is given as a list of parts."""
        probe = Request([{"role": "user", "content": _PROBE_TEXT}])
        as_string, as_parts = self.render([probe, with_parts(probe)])
        return _PROBE_TEXT not in as_string.text and _PROBE_TEXT in as_parts.text

    def shaped(self, request: Request) -> Request:
        """A request whose turns were typed as plain text, in the shape that this template needs."""
        return with_parts(request) if self.needs_parts else request

    def render(self, requests: Sequence[Request], *, now: float | None = None) -> list[Rendered]:
        """One result for each request. `now` is the time, for templates that write the date."""
        settings = {"variables": self.variables, "now": time.time() if now is None else now}
        return sandbox.run(self.source, requests, settings)


def template_source(tokenizer: Tokenizer, name: str | None = None, has_tools: bool = False) -> str:
    """The template of this name. Without a name, transformers' choice: `tool_use` if there are tools, or `default`."""
    templates = tokenizer.spec.about.chat_templates
    if not templates:
        raise MergescopeError(
            f"{tokenizer.name} has no chat template. Base models have none; for a tokenizer.json, "
            "load tokenizer_config.json or chat_template.jinja with it."
        )
    if name is None:
        name = "tool_use" if has_tools and "tool_use" in templates else "default"
    if name not in templates:
        raise MergescopeError(f"{tokenizer.name} has no template called {name!r}. It has {listed(templates, 20)}.")
    return templates[name]


def render_requests(
    tokenizer: Tokenizer,
    requests: Iterable[RequestLike],
    *,
    template: str | None = None,
    shape: bool = True,
    now: float | None = None,
) -> list[Rendered]:
    """Render each request with the tokenizer's template, and return its `.text`, or the `.error` that refused it.

    `template` names one of the file's templates. With `shape`, text is given as a list of parts if the template needs
    that. Raises BrokenTemplateError if the template is invalid or passes a limit.
    """
    by_source: dict[str, dict[int, Request]] = {}
    for place, request in enumerate(requests):
        body = as_body(request)
        source = template_source(tokenizer, template, "tools" in body)
        by_source.setdefault(source, {})[place] = read_request(body)
    results: dict[int, Rendered] = {}
    for source, batch in by_source.items():
        chosen = ChatTemplate(tokenizer, source)
        shaped = [chosen.shaped(request) if shape else request for request in batch.values()]
        results.update(zip(batch, chosen.render(shaped, now=now), strict=True))
    return [results[place] for place in sorted(results)]


def runtime_ends(tokenizer: Tokenizer, text: str) -> tuple[bool, bool]:
    """Whether the model's runtime adds BOS, and whether it adds EOS, to a rendered conversation.

    transformers adds neither. llama.cpp adds what the file asks for, unless the template has written it already.
    """
    spec = tokenizer.spec
    if stored_gguf(spec) is None:
        return False, False
    before = [tokenizer.id_to_token(token_id) for token_id in spec.wrap.before]
    after = [tokenizer.id_to_token(token_id) for token_id in spec.wrap.after]
    return not text.startswith("".join(before)), not text.endswith("".join(after))


def prompt_ids(tokenizer: Tokenizer, text: str) -> list[int]:
    """The ids that the model's runtime gives it for a rendered conversation."""
    bos, eos = runtime_ends(tokenizer, text)
    return tokenizer.encode(text, False, bos=bos, eos=eos).tolist()


def token_variables(tokenizer: Tokenizer) -> dict[str, str]:
    """The special tokens that a template can name: `{"bos_token": "<s>", "image_token": "<image>", ...}`."""
    spec = tokenizer.spec
    variables: dict[str, Any] = {}
    if stored_gguf(spec) is not None:
        variables = {"bos_token": "", "eos_token": ""}  # llama.cpp always defines these two.
    for role in _STANDARD_ROLES:
        if 0 <= spec.roles.get(role, -1) < len(spec.vocabulary):
            variables[f"{role}_token"] = as_text(spec.vocabulary.spellings[spec.roles[role]])
    stored = stored_json(spec)
    configs = [stored.tokenizer_config]
    if "added_tokens_decoder" not in stored.tokenizer_config:  # Only then does transformers read the older file.
        configs.append(stored.special_tokens_map)
    for config in configs:
        variables |= {key: value for key, value in config.items() if key.endswith("_token")}
        for key in ("extra_special_tokens", "model_specific_special_tokens"):
            if isinstance(config.get(key), dict):
                variables |= config[key]
    # A token is given by its text, or by an object with its text. Null takes it away, and `add_bos_token` is no token.
    texts = {key: value.get("content") if isinstance(value, dict) else value for key, value in variables.items()}
    return {key: text for key, text in texts.items() if isinstance(text, str)}

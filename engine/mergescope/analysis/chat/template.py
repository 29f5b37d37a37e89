"""A tokenizer's chat template, ready to render requests and to encode them as the model's runtime does."""

import json
import os
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeAlias
from weakref import ref

from mergescope import limits
from mergescope.analysis.chat import sandbox
from mergescope.analysis.chat.request import RequestLike, as_body, read_request, with_parts
from mergescope.analysis.chat.worker.records import Rendered, Request, TemplateFacts
from mergescope.analysis.inputs import as_text
from mergescope.errors import MergescopeError
from mergescope.formats.huggingface.side_configs import ROLES
from mergescope.formats.stored import stored_gguf, stored_json
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed

TemplateChoice: TypeAlias = str | os.PathLike[str] | None

_PROBE_TEXT = "Is this text kept"


class JinjaSource(str):
    """A template's own text, which is never taken for a name or a path."""


class ChatTemplate:
    """One template's source, with the special tokens that a tokenizer gives it."""

    def __init__(self, tokenizer: Tokenizer, source: str) -> None:
        self.source = str(source)
        self.variables = token_variables(tokenizer)
        self.stop_ids = stop_ids(tokenizer)
        self._added_tokens = tokenizer.spec.special.tokens

    @cached_property
    def facts(self) -> TemplateFacts:
        return sandbox.inspect(self.source)

    @cached_property
    def needs_parts(self) -> bool:
        """Whether a message's text reaches the prompt only when it is given as a list of parts."""
        probe = Request([{"role": "user", "content": _PROBE_TEXT}])
        as_string, as_parts = self.render([probe, with_parts(probe)])
        return _PROBE_TEXT not in as_string.text and _PROBE_TEXT in as_parts.text

    @cached_property
    def _markers(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The texts of the added tokens that the template can write, and those of the stop tokens."""
        added = {token.id: as_text(token.text) for token in self._added_tokens if token.text.strip()}
        named = set(self.variables.values())
        written = tuple(text for text in added.values() if text in named or text in self.source)
        return written, tuple(added[token_id] for token_id in sorted(self.stop_ids) if token_id in added)

    @property
    def stop_texts(self) -> tuple[str, ...]:
        return self._markers[1]

    def shaped(self, request: Request) -> Request:
        """A request whose turns were typed as plain text, in the shape that this template needs."""
        return with_parts(request) if self.needs_parts else request

    def render(self, requests: Sequence[Request], *, layout: bool = False, now: float | None = None) -> list[Rendered]:
        """One result for each request. With `layout`, it says whose each part is, and which parts are trained.

        `now` is the time, for templates that write the date.
        """
        settings = {
            "variables": self.variables,
            "markers": self._markers if layout else None,
            "now": time.time() if now is None else now,
        }
        return sandbox.run(self.source, requests, settings)


def template_for(tokenizer: Tokenizer, choice: TemplateChoice = None, has_tools: bool = False) -> ChatTemplate:
    """The template that `template_source` chooses. The last few are remembered, with what is known about them."""
    return _remembered_template(ref(tokenizer), template_source(tokenizer, choice, has_tools))


@lru_cache(16)
def _remembered_template(weak_tokenizer: Callable[[], Any], source: str) -> ChatTemplate:
    """The key is a weak reference, so that the cache keeps no tokenizer in memory."""
    return ChatTemplate(weak_tokenizer(), source)


def template_source(tokenizer: Tokenizer, name: TemplateChoice = None, has_tools: bool = False) -> str:
    """The source of a template that is given by its name in the tokenizer's files, by a path, or as Jinja.

    Without a name, the choice is transformers': `tool_use` if there are tools and such a template, or else `default`.
    """
    templates = tokenizer.spec.about.chat_templates
    if isinstance(name, JinjaSource):
        return name
    if isinstance(name, os.PathLike):
        return _read_template_file(Path(name))
    if name is not None and name not in templates:
        if "{{" in name or "{%" in name:
            return name
        if os.path.exists(name) or Path(name).suffix:
            return _read_template_file(Path(name))
    if not templates:
        raise no_template_error(tokenizer)
    if name is None:
        name = "tool_use" if has_tools and "tool_use" in templates else "default"
    if name not in templates:
        raise MergescopeError(f"{tokenizer.name} has no template called {name!r}. It has {listed(templates, 20)}.")
    return templates[name]


def no_template_error(tokenizer: Tokenizer) -> MergescopeError:
    if tokenizer.spec.about.runtime == "ollama":
        return MergescopeError(
            f"The GGUF of {tokenizer.name} has no chat template, and Ollama's own cannot be run here. Give one in "
            "Jinja, as with `--template`. `mergescope check` looks at Ollama's."
        )
    return MergescopeError(
        f"{tokenizer.name} has no chat template. Base models have none; for a tokenizer.json, "
        "load tokenizer_config.json or chat_template.jinja with it. Or give a template, as with `--template`."
    )


def _read_template_file(path: Path) -> str:
    """A template that is a file of its own, or the `chat_template` of a JSON file such as tokenizer_config.json."""
    try:
        if path.stat().st_size > 4 * limits.MAX_TEMPLATE_CHARS:
            raise MergescopeError(f"{path} is too large for a template, of {limits.MAX_TEMPLATE_CHARS:,} characters.")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise MergescopeError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise MergescopeError(f"{path} is not UTF-8 text. A chat template is a Jinja file.") from None
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return text
    template = document.get("chat_template") if isinstance(document, dict) else None
    if not isinstance(template, str):
        raise MergescopeError(f"{path} is JSON without a single `chat_template`. Give the Jinja file itself.")
    return template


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
    batches: dict[ChatTemplate, dict[int, Request]] = {}
    for place, request in enumerate(requests):
        body = as_body(request)
        batches.setdefault(template_for(tokenizer, template, "tools" in body), {})[place] = read_request(body)
    results: dict[int, Rendered] = {}
    for chosen, batch in batches.items():
        shaped = [chosen.shaped(request) if shape else request for request in batch.values()]
        results.update(zip(batch, chosen.render(shaped, now=now), strict=True))
    return [results[place] for place in sorted(results)]


def runtime_ends(tokenizer: Tokenizer, text: str) -> tuple[bool, bool]:
    """Whether the model's runtime adds BOS, and whether it adds EOS, to a rendered conversation."""
    before, after = added_ends(tokenizer, text)
    return bool(before), bool(after)


def added_ends(
    tokenizer: Tokenizer, text: str, add_special: bool | None = None
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The ids that are put before and after a rendered conversation. `add_special` overrides the runtime's habit.

    transformers adds none. llama.cpp adds what the file asks for, unless the template has written it already.
    """
    spec = tokenizer.spec
    if add_special:
        return spec.wrap.before, spec.wrap.after
    if add_special is not None or stored_gguf(spec) is None:
        return (), ()
    spellings = spec.vocabulary.spellings
    before = tuple(token for token in spec.wrap.before if not text.startswith(as_text(spellings[token])))
    after = tuple(token for token in spec.wrap.after if not text.endswith(as_text(spellings[token])))
    return before, after


def prompt_ids(tokenizer: Tokenizer, text: str, add_special: bool | None = None, *, closed: bool = True) -> list[int]:
    """The ids that the model's runtime gives it for a rendered conversation. Unless `closed`, no EOS is added."""
    before, after = added_ends(tokenizer, text, add_special)
    return [*before, *tokenizer.encode(text, add_special=False).tolist(), *(after if closed else ())]


def control_ids(tokenizer: Tokenizer) -> frozenset[int]:
    """The tokens that only a template should write. `<think>` is often an added token, but not one of these."""
    return frozenset(token.id for token in tokenizer.spec.special.tokens if token.special and token.text.strip())


def stop_ids(tokenizer: Tokenizer) -> frozenset[int]:
    """The ids at which any of the tokenizer's files, or llama.cpp, says that generation stops."""
    spec = tokenizer.spec
    gguf = stored_gguf(spec)
    ids = [*spec.about.stop_ids, spec.roles.get("eos", -1), *(gguf.end_of_generation if gguf else ())]
    return frozenset(token_id for token_id in ids if 0 <= token_id < len(spec.vocabulary))


def token_variables(tokenizer: Tokenizer) -> dict[str, str]:
    """The special tokens that a template can name: `{"bos_token": "<s>", "image_token": "<image>", ...}`."""
    spec = tokenizer.spec
    is_gguf = stored_gguf(spec) is not None
    # llama.cpp always defines these two, and never another.
    variables: dict[str, Any] = {"bos_token": "", "eos_token": ""} if is_gguf else {}
    for role in ("bos", "eos") if is_gguf else ROLES:
        if 0 <= spec.roles.get(role, -1) < len(spec.vocabulary):
            variables[f"{role}_token"] = as_text(spec.vocabulary.spellings[spec.roles[role]])
    stored = stored_json(spec)
    configs = [stored.tokenizer_config]
    if stored.reads_older_configs:
        configs.append(stored.special_tokens_map)
    for config in configs:
        variables |= {key: value for key, value in config.items() if key.endswith("_token")}
        for key in ("extra_special_tokens", "model_specific_special_tokens"):
            if isinstance(config.get(key), dict):
                variables |= config[key]
    # A token is given by its text, or by an object with its text. Null takes it away, and `add_bos_token` is no token.
    texts = {key: value.get("content") if isinstance(value, dict) else value for key, value in variables.items()}
    return {key: text for key, text in texts.items() if isinstance(text, str)}

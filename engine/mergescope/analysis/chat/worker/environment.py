"""Jinja, set up as transformers 5 sets it up for chat templates."""

import json
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

# The variables that are written where a `{% generation %}` block opens and closes. They are undefined, and so write
# nothing, except in the render that finds the loss mask.
GENERATION_OPENS = "mergescope_generation_opens"
GENERATION_CLOSES = "mergescope_generation_closes"

_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_ATTRIBUTES = frozenset({"first", "last", "index", "index0", "length", "previtem", "nextitem"})
_SAFE_METHODS: dict[type, frozenset[str]] = {
    str: frozenset({"startswith", "endswith", "split", "strip", "lstrip", "rstrip", "replace", "lower"}),
    dict: frozenset({"get", "items", "keys", "values"}),
}
_BUILTIN_METHOD = type("".strip)


class ChatEnvironment(ImmutableSandboxedEnvironment):
    """Jinja's sandbox, with shortcuts for the look-ups that templates make most, all of which it would allow.

    Its general checks take most of the time of a render. Anything that has no shortcut still goes through them.
    """

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols])
        self.filters["tojson"] = _to_json
        self.globals["raise_exception"] = _raise_exception
        self.globals["dict"] = _DictMaker()
        self.globals["namespace"] = _PublicNamespace

    def getattr(self, obj: Any, attribute: str) -> Any:
        kind = type(obj)
        if kind is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if kind is _PublicNamespace and not attribute.startswith("_") and hasattr(obj, attribute):
            return getattr(obj, attribute)
        if kind is LoopContext and attribute in _LOOP_ATTRIBUTES:
            return getattr(obj, attribute)
        if attribute in _SAFE_METHODS.get(kind, ()):
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        kind = type(function)
        if kind is Macro or (kind is _BUILTIN_METHOD and type(function.__self__) in _SAFE_METHODS):
            # Jinja passes these two to every call, for the few functions that take a context.
            kwargs.pop("_loop_vars", None)
            kwargs.pop("_block_vars", None)
            return function(context.eval_ctx, *args, **kwargs) if kind is Macro else function(*args, **kwargs)
        return super().call(context, function, *args, **kwargs)


class _GenerationTag(Extension):
    """`{% generation %}` encloses what a model is trained to write."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        opening = nodes.Output([nodes.Name(GENERATION_OPENS, "load")])
        closing = nodes.Output([nodes.Name(GENERATION_CLOSES, "load")])
        return nodes.Scope([opening, *body, closing]).set_lineno(line)


class _DictMaker:
    """Stands in for `dict`, whose own methods would let a template change what it was given."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[Any, Any]:
        return dict(*args, **kwargs)

    def fromkeys(self, *args: Any) -> dict[Any, Any]:
        return dict.fromkeys(*args)


class _PublicNamespace(Namespace):
    """A namespace that refuses names such as `__html__`, to which Python and Jinja give a meaning."""

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        values = dict(*args, **kwargs)
        for name in values:
            _refuse_private(name)
        Namespace.__init__(self, values)

    def __setitem__(self, name: str, value: Any) -> None:
        _refuse_private(name)
        Namespace.__setitem__(self, name, value)


def _refuse_private(name: Any) -> None:
    if isinstance(name, str) and name.startswith("_"):
        raise SecurityError(f"a name in a namespace may not start with an underscore, as {name!r} does")


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: int | None = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """Replaces Jinja's own `tojson`, which escapes for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)

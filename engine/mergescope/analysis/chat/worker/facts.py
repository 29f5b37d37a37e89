"""Reads a template's syntax tree for the inputs that it responds to."""

import re
from collections.abc import Iterator
from typing import Any

from jinja2 import meta, nodes

from mergescope.analysis.chat.worker.environment import GENERATION_CLOSES, GENERATION_OPENS
from mergescope.analysis.chat.worker.records import TemplateFacts

_WORD = re.compile(r"[A-Za-z][\w-]{0,30}")
_SWITCH = re.compile(r"[^\w\s\"',:.{}()]+[A-Za-z][^\s]{1,38}")
_MOST = 200  # Of each kind of fact. Real templates have a few dozen.


def facts_of(tree: nodes.Template) -> TemplateFacts:
    names = meta.find_undeclared_variables(tree)
    variables: dict[str, list[Any]] = {name: [] for name in sorted(names - {GENERATION_OPENS, GENERATION_CLOSES})}
    words: list[Any] = []
    for comparison in tree.find_all(nodes.Compare):
        constants = _constants(comparison)
        words += constants
        for name in comparison.find_all(nodes.Name):
            if name.name in variables:
                variables[name.name] = list(dict.fromkeys([*variables[name.name], *constants]))[:_MOST]
    words += _keys_looked_up(tree)
    strings = [value.strip() for value in _constants(tree) if isinstance(value, str)]
    return TemplateFacts(
        variables,
        list(dict.fromkeys(word for word in words if isinstance(word, str) and _WORD.fullmatch(word)))[:_MOST],
        list(dict.fromkeys(filter(_SWITCH.fullmatch, strings)))[:_MOST],
        GENERATION_OPENS in names,
    )


def _constants(node: nodes.Node) -> list[Any]:
    """The strings, numbers and booleans under a node. Jinja may have folded a list of them into one constant."""
    values: list[Any] = []
    for constant in node.find_all(nodes.Const):
        values += constant.value if isinstance(constant.value, list | tuple | dict) else [constant.value]
    return [value for value in values if isinstance(value, str | int | float | None)]


def _keys_looked_up(tree: nodes.Template) -> Iterator[Any]:
    """The `key` of each `x.key`, `x['key']` and `x.get('key')`."""
    for node in tree.find_all((nodes.Getattr, nodes.Getitem, nodes.Call)):
        match node:
            case nodes.Getattr(attr=key) | nodes.Getitem(arg=nodes.Const(value=key)):
                yield key
            case nodes.Call(node=nodes.Getattr(attr="get"), args=[nodes.Const(value=key), *_]):
                yield key

"""Renders a chat template as transformers does, in a process of its own: one JSON request in, one JSON answer out.

It runs as a script, so it imports nothing of mergescope and starts quickly.
"""

import faulthandler
import json
import sys
from contextlib import suppress
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, TemplateSyntaxError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment


class Generation(Extension):
    """`{% generation %}` marks the assistant's text for training, and changes nothing in the output."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, indent: int | None = None, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)


def _compiled(source: str) -> Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, loopcontrols]
    )
    environment.filters["tojson"] = _to_json  # Jinja's own escapes for HTML.
    now = datetime.now()
    return environment.from_string(source, {"raise_exception": _raise, "strftime_now": lambda form: now.strftime(form)})


def _rendered(template: Template, variables: dict[str, Any], most: int) -> dict[str, str]:
    parts, length = [], 0
    try:
        for part in template.generate(variables):
            parts.append(part)
            if (length := length + len(part)) > most:
                raise OverflowError(f"it wrote more than {most:,} characters")
    except (MemoryError, OverflowError, RecursionError):
        raise
    except Exception as error:  # A template can raise anything, and may do so for one conversation only.
        return {"error": str(error)[:500]}
    return {"text": "".join(parts)}


def main() -> None:
    request = json.load(sys.stdin.buffer)
    faulthandler.dump_traceback_later(request["seconds"], exit=True)  # Even if the parent is gone.
    with suppress(ImportError, ValueError, OSError):  # Not every system has this limit, so the parent watches too.
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (request["bytes"], request["bytes"]))
    answer: dict[str, Any]
    try:
        template = _compiled(request["template"])
        answer = {"results": [_rendered(template, each, request["characters"]) for each in request["variables"]]}
    except TemplateSyntaxError as error:
        answer = {"error": f"line {error.lineno} is not valid Jinja ({str(error.message)[:200]})"}
    except MemoryError:
        answer = {"error": f"it needed more than {request['bytes'] >> 20} MB of memory"}
    except Exception as error:
        answer = {"error": str(error)[:200]}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()

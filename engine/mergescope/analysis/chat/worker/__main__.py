"""The child process: compiles one template, then renders batches of requests until its input is closed."""

import faulthandler
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from jinja2 import TemplateSyntaxError

from mergescope.analysis.chat.worker.records import Rendered, Request, receive, send
from mergescope.analysis.chat.worker.rendering import CompiledTemplate


def main() -> None:
    """Each answer is a pair: the result, and None; or None, and why the template cannot go on."""
    template = None
    while True:
        job = receive(sys.stdin.buffer)
        answer: tuple[Any, str | None]
        try:
            with _time_limit(job["seconds"]):
                if template is None:
                    _limit_memory(job["bytes"])
                    template = CompiledTemplate(job["source"], job["characters"])
                    answer = (tuple(template.facts), None)
                else:
                    answer = (_render_batch(template, job), None)
        except TemplateSyntaxError as error:
            answer = (None, f"line {error.lineno} is not valid Jinja ({str(error.message)[:200]})")
        except MemoryError:
            answer = (None, f"it needed more than {job['bytes'] >> 20} MB of memory")
        except Exception as error:
            answer = (None, str(error)[:200])
        send(sys.stdout.buffer, answer)


def _render_batch(template: CompiledTemplate, job: dict[str, Any]) -> list[tuple[Any, ...]]:
    """The results of the first requests. It stops early once it has written much, so that an answer stays small."""
    now = datetime.fromtimestamp(job["now"])
    variables = {"strftime_now": lambda format: now.strftime(format), **job["variables"]}
    results = []
    length = 0
    for fields in job["requests"]:
        try:
            rendered = Rendered(template.render(Request(*fields), variables))
        except (MemoryError, OverflowError, RecursionError):
            raise
        except Exception as error:  # A template can raise anything, and may do so for one request only.
            rendered = Rendered(error=str(error)[:500] or type(error).__name__)
        results.append(tuple(rendered))
        length += len(rendered.text)
        if length > job["characters"]:
            break
    return results


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Ends the process when the time is up, even inside one long operation, and even if the parent has gone."""
    faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def _limit_memory(most_bytes: int) -> None:
    with suppress(ImportError, ValueError, OSError):  # Where there is no such limit, the parent watches.
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))


if __name__ == "__main__":
    with suppress(EOFError):
        main()

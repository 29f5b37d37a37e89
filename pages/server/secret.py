"""The secret that tells the person who started a private server from other users of the same computer.

It comes once in the address, as `?token=`, and is a cookie from then on.
"""

import os
import secrets
from collections.abc import Mapping

from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response

from mergescope.launch import SECRET_PARAMETER, SECRET_VARIABLE, new_secret

# Taken out of the environment, so that no program that a page starts inherits it.
SECRET = os.environ.pop(SECRET_VARIABLE, "") or new_secret()

_COOKIE_PREFIX = "mergescope-"
_COOKIE_SECONDS = 30 * 24 * 3600


def is_in(cookies: Mapping[str, str]) -> bool:
    return any(name.startswith(_COOKIE_PREFIX) and _is_secret(value) for name, value in cookies.items())


def exchange_for_cookie(request: HTTPConnection) -> Response | None:
    """A redirect to the same address without its token, or None if it has none. The right token sets the cookie."""
    token = request.query_params.get(SECRET_PARAMETER)
    if token is None:
        return None
    # Relative, so that it leads to this page whatever the tunnel's port, and never to another site.
    page = request.url.path.rpartition("/")[2]
    query = request.url.remove_query_params(SECRET_PARAMETER).query
    response = RedirectResponse(f"./{page}?{query}".removesuffix("?"), 303, {"Cache-Control": "no-store"})
    if _is_secret(token):
        # Browsers share cookies between ports, so each server needs a name of its own.
        name = f"{_COOKIE_PREFIX}{request.url.port or 80}"
        response.set_cookie(name, SECRET, max_age=_COOKIE_SECONDS, httponly=True, samesite="lax")
    return response


def _is_secret(text: str) -> bool:
    return secrets.compare_digest(text.encode("utf-8", "replace"), SECRET.encode("utf-8", "replace"))

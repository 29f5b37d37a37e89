"""Mounts the JavaScript modules that lie beside the pages' Python as Streamlit components."""

import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import orjson
import streamlit as st
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_TYPES = {".js": "text/javascript", ".css": "text/css"}
_PAGES = Path(__file__).parents[1]
_FILES = {
    path.relative_to(_PAGES).as_posix(): path.read_bytes()
    for path in sorted(_PAGES.rglob("*"))
    if path.suffix in _TYPES
}
# No two modules have the same file name, so a component is mounted by that name alone.
_PATHS = {Path(path).name: path for path in _FILES}
# The address changes with the contents, so a browser may keep the files for good.
_FOLDER = f"web-{zlib.crc32(b''.join(_FILES.values())):08x}"

# Streamlit resends a component's code with every rerun, so this is only a stub that imports the rest.
_STUB = f"""export default async function (component) {{
    return (await import(new URL("{_FOLDER}/{_PATHS["mount.js"]}", document.baseURI))).default(component);
}}"""


async def _serve(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _FILES:
        return Response(status_code=404)
    return Response(_FILES[name], media_type=_TYPES[Path(name).suffix], headers={"Cache-Control": "max-age=31536000"})


ROUTE = Route(f"/{{base:path}}{_FOLDER}/{{name:path}}", _serve)
_component = st.components.v2.component("mergescope", js=_STUB)


def mount(name: str, data: Any, *, key: str, **handlers: Callable[[Any], None]) -> None:
    """Draw `data` with `name`.js. When that calls `send("pick", value)`, `on_pick(value)` runs, then a rerun."""
    key = key.replace("__", "_-")  # Streamlit keeps the double underscore for itself.
    callbacks: dict[str, Any] = {
        f"{handler}_change": partial(_deliver, key, handler.removeprefix("on_"), function)
        for handler, function in handlers.items()
    }
    sheets = [_PATHS[sheet] for sheet in dict.fromkeys(["base.css", "tokens.css", f"{name}.css"]) if sheet in _PATHS]
    message = {"name": name, "key": key, "script": _PATHS[f"{name}.js"], "sheets": sheets, "data": data}
    # As bytes, which Streamlit passes on without serializing them twice more.
    _component(key=key, data=orjson.dumps(message, option=orjson.OPT_SERIALIZE_NUMPY), **callbacks)


def _deliver(key: str, event: str, handler: Callable[[Any], None]) -> None:
    # A late event may come from a component that the last run no longer drew.
    value = st.session_state.get(key, {}).get(event)
    if value is not None:
        handler(value)


def style_page() -> None:
    """The styles for what lies outside any component."""
    st.html(f"<style>{_FILES[_PATHS['page.css']].decode()}</style>")

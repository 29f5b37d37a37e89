"""A place to drop whole files, such as a corpus. Unlike `st.file_uploader`, it keeps them for the visitor."""

import io
import secrets
from functools import partial

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from mergescope import MergescopeError, display
from pages.components import component
from pages.state import quotas, session, visitors
from pages.state.visitors import UploadedFile


class Upload(io.BytesIO):
    """An uploaded file, open at its start. Two are equal if they are the same upload, so it can be a result's input."""

    def __init__(self, file: UploadedFile) -> None:
        super().__init__(file.data)
        self.name = file.name
        self.size = len(file.data)
        self.file_id = file.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Upload) and other.file_id == self.file_id

    def __hash__(self) -> int:
        return hash(self.file_id)


def files(label: str, *, key: str, multiple: bool = True) -> list[Upload]:
    """Draw the drop zone and its list of files, and return them. Without `multiple`, a new file replaces the last."""
    visitor = session.visitor()
    held = visitor.uploads.setdefault(key, [])
    if not multiple:
        del held[:-1]
    data = {
        "label": label,
        "multiple": multiple,
        "visitor": visitor.id,
        "place": key,
        "limit": quotas.max_upload_bytes(visitor),
        "files": [{"id": file.id, "name": display.safe(file.name), "size": len(file.data)} for file in held],
    }
    component.mount("uploads", data, key=f"uploads-{key}", on_done=lambda _: None, on_remove=partial(_remove, held))
    return [Upload(file) for file in held]


def _remove(held: list[UploadedFile], file_id: str) -> None:
    held[:] = [file for file in held if file.id != file_id]


async def _receive(request: Request) -> Response:
    visitor = visitors.find(request.headers.get("x-visitor", ""))
    held = visitor.uploads.get(request.query_params.get("place", "")) if visitor else None
    if visitor is None or held is None:
        return PlainTextResponse("The server no longer knows this page. Reload it.", 404)
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or "transfer-encoding" in request.headers:
        return PlainTextResponse("An upload must state its length.", 411)
    try:
        with quotas.room_for_upload(visitor, int(length)):
            name = request.query_params.get("name", "upload")[:255]
            held.append(UploadedFile(secrets.token_hex(8), name, await request.body()))
    except MergescopeError as error:
        return PlainTextResponse(str(error), 413)
    except ClientDisconnect:
        return Response(status_code=400)
    return Response(status_code=204)


ROUTE = Route("/{base:path}upload", _receive, methods=["POST"])

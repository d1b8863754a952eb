"""The HTTP server, with the headers and checks that keep other websites away from it."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, PlainTextResponse

from truthset._viewer import guards, pages, user_sql
from truthset._viewer.drawing.renderer import FULL, THUMBNAIL
from truthset._viewer.media import MediaNotFoundError, find_subjects
from truthset._viewer.rendering import EMPTY_STYLE, STATIC, render, static
from truthset._viewer.selection import Selection
from truthset._viewer.state import ViewerState
from truthset.analysis._metrics import run_results
from truthset_schemas.errors import InputError, NotFoundError, TruthsetError

_FIRST_PORT, _PORTS_TRIED = 8765, 20
_SLOW_PANELS = ("intervals", "plots", "errors", "slices", "verdict")
_CACHE_HEADERS = {"Cache-Control": "private, max-age=300"}
HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {EMPTY_STYLE}; "
        "img-src 'self' data: blob:; media-src 'self'; connect-src 'self'; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


def create_app(library: ViewerState) -> FastAPI:
    """Create the FastAPI app."""

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        library.close()

    app = FastAPI(openapi_url=None, lifespan=lifespan, default_response_class=HTMLResponse)

    @app.middleware("http")
    async def check_request(request: Request, call_next: Callable[[Request], Any]) -> Response:
        reason = guards.rejection_reason(request.headers)
        response = PlainTextResponse(reason, 403) if reason else await call_next(request)
        response.headers.update(guards.HEADERS)
        return response

    @app.exception_handler(TruthsetError)
    def error_page(request: Request, error: TruthsetError) -> Response:
        status = 404 if isinstance(error, NotFoundError | MediaNotFoundError) else 400
        return HTMLResponse(render("problem.html", text=str(error)), status)

    @app.exception_handler(404)
    @app.exception_handler(RequestValidationError)
    def not_found(request: Request, error: Exception) -> Response:
        return error_page(request, NotFoundError("there is no such page"))

    @app.get("/")
    def index() -> str:
        return pages.index(library)

    @app.get("/static/{name}")
    def file(name: str) -> Response:
        if name not in STATIC:
            raise NotFoundError("there is no such file")
        kind = "text/css" if name.endswith(".css") else "text/javascript"
        return Response(static(name), media_type=kind, headers=_CACHE_HEADERS)

    @app.get("/evaluations/{reference}")
    def evaluation(reference: str, request: Request) -> str:
        return pages.evaluation(
            library, library.open(reference), Selection.from_query(request.query_params)
        )

    @app.get("/evaluations/{reference}/panels/{name}")
    def panel(reference: str, name: str, request: Request) -> str:
        selection = Selection.from_query(request.query_params)
        if name not in _SLOW_PANELS or (name == "verdict") != (selection.baseline is not None):
            raise NotFoundError("there is no such panel")
        return str(
            library.open(reference).slow_panel(name, dataclasses.replace(selection, page=None))
        )

    @app.get("/evaluations/{reference}/samples/{row}")
    def sample(reference: str, row: int, request: Request) -> str:
        return pages.sample(
            library, library.open(reference), row, Selection.from_query(request.query_params)
        )

    @app.get("/evaluations/{reference}/samples/{row}/media/{number}/{form}")
    def media(reference: str, row: int, number: int, form: str) -> Response:
        """The URL has the index of a subject in a sample, and never a file path."""
        opened = library.open(reference)
        samples = run_results(opened.evaluation).batch.samples
        subjects = list(find_subjects(samples[row])) if 0 <= row < len(samples) else []
        if not 0 <= number < len(subjects) or (subject := subjects[number]).locator is None:
            raise NotFoundError("there is no such picture or recording")
        if form == "audio" and subject.is_audio:
            return Response(subject.audio(library.roots).wav(), media_type="audio/wav")
        if form not in ("small", "full"):
            raise NotFoundError("the media formats are small, full and audio")
        renderer = opened.gallery.renderer(THUMBNAIL if form == "small" else FULL, None)
        return Response(renderer.jpeg(subject), media_type="image/jpeg", headers=_CACHE_HEADERS)

    @app.get("/sql")
    def sql(query: str | None = None) -> str:
        return pages.sql(library, query)

    @app.get("/sql.csv")
    def csv(query: str = "") -> Response:
        try:
            text = library.queries.run(user_sql.prepare_csv, library.store.path, query)
        except InputError as error:
            return HTMLResponse(pages.sql(library, query, str(error)), 400)
        headers = {"Content-Disposition": 'attachment; filename="truthset.csv"'}
        # Excel needs the byte order mark to read UTF-8.
        return Response(text.encode("utf-8-sig"), media_type="text/csv", headers=headers)

    return app


def bind_socket(port: int | None) -> socket.socket:
    """Return a loopback socket on `port`, or else on the first free port from 8765."""
    defaults = itertools.chain(range(_FIRST_PORT, _FIRST_PORT + _PORTS_TRIED), [0])
    for candidate in defaults if port is None else [port]:
        try:
            return socket.create_server(("127.0.0.1", candidate))
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
    raise InputError(f"port {candidate} cannot be used: {reason}. Pick another with --port")


def serve(library: ViewerState, listener: socket.socket) -> None:
    """Serve until interrupted."""
    config = uvicorn.Config(
        create_app(library), log_level="warning", server_header=False, timeout_graceful_shutdown=1
    )
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def rejection_reason(headers: Mapping[str, str]) -> str | None:
    """Return why a request is rejected, or None. Any port is accepted, for the sake of tunnels."""
    host = headers.get("host", "").lower()
    name, _, port = host.rpartition(":")
    if host not in _LOOPBACK and not (name in _LOOPBACK and port.isdecimal()):
        return "the viewer accepts only the host names 127.0.0.1 and localhost"
    if headers.get("origin", f"http://{host}").lower() != f"http://{host}":
        return "the viewer accepts requests only from its own pages"
    # Browsers send no Origin for images and frames. A link that the user follows is fine.
    is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if is_foreign and (headers.get("sec-fetch-dest"), headers.get("sec-fetch-user")) != (
        "document",
        "?1",
    ):
        return "the viewer accepts requests only from its own pages"
    return None

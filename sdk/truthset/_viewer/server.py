"""The viewer's URLs. All of them only read."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import socket
from collections.abc import AsyncIterator, Callable
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, PlainTextResponse

from truthset._viewer import guards, pages, user_sql
from truthset._viewer.drawing.staging import FULL, THUMBNAIL
from truthset._viewer.drawing.subjects import subjects_of
from truthset._viewer.library import Library
from truthset._viewer.media import AbsentError
from truthset._viewer.rendering import STATIC, render, static
from truthset._viewer.selection import Selection
from truthset.analysis._measuring import whole_of
from truthset_schemas.errors import InputError, NotFoundError, TruthsetError

_FIRST_PORT, _PORTS_TRIED = 8765, 20
_SLOW_PANELS = ("intervals", "plots", "errors", "slices", "verdict")
_KEPT_A_WHILE = {"Cache-Control": "private, max-age=300"}


def app_for(library: Library) -> FastAPI:
    """The web app."""

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        library.close()

    app = FastAPI(openapi_url=None, lifespan=lifespan, default_response_class=HTMLResponse)

    @app.middleware("http")
    async def guarded(request: Request, answer: Callable[[Request], Any]) -> Response:
        reason = guards.refusal(request.headers)
        response = PlainTextResponse(reason, 403) if reason else await answer(request)
        response.headers.update(guards.HEADERS)
        return response

    @app.exception_handler(TruthsetError)
    def explained(request: Request, error: TruthsetError) -> Response:
        status = 404 if isinstance(error, NotFoundError | AbsentError) else 400
        return HTMLResponse(render("problem.html", text=str(error)), status)

    @app.exception_handler(404)
    @app.exception_handler(RequestValidationError)
    def unknown(request: Request, error: Exception) -> Response:
        return explained(request, NotFoundError("there is no such page"))

    @app.get("/")
    def index() -> str:
        return pages.index(library)

    @app.get("/static/{name}")
    def file(name: str) -> Response:
        if name not in STATIC:
            raise NotFoundError("there is no such file")
        kind = "text/css" if name.endswith(".css") else "text/javascript"
        return Response(static(name), media_type=kind, headers=_KEPT_A_WHILE)

    @app.get("/evaluations/{reference}")
    def evaluation(reference: str, request: Request) -> str:
        return pages.evaluation(
            library, library.open(reference), Selection.of(request.query_params)
        )

    @app.get("/evaluations/{reference}/panels/{name}")
    def panel(reference: str, name: str, request: Request) -> str:
        selection = Selection.of(request.query_params)
        if name not in _SLOW_PANELS or (name == "verdict") != (selection.baseline is not None):
            raise NotFoundError("there is no such panel")
        return str(
            library.open(reference).slow_panel(name, dataclasses.replace(selection, page=None))
        )

    @app.get("/evaluations/{reference}/samples/{row}")
    def sample(reference: str, row: int, request: Request) -> str:
        return pages.sample(
            library, library.open(reference), row, Selection.of(request.query_params)
        )

    @app.get("/evaluations/{reference}/samples/{row}/media/{number}/{form}")
    def media(reference: str, row: int, number: int, form: str) -> Response:
        """A URL names a sample's subject, and never a path."""
        opened = library.open(reference)
        samples = whole_of(opened.evaluation).batch.samples
        subjects = list(subjects_of(samples[row])) if 0 <= row < len(samples) else []
        if not 0 <= number < len(subjects) or (subject := subjects[number]).locator is None:
            raise NotFoundError("there is no such picture or recording")
        if form == "audio" and subject.kind == "sound":
            return Response(subject.span(library.roots).wav(), media_type="audio/wav")
        if form not in ("small", "full"):
            raise NotFoundError("there is no such form of it")
        content = opened.gallery.stage(THUMBNAIL if form == "small" else FULL, None).content(
            subject
        )
        return Response(content, media_type="image/jpeg", headers=_KEPT_A_WHILE)

    @app.get("/sql")
    def sql(query: str | None = None) -> str:
        return pages.sql(library, query)

    @app.get("/sql.csv")
    def csv(query: str = "") -> Response:
        try:
            text = library.queries.run(user_sql.downloading, library.store.path, query)
        except InputError as error:
            return HTMLResponse(pages.sql(library, query, str(error)), 400)
        saving = {"Content-Disposition": 'attachment; filename="truthset.csv"'}
        # Excel needs the mark to read UTF-8.
        return Response(text.encode("utf-8-sig"), media_type="text/csv", headers=saving)

    return app


def listening(port: int | None) -> socket.socket:
    """A socket on loopback: at a port, or else at the first free one from 8765."""
    usual = itertools.chain(range(_FIRST_PORT, _FIRST_PORT + _PORTS_TRIED), [0])
    for one in usual if port is None else [port]:
        try:
            return socket.create_server(("127.0.0.1", one))
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
    raise InputError(f"port {one} cannot be used: {reason}. Pick another with --port")


def serve(library: Library, listener: socket.socket) -> None:
    """Answer until interrupted."""
    config = uvicorn.Config(
        app_for(library), log_level="warning", server_header=False, timeout_graceful_shutdown=1
    )
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])

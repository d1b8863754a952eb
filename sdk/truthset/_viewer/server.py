"""The HTTP server, with the headers and checks that keep other websites away from it."""

from __future__ import annotations

import contextlib
import itertools
import logging
import os
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, PlainTextResponse

from truthset._viewer.media import MediaNotFoundError
from truthset._viewer.rendering import EMPTY_STYLE, render
from truthset._viewer.routes import evaluation, files, front, sample, sql
from truthset._viewer.state import ViewerState
from truthset_schemas.errors import InputError, NotFoundError, TruthsetError

_FIRST_PORT, _PORTS_TRIED = 8765, 20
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


def _create_app(state: ViewerState) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        state.close()

    app = FastAPI(openapi_url=None, lifespan=lifespan)
    app.state.viewer = state

    @app.middleware("http")
    async def check_request(request: Request, call_next: Callable[[Request], Any]) -> Response:
        reason = _rejection_reason(request.headers)
        response = PlainTextResponse(reason, 403) if reason else await call_next(request)
        response.headers.update(HEADERS)
        return response

    @app.exception_handler(TruthsetError)
    def error_page(request: Request, error: TruthsetError) -> Response:
        status = 404 if isinstance(error, NotFoundError | MediaNotFoundError) else 400
        return HTMLResponse(render("problem.html", text=str(error)), status)

    @app.exception_handler(404)
    @app.exception_handler(RequestValidationError)
    def not_found(request: Request, error: Exception) -> Response:
        return error_page(request, NotFoundError("there is no such page"))

    for routes in (front, evaluation, sample, files, sql):
        app.include_router(routes.router)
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


def serve(state: ViewerState, listener: socket.socket) -> None:
    """Serve until interrupted."""
    config = uvicorn.Config(
        _create_app(state), log_level="warning", server_header=False, timeout_graceful_shutdown=1
    )
    server = uvicorn.Server(config)
    # A recording that is still being sent is cut off, which is no error.
    logging.getLogger("uvicorn.error").addFilter(lambda _: not server.should_exit)
    with contextlib.suppress(KeyboardInterrupt):
        server.run([listener])


def _rejection_reason(headers: Mapping[str, str]) -> str | None:
    """Return why a request is rejected, or None. Any port is accepted, for the sake of tunnels."""
    host = headers.get("host", "").lower()
    name, _, port = host.rpartition(":")
    if host not in _LOOPBACK and not (name in _LOOPBACK and port.isdecimal()):
        return "the viewer accepts only the host names 127.0.0.1 and localhost"
    if headers.get("origin", f"http://{host}").lower() != f"http://{host}":
        return "the viewer accepts requests only from its own pages"
    # Browsers send no Origin for images and frames. A link that the user follows is fine.
    is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    is_link = headers.get("sec-fetch-dest") == "document" and headers.get("sec-fetch-user") == "?1"
    if is_foreign and not is_link:
        return "the viewer accepts requests only from its own pages"
    return None

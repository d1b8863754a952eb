"""Checks each request's token and size, and turns errors into responses.

sail-on-client takes any status but 400 and 500 for success, so there is no other.
"""

from __future__ import annotations

import base64
import hmac
import ipaddress
import logging
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from truthset._io.terminal import printable
from truthset.harness._errors import ProtocolError, RoundError
from truthset.harness._parameters import check_size
from truthset_schemas.errors import TruthsetError

_OPEN_PATHS = ("/docs", "/openapi.json")
log = logging.getLogger("truthset.harness")


def is_loopback(host: str | None) -> bool:
    """Whether a name or an address stays on this machine."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class AccessControl:
    """ASGI middleware. With `local`, a web page cannot reach the server through a browser."""

    def __init__(self, app: ASGIApp, token: str | None, local: bool) -> None:
        self._app, self._token, self._local = app, token, local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counting() -> Message:
            nonlocal size
            message = await receive()
            check_size(size := size + len(message.get("body", b"")))
            return message

        try:
            if scope["type"] == "http" and scope["path"] not in _OPEN_PATHS:
                self._authorize(Headers(scope=scope))
            await self._app(scope, counting, send)
        except ClientDisconnect:
            return
        except Exception as error:
            await _reply_to(error)(scope, receive, send)

    def _authorize(self, headers: Headers) -> None:
        if self._token is not None:
            if not hmac.compare_digest(_token_in(headers), self._token.encode()):
                raise ProtocolError(
                    "Unauthorized",
                    "this server needs its access token, as a bearer token or as the password in "
                    "its URL",
                )
        elif self._local:
            names = [f"//{headers.get('host', 'localhost')}", *headers.getlist("origin")]
            if not all(is_loopback(_host_in(name)) for name in names):
                raise ProtocolError(
                    "Unauthorized", "with no access token, this server answers only as localhost"
                )
        check_size(int(headers.get("content-length", 0)))


def _host_in(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def _token_in(headers: Headers) -> bytes:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return given.strip().encode("latin-1")
    try:
        return base64.b64decode(given).partition(b":")[2]
    except ValueError:
        return b""


def _reply_to(error: Exception) -> Response:
    if isinstance(error, RoundError):
        return Response(status_code=204)
    if isinstance(error, ProtocolError):
        status, reason, message = 400, error.reason, printable(error.msg)
    else:  # Its message may hold ground truth or paths, so only the operator sees them.
        trace = None if isinstance(error, TruthsetError) else error
        log.error("error: %s", printable(str(error)), exc_info=trace)
        status, reason, message = (
            500,
            "ServerError",
            "the server failed, and has told its operator why",
        )
    return JSONResponse({"reason": reason, "message": message, "stack_trace": ""}, status)

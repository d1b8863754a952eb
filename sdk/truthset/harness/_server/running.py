"""Starts the server."""

from __future__ import annotations

import socket
import sys
import warnings

import uvicorn

from truthset._core.store.store import Store
from truthset._io.terminal import printable
from truthset.harness._catalog import Sources
from truthset.harness._engine import Engine
from truthset.harness._rules import Rules
from truthset.harness._server.middleware import is_loopback
from truthset.harness._server.routes import application
from truthset_schemas.errors import InputError, TruthsetError, TruthsetWarning, counted

_MAX_HEADER_BYTES = 2**23  # Feedback's ids are in the URL.


def serve(
    sources: Sources, rules: Rules, store: Store, host: str, port: int, token: str | None
) -> None:
    """Print the address, and answer until the process is stopped."""
    if token is not None and not (
        token and token.isascii() and token.isprintable() and " " not in token
    ):
        raise InputError("the token takes printable ASCII characters, and no spaces")
    with _listening(host, port) as listener:
        engine = Engine(sources, rules, store, confined=True)
        count = _prepare(engine, sources, rules)
        address, port = listener.getsockname()[:2]
        local = is_loopback(address)
        if not local and token is None:
            _warn(f"anyone who can reach {address} can take these tests: set --token")
        if not local and rules.attempts is None:
            _warn("an agent can gather answers by taking a test again and again: set --attempts")
        config = uvicorn.Config(
            application(engine, token, local=local),
            http="h11",
            ws="none",
            lifespan="off",
            log_level="warning",
            server_header=False,
            h11_max_incomplete_event_size=_MAX_HEADER_BYTES,
            timeout_graceful_shutdown=10,
        )
        print(printable(f"serving {counted(count, 'test')}, into {store.path}"), file=sys.stderr)
        print(f"http://{f'[{address}]' if ':' in address else address}:{port}", flush=True)
        uvicorn.Server(config).run([listener])


def _listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _prepare(engine: Engine, sources: Sources, rules: Rules) -> int:
    """Count the tests, write the keys to opaque ids, and score what a crash left unscored."""
    places = list(engine.catalog.places())
    if not places:
        raise InputError(
            f"{sources.data_dir} has no test: one is <protocol>/<domain>/<test>_single_df.csv, and "
            "no link may lead out of the folder"
        )
    for place in places if rules.opaque_ids else ():
        engine.catalog.test(place)
    for session_id, test_id in engine.unscored():
        try:
            engine.scores(session_id, test_id, None)
        except TruthsetError as error:
            _warn(f"{test_id} of the session {session_id} is not scored: {error}")
    return len(places)


def _warn(message: str) -> None:
    warnings.warn(message, TruthsetWarning, stacklevel=2)

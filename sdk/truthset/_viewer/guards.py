"""Security headers and request checks that keep other websites away from the viewer."""

from __future__ import annotations

from collections.abc import Mapping

from truthset._viewer.rendering import EMPTY_STYLE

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

"""Makes users' text safe to print on a terminal."""

from __future__ import annotations

import re

# Control characters, bidirectional overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape the characters that a terminal would interpret."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)

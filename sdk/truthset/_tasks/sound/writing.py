"""What the writers of sound files share."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from truthset._io.files import written_whole
from truthset_schemas.errors import UsageError, shown
from truthset_schemas.sound.clips import Clip, ClipAnnotation, ClipPrediction


def require_clips(writer: str, rows: Iterable[tuple[Any, ...]]) -> None:
    """Raise `UsageError` unless each row is a clip, its annotation and perhaps a prediction."""
    for row in rows:
        for value, cls in zip(row, (Clip, ClipAnnotation, ClipPrediction), strict=False):
            if not isinstance(value, cls):
                raise UsageError(f"{writer} needs a {cls.__name__}, and not {shown(value)}")


def write_text(path: Path, text: str) -> None:
    """Write text as UTF-8, atomically."""
    with written_whole(path) as partial:
        partial.write_bytes(text.encode())

"""Puts Python's lists and dicts on the tape, so that they are read and checked as a file is."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import pydantic_core

from truthset._io.files import padded
from truthset._io.json.values import Values, read_json
from truthset._io.limits import MAX_BYTES
from truthset_schemas.errors import InputError, listed


def read_data(name: Path, data: object, *, without: Collection[str] = ()) -> Values:
    """Like `read_json`, for values that may include NumPy's, tensors and bytes.

    `name` is for messages. If `data` is a list of dicts, their keys in `without` are skipped.
    """
    unread: dict[str, None] = {}

    def as_plain(value: Any) -> Any:
        dimensions = getattr(value, "ndim", None)
        if dimensions in (0, 1) and hasattr(value, "tolist"):
            return value.tolist()
        if isinstance(value, Mapping | Sequence):
            return dict(value) if isinstance(value, Mapping) else list(value)
        # As lists, the rows of a bitmap would pass for polygons.
        shape = f" of shape {tuple(value.shape)}" if dimensions else ""
        unread[text := f"<{type(value).__name__}{shape}>"] = None
        return text

    excluded = {"__all__": set(without)} if without else None
    try:
        text = pydantic_core.to_json(data, exclude=excluded, fallback=as_plain)
    except pydantic_core.PydanticSerializationError as error:
        raise InputError(f"{name}: it holds a value that JSON cannot: {error}") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"{name}: as JSON it is more than 2 GiB, which is the limit: split it")
    warning = (
        f"{name}: of the values that JSON cannot hold, only the type is kept: {listed(unread)}"
    )
    return read_json(name, (padded(text), [warning] if unread else []))

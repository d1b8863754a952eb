"""How each kind of scalar is held in Arrow."""

from __future__ import annotations

from collections.abc import Callable
from datetime import time, timedelta, timezone
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

import pyarrow as pa


class ScalarForm(NamedTuple):
    """An Arrow type, with conversion functions where Arrow's own are missing or lossy."""

    type: pa.DataType
    write: Callable[[Any], Any] | None = None
    read: Callable[[Any], Any] | None = None


SCALAR_FORMS = {
    "none": ScalarForm(pa.null()),
    "bool": ScalarForm(pa.bool_()),
    "int": ScalarForm(pa.int64()),
    "float": ScalarForm(pa.float64()),
    "str": ScalarForm(pa.string()),
    "bytes": ScalarForm(pa.binary()),
    "date": ScalarForm(pa.date32()),
    "time": ScalarForm(pa.time64("us")),
    "datetime": ScalarForm(pa.timestamp("us")),
    "zoned_datetime": ScalarForm(
        pa.struct({"instant": pa.timestamp("us", "UTC"), "offset": pa.float64()}),
        lambda moment: {"instant": moment, "offset": moment.utcoffset().total_seconds()},
        lambda stored: stored["instant"].astimezone(timezone(timedelta(seconds=stored["offset"]))),
    ),
    "zoned_time": ScalarForm(pa.string(), time.isoformat, time.fromisoformat),
    # Parquet has no type for durations. Seconds are exact to the microsecond for 270 years.
    "timedelta": ScalarForm(pa.float64(), timedelta.total_seconds, lambda s: timedelta(seconds=s)),
    "uuid": ScalarForm(pa.string(), str, UUID),
    "path": ScalarForm(pa.string(), str, Path),
}

"""Kolena's value type for a moment in time. A field can also simply be a `datetime`."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timezone

from truthset_schemas.data_object import Extensible
from truthset_schemas.errors import InputError, shown


@dataclass(frozen=True)
class Timestamp(Extensible):
    """A moment, as seconds since 1970 or as text, from which `epoch_time` is then computed.

    `value` is in ISO 8601, or in `format` as `strptime` takes it. With no zone, it is in UTC.

    Examples
    --------
    >>> Timestamp(value="1970-01-02").epoch_time
    86400.0
    """

    _data_type = "SPECIAL/TIMESTAMP"
    epoch_time: float | None = None
    value: str | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        if not self.value:
            return
        try:
            if self.format:
                moment = datetime.strptime(self.value, self.format)
            else:  # Python 3.10 does not know "Z".
                moment = datetime.fromisoformat(self.value.replace("Z", "+00:00"))
        except ValueError as error:
            raise InputError(f"Timestamp.value cannot be {shown(self.value)}: {error}") from None
        zoned = moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
        object.__setattr__(self, "epoch_time", zoned.timestamp())

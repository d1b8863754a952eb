"""What the COCO readers take: a file, its contents as Python values, or a `COCO` object."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from truthset._io.files import StrPath
from truthset._io.json.values import Values
from truthset._io.records import RecordFile
from truthset_schemas.errors import InputError, shown
from truthset_schemas.provenance import Provenance


class CocoObject(Protocol):
    """pycocotools' `COCO`."""

    @property
    def dataset(self) -> Any: ...


CocoInput = StrPath | Mapping[str, Any] | Sequence[Mapping[str, Any]] | CocoObject


@dataclass(frozen=True)
class Source:
    """One file, the shards of one, or data in memory.

    Attributes
    ----------
    parsed
        The data, if there is no file. `path` is then only a name for messages.
    states_areas
        Whether results have their `area`. `loadRes` measures it, and then adds the shapes that a
        result lacks, so that it cannot be measured again.
    place
        Names an annotation in messages, if its position would not.
    """

    path: Path
    parsed: Values | None = None
    states_areas: bool = False
    place: Callable[[int], str] | None = None

    @classmethod
    def of(cls, given: CocoInput, title: str) -> Source:
        """Take a reader's argument. `title` stands for the file's name if there is no file."""
        if isinstance(given, str | os.PathLike):
            return cls(Path(given))
        from truthset._io.json.in_memory import read_data

        data = getattr(given, "dataset", given)
        if is_coco := data is not given:
            data = data or []  # Programs use an empty `COCO()` for no results.
        if not isinstance(data, Mapping | list | tuple):
            raise InputError(
                f"{shown(given)} is not a file's path, a dict, a list or a COCO object"
            )
        return cls(Path(title), read_data(Path(title), data), states_areas=is_coco)

    def file(self, shard: Path | None = None) -> RecordFile:
        """Return the records of the source, or of one of its shards."""
        return RecordFile(shard or self.path, "annotations", self.parsed)

    def placed(self, annotations: Values) -> Values:
        """Return the annotations with their names for messages."""
        return replace(annotations, place=self.place) if self.place else annotations

    def provenance(self, read: Provenance) -> Provenance:
        """Return a reader's record, with a path only if there is a file."""
        return read if self.parsed is None else replace(read, path=None)

"""Detects changes to the files that samples refer to, so that stale results are not reused."""

from __future__ import annotations

import functools
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

from truthset._io.dataset_images import SCHEME, any_registered, checksum_at, forget_checksums
from truthset_schemas.data_object import DataObject
from truthset_schemas.declarations import FieldType, field_types
from truthset_schemas.identity import digest


def file_states(samples: Sequence[Any]) -> list[str]:
    """Return the size and modification time of each sample's local files, or "" if it has none."""
    state = functools.lru_cache(maxsize=64)(_state)  # Many samples may name one folder.
    return [" ".join(filter(None, map(state, _paths(sample)))) for sample in samples]


class InputStates(Sequence[str]):
    """`file_states`, plus the checksums of images in in-memory datasets, computed on demand."""

    def __init__(self, samples: Sequence[Any]) -> None:
        self._samples, self._files = samples, file_states(samples)
        forget_checksums()

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, position: Any) -> Any:
        return self.with_held_state(position, held_state(self._samples[position]))

    def with_held_state(self, position: int, held: str) -> str:
        """Return a sample's state, given its `held_state`."""
        return self._files[position] + held


def held_state(sample: Any) -> str:
    """Return the checksums of those of a sample's images that are in an in-memory dataset."""
    return "".join(map(checksum_at, held_locators(sample)))


def held_locators(sample: Any) -> list[str]:
    """Return those of a sample's locators that may refer to an in-memory dataset."""
    paths = _paths(sample) if any_registered() else ()
    return [path for path in paths if isinstance(path, str) and path.startswith(SCHEME)]


def _state(path: str | PurePath) -> str:
    try:
        local = path.removeprefix("file://") if isinstance(path, str) else path
        status = os.stat(local)
        if stat.S_ISDIR(status.st_mode):  # Such as the frames of a clip.
            files = (entry for entry in os.scandir(local) if entry.is_file())
            return digest(ascii(sorted((entry.name, _state(entry.path)) for entry in files)))
    except (OSError, ValueError):  # A URL, or a file that the model finds some other way.
        return ""
    return f"{status.st_size}@{status.st_mtime_ns}"


def _paths(value: Any) -> Iterator[str | PurePath]:
    """Yield each `locator` and each `Path`, at any depth."""
    if isinstance(value, DataObject):
        cls: type = type(value)
        for name in _fields_to_search(cls):
            attribute = getattr(value, name, None)
            if name == "locator" and isinstance(attribute, str):
                yield attribute
            else:
                yield from _paths(attribute)
    elif isinstance(value, PurePath):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths(item)


@functools.lru_cache(maxsize=1024)
def _fields_to_search(cls: type) -> list[str]:
    declared = field_types(cls)
    return [name for name in declared if name == "locator" or _may_name_files(declared[name])]


def _may_name_files(declared: FieldType) -> bool:
    return declared.kind in ("object", "path") or any(map(_may_name_files, declared.parts))

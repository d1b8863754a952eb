"""Keeps arrays in memory while they are few, and in a temporary file beyond that."""

from __future__ import annotations

import mmap
import pickle
import tempfile
import weakref
from dataclasses import dataclass
from typing import IO, Any, Generic, TypeVar

from truthset_schemas.errors import InputError

T = TypeVar("T")

MEMORY_BYTES = 192 * 2**20
_ALIGNMENT = 64


@dataclass(frozen=True)
class _Written:
    """A value's pickle, and the place in the file of each of its buffers."""

    pickled: bytes
    start: int
    buffers: list[slice]


class Spool(Generic[T]):
    """A list of values that hold arrays. Its file has no name, and goes when the process ends."""

    def __init__(self) -> None:
        self._values: list[Any] = []
        self._file: IO[bytes] | None = None
        self.size = 0

    @property
    def is_in_memory(self) -> bool:
        return self._file is None

    def add(self, value: T, size: int) -> int:
        """Keep a value of about `size` bytes, and return its index."""
        self._values.append(value)
        self.size += size
        try:
            if self._file is not None:
                self._values[-1] = _write(self._file, value)
            elif self.size > MEMORY_BYTES:
                self._file = file = tempfile.TemporaryFile(prefix="truthset-")  # noqa: SIM115
                weakref.finalize(self, file.close)
                self._values = [_write(file, held) for held in self._values]
        except OSError as error:
            raise InputError(
                f"{tempfile.gettempdir()} cannot hold the rows that were read: "
                f"{error.strerror or error}. Set TMPDIR to a folder with more room"
            ) from None
        return len(self._values) - 1

    def __getitem__(self, index: int) -> T:
        """Return a value. Its arrays are mapped, so they take memory only where they are used."""
        value = self._values[index]
        if self._file is not None:
            length = max((place.stop for place in value.buffers), default=0) + 1
            fileno, start = self._file.fileno(), value.start
            view = memoryview(mmap.mmap(fileno, length, access=mmap.ACCESS_COPY, offset=start))
            value = pickle.loads(value.pickled, buffers=[view[place] for place in value.buffers])
        loaded: T = value
        return loaded


def _write(file: IO[bytes], value: Any) -> _Written:
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    start, places = _pad(file, mmap.ALLOCATIONGRANULARITY), []
    for buffer in buffers:
        first = _pad(file, _ALIGNMENT) - start
        places.append(slice(first, first + file.write(buffer.raw())))
    file.write(b"\0")  # Nothing of length 0 can be mapped.
    file.flush()
    return _Written(pickled, start, places)


def _pad(file: IO[bytes], multiple: int) -> int:
    file.write(bytes(-file.tell() % multiple))
    return file.tell()

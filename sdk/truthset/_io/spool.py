"""Keeps arrays in memory while they are few, and in a temporary file beyond that."""

from __future__ import annotations

import mmap
import pickle
import tempfile
import weakref
from collections.abc import Iterable
from typing import IO, Any, Generic, TypeVar

from truthset_schemas.errors import InputError

T = TypeVar("T")

MEMORY_BYTES = 192 * 2**20
_ALIGNMENT = 64


# A value's pickle, and the place in the file of each of its buffers.
_Written = tuple[bytes, list[slice]]


class Spool(Generic[T]):
    """A list of values that hold arrays. Its file has no name, and goes when the process ends.

    If the values will come from many bytes, the file is used from the start, since memory that is
    freed in small pieces is seldom returned to the system.
    """

    def __init__(self, source_bytes: int) -> None:
        self._room = MEMORY_BYTES if source_bytes <= MEMORY_BYTES else 0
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
            elif self.size > self._room:
                self._file = file = tempfile.TemporaryFile(prefix="truthset-")  # noqa: SIM115
                weakref.finalize(self, file.close)
                self._values = [_write(file, held) for held in self._values]
        except OSError as error:
            raise InputError(
                f"{tempfile.gettempdir()} cannot hold the rows that were read: "
                f"{error.strerror or error}. Set TMPDIR to a folder with more room"
            ) from None
        return len(self._values) - 1

    def load(self, indexes: Iterable[int]) -> list[T]:
        """Return some values. Their arrays are mapped, and take memory only where they are used."""
        values = [self._values[index] for index in indexes]
        if self._file is None:
            return values
        view = memoryview(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ))
        return [
            pickle.loads(pickled, buffers=[view[place] for place in places])
            for pickled, places in values
        ]


def _write(file: IO[bytes], value: Any) -> _Written:
    buffers: list[pickle.PickleBuffer] = []
    pickled, places = pickle.dumps(value, protocol=5, buffer_callback=buffers.append), []
    for buffer in buffers:
        places.append(slice(file.tell(), file.tell() + file.write(buffer.raw())))
        file.write(bytes(_ALIGNMENT - file.tell() % _ALIGNMENT))
    file.flush()
    return pickled, places

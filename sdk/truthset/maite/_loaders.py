"""Reads a MAITE `DataLoader`, which may shuffle, augment at random, or run only once."""

from __future__ import annotations

import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from truthset._io.batches import uncollate
from truthset._io.dataset_images import copy_image
from truthset_schemas.errors import InputError, TruthsetError, UserCodeError, shown


def is_loader(thing: Any) -> bool:
    """Whether it gives batches, where a dataset gives one datum at a time."""
    if not (hasattr(thing, "__getitem__") and hasattr(thing, "__len__")):
        return isinstance(thing, Iterable)
    first = thing[0] if isinstance(thing, list | tuple) and thing else None
    if not isinstance(first, list | tuple) or len(first) != 3:
        return False
    ids = first[2].get("id") if isinstance(first[2], Mapping) else first[2]
    return isinstance(ids, list | tuple) or bool(getattr(ids, "ndim", 0))


def dataset_of(thing: Any) -> Any:
    """A loader's dataset, if it shows one, since a loader has no name or classes of its own."""
    is_unnamed_loader = not hasattr(thing, "metadata") and is_loader(thing)
    return getattr(thing, "dataset", thing) if is_unnamed_loader else thing


def loader_items(loader: Any, title: str) -> Iterator[tuple[Any, Any, Any]]:
    """Yield the image, the target and the metadata of each datum, in one pass."""
    number = 0
    try:
        for batch in loader:
            yield from _split(batch, f"batch {number} of {title!r}")
            number += 1
    except TruthsetError:
        raise
    except Exception as error:
        raise UserCodeError(
            f"the loader {title!r} failed on batch {number}: {type(error).__name__}: {error}"
        ) from error


def _split(batch: Any, place: str) -> Iterator[tuple[Any, Any, Any]]:
    if not isinstance(batch, Sequence) or len(batch) != 3 or not hasattr(batch[0], "__len__"):
        raise InputError(f"{place} should be images, targets and metadata, not {shown(batch)}")
    try:
        names, count = ("images", "targets", "metadata"), len(batch[0])
        given = (
            *batch[:2],
            _by_sample(batch[2], count) if isinstance(batch[2], Mapping) else batch[2],
        )
        parts = [uncollate(name, part, count) for name, part in zip(names, given, strict=True)]
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    return zip(*parts, strict=True)


def _by_sample(value: Any, count: int) -> Any:
    """torch collates lists by position, into a tensor or a tuple of text for each. Undo that."""
    if isinstance(value, Mapping):
        return {key: _by_sample(part, count) for key, part in value.items()}
    is_by_position = isinstance(value, list) and all(
        len(part) == count and isinstance(part[0], str)
        if isinstance(part, tuple)
        else hasattr(part, "detach") and part.shape[:1] == (count,)
        for part in value
    )
    return [[part[row] for part in value] for row in range(count)] if is_by_position else value


class SpooledImages:
    """Keeps a loader's images in a temporary file, so that memory does not grow with them."""

    def __init__(self, images: Iterable[Any] = ()) -> None:
        self._file = tempfile.TemporaryFile(prefix="truthset-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets, self._lock = [0], threading.Lock()
        for image in images:
            self.append(image)

    def __reduce__(self) -> tuple[Any, ...]:
        return SpooledImages, (list(map(self.get_input, range(len(self._offsets) - 1))),)

    def append(self, image: Any) -> None:
        """Add an image. It is copied first, since a view would be saved with its whole batch."""
        data = pickle.dumps(copy_image(image), pickle.HIGHEST_PROTOCOL)
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise TruthsetError(
                f"a loader's images cannot be kept in {tempfile.gettempdir()}: {error}. Set TMPDIR "
                "to a larger folder, or pass the dataset itself"
            ) from error
        self._offsets.append(self._offsets[-1] + len(data))

    def get_input(self, index: int) -> Any:
        """An image, as the array or the tensor that it was."""
        with self._lock:
            self._file.seek(self._offsets[index])
            return pickle.load(self._file)

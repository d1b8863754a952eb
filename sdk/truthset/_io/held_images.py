"""Images that a MAITE dataset in this process holds. Samples name them by `maite://` locators."""

from __future__ import annotations

import itertools
import weakref
import zlib
from collections import OrderedDict
from collections.abc import Collection
from typing import Any

import numpy as np

from truthset_schemas.errors import InputError
from truthset_schemas.plain import as_array

SCHEME = "maite://"

_MOST_REMEMBERED = 4096
_DATASETS: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_JUST_READ: OrderedDict[str, str] = OrderedDict()


def register(dataset: Any, key: str) -> str:
    """Return a name of the dataset's own, since two with the same labels may have other images."""
    spellings = itertools.chain([key], (f"{key}-{number}" for number in itertools.count(2)))
    return next(one for one in spellings if _DATASETS.setdefault(one, dataset) is dataset)


def any_registered() -> bool:
    """Whether this process holds any dataset."""
    return bool(_DATASETS)


def registered(names: Collection[str]) -> dict[str, Any]:
    """Those of the named datasets that this process holds."""
    return {name: dataset for name, dataset in _DATASETS.items() if name in names}


def held_image(locator: str) -> Any:
    """Ask the dataset for an image. It is copied, since a dataset may use its buffer again."""
    name, _, index = locator.removeprefix(SCHEME).rpartition("/")
    dataset = _DATASETS.get(name)
    if dataset is None:
        raise InputError(
            f"{locator}: this image is in a MAITE dataset that this process does not hold: call "
            "from_dataset on it first, and keep it"
        )
    given = (
        dataset.get_input(int(index)) if hasattr(dataset, "get_input") else dataset[int(index)][0]
    )
    image = copied(given)
    _JUST_READ[locator] = checksum(image)
    if len(_JUST_READ) > _MOST_REMEMBERED:
        _JUST_READ.popitem(last=False)
    return image


def is_tensor(image: Any) -> bool:
    """Whether it is torch's, which need not be installed."""
    return hasattr(image, "detach") and hasattr(image, "clone")


def copied(image: Any) -> Any:
    """A tensor for a tensor, and otherwise an array."""
    return image.clone() if is_tensor(image) else as_array(image).copy(order="K")


def checksum(given: Any) -> str:
    """Text that changes with the pixels."""
    image = as_array(given)
    data = b"" if image.dtype.hasobject else np.ascontiguousarray(image).data
    return f"{image.shape}#{zlib.crc32(data):x}"


def forget_checksums() -> None:
    """A dataset may have changed since its images were last read."""
    _JUST_READ.clear()


def checksum_at(locator: str) -> str:
    """That of an image, which is read unless it just was. It is "" if its dataset is not here."""
    if locator.removeprefix(SCHEME).rpartition("/")[0] not in _DATASETS:
        return ""
    try:
        return _JUST_READ.get(locator) or checksum(held_image(locator))
    except Exception:  # The model will be asked about it, and that reports the fault.
        return "unreadable"

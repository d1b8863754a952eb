"""Images of the in-memory datasets in this process, which have `maite://` locators."""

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

_MAX_CHECKSUMS = 4096
_DATASETS: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_RECENT_CHECKSUMS: OrderedDict[str, str] = OrderedDict()


def register(dataset: Any, key: str) -> str:
    """Register a dataset under a unique name, since two with one key may have different images."""
    candidates = itertools.chain([key], (f"{key}-{number}" for number in itertools.count(2)))
    return next(name for name in candidates if _DATASETS.setdefault(name, dataset) is dataset)


def any_registered() -> bool:
    """Whether any dataset is registered."""
    return bool(_DATASETS)


def registered(names: Collection[str]) -> dict[str, Any]:
    """The registered datasets among these names."""
    return {name: dataset for name, dataset in _DATASETS.items() if name in names}


def read_dataset_image(locator: str) -> Any:
    """Return a copy of a dataset's image, since the dataset may reuse its buffer."""
    name, _, index = locator.removeprefix(SCHEME).rpartition("/")
    dataset = _DATASETS.get(name)
    if dataset is None:
        raise InputError(
            f"{locator}: this image is in a MAITE dataset that this process does not hold: call "
            "from_dataset on it first, and keep it"
        )
    item = (
        dataset.get_input(int(index)) if hasattr(dataset, "get_input") else dataset[int(index)][0]
    )
    image = copy_image(item)
    _RECENT_CHECKSUMS[locator] = checksum(image)
    if len(_RECENT_CHECKSUMS) > _MAX_CHECKSUMS:
        _RECENT_CHECKSUMS.popitem(last=False)
    return image


def is_tensor(image: Any) -> bool:
    """Whether an image is a torch tensor. This does not import torch."""
    return hasattr(image, "detach") and hasattr(image, "clone")


def copy_image(image: Any) -> Any:
    """Copy a tensor as a tensor, and anything else as an array."""
    return image.clone() if is_tensor(image) else as_array(image).copy(order="K")


def checksum(image: Any) -> str:
    """A checksum of an image's shape and pixels."""
    pixels = as_array(image)
    data = b"" if pixels.dtype.hasobject else np.ascontiguousarray(pixels).data
    return f"{pixels.shape}#{zlib.crc32(data):x}"


def forget_checksums() -> None:
    """Clear cached checksums, since a dataset may have changed."""
    _RECENT_CHECKSUMS.clear()


def checksum_at(locator: str) -> str:
    """The checksum of a locator's image, or an empty string if its dataset is not registered."""
    if locator.removeprefix(SCHEME).rpartition("/")[0] not in _DATASETS:
        return ""
    try:
        return _RECENT_CHECKSUMS.get(locator) or checksum(read_dataset_image(locator))
    except Exception:  # Inference reads the image again, and reports the error then.
        return "unreadable"

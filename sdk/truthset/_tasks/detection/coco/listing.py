"""Reads the lists of images and of categories in a COCO dataset."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field, replace

import numpy as np

from truthset._io.json.kernels import ARRAY
from truthset._io.json.values import Members, Values
from truthset._io.records import RecordFile
from truthset._tasks.detection.coco.ids import IdIndex, read_categories, read_images
from truthset_native import IntGrid, Ints
from truthset_schemas.errors import InputError


@dataclass(frozen=True)
class Listing:
    """The images in the order of their ids, and, if it `is_complete`, the categories."""

    images: Members
    image_ids: IdIndex
    sizes: IntGrid
    warnings: list[str]
    category_entries: Values | None = None
    categories: IdIndex = field(default_factory=lambda: IdIndex([]))
    names: list[str] = field(default_factory=list)

    @property
    def is_complete(self) -> bool:
        return self.category_entries is not None


class ListingReader:
    """Reads each list once, for whichever thread asks first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listing: Listing | None = None
        self.were_images_final = True

    def read_images(self, file: RecordFile) -> Listing | None:
        """Return the images alone, if the file has come to them."""
        with self._lock:
            if self._listing is None and "images" in file:
                self._listing = _with_images(file)
            return self._listing

    def read(self, file: RecordFile) -> Listing:
        """Return both lists, once the whole file has been parsed."""
        if not file.is_object:
            raise InputError(
                f"{file.path}: the ground truth should be a COCO dataset: an object with images, "
                "annotations and categories, but this is not one. If these are predictions, give "
                "the ground truth first"
            )
        if self._listing is None or self._listing.images.owners.tape is not file["images"].tape:
            self._listing, self.were_images_final = _with_images(file), False
        if not self._listing.is_complete:
            entries = list_in(file, "categories")
            ids, names = read_categories(entries, self._listing.warnings)
            require_list(file, "annotations")
            self._listing = replace(
                self._listing, category_entries=entries, categories=IdIndex(ids), names=names
            )
        return self._listing


def list_in(dataset: RecordFile, key: str) -> Values:
    """The elements of one of a dataset's lists."""
    return require_list(dataset, key).elements()[0]


def require_list(dataset: RecordFile, key: str) -> Values:
    """One of a dataset's lists."""
    values = dataset[key]
    values.require(values.kinds == ARRAY, f"a list: a COCO dataset needs its {key}")
    return values


def _with_images(file: RecordFile) -> Listing:
    warnings: list[str] = []
    images, ids = read_images(list_in(file, "images"), warnings)
    sizes = np.stack([_side(images["height"]), _side(images["width"])], axis=1)
    return Listing(images, IdIndex(ids), sizes, warnings)


def _side(values: Values) -> Ints:
    """Each image's width or height, or 0 where it is not given."""
    stated = values.only(~values.is_blank())
    sides = np.nan_to_num(stated.numbers("a number of pixels", optional=True))
    values.require(np.abs(sides) < 2**31, "a number of pixels")
    return np.maximum(sides, 0).astype(np.int64)

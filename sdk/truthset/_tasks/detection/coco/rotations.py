"""Reads the ways in which COCO files are extended to hold rotated boxes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import numpy as np

from truthset._io.json.kernels import NULL, OBJECT
from truthset._io.json.values import Members, TooManyKeysError, Values
from truthset._tasks.detection.reading import DECLARE_ANGLES, Reading
from truthset_native import Bools, FloatGrid, Floats, Ints
from truthset_schemas.annotation.rotated import ORIENTED_BOX, area_within
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError

_BOX_KEYS = ("poly", "obb", "rbox", "rbbox")
_ANGLE_KEYS = ("rotation", "angle", "theta")
_USUAL_UNITS = {"obb": "radians"}  # As hotcoco writes it.
_LENGTHS = (8, 5)  # Corners come first, since they have no units.


class Rotations:
    """The rotated boxes of some records.

    Attributes
    ----------
    corners
        Rows of x1, y1, ..., y4 for the records that are `present`, or None if none is.
    keys
        The keys that were read in full, and so are not extras.
    """

    def __init__(self, records: Members, reading: Reading) -> None:
        self._records, self._reading = records, reading
        self.corners: FloatGrid | None = None
        self.present: Bools = np.zeros(len(records), np.bool_)
        self.keys: set[str] = set()
        self._unknown_units = np.zeros(len(records), np.bool_)

    def read_boxes(self, given: Values) -> Values:
        """Read the boxes of eight or five numbers. Return the other values of `bbox`, `given`."""
        records, reading = self._records, self._reading
        lists = {key: records[key] for key in _BOX_KEYS if key in records}
        has_upright = given.lengths == 4
        if not has_upright.all():
            lists["bbox"] = given
        is_wanted = ~has_upright | bool(reading.angles and not reading.ignore_rotation)
        for length, (key, values) in ((one, item) for one in _LENGTHS for item in lists.items()):
            is_box = values.lengths == length
            if (is_box & ~is_wanted).any() and not reading.ignore_rotation:
                reading.leave_rotated(values.place(int((is_box & ~is_wanted).argmax())))
            elif is_box.any() and ((is_box & is_wanted) | (values.kinds == NULL)).all():
                self.keys.add(key)
            if len(rows := np.flatnonzero(is_box & is_wanted & ~self.present)):
                self._read_lists(values, rows, length, _USUAL_UNITS.get(key))
        return given.only(~np.isin(given.lengths, _LENGTHS)) if "bbox" in lists else given

    def _read_lists(self, values: Values, rows: Ints, length: int, usual: str | None) -> None:
        from truthset._tasks.detection.angles import checked_corners, corners_from_angles

        if length == 5 and not (usual or self._reading.units):
            wanted = "an upright or oriented box in known units"
            raise InputError(f"{values.error(int(rows[0]), wanted)}. {DECLARE_ANGLES}")
        numbers, place = values.take(rows).number_rows(length, 0)[0], _places(values, rows)
        if length == 8:
            self._add(rows, checked_corners(numbers, place))
        else:
            self._add(rows, corners_from_angles(numbers, place, self._reading, usual))

    def _add(self, rows: Ints, corners: FloatGrid) -> None:
        self._reading.found_rotated()
        self.present[rows] = True
        if len(rows) == len(self.present):
            self.corners = corners
            return
        self.corners = np.zeros((len(self.present), 8)) if self.corners is None else self.corners
        self.corners[rows] = corners

    def complete(self, starts: FloatGrid, sizes: FloatGrid, has_box: Bools) -> Bools:
        """Turn the boxes that have an angle, and give an upright box to each that lacks one.

        `starts` and `sizes` are filled in place. Returns the records that now have a box.
        """
        if not self._reading.ignore_rotation:
            self._read_angles(starts, sizes, has_box)
        if self.corners is None or has_box.all():
            return has_box
        from truthset._tasks.detection.angles import upright_around

        around, is_new = upright_around(self.corners), (self.present & ~has_box)[:, None]
        np.copyto(starts, around[:, :2], where=is_new)
        np.copyto(sizes, around[:, 2:] - around[:, :2], where=is_new)
        return has_box | self.present

    def _read_angles(self, starts: FloatGrid, sizes: FloatGrid, has_box: Bools) -> None:
        records, reading = self._records, self._reading
        holders = [records]
        if "attributes" in records and (records["attributes"].kinds == OBJECT).any():
            with contextlib.suppress(TooManyKeysError):
                holders.insert(0, records["attributes"].members())
        for holder, key in ((one, key) for one in holders for key in _ANGLE_KEYS if key in one):
            from truthset._tasks.detection.angles import corners_from_angles, corners_in

            values, is_cvat = holder[key], holder is not records and key == "rotation"
            if reading.units:
                angles = values.only(~values.is_blank()).numbers("an angle", optional=True)
            else:
                angles = values.floats()[0]
            angles = np.nan_to_num(angles, posinf=0, neginf=0)
            rows = np.flatnonzero((angles % 180 != 0) & has_box & ~self.present)
            if not len(rows):
                continue
            boxes = np.column_stack([starts[rows] + sizes[rows] / 2, sizes[rows], angles[rows]])
            if is_cvat:
                reading.choose("rotation attribute", "CVAT's degrees, clockwise about the centre")
                self._add(rows, corners_in("degrees", boxes, _places(values, rows)))
            elif reading.units:
                self._add(rows, corners_from_angles(boxes, _places(values, rows), reading))
            elif key == "rotation":
                self._unknown_units[rows] = True
            else:
                reading.leave_rotated(values.place(int(rows[0])))

    def areas(self) -> Floats | None:
        """Return the area of each rotated box, with NaN for other records, if any are kept."""
        if self.corners is None or self._reading.ignore_rotation:
            return None
        return np.where(self.present, area_within(self.corners.T), np.nan)

    def extras(self) -> dict[str, Column]:
        """Return the extra that marks the rotated boxes that could not be read, if any."""
        codes = self._unknown_units.astype(np.int64) - 1 if self._unknown_units.any() else None
        return {} if codes is None else {ORIENTED_BOX: build.coded_texts(codes, ["angle"])}

    def column(self) -> Column | None:
        """Return the rotated boxes, if there are any."""
        if self.corners is None:
            return None
        from truthset._tasks.detection.angles import rotated_boxes

        return rotated_boxes(self.corners, self.present)


def _places(values: Values, rows: Ints) -> Callable[[int], str]:
    return lambda row: f"{values.tape.path}: {values.place(int(rows[row]))}"

"""The options that all readers of detections take, and the record of what a reader decided."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from truthset_schemas.errors import InputError, counted, option
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.provenance import Provenance, ReaderChoice
from truthset_schemas.settings import one_of

JoinBy = Literal["id", "name"]
Repeats = Literal["keep", "drop"]
Angles = Literal["auto", "radians", "degrees", "radians-ccw", "degrees-ccw"]

UNITS = ("radians", "degrees", "radians-ccw", "degrees-ccw")
DECLARE_ANGLES = f"Declare its angles with {option('angles')}: {' or '.join(UNITS)}"
ROTATED = ReaderChoice("shapes", "rotated boxes", "--ignore-rotation", assumed=False)
SOLID = ReaderChoice("shapes", "3D boxes", assumed=False)
_LEFT_UPRIGHT = "its upright boxes were read"


def require_one_of(parameter: str, value: object, *allowed: str) -> None:
    """Refuse a value that is neither None nor allowed. Valid ones skip the import of pydantic."""
    if value not in (None, *allowed):
        one_of(*allowed).validate(parameter, value)


@dataclass
class Reading:
    """One reader's pass over a file or a folder."""

    path: Path
    join_by: JoinBy | None = None
    repeats: Repeats | None = None
    ignore_rotation: bool = False
    warnings: list[str] = field(default_factory=list)
    choices: list[ReaderChoice] = field(default_factory=list)
    angles: Angles | None = None
    unreadable: dict[str, str] = field(default_factory=dict)  # As in `Provenance`.
    largest_degrees: float = 0.0  # Among the angles of a format that usually has radians.

    def __post_init__(self) -> None:
        require_one_of("join_by", self.join_by, "id", "name")
        require_one_of("repeats", self.repeats, "keep", "drop")
        require_one_of("angles", self.angles, "auto", *UNITS)
        if self.ignore_rotation:
            self.choose("rotations", "ignored", "--ignore-rotation")

    @property
    def units(self) -> str | None:
        """What the user says that angles are."""
        return None if self.angles == "auto" else self.angles

    def for_chunk(self, path: Path) -> Reading:
        """Return a blank record with the same options, for another thread to fill."""
        return replace(self, path=path, warnings=[], choices=[], unreadable={})

    def add(self, later: Reading) -> None:
        """Take in what was recorded about a later chunk."""
        for warning in later.warnings:
            if not (
                warning in self.warnings or (_LEFT_UPRIGHT in warning and self._has_left_upright)
            ):
                self.warnings.append(warning)
        self.choices += [choice for choice in later.choices if choice not in self.choices]
        self.unreadable = later.unreadable | self.unreadable
        self.largest_degrees = max(self.largest_degrees, later.largest_degrees)

    def place_in(self, file: Path, place: str) -> str:
        """Name a place for a message about the whole, with its file if that is a shard."""
        return place if file == self.path else f"{place} of {file}"

    @property
    def _has_left_upright(self) -> bool:
        return any(_LEFT_UPRIGHT in warning for warning in self.warnings)

    def warn(self, problem: str) -> None:
        """Add a warning about the path."""
        if (warning := f"{self.path}: {problem}") not in self.warnings:
            self.warnings.append(warning)

    def choose(
        self, subject: str, value: str, flag: str | None = None, *, assumed: bool = False
    ) -> None:
        """Record a decision."""
        if (choice := ReaderChoice(subject, value, flag, assumed=assumed)) not in self.choices:
            self.choices.append(choice)

    def found_rotated(self) -> None:
        """Record that the files plainly hold rotated boxes."""
        if not self.ignore_rotation and ROTATED not in self.choices:
            self.choices.append(ROTATED)

    def leave_rotated(self, place: str) -> None:
        """Report the first angle or rotated box that is beside an upright box, and was not read."""
        if self.angles:
            raise InputError(f"{self.path}: {place} may turn its box. {DECLARE_ANGLES}")
        if not self._has_left_upright:
            self.warn(
                f"{_LEFT_UPRIGHT}, but {place} may turn one, and it then scores too well. Give "
                f"{option('angles')} to score rotated boxes, or else {option('ignore_rotation')}"
            )

    def joined(self, how: str, *, assumed: bool = True) -> None:
        """Record how predictions were paired with images."""
        self.choose("images paired", how, "--join-by", assumed=assumed and not self.join_by)

    def warn_of_ids_that_are_names(self) -> None:
        """Warn that images were paired by id, though their names would pair them otherwise."""
        self.warn(
            "its images were paired by the ground truth's ids, but those numbers are also the "
            f"file names of other images: say which they are, with {option('join_by')} id or name"
        )

    def drops_repeats(self, count: int, first: str, default: Repeats = "keep") -> bool:
        """Report objects that repeat earlier ones exactly, and return whether to leave them out."""
        drops = (self.repeats or default) == "drop"
        fate = "left out" if drops else "kept"
        self.choose("repeated objects", f"{count:,} {fate}", "--repeats", assumed=not self.repeats)
        if not self.repeats:
            self.warn(
                f"{fate} {counted(count, 'exact duplicate')} of earlier objects, first at {first}. "
                f"Say what to do with them: {option('repeats')} keep or drop"
            )
        return drops

    def provenance(self) -> Provenance:
        """Return all that was recorded."""
        if 0 < self.largest_degrees <= math.tau:
            self.warn(
                "its angles were read as degrees, but are all small enough to be radians, which is "
                "its format's usual unit. --predicted-angles gives the predictions their own"
            )
        path, parts = os.path.abspath(self.path), FrozenDict(self.unreadable)
        return Provenance(path, tuple(self.warnings), parts, choices=tuple(self.choices))

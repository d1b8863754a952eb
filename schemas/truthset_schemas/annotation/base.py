"""The bases of all annotations."""

from __future__ import annotations

from dataclasses import dataclass, field

from truthset_schemas.data_object import QUIET
from truthset_schemas.extensible import Extensible


@dataclass(frozen=True)
class Annotation(Extensible):
    """Something marked on a sample. Further keyword arguments are kept in `extras`."""


@dataclass(frozen=True)
class Region(Annotation):
    """An annotation with a place, which can therefore be matched by overlap.

    Attributes
    ----------
    crowd
        It covers many objects. Any number of predictions may fall on it, and none of them counts.
    ignore
        Neither finding it nor missing it counts.
    """

    crowd: bool = field(default=False, kw_only=True, metadata=QUIET)
    ignore: bool = field(default=False, kw_only=True, metadata=QUIET)

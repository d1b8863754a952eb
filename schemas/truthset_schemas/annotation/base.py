"""The base classes of annotations."""

from __future__ import annotations

from dataclasses import dataclass, field

from truthset_schemas.data_object import OMIT_DEFAULT
from truthset_schemas.extensible import Extensible


@dataclass(frozen=True)
class Annotation(Extensible):
    """Base class of annotations. Unknown keyword arguments are kept in `extras`."""


@dataclass(frozen=True)
class Region(Annotation):
    """An annotation with a location, which can be matched by overlap.

    Attributes
    ----------
    crowd
        Whether it covers many objects. Any number of predictions may match it, and all of them are
        ignored.
    ignore
        Whether to count it neither as found nor as missed.
    """

    crowd: bool = field(default=False, kw_only=True, metadata=OMIT_DEFAULT)
    ignore: bool = field(default=False, kw_only=True, metadata=OMIT_DEFAULT)

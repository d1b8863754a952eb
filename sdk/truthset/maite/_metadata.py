"""Datum metadata to and from samples."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from truthset_schemas.declarations import field_types
from truthset_schemas.errors import InputError, shown
from truthset_schemas.frozen import FrozenDict, FrozenList
from truthset_schemas.plain import plain
from truthset_schemas.sample import Image, Metadata
from truthset_schemas.scalars import to_python_scalar


@dataclass(frozen=True)
class Datum(Image):
    """An item of a MAITE dataset. The keys of its `metadata` can be sliced by."""

    id: int | str
    metadata: Metadata = field(default_factory=FrozenDict)


def datum_of(metadata: Any, place: str, locator: str | None = None) -> Datum:
    """A sample for some datum metadata, which may name the image's file."""
    datum_id = to_python_scalar(metadata.get("id")) if isinstance(metadata, Mapping) else None
    if not isinstance(datum_id, int | str):
        raise InputError(
            f"{place}: its metadata is {shown(metadata)}, but needs an integer or text `id`"
        )
    rest = {str(key): as_plain_data(value) for key, value in metadata.items() if key != "id"}
    if locator is None:
        locator = str(rest.pop("locator", None) or rest.get("file_name") or "")
    return Datum(locator, as_plain_data(datum_id), rest)


def as_plain_data(value: Any) -> Any:
    """Convert a value to plain data. MAITE allows any object, so others become text."""
    if isinstance(value, Mapping):
        return FrozenDict({str(key): as_plain_data(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return FrozenList(map(as_plain_data, value))
    with contextlib.suppress(InputError, AttributeError):
        return plain(value)
    return str(value)


def metadata_of(
    sample: Any, sample_id: str, truth: Any, scored: Sequence[str], *, as_text: bool = False
) -> Any:
    """A sample's fields and metadata, and its ground truth's scalars other than those `scored`."""
    fields = {name: getattr(sample, name) for name in field_types(type(sample))}
    own = fields.pop("metadata") if isinstance(fields.get("metadata"), Mapping) else {}
    if "file_name" in fields or isinstance(sample, Datum):
        fields.pop("locator", None)
    stated = fields.pop("id", None)
    found = {
        "id": stated if isinstance(stated, int | str) and str(stated) == sample_id else sample_id
    }
    details = (
        {name: getattr(truth, name) for name in field_types(type(truth)) if name not in scored}
        if truth
        else {}
    )
    scalars = {
        name: value for name, value in details.items() if isinstance(value, str | int | float)
    }
    for part in (fields, own, scalars):
        found |= {
            key: _mutable_copy(plain(value))
            for key, value in part.items()
            if key not in found and (value is not None or part is own)
        }
    return {key: _as_text(value) for key, value in found.items()} if as_text else found


def _mutable_copy(value: Any) -> Any:
    """Plain lists and dicts, which MAITE's tools may change."""
    if isinstance(value, dict):
        return {key: _mutable_copy(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_mutable_copy, value))
    return value.to_dict() if hasattr(value, "to_dict") else value


def _as_text(value: Any) -> str:
    return json.dumps(value, default=str) if isinstance(value, list | dict) else str(value)


def distinct_ids(samples: Sequence[Datum]) -> list[str]:
    """Each datum's id as text, numbered where it repeats, as it does for augmented copies."""
    taken: set[str] = set()
    uses: dict[str, int] = {}
    ids = []
    for stated in (str(sample.id) for sample in samples):
        own = stated
        while own in taken:
            uses[stated] = uses.get(stated, 1) + 1
            own = f"{stated}#{uses[stated]}"
        taken.add(own)
        ids.append(own)
    return ids

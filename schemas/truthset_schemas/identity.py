"""Hashes and ids that identify samples."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any

from truthset_schemas.sample import TestSample

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def canonical(data: Any) -> str:
    """Return compact JSON text with sorted keys."""
    return _CANONICAL.encode(data)


def digest(text: str, length: int = 16) -> str:
    """Return the first `length` hexadecimal digits of the text's SHA-256."""
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def content_key(sample: TestSample) -> str:
    """Return a hash of the sample's class name and all its fields."""
    return digest(type(sample).__name__ + canonical(sample.to_dict()))


def is_content_key(sample_id: str) -> bool:
    """Return whether an id has the form of a `content_key`."""
    return bool(re.fullmatch("[0-9a-f]{16}", sample_id))


def stated_ids(samples: Sequence[TestSample]) -> list[str] | None:
    """Return the samples' `id` fields as text, or None unless all have one and all differ."""
    if samples and getattr(samples[0], "id", None) is None:
        return None
    stated = [getattr(sample, "id", None) for sample in samples]
    ids = list(map(str, stated))
    return ids if None not in stated and len(set(ids)) == len(ids) else None

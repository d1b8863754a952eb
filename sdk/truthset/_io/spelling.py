"""Matches names that differ only in accents' encoding, letter case or spacing."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterable

import pyarrow as pa

from truthset_schemas.columns import arrays
from truthset_schemas.errors import listed

_FIRST_MARK_BYTE = 0xCC  # In UTF-8, text of lower bytes has no combining accent.
_LEADING_ZEROS = re.compile(r"^0+(?=\d+$)")


def to_nfc(name: str) -> str:
    """Normalise to NFC, since macOS stores accents as separate characters."""
    return unicodedata.normalize("NFC", name)


def array_to_nfc(texts: pa.Array) -> pa.Array:
    """Normalise each string of an array to NFC."""
    if arrays.bytes_of(texts)[0].max(initial=0) < _FIRST_MARK_BYTE:
        return texts
    return arrays.text_to_arrow([text and to_nfc(text) for text in texts.to_pylist()])


def folded(name: str) -> str:
    """A name without its case, its spacing, or the leading zeros that a spreadsheet drops."""
    return _LEADING_ZEROS.sub("", " ".join(unicodedata.normalize("NFKC", name).casefold().split()))


def match_spellings(names: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Map each unknown name to the known name that differs only in case, spacing or zeros.

    A name that either side spells in two ways is left alone, since `a` and `A` may be different
    classes, as they are in handwriting.
    """
    exact = set(known)
    if exact.issuperset(names):
        return {}
    given_groups, known_groups = _group_by_key(names), _group_by_key(known)
    return {
        group[0]: known_groups[key][0]
        for key, group in given_groups.items()
        if len(group) == len(known_groups.get(key, ())) == 1 and group[0] not in exact
    }


def match_class_spellings(
    names: Collection[str], known: Collection[str], source: object, warnings: list[str]
) -> dict[str, str]:
    """Match class names in the same way, and append a warning if any are changed."""
    changes = match_spellings(names, known)
    if changes:
        warnings.append(
            f"{source}: its classes {listed(changes)} were taken to be {listed(changes.values())}"
        )
    return changes


def similar_name_warnings(names: Collection[str], source: object) -> list[str]:
    """Return a warning if some classes differ only in case or spacing."""
    alike = [name for group in _group_by_key(names).values() if len(group) > 1 for name in group]
    advice = "If they are not, spell them alike"
    return [f"{source}: {listed(alike, 6)} count as different classes. {advice}"] if alike else []


def qualified(name: str, class_id: object) -> str:
    """The label of a class that shares its name with another, such as `crane (134)`."""
    return f"{name} ({class_id})"


def _group_by_key(names: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        groups.setdefault(folded(name), []).append(name)
    return groups

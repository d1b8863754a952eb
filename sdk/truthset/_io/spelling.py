"""Names that people and their systems spell in several ways."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterable

import pyarrow as pa

from truthset_schemas.columns import arrays
from truthset_schemas.errors import listed

_FIRST_MARK_BYTE = 0xCC  # In UTF-8, text of lower bytes has no combining accent.
_LEADING_ZEROS = re.compile(r"^0+(?=\d+$)")


def composed(name: str) -> str:
    """A name as other systems than macOS spell its accents."""
    return unicodedata.normalize("NFC", name)


def all_composed(texts: pa.Array) -> pa.Array:
    """The same for each string of an array."""
    if arrays.bytes_of(texts)[0].max(initial=0) < _FIRST_MARK_BYTE:
        return texts
    return arrays.text_to_arrow([one and composed(one) for one in texts.to_pylist()])


def folded(name: str) -> str:
    """A name without its case, its spacing, or the leading zeros that a spreadsheet drops."""
    return _LEADING_ZEROS.sub("", " ".join(unicodedata.normalize("NFKC", name).casefold().split()))


def respellings(names: Collection[str], known: Collection[str]) -> dict[str, str]:
    """The known name that each unknown one folds to.

    Where either side has two spellings of a name, they may be two things, as `a` and `A` are in
    handwriting, so it is left alone.
    """
    exact = set(known)
    if exact.issuperset(names):
        return {}
    ours, theirs = _by_fold(names), _by_fold(known)
    return {
        own[0]: theirs[fold][0]
        for fold, own in ours.items()
        if len(own) == len(theirs.get(fold, ())) == 1 and own[0] not in exact
    }


def class_respellings(
    names: Collection[str], known: Collection[str], source: object, warnings: list[str]
) -> dict[str, str]:
    """The `respellings` of classes, with a warning if there are any."""
    found = respellings(names, known)
    if found:
        warnings.append(
            f"{source}: its classes {listed(found)} were taken to be {listed(found.values())}"
        )
    return found


def lookalikes(names: Collection[str], source: object) -> list[str]:
    """A warning if some classes may be one that was typed in two ways."""
    alike = [one for own in _by_fold(names).values() if len(own) > 1 for one in own]
    warning = (
        f"{source}: {listed(alike, 6)} count as different classes. If they are not, spell them "
        "alike"
    )
    return [warning] if alike else []


def qualified(name: str, class_id: object) -> str:
    """The label of a class that shares its name with another, such as `crane (134)`."""
    return f"{name} ({class_id})"


def _by_fold(names: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        groups.setdefault(folded(name), []).append(name)
    return groups

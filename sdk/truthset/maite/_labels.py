"""Maps from class numbers to names: finding them, and checking one against another."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from truthset._tasks.class_lists import disambiguate_names, read_classes
from truthset_evaluators.class_names import in_natural_order, is_number
from truthset_schemas.cases import TestCase
from truthset_schemas.errors import InputError, listed

Names = dict[int, str]
BACKGROUND = "__background__"

_PLACEHOLDER = re.compile(r"(n/a|__background__|(label_|class_?)?\d+|)( \(\d+\))?", re.IGNORECASE)


def index2label_of(thing: Any) -> Names | None:
    """The map of a MAITE dataset or model, of a test case, or the map itself."""
    if (
        isinstance(thing, list | tuple)
        and thing
        and not hasattr(thing, "metadata")
        and isinstance(thing[0], tuple)
    ):
        return None  # A plain list of data.
    if thing is None or (
        isinstance(thing, Mapping | list | tuple) and not hasattr(thing, "metadata")
    ):
        found = thing
    elif isinstance(thing, TestCase):
        found = as_index2label(thing.labels)
    else:
        metadata = getattr(thing, "metadata", None)
        found = metadata.get("index2label") if isinstance(metadata, Mapping) else None
        found = found or getattr(thing, "index2label", None)
        found = found() if callable(found) else found  # On CheckMAITE's datasets it is a method.
    return read_classes(found) if found else None


def as_index2label(labels: Mapping[Any, str] | None) -> Names | None:
    """A test case's labels, numbered from 0 if their own keys are not numbers."""
    if not labels:
        return None
    if all(is_number(str(key)) for key in labels):
        return {int(key): name for key, name in labels.items()}
    return dict(enumerate(labels.values()))


def add_missing_labels(names: Names | None, labels: Iterable[str]) -> Names:
    """Add the labels that the map lacks. A numeric label keeps its number, if that is free."""
    found = dict(names or {})
    known = numbers_by_name(found)
    for label in in_natural_order(label for label in labels if label not in known):
        own = is_number(label) and int(label) >= 0 and int(label) not in found
        found[int(label) if own else max(found, default=-1) + 1] = label
    return found


def numbers_by_name(names: Names) -> dict[str, int]:
    """Each class's number, by its name, by its disambiguated name, and by the number as text."""
    spellings = {str(number): number for number in names}
    for mapping in (names, disambiguate_names(names)):
        spellings |= {name: number for number, name in mapping.items()}
    return spellings


def is_placeholder(name: str) -> bool:
    """Whether a name is only a placeholder, such as `N/A` or `LABEL_3`."""
    return bool(_PLACEHOLDER.fullmatch(name.strip()))


def _normalized(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", re.sub(r" \(\d+\)$", "", name)).strip().casefold()


def reconcile_labels(dataset: Names, model: Names, owner: str) -> Names:
    """The model's map in the dataset's spelling. Either may have classes that the other lacks.

    A number that both have must have one name, and a name that both have must have one number.
    """
    numbers_of: dict[str, list[int]] = {}
    for number, name in dataset.items():
        numbers_of.setdefault(_normalized(name), []).append(number)
    clashes = []
    for number, name in model.items():
        other = dataset.get(number)
        if is_placeholder(name):
            continue
        if (
            other is not None
            and not is_placeholder(other)
            and _normalized(other) != _normalized(name)
        ):
            clashes.append(f"{number} is {name!r} to the model and {other!r} to the dataset")
        elif number not in numbers_of.get(_normalized(name), [number]):
            clashes.append(
                f"{name!r} is {number} to the model and "
                f"{numbers_of[_normalized(name)][0]} to the dataset"
            )
    if clashes:
        raise InputError(
            f"{owner} and the dataset number their classes differently: {'; '.join(clashes[:3])}"
            f"{f'; and {len(clashes) - 3} more' if len(clashes) > 3 else ''}. To pair classes by "
            "name, use from_model(model, remap=True), or --remap"
        )
    if (
        model.get(0) == BACKGROUND
        and 0 in dataset
        and all(map(is_placeholder, model.values()))
        and len(model) > len(dataset)
    ):
        raise InputError(
            f"{owner} keeps 0 for the background and has no class names, while the dataset's 0 is "
            f"{dataset[0]!r}: give the model's classes, and pair them by name (--classes, --remap)"
        )
    return disambiguate_names(model) | {
        number: dataset[number] for number in model.keys() & dataset.keys()
    }


def match_spelling(labels: Iterable[str], model: Names) -> Names:
    """The model's map, in the spelling of labels that have no numbers."""
    labels = list(labels)
    spellings = {_normalized(label): label for label in labels} | {label: label for label in labels}
    uses = Counter(map(_normalized, model.values()))
    return disambiguate_names(model) | {
        number: spellings.get(name) or spellings.get(_normalized(name), name)
        for number, name in model.items()
        if uses[_normalized(name)] == 1
    }


def remap_by_name(dataset: Names, model: Names, renames: Mapping[str, str], owner: str) -> Names:
    """The model's map with each name as the dataset spells it, whatever their numbers."""
    if unknown := [name for name in renames if name not in model.values()]:
        raise InputError(
            f"{owner} has no class {listed(unknown)} to rename. It has {listed(model.values())}"
        )
    spellings = {_normalized(name): name for name in reversed(dataset.values())} | {
        name: name for name in dataset.values()
    }
    found = disambiguate_names(model)
    for number, name in model.items():
        wanted = renames.get(name, name)
        if not is_placeholder(wanted):
            found[number] = (
                spellings.get(wanted)
                or spellings.get(_normalized(wanted))
                or renames.get(name, found[number])
            )
    if dataset and set(dataset.values()).isdisjoint(found.values()):
        raise InputError(
            f"{owner} and the dataset share no class name. The model has {listed(model.values())}, "
            f"and the dataset {listed(dataset.values())}: rename some, as in remap={{'old': 'new'}}"
        )
    return found

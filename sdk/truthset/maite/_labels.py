"""Maps from class numbers to names: finding them, and checking one against another."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from truthset._tasks.class_lists import disambiguate_names, read_classes
from truthset_evaluators.class_names import in_natural_order, is_number
from truthset_schemas.cases import TestCase
from truthset_schemas.errors import InputError, listed

Names = dict[int, str]
Labels = Mapping[int, str] | Sequence[str]
BACKGROUND = "__background__"

_PLACEHOLDER = re.compile(r"(n/a|__background__|(label_|class_?)?\d+|)( \(\d+\))?", re.IGNORECASE)


def id_of(component: Any, default: str | None = None) -> str:
    """The id in a MAITE component's metadata, or else `default`, or else its name in Python."""
    default = default or getattr(component, "__name__", type(component).__name__)
    metadata = getattr(component, "metadata", None)
    return str(metadata.get("id") or default) if isinstance(metadata, Mapping) else str(default)


def index2label_of(thing: Any) -> Names | None:
    """The map of a MAITE dataset or model, of a test case, or the map itself."""
    labels: Any
    if isinstance(thing, Mapping | list | tuple | None) and not hasattr(thing, "metadata"):
        is_data = isinstance(thing, list | tuple) and thing and isinstance(thing[0], tuple | list)
        labels = None if is_data else thing
    elif isinstance(thing, TestCase):
        labels = as_index2label(thing.labels)
    else:
        metadata = getattr(thing, "metadata", None)
        labels = metadata.get("index2label") if isinstance(metadata, Mapping) else None
        labels = labels or getattr(thing, "index2label", None)
        labels = labels() if callable(labels) else labels  # In CheckMAITE it is a method.
    return read_classes(labels) if labels else None


def as_index2label(labels: Mapping[Any, str] | None) -> Names | None:
    """A test case's labels, numbered from 0 if their own keys are not numbers."""
    if not labels:
        return None
    if all(is_number(str(key)) for key in labels):
        return {int(key): name for key, name in labels.items()}
    return dict(enumerate(labels.values()))


def add_missing_labels(names: Names | None, labels: Iterable[str]) -> Names:
    """Add the labels that the map lacks. A numeric label keeps its number, if that is free."""
    extended = dict(names or {})
    known = numbers_by_name(extended)
    for label in in_natural_order(label for label in labels if label not in known):
        is_free = is_number(label) and int(label) >= 0 and int(label) not in extended
        extended[int(label) if is_free else max(extended, default=-1) + 1] = label
    return extended


def numbers_by_name(names: Names) -> dict[str, int]:
    """Each class's number, by its name, by its disambiguated name, and by the number as text."""
    spellings = {str(number): number for number in names}
    for mapping in (names, disambiguate_names(names)):
        spellings |= {name: number for number, name in mapping.items()}
    return spellings


def _is_placeholder(name: str) -> bool:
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
        if _is_placeholder(name):
            continue
        other, numbers = dataset.get(number, ""), numbers_of.get(_normalized(name), [number])
        if not _is_placeholder(other) and _normalized(other) != _normalized(name):
            clashes.append(f"{number} is {name!r} to the model and {other!r} to the dataset")
        elif number not in numbers:
            clashes.append(f"{name!r} is {number} to the model and {numbers[0]} to the dataset")
    if clashes:
        raise InputError(
            f"{owner} and the dataset number their classes differently: {'; '.join(clashes[:3])}"
            f"{f'; and {len(clashes) - 3} more' if len(clashes) > 3 else ''}. To pair classes by "
            "name, use from_model(model, remap=True), or --remap"
        )
    is_unnamed = model.get(0) == BACKGROUND and all(map(_is_placeholder, model.values()))
    if is_unnamed and 0 in dataset and len(model) > len(dataset):
        raise InputError(
            f"{owner} keeps 0 for the background and has no class names, while the dataset's 0 is "
            f"{dataset[0]!r}: give the model's classes, and pair them by name (--classes, --remap)"
        )
    shared = {number: dataset[number] for number in model.keys() & dataset.keys()}
    return disambiguate_names(model) | shared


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
    spellings = {_normalized(name): name for name in reversed(dataset.values())}
    spellings |= {name: name for name in dataset.values()}
    remapped = disambiguate_names(model)
    for number, name in model.items():
        wanted = renames.get(name, name)
        if not _is_placeholder(wanted):
            spelling = spellings.get(wanted) or spellings.get(_normalized(wanted))
            remapped[number] = spelling or renames.get(name, remapped[number])
    if dataset and set(dataset.values()).isdisjoint(remapped.values()):
        raise InputError(
            f"{owner} and the dataset share no class name. The model has {listed(model.values())}, "
            f"and the dataset {listed(dataset.values())}: rename some, as in remap={{'old': 'new'}}"
        )
    return remapped

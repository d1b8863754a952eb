"""Finds the fields of a ground truth and of some inferences that can be compared."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from truthset._viewer.drawing.registry import drawing_functions, drawn_fields
from truthset._viewer.drawing.scene import Scene
from truthset._viewer.formatting import inner_prefix, leaf_fields, nested_values, visible_fields
from truthset_schemas.annotation import ScoredInstance
from truthset_schemas.data_object import DataObject
from truthset_schemas.match_columns import label_of


class _Absent:
    def __str__(self) -> str:
        return "(absent)"


_ABSENT = _Absent()


class SharedField(NamedTuple):
    """A field's one or two names, and its true value followed by each model's."""

    names: list[str]
    values: list[Any]


def shared_fields(scenes: Sequence[Scene]) -> list[SharedField]:
    """Return the fields of one name, except those that the evaluator's own matches compare."""
    roots = [scenes[-1].ground_truth, *(scene.inference for scene in scenes)]
    matches = [match for scene in scenes for match in scene.matches]
    matched = {id(item) for match in matches for item in (match.source, match.target)}
    true_labels = {match.true for match in matches}
    marked = {passage.own_field for scene in scenes for passage in scene.passages}

    def is_compared(field: SharedField) -> bool:
        true, *predicted = field.values
        labels = map(label_of, true if isinstance(true, list) else [true])
        # A classifier leaves its label unset, and its match has the one with the highest score.
        if all(value is None for value in predicted) and all(
            label is not None and label in true_labels for label in labels
        ):
            return False
        is_blank = all(value is None or value == [] for value in field.values)
        return not (is_blank or marked.intersection(field.names) or _holds(field.values, matched))

    return list(filter(is_compared, list(_same_names(roots, "", matched)) or _only_pair(roots)))


def added_fields(true: Any, predicted: Any) -> Iterator[tuple[str, list[Any]]]:
    """Yield the fields that two subclasses of shapes add, and in which they differ."""
    own = []
    for item in true, predicted:
        drawn = drawn_fields(item)
        usual = {*drawn, *ScoredInstance.__dataclass_fields__}
        own.append({name: v for name, v in visible_fields(item) if drawn and name not in usual})
    for name, value in own[0].items():
        values = [value, own[1].get(name, value)]
        if values[0] != values[1] and not _holds(values, set()):
            yield name, values


def leaves(*owners: Any) -> Iterator[tuple[str, Any]]:
    """Yield the dotted name and the value of each nested field that has one."""
    return (leaf for owner in owners for leaf in leaf_fields(owner, _has_fields))


def _has_fields(value: Any) -> bool:
    """Whether a value is shown field by field. A shape is only named."""
    return isinstance(value, Mapping | DataObject) and not drawing_functions(value)


def _same_names(owners: Sequence[Any], prefix: str, matched: set[int]) -> Iterator[SharedField]:
    """Yield the fields that all have, and the keys that any of several nested dicts has."""
    fields = [dict(visible_fields(owner)) for owner in owners]
    are_dicts = bool(prefix) and all(isinstance(owner, Mapping) for owner in owners)
    for key in dict.fromkeys(key for own in fields for key in own):
        values = [own.get(key, _ABSENT) for own in fields]
        if all(map(_has_fields, values)) and not _holds(values, matched):
            yield from _same_names(values, inner_prefix(prefix, key), matched)
        elif are_dicts or all(key in own for own in fields):
            yield SharedField([prefix + key], values)


def _only_pair(roots: Sequence[Any]) -> list[SharedField]:
    """Pair a ground truth's only field with each inference's only one of the same type."""
    true, *inferences = (list(leaves(root)) for root in roots)
    if len(true) != 1:
        return []
    alike = [[leaf for leaf in own if _kind(leaf[1]) == _kind(true[0][1])] for own in inferences]
    if any(len(own) != 1 for own in alike):
        return []
    names, values = zip(true[0], *(own[0] for own in alike), strict=True)
    return [SharedField(list(dict.fromkeys(names)), list(values))]


def _kind(value: Any) -> tuple[type, ...]:
    return (list, *_kind(value[0])) if isinstance(value, list) and value else (type(value),)


def _holds(value: Any, matched: set[int]) -> bool:
    """Whether a value holds shapes or `matched` objects, which are not compared by position."""
    if isinstance(value, list | tuple):
        return any(_holds(item, matched) for _, item in nested_values(value))
    return isinstance(value, DataObject) and (
        id(value) in matched or bool(drawing_functions(value))
    )

"""Finds the annotations in a ground truth and an inference, and the match that each is in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from truthset._viewer.drawing import label_maps, shapes, times
from truthset._viewer.drawing.scene import Pair, Placed, Scene
from truthset._viewer.wording import brief, fields_of
from truthset_schemas.annotation import TextSegment
from truthset_schemas.data_object import DataObject
from truthset_schemas.match_columns import confidence_of, label_of
from truthset_schemas.scene_graph import Relation

_DRAWN = (*shapes.FLAT, *shapes.SOLID, *label_maps.TYPES, *times.TYPES, TextSegment, Relation)
_HOLDERS = (DataObject, Mapping, list, tuple)


def annotations_of(scene: Scene, *, with_hidden: bool) -> Iterator[Placed]:
    """The true ones, and then the predicted ones. Each pair is told whether it has any.

    The hidden ones are the predictions below the scene's least confidence that are in no pair.
    """
    for side, owner, end in (
        ("truth", scene.ground_truth, "target"),
        ("prediction", scene.inference, "source"),
    ):
        held = [(getattr(pair, end), pair) for pair in reversed(scene.pairs)]
        pairs = {id(item): pair for item, pair in held if isinstance(item, DataObject)}
        start = Placed(owner, side, "", owner, None, None, None)
        least = scene.least if side == "prediction" and not with_hidden else None
        yield from _within(start, pairs, seen := set[int](), least)
        for item, _ in held:  # An evaluator may match something that it made itself.
            if id(item) in pairs and id(item) not in seen:
                yield from _within(start._replace(item=item), pairs, seen, least)


def _within(
    placed: Placed, pairs: Mapping[int, Pair], seen: set[int], least: float | None
) -> Iterator[Placed]:
    """What is inside a wrapper has its label, its confidence and its match."""
    value, side, member, owner, label, confidence, pair = placed
    if isinstance(value, DataObject):
        seen.add(id(value))
        pair = pairs.get(id(value), pair)
        label = (
            (pair and (pair.true if side == "truth" else pair.predicted))
            or label_of(value)
            or label
        )
        if (
            side == "prediction"
            and (own := confidence_of(value)) is not None
            and value is not owner
        ):
            confidence = own
        if isinstance(value, _DRAWN):
            if pair:
                pair.is_drawn, confidence = True, pair.confidence
            yield Placed(value, side, member, owner, label, confidence, pair)
            return
        owner = value
    items = (("", item) for item in value) if isinstance(value, list | tuple) else fields_of(value)
    for name, item in items:
        is_weak = least is not None and id(item) not in pairs and _is_below(item, least)
        if isinstance(item, _HOLDERS) and not is_weak:
            inner = Placed(item, side, member or name, owner, label, confidence, pair)
            yield from _within(inner, pairs, seen, least)


def _is_below(item: Any, least: float) -> bool:
    confidence = confidence_of(item)
    return confidence is not None and confidence < least


def name_the_ends(pairs: Sequence[Pair], annotations: Sequence[Placed]) -> None:
    """Spell out each relation as a triplet, and name what has no label."""
    for item, side, _, owner, _, _, pair in annotations:
        if pair and isinstance(item, Relation) and len(ends := shapes.ends_of(item, owner)) == 2:
            subject, object_ = (label_of(one) or "object" for one in ends)
            text = f"{subject} \N{RIGHTWARDS ARROW} {item.predicate} \N{RIGHTWARDS ARROW} {object_}"
            setattr(pair, "true" if side == "truth" else "predicted", text)
    for pair in pairs:
        for name, item in (("true", pair.target), ("predicted", pair.source)):
            if getattr(pair, name) is None and item is not None:
                drawn = label_of(item) or type(item).__name__
                setattr(pair, name, drawn if pair.is_drawn else brief(item))

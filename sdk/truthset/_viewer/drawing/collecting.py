"""Walks a ground truth and an inference, calling the drawing function of each annotation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import truthset._viewer.drawing.builtin  # noqa: F401  Registers the built-in types.
from truthset._viewer.drawing.registry import DrawingFunction, drawing_functions, name_of
from truthset._viewer.drawing.scene import Arrow, Drawable, MatchRow, Primitive, Scene, Shape
from truthset._viewer.formatting import format_value, nested_values
from truthset_schemas.data_object import DataObject
from truthset_schemas.errors import shown
from truthset_schemas.match_columns import confidence_of, label_of

PARTS = ("mask", "keypoints")


def collect_drawables(scene: Scene, *, with_hidden: bool) -> Iterator[Drawable]:
    """Yield the true annotations and then the predicted ones, and record errors in the scene.

    Unmatched predictions below the scene's threshold are included only if `with_hidden`.
    """
    for side, root, end in (
        ("truth", scene.ground_truth, "target"),
        ("prediction", scene.inference, "source"),
    ):
        matched = [(getattr(match, end), match) for match in reversed(scene.matches)]
        matches = {id(item): match for item, match in matched if isinstance(item, DataObject)}
        threshold = scene.threshold if side == "prediction" and not with_hidden else None
        walker = _Walker(scene.errors, matches, threshold)
        yield from walker.walk(Drawable(root, side, owner=root))
        for item, _ in reversed(matched):  # An evaluator may match objects that it made itself.
            if id(item) in matches and id(item) not in walker.seen:
                yield from walker.walk(Drawable(item, side, owner=root))


@dataclass
class _Walker:
    """Walks one side. `matches` and `seen` are keyed by object identity."""

    errors: list[str]
    matches: Mapping[int, MatchRow] = field(default_factory=dict)
    threshold: float | None = None
    seen: set[int] = field(default_factory=set)

    def walk(self, node: Drawable, applied: Sequence[DrawingFunction] = ()) -> Iterator[Drawable]:
        """Functions in `applied` led to this node, so they are skipped, which ends recursion."""
        value, owner = node.item, node.owner
        if isinstance(value, DataObject):
            self.seen.add(id(value))
            node, owner = self._with_context(node), value
            for function in drawing_functions(value):
                if function not in applied and (results := self._call(function, value)) is not None:
                    yield from self._draw(node, results, (*applied, function))
                    return
        for name, item in nested_values(value):
            if not self._is_hidden(item):
                child = node._replace(item=item, member=node.member or name, owner=owner)
                yield from self.walk(child, applied)

    def _with_context(self, node: Drawable) -> Drawable:
        """An object's own match, label and confidence replace those of its container."""
        match = self.matches.get(id(node.item), node.match)
        matched_label = match and (match.true if node.side == "truth" else match.predicted)
        is_scored = node.side == "prediction" and node.item is not node.owner
        confidence = confidence_of(node.item) if is_scored else None
        return node._replace(
            match=match,
            label=matched_label or label_of(node.item) or node.label,
            confidence=node.confidence if confidence is None else confidence,
        )

    def _call(self, function: DrawingFunction, value: DataObject) -> list[Any] | None:
        """Return what a function draws an object as, or None if it fails."""
        try:
            returned = function(value)
            is_many = isinstance(returned, Iterable) and not isinstance(returned, str)
            results = [item for item in (returned if is_many else [returned]) if item is not None]
            for item in results:
                if not (isinstance(item, Primitive) or drawing_functions(item)):
                    raise TypeError(f"it returned {shown(item)}, which cannot be drawn")
        except Exception as error:
            self.errors.append(
                f"the drawing function {name_of(function)} failed on a {type(value).__name__}: "
                f"{type(error).__name__}: {error}"
            )
            return None
        return results

    def _draw(
        self, node: Drawable, results: list[Any], applied: Sequence[DrawingFunction]
    ) -> Iterator[Drawable]:
        for result in results:
            if isinstance(result, Primitive):
                if node.match:
                    node.match.is_drawn = True
                    node.match.is_relation |= isinstance(result, Arrow)
                confidence = node.match.confidence if node.match else node.confidence
                yield node._replace(
                    primitive=result, confidence=confidence, parts=self._parts(node)
                )
            elif result is node.item:
                yield from self.walk(node, applied)
            elif not self._is_hidden(result):
                yield from self.walk(node._replace(item=result, owner=node.item), applied)

    def _parts(self, node: Drawable) -> dict[str, Shape]:
        return {
            name: drawable.primitive
            for name in PARTS
            if isinstance(part := getattr(node.item, name, None), DataObject)
            for drawable in _Walker(self.errors).walk(Drawable(part, node.side))
            if isinstance(drawable.primitive, Shape) and drawable.primitive.surface == "image"
        }

    def _is_hidden(self, item: Any) -> bool:
        if self.threshold is None or id(item) in self.matches:
            return False
        confidence = confidence_of(item)
        return confidence is not None and confidence < self.threshold


def arrow_ends(drawable: Drawable) -> list[Any]:
    """Return the two objects that an arrow joins, from its owner's first list of annotations."""
    arrow, graph = drawable.primitive, drawable.owner
    for name in ("instances", *graph.__dataclass_fields__):
        items: Any = getattr(graph, name, None)
        first = items[0] if isinstance(items, list) and items else None
        if drawing_functions(first) and not isinstance(first, type(drawable.item)):
            return [items[index] for index in (arrow.start, arrow.end) if 0 <= index < len(items)]
    return []


def label_matches(matches: Sequence[MatchRow], drawables: Sequence[Drawable]) -> None:
    """Set the text of each relation to its triplet, and of each unlabelled object to a summary."""
    for drawable in drawables:
        arrow, match = drawable.primitive, drawable.match
        if match and isinstance(arrow, Arrow) and len(ends := arrow_ends(drawable)) == 2:
            start, end = (label_of(item) or "object" for item in ends)
            text = " \N{RIGHTWARDS ARROW} ".join([start, arrow.text, end])
            setattr(match, "true" if drawable.side == "truth" else "predicted", text)
    for match in matches:
        for name, item in (("true", match.target), ("predicted", match.source)):
            if getattr(match, name) is None and item is not None:
                label = label_of(item) or type(item).__name__
                setattr(match, name, label if match.is_drawn else format_value(item))

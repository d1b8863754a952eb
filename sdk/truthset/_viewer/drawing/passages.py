"""Lays annotations out as spans of a text."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from truthset._viewer.drawing.scene import Drawable, Passage, Scene, TextSpan
from truthset._viewer.formatting import visible_fields
from truthset_schemas.match_columns import label_of
from truthset_schemas.sample import Text

_SIDES = {"ground_truth": "truth", "inference": "prediction"}


def make_passages(member: str, owner: Any, spans: Sequence[Drawable]) -> Iterator[Passage]:
    """Yield a `Text`'s content and each field that the spans name, once a side if it has spans."""
    default = ["text"] if isinstance(owner, Text) else []
    for name in dict.fromkeys([*default, *(span.primitive.field for span in spans)]):
        if (text := _text_at(owner, name)) is None:
            continue
        title = member if member and name == "text" else ".".join(filter(None, [member, name]))
        in_field = [span for span in spans if span.primitive.field == name]
        if not in_field:
            yield Passage(title, [(text, [], [])])
            continue
        for side in ("truth", "prediction"):
            yield _split(f"{title}: {side}", text, [span for span in in_field if span.side == side])


def is_in_own_text(scene: Scene, drawable: Drawable) -> bool:
    """Whether it is a span of a text of the ground truth or the inference, and not the sample."""
    if not isinstance(drawable.primitive, TextSpan):
        return False
    root = drawable.primitive.field.partition(".")[0]
    return root in _SIDES and not hasattr(scene.sample, root)


def own_passages(scene: Scene, spans: Sequence[Drawable]) -> Iterator[Passage]:
    """Yield the texts that such spans name. A side with no spans shows its only text."""
    for root, side in _SIDES.items() if spans else ():
        own = [span for span in spans if span.primitive.field.partition(".")[0] == root]
        fields = visible_fields(getattr(scene, root))
        texts = [f"{root}.{name}" for name, value in fields if isinstance(value, str)]
        named = dict.fromkeys(span.primitive.field for span in own)
        for field in named or (texts if len(texts) == 1 else ()):
            marked = [s._replace(label=_tag(s)) for s in own if s.primitive.field == field]
            if (text := _text_at(scene, field)) is not None:
                name = field.partition(".")[2]
                yield replace(_split(f"{name}: {side}", text, marked), own_field=name)


def _tag(span: Drawable) -> str | None:
    """A match's labels may only repeat the words, so true words show what they were taken for."""
    match = span.match if span.side == "truth" else None
    return label_of(span.item) or (match.predicted if match and match.status == "wrong" else None)


def _text_at(owner: Any, path: str) -> str | None:
    for attribute in path.split("."):
        owner = getattr(owner, attribute, None)
    text = getattr(owner, "text", owner)
    return text if isinstance(text, str) else None


def _split(title: str, text: str, spans: Sequence[Drawable]) -> Passage:
    clipped = [
        (min(span.primitive.start, len(text)), min(span.primitive.end, len(text)), span)
        for span in spans
    ]
    cuts = sorted({0, len(text), *(cut for start, end, _ in clipped for cut in (start, end))})
    pieces: list[Any] = [(text[left:right], [], []) for left, right in pairwise(cuts)]
    for start, end, span in clipped:
        if span.match and label_of(span.item) is not None:
            span.match.quotes[span.side] = text[start:end]
        covered = pieces[bisect_left(cuts, start) : bisect_left(cuts, end)]
        for _, covering, _ in covered:
            covering.append(span)
        for _, _, ending in covered[-1:]:
            ending.append(span)
    return Passage(title, pieces)

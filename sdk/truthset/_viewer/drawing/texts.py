"""Splits texts at the boundaries of their annotated spans."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from truthset._viewer.drawing.scene import Drawable, Passage
from truthset_schemas.sample import Text


def make_passages(member: str, owner: Any, spans: Sequence[Drawable]) -> Iterator[Passage]:
    """Yield a `Text`'s content and each field that the spans name, once a side if it has spans."""
    default = ["text"] if isinstance(owner, Text) else []
    for name in dict.fromkeys([*default, *(span.primitive.field for span in spans)]):
        text = owner
        for attribute in name.split("."):
            text = getattr(text, attribute, None)
        if not isinstance(text := getattr(text, "text", text), str):
            continue
        title = member if member and name == "text" else ".".join(filter(None, [member, name]))
        in_field = [span for span in spans if span.primitive.field == name]
        if not in_field:
            yield Passage(title, [(text, [], [])])
            continue
        for side in ("truth", "prediction"):
            yield _split(f"{title}: {side}", text, [span for span in in_field if span.side == side])


def _split(title: str, text: str, spans: Sequence[Drawable]) -> Passage:
    clipped = [
        (min(span.primitive.start, len(text)), min(span.primitive.end, len(text)), span)
        for span in spans
    ]
    cuts = sorted({0, len(text), *(cut for start, end, _ in clipped for cut in (start, end))})
    return Passage(
        title,
        [
            (
                text[left:right],
                [span for start, end, span in clipped if start <= left and right <= end],
                [span for start, end, span in clipped if start < end == right],
            )
            for left, right in pairwise(cuts)
        ],
    )

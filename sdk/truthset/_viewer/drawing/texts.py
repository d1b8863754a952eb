"""Texts, with their marked spans."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from truthset._viewer.drawing.scene import Passage, Placed
from truthset_schemas.sample import Text


def passages_of(member: str, owner: Any, segments: Sequence[Placed]) -> Iterator[Passage]:
    """A text's own words, and each field that segments name: once for each side that marks it."""
    own = ["text"] if isinstance(owner, Text) else []
    for name in dict.fromkeys([*own, *(one.item.text_field for one in segments)]):
        text = owner
        for step in name.split("."):
            text = getattr(text, step, None)
        if not isinstance(text := getattr(text, "text", text), str):
            continue
        title = member if member and name == "text" else ".".join(filter(None, [member, name]))
        marking = [one for one in segments if one.item.text_field == name]
        for side in ("truth", "prediction") if marking else ():
            yield _passage(f"{title}: {side}", text, [one for one in marking if one.side == side])
        if not marking:
            yield Passage(title, [(text, [], [])])


def _passage(title: str, text: str, segments: Sequence[Placed]) -> Passage:
    spans = [
        (min(one.item.start, len(text)), min(one.item.end, len(text)), one) for one in segments
    ]
    cuts = sorted({0, len(text), *(at for start, end, _ in spans for at in (start, end))})
    return Passage(
        title,
        [
            (
                text[left:right],
                [one for start, end, one in spans if start <= left and right <= end],
                [one for start, end, one in spans if start < end == right],
            )
            for left, right in pairwise(cuts)
        ],
    )

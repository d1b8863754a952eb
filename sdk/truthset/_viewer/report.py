"""An evaluation as one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from markupsafe import Markup

from truthset._core.results.evaluation import Evaluation
from truthset._viewer.comparing import Duel
from truthset._viewer.drawing.scene import Scene
from truthset._viewer.facets import facets_of
from truthset._viewer.gallery import Gallery
from truthset._viewer.media import Roots
from truthset._viewer.numbers import NumberTable, headlines, metrics_of
from truthset._viewer.panels import Panels, attempted
from truthset._viewer.rendering import EMPTY_STYLE, render, static
from truthset._viewer.selection import Selection
from truthset.analysis._directions import direction_of
from truthset.analysis._measuring import UnknownMetricError, part_of, resolved, rows_of

_MOST_VALUES = 20


def report_of(
    whole: Evaluation,
    part: Evaluation,
    where: str | None,
    baseline: Evaluation | None,
    roots: Roots,
    samples: int,
) -> tuple[str, list[str]]:
    """The page about one part of an evaluation, and why any picture is missing from it."""
    gallery = Gallery(whole, roots)
    duel, changes = None, {}
    if baseline is not None:
        duel, before = Duel.of(baseline, whole).within(part), Gallery(baseline, roots)
        for change, every in duel.changes.items():
            rows = every[: (samples + 3) // 4]
            sides = (
                before.thumbnails(duel.baseline_rows(rows), None),
                gallery.thumbnails(rows, None),
            )
            changes[change] = list(zip(*sides, strict=True))
    scenes = gallery.thumbnails(gallery.picker.rows(part, Selection())[:samples], None)
    style = static("viewer.css")
    scripts = [_inert(static(name)) for name in ("plotly.js", "plots.js", "tables.js")]
    policy = (
        f"default-src 'none'; script-src {' '.join(map(_hash, scripts))}; "
        f"style-src {_hash(style)} {EMPTY_STYLE}; img-src data: blob:; base-uri 'none'; "
        "form-action 'none'"
    )
    page = render(
        "report.html",
        evaluation=whole,
        part=part,
        where=where,
        baseline=baseline,
        duel=duel,
        assumed=_assumed(part),
        changes=changes,
        panels=Panels(part),
        fields=attempted(lambda: _by_field(whole, part), quietly=True),
        scenes=scenes,
        policy=policy,
        style=Markup(style),
        scripts=list(map(Markup, scripts)),
    )
    return page, _notes([*scenes, *(pair[1] for pairs in changes.values() for pair in pairs)])


def _assumed(evaluation: Evaluation) -> list[str]:
    """A warning if the worst samples and the weak slices go by a guessed direction."""
    try:
        return direction_of(resolved(evaluation, None).name, None, evaluation).warnings
    except UnknownMetricError:
        return []


def _by_field(whole: Evaluation, part: Evaluation) -> str:
    """What the viewer leaves to clicks: the headline numbers for each value of each field."""
    names, tables = headlines(metrics_of(part)), {}
    for field, values in facets_of(whole).items():
        rows: dict[str, Any] = {}
        for value in values if len(values) <= _MOST_VALUES else ():
            if len(own := np.intersect1d(value.rows, rows_of(part))):
                metrics = metrics_of(part_of(whole, own))
                rows[value.text] = {"samples": len(own)} | {one: metrics.get(one) for one in names}
        if len(rows) > 1:
            tables[field] = NumberTable(rows)
    return render("panels/fields.html", tables=tables)


def _notes(scenes: Iterable[Scene]) -> list[str]:
    return list(dict.fromkeys(one.note for scene in scenes for one in scene.canvases if one.note))


def _inert(script: str) -> str:
    """Inside a page, these would end the script or change how the rest is parsed."""
    return re.sub(r"<(?=/script|script|!--)", r"\\x3c", script, flags=re.IGNORECASE)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

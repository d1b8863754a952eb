"""Renders an evaluation as one self-contained HTML file."""

from __future__ import annotations

import base64
import hashlib
import itertools
import re
import warnings
from typing import Any

import numpy as np
from markupsafe import Markup

from truthset._core.results.evaluation import Evaluation
from truthset._viewer.changed_samples import ChangedSamples
from truthset._viewer.comparing import PairedEvaluations
from truthset._viewer.facets import find_facets
from truthset._viewer.formatting import displayed_metrics, headline_metrics
from truthset._viewer.gallery import Gallery
from truthset._viewer.media import MediaRoots
from truthset._viewer.panels import Panels, panel
from truthset._viewer.rendering import EMPTY_STYLE, render, static
from truthset._viewer.selection import Selection
from truthset.analysis._directions import direction_of
from truthset.analysis._metrics import (
    UnknownMetricError,
    as_subset,
    resolve_metric,
    rows_of,
    subset_of,
)
from truthset_schemas.errors import TruthsetWarning

_MAX_VALUES = 20


def render_report(
    whole: Evaluation,
    part: Evaluation,
    where: str | None,
    baseline: Evaluation | None,
    roots: MediaRoots,
    samples: int,
) -> tuple[str, list[str]]:
    """Return the report on a slice of an evaluation, and a message for each missing media file."""
    gallery = Gallery(whole, roots)
    comparison, changed, changes = None, None, {}
    if baseline is not None:
        comparison = PairedEvaluations.pair(baseline, whole).within(part)
        changed = ChangedSamples(comparison.pairs, Gallery(baseline, roots), gallery)
        for change, rows in changed.rows.items():
            changes[change] = changed.cards(rows[: (samples + 3) // 4])
    worst = gallery.cards(gallery.samples.rows(part, Selection())[:samples], Selection())
    drawn = [entry[-1].scene for entry in itertools.chain(worst, *changes.values())]
    for error in list(dict.fromkeys(error for scene in drawn for error in scene.errors))[:3]:
        warnings.warn(error, TruthsetWarning, stacklevel=2)
    panels = Panels(part)
    if reason := panels.why_no_metrics():
        warnings.warn(f"the report lacks metrics. {reason}", TruthsetWarning, stacklevel=2)
    style = static("viewer.css")
    scripts = [_escape_script(static(name)) for name in ("plotly.js", "plots.js", "tables.js")]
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
        comparison=comparison,
        direction_warnings=_direction_warnings(part),
        changed=changed,
        changes=changes,
        panels=panels,
        fields=_by_field(whole, part),
        worst=worst,
        basis=gallery.samples.order(Selection()).basis,
        advice=gallery.samples.advice(Selection()),
        policy=policy,
        style=Markup(style),
        scripts=list(map(Markup, scripts)),
    )
    notes = (canvas.note for scene in drawn for canvas in scene.canvases if canvas.note)
    return page, list(dict.fromkeys(notes))


def _direction_warnings(evaluation: Evaluation) -> list[str]:
    """Return a warning if the direction of the score metric is guessed."""
    try:
        return direction_of(resolve_metric(evaluation, None).name, None, evaluation).warnings
    except UnknownMetricError:
        return []


@panel()
def _by_field(whole: Evaluation, part: Evaluation) -> str:
    """Render the headline metrics for each value of each field that has few values."""
    names, tables = headline_metrics(displayed_metrics(as_subset(part))), {}
    for field, values in find_facets(whole).items():
        rows: dict[str, Any] = {}
        for value in values if len(values) <= _MAX_VALUES else ():
            if len(selected := np.intersect1d(value.rows, rows_of(part))):
                metrics = displayed_metrics(subset_of(whole, selected))
                headlines = {name: metrics.get(name) for name in names}
                rows[value.text] = {"samples": len(selected)} | headlines
        if len(rows) > 1 and names:
            tables[field] = rows
    return render("panels/fields.html", tables=tables)


def _escape_script(script: str) -> str:
    """Escape the sequences that would end an inline script or change how it is parsed."""
    return re.sub(r"<(?=/script|script|!--)", r"\\x3c", script, flags=re.IGNORECASE)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

"""Loads templates and static files."""

from __future__ import annotations

import functools
import importlib.util
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from truthset._core.results.tracking import tag_texts
from truthset._core.store.references import evaluator_key
from truthset._viewer import formatting, naming
from truthset._viewer.drawing import markup
from truthset._viewer.drawing.scene import STATUSES, SWITCH
from truthset._viewer.field_sheet import first_difference
from truthset_schemas.errors import counted

_HERE = Path(__file__).parent
# Each is served as one file, joined in this order.
_BUNDLES = {
    "viewer.css": ("page.css", "leaderboard.css", "gallery.css", "sample.css", "sound.css"),
    "sample.js": (
        "sample.js",
        "tags.js",
        "zoom.js",
        "values.js",
        "frames.js",
        "timeline.js",
        "sound.js",
    ),
}
STATIC = (*_BUNDLES, "plotly.js", "plots.js", "tables.js", "navigation.js", "leaderboard.js")
# The hash of the empty style element that Plotly adds, and then fills through the DOM.
EMPTY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"


def render(template: str, /, **values: Any) -> str:
    """Render a template. Every value is escaped."""
    page = _environment().get_template(template).render(values)
    return page if page.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", page)


@functools.cache
def static(name: str) -> str:
    """Return one of the `STATIC` files. Plotly's script comes from its Python package."""
    paths = [_HERE / "static" / part for part in _BUNDLES.get(name, [name])]
    if name == "plotly.js":
        package: Any = importlib.util.find_spec("plotly")
        paths = [Path(package.origin).parent / "package_data" / "plotly.min.js"]
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


@functools.cache
def _plotly_style_ids() -> list[str]:
    """Plotly adds map styles, which our policy blocks, unless elements with these ids exist."""
    return re.findall(r'getElementById\("([0-9a-f]{64})"\)', static("plotly.js"))


def _cells(row: Mapping[str, Any], columns: Sequence[str]) -> Markup:
    """Render a row of cells. The macro `cell` is too slow for a thousand classes."""
    cells = []
    for value in map(row.get, columns):
        text = formatting.format_number(value)
        if not isinstance(value, int | float | None):
            value, text = escape(value), escape(text)
        cells.append(f'<td class="number" data-value="{value}">{text}</td>')
    return Markup("".join(cells))


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {
        "number": formatting.format_number,
        "fields": lambda value: list(formatting.flatten_fields(value)),
        "counted": counted,
        "columns": formatting.columns_of,
        "cells": _cells,
    }
    environment.globals |= {
        "STATUSES": STATUSES,
        "SWITCH": SWITCH,
        "markup": markup,
        "is_bare": formatting.is_bare,
        "first_difference": first_difference,
        "plotly_style_ids": _plotly_style_ids,
        "all_settings": naming.all_settings,
        "baseline_groups": naming.baseline_groups,
        "evaluator_key": evaluator_key,
        "info_of": naming.info_of,
        "main_settings": naming.main_settings,
        "run_names": naming.run_names,
        "tag_texts": tag_texts,
    }
    return environment

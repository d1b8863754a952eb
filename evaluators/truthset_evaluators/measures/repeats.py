"""Leaves out of a displayed table of classes the columns that only repeat another."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from truthset_evaluators.measures.definitions import MatchMeasure, Measure

Table = Mapping[str, Mapping[str, Any]]


def without_repeats(classes: Table, measures: Mapping[str, Measure]) -> Table:
    """For one class, a macro average equals the micro average of the same measure."""
    plain = {
        name: replace(measure, description="")
        for name, measure in measures.items()
        if isinstance(measure, MatchMeasure)
    }
    repeats = {
        name
        for name, measure in plain.items()
        if measure.average == "macro" and replace(measure, average="micro") in plain.values()
    }
    return {
        label: {name: value for name, value in row.items() if name not in repeats}
        for label, row in classes.items()
    }

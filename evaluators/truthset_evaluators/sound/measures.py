"""Declares every metric of the sound tasks: overall, per class and per clip."""

from __future__ import annotations

from truthset_evaluators.measures.counts import RATES
from truthset_evaluators.measures.definitions import Mean, Measure, Sum
from truthset_evaluators.measures.shorthand import average_precisions, higher, lower
from truthset_schemas.frozen import FrozenDict


def _measures() -> dict[str, Measure]:
    measures = (
        average_precisions("map", "window_map", "average_precision")
        | higher("accuracy", "balanced_accuracy", "top_3_accuracy", per_class="recall")
        | higher("support", "mean_affinity", "true_class_probability", "window_call_recall")
        | higher("intersection_f1", "psds", "psds1", "psds2")
        | higher("score", per_class="f1")
    )
    measures["jaccard"] = Mean("jaccard", lower_is_better=False)
    for name in ("pairs", "false_alarms", "misses"):
        measures[name] = Sum(name, lower_is_better=name != "pairs")
    for family in ("", "window_", "segment_", "event_"):
        measures |= higher(*(family + name for name in RATES))
        measures |= higher(f"{family}f1_macro", per_class=f"{family}f1")
    for family in ("segment_", "event_"):
        kinds = "error", "substitution", "deletion", "insertion"
        measures |= lower(*(f"{family}{kind}_rate" for kind in kinds))
    return measures


MEASURES = FrozenDict(_measures())

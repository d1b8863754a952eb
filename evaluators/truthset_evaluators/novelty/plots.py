"""Plots the mean scores of each round."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.novelty.outcomes import Outcomes
from truthset_evaluators.novelty.summary import TOP_K
from truthset_schemas.plot import Curve, CurvePlot, Plot


def plots_of(outcomes: Outcomes) -> list[Plot]:
    """Plot the agent's novelty scores against the truth, and its accuracy."""
    if outcomes.rounds is None:
        return []
    rounds, inverse, sizes = np.unique(outcomes.rounds, return_inverse=True, return_counts=True)

    def plot(title: str, y_label: str, series: dict[str, NDArray[Any] | None]) -> Plot:
        curves = [
            Curve(rounds.tolist(), (np.bincount(inverse, values) / sizes).tolist(), label)
            for label, values in series.items()
            if values is not None
        ]
        return CurvePlot(title, "Round", y_label, curves)

    novelty = {
        "World changed (agent)": outcomes.detection,
        "Unknown class (agent)": outcomes.unknown,
        "Novel (truth)": outcomes.novel,
    }
    plots = [plot("Novelty over rounds", "Mean novelty score", novelty)]
    if (ranks := outcomes.ranks) is not None:
        accuracy: dict[str, NDArray[Any] | None] = {f"Top {k}": ranks <= k for k in TOP_K}
        plots.append(plot("Accuracy over rounds", "Accuracy", accuracy))
    return plots

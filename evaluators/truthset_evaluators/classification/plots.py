"""The confusion matrix, and the ROC, precision-recall and calibration curves."""

from __future__ import annotations

import numpy as np

from truthset_evaluators.classification.summary import Summary
from truthset_evaluators.plots import confusion_plot, thinned_curve
from truthset_schemas.plot import Curve, CurvePlot, Plot


def plots_of(summary: Summary) -> list[Plot]:
    """Return the plots that apply to these decisions."""
    decisions = summary.decisions
    plots: list[Plot] = []
    if not decisions.is_multilabel:
        plots += confusion_plot(decisions.classes, decisions.truth, decisions.predicted)
    if decisions.scores is not None:
        plots += _ranking_plots(summary)
    if summary.calibration is not None and summary.calibration[0].any():
        counts, sums, true = (values[summary.calibration[0] > 0] for values in summary.calibration)
        curve = Curve(
            (sums / counts).tolist(), (true / counts).tolist(), extra={"count": counts.tolist()}
        )
        plots.append(CurvePlot("Calibration", "Mean score", "Share that came true", [curve]))
    return plots


def _ranking_plots(summary: Summary) -> list[Plot]:
    decisions = summary.decisions
    rocs, precisions = [], []
    for label in np.flatnonzero(summary.support).tolist():
        if decisions.positive in (None, label):
            ranking, name = summary.ranking(label), decisions.classes[label]
            true, false = ranking.accepted
            recall = true / true[-1]
            precisions.append(thinned_curve(recall[1:], true[1:] / (true + false)[1:], name))
            if ranking.has_both:
                rocs.append(thinned_curve(false / false[-1], recall, name))
    plots = (
        CurvePlot("ROC", "False positive rate", "True positive rate", rocs),
        CurvePlot("Precision and recall", "Recall", "Precision", precisions),
    )
    return [plot for plot in plots if plot.curves]

"""Confidence intervals, model comparison, weak slices, error analysis and release gates."""

from typing import TYPE_CHECKING

from truthset_schemas.lazy import exports, load_on_use

if TYPE_CHECKING:
    from truthset.analysis._check import Outcome, Verdict, check
    from truthset.analysis._comparison import Comparison, Difference, compare
    from truthset.analysis._error_analysis import (
        Calibration,
        CalibrationBin,
        Confusion,
        ErrorType,
        LabelError,
        calibration,
        confusion_matrix,
        error_types,
        label_errors,
    )
    from truthset.analysis._gates import Gate, read_gates
    from truthset.analysis._intervals import Estimate, interval, intervals
    from truthset.analysis._mending import apply_label_errors
    from truthset.analysis._object_slices import where_objects
    from truthset.analysis._operating_points import OperatingPoint, fit_thresholds, operating_point
    from truthset.analysis._weak_slices import WeakSlice, weak_slices

load_on_use(
    globals(),
    exports("truthset.analysis._comparison", "Comparison", "Difference", "compare")
    | exports(
        "truthset.analysis._error_analysis",
        "Calibration",
        "CalibrationBin",
        "Confusion",
        "ErrorType",
        "LabelError",
        "calibration",
        "confusion_matrix",
        "error_types",
        "label_errors",
    )
    | exports("truthset.analysis._check", "Outcome", "Verdict", "check")
    | exports("truthset.analysis._gates", "Gate", "read_gates")
    | exports("truthset.analysis._intervals", "Estimate", "interval", "intervals")
    | exports("truthset.analysis._mending", "apply_label_errors")
    | exports("truthset.analysis._object_slices", "where_objects")
    | exports(
        "truthset.analysis._operating_points", "OperatingPoint", "fit_thresholds", "operating_point"
    )
    | exports("truthset.analysis._weak_slices", "WeakSlice", "weak_slices"),
)

__all__ = [
    "Calibration",
    "CalibrationBin",
    "Comparison",
    "Confusion",
    "Difference",
    "ErrorType",
    "Estimate",
    "Gate",
    "LabelError",
    "OperatingPoint",
    "Outcome",
    "Verdict",
    "WeakSlice",
    "apply_label_errors",
    "calibration",
    "check",
    "compare",
    "confusion_matrix",
    "error_types",
    "fit_thresholds",
    "interval",
    "intervals",
    "label_errors",
    "operating_point",
    "read_gates",
    "weak_slices",
    "where_objects",
]

"""Is it really better, where does it fail, why, and may it ship?"""

from typing import TYPE_CHECKING

from truthset._lazy import load_on_use

if TYPE_CHECKING:
    from truthset.analysis._comparing import Comparison, Difference, compare
    from truthset.analysis._gates import Gate, Outcome, Verdict, check, read_gates
    from truthset.analysis._intervals import Estimate, interval, intervals
    from truthset.analysis._object_slices import where_objects
    from truthset.analysis._operating_points import OperatingPoint, fit_thresholds, operating_point
    from truthset.analysis._weak_slices import WeakSlice, weak_slices
    from truthset.analysis._why import (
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

load_on_use(
    globals(),
    {
        "Calibration": "truthset.analysis._why",
        "CalibrationBin": "truthset.analysis._why",
        "Comparison": "truthset.analysis._comparing",
        "Confusion": "truthset.analysis._why",
        "Difference": "truthset.analysis._comparing",
        "ErrorType": "truthset.analysis._why",
        "Estimate": "truthset.analysis._intervals",
        "Gate": "truthset.analysis._gates",
        "LabelError": "truthset.analysis._why",
        "OperatingPoint": "truthset.analysis._operating_points",
        "Outcome": "truthset.analysis._gates",
        "Verdict": "truthset.analysis._gates",
        "WeakSlice": "truthset.analysis._weak_slices",
        "calibration": "truthset.analysis._why",
        "check": "truthset.analysis._gates",
        "compare": "truthset.analysis._comparing",
        "confusion_matrix": "truthset.analysis._why",
        "error_types": "truthset.analysis._why",
        "fit_thresholds": "truthset.analysis._operating_points",
        "interval": "truthset.analysis._intervals",
        "intervals": "truthset.analysis._intervals",
        "label_errors": "truthset.analysis._why",
        "operating_point": "truthset.analysis._operating_points",
        "read_gates": "truthset.analysis._gates",
        "weak_slices": "truthset.analysis._weak_slices",
        "where_objects": "truthset.analysis._object_slices",
    },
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

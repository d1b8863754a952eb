"""Is it really better, where does it fail, why, and may it ship?"""

from typing import TYPE_CHECKING

from truthset._lazy import load_on_use

if TYPE_CHECKING:
    from truthset.analysis._comparing import Comparison, compare
    from truthset.analysis._gates import Gate, check, read_gates
    from truthset.analysis._intervals import Estimate, interval, intervals
    from truthset.analysis._object_slices import where_objects
    from truthset.analysis._operating_points import fit_thresholds, operating_point
    from truthset.analysis._weak_slices import WeakSlice, weak_slices
    from truthset.analysis._why import calibration, confusion_matrix, error_types, label_errors

load_on_use(
    globals(),
    {
        "Comparison": "truthset.analysis._comparing",
        "Estimate": "truthset.analysis._intervals",
        "Gate": "truthset.analysis._gates",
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
    "Comparison",
    "Estimate",
    "Gate",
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

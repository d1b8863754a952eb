"""The names that the command line imports. See `_metrics`."""

from truthset.analysis._metrics import as_subset as as_drawn
from truthset.analysis._metrics import metric_value as value_of
from truthset.analysis._metrics import resolve_metric as resolved

__all__ = ["as_drawn", "resolved", "value_of"]

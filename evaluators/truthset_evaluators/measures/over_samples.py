"""See `measures.computing`."""

from truthset_evaluators.measures.computing import metric_column, per_sample

__all__ = ["metric_column", "per_sample"]

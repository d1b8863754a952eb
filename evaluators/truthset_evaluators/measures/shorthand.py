"""See `measures.declared`."""

from truthset_evaluators.measures.declared import average_precisions, higher, lower

__all__ = ["average_precisions", "higher", "lower"]

"""See `classification.label_fields`."""

from truthset_evaluators.classification.label_fields import meaning_by_name

__all__ = ["meaning_by_name"]

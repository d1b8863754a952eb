"""A dataset's results from the labels that a multi-label classifier predicts."""

__all__ = []

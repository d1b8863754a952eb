"""Checks that an evaluator keeps its contract."""

from truthset._testing.checks import check_evaluator

__all__ = ["check_evaluator"]

"""The same as `kolena.workflow.test_case`."""

from truthset._kolena.test_case import TestCase

__all__ = ["TestCase"]

"""The same as `kolena.workflow.test_suite`."""

from truthset._kolena.test_suite import TestSuite

__all__ = ["TestSuite"]

"""The same as `kolena.workflow.test_run`."""

from truthset._kolena.test_run import TestRun, test

__all__ = ["TestRun", "test"]

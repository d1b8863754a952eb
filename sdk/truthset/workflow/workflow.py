"""The same as `kolena.workflow.workflow`."""

from truthset._kolena.workflow import Workflow

__all__ = ["Workflow"]

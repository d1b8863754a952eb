"""The same as `kolena.workflow.workflow`."""

from truthset._kolena.stored import Workflow

__all__ = ["Workflow"]

"""The same as `kolena.workflow.define_workflow`."""

from truthset._kolena.define_workflow import define_workflow

__all__ = ["define_workflow"]

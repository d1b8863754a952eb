"""The same as `kolena.workflow.define_workflow`."""

from truthset._kolena.model import define_workflow

__all__ = ["define_workflow"]

"""The same as `kolena.workflow.model`."""

from truthset._kolena.model import Model

__all__ = ["Model"]

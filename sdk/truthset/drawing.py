"""Tell the viewer and reports how to draw your own types."""

# The built-in functions are registered first, so that users' take precedence.
import truthset._viewer.drawing.builtin  # noqa: F401
from truthset._viewer.drawing.registry import register

__all__ = ["register"]

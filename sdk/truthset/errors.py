"""The errors that Kolena's programs catch, under its names. Each is a `TruthsetError`."""

from truthset._kolena.errors import (
    FrozenObjectError,
    IncorrectUsageError,
    InputValidationError,
    KolenaError,
    NameConflictError,
    WorkflowMismatchError,
)
from truthset_schemas.errors import NotFoundError

__all__ = [
    "FrozenObjectError",
    "IncorrectUsageError",
    "InputValidationError",
    "KolenaError",
    "NameConflictError",
    "NotFoundError",
    "WorkflowMismatchError",
]

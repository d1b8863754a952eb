"""The errors that Kolena's programs catch, under its names. Each is a `TruthsetError`."""

from truthset._kolena.errors import (
    DuplicateDatapointIdError,
    FrozenObjectError,
    IncorrectUsageError,
    InputValidationError,
    KolenaError,
    NameConflictError,
    WorkflowMismatchError,
)
from truthset_schemas.errors import NotFoundError

__all__ = [
    "DuplicateDatapointIdError",
    "FrozenObjectError",
    "IncorrectUsageError",
    "InputValidationError",
    "KolenaError",
    "NameConflictError",
    "NotFoundError",
    "WorkflowMismatchError",
]

"""Kolena's exception classes."""

from collections.abc import Sequence
from typing import Any

from truthset_schemas.errors import InputError, TruthsetError, UsageError

KolenaError = TruthsetError
InputValidationError = InputError


class DuplicateDatapointIdError(InputError):
    """Rows of an upload have the same id. `duplicate_ids` has the first few such ids."""

    def __init__(self, *args: Any, duplicate_ids: Sequence[dict[str, Any]] = ()) -> None:
        super().__init__(*args)
        self.duplicate_ids = list(duplicate_ids)


class IncorrectUsageError(UsageError, RuntimeError):
    """A class or a function is used in a way that cannot work."""


class NameConflictError(InputError):
    """The store already has something else under that name."""


class WorkflowMismatchError(UsageError):
    """Things of different workflows are used together."""


class FrozenObjectError(UsageError, AttributeError, RuntimeError):
    """An attribute of a stored case, suite or model was assigned to."""

"""The errors that Kolena's programs catch, under its names. Each is a `TruthsetError`."""

from truthset_schemas.errors import InputError, NotFoundError, TruthsetError, UsageError

__all__ = [
    "FrozenObjectError",
    "IncorrectUsageError",
    "InputValidationError",
    "KolenaError",
    "NameConflictError",
    "NotFoundError",
    "WorkflowMismatchError",
]

KolenaError = TruthsetError
InputValidationError = InputError


class IncorrectUsageError(UsageError, RuntimeError):
    """A workflow's class or function is used in a way that cannot work."""


class NameConflictError(InputError):
    """The store already has something else under that name."""


class WorkflowMismatchError(UsageError):
    """Things of different workflows are used together."""


class FrozenObjectError(UsageError, AttributeError, RuntimeError):
    """An attribute of a stored case, suite or model was assigned to."""

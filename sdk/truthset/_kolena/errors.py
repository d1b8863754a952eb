"""Kolena's exception classes."""

from truthset_schemas.errors import InputError, TruthsetError, UsageError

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

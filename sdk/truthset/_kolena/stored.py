"""A workflow, and what its cases, suites and models share: a record in the default store."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from truthset._core.store.history import History, Record, histories
from truthset._core.store.store import Store
from truthset._kolena.errors import (
    FrozenObjectError,
    IncorrectUsageError,
    NameConflictError,
    WorkflowMismatchError,
)
from truthset_schemas.cases import validate_description
from truthset_schemas.composite import check_mirrored_classes
from truthset_schemas.declarations import field_types
from truthset_schemas.errors import (
    DeclarationError,
    InputError,
    UsageError,
    listed,
    require_name,
    shown,
)
from truthset_schemas.sample import Composite, GroundTruth, Inference, TestSample
from truthset_schemas.settings import Setting

_RESERVED = ("fr", "classification", "detection", "keypoints")
H = TypeVar("H", bound="Stored")
V = TypeVar("V", bound="Versioned")
_TAGS = Setting(set[str], "a set of text", then=sorted, strict=False)


@dataclass(frozen=True)
class Workflow:
    """The types of one kind of test. Its name is the `task` of its evaluations."""

    name: str
    test_sample_type: type[TestSample]
    ground_truth_type: type[GroundTruth]
    inference_type: type[Inference]

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", require_name("Workflow", self.name).strip())
        if self.name.lower() in _RESERVED:
            raise InputError(
                f"Workflow.name cannot be {self.name!r}: {listed(_RESERVED)} are reserved"
            )
        for name, base in (
            ("test_sample_type", TestSample),
            ("ground_truth_type", GroundTruth),
            ("inference_type", Inference),
        ):
            given = getattr(self, name)
            if not (isinstance(given, type) and issubclass(given, base)):
                raise DeclarationError(
                    f"Workflow.{name} cannot be {shown(given)}: "
                    f"it takes a subclass of {base.__name__}"
                )
            field_types(given)
            if base is not TestSample and issubclass(self.test_sample_type, Composite):
                check_mirrored_classes(self.test_sample_type, given)


class Stored:
    """A handle on one stored version. Only its own `edit` moves it to a later one."""

    __test__ = False
    workflow: ClassVar[Workflow]
    _kind: ClassVar[str]
    _root: Path
    _record: Record

    @property
    def name(self) -> str:
        """The name, which is unique within the workflow."""
        return str(self._record["name"])

    def __setattr__(self, name: str, value: object) -> None:
        if isinstance(getattr(type(self), name, None), property):
            owner = type(self).__name__
            raise FrozenObjectError(f"{owner}.{name} cannot be assigned to: it is stored")
        super().__setattr__(name, value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stored) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity()[:-1])  # An edit must not move it within a dict.

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} version {self._record['version']}>"

    def _identity(self) -> tuple[Any, ...]:
        return self._kind, self.workflow.name, self.name, self._record["version"]

    @classmethod
    def _bound_workflow(cls) -> Workflow:
        if not hasattr(cls, "workflow"):
            raise IncorrectUsageError(
                f"this {cls.__name__} has no workflow: use the one that define_workflow returns"
            )
        return cls.workflow

    @classmethod
    def _history_of(cls, name: str) -> History:
        workflow = cls._bound_workflow()
        return History(Store().path, cls._kind, workflow.name, require_name(cls.__name__, name))

    @property
    def _history(self) -> History:
        return History(self._root, self._kind, self.workflow.name, self.name)

    @classmethod
    def _from_record(cls: type[H], root: Path, record: Record) -> H:
        handle = cls.__new__(cls)
        handle._set_record(root, record)
        return handle

    @classmethod
    def _load_all(cls, tags: object) -> list[Any]:
        workflow, root = cls._bound_workflow().name, Store().path
        wanted = set(sorted_tags(cls.__name__, tags or ()))
        in_workflow = (
            history for history in histories(root, cls._kind) if history.workflow == workflow
        )
        handles: list[Any] = [cls._from_record(root, history.read()) for history in in_workflow]
        return [handle for handle in handles if wanted <= handle.tags]

    def _set_record(self, root: Path, record: Record) -> None:
        self._root, self._record = root, record

    @classmethod
    def _create_record(cls, history: History, record: Record) -> Record:
        """Write version 0 of a name that must be new."""

        def first(latest: Record | None) -> Record:
            if latest is not None:
                raise NameConflictError(f"the {history} exists: use {cls.__name__}.load")
            return record

        return history.update(first, first=0)

    @classmethod
    def _check_same_workflow(cls, other: object, wanted: type[Stored], root: Path) -> None:
        """Raise unless `other` is a `wanted` of this workflow and this store."""
        if not isinstance(other, wanted):
            raise UsageError(f"a workflow's {wanted.__name__} is needed, not {shown(other)}")
        if other.workflow.name != cls.workflow.name:
            raise WorkflowMismatchError(
                f"the {other._history} is of the workflow {other.workflow.name!r}, "
                f"not of {cls.workflow.name!r}"
            )
        if other._root != root:
            raise IncorrectUsageError(
                f"the {other._history} is in the store {other._root}, not in {root}"
            )


class Versioned(Stored):
    """A case or a suite, which has a version for each edit."""

    @property
    def version(self) -> int:
        """The version number. Version 0 is empty."""
        return int(self._record["version"])

    @property
    def description(self) -> str:
        """What it is for."""
        return str(self._record["description"])

    @classmethod
    def load(cls: type[V], name: str, version: int | None = None) -> V:
        """Return a version, by default the latest. Raises `NotFoundError`."""
        history = cls._history_of(name)
        return cls._from_record(history.root, history.read(version))


class BaseEditor:
    """What the editors of cases and of suites share."""

    _edits: list[Any]
    _reset: bool
    _description: str | None = None
    _is_closed = False

    def description(self, description: str) -> None:
        """Replace the description."""
        self._check_open()
        self._description = validate_description("Editor", description)

    def _check_open(self) -> None:
        if self._is_closed:
            raise IncorrectUsageError("this edit is over: make changes within its `with` block")

    def _has_changes(self) -> bool:
        return bool(self._edits or self._reset or self._description is not None)


def sorted_tags(owner: str, tags: Any) -> list[str]:
    """Validate a collection of tags. One string is refused, since Kolena would split it."""
    tags = list(tags) if isinstance(tags, Iterable) and not isinstance(tags, str) else tags
    return [] if tags == [] else list(_TAGS.validate("tags", tags, owner))

"""Where inferences come from: a model to call, or predictions already made."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Generic, TypeVar, overload

from truthset_schemas.cases import Provenance, TestCase
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, checked_count, checked_name, shown
from truthset_schemas.lazy import provided
from truthset_schemas.sample import Inference, TestSample

I = TypeVar("I", bound=Inference, covariant=True)  # noqa: E741
I1 = TypeVar("I1", bound=Inference)


@dataclass(frozen=True)
class Model:
    """A name, and a function from one sample to one inference. It may be `async`.

    Attributes
    ----------
    version
        Anything that changes when the answers may, such as a hash of the weights. A store keeps a
        versioned model's inferences for later evaluations. Without a version, it keeps them only
        to resume an evaluation that did not finish.
    batch_size
        If given, `infer` takes a list of up to this many samples, and returns one inference each.
    """

    name: str
    infer: Callable[[Any], Any]
    _: KW_ONLY
    version: str | int | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        checked_name("Model", self.name)
        if not callable(self.infer):
            raise InputError(
                f"Model.infer cannot be {shown(self.infer)}: it takes a function of one sample. "
                "For inferences already made, use Predictions"
            )
        if not isinstance(self.version, int | None):
            checked_name("Model", self.version, "version")
        if self.batch_size is not None:
            object.__setattr__(
                self, "batch_size", checked_count("Model.batch_size", self.batch_size)
            )

    def _for_cases(self, cases: Sequence[TestCase[Any, Any]]) -> tuple[Model, str]:
        """The model as it will answer on these cases, and text that changes with its answers."""
        return self, ""

    def _expect(self, samples: Sequence[Any]) -> None:
        """These are asked about next, so what they need can be loaded meanwhile."""


@dataclass(frozen=True)
class PredictionContent:
    """Inferences, and the sample or the sample id of each, unless they go by position."""

    inferences: Column
    keys: Sequence[str | TestSample] | None = None
    provenance: Provenance = field(default_factory=Provenance)


class Predictions(Sequence[I], Generic[I]):
    """A model's name, and the inferences that it has already made.

    Parameters
    ----------
    inferences
        A list in the order of the test case's samples, or a dict by sample or by sample id.
    """

    def __init__(self, name: str, inferences: Iterable[I] | Mapping[Any, I]) -> None:
        self._name = checked_name("Predictions", name)
        if not isinstance(inferences, Iterable):
            raise InputError(
                f"Predictions {name!r} takes a list of Inference, not {shown(inferences)}"
            )
        keys = None
        if isinstance(inferences, Mapping):
            keys = [key if isinstance(key, TestSample) else str(key) for key in inferences]
        values = list(inferences.values() if isinstance(inferences, Mapping) else inferences)
        for position, value in enumerate(values):
            if not isinstance(value, Inference):
                raise InputError(
                    f"Predictions {name!r} takes Inference objects, but item {position} is "
                    f"{shown(value)}"
                )
        self._content = PredictionContent(Column.of(values), keys)

    @classmethod
    def from_table(
        cls, name: str, table: Any, *, inference: type[I1], columns: Mapping[str, str] | None = None
    ) -> Predictions[I1]:
        """Return an inference for each row of a table, to be joined to samples by the column `id`.

        `table` and `columns` are as for `TestCase.from_table`.
        """
        read = provided("predictions_from_table")
        return predictions_from_content(name, read(name, table, inference, columns))

    @property
    def name(self) -> str:
        """The model's name."""
        return self._name

    def __len__(self) -> int:
        return len(self._content.inferences)

    def __iter__(self) -> Iterator[I]:
        return iter(self._content.inferences)

    @overload
    def __getitem__(self, index: int) -> I: ...
    @overload
    def __getitem__(self, index: slice) -> list[I]: ...
    def __getitem__(self, index: int | slice) -> I | list[I]:
        found: I | list[I] = self._content.inferences[index]
        return found

    def __repr__(self) -> str:
        return f"<Predictions {self.name!r}: {len(self):,} inferences>"


def predictions_from_content(name: str, content: PredictionContent) -> Predictions[Any]:
    """Wrap inferences that a reader has already checked."""
    predictions: Predictions[Any] = Predictions(name, ())
    predictions._content = content
    return predictions


def predicted_content(predictions: Predictions[Any]) -> PredictionContent:
    """The column behind a set of predictions."""
    return predictions._content

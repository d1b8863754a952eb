"""Sources of inferences: a model to call, or predictions that were already made."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Generic, TypeVar, overload

from truthset_schemas.cases import TestCase
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, ParameterError, require_name, shown
from truthset_schemas.lazy import provided
from truthset_schemas.provenance import Provenance, ReaderChoice, as_choices
from truthset_schemas.sample import Inference, TestSample
from truthset_schemas.settings import COUNT

I = TypeVar("I", bound=Inference, covariant=True)  # noqa: E741
I1 = TypeVar("I1", bound=Inference)


@dataclass(frozen=True)
class Model:
    """A named function from one sample to one inference.

    Raises `TruthsetError` if the name or version is blank, `infer` is not callable, or `batch_size`
    is not a positive integer.

    Attributes
    ----------
    name
        The model's name in results and in a store.
    infer
        Takes a sample and returns an `Inference`. It may be `async`.
    version
        Text or an integer that changes whenever the inferences may, such as a hash of the weights.
        A store keeps a versioned model's inferences for later evaluations. Without a version, it
        keeps them only to resume an evaluation that did not finish.
    batch_size
        If given, `infer` takes a list of up to this many samples, and returns one inference each.

    Examples
    --------
    >>> from truthset import Inference, Text
    >>> @dataclass(frozen=True)
    ... class Length(Inference):
    ...     characters: int
    >>> model = Model("counter", lambda sample: Length(len(sample.text)), version=1)
    >>> model.infer(Text("hello"))
    Length(characters=5)
    """

    name: str
    infer: Callable[[Any], Any]
    _: KW_ONLY
    version: str | int | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        require_name("Model", self.name)
        if not callable(self.infer):
            problem = (
                f"cannot be {shown(self.infer)}: it takes a function of one sample. "
                "For inferences already made, use Predictions"
            )
            raise ParameterError("infer", problem, "Model")
        if not isinstance(self.version, int | None):
            require_name("Model", self.version, "version")
        if self.batch_size is not None:
            batch_size = COUNT.validate("batch_size", self.batch_size, "Model")
            object.__setattr__(self, "batch_size", batch_size)

    def _for_cases(self, cases: Sequence[TestCase[Any, Any]]) -> tuple[Model, str]:
        """Return the model adapted to these cases, and a cache key for that adaptation."""
        return self, ""

    def _expect(self, samples: Sequence[Any]) -> None:
        """Announce the samples that come next, so that a subclass can prefetch their data."""


@dataclass(frozen=True)
class PredictionContent:
    """Inferences, with each one's sample or sample id in `keys` unless they are in order."""

    inferences: Column
    keys: Sequence[str | TestSample] | None = None
    provenance: Provenance = field(default_factory=Provenance)


class Predictions(Sequence[I], Generic[I]):
    """The inferences that a model has already made, as an immutable sequence.

    Raises `TruthsetError` if the name is blank or an item is not an `Inference`.

    Parameters
    ----------
    name
        The model's name in results and in a store.
    inferences
        A list in the order of the test case's samples, or a dict by sample or by sample id.
    version
        The version of the model that made them: text or an integer.
    reader_choices
        How your own reader read the files. Each evaluation of the predictions records these.

    Examples
    --------
    >>> from truthset import Inference
    >>> Predictions("baseline", {"a": Inference(), "b": Inference()})
    <Predictions 'baseline': 2 inferences>
    """

    def __init__(
        self,
        name: str,
        inferences: Iterable[I] | Mapping[Any, I],
        *,
        version: str | int | None = None,
        reader_choices: Iterable[ReaderChoice] | None = None,
    ) -> None:
        self._name = require_name("Predictions", name)
        if not isinstance(version, int | None):
            require_name("Predictions", version, "version")
        self._version = version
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
        origin = Provenance(choices=as_choices("Predictions", reader_choices))
        self._content = PredictionContent(Column.of(values), keys, origin)

    @classmethod
    def from_table(
        cls, name: str, table: Any, *, inference: type[I1], columns: Mapping[str, str] | None = None
    ) -> Predictions[I1]:
        """Return an inference for each row of a table, to be joined to samples by the column `id`.

        `table` and `columns` are as for `TestCase.from_table`.

        Raises `TruthsetError` if the table cannot be read, a required field has no column, or a
        cell is invalid.
        """
        read = provided("predictions_from_table")
        return predictions_from_content(name, read(name, table, inference, columns))

    @property
    def name(self) -> str:
        """The model's name."""
        return self._name

    @property
    def version(self) -> str | int | None:
        """The model's version, if it has one."""
        return self._version

    @property
    def reader_choices(self) -> Sequence[ReaderChoice]:
        """How its files were read."""
        return list(self._content.provenance.choices)

    def with_version(self, version: str | int | None) -> Predictions[I]:
        """Return the same predictions under a version of the model, for those that were read."""
        return predictions_from_content(self._name, self._content, version)

    def __len__(self) -> int:
        return len(self._content.inferences)

    def __iter__(self) -> Iterator[I]:
        return iter(self._content.inferences)

    @overload
    def __getitem__(self, index: int) -> I: ...
    @overload
    def __getitem__(self, index: slice) -> list[I]: ...
    def __getitem__(self, index: int | slice) -> I | list[I]:
        selected: I | list[I] = self._content.inferences[index]
        return selected

    def __repr__(self) -> str:
        return f"<Predictions {self.name!r}: {len(self):,} inferences>"


def predictions_from_content(
    name: str, content: PredictionContent, version: str | int | None = None
) -> Predictions[Any]:
    """Return predictions around content that a reader has already validated."""
    predictions: Predictions[Any] = Predictions(name, (), version=version)
    predictions._content = content
    return predictions


def predicted_content(predictions: Predictions[Any]) -> PredictionContent:
    return predictions._content

"""Reads the batches of a training loop: the base of each task's reader, and what they share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from truthset_schemas.cases import as_label_names
from truthset_schemas.errors import InputError, UsageError, counted, shown
from truthset_schemas.plain import as_array
from truthset_schemas.provenance import ReaderChoice
from truthset_schemas.sample import GroundTruth, Inference

if TYPE_CHECKING:
    from truthset_evaluators.evaluator import Evaluator

# The inferences, the ground truths, and the choices and warnings to record with them.
Joined = tuple[Sequence[Any], Sequence[Any], Sequence[ReaderChoice | str]]


class BatchReader:
    """Converts what `Accumulator.update` is given. A `Task` names its subclass as `batch_reader`.

    This class takes lists of `Inference` and `GroundTruth`. To take arrays, override `read`. The
    keyword arguments that a subclass adds to `__init__` are options of the `Accumulator`.

    Attributes
    ----------
    evaluator
        The evaluator that will score the batches.
    classes
        The class names by number, or None. They become the labels of the test case.
    """

    def __init__(self, evaluator: Evaluator, classes: Any) -> None:
        self.evaluator = evaluator
        self.classes: Mapping[Any, str] | None = as_label_names("Accumulator", classes)

    def read(self, predictions: Any, targets: Any) -> Sequence[Any]:
        """Validate a batch, and return a row for each sample, or None for one to leave out.

        A row is an `(inference, ground_truth)` pair, or anything else that `join` takes. It must be
        picklable, and must share no memory with the arguments. For a bad batch, raise an error
        that names the row.
        """
        for name, given, cls in (
            ("predictions", predictions, Inference),
            ("targets", targets, GroundTruth),
        ):
            if not isinstance(given, list | tuple):
                raise UsageError(
                    f"{name} cannot be {shown(given)}: for {type(self.evaluator).__name__}, it "
                    f"takes a list of {cls.__name__} objects"
                )
            for row, item in enumerate(given):
                if not isinstance(item, cls):
                    raise UsageError(
                        f"{name}[{row}] cannot be {shown(item)}: it takes an instance of "
                        f"{cls.__name__}. Give objects as both predictions and targets"
                    )
        require_same_length(predictions, targets)
        return list(zip(predictions, targets, strict=True))

    def read_ids(self, targets: Any) -> Sequence[Any] | None:
        """Return the sample ids that the targets of a valid batch carry. By default, None."""
        return None

    def describe(self, row: Any) -> str:
        """Return a row's form in words, such as `10 scores`. All rows must have the same form."""
        return "objects"

    def join(self, rows: Sequence[Any]) -> Joined:
        """Return the inferences and the ground truths of some rows, and a list of notes.

        A note is a `ReaderChoice`, or the text of a warning. The evaluation records both.
        """
        return [row[0] for row in rows], [row[1] for row in rows], []


def require_same_length(predictions: Any, targets: Any) -> None:
    """Refuse a batch that does not have one prediction for each target."""
    if len(predictions) != len(targets):
        raise InputError(
            f"it has {counted(len(predictions), 'prediction')} and "
            f"{counted(len(targets), 'target')}: give one of each for every sample"
        )


def batch_array(name: str, values: Any) -> NDArray[Any]:
    """Return a tensor, or a list of tensors or numbers, as an array with a row for each sample."""
    is_list = isinstance(values, list | tuple)
    array: NDArray[Any] = as_array(list(map(as_array, values)) if is_list else values)
    if not array.ndim or array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} cannot be {shown(values)}: it takes an array of numbers, with a row of the "
            "same length for each sample"
        )
    return array


def require_rows(name: str, values: NDArray[Any], valid: Any, problem: str) -> None:
    """Refuse the first row of `values` that has a value which is not `valid`."""
    if not valid.all():
        place = np.unravel_index(valid.argmin(), valid.shape)
        raise InputError(f"{name}[{', '.join(map(str, place))}] is {values[place]}, {problem}")


def uncollate(name: str, batch: Any, count: int) -> list[Any]:
    """Return an item for each sample, from a list, an array, or a dict with those as its values."""
    if isinstance(batch, Mapping):
        columns = {key: uncollate(f"{name}[{key!r}]", part, count) for key, part in batch.items()}
        return [{key: column[row] for key, column in columns.items()} for row in range(count)]
    is_sized = hasattr(batch, "__len__") and getattr(batch, "ndim", None) != 0
    if isinstance(batch, str | bytes | set | frozenset) or not is_sized:
        raise InputError(f"{name} cannot be {shown(batch)}: it takes an item for each sample")
    if len(batch) != count:
        raise InputError(f"{name} has {counted(len(batch), 'item')} for {counted(count, 'sample')}")
    return list(batch)

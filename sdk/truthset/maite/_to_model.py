"""A `truthset.Model` as a MAITE model."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, TypeVar, overload

from numpy.typing import ArrayLike, NDArray

from truthset._io.images import as_model_input
from truthset.maite._from_model import ModelCaller
from truthset.maite._labels import Names, add_missing_labels, index2label_of
from truthset.maite._objects import require_subclass
from truthset.maite._sources import TASK, source_of
from truthset.maite._targets import DetectionTarget
from truthset.maite._to_dataset import as_samples
from truthset.maite._tracking.models import TrackerCaller, TrackingModel
from truthset_schemas.cases import TestCase
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import UsageError, counted, shown
from truthset_schemas.identity import canonical, digest
from truthset_schemas.models import Model
from truthset_schemas.plain import as_array
from truthset_schemas.sample import BaseVideo, Image, Inference
from truthset_schemas.settings import validate_settings

if TYPE_CHECKING:
    from maite.protocols import ModelMetadata
    from typing_extensions import Unpack

T = TypeVar("T")


class ModelAdapter(Generic[T]):
    """Takes images as arrays, and gives a target for each.

    Attributes
    ----------
    model
        The underlying model: `infer.model` if there is one, or else `infer`.
    index2label
        The name of each class number. It is in `metadata` too.
    """

    def __init__(
        self, model: Model, names: Names, task: str | None, sample_type: type, field: str | None
    ) -> None:
        self._model, self._task, self._sample_type, self._field = model, task, sample_type, field
        self.index2label = names
        self.model: Any = getattr(model.infer, "model", model.infer)
        # An unversioned function may have changed, so it must never match a cache entry.
        version = secrets.token_hex(8) if model.version is None else str(model.version)
        cache_key = [version, list(names.items()), task, field]
        self.metadata: ModelMetadata = {
            "id": f"{model.name}-{digest(canonical(cache_key))}",
            "index2label": names,
        }

    def __call__(self, batch: Sequence[ArrayLike], /) -> Sequence[T]:
        places = [f"{position} of the batch" for position in range(len(batch))]
        if not places:
            return []
        images = list(map(as_model_input, batch, [f"image {place}" for place in places]))
        inferences = infer_on_images(self._model, images, [self._sample_type] * len(images))
        source = source_of(
            Column.of(inferences), places, predicted=True, task=self._task, field=self._field
        )
        source.number_by(self.index2label)
        targets: list[Any] = [source.target(row) for row in range(len(images))]
        return targets


class DetectionModel(ModelAdapter[DetectionTarget]):
    """What `to_model` gives for detection."""


class ClassificationModel(ModelAdapter[NDArray[Any]]):
    """What `to_model` gives for classification. A target has the score of each class."""


def _numbered_as(model: Any, names: Names) -> tuple[Model, Names]:
    """A model from `from_model`, checked against a map, and the map with its further classes."""
    bound = model._for_cases([TestCase("dataset", (), labels=names)])[0]
    if model.remap is None:
        return bound, bound.infer.names | names
    return bound, add_missing_labels(names, bound.infer.names.values())


def infer_on_images(model: Model, images: list[Any], templates: Sequence[Any]) -> list[Any]:
    """One inference for each image. `templates` are as for `as_samples`."""
    size, inferences = model.batch_size or 1, []
    for start in range(0, len(images), size):
        batch = images[start : start + size]
        if isinstance(model.infer, ModelCaller):
            outputs = model.infer.on_images(batch)
        else:
            with as_samples(list(map(as_array, batch)), templates[start : start + size]) as samples:
                output = model.infer(samples if model.batch_size else samples[0])
                outputs = list(output) if model.batch_size else [output]
        if len(outputs) != len(batch) or not all(isinstance(item, Inference) for item in outputs):
            raise UsageError(
                f"the model {model.name!r} must return an Inference for each of "
                f"{counted(len(batch), 'image')}, but it returned {shown(outputs)}"
            )
        inferences += outputs
    return inferences


class _Options(TypedDict, total=False):
    sample_type: type[Image | BaseVideo]
    field: str | None


@overload
def to_model(
    model: Model, index2label: Any = ..., *, task: Literal["detection"], **options: Unpack[_Options]
) -> DetectionModel: ...
@overload
def to_model(
    model: Model,
    index2label: Any = ...,
    *,
    task: Literal["classification"],
    **options: Unpack[_Options],
) -> ClassificationModel: ...
@overload
def to_model(
    model: Model, index2label: Any = ..., *, task: Literal["tracking"], **options: Unpack[_Options]
) -> TrackingModel: ...
@overload
def to_model(
    model: Model, index2label: Any = ..., *, task: None = ..., **options: Unpack[_Options]
) -> Any: ...
@validate_settings(task=TASK)
def to_model(
    model: Model,
    index2label: Any = None,
    *,
    task: str | None = None,
    sample_type: type[Image | BaseVideo] = Image,
    field: str | None = None,
) -> Any:
    """Return a `Model` as a MAITE model. Its id follows its `version`, or else is new each time.

    An image that comes unchanged from `to_dataset` reaches the model as its own sample. Any other
    is written to a temporary PNG file, and reaches it as a `sample_type` with that `locator`. Any
    other video is written to a folder, and its `sample_type` is by default `TrackingVideo`.

    Parameters
    ----------
    index2label
        The class numbers: a dict, a list, or a test case or dataset that has them.
    task
        `detection`, `classification` or `tracking`. By default, detection if the inferences have
        boxes, and otherwise classification.
    field
        The inference's field to use. Needed only if several could be meant.

    Raises
    ------
    TruthsetError
        If neither `index2label` nor the model gives the class numbers.
    """
    if not isinstance(model, Model):
        raise UsageError(f"to_model takes a truthset.Model, not {shown(model)}")
    is_tracker, own_type = task == "tracking", None if sample_type is Image else sample_type
    require_subclass("sample_type", own_type, BaseVideo if is_tracker else Image)
    names = index2label_of(index2label)
    if isinstance(model.infer, ModelCaller):
        model, names = _numbered_as(model, names) if names else (model, model.infer.declared)
    if not names:
        raise UsageError(
            f"to_model needs index2label, to number the classes of {model.name!r}: a dict, a list, "
            "or a test case that has labels"
        )
    if is_tracker:
        if isinstance(caller := model.infer, ModelCaller):
            model = replace(
                model, infer=TrackerCaller(caller.model, caller.declared, caller.names, None)
            )
        return TrackingModel(model, names, own_type, field)
    classes: Any = {"detection": DetectionModel, "classification": ClassificationModel}
    return classes.get(task, ModelAdapter)(model, names, task, sample_type, field)

"""A MAITE model as a `truthset.Model`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

from truthset._io.dataset_images import SCHEME
from truthset._io.images import image_for_model
from truthset._io.progress import say
from truthset._tasks.class_lists import disambiguate_names
from truthset.maite._labels import (
    Labels,
    Names,
    add_missing_labels,
    as_index2label,
    id_of,
    index2label_of,
    match_spelling,
    reconcile_labels,
    remap_by_name,
)
from truthset.maite._objects import as_type, require_subclass
from truthset.maite._sources import source_of
from truthset.maite._targets import inference_column, parse_target, require_one_task, target_task
from truthset.maite._tracking.models import TrackerCaller
from truthset.maite._tracking.streams import has_tracks
from truthset_evaluators.class_names import is_number
from truthset_schemas.cases import TestCase, content_of, label_names
from truthset_schemas.classes import class_name
from truthset_schemas.errors import InputError, UsageError, listed, shown
from truthset_schemas.identity import canonical, digest
from truthset_schemas.models import Model
from truthset_schemas.sample import Inference


class Prefetcher:
    """Decodes the next images, on a single thread since a dataset may not be thread-safe."""

    def __init__(self) -> None:
        self._pool: ThreadPoolExecutor | None = None
        self._pending: dict[int, tuple[Any, Future[Any]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Prefetcher, ()

    def expect(self, samples: Sequence[Any]) -> None:
        """Start reading these samples' images, and drop any others."""
        pool = self._pool = self._pool or ThreadPoolExecutor(1, "truthset-images")
        earlier, self._pending = self._pending, {}
        for key, sample in {id(sample): sample for sample in samples}.items():
            entry = earlier.pop(key, None)
            self._pending[key] = entry or (sample, pool.submit(image_for_model, sample))
        for _, future in earlier.values():
            future.cancel()
        if not samples:
            pool.shutdown()
            self._pool = None

    def image(self, sample: Any) -> Any:
        """A sample's image. If reading it ahead failed, it is read again on the caller's thread."""
        _, future = self._pending.pop(id(sample), (None, None))
        if future is None or future.exception():
            for _, other in self._pending.values():
                other.exception()  # Waits, so that the two threads never read at once.
            return image_for_model(sample)
        return future.result()


@dataclass(frozen=True)
class ModelCaller:
    """Calls a MAITE model on samples, and names its class numbers.

    `declared` is the model's own map, and `names` what its classes are called in results. `task`
    is the kind of target that is required, if any.
    """

    model: Any
    declared: Names | None
    names: Names
    inference_type: type[Inference] | None
    missing_classes: Sequence[str] = ()
    task: str | None = None
    numbering: Names | None = None  # The dataset's, where classes are paired by name.
    images: Prefetcher = field(default_factory=Prefetcher, compare=False)

    def __call__(self, samples: Sequence[Any]) -> list[Any]:
        return self.on_images(list(map(self.images.image, samples)))

    def on_images(self, images: list[Any]) -> list[Any]:
        """Return an inference for each prediction. The caller checks how many there are."""
        predictions = self.model(images)
        is_batch = isinstance(predictions, Iterable) and not isinstance(predictions, Mapping)
        if not is_batch or target_task(predictions) == "detection":
            raise InputError(
                f"a MAITE model gives a prediction for each image, not {shown(predictions)}"
            )
        predictions = list(predictions)
        if self.task and (others := set(map(target_task, predictions)) - {self.task}):
            raise InputError(
                f"its prediction is for {others.pop()}, but the dataset is for {self.task}"
            )
        # Vectors must all be as long as the first, so only that one is checked against the map.
        targets = []
        for at, prediction in enumerate(predictions):
            names = self.declared if not at or target_task(prediction) == "detection" else None
            targets.append(parse_target(prediction, "its prediction", names, predicted=True))
        require_one_task(targets, [f"{position} of the batch" for position in range(len(targets))])
        inferences = inference_column(targets, self.names, self.missing_classes) if targets else ()
        if cls := self.inference_type:
            return [as_type(cls, item, self.numbering or self.names, {}) for item in inferences]
        return list(inferences)


@dataclass(frozen=True)
class MaiteModel(Model):
    """Checks its classes against those of the test cases before it runs."""

    remap: Mapping[str, str] | None = field(default=None, kw_only=True, compare=False)
    settings: str = field(default="", kw_only=True)  # Inferences made under others are not reused.

    @property
    def model(self) -> Any:
        """The MAITE model."""
        return self._caller.model

    @property
    def _caller(self) -> ModelCaller:
        assert isinstance(self.infer, ModelCaller)
        return self.infer

    def _for_cases(self, cases: Sequence[TestCase[Any, Any]]) -> tuple[Model, str]:
        caller, owner = self._caller, f"the model {self.name!r}"
        known = as_index2label(label_names(cases)) or {}
        if not known:
            names = self._names_with_no_map(cases)
        elif caller.declared is None:
            names = known
        elif self.remap is not None:
            names = remap_by_name(known, caller.declared, self.remap, owner)
        else:
            names = reconcile_labels(known, caller.declared, owner)
        named = set(names.values())
        missing = [name for name in known.values() if name not in named and self.remap is not None]
        if missing:
            say(f"{owner} lacks {len(missing)} of the dataset's classes: {listed(missing)}")
        bound = replace(
            caller,
            declared=caller.declared or known or None,
            names=names,
            missing_classes=missing,
            numbering=None if self.remap is None else add_missing_labels(known, names.values()),
            images=Prefetcher(),
        )
        type_name = caller.inference_type and class_name(caller.inference_type)
        numbering = type_name and list(known.items())
        cache_key = [list(names.items()), missing, type_name, numbering, self.settings]
        if any(map(len, cases)) and all(
            has_tracks(content_of(case)) for case in filter(len, cases)
        ):
            tracker = TrackerCaller(caller.model, caller.declared, names, caller.inference_type)
            model = Model(self.name, tracker, version=self.version, batch_size=self.batch_size)
            return model, digest(canonical(cache_key))
        return replace(self, infer=bound), digest(canonical(cache_key))

    def _names_with_no_map(self, cases: Sequence[TestCase[Any, Any]]) -> Names:
        """With no map, a case's labels are either class numbers or the model's class names."""
        declared, labels = self._caller.declared, dict[str, None]()
        for case in filter(len, cases):
            with contextlib.suppress(UsageError):  # A task of the user's own.
                truths = content_of(case).ground_truths
                labels |= dict.fromkeys(source_of(truths, case.sample_ids, predicted=False).labels)
        are_numbers = all(map(is_number, labels))
        if not declared:
            if not are_numbers:
                raise InputError(
                    f"the model {self.name!r} has no index2label, and the test case "
                    f"{listed(case.name for case in cases)} has no numbers for its classes, "
                    f"{listed(labels)}: give one of them its labels"
                )
            return {}
        if self.remap is not None:
            owner = f"the model {self.name!r}"
            return remap_by_name(dict(enumerate(labels)), declared, self.remap, owner)
        # A model may name its classes by other numbers, but a MAITE target never holds a name.
        firsts = (content_of(case).samples[0] for case in filter(len, cases))
        is_maite = any(getattr(sample, "locator", "").startswith(SCHEME) for sample in firsts)
        if labels and are_numbers and (is_maite or not labels.keys() <= set(declared.values())):
            return {number: str(number) for number in declared}
        return match_spelling(labels, declared)

    def _expect(self, samples: Sequence[Any]) -> None:
        self._caller.images.expect(samples)


def from_model(
    model: Any,
    *,
    name: str | None = None,
    version: str | int | None = None,
    batch_size: int | None = None,
    index2label: Labels | None = None,
    remap: bool | Mapping[str, str] = False,
    inference_type: type[Inference] | None = None,
) -> Model:
    """Return a MAITE model as a `Model` for samples whose `locator` is an image or a video.

    Its `model` is the MAITE model. Images are decoded while it works on earlier ones.

    Parameters
    ----------
    name, index2label
        By default, those of the model's metadata. With no map, it has the test case's.
    version
        As for `Model`. Those of `truthset.models` have a hash of their weights.
    batch_size
        By default the model's own `batch_size`, or else 1.
    remap
        Whether to pair its classes with the test case's by name, where otherwise their numbers must
        agree. A dict also renames some of the model's.
    inference_type
        Your own type, in place of those of `truthset.formats`.

    Raises
    ------
    TruthsetError
        If the model is not callable, or if `remap` is set and it has no class names.
    """
    if not callable(model) or isinstance(model, type):
        raise UsageError(f"from_model takes a MAITE model, which can be called, not {shown(model)}")
    require_subclass("inference_type", inference_type, Inference)
    declared = index2label_of(index2label) or index2label_of(model)
    if remap is not False and declared is None:
        raise InputError(f"remap pairs classes by name, but {shown(model)} has no index2label")
    if hasattr(model, "_name_and_version"):
        stated_name, stated_version = model._name_and_version()
        name, version = name or stated_name, stated_version if version is None else version
    if batch_size is None:
        default = getattr(model, "batch_size", None)
        batch_size = default if isinstance(default, int) and default > 0 else 1
    return MaiteModel(
        name or id_of(model),
        ModelCaller(model, declared, disambiguate_names(declared or {}), inference_type),
        version=version,
        batch_size=batch_size,
        remap=dict(remap) if isinstance(remap, Mapping) else {} if remap else None,
    )

"""A MAITE model as a `truthset.Model`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from truthset._io.dataset_images import SCHEME
from truthset._io.progress import say
from truthset._tasks.class_lists import disambiguate_names
from truthset.maite._from_dataset import id_of
from truthset.maite._labels import (
    Names,
    add_missing_labels,
    as_index2label,
    index2label_of,
    match_spelling,
    reconcile_labels,
    remap_by_name,
)
from truthset.maite._own_types import as_type, require_subclass
from truthset.maite._prefetch import Prefetcher
from truthset.maite._sources import source_of
from truthset.maite._targets import inference_column, parse_target, require_one_task, task_of
from truthset.maite._to_dataset import Labels
from truthset_evaluators.class_names import is_number
from truthset_schemas.cases import TestCase, content_of, label_names
from truthset_schemas.classes import class_name
from truthset_schemas.errors import InputError, UsageError, listed, shown
from truthset_schemas.identity import canonical, digest
from truthset_schemas.models import Model
from truthset_schemas.sample import Inference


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
        answer = self.model(images)
        if (
            not isinstance(answer, Iterable)
            or isinstance(answer, Mapping)
            or task_of(answer) == "detection"
        ):
            raise InputError(
                f"a MAITE model gives a prediction for each image, not {shown(answer)}"
            )
        answer = list(answer)
        if self.task and (others := set(map(task_of, answer)) - {self.task}):
            raise InputError(
                f"its prediction is for {others.pop()}, but the dataset is for {self.task}"
            )
        # Vectors must all be as long as the first, so only that one is checked against the map.
        maps = [
            self.declared if not at or task_of(prediction) == "detection" else None
            for at, prediction in enumerate(answer)
        ]
        targets = [
            parse_target(prediction, "its prediction", names, predicted=True)
            for prediction, names in zip(answer, maps, strict=True)
        ]
        require_one_task(targets, [f"{position} of the batch" for position in range(len(targets))])
        inferences = (
            list(inference_column(targets, self.names, self.missing_classes)) if targets else []
        )
        if self.inference_type:
            numbering = self.numbering or self.names
            return [
                as_type(self.inference_type, inference, numbering, {}) for inference in inferences
            ]
        return inferences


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
        missing_classes = (
            [name for name in known.values() if name not in named] if self.remap is not None else []
        )
        if missing_classes:
            say(
                f"{owner} lacks {len(missing_classes)} of the dataset's classes: "
                f"{listed(missing_classes)}"
            )
        bound = replace(
            caller,
            declared=caller.declared or known or None,
            names=names,
            missing_classes=missing_classes,
            numbering=None if self.remap is None else add_missing_labels(known, names.values()),
            images=Prefetcher(),
        )
        own_type = caller.inference_type and class_name(caller.inference_type)
        return replace(self, infer=bound), digest(
            canonical(
                [
                    list(names.items()),
                    missing_classes,
                    own_type,
                    own_type and list(known.items()),
                    self.settings,
                ]
            )
        )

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
    """Return a MAITE model as a `Model` for samples whose `locator` is an image.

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
        own_name, own_version = model._name_and_version()
        name, version = name or own_name, own_version if version is None else version
    default = getattr(model, "batch_size", None)
    return MaiteModel(
        name or id_of(model, getattr(model, "__name__", type(model).__name__)),
        ModelCaller(model, declared, disambiguate_names(declared or {}), inference_type),
        version=version,
        batch_size=(default if isinstance(default, int) and default > 0 else 1)
        if batch_size is None
        else batch_size,
        remap=dict(remap) if isinstance(remap, Mapping) else {} if remap else None,
    )

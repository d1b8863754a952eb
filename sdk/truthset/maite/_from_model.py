"""A MAITE model as one of ours."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from truthset._io.class_lists import told_apart
from truthset._io.held_images import SCHEME
from truthset._io.progress import say
from truthset.maite._from_dataset import id_of
from truthset.maite._labels import (
    Names,
    agreed,
    extended,
    index2label_of,
    numbered,
    remapped,
    respelt,
)
from truthset.maite._own_types import as_type, require_subclass
from truthset.maite._prefetch import Prefetcher
from truthset.maite._sources import source_of
from truthset.maite._targets import checked, inference_column, require_one_task, task_of
from truthset.maite._to_dataset import Labels
from truthset_evaluators.class_names import is_number
from truthset_schemas.cases import TestCase, content_of, label_names
from truthset_schemas.classes import class_name
from truthset_schemas.errors import InputError, UsageError, listed, shown
from truthset_schemas.identity import canonical, digest
from truthset_schemas.models import Model
from truthset_schemas.sample import Inference


@dataclass(frozen=True)
class Caller:
    """Calls a MAITE model on samples, and names its class numbers.

    `declared` is the model's own map, and `names` what its classes are called in results. `task`
    is the only kind of target that will do, if there is one.
    """

    model: Any
    declared: Names | None
    names: Names
    inference_type: type[Inference] | None
    lacking: Sequence[str] = ()
    task: str | None = None
    numbering: Names | None = None  # The dataset's, where classes are paired by name.
    images: Prefetcher = field(default_factory=Prefetcher, compare=False)

    def __call__(self, samples: Sequence[Any]) -> list[Any]:
        return self.on_images(list(map(self.images.image, samples)))

    def on_images(self, images: list[Any]) -> list[Any]:
        """An inference for each answer. Whoever asked checks that there is one for each image."""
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
        # Vectors must all be as long as the first, so only that is held against the map.
        maps = [
            self.declared if not at or task_of(one) == "detection" else None
            for at, one in enumerate(answer)
        ]
        targets = [
            checked(one, "its prediction", names, predicted=True)
            for one, names in zip(answer, maps, strict=True)
        ]
        require_one_task(targets, [f"{position} of the batch" for position in range(len(targets))])
        inferences = list(inference_column(targets, self.names, self.lacking)) if targets else []
        if self.inference_type:
            numbering = self.numbering or self.names
            return [as_type(self.inference_type, one, numbering, {}) for one in inferences]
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
    def _caller(self) -> Caller:
        assert isinstance(self.infer, Caller)
        return self.infer

    def _for_cases(self, cases: Sequence[TestCase[Any, Any]]) -> tuple[Model, str]:
        caller, owner = self._caller, f"the model {self.name!r}"
        known = numbered(label_names(cases)) or {}
        if not known:
            names = self._names_with_no_map(cases)
        elif caller.declared is None:
            names = known
        elif self.remap is not None:
            names = remapped(known, caller.declared, self.remap, owner)
        else:
            names = agreed(known, caller.declared, owner)
        named = set(names.values())
        lacking = (
            [name for name in known.values() if name not in named] if self.remap is not None else []
        )
        if lacking:
            say(f"{owner} lacks {len(lacking)} of the dataset's classes: {listed(lacking)}")
        bound = replace(
            caller,
            declared=caller.declared or known or None,
            names=names,
            lacking=lacking,
            numbering=None if self.remap is None else extended(known, names.values()),
            images=Prefetcher(),
        )
        own_type = caller.inference_type and class_name(caller.inference_type)
        return replace(self, infer=bound), digest(
            canonical(
                [
                    list(names.items()),
                    lacking,
                    own_type,
                    own_type and list(known.items()),
                    self.settings,
                ]
            )
        )

    def _names_with_no_map(self, cases: Sequence[TestCase[Any, Any]]) -> Names:
        """Labels that no map numbers are either class numbers themselves, or the model's names."""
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
            return remapped(dict(enumerate(labels)), declared, self.remap, owner)
        # A model may name its classes by other numbers, but a MAITE target never holds a name.
        firsts = (content_of(case).samples[0] for case in filter(len, cases))
        is_maite = any(getattr(one, "locator", "").startswith(SCHEME) for one in firsts)
        if labels and are_numbers and (is_maite or not labels.keys() <= set(declared.values())):
            return {number: str(number) for number in declared}
        return respelt(labels, declared)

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
    usual = getattr(model, "batch_size", None)
    return MaiteModel(
        name or id_of(model, getattr(model, "__name__", type(model).__name__)),
        Caller(model, declared, told_apart(declared or {}), inference_type),
        version=version,
        batch_size=(usual if isinstance(usual, int) and usual > 0 else 1)
        if batch_size is None
        else batch_size,
        remap=dict(remap) if isinstance(remap, Mapping) else {} if remap else None,
    )

"""Runs a model on augmented images, and makes a test case of those images.

An augmentation may be random, and may move the objects. So each ground truth is taken from the same
call that made the image, and is saved with the inference.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truthset._core.running.plan import Inputs, Plan
from truthset._io.dataset_images import copy_image
from truthset._io.images import as_model_input
from truthset._tasks.class_lists import disambiguate_names
from truthset._tasks.detection.boxes import Boxes
from truthset.maite._flags import (
    lost_flags_warnings,
    lost_marks_warning,
    marked_scores,
    with_original_flags,
)
from truthset.maite._from_model import Prefetcher
from truthset.maite._labels import id_of
from truthset.maite._objects import Datum, as_plain_data
from truthset.maite._targets import DetectionTarget, parse_target, truth_column
from truthset.maite._to_dataset import to_dataset
from truthset.maite._to_model import infer_on_images
from truthset_native import Ints
from truthset_schemas.cases import (
    CaseContent,
    TestCase,
    TestSuite,
    case_from_content,
    content_of,
    label_names,
)
from truthset_schemas.columns.column import Column, fingerprint
from truthset_schemas.errors import InputError, UsageError, UserCodeError, shown
from truthset_schemas.frozen import FrozenList
from truthset_schemas.identity import canonical, digest
from truthset_schemas.models import Model, PredictionContent, Predictions, predictions_from_content
from truthset_schemas.provenance import Provenance
from truthset_schemas.sample import GroundTruth, Inference, Metadata, TestSample

UNCHANGED = "none"


@dataclass(frozen=True)
class Variant(TestSample):
    """One sample under one augmentation."""

    sample: TestSample
    row: int
    augmentation: int


@dataclass(frozen=True)
class Shown(Inference):
    """The model's inference, with the ground truth and metadata that the augmentation changed."""

    inference: Inference
    ground_truth: GroundTruth | None
    added: Metadata
    are_flags_certain: bool = True
    marked_boxes_kept: int | None = None


class Augmented:
    """A case or a suite under each of several augmentations. None leaves the images unchanged."""

    def __init__(self, tests: TestCase[Any, Any] | TestSuite, augmentations: Sequence[Any]) -> None:
        for item in augmentations:
            if isinstance(item, type) or not (item is None or callable(item)):
                raise UsageError(
                    f"an augmentation is a MAITE Augmentation or None, not {shown(item)}"
                )
        self._tests, self._augmentations = tests, list(augmentations)
        self._case, self._places = (tests, {}) if isinstance(tests, TestCase) else _merged(tests)
        self._dataset = to_dataset(self._case)
        self._names = disambiguate_names(self._dataset.index2label)
        self._settings = list(map(_settings_of, augmentations))
        titles = [UNCHANGED if item is None else id_of(item) for item in augmentations]
        self._titles = [
            title if titles.count(title) == 1 else f"{title} #{titles[: at + 1].count(title)}"
            for at, title in enumerate(titles)
        ]
        self.name = self._name_of(tests)

    def scope(self) -> str:
        """A hash that an unfinished run must share with this one to be resumed."""
        truths = fingerprint(content_of(self._case).ground_truths)
        return digest(canonical([truths, list(map(repr, self._settings))]))

    def inputs(self) -> Inputs:
        """Each sample under each augmentation."""
        content = content_of(self._case)
        samples, ids, variants, keys = list(content.samples), [], [], []
        for number, title in enumerate(self._titles):
            ids += [f"{title}/{sample_id}" for sample_id in content.sample_ids]
            variants += [Variant(sample, row, number) for row, sample in enumerate(samples)]
            keys += [f"{key}/{number}" for key in content.sample_keys]
        return Inputs(ids, variants, keys)

    def wrap_model(self, model: Model) -> Model:
        """A model that takes `Variant`s, and gives a `Shown` for each."""
        images = Prefetcher()

        def infer(variants: Sequence[Variant]) -> list[Shown]:
            data = [self._augment(variant, images.image(variant.sample)) for variant in variants]
            samples = [variant.sample for variant in variants]
            outputs = infer_on_images(model, [datum[0] for datum in data], samples)
            return [Shown(output, *datum[1:]) for output, datum in zip(outputs, data, strict=True)]

        class Prefetching(Model):
            def _expect(self, samples: Sequence[Any]) -> None:
                images.expect([variant.sample for variant in samples])

        return Prefetching(model.name, infer, batch_size=model.batch_size or 1)

    def results(
        self, inputs: Inputs, outputs: Sequence[Shown]
    ) -> tuple[TestCase[Any, Any] | TestSuite, Predictions[Any]]:
        """The case or the suite of the augmented images, and the inferences on them."""
        content = content_of(self._case)
        truths: Sequence[Any] = content.ground_truths[:]
        if any(output.ground_truth for output in outputs):  # All rows must then be of the one type.
            targets = map(self._dataset.get_target, range(len(truths)))
            truths = truth_column([self._parse_target(item) for item in targets], self._names)[:]
        metadata = [self._dataset.get_metadata(row) for row in range(len(self._case))]
        samples, rows = [], []
        for variant, sample_id, output in zip(inputs.samples, inputs.ids, outputs, strict=True):
            merged = self._metadata(metadata[variant.row], variant.augmentation, output.added)
            samples.append(Datum(variant.sample.locator, sample_id, as_plain_data(merged)))
            rows.append(output.ground_truth or truths[variant.row])
        results = zip(inputs.ids, outputs, strict=True)
        notes = lost_flags_warnings([key for key, item in results if not item.are_flags_certain])
        for number, title in enumerate(self._titles):
            own = outputs[number * len(truths) : (number + 1) * len(truths)]
            if {item.marked_boxes_kept for item in own} - {None} == {0}:
                notes += (lost_marks_warning(title),)
        origin = content.provenance
        origin = replace(origin, path=None, warnings=(*origin.warnings, *notes))
        augmented = CaseContent(FrozenList(inputs.ids), Column.of(samples), Column.of(rows), origin)
        predicted = PredictionContent(Column.of([item.inference for item in outputs]), inputs.ids)
        return self._as_tests(augmented), predictions_from_content(self.name, predicted)

    def _as_tests(self, content: CaseContent) -> TestCase[Any, Any] | TestSuite:
        tests = self._tests
        if isinstance(tests, TestCase):
            return case_from_content(self.name, content, tests.labels, tests.description)
        starts = np.arange(len(self._titles))[:, None] * len(self._case)
        cases = [
            case_from_content(
                self._name_of(case),
                content.take((starts + self._places[case.name]).ravel()),
                case.labels,
                case.description,
            )
            for case in tests
        ]
        return TestSuite(self.name, cases, description=tests.description)

    def _name_of(self, tests: TestCase[Any, Any] | TestSuite) -> str:
        return f"{tests.name} ({', '.join(self._titles)})"

    def _metadata(self, original: Mapping[str, Any], number: int, added: Metadata) -> Metadata:
        original, settings = dict(original), self._settings[number]
        details = {"original_id": original.pop("id"), "augmentation": self._titles[number]}
        # A setting such as `width` must not hide the sample's field.
        changes = {
            f"augmentation_{key}" if key in original and key in settings else key: value
            for key, value in {**settings, **added}.items()
        }
        return original | changes | details

    def _augment(self, variant: Variant, image: Any) -> tuple[Any, ...]:
        """The image, and the fields of `Shown` that follow its inference."""
        augmentation = self._augmentations[variant.augmentation]
        if augmentation is None:
            return image, None, {}
        title, target = self._titles[variant.augmentation], self._dataset.get_target(variant.row)
        before, metadata = self._parse_target(target), self._dataset.get_metadata(variant.row)
        marks = marked_scores(before) if isinstance(before, Boxes) else None
        target = target if marks is None else replace(target, scores=marks.copy())
        image, target, after_metadata = _apply(augmentation, title, image, target, metadata)
        after = self._parse_target(target, f"the target from the augmentation {title!r}")
        is_certain = True
        if isinstance(before, Boxes) and isinstance(after, Boxes):
            after, is_certain = with_original_flags(before, after, marks)
        is_same = after is before or (
            not isinstance(after, Boxes) and np.array_equal(before, after)
        )
        known = as_plain_data(metadata)
        added = {
            key: value
            for key, value in as_plain_data(after_metadata).items()
            if key != "id" and known.get(key) != value
        }
        truth = None if is_same else truth_column([after], self._names)[0]
        image = as_model_input(image, f"the image from the augmentation {title!r}")
        kept = None if marks is None else len(after)
        return image, truth, _with_nested_keys(added, known), is_certain, kept

    def _parse_target(self, target: Any, place: str = "") -> Any:
        names = self._dataset.index2label
        return parse_target(target, place, names, predicted=False, has_original=True)


def _merged(suite: TestSuite) -> tuple[TestCase[Any, Any], dict[str, Ints]]:
    """A case with each of a suite's samples once, and the rows that each of its cases has there."""
    plan = Plan(suite)
    origin = Provenance.of_all([content_of(case).provenance for case in plan.cases])
    origin = replace(origin, source=suite)  # Its cases keep their datasets alive.
    content = CaseContent(plan.index.sample_ids, plan.samples, plan.ground_truths, origin)
    vars(content)["sample_keys"] = [plan.inputs.keys[number] for number in plan.index.inputs]
    return case_from_content(suite.name, content, label_names(plan.cases)), plan.index.places


def _apply(augmentation: Any, title: str, image: Any, target: Any, metadata: Any) -> list[Any]:
    """The image, the target and the metadata of one datum after an augmentation."""
    try:
        batch = augmentation(([copy_image(image)], [target], [copy.deepcopy(metadata)]))
    except Exception as error:
        if not isinstance(target, DetectionTarget) or len(target.labels):
            raise UserCodeError(
                f"the augmentation {title!r} failed: {type(error).__name__}: {error}"
            ) from error
        # NRTK fails on an image with no objects, so it is given one, which is then dropped.
        whole = np.array([[0, 0, image.shape[2], image.shape[1]]], np.float64)
        stand_in = DetectionTarget(whole, np.array([min(target.index2label or [0])]), np.ones(1))
        image, _, metadata = _apply(augmentation, title, image, stand_in, metadata)
        return [image, target, metadata]
    if not isinstance(batch, Sequence) or [len(part) for part in batch] != [1, 1, 1]:
        raise InputError(
            f"the augmentation {title!r} must return one image, target and metadata for each "
            f"datum, not {shown(batch)}"
        )
    return [part[0] for part in batch]


def _settings_of(augmentation: Any) -> dict[str, Any]:
    """Its public attributes that are numbers or text, and the further keys of its metadata."""
    attributes = getattr(augmentation, "__dict__", {})
    settings = {
        name: as_plain_data(value)
        for name, value in attributes.items()
        if not name.startswith("_") and isinstance(value, str | int | float | np.generic)
    }
    metadata = getattr(augmentation, "metadata", None)
    perturber: Any = attributes.get("augment")
    if hasattr(perturber, "get_config"):  # NRTK's.
        settings |= as_plain_data(perturber.get_config())
    if isinstance(metadata, Mapping):
        settings |= as_plain_data(metadata)
    return {key: value for key, value in settings.items() if key != "id"}


def _with_nested_keys(added: Mapping[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    """Add the keys of nested dicts, such as NRTK's settings, at the top level."""
    inner: dict[str, Any] = {}
    for value in added.values():
        for item in value if isinstance(value, list) else [value]:
            inner |= item if isinstance(item, Mapping) else {}
    return {key: value for key, value in inner.items() if key not in known} | dict(added)

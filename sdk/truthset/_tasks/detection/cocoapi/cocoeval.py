"""`COCOeval`, which has pycocotools' interface and scores with `DetectionEvaluator`."""

from __future__ import annotations

import copy
import inspect
import re
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.running.assembly import assemble
from truthset._core.running.plan import Plan
from truthset._tasks.detection.cocoapi.inputs import read_inputs, require_coco, scored_images
from truthset._tasks.detection.cocoapi.params import (
    OWNER,
    PARAMETERS,
    Params,
    evaluator_for,
    ids_in,
    in_id_order,
    numbers_in,
)
from truthset._tasks.detection.cocoapi.summary import summary_lines
from truthset_evaluators.detection.curve_arrays import curve_arrays
from truthset_evaluators.detection.evaluator import DetectionEvaluator
from truthset_schemas.errors import (
    InputError,
    ParameterError,
    TruthsetWarning,
    UsageError,
    listed,
    memory_errors,
    option,
    require_name,
)
from truthset_schemas.models import predicted_content
from truthset_schemas.results import BatchResult, Results

_FOR_MATCHES = "Every match is in .evaluation, and truthset.Accumulator gathers batches and ranks"
_FOR_OVERLAPS = "For an overlap of your own, use DetectionEvaluator(affinity=...)"
_UNSUPPORTED = {
    **dict.fromkeys(("evalImgs", "ious", "_gts", "_dts"), _FOR_MATCHES),
    **dict.fromkeys(("computeIoU", "computeOks", "evaluateImg"), _FOR_OVERLAPS),
    "_prepare": "Turn off any quicker subclass, such as Detectron2's with use_fast_impl=False",
}


class UnsupportedError(UsageError, AttributeError):
    """A part of pycocotools' `COCOeval` that this one lacks. `hasattr` is false for it."""


@dataclass(frozen=True)
class _Evaluated:
    """What `evaluate` scored. `images` has each sample's id, and `labels` each category's class."""

    params: Params
    evaluator: DetectionEvaluator
    evaluation: Evaluation | None
    images: list[Any]
    labels: dict[Any, str]


class COCOeval:
    """Scores two of pycocotools' `COCO` objects, as its class of this name does.

    Set `params`, and then call `evaluate`, `accumulate` and `summarize`. The `COCO` objects are
    not changed. `evalImgs`, `ious` and the methods that work on one image are not supported, and
    using or overriding one raises `TruthsetError`.

    Parameters
    ----------
    cocoGt, cocoDt
        The ground truth, and the results that its `loadRes` returned.
    iouType
        `bbox`, `segm` or `keypoints`.
    model, tests
        The names of the model and of the test case in `evaluation`, and so in a store.

    Attributes
    ----------
    params
        The `Params`.
    eval
        After `accumulate`: the arrays `precision`, `recall` and `scores`, their shape in `counts`,
        `params` and `date`. Their axes are threshold, recall level (but not in `recall`),
        category, area range and cap. A cell with no object is -1.
    stats
        After `summarize`: the numbers that it printed.
    """

    # A subclass's `__init__` may set up pycocotools' attributes itself, and not call this one.
    _model: str = "cocoDt"
    _tests: str | None = None
    _evaluated: _Evaluated | None = None

    def __init__(
        self,
        cocoGt: Any = None,
        cocoDt: Any = None,
        iouType: str = "segm",
        *,
        model: str = "cocoDt",
        tests: str | None = None,
    ) -> None:
        self.cocoGt, self.cocoDt = cocoGt, cocoDt
        self.params = Params(iouType)
        self.eval: dict[str, Any] = {}
        self.stats: Any = []
        self._model = require_name(OWNER, model, "model")
        self._tests = tests if tests is None else require_name(OWNER, tests, "tests")
        if cocoGt is not None:
            require_coco("cocoGt", cocoGt)
            self.params.imgIds = in_id_order(list(cocoGt.imgs))
            self.params.catIds = in_id_order(list(cocoGt.cats))

    @property
    def evaluation(self) -> Evaluation:
        """The `Evaluation` that `evaluate` made, to slice, query or add to a store."""
        evaluation = self._require_evaluated().evaluation
        if evaluation is None:
            raise InputError(f"{OWNER} has no evaluation: params.imgIds has none of the images")
        return evaluation

    def evaluate(self) -> None:
        """Match the predictions with the objects, on the images and categories of `params`.

        Raises `TruthsetError` if a parameter or an annotation is invalid.
        """
        start, params = time.perf_counter(), self.params
        self._refuse_replaced_parts()
        self._evaluated, self.eval = None, {}
        print("Running per image evaluation...")
        if params.useSegm is not None:
            params.iouType = "segm" if params.useSegm == 1 else "bbox"
            print(f"useSegm (deprecated) is not None. Running {params.iouType} evaluation")
        print(f"Evaluate annotation type *{params.iouType}*")
        evaluator, categories = evaluator_for(params), ids_in(params, "catIds")
        params.imgIds = in_id_order(ids_in(params, "imgIds"))
        params.catIds = in_id_order(categories) if params.useCats else categories
        params.maxDets = sorted(numbers_in(params, "maxDets").astype(int).tolist())
        notes: list[str] = []
        try:
            self._evaluated = self._scored(copy.deepcopy(params), evaluator, notes)
        except InputError as error:
            raise InputError(_reworded(str(error))) from None
        for note in notes:
            warnings.warn(_reworded(note), TruthsetWarning, stacklevel=2)
        print(f"DONE (t={time.perf_counter() - start:.2f}s).")

    def accumulate(self, p: Params | None = None) -> None:
        """Fill `eval` from the matches.

        `p` is `params` by default. It may choose among the images, categories, thresholds and area
        ranges that were evaluated, with smaller caps and any recall levels. Anything more raises
        `TruthsetError`.
        """
        start = time.perf_counter()
        self._refuse_replaced_parts()
        done, params = self._require_evaluated(), self.params if p is None else p
        print("Accumulating evaluation results...")
        self.eval = _accumulated(done, params)
        print(f"DONE (t={time.perf_counter() - start:.2f}s).")

    def summarize(self) -> None:
        """Print COCO's summary, and keep its numbers in `stats`.

        Raises `TruthsetError` if `accumulate` has not been called.
        """
        if not self.eval:
            raise UsageError(f"{OWNER}: call accumulate() first")
        lines = list(summary_lines(self.eval, self.eval.get("params", self.params)))
        self.stats = np.array([number for _, number in lines])
        for text, _ in lines:
            print(text)

    if not TYPE_CHECKING:  # Type checkers should still catch misspelt names.

        def __getattr__(self, name):
            if name in _UNSUPPORTED:
                raise _unsupported(name)
            return object.__getattribute__(self, name)

    def _refuse_replaced_parts(self) -> None:
        """They would not be used, and so the numbers would not be the ones that were meant."""
        for name in _UNSUPPORTED:
            part = inspect.getattr_static(self, name, None)
            if part is not None and not (hasattr(part, "__len__") and len(part) == 0):
                raise _unsupported(name)

    def _require_evaluated(self) -> _Evaluated:
        if self._evaluated is None:
            raise UsageError(f"{OWNER}: call evaluate() first")
        return self._evaluated

    @memory_errors("scoring")
    def _scored(
        self, params: Params, evaluator: DetectionEvaluator, notes: list[str]
    ) -> _Evaluated:
        require_coco("cocoGt", self.cocoGt)
        require_coco("cocoDt", self.cocoDt)
        cocos = self.cocoGt, self.cocoDt
        if not (images := scored_images(*cocos, params, notes)):
            return _Evaluated(params, evaluator, None, images, {})
        case, predictions = read_inputs(cocos, images, params, self._tests, notes)
        plan, content = Plan(case), predicted_content(predictions)
        results = evaluator.evaluate_batch(plan.batch(content.inferences, content.provenance))
        assert isinstance(results, BatchResult)
        evaluation = assemble(plan, evaluator, results, model=self._model, warnings=notes)
        notes[:] = evaluation.warnings
        labels = dict(zip(in_id_order(params.catIds), (case.labels or {}).values(), strict=True))
        return _Evaluated(params, evaluator, evaluation, images, labels)


def _unsupported(name: str) -> UnsupportedError:
    return UnsupportedError(f"truthset's COCOeval does not support {name}. {_UNSUPPORTED[name]}")


def _reworded(message: str) -> str:
    """Name `params` in the advice of a message, and drop advice that cannot be followed here."""
    for name, parameter in PARAMETERS.items():
        message = message.replace(option(name), parameter)
    return re.sub(r"\. [^.]* \(--[\w-]+\).*", "", message)  # From the first that names a flag.


def _accumulated(done: _Evaluated, params: Params) -> dict[str, Any]:
    settings, params = done.evaluator._settings, copy.copy(params)
    images, categories = ids_in(params, "imgIds"), ids_in(params, "catIds")
    _positions("iouType", [params.iouType], [done.params.iouType])
    _positions("useCats", [bool(params.useCats)], [bool(done.params.useCats)])
    _positions("imgIds", images, done.params.imgIds)
    _positions("catIds", categories, done.params.catIds)
    thresholds = _positions("iouThrs", numbers_in(params, "iouThrs").tolist(), settings.thresholds)
    ends = list(map(tuple, numbers_in(params, "areaRng").tolist()))
    ranges = _positions("areaRng", ends, list(settings.area_ranges.values()))
    caps = numbers_in(params, "maxDets").tolist()
    _positions("maxDets", [cap for cap in caps if cap > settings.max_detections[-1]], [])
    classes: Sequence[str | None] = [done.labels.get(key, "") for key in categories]
    if not params.useCats:
        _positions("catIds", [tuple(categories)], [tuple(done.params.catIds)])
        classes, params.catIds = [None], [-1]

    chosen, results = set(images), None
    rows = np.flatnonzero([key in chosen for key in done.images])
    if done.evaluation is not None:
        results = Results(run_of(done.evaluation)[0].scored.results, rows)
    levels, order = np.unique(numbers_in(params, "recThrs"), return_inverse=True)
    curves = curve_arrays(results, settings, classes, levels, caps)
    precision, scores = (
        np.ascontiguousarray(array[thresholds][:, order][:, :, :, ranges])
        for array in (curves.precision, curves.scores)
    )
    return {
        "params": params,
        "counts": list(precision.shape),
        "date": datetime.now().isoformat(" ", "seconds"),
        "precision": precision,
        "recall": np.ascontiguousarray(curves.recall[thresholds][:, :, ranges]),
        "scores": scores,
    }


def _positions(name: str, wanted: Sequence[Any], evaluated: Sequence[Any]) -> list[int]:
    """Find each wanted value among those that were evaluated."""
    positions = {value: position for position, value in enumerate(evaluated)}
    if new := [value for value in wanted if value not in positions]:
        problem = f"has {listed(new)}, which was not evaluated: call evaluate() again"
        raise ParameterError(f"params.{name}", problem, OWNER)
    return [positions[value] for value in wanted]

"""`check_evaluator`, and the checks that it runs."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from truthset._core.results.aggregator import are_close
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.evaluators import recorded_configuration
from truthset._core.running.evaluate import evaluate
from truthset._core.running.merge import merge
from truthset._core.store.store import Store
from truthset.analysis._statistics import make_statistic
from truthset_evaluators.copying import with_own_containers
from truthset_evaluators.evaluator import Evaluator, batch_splitting_of
from truthset_evaluators.resampling import MetricKey
from truthset_native import Ints
from truthset_schemas.cases import TestCase, case_from_content, content_of
from truthset_schemas.errors import InputError, TruthsetError, TruthsetWarning, UsageError, shown
from truthset_schemas.frozen import FrozenList
from truthset_schemas.models import Model, PredictionContent, Predictions, predictions_from_content
from truthset_schemas.results import origins_of
from truthset_schemas.settings import COUNT_FROM_ZERO, validate_settings

_MIN_SAMPLES = 4
_SUBSETS = 3


class ContractError(TruthsetError, AssertionError):
    """An evaluator failed some of the checks."""


@validate_settings(seed=COUNT_FROM_ZERO)
def check_evaluator(
    evaluator: Evaluator,
    model: Model | Predictions[Any],
    case: TestCase[Any, Any],
    *,
    seed: int = 0,
) -> None:
    """Check on some example data that an evaluator gives numbers that can be trusted.

    It must be pure, exact on slices and on repeated samples, and give the same results after
    storing and after merging. The model runs once, and the evaluator about ten times on each
    sample. The checks find only what the data exposes, so give varied samples with some errors.

    Parameters
    ----------
    model, case
        As for `evaluate`. The case needs at least four samples.
    seed
        Chooses the subsets and the bootstrap draws.

    Raises
    ------
    AssertionError
        If a check fails. It lists each failed check, with the first value that differs and the
        usual cause. It is also a `TruthsetError`.

    Examples
    --------
    >>> import truthset as ts
    >>> class Length(ts.Evaluator):
    ...     def evaluate_sample(self, sample, ground_truth, inference):
    ...         return ts.SampleResult(metrics={"length": len(sample.text)})
    >>> case = ts.TestCase("words", [(ts.Text("a" * n), ts.GroundTruth()) for n in range(1, 9)])
    >>> check_evaluator(Length(), ts.Model("model", lambda sample: ts.Inference()), case)
    """
    if not isinstance(evaluator, Evaluator) or not isinstance(case, TestCase):
        raise UsageError(
            "check_evaluator takes an Evaluator, a Model or Predictions, and a TestCase, not "
            f"{shown(evaluator)}, {shown(model)} and {shown(case)}"
        )
    if len(case) < _MIN_SAMPLES:
        raise InputError(
            f"check_evaluator needs {_MIN_SAMPLES} samples or more, but {case.name!r} has "
            f"{len(case)}"
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TruthsetWarning)  # Small subsets often look odd.
        trial = _Trial(evaluator, model, case, np.random.default_rng(seed))
        failures = [
            f"- {name}: {problem}. {advice}"
            for name, check, advice in _CHECKS
            if (problem := _first_problem(check, trial))
        ]
    if failures:
        heading = f"{type(evaluator).__name__} failed {len(failures)} of {len(_CHECKS)} checks:"
        raise ContractError("\n".join([heading, *failures]))


class _Trial:
    """The evaluation of a whole test case, and ways to evaluate parts of it again."""

    def __init__(
        self,
        evaluator: Evaluator,
        model: Model | Predictions[Any],
        case: TestCase[Any, Any],
        random: np.random.Generator,
    ) -> None:
        self.evaluator, self.case, self.random = evaluator, case, random
        self.unused = with_own_containers(evaluator)  # As another process would make it.
        self.configuration = recorded_configuration(evaluator)
        self.whole = evaluate(model, case, evaluator, progress=False)
        self.metrics = _metrics_of(self.whole)
        self.samples = _sample_results(self.whole)
        self.rows = np.arange(len(case))

    def evaluate(self, rows: Ints) -> Evaluation:
        """Score these rows from scratch, as a test case of their own."""
        content = content_of(self.case).take(rows)
        if len(set(content.sample_ids)) < len(rows):
            ids = (f"{row}/{sample_id}" for row, sample_id in enumerate(content.sample_ids))
            content = replace(content, sample_ids=FrozenList(ids))
        batch = self.whole._results.whole.batch
        predicted = PredictionContent(batch.inferences.take(rows), None, origins_of(batch)[1])
        return evaluate(
            predictions_from_content(self.whole.model, predicted),
            case_from_content(self.case.name, content, self.case.labels),
            self.evaluator,
            progress=False,
        )

    def subset(self) -> Ints:
        """A random half of the rows, in order."""
        return np.sort(self.random.permutation(self.rows)[: len(self.rows) // 2])


def _check_pure(trial: _Trial) -> Iterator[str]:
    again = trial.evaluate(trial.rows)
    yield from _differences(trial.samples, _sample_results(again), "at first", "a second time")
    yield from _differences(trial.metrics, _metrics_of(again), "at first", "a second time")
    settings = recorded_configuration(trial.evaluator)
    yield from _differences(trial.configuration, settings, "before scoring", "after it")


def _check_splitting(trial: _Trial) -> Iterator[str]:
    if batch_splitting_of(trial.evaluator) == "never":
        return
    for rows, how in ((trial.rows[::-1], "in reverse order"), (trial.subset(), "in half of it")):
        results = _sample_results(trial.evaluate(rows))
        expected = {key: value for key, value in trial.samples.items() if key in results}
        yield from _differences(expected, results, "in the whole batch", how)


def _check_slices(trial: _Trial) -> Iterator[str]:
    for _ in range(_SUBSETS):
        rows = trial.subset()
        sliced, alone = _metrics_of(_slice(trial.whole, rows)), _metrics_of(trial.evaluate(rows))
        yield from _differences(sliced, alone, "on a slice", "on those samples alone")


def _check_repeats(trial: _Trial) -> Iterator[str]:
    keys = [key for key, value in trial.metrics.items() if value is not None]
    if not keys:
        return
    statistic = make_statistic(trial.whole, keys)
    for _ in range(_SUBSETS):
        rows = np.sort(trial.random.choice(trial.rows, len(trial.rows)))
        values = statistic.compute(np.bincount(rows, minlength=len(rows))[None])[0].tolist()
        drawn = dict(
            zip(keys, (None if np.isnan(value) else value for value in values), strict=True)
        )
        copies = _metrics_of(trial.evaluate(rows))
        copies = {key: copies.get(key) for key in keys}
        yield from _differences(drawn, copies, "in a bootstrap draw", "on copies of its samples")


def _check_storing(trial: _Trial) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="truthset-") as folder:
        Store(folder).add(trial.whole)
        stored = Store(folder).evaluation(trial.whole.id, evaluator=trial.unused)
        yield from _differences(trial.samples, _sample_results(stored), "in memory", "when stored")
        versions = [trial.whole, stored]
        if not run_of(stored)[0].info.aggregation.overrides:  # A store slices this one unaided.
            versions.append(Store(folder).evaluation(trial.whole.id))
        for rows in (trial.rows, trial.subset()):
            expected, *reopened = (_metrics_of(_slice(version, rows)) for version in versions)
            for metrics in reopened:
                yield from _differences(expected, metrics, "in memory", "when stored")


def _check_merging(trial: _Trial) -> Iterator[str]:
    shards = [trial.evaluate(trial.rows[start::2]) for start in range(2)]
    merged = merge(shards, tests=trial.case, evaluator=trial.evaluator)
    yield from _differences(trial.metrics, _metrics_of(merged), "in one run", "after merging")


Check = Callable[[_Trial], Iterator[str]]
_CHECKS: tuple[tuple[str, Check, str], ...] = (
    ("pure", _check_pure, "Keep no state between calls, and seed anything random from the sample."),
    (
        "splitting",
        _check_splitting,
        'If a result must depend on the rest of the batch, declare batch_splitting = "never".',
    ),
    (
        "slices",
        _check_slices,
        "Compute metrics only from the results that `aggregate` is given, and no other samples.",
    ),
    (
        "repeated samples",
        _check_repeats,
        "`aggregate` must count a result as often as it is given, so do not index results by "
        "sample id. Any `make_resampler` must agree with it.",
    ),
    (
        "storing",
        _check_storing,
        "Put all that `aggregate` needs in the sample results or in the configuration.",
    ),
    (
        "merging",
        _check_merging,
        "Shards are scored apart, so results must not depend on which samples share a shard.",
    ),
)


def _first_problem(check: Check, trial: _Trial) -> str | None:
    try:
        return next(check(trial), None)
    except TruthsetError as error:
        return str(error)


def _slice(evaluation: Evaluation, rows: Ints) -> Evaluation:
    return Evaluation(run_of(evaluation)[0], rows)


def _metrics_of(evaluation: Evaluation) -> dict[MetricKey, Any]:
    by_label = [(None, evaluation.metrics), *evaluation.labels.items()]
    return {
        MetricKey(name, label): value
        for label, metrics in by_label
        for name, value in metrics.items()
    }


def _sample_results(evaluation: Evaluation) -> dict[str, Any]:
    """Each value of each sample's result, keyed by a description of it."""
    return {
        f"{name} of sample {result.sample_id}": value
        for result in evaluation
        for name, value in (
            ("the score", result.score),
            ("the list of matches", list(result.matches)),
            *((f"the metric {name!r}", value) for name, value in result.metrics.items()),
        )
    }


def _differences(
    first: Mapping[Any, Any], second: Mapping[Any, Any], where: str, elsewhere: str
) -> Iterator[str]:
    """Describe each value that differs. An absent value is the same as an undefined one."""
    for key in dict.fromkeys([*first, *second]):
        if not are_close(first.get(key), second.get(key)):
            name = key
            if isinstance(key, MetricKey):
                name = key.name if key.label is None else f"{key.name} of the class {key.label!r}"
            yield (
                f"{name} is {shown(first.get(key))} {where}, but {shown(second.get(key))} "
                f"{elsewhere}"
            )

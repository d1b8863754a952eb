"""Runs a workflow's model and evaluator on a suite."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from truthset._core.results.evaluation import Evaluation
from truthset._core.results.run_data import Reported
from truthset._core.results.tracking import Tags, as_step, as_tags
from truthset._core.running.assembly import assemble
from truthset._core.running.inference import infer
from truthset._core.running.plan import Plan
from truthset._core.running.sample_files import InputStates
from truthset._core.store.store import Store
from truthset._io.progress import Activity, say
from truthset._kolena.errors import IncorrectUsageError
from truthset._kolena.evaluator import (
    BasicEvaluatorFunction,
    Evaluator,
    EvaluatorConfiguration,
    no_op_evaluator,
    unique_configurations,
)
from truthset._kolena.evaluator_adapter import (
    WorkflowEvaluator,
    fresh_copy,
    summary_of,
    workflow_measures,
)
from truthset._kolena.evaluator_calls import (
    EvaluatorOutput,
    configuration_parameter,
    evaluator_name,
    run_evaluator,
)
from truthset._kolena.model import Model
from truthset._kolena.objects import SampleLookup, convert
from truthset._kolena.test_suite import TestSuite
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, TruthsetWarning, UsageError, counted, listed, shown
from truthset_schemas.match import SampleResult
from truthset_schemas.results import BatchResult


class TestRun:
    """Runs one model on one suite, step by step. `test` runs all the steps.

    Attributes
    ----------
    evaluations
        What `evaluate` stored: an `Evaluation` for each configuration, which can be sliced.
    """

    __test__ = False

    def __init__(
        self,
        model: Model,
        test_suite: TestSuite,
        evaluator: Evaluator | BasicEvaluatorFunction | None = None,
        configurations: Sequence[EvaluatorConfiguration] | None = None,
        reset: bool = False,
        *,
        step: int | None = None,
        tags: Tags | None = None,
    ) -> None:
        if not isinstance(model, Model):
            raise UsageError(f"a workflow's Model is needed, not {shown(model)}")
        model._check_same_workflow(test_suite, TestSuite, model._root)
        self.model = model
        self.test_suite = test_suite
        self.evaluator = evaluator
        self.configurations = _configurations(evaluator, configurations)
        workflow_measures(evaluator)  # If this fails, it should before the model runs.
        self.reset = reset
        self._step, self._tags = as_step(step), as_tags(tags)
        self.evaluations: list[Evaluation] = []
        self._cases = test_suite.test_cases
        self._fresh: set[str] = set()  # The samples whose inferences were made in this run.
        if not self._cases:
            raise IncorrectUsageError(f"the test suite {test_suite.name!r} has no test cases")

    def run(self) -> None:
        """Infer the samples that have no stored inference, or all with `reset`, and evaluate."""
        if self.model._callable is None:
            self.evaluate()
            return
        inputs, cls = self._plan.inputs, self.model.workflow.inference_type
        with self.model._saved() as saved:
            reset = self.reset and not self._fresh
            outputs, reused, _ = infer(
                self.model._callable, inputs, saved, reset=reset, progress=True, returns=cls
            )
        self._fresh.update(inputs.keys)
        predicted = [item if isinstance(item, cls) else convert(item, cls) for item in outputs]
        self._evaluate(predicted, reused)

    def load_test_samples(self) -> list[Any]:
        """Return the suite's samples that still need an inference."""
        return list(self.iter_test_samples())

    def iter_test_samples(self) -> Iterator[Any]:
        """Iterate over what `load_test_samples` returns."""
        inputs = self._plan.inputs
        return iter([inputs.samples[place] for place in self._missing_rows(self._stored())])

    def upload_inferences(self, inferences: Iterable[tuple[Any, Any]]) -> None:
        """Store `(sample, inference)` pairs that were made elsewhere, in place of any earlier."""
        inputs, cls = self._plan.inputs, self.model.workflow.inference_type
        lookup = SampleLookup(inputs.samples)
        given: dict[int, Any] = {}
        for pair in inferences:
            if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[1], cls)):
                raise UsageError(
                    f"upload_inferences takes (sample, {cls.__name__}) pairs, not {shown(pair)}"
                )
            places = lookup.rows_of(pair[0])
            if not places:
                raise InputError(f"{shown(pair[0])} is not a sample of {self.test_suite.name!r}")
            given |= dict.fromkeys(places, pair[1])
        files = InputStates([inputs.samples[place] for place in given])
        with self.model._saved() as saved:
            if self.reset and given and not self._fresh:
                saved.withdraw(inputs.keys)
            for at, (place, inference) in enumerate(given.items()):
                saved.add((inputs.keys[place], files[at], inference))
        self._fresh.update(inputs.keys[place] for place in given)

    def evaluate(self) -> None:
        """Run the evaluator on the stored inferences, and store the evaluations.

        Raises `InputValidationError` if a sample has no inference.
        """
        inputs, predicted = self._plan.inputs, self._stored()
        if missing := self._missing_rows(predicted):
            why = ", since reset=True sets the stored ones aside" if self.reset else ""
            raise InputError(
                f"the model {self.model.name!r} has no inference for "
                f"{counted(len(missing), 'sample')} of {self.test_suite.name!r}{why}: "
                f"{listed(inputs.ids[at] for at in missing)}, the first being "
                f"{shown(inputs.samples[missing[0]])}. Give it an infer function, "
                "or use upload_inferences"
            )
        self._evaluate(predicted, len(set(inputs.keys) - self._fresh))

    @functools.cached_property
    def _plan(self) -> Plan:
        return Plan(self.test_suite._contents(self._cases))

    def _stored(self) -> list[Any]:
        return self.model._stored_inferences(self._plan.inputs.keys, self._plan.inputs.samples)

    def _missing_rows(self, predicted: Sequence[Any]) -> list[int]:
        keys = self._plan.inputs.keys
        stale = [self.reset and key not in self._fresh for key in keys]
        return [place for place, item in enumerate(predicted) if item is None or stale[place]]

    def _evaluate(self, predicted: Sequence[Any], reused: int) -> None:
        index = self._plan.index
        inferences, members = {}, []
        for case in self._cases:
            numbers = index.inputs[index.places[case.name]].tolist()
            inferences[case.name] = [predicted[number] for number in numbers]
            pairs = zip(case._contents(), inferences[case.name], strict=True)
            members.append((case, [(*pair, inference) for pair, inference in pairs]))
        evaluator = self.evaluator or no_op_evaluator
        pristine, self.evaluations = fresh_copy(evaluator), []
        with Activity(f"evaluating with {evaluator_name(evaluator)}"):
            for output in run_evaluator(evaluator, self.configurations, members, self.test_suite):
                evaluation = self._assemble(pristine, output, inferences, reused)
                Store(self.model._root).add(evaluation)
                self.evaluations.append(evaluation)
        for evaluation in self.evaluations:
            name = evaluation.configuration["display_name"]
            what = "the results" if name is None else f"the results of {name!r}"
            say(f"stored {what} as {evaluation.id} in {self.model._root}")
            for warning in evaluation.warnings:
                warnings.warn(warning, TruthsetWarning, stacklevel=4)

    def _assemble(
        self, evaluator: Any, output: EvaluatorOutput, inferences: dict[str, list[Any]], reused: int
    ) -> Evaluation:
        # A sample whose metrics depend on the case has a row for each set of them.
        variants: Any = [output.samples[case.name] for case in self._cases]
        plan = Plan(self._plan.tests, variants)
        origins = zip(plan.index.cases.tolist(), plan.index.case_rows.tolist(), strict=True)
        rows = [(self._cases[case].name, row) for case, row in origins]
        batch = plan.batch(Column.of([inferences[name][row] for name, row in rows]))
        results = [SampleResult(metrics=output.samples[name][row]) for name, row in rows]
        workflow = self.model.workflow.name
        summaries = {name: summary_of(metrics) for name, metrics in output.cases.items()}
        everything: Any = {None: summary_of(output.suite), **summaries}
        plots: Any = output.plots
        return assemble(
            plan,
            WorkflowEvaluator(workflow, evaluator, output.configuration),
            BatchResult.of(batch, results),
            model=self.model.name,
            model_version=self.model._version,
            reused=reused,
            warnings=output.warnings,
            reported=Reported(None, everything.copy, plots.copy),
            workflow=workflow,
            evaluator=evaluator_name(evaluator),
            step=self._step,
            tags=self._tags,
        )


def _configurations(evaluator: Any, given: Any) -> list[Any]:
    configurations = unique_configurations("test", given)
    name = evaluator_name(evaluator or no_op_evaluator)
    if isinstance(evaluator, Evaluator):
        declared = [configuration.display_name() for configuration in evaluator.configurations]
        named = [configuration.display_name() for configuration in configurations]
        if declared and named and declared != named:
            raise InputError(f"{name} has configurations of its own: give them in one place")
        return configurations or unique_configurations(name, evaluator.configurations)
    parameter = configuration_parameter(evaluator or no_op_evaluator)
    if parameter is None and configurations:
        raise InputError(f"configurations are given, but {name} has no fifth parameter to take one")
    if parameter is not None and parameter.default is parameter.empty and not configurations:
        raise InputError(f"{name} takes a configuration, but no configurations are given")
    return configurations


def test(
    model: Model,
    test_suite: TestSuite,
    evaluator: Evaluator | BasicEvaluatorFunction | None = None,
    configurations: Sequence[EvaluatorConfiguration] | None = None,
    reset: bool = False,
    *,
    step: int | None = None,
    tags: Tags | None = None,
) -> None:
    """Infer, evaluate, and store an evaluation for each configuration in the default store.

    Inferences are saved as they are made, and only samples that lack one are inferred, unless
    `reset` is true. With no evaluator, the evaluation has samples and inferences, but no metrics.
    `step` and `tags` are as for `truthset.evaluate`.

    Examples
    --------
    >>> test(Model("v1", infer=predict), suite, MyEvaluator())  # doctest: +SKIP
    """
    TestRun(model, test_suite, evaluator, configurations, reset, step=step, tags=tags).run()


vars(test)["__test__"] = False  # pytest would collect it from any module that imports it.

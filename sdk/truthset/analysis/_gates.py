"""Whether a model may ship: each gate's outcome."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._io.progress import Activity
from truthset.analysis._bootstrap import Bootstrap, Interval
from truthset.analysis._comparing import differences, gap_between
from truthset.analysis._conditions import as_literal
from truthset.analysis._definitions import under_one_definition
from truthset.analysis._directions import direction_of
from truthset.analysis._gate import Gate, read_gates
from truthset.analysis._intervals import estimates
from truthset.analysis._measuring import (
    UnknownMetricError,
    checked_evaluation,
    resolved,
    stated_value,
)
from truthset.analysis._pairing import Pairs, paired
from truthset_evaluators.resampling import MetricKey
from truthset_schemas.errors import (
    InputError,
    TruthsetWarning,
    UsageError,
    checked_count,
    counted,
    listed,
    shown,
)

__all__ = ["Gate", "check", "read_gates"]

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Outcome:
    """One limit of a gate, on one slice.

    `interval` is the value's or, against a baseline, the difference's. The mode `value` has none.
    """

    name: str
    passed: bool
    message: str
    gate: Gate
    samples: int = 0
    value: float | None = None
    baseline: float | None = None
    interval: Interval | None = None


@dataclass(frozen=True, repr=False)
class Verdict:
    """What `check` finds. It is true only if all outcomes passed, and prints those that failed."""

    outcomes: Sequence[Outcome]
    warnings: Sequence[str]

    @property
    def failures(self) -> list[Outcome]:
        """The outcomes that did not pass."""
        return [one for one in self.outcomes if not one.passed]

    @property
    def passed(self) -> bool:
        """Whether the model may ship."""
        return not self.failures

    @property
    def summary(self) -> str:
        """Such as `1 of 4 checks failed`."""
        count = counted(len(self.outcomes), "check")
        return f"{count} passed" if self.passed else f"{len(self.failures)} of {count} failed"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        reasons = "".join(f"; {one.name}: {one.message}" for one in self.failures)
        return f"<{self.summary}{reasons}>"


def check(
    evaluation: Evaluation,
    gates: Gate | Iterable[Gate] | str | os.PathLike[str],
    *,
    baseline: Evaluation | None = None,
    draws: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
    progress: bool = True,
    max_failures: int = 0,
) -> Verdict:
    """Apply gates, or a file of them. Write `assert check(evaluation, gates)` in a test.

    The result is true only if all pass. Each of its `outcomes` and `failures` has `name`, `passed`,
    `message`, `gate`, `samples`, `value`, `baseline` and `interval`. A gate on an empty slice, or
    on an unknown or undefined metric, fails.

    Parameters
    ----------
    baseline
        What `max_regression` is measured from, on the samples that both share.
    draws, confidence, seed, progress
        As for `interval`. Only the modes `strict` and `lenient` draw.
    max_failures
        How many of the evaluation's `failures` are allowed. They are in no metric, so any more
        fail the check.
    """
    checked_evaluation("check: evaluation", evaluation)
    checked_count("check: max_failures", max_failures, 0)
    if baseline is not None:
        checked_evaluation("check: baseline", baseline)
    if isinstance(gates, str | os.PathLike):
        gates = read_gates(gates)
    given = list(gates) if isinstance(gates, Iterable) else [gates]
    if not given or not all(isinstance(one, Gate) for one in given):
        raise UsageError(f"check: gates cannot be {shown(given)}: it takes one Gate or more")
    if baseline is None and any(one.max_regression is not None for one in given):
        raise InputError("a gate with max_regression needs a baseline (--baseline)")
    checker = _Checker(evaluation, baseline, Bootstrap(None, draws, confidence, seed, progress))
    outcomes = [outcome for gate in given for outcome in checker.outcomes(gate)]
    if baseline is not None and all(one.max_regression is None for one in given):
        checker.notes.append("no gate has a max_regression, so the baseline was not used")
    if failed := len(evaluation.failures):
        name = f"{f'at most {max_failures:,}' if max_failures else 'no'} failed samples"
        message = f"{counted(failed, 'sample')} failed, and {len(evaluation):,} were scored"
        gate = Gate(name=name, max=max_failures)
        outcomes.append(
            Outcome(name, failed <= max_failures, message, gate, len(evaluation), failed)
        )
    notes = list(dict.fromkeys(checker.notes))
    for note in notes:
        warnings.warn(note, TruthsetWarning, stacklevel=2)
    return Verdict(outcomes, notes)


class _Checker:
    def __init__(
        self, evaluation: Evaluation, baseline: Evaluation | None, bootstrap: Bootstrap
    ) -> None:
        self._evaluation, self._baseline, self._bootstrap = evaluation, baseline, bootstrap
        self._comparable: dict[MetricKey, Pairs] = {}
        self.notes: list[str] = []

    @cached_property
    def _pairs(self) -> Pairs:
        assert self._baseline is not None
        pairs, notes = paired(self._baseline, self._evaluation)
        if self._baseline.id == self._evaluation.id:
            notes.append(
                f"the baseline is the very evaluation that is checked, {self._baseline.id}"
            )
        self.notes += notes
        return pairs

    def _pairs_for(self, wanted: MetricKey) -> Pairs:
        if wanted not in self._comparable:
            self._comparable[wanted], changed = under_one_definition(self._pairs, wanted)
            self.notes += changed
        return self._comparable[wanted]

    def outcomes(self, gate: Gate) -> Iterator[Outcome]:
        """One for each limit and slice."""
        metric = gate.metric or run_of(self._evaluation)[0].info.score_metric or "score"
        try:
            wanted, scope = resolved(self._evaluation, gate.metric, gate.label), self._scope(gate)
            if gate.max_regression is not None:
                resolved(self._pairs_for(wanted).baseline, wanted.name, wanted.label)
        except UnknownMetricError as error:
            for claim in _claims(gate):
                yield Outcome(_title(gate, metric, claim, None), False, str(error), gate)
            return
        parts = scope.by(gate.by) if gate.by and len(scope) else {}
        named: list[tuple[str | None, Evaluation]] = [
            (_test_of(str(gate.by), value), part) for value, part in parts.items()
        ]
        for test, part in named or [(None, scope)]:
            for claim in _claims(gate):
                blank = Outcome(_title(gate, wanted.name, claim, test), False, "", gate, len(part))
                judge = (
                    self._against_baseline if claim == "max_regression" else self._against_limits
                )
                yield judge(blank, part, wanted, replace(self._bootstrap, group_by=gate.group_by))

    def _scope(self, gate: Gate) -> Evaluation:
        scope = self._evaluation
        if gate.case is not None and gate.case not in scope.cases:
            raise UnknownMetricError(
                f"{scope.tests!r} has no test case {gate.case!r}, but {listed(scope.cases, 12)}"
            )
        scope = scope if gate.case is None else scope.cases[gate.case]
        return scope if gate.where is None else scope.where(gate.where)

    def _against_limits(
        self, blank: Outcome, part: Evaluation, wanted: MetricKey, bootstrap: Bootstrap
    ) -> Outcome:
        gate, value = blank.gate, stated_value(part, wanted)
        outcome = replace(blank, value=value)
        if gate.mode != "value":
            (estimate,) = estimates(part, [wanted], bootstrap)
            outcome = replace(outcome, interval=estimate.interval)
            self.notes += [f"{outcome.name}: {estimate.warning}"] if estimate.warning else []
        return _judged(outcome, value, _number(value), gate.min, gate.max)

    def _against_baseline(
        self, blank: Outcome, part: Evaluation, wanted: MetricKey, bootstrap: Bootstrap
    ) -> Outcome:
        gate, pairs = blank.gate, self._pairs_for(wanted).within(part)
        is_lower, assumed = direction_of(wanted.name, gate.lower_is_better, part, pairs.baseline)
        self.notes += assumed
        before, after = (stated_value(one, wanted) for one in (pairs.baseline, pairs.candidate))
        gap, ends = gap_between(before, after), None
        if gate.mode != "value" and gap is not None:
            units = bootstrap.units(pairs.candidate)
            with Activity("comparing", bootstrap.draws, shown=bootstrap.progress) as activity:
                (found,) = differences(pairs, units, [wanted], is_lower, bootstrap, activity)
            ends = found.interval
        outcome = replace(blank, samples=len(pairs), value=after, baseline=before, interval=ends)
        text = (
            f"{_number(after)} against the baseline's {_number(before)} "
            f"({'lower' if is_lower else 'higher'} is better), a change of {_number(gap, '+')}"
        )
        assert gate.max_regression is not None
        limits = (None, gate.max_regression) if is_lower else (-gate.max_regression, None)
        return _judged(outcome, gap, text, *limits)


def _judged(
    outcome: Outcome, number: float | None, text: str, least: float | None, most: float | None
) -> Outcome:
    gate, samples = outcome.gate, counted(outcome.samples, "sample")
    if outcome.samples < gate.min_samples:
        return replace(outcome, message=f"the slice has {samples}, and needs {gate.min_samples:,}")
    if number is None:
        side = "the metric" if outcome.value is None else "the baseline's metric"
        return replace(outcome, message=f"{side} is undefined on these {samples}")
    low = high = number
    if gate.mode != "value" and outcome.interval is None:
        text += ", with too little for an interval"
        if gate.mode == "strict":  # A lenient gate goes by the value, which any interval holds.
            return replace(outcome, message=f"{text}, on {samples}")
    elif outcome.interval is not None:
        text += f", in the interval {' to '.join(map(_number, outcome.interval))}"
        low, high = outcome.interval if gate.mode == "strict" else outcome.interval[::-1]
    passed = (least is None or low >= least - _slack(least, outcome)) and (
        most is None or high <= most + _slack(most, outcome)
    )
    return replace(outcome, passed=bool(passed), message=f"{text}, on {samples}")


def _slack(limit: float, outcome: Outcome) -> float:
    """In floats, 0.9 less 0.8 is not 0.1."""
    sizes = np.abs([limit, outcome.value or 0, outcome.baseline or 0])
    return _ROUNDING * float(sizes[np.isfinite(sizes)].max())


def _claims(gate: Gate) -> list[str]:
    has_limits = gate.min is not None or gate.max is not None
    return ["limits"] * has_limits + ["max_regression"] * (gate.max_regression is not None)


def _test_of(field: str, value: object) -> str:
    return f"{field} IS NULL" if value is None else f"{field} = {as_literal(value)}"


def _title(gate: Gate, metric: str, claim: str, test: str | None) -> str:
    if gate.name is not None:
        notes = [*filter(None, [test]), *["baseline"] * (_claims(gate).index(claim) > 0)]
        return gate.name + "".join(f" ({one})" for one in notes)
    if claim == "limits":
        signs = (">=", gate.min), ("<=", gate.max)
        demand = " and ".join(f"{sign} {limit:.12g}" for sign, limit in signs if limit is not None)
    else:
        leeway = f"at most {gate.max_regression:.12g}" if gate.max_regression else "no"
        demand = f"{leeway} worse than the baseline"
    tests = " and ".join(filter(None, [gate.where, test]))
    parts = [metric, gate.label and f"of {gate.label}", demand, gate.case and f"in {gate.case}"]
    parts += [tests and f"where {tests}", f"({gate.mode})" if gate.mode != "value" else None]
    return " ".join(filter(None, parts))


def _number(value: float | None, sign: str = "") -> str:
    return "undefined" if value is None else f"{value:{sign}.6g}"

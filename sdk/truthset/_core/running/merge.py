"""Joins the evaluations of disjoint shards."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.evaluators import aggregation_of, evaluator_for, overrides_of
from truthset._core.results.run_data import PLAIN, Aggregation
from truthset._core.running import parts
from truthset._core.running.assembly import assemble
from truthset._core.running.plan import Plan
from truthset._core.running.predictions import is_about_spares
from truthset._core.running.scoring import score, weighs_whole_batch
from truthset._core.running.shards import Reunion, differing, title_of
from truthset._core.store.store import Store
from truthset_evaluators.evaluator import Evaluator, is_custom, works_on_batches
from truthset_evaluators.measures.computing import gives
from truthset_evaluators.resampling import MetricKey
from truthset_native import Ints
from truthset_schemas.cases import TestCase, TestSuite
from truthset_schemas.classes import class_name, short_name
from truthset_schemas.columns.column import concatenate
from truthset_schemas.errors import (
    InputError,
    TruthsetWarning,
    UsageError,
    checked_name,
    counted,
    listed,
    shown,
)
from truthset_schemas.results import Batch, BatchResult


def merge(
    evaluations: Iterable[Evaluation | None],
    *,
    tests: TestCase[Any, Any] | TestSuite | None = None,
    name: str | None = None,
    interleaved: bool = False,
    drop_repeats: bool = False,
    evaluator: Evaluator | None = None,
    store: Store | str | os.PathLike[str] | None = None,
) -> Evaluation:
    """Join evaluations of one model on disjoint shards into the evaluation of all their samples.

    The order of samples breaks ties in confidence. Shards that were cut as `case[rank::count]` or
    `case[start:stop]` go back into the case's order. Others follow one another as they are given.

    Parameters
    ----------
    evaluations
        In memory or from a store. None stands for a shard that had no samples.
    tests
        The whole test case or suite, which gives the order and the name. The shards must hold
        exactly its samples.
    name
        What the joined test case or suite is called, if there is no `tests`.
    interleaved
        Take a sample from each shard in turn, which undoes an unshuffled `DistributedSampler`.
    drop_repeats
        Count a sample that several shards hold once, where otherwise that is an error.
    evaluator
        Needed only for stored evaluations, for what its own `aggregate` and `plots` give.
    store
        Where to keep the result.
    """
    shards = _checked_shards(evaluations)
    if not isinstance(tests, TestCase | TestSuite | None):
        raise UsageError(
            f"merge: tests cannot be {shown(tests)}: it takes a TestCase or a TestSuite"
        )
    if name is not None and checked_name("merge", name) and tests is not None:
        raise UsageError("merge takes tests or a name, but not both: the tests have their own")
    destination = store if store is None or isinstance(store, Store) else Store(store)
    info, evaluator = run_of(shards[0])[0].info, _evaluator_of(shards, evaluator)

    reunion = Reunion(shards, name, interleaved, drop_repeats)
    plan, sources = _plan_of(reunion, tests)
    scored = [run_of(shard)[0].scored.results for shard in shards]
    batch = plan.batch(concatenate([one.batch.inferences for one in scored]).take(sources))
    notes = [*plan.index.warnings, *reunion.warnings]
    # A stored subclass is opened as its built-in base, which sums up alike but may score otherwise.
    is_own = _identity(info.evaluator) == _identity(class_name(type(evaluator)))
    if (
        is_own
        and weighs_whole_batch(evaluator)
        and not is_custom(evaluator)
        and evaluator._can_score
    ):
        for shard in shards:
            notes += _lasting_warnings(shard, evaluator, batch)
        results = score(evaluator, batch, progress=False)
    else:
        for shard in shards:
            if works_on_batches(evaluator):  # Only these are shown the labels.
                _require_same_numbers(shard, batch)
            notes += shard.warnings
        results = parts.joined(batch, list(map(parts.packed, scored)), sources)

    aggregation = aggregation_of(evaluator, results)
    if not is_own:
        aggregation = _stored_aggregation(shards, aggregation)
        if (lost := info.aggregation.overrides) and not overrides_of(evaluator):
            notes.append(
                f"the merged evaluation lacks what {short_name(info.evaluator)} computes in its "
                f"own {' and '.join(lost)}: to have that, pass the evaluator (--evaluator)"
            )
    merged = assemble(
        plan,
        evaluator,
        results,
        model=info.model,
        model_version=info.model_version,
        reused=sum({shard.id: shard.reused for shard in shards}.values()),
        warnings=[note for note in notes if not is_about_spares(note)],
        task=info.task,
        evaluator=info.evaluator,
        evaluator_version=info.evaluator_version,
        name=info.name,
        configuration=info.configuration,
        aggregation=aggregation,
        score_metric=evaluator.score_metric if is_own else info.score_metric,
    )
    if destination is not None:
        destination.add(merged)
    for warning in merged.warnings:
        warnings.warn(warning, TruthsetWarning, stacklevel=2)
    return merged


def _checked_shards(evaluations: object) -> list[Evaluation]:
    if isinstance(evaluations, Mapping):
        evaluations = evaluations.values()
    if isinstance(evaluations, Evaluation | str) or not isinstance(evaluations, Iterable):
        raise UsageError(f"merge takes a list of Evaluation, not {shown(evaluations)}")
    shards = []
    for position, one in enumerate(evaluations):
        if not isinstance(one, Evaluation | None):
            raise UsageError(f"merge takes Evaluation objects, but item {position} is {shown(one)}")
        shards += [one] if one else []
    if not shards:
        raise InputError("merge has no samples to join: give it an evaluation that is not empty")
    wanted = _facts(shards[0])
    for shard in shards:
        facts = _facts(shard)
        for fact in wanted | facts:
            if wanted.get(fact) != facts.get(fact):
                raise InputError(
                    f"the shards {title_of(shards[0])} and {title_of(shard)} differ in their "
                    f"{fact}, {shown(wanted.get(fact))} and {shown(facts.get(fact))}: only "
                    "evaluations of one model by one evaluator can be merged"
                )
    versions = {run_of(shard)[0].info.evaluator_version for shard in shards} - {None}
    if len(versions) > 1:
        raise InputError(
            f"the shards differ in their evaluator's version: {listed(sorted(map(str, versions)))}"
        )
    return shards


def _facts(shard: Evaluation) -> dict[str, Any]:
    """What all shards must agree on."""
    info = run_of(shard)[0].info
    if info.workflow is not None:
        raise InputError(
            f"the shard {title_of(shard)} is of the workflow {info.workflow!r}, whose evaluator "
            "scores a whole suite at once: test the model on the whole suite"
        )
    if info.failed:
        raise InputError(
            f"the shard {title_of(shard)} has {counted(info.failed, 'failed sample')}: evaluate it "
            "again, which with a store repeats only those, or leave them out of its test case"
        )
    return {
        "model": info.model,
        "model's version": info.model_version,
        "task": info.task,
        "evaluator": _identity(info.evaluator),
        **{f"setting {name}": value for name, value in info.configuration.items()},
        "score_metric": info.score_metric,
    }


def _stored_aggregation(shards: Sequence[Evaluation], at_hand: Aggregation) -> Aggregation:
    """The measures of all shards, some of which may lack a default mean."""
    stored = [run_of(shard)[0].info.aggregation for shard in shards]
    measures: dict[str, Any] = {}
    for shard, own in zip(shards, stored, strict=True):
        for name, measure in own.measures.items():
            if measures.setdefault(name, measure) != measure:
                raise InputError(
                    f"the shard {title_of(shard)} defines the measure {name!r} otherwise than an "
                    "earlier one: pass the evaluator whose definitions are to hold"
                )
    return replace(at_hand, measures=measures | dict(at_hand.measures))


def _identity(evaluator: str) -> str:
    """A user's class goes by its short name, since a script has two names for its module."""
    return evaluator if evaluator.startswith("truthset:") else short_name(evaluator)


def _evaluator_of(shards: Sequence[Evaluation], given: Evaluator | None) -> Evaluator:
    runs = [run_of(shard)[0] for shard in shards]
    found = (
        [run.evaluator for run in runs] if given is None else [evaluator_for(runs[0].info, given)]
    )
    for evaluator in found:
        if evaluator is not None:
            return evaluator
    own, title = runs[0].info.aggregation, short_name(runs[0].info.evaluator)
    measures, name = runs[0].aggregator.measures, runs[0].info.score_metric
    has_score = name is None or gives(measures, MetricKey(name))
    is_measured = has_score and any(gives(measures, MetricKey(one)) for one in measures)
    if own.overrides == ("plots",) or (own.base == PLAIN and is_measured):
        return runs[0].aggregator.rules
    raise UsageError(
        f"the shards used your own {title}, whose code a store does not keep: pass "
        f"evaluator={title}(...), or --evaluator module:object"
    )


def _plan_of(reunion: Reunion, tests: TestCase[Any, Any] | TestSuite | None) -> tuple[Plan, Ints]:
    """The rows of the whole, and where among the shards' rows each was scored."""
    held = Plan(reunion.tests)
    sources = np.empty(len(held.samples), np.int64)
    for case, own in reversed(list(zip(held.cases, reunion.sources, strict=True))):
        sources[held.index.places[case.name]] = own
    if tests is None:
        return held, sources

    plan, ids = Plan(tests), held.index.sample_ids
    wanted = plan.index.sample_ids
    rows = _rows_of(wanted, ids)
    if (rows < 0).any():  # An `id` that repeats in the whole may tell a shard's samples apart.
        keys = [[one.inputs.keys[at] for at in one.index.inputs.tolist()] for one in (plan, held)]
        rows = np.where(rows < 0, _rows_of(*keys), rows)
    for odd, names, fault in (
        (np.flatnonzero(rows < 0), wanted, "lack {} of"),
        (np.setdiff1d(np.arange(len(ids)), rows), ids, "have {} that are not in"),
        (
            differing(plan.ground_truths, held.ground_truths.take(rows.clip(0))),
            wanted,
            "have {} with another ground truth than in",
        ),
    ):
        if len(odd):
            raise InputError(
                f"the shards {fault.format(counted(len(odd), 'sample'))} {tests.name!r}: "
                f"{listed(names[row] for row in odd)}"
            )
    return plan, sources[rows]


def _rows_of(wanted: Sequence[str], held: Sequence[str]) -> Ints:
    rows = {key: row for row, key in enumerate(held)}
    return np.array([rows.get(key, -1) for key in wanted], np.int64)


def _lasting_warnings(shard: Evaluation, evaluator: Evaluator, whole: Batch) -> list[str]:
    """Those that are not the evaluator's, which will speak again of the whole."""
    before = run_of(shard)[0].scored.results
    if before.batch.label_names not in (None, whole.label_names):
        _require_same_classes(shard, before, evaluator, whole)
    if not shard.warnings:
        return []
    own = before.warnings or score(evaluator, before.batch, progress=False).warnings
    return [note for note in shard.warnings if note not in own]


def _require_same_classes(
    shard: Evaluation, before: BatchResult, evaluator: Evaluator, whole: Batch
) -> None:
    """A shard may number its classes in its own way, unless its samples go by those numbers."""
    renumbered = replace(before.batch, labels=whole.labels, label_names=whole.label_names)
    try:
        after = score(evaluator, renumbered, progress=False).matches.fields()
        sides = "source_label", "target_label"
        if all(after[side][:] == before.matches.fields()[side][:] for side in sides):
            return
        reason = "its numbers would stand for other classes"
    except InputError as error:
        reason = str(error)
    raise _other_labels(shard, whole, reason)


def _require_same_numbers(shard: Evaluation, whole: Batch) -> None:
    """Results that are joined as they are must have been made under the whole's numbers."""
    own, names = run_of(shard)[0].scored.results.batch.label_names, whole.label_names
    if (own is None) != (names is None) or not (own or {}).items() <= (names or {}).items():
        raise _other_labels(shard, whole, "its numbers would stand for other classes")


def _other_labels(shard: Evaluation, whole: Batch, reason: str) -> InputError:
    own = run_of(shard)[0].scored.results.batch.label_names
    return InputError(
        f"the shard {title_of(shard)} has the labels {shown(dict(own or {}))}, and under those of "
        f"the whole, {shown(dict(whole.label_names or {}))}, {reason}. Give all "
        "shards the same labels"
    )

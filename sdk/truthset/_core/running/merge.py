"""`merge`, which joins the evaluations of disjoint shards."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.evaluators import accept_evaluator, aggregation_of, overrides_of
from truthset._core.results.run_data import Aggregation
from truthset._core.results.tracking import Tags, merged_step, merged_tags
from truthset._core.running import parts
from truthset._core.running.assembly import assemble
from truthset._core.running.plan import Plan, is_unused_inference_warning
from truthset._core.running.scoring import score
from truthset._core.running.shards import MergedTests, differing_rows, shard_name
from truthset._core.store.parts import StoredInferences
from truthset._core.store.store import Store
from truthset._core.tasks import NO_TASK
from truthset_evaluators.evaluator import Evaluator, is_rescored_on_merge, works_on_batches
from truthset_evaluators.measures.computing import gives
from truthset_evaluators.resampling import MetricKey
from truthset_native import Ints
from truthset_schemas.cases import TestCase, TestSuite
from truthset_schemas.classes import class_name, short_name
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.joining import concatenate
from truthset_schemas.columns.lazy import loaded
from truthset_schemas.errors import (
    InputError,
    StoreError,
    TruthsetWarning,
    UsageError,
    counted,
    listed,
    memory_errors,
    require_name,
    shown,
)
from truthset_schemas.results import Batch, BatchResult


@memory_errors("merging")
def merge(
    evaluations: Iterable[Evaluation | None],
    *,
    tests: TestCase[Any, Any] | TestSuite | None = None,
    name: str | None = None,
    interleaved: bool = False,
    drop_repeats: bool = False,
    evaluator: Evaluator | None = None,
    store: Store | str | os.PathLike[str] | None = None,
    step: int | None = None,
    tags: Tags | None = None,
) -> Evaluation:
    """Return one evaluation of all the samples in a model's evaluations on disjoint shards.

    The order of samples breaks ties in confidence. Shards that were cut as `case[rank::count]` or
    `case[start:stop]` are put back in the case's order. Other shards are concatenated as given.

    Parameters
    ----------
    evaluations
        In memory or from a store. None stands for a shard that had no samples.
    tests
        The whole test case or suite, which gives the order and the name. The shards must contain
        exactly its samples.
    name
        The name of the merged test case or suite, if `tests` is not given.
    interleaved
        Take a sample from each shard in turn, which undoes an unshuffled `DistributedSampler`.
    drop_repeats
        Keep one copy of a sample that is in several shards. By default that is an error.
    evaluator
        Needed only for stored evaluations whose evaluator has its own `aggregate` or `plots`.
    store
        Where to keep the result.
    step
        By default, the shards' step.
    tags
        These are added to the tags that all the shards have with the same value.

    Raises
    ------
    InputError
        If the shards overlap, have failed samples, or differ in model, step, evaluator or
        settings.
    UsageError
        If an argument has the wrong type, or `evaluator` is needed and not given.

    Examples
    --------
    >>> import truthset as ts
    >>> class Length(ts.Evaluator):
    ...     def evaluate_sample(self, sample, ground_truth, inference):
    ...         return ts.SampleResult(metrics={"length": len(sample.text)})
    >>> case = ts.TestCase("words", [(ts.Text(word), ts.GroundTruth()) for word in ("a", "bcd")])
    >>> model = ts.Model("m", lambda sample: ts.Inference())
    >>> shards = [ts.evaluate(model, case[rank::2], Length()) for rank in range(2)]
    >>> ts.merge(shards).metrics["length"]
    2.0
    """
    shards = _collect_shards(evaluations)
    infos = [run_of(shard)[0].info for shard in shards]
    if not isinstance(tests, TestCase | TestSuite | None):
        raise UsageError(
            f"merge: tests cannot be {shown(tests)}: it takes a TestCase or a TestSuite"
        )
    if name is not None and require_name("merge", name) and tests is not None:
        raise UsageError("merge takes tests or a name, but not both: the tests have their own")
    step, tags = (
        merged_step(step, [i.step for i in infos]),
        merged_tags(tags, [i.tags for i in infos]),
    )
    destination = store if store is None or isinstance(store, Store) else Store(store)
    info, evaluator = infos[0], _evaluator_of(shards, evaluator)

    merged_tests = MergedTests(shards, name, interleaved, drop_repeats)
    plan, sources = _plan_of(merged_tests, tests)
    scored = [run_of(shard)[0].scored.results for shard in shards]
    batch = plan.batch(_joined_inferences(scored, destination).take(sources))
    notes = [*plan.index.warnings, *merged_tests.warnings]
    # A stored subclass is opened as its base class, which may score differently.
    is_original = _evaluator_name(info.evaluator) == _evaluator_name(class_name(type(evaluator)))
    if is_original and is_rescored_on_merge(evaluator):
        for shard in shards:
            notes += _input_warnings(shard, evaluator, batch)
        results = score(evaluator, batch, progress=False)
    else:
        for shard in shards:
            if works_on_batches(evaluator):  # Only these evaluators see the labels.
                _require_same_class_ids(shard, batch)
            notes += shard.warnings
        results = parts.join_parts(batch, list(map(parts.to_part, scored)), sources)

    aggregation = aggregation_of(evaluator, results)
    if not is_original:
        aggregation = _stored_aggregation(shards, aggregation)
        if (overrides := info.aggregation.overrides) and not overrides_of(evaluator):
            notes.append(
                f"the merged evaluation lacks what {short_name(info.evaluator)} computes in its "
                f"own {' and '.join(overrides)}: to include it, pass the evaluator (--evaluator)"
            )
    merged = assemble(
        plan,
        evaluator,
        results,
        model=info.model,
        model_version=info.model_version,
        reused=sum({shard.id: shard.reused for shard in shards}.values()),
        warnings=[note for note in notes if not is_unused_inference_warning(note)],
        reader_choices=tuple(dict.fromkeys(c for shard in shards for c in shard.reader_choices)),
        added_metadata=_added_metadata(shards, sources),
        step=step,
        tags=tags,
        task=info.task,
        evaluator=info.evaluator,
        evaluator_version=info.evaluator_version,
        name=info.name,
        configuration=info.configuration,
        unrecorded_settings=info.unrecorded_settings,
        aggregation=aggregation,
        score_metric=evaluator.score_metric if is_original else info.score_metric,
    )
    if destination is not None:
        destination.add(merged)
    for warning in merged.warnings:
        warnings.warn(warning, TruthsetWarning, stacklevel=3)
    return merged


def _joined_inferences(shards: Sequence[BatchResult], store: Store | None) -> Column:
    """Refer to the parts that the store has. Only those of a large run stay out of memory."""
    columns = [shard.batch.inferences for shard in shards]
    root = None if store is None else store.path
    stored = [one for one in columns if isinstance(one, StoredInferences) and one.root == root]
    if len(stored) < len(columns):
        return concatenate(list(map(loaded, columns)))
    with contextlib.suppress(StoreError):  # A shard in memory may have been deleted from it.
        if parts.is_large(joined := StoredInferences.joined(stored, is_held=False)):
            return joined
    return StoredInferences.joined(stored, is_held=True)


def _added_metadata(shards: Sequence[Evaluation], sources: Ints) -> Column | None:
    scored = [run_of(shard)[0].scored for shard in shards]
    if all(part.added_metadata is None for part in scored):
        return None
    columns = [part.added_metadata or build.nulls(len(part.results)) for part in scored]
    return concatenate(columns).take(sources)


def _collect_shards(evaluations: object) -> list[Evaluation]:
    if isinstance(evaluations, Mapping):
        evaluations = evaluations.values()
    if isinstance(evaluations, Evaluation | str) or not isinstance(evaluations, Iterable):
        raise UsageError(f"merge takes a list of Evaluation, not {shown(evaluations)}")
    shards = []
    for position, item in enumerate(evaluations):
        if not isinstance(item, Evaluation | None):
            raise UsageError(
                f"merge takes Evaluation objects, but item {position} is {shown(item)}"
            )
        shards += [item] if item else []
    if not shards:
        raise InputError("merge has no samples to join: give it an evaluation that is not empty")
    expected = _shared_fields(shards[0])
    for shard in shards:
        fields = _shared_fields(shard)
        for field in expected | fields:
            if expected.get(field) != fields.get(field):
                raise InputError(
                    f"the shards {shard_name(shards[0])} and {shard_name(shard)} differ in "
                    f"their {field}, {shown(expected.get(field))} and {shown(fields.get(field))}: "
                    "only evaluations of one model by one evaluator can be merged"
                )
    versions = {run_of(shard)[0].info.evaluator_version for shard in shards} - {None}
    if len(versions) > 1:
        raise InputError(
            f"the shards differ in their evaluator's version: {listed(sorted(map(str, versions)))}"
        )
    return shards


def _shared_fields(shard: Evaluation) -> dict[str, Any]:
    """Return the values on which all shards must agree. Raises if this one cannot be merged."""
    info = run_of(shard)[0].info
    if info.workflow is not None:
        raise InputError(
            f"the shard {shard_name(shard)} is of the workflow {info.workflow!r}, whose evaluator "
            "scores a whole suite at once: test the model on the whole suite"
        )
    if info.failed:
        raise InputError(
            f"the shard {shard_name(shard)} has {counted(info.failed, 'failed sample')}: remove "
            "them from its test case, or evaluate it again. With a store, only those are repeated"
        )
    return {
        "model": info.model,
        "model's version": info.model_version,
        "task": info.task,
        "evaluator": _evaluator_name(info.evaluator),
        **{f"setting {name}": value for name, value in info.configuration.items()},
        "score_metric": info.score_metric,
    }


def _stored_aggregation(shards: Sequence[Evaluation], current: Aggregation) -> Aggregation:
    """Combine the shards' stored measures, since a shard may lack a default mean."""
    stored = [run_of(shard)[0].info.aggregation for shard in shards]
    measures: dict[str, Any] = {}
    for shard, aggregation in zip(shards, stored, strict=True):
        for name, measure in aggregation.measures.items():
            if measures.setdefault(name, measure) != measure:
                raise InputError(
                    f"the shard {shard_name(shard)} defines the measure {name!r} differently from "
                    "an earlier one: pass the evaluator whose definitions should be used"
                )
    return replace(current, measures=measures | dict(current.measures))


def _evaluator_name(evaluator: str) -> str:
    """A user's class is compared by its short name, since a script's module has two names."""
    return evaluator if evaluator.startswith("truthset:") else short_name(evaluator)


def _evaluator_of(shards: Sequence[Evaluation], given: Evaluator | None) -> Evaluator:
    runs = [run_of(shard)[0] for shard in shards]
    if given is not None:
        return accept_evaluator(runs[0].info, given)
    for run in runs:
        if run.evaluator is not None:
            return run.evaluator
    aggregation, title = runs[0].info.aggregation, short_name(runs[0].info.evaluator)
    measures, name = runs[0].aggregator.measures, runs[0].info.score_metric
    has_score = name is None or gives(measures, MetricKey(name))
    is_measured = has_score and any(gives(measures, MetricKey(key)) for key in measures)
    if aggregation.overrides == ("plots",) or (aggregation.base == NO_TASK and is_measured):
        return runs[0].aggregator.rules
    raise UsageError(
        f"the shards used the custom evaluator {title}, whose code is not stored: pass "
        f"evaluator={title}(...), or --evaluator module:object"
    )


def _plan_of(
    merged: MergedTests, tests: TestCase[Any, Any] | TestSuite | None
) -> tuple[Plan, Ints]:
    """Return the merged plan, and for each of its rows the row in the concatenated shards."""
    joint = Plan(merged.tests)
    sources = np.empty(len(joint.samples), np.int64)
    for case, rows in reversed(list(zip(joint.cases, merged.sources, strict=True))):
        sources[joint.index.places[case.name]] = rows
    if tests is None:
        return joint, sources

    plan, ids = Plan(tests), joint.index.sample_ids
    wanted = plan.index.sample_ids
    rows = _rows_of(wanted, ids)
    if (rows < 0).any():  # An `id` may be unique in a shard, but not in `tests`.
        keys = [
            [side.inputs.keys[number] for number in side.index.inputs.tolist()]
            for side in (plan, joint)
        ]
        rows = np.where(rows < 0, _rows_of(*keys), rows)
    for bad_rows, names, problem in (
        (np.flatnonzero(rows < 0), wanted, "lack {} of"),
        (np.setdiff1d(np.arange(len(ids)), rows), ids, "have {} that are not in"),
        (
            differing_rows(plan.ground_truths, joint.ground_truths.take(rows.clip(0))),
            wanted,
            "have {} with another ground truth than in",
        ),
    ):
        if len(bad_rows):
            raise InputError(
                f"the shards {problem.format(counted(len(bad_rows), 'sample'))} {tests.name!r}: "
                f"{listed(names[int(row)] for row in bad_rows)}"
            )
    return plan, sources[rows]


def _rows_of(keys: Sequence[str], available: Sequence[str]) -> Ints:
    rows = {key: row for row, key in enumerate(available)}
    return np.array([rows.get(key, -1) for key in keys], np.int64)


def _input_warnings(shard: Evaluation, evaluator: Evaluator, whole: Batch) -> list[str]:
    """Return the shard's warnings, less the evaluator's, which rescoring gives again."""
    before = run_of(shard)[0].scored.results
    if before.batch.label_names not in (None, whole.label_names):
        _require_same_classes(shard, before, evaluator, whole)
    if not shard.warnings:
        return []
    from_evaluator = before.warnings or score(evaluator, before.batch, progress=False).warnings
    return [note for note in shard.warnings if note not in from_evaluator]


def _require_same_classes(
    shard: Evaluation, before: BatchResult, evaluator: Evaluator, whole: Batch
) -> None:
    """Raise if the merged class ids would change the labels of a shard's matches."""
    renumbered = replace(before.batch, labels=whole.labels, label_names=whole.label_names)
    try:
        after = score(evaluator, renumbered, progress=False).matches.fields()
        sides = "source_label", "target_label"
        if all(after[side][:] == before.matches.fields()[side][:] for side in sides):
            return
        reason = "its class ids would mean other classes"
    except InputError as error:
        reason = str(error)
    raise _label_error(shard, whole, reason)


def _require_same_class_ids(shard: Evaluation, whole: Batch) -> None:
    """Raise unless a shard's class ids mean the same in the merged batch."""
    names, merged = run_of(shard)[0].scored.results.batch.label_names, whole.label_names
    if (names is None) != (merged is None) or not (names or {}).items() <= (merged or {}).items():
        raise _label_error(shard, whole, "its class ids would mean other classes")


def _label_error(shard: Evaluation, whole: Batch, reason: str) -> InputError:
    names = dict(run_of(shard)[0].scored.results.batch.label_names or {})
    return InputError(
        f"the shard {shard_name(shard)} has the labels {shown(names)}, and under the merged "
        f"labels, {shown(dict(whole.label_names or {}))}, {reason}. Give all shards the same labels"
    )

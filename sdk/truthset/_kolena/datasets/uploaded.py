"""Reads uploaded results out of evaluations, and makes the evaluation of the next upload."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.tracking import as_tags
from truthset._core.running.assembly import assemble
from truthset._core.running.plan import Plan
from truthset._core.store.catalog import Catalog
from truthset._core.store.evaluations import StoredRun
from truthset._core.store.history import Record
from truthset._kolena.datasets.cells import Form, as_index
from truthset._kolena.datasets.chunks import stack
from truthset._kolena.datasets.rows import to_frame, to_inferences
from truthset._kolena.datasets.stored import UPLOAD, Dataset, upload_of
from truthset_evaluators.evaluator import Evaluator
from truthset_evaluators.measures.declared import declared_measures
from truthset_evaluators.measures.definitions import (
    Measure,
    SampleMeasure,
    from_json,
    inputs_of,
    to_json,
)
from truthset_schemas.cases import content_of
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column, fingerprint
from truthset_schemas.errors import InputError, TruthsetWarning, counted, listed, shown
from truthset_schemas.results import Batch, BatchResult, batch_of

EvalConfig = dict[str, Any] | None
"""The settings under which results were computed, such as `{"threshold": 0.5}`."""


class UploadedResults(Evaluator):
    """Takes the results' columns of numbers and Booleans as the samples' metrics."""

    task = "dataset"

    def __init__(self, config: EvalConfig, forms: Sequence[Form]) -> None:
        self.configuration, self._forms = config or {}, forms
        self.measures: Mapping[str, Measure] = {}

    def evaluate_batch(self, batch: Batch) -> BatchResult:
        fields, count = batch.inferences.fields(), len(batch)
        columns = {str(form["name"]): fields[form["field"]] for form in self._forms}
        results = BatchResult.from_arrays(batch)
        results.metrics = build.records(_numbers_in(columns), count)
        return results


def _numbers_in(columns: Mapping[str, Column]) -> dict[str, Column]:
    """Return the columns of numbers and Booleans. As in Kolena, a dict's are named `column.key`."""
    found = {}
    for name, column in columns.items():
        if column.layout.kind in ("bool", "int", "float", "none"):
            found[name] = column
        elif column.layout.kind == "record":
            inner = {f"{name}.{key}": item for key, item in column.fields().items()}
            found |= {
                path: item for path, item in _numbers_in(inner).items() if path not in columns
            }
    return found


MakeEvaluator = Callable[[Any, Sequence[Form]], UploadedResults]


def known_rows(title: str, frame: Any, sample_ids: Sequence[str]) -> Any:
    """Return the rows that are for datapoints of the dataset, and warn of the others."""
    is_known = frame.index.isin(sample_ids)
    if not is_known.any():
        raise InputError(
            f"{title}: no row has the id of a datapoint. The rows have {listed(frame.index, 3)}, "
            f"and the dataset has {listed(sample_ids, 3)}"
        )
    if len(unknown := frame.index[~is_known]):
        message = (
            f"{title}: the dataset has no datapoint for {counted(len(unknown), 'row')}, which "
            f"cannot be stored: {listed(unknown)}"
        )
        warnings.warn(message, TruthsetWarning, stacklevel=3)
    return frame[is_known]


def runs_by_config(
    runs: Sequence[StoredRun], model: str, commit: Record
) -> list[tuple[EvalConfig, list[StoredRun]]]:
    """Group a model's uploads that have the commit's id fields. Each group is oldest first."""
    groups: list[tuple[EvalConfig, list[StoredRun]]] = []
    for run in runs:
        facts = upload_of(run)
        if run.info.model == model and set(facts["id_fields"]) == set(commit[UPLOAD]["id_fields"]):
            group = next((group for config, group in groups if config == facts["config"]), None)
            if group is None:
                groups.append((facts["config"], group := []))
            group.append(run)
    return sorted(groups, key=lambda pair: upload_of(pair[1][0])["position"])


def latest_results(runs: Sequence[StoredRun], keys: Any) -> Iterator[tuple[StoredRun, Any]]:
    """Yield keyed frames that together hold the latest result for each key that has one."""
    for run in reversed(runs):
        if not len(keys):
            break
        sample_ids, inferences = run.inferences()
        if not set(keys).isdisjoint(sample_ids):
            frame = to_frame(sample_ids, upload_of(run)["columns"], inferences)
            yield run, frame[frame.index.isin(keys)]
            keys = keys[~keys.isin(frame.index)]


@dataclass(frozen=True)
class NextUpload:
    """An evaluation of a model's results under one configuration, and its manifest's `UPLOAD`.

    `covers` is the latest stored one, if this has the same results for all that one's datapoints.
    """

    evaluation: Evaluation
    facts: Mapping[str, Any]
    covers: StoredRun | None
    warnings: Sequence[str]

    @property
    def is_stored(self) -> bool:
        """Whether it would only repeat the latest."""
        return self.covers is not None and (
            (upload_of(self.covers), self.covers.info.sample_count)
            == (self.facts, len(self.evaluation))
        )


def next_upload(
    dataset: Dataset,
    commit: Record,
    model: str,
    frame: Any,
    earlier: Sequence[StoredRun],
    facts: Mapping[str, Any],
    make_evaluator: MakeEvaluator,
) -> NextUpload:
    """Evaluate the new results together with the earlier ones for other datapoints."""
    case = Catalog(dataset.store.path).read_case(commit)
    keys = as_index(case.sample_ids)
    kept = list(latest_results(earlier, keys[~keys.isin(frame.index)]))
    merged = stack([*(part for _, part in reversed(kept)), frame])
    has_result = keys.isin(merged.index)
    rows, sample_ids = np.flatnonzero(has_result), keys[has_result]
    inferences, forms = to_inferences(merged.loc[sample_ids])

    evaluator, plan = make_evaluator(facts["config"], forms), Plan(case)
    columns = plan.samples.take(rows), plan.ground_truths.take(rows), inferences
    results = evaluator.evaluate_batch(batch_of([case], sample_ids.tolist(), columns))
    facts = {**facts, **_declarations(facts, earlier, results.metrics.layout.names)}
    evaluator.measures = {name: from_json(data) for name, data in facts["measures"].items()}
    evaluator.score_metric = facts["score_metric"] or evaluator.score_metric
    facts["settings"] = dict(evaluator.required_configuration())
    gaps = np.flatnonzero(~has_result).tolist()
    notes = [note for run, part in kept for note in _stale(run, part.index, case)]
    evaluation = assemble(
        plan,
        evaluator,
        results,
        model=model,
        name=", ".join(f"{key}={value}" for key, value in (facts["config"] or {}).items()) or None,
        warnings=notes,
        failed={row: ("model", f"no result was uploaded for {keys[row]}") for row in gaps},
        tags=_tags(facts, earlier),
    )
    covers = earlier[-1] if earlier and _is_covered(earlier[-1], evaluation, sample_ids) else None
    return NextUpload(evaluation, {**facts, "columns": forms}, covers, [*notes, *results.warnings])


def _declarations(
    given: Mapping[str, Any], earlier: Sequence[StoredRun], columns: Sequence[str]
) -> dict[str, Any]:
    """Return the measures and the score that are given, or else the last ones that still apply."""
    last = upload_of(earlier[-1]) if earlier else {"measures": {}, "score_metric": None}
    kept = {
        name: data
        for name, data in last["measures"].items()
        if set(inputs_of(from_json(data))) <= set(columns)
    }
    measures = given.get("measures", kept)
    read = {name for data in measures.values() for name in inputs_of(from_json(data))}
    names = [*measures, *(name for name in columns if name not in read)]
    kept_score = last["score_metric"] if last["score_metric"] in names else None
    score = given.get("score_metric", kept_score)
    if score not in (None, *names):
        raise InputError(
            f"upload_results: score_metric cannot be {shown(score)}: it takes a measure or a "
            f"column of numbers, and there are {listed(names, 12) or 'none'}"
        )
    return {"measures": measures, "score_metric": score}


def measures_as_json(measures: object) -> dict[str, Any]:
    """Validate a dict of measures, and return its stored form."""
    declared = declared_measures(type("upload_results", (), {"measures": measures}))
    if declared != measures or not all(isinstance(m, SampleMeasure) for m in declared.values()):
        raise InputError(
            f"upload_results: measures cannot be {shown(measures)}: it takes a dict of Mean, Sum, "
            "Ratio and Quantile by name"
        )
    return {name: to_json(measure) for name, measure in declared.items()}


def _tags(facts: Mapping[str, Any], earlier: Sequence[StoredRun]) -> Mapping[str, Any]:
    """The model's metadata and tags, and those that the user has put on the last evaluation."""
    added = dict(earlier[-1].info.tags) if earlier else {}
    for name in (upload_of(earlier[-1])["metadata"] or ()) if earlier else ():
        added.pop(name, None)
    metadata = {key: value for key, value in (facts["metadata"] or {}).items() if value is not None}
    return as_tags(added | dict.fromkeys(facts["tags"], True) | metadata)


def _is_covered(run: StoredRun, evaluation: Evaluation, sample_ids: Any) -> bool:
    if run.info.tests_version != evaluation.tests_version:
        return False
    before, stored = run.inferences()
    rows = sample_ids.get_indexer(before)
    now = run_of(evaluation)[0].scored.results.batch.inferences
    if rows.min() < 0:
        return False
    part = now.take(rows)
    return fingerprint(stored) == fingerprint(part) or list(stored) == list(part)


def _stale(run: StoredRun, keys: Any, case: Any) -> Iterator[str]:
    """Yield a warning if some of these results are for datapoints that have since been edited."""
    if run.case_ids == [content_of(case).hash]:
        return
    old = run.cases[run.case_ids[0]].table("samples").fields()
    sides = (
        (old["sample_id"].array.to_pylist(), old["ground_truth"]),
        (case.sample_ids, content_of(case).ground_truths),
    )
    before, after = (truths.take(as_index(ids).get_indexer(keys)).fields() for ids, truths in sides)
    edited = [name for name in before if name in after and list(before[name]) != list(after[name])]
    if edited:
        yield (
            f"the results for {counted(len(keys), 'datapoint')} are kept from an upload on version "
            f"{run.info.tests_version} of {case.name!r}, and {listed(edited)} has changed among "
            "those since. Upload them again if they depend on it"
        )

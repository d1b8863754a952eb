"""Uploads and downloads models' results on a dataset."""

from __future__ import annotations

import json
import numbers
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from truthset._core.results.tracking import as_tags
from truthset._core.store.evaluations import StoredRun
from truthset._core.store.writing import write_evaluation
from truthset._io.progress import say
from truthset._kolena.datasets.cells import CellError, pandas
from truthset._kolena.datasets.chunks import Upload, at_keys, returning, stack
from truthset._kolena.datasets.datapoints import COLUMN_NAMES
from truthset._kolena.datasets.stored import (
    UPLOAD,
    Dataset,
    all_uploads,
    upload_of,
    warn_of_extracted_properties,
)
from truthset._kolena.datasets.uploaded import (
    EvalConfig,
    MakeEvaluator,
    NextUpload,
    UploadedResults,
    known_rows,
    latest_results,
    measures_as_json,
    next_upload,
    runs_by_config,
)
from truthset._kolena.errors import IncorrectUsageError
from truthset._kolena.frames import is_null
from truthset._kolena.stored import sorted_tags
from truthset_evaluators.evaluator import as_setting
from truthset_evaluators.measures.definitions import Measure
from truthset_schemas.errors import (
    InputError,
    NotFoundError,
    ParameterError,
    TruthsetWarning,
    UsageError,
    counted,
    listed,
    require_name,
    shown,
)
from truthset_schemas.settings import validate_settings

if TYPE_CHECKING:
    from pandas import DataFrame


class EvalConfigResults(NamedTuple):
    """A model's results under one configuration."""

    eval_config: EvalConfig
    results: DataFrame


@dataclass(frozen=True)
class ModelEntity:
    """A model that has uploaded results, with the tags and the metadata that came with them."""

    name: str
    tags: list[str]
    metadata: dict[str, int | float | str | None] | None = None


@validate_settings(thresholded_fields=COLUMN_NAMES)
def upload_results(
    dataset: str,
    model: str,
    results: DataFrame | Iterable[DataFrame] | Sequence[tuple[EvalConfig, Any]],
    thresholded_fields: Sequence[str] | None = None,
    tags: Sequence[str] | None = None,
    metadata: Mapping[str, int | float | str | None] | None = None,
    *,
    measures: Mapping[str, Measure] | None = None,
    score_metric: str | None = None,
    _evaluator: MakeEvaluator = UploadedResults,
) -> None:
    """Store a model's results on a dataset, as an evaluation for each configuration.

    A row replaces the datapoint's earlier result, and other datapoints keep theirs. A row for an
    unknown id is left out, with a warning. Each column of numbers or Booleans is a sample metric,
    as is each such key of a column of dicts, under the name `column.key`.

    Parameters
    ----------
    results
        A frame with the dataset's id fields, an iterator of such chunks, or a list of
        `(eval_config, results)` pairs.
    thresholded_fields
        Columns that hold a list of dicts or of `ThresholdedMetrics`, each with a `threshold`.
    tags, metadata
        Tags to add to the model, and metadata to replace its own. Both become evaluations' tags.
    measures, score_metric
        As an `Evaluator` declares them. By default, they stay as they were. A column that no
        measure reads gets a mean, with no declared direction.

    Raises
    ------
    NotFoundError
        If there is no such dataset.
    TruthsetError
        If a configuration or an id is repeated, no row is for a datapoint, or a cell cannot be
        stored. Nothing is stored then, and the error's `chunks` has what was taken from `results`.
    """
    target, model = Dataset(dataset), require_name("upload_results", model, "model")
    id_fields = target.commit()[UPLOAD]["id_fields"]
    given: dict[str, Any] = {"metadata": _metadata(metadata), "score_metric": score_metric}
    given["measures"] = None if measures is None else measures_as_json(measures)
    given = {name: value for name, value in given.items() if value is not None}
    added_tags = sorted_tags("upload_results", tags or ())
    if not all(tag.strip() for tag in added_tags):
        raise IncorrectUsageError("upload_results: a tag cannot be blank")
    title = f"upload_results({dataset!r}, {model!r})"
    pairs, is_paired = _uploads(title, results)

    def taken() -> Any:
        chunks = [(config, upload.chunks) for config, upload in pairs]
        return chunks if is_paired else chunks[0][1]

    with returning(taken):
        frames = [_read(upload, id_fields, thresholded_fields or ()) for _, upload in pairs]
        with target.locked():
            commit, runs = target.commit(), all_uploads(target.store)
            if set(commit[UPLOAD]["id_fields"]) != set(id_fields):
                raise InputError(f"{title}: the dataset's id fields changed during the upload")
            groups = runs_by_config(target.uploads(), model, commit)
            entity, sample_ids = _model(runs, model), target.content(commit).sample_ids
            shared = {"id_fields": id_fields, "metadata": entity.metadata}
            shared["tags"] = sorted({*entity.tags, *added_tags})
            prepared = []
            for position, (config, upload) in enumerate(pairs):
                earlier = next((group for other, group in groups if other == config), [])
                facts = {"config": config, "position": len(groups) + position}
                if earlier:
                    facts = {name: upload_of(earlier[-1])[name] for name in facts}
                frame = known_rows(upload.title, frames[position], sample_ids)
                with upload.naming_rows():
                    facts |= shared | given
                    prepared.append(
                        next_upload(target, commit, model, frame, earlier, facts, _evaluator)
                    )
            for item in prepared:
                _store(target, item)


def _store(dataset: Dataset, upload: NextUpload) -> None:
    evaluation, covered = upload.evaluation, upload.covers
    size = counted(len(evaluation) + len(evaluation.failures), "datapoint")
    what = f"results for {len(evaluation):,} of {size}"
    if covered and upload.is_stored:
        say(f"the {what} are already stored as {covered.info.id}")
        return
    write_evaluation(dataset.store.path, evaluation, **{UPLOAD: upload.facts})
    if covered and covered.info.failed:  # It was only a part of these results.
        dataset.store.delete(covered.info.id)
    say(f"stored {what} as {evaluation.id} in {dataset.store.path}")
    for warning in upload.warnings:
        warnings.warn(warning, TruthsetWarning, stacklevel=4)


def _uploads(title: str, results: Any) -> tuple[list[tuple[EvalConfig, Upload]], bool]:
    """Return an upload for each configuration, and whether they were given as pairs."""
    if isinstance(results, tuple) and len(results) == 2 and isinstance(results[0], Mapping | None):
        results = [results]
    if not (isinstance(results, list | tuple) and results and isinstance(results[0], tuple | list)):
        return [(None, Upload(title, results))], False
    pairs: list[tuple[EvalConfig, Upload]] = []
    for position, pair in enumerate(results):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise UsageError(
                f"{title} takes (eval_config, results) pairs, but item {position} is {shown(pair)}"
            )
        config = _config(title, pair[0])
        if any(config == other for other, _ in pairs):
            raise IncorrectUsageError(
                f"{title}: duplicate eval configs are invalid, and {shown(config)} is given twice"
            )
        pairs.append((config, Upload(f"{title} under {shown(config)}", pair[1])))
    return pairs, True


def _config(title: str, config: object) -> EvalConfig:
    def refuse(value: object) -> str:
        raise InputError(f"{title}: an eval config takes JSON values, not {shown(value)}")

    if not isinstance(config, Mapping | None):
        raise UsageError(f"{title}: an eval config cannot be {shown(config)}: it takes a dict")
    stored: EvalConfig = json.loads(json.dumps(as_setting(config, refuse)))
    return stored


def _metadata(metadata: object) -> dict[str, Any] | None:
    if metadata is None:
        return None
    if not isinstance(metadata, Mapping):
        raise ParameterError("metadata", f"cannot be {shown(metadata)}: it takes a dict")
    try:
        values = as_tags({key: "" if value is None else value for key, value in metadata.items()})
    except ParameterError as error:
        raise ParameterError("metadata", error.problem) from None
    return {key: None if metadata[key] is None else value for key, value in values.items()}


def _read(upload: Upload, id_fields: Sequence[str], thresholded: Iterable[str]) -> Any:
    frame = upload.read(lambda _: id_fields).drop(columns=id_fields)
    if not len(frame.columns):
        raise InputError(f"{upload.title}: the dataframe has only the id fields")
    for name in thresholded:
        if name not in frame:
            raise InputError(f"{upload.title}: there is no column {shown(name)} of thresholds")
        with upload.naming_rows():
            for key, cell in frame[name].items():
                if not (is_null(cell) or _has_thresholds(cell)):
                    problem = f"{shown(cell)} is not a list of items that each have a `threshold`"
                    raise CellError(key, name, InputError(problem))
    return frame


def _has_thresholds(cell: Any) -> bool:
    def threshold(item: Any) -> Any:
        return item.get("threshold") if isinstance(item, dict) else getattr(item, "threshold", None)

    is_list = isinstance(cell, list | tuple) or bool(getattr(cell, "ndim", 0))
    return is_list and all(isinstance(threshold(item), numbers.Real) for item in cell)


def download_results(
    dataset: str,
    model: str,
    commit: str | int | None = None,
    include_extracted_properties: bool = False,
) -> tuple[DataFrame, list[EvalConfigResults]]:
    """Return a dataset's rows, and the model's latest results under each configuration.

    All the frames have the same rows in the same order. A datapoint with no result has only its
    ids. `commit` and `include_extracted_properties` are as for `download_dataset`.

    Raises `NotFoundError` if there is no such dataset or commit, or the model has no results on it.
    """
    source = Dataset(dataset)
    record, runs = source.commit(commit), source.uploads()
    if not any(run.info.model == model for run in runs):
        models = listed(dict.fromkeys(run.info.model for run in runs)) or "none"
        raise NotFoundError(f"{source} has no results of the model {shown(model)}. It has {models}")
    warn_of_extracted_properties(include_extracted_properties)
    datapoints, results = source.frame(record), []
    ids = datapoints[record[UPLOAD]["id_fields"]]
    for config, group in runs_by_config(runs, model, record):
        if parts := [part for _, part in latest_results(group, datapoints.index)]:
            columns = {name: at_keys(part, ids.index) for name, part in stack(parts).items()}
            frame = pandas().DataFrame(dict(ids.items()) | columns)
            results.append(EvalConfigResults(config, frame.reset_index(drop=True)))
    return (datapoints if results else datapoints.iloc[:0]).reset_index(drop=True), results


def download_results_by_tag(
    dataset: str,
    model_tag: str,
    commit: str | int | None = None,
    include_extracted_properties: bool = False,
) -> tuple[DataFrame, list[EvalConfigResults]]:
    """Return what `download_results` does for the dataset's one model with this tag.

    Raises `NotFoundError` if no model has the tag, and `IncorrectUsageError` if several have.
    """
    models = [model.name for model in get_models(dataset) if model_tag in model.tags]
    if not models:
        raise NotFoundError(f"no model with results on {dataset!r} has the tag {shown(model_tag)}")
    if len(models) > 1:
        raise IncorrectUsageError(f"the models {listed(models)} all have the tag {model_tag!r}")
    return download_results(dataset, models[0], commit, include_extracted_properties)


def get_models(dataset: str) -> list[ModelEntity]:
    """Return the models with results on a dataset, by name. Raises `NotFoundError` without it."""
    source = Dataset(dataset)
    source.commit()
    runs = all_uploads(source.store)
    names = sorted({run.info.model for run in runs if run.info.tests == dataset})
    return [_model(runs, name) for name in names]


def _model(runs: Sequence[StoredRun], name: str) -> ModelEntity:
    """A model is the same on every dataset, so its latest upload describes it."""
    facts = next((upload_of(run) for run in reversed(runs) if run.info.model == name), None)
    return ModelEntity(name, facts["tags"], facts["metadata"]) if facts else ModelEntity(name, [])

"""Uploads, downloads, lists and deletes datasets."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from truthset._core.store.folder import remove_entry
from truthset._core.store.garbage import remove_unused, survey
from truthset._core.store.history import Record, histories
from truthset._core.store.store import Store
from truthset._io.progress import say
from truthset._kolena.datasets.chunks import Upload, returning, upsert
from truthset._kolena.datasets.embeddings import embedding_histories
from truthset._kolena.datasets.filters import Filters, filtered
from truthset._kolena.datasets.rows import NAMESPACE, to_content
from truthset._kolena.datasets.stored import (
    UPLOAD,
    Dataset,
    add_version,
    dataset_names,
    warn_of_extracted_properties,
)
from truthset._kolena.errors import IncorrectUsageError
from truthset._kolena.stored import sorted_tags
from truthset_schemas.cases import validate_description
from truthset_schemas.errors import InputError, TruthsetWarning, counted, listed
from truthset_schemas.identity import digest
from truthset_schemas.settings import FLAG, Setting, validate_settings

if TYPE_CHECKING:
    import pandas

COLUMN_NAMES = Setting(
    str | int, "a list of column names", many=True, then=dict.fromkeys, strict=None
)


@dataclass(frozen=True)
class DatasetEntity:
    """A dataset as an upload left it.

    Attributes
    ----------
    id
        A number that follows from the name.
    id_fields
        The columns that tell datapoints apart, and join results to them.
    commit
        The version of its test case, which the downloads take as `commit`.
    tags
        Its `dataset_tags`.
    """

    id: int
    name: str
    description: str
    id_fields: list[str]
    commit: str = field(default="", compare=False)
    tags: list[str] = field(default_factory=list, compare=False)


@validate_settings(id_fields=COLUMN_NAMES, append_only=FLAG)
def upload_dataset(
    name: str,
    df: pandas.DataFrame | Iterable[pandas.DataFrame],
    *,
    id_fields: Sequence[str] | None = None,
    commit_tags: Sequence[str] | None = None,
    dataset_tags: Sequence[str] | None = None,
    append_only: bool = False,
    description: str | None = None,
) -> DatasetEntity:
    """Store a frame as the next version of a test case in the default store, and describe it.

    An upload that changes nothing adds no version.

    Parameters
    ----------
    df
        A frame with a row for each datapoint, or an iterator of such chunks. Its index is dropped.
    id_fields
        The columns that identify a datapoint. By default, those that the dataset already has, or
        else `id`, or else all named `id_*` or `*_id`, or else `locator`, or else `text`.
    commit_tags
        Names for this version, which the downloads take as `commit`.
    dataset_tags, description
        By default, they stay as they were.
    append_only
        Keep the datapoints that `df` lacks. Those that it has are replaced.

    Raises
    ------
    TruthsetError
        If there are no rows, an id is missing or repeated, or a cell cannot be stored. Nothing is
        stored then, and the error's `chunks` has the frames that were taken from `df`.
    """
    dataset, upload = Dataset(name), Upload(f"upload_dataset({name!r})", df)
    tags = sorted_tags("upload_dataset", commit_tags or ())
    given_tags = None if dataset_tags is None else sorted_tags("upload_dataset", dataset_tags)
    validate_description("upload_dataset", "" if description is None else description)
    before = dataset.latest()
    known = id_fields or (before and before[UPLOAD]["id_fields"])
    with returning(lambda: upload.chunks), upload.naming_rows():
        frame = upload.read(lambda chunk: known or _inferred_id_fields(upload.title, chunk))
        with dataset.locked():
            latest, fields = dataset.latest(), upload.id_fields
            if latest and append_only:
                frame = upsert(_keyed_by(dataset, latest, fields), frame)
            content, forms = to_content(frame, fields)
            facts = {"id_fields": fields, "columns": forms, "commit_tags": tags, "tags": []}
            if latest:
                facts["tags"] = latest[UPLOAD]["tags"]
                description = latest["description"] if description is None else description
                if (latest["id"], latest[UPLOAD]["columns"]) == (content.hash, forms):
                    facts["commit_tags"] = sorted({*tags, *latest[UPLOAD]["commit_tags"]})
            facts |= {} if given_tags is None else {"tags": given_tags}
            record = add_version(dataset.history, content, description or "", facts)
    if latest and set(old := latest[UPLOAD]["id_fields"]) != set(fields) and dataset.uploads():
        message = (
            f"the id fields of {dataset} change from {listed(old)} to {listed(fields)}, so its "
            f"results stay with the commits up to {latest['version']}"
        )
        warnings.warn(message, TruthsetWarning, stacklevel=3)
    version, size = record["version"], counted(len(frame), "datapoint")
    say(f"stored {size} as version {version} of {name!r} in {dataset.store.path}")
    number = int(digest(name, 12), 16)
    return DatasetEntity(number, name, record["description"], fields, str(version), facts["tags"])


def _inferred_id_fields(title: str, frame: Any) -> list[str]:
    names = [name for name in frame.columns if isinstance(name, str)]
    affixed = [name for name in names if name.startswith("id_") or name.endswith("_id")]
    for fields in (["id"], affixed, ["locator"], ["text"]):
        if fields and fields[0] in names:
            return fields
    raise InputError(
        f"{title}: none of the columns {listed(frame.columns, 12)} is named like an id: "
        "give id_fields"
    )


def _keyed_by(dataset: Dataset, commit: Record, id_fields: Sequence[str]) -> Any:
    frame = dataset.frame(commit)
    if set(id_fields) == set(commit[UPLOAD]["id_fields"]):
        return frame
    return Upload(f"version {commit['version']} of {dataset}", frame).read(lambda _: id_fields)


def download_dataset(
    name: str,
    *,
    commit: str | int | None = None,
    include_extracted_properties: bool = False,
    filters: Filters | None = None,
    include_datapoint_id: bool = False,
) -> pandas.DataFrame:
    """Return a dataset's rows, with the columns and dtypes that they were uploaded with.

    Raises `NotFoundError` if there is no such dataset or commit.

    Parameters
    ----------
    commit
        A version's number or one of its `commit_tags`. By default, the latest.
    include_extracted_properties
        Only Kolena's service extracts properties, so this adds none, and warns.
    filters
        Conditions on the datapoints to return.
    include_datapoint_id
        Add the column `kolena_datapoint_id`, which is `sample_id` in SQL.
    """
    dataset = Dataset(name)
    frame = dataset.frame(dataset.commit(commit))
    warn_of_extracted_properties(include_extracted_properties)
    if filters is not None:
        frame = filtered(frame, filters)
    if include_datapoint_id:
        frame = frame.assign(kolena_datapoint_id=frame.index)
    return frame.reset_index(drop=True)


def list_datasets() -> list[str]:
    """Return the names of the default store's datasets, sorted."""
    return dataset_names(Store().path)


def delete_dataset(name: str) -> None:
    """Permanently delete a dataset, with all its commits, uploaded results and embeddings.

    Raises `NotFoundError` if there is none of that name. Raises `IncorrectUsageError`, and deletes
    nothing, if a test suite or an evaluation that was not uploaded uses it.
    """
    dataset = Dataset(name)
    dataset.commit()
    store, root = dataset.store, dataset.store.path
    with dataset.locked():
        users = {
            f"evaluation {run.info.id}": run.entry.manifest["cases"]
            for run in store._runs()
            if UPLOAD not in run.entry.manifest
        } | {
            f"suite {suite.name}": [pin for old in suite.newest_first() for pin in old["cases"]]
            for suite in histories(root, "suite")
        }
        if blocking := [
            user
            for user, cases in users.items()
            if any((case["workflow"], case["name"]) == (NAMESPACE, name) for case in cases)
        ]:
            raise IncorrectUsageError(f"{dataset} is in use: first delete {listed(blocking)}")
        doomed = [*embedding_histories(dataset).values(), dataset.history]
        rows = {record["id"] for history in doomed for record in history.newest_first()}
        store.delete(*(run.info.id for run in dataset.uploads()))
        for history in doomed:
            remove_entry(root, history.folder)
    remove_unused(root, [item for item in survey(root).unused() if item.path.name in rows])

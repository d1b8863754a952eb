"""A dataset's embeddings. Those of each key are a test case, so `gc` and `copy` know them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from truthset._core.store.history import History, Record, histories
from truthset._kolena.datasets.cells import CellError, as_index, pandas
from truthset._kolena.datasets.chunks import Upload, upsert
from truthset._kolena.datasets.rows import NAMESPACE, embedding_content
from truthset._kolena.datasets.stored import UPLOAD, Dataset, add_version, commits_in
from truthset._kolena.datasets.uploaded import known_rows
from truthset_schemas.columns import arrays
from truthset_schemas.errors import InputError, NotFoundError, listed, require_name, shown
from truthset_schemas.plain import as_array

if TYPE_CHECKING:
    from pandas import DataFrame

_COLUMN = "embedding"


def upload_dataset_embeddings(dataset_name: str, key: str, df_embedding: DataFrame) -> None:
    """Store a vector for some of a dataset's datapoints, in place of any that they have.

    Raises `NotFoundError` if there is no such dataset, and `InputValidationError` if an id is
    missing or repeated, or the vectors are not all numbers and of one length.

    Parameters
    ----------
    key
        The name of this set of embeddings, such as that of the model.
    df_embedding
        The dataset's id fields, and a column `embedding` of vectors. They are kept as `float32`.
    """
    dataset, key = Dataset(dataset_name), require_name("embeddings", key, "key")
    upload = Upload(f"upload_dataset_embeddings({dataset_name!r}, {key!r})", df_embedding)
    commit = dataset.commit()
    id_fields = commit[UPLOAD]["id_fields"]
    frame = upload.read(lambda _: id_fields)
    if _COLUMN not in frame:
        raise InputError(f"{upload.title}: the dataframe has no column {_COLUMN!r}")
    frame = known_rows(upload.title, frame, dataset.content(commit).sample_ids)[[_COLUMN]]
    workflow = f"{NAMESPACE}:{dataset_name}"
    history = History(dataset.store.path, "case", workflow, f"{dataset_name}/embeddings/{key}")
    with dataset.locked(), upload.naming_rows():
        if (stored := _stored(dataset, history, id_fields)) is not None:
            kept = stored[~stored.index.isin(frame.index)]
            size = len(kept[_COLUMN].iloc[0]) if len(kept) else None
            frame = upsert(stored, _as_vectors(frame, size))
        else:
            frame = _as_vectors(frame, None)
        content = embedding_content(frame.index, np.stack(frame[_COLUMN].tolist()))
        add_version(history, content, "", {"key": key, "id_fields": id_fields})


def get_dataset_embedding_keys(dataset_name: str) -> list[str]:
    """Return the keys of a dataset's embeddings. Raises `NotFoundError` if there is no dataset."""
    dataset = Dataset(dataset_name)
    dataset.commit()
    return list(embedding_histories(dataset))


def download_dataset_embeddings(dataset_name: str, key: str) -> DataFrame:
    """Return the id fields and the `embedding` of each datapoint that has one under this key.

    Raises `NotFoundError` if there is no such dataset or key.
    """
    dataset = Dataset(dataset_name)
    commit, known = dataset.commit(), embedding_histories(dataset)
    id_fields = commit[UPLOAD]["id_fields"]
    if not isinstance(key, str) or key not in known:
        keys = listed(known) or "none"
        raise NotFoundError(f"{dataset} has no embeddings {shown(key)}. It has {keys}")
    if (stored := _stored(dataset, known[key], id_fields)) is None:
        raise NotFoundError(f"the embeddings {shown(key)} are for other id fields of {dataset}")
    return dataset.frame(commit)[id_fields].join(stored, how="inner").reset_index(drop=True)


def embedding_histories(dataset: Dataset) -> dict[str, History]:
    """Return the versions of each key's embeddings."""
    return {
        record[UPLOAD]["key"]: history
        for history in histories(dataset.store.path, "case")
        if history.workflow == f"{NAMESPACE}:{dataset.name}"
        and (record := next(commits_in(history), None))
    }


def _stored(dataset: Dataset, history: History, id_fields: list[str]) -> Any:
    record: Record | None = next(commits_in(history), None)
    if record is None or set(record[UPLOAD]["id_fields"]) != set(id_fields):
        return None
    content = dataset.content(record)
    numbers, _ = content.samples.fields()[_COLUMN].items()
    vectors = arrays.to_numpy(numbers.array, np.nan).astype(np.float32)
    return _frame(content.sample_ids, list(vectors.reshape(record["size"], -1)))


def _as_vectors(frame: Any, size: int | None) -> Any:
    vectors: list[NDArray[np.float32]] = []
    for key, cell in frame[_COLUMN].items():
        vector = as_array(cell)
        size = size or vector.size
        if vector.dtype.kind not in "iuf" or vector.shape != (size,) or not size:
            problem = f"{shown(cell)} is not a vector of numbers, of the same length as the others"
            raise CellError(key, _COLUMN, InputError(problem))
        vectors.append(vector.astype(np.float32))
    return _frame(frame.index, vectors)


def _frame(keys: Any, vectors: list[NDArray[np.float32]]) -> Any:
    return pandas().DataFrame({_COLUMN: vectors}, as_index(keys))

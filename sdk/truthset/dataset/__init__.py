"""Datasets and models' results as pandas frames, in place of `kolena.dataset`.

A dataset is a versioned test case in the default store, and its results are evaluations.
"""

from truthset._kolena.datasets.datapoints import (
    DatasetEntity,
    delete_dataset,
    download_dataset,
    list_datasets,
    upload_dataset,
)
from truthset._kolena.datasets.embeddings import (
    download_dataset_embeddings,
    get_dataset_embedding_keys,
    upload_dataset_embeddings,
)
from truthset._kolena.datasets.filters import Filters, GeneralFieldFilter
from truthset._kolena.datasets.results import (
    EvalConfigResults,
    ModelEntity,
    download_results,
    get_models,
    upload_results,
)

__all__ = [
    "DatasetEntity",
    "EvalConfigResults",
    "Filters",
    "GeneralFieldFilter",
    "ModelEntity",
    "delete_dataset",
    "download_dataset",
    "download_dataset_embeddings",
    "download_results",
    "get_dataset_embedding_keys",
    "get_models",
    "list_datasets",
    "upload_dataset",
    "upload_dataset_embeddings",
    "upload_results",
]

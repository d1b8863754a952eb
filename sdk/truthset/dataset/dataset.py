"""Kolena's path to the functions on datasets."""

from truthset._kolena.datasets.datapoints import (
    DatasetEntity,
    delete_dataset,
    download_dataset,
    list_datasets,
    upload_dataset,
)

__all__ = ["DatasetEntity", "delete_dataset", "download_dataset", "list_datasets", "upload_dataset"]

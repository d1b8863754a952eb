"""Kolena's path to the functions on embeddings."""

from truthset._kolena.datasets.embeddings import (
    download_dataset_embeddings,
    get_dataset_embedding_keys,
    upload_dataset_embeddings,
)

__all__ = ["download_dataset_embeddings", "get_dataset_embedding_keys", "upload_dataset_embeddings"]

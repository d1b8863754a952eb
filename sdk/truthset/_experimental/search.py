"""Kolena's older path to `upload_dataset_embeddings`."""

from truthset._kolena.datasets.embeddings import upload_dataset_embeddings

__all__ = ["upload_dataset_embeddings"]

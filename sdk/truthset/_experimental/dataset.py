"""Kolena's path to `download_results_by_tag`."""

from truthset._kolena.datasets.results import download_results_by_tag

__all__ = ["download_results_by_tag"]

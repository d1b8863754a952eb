"""Novelty in a stream of samples, as DARPA SAIL-ON scores it."""

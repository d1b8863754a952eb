"""Metrics as data: their definitions, and how they are computed on columns."""

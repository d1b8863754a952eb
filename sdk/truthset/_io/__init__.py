"""Reads text, tables, JSON, images and masks. Nothing here depends on a task."""

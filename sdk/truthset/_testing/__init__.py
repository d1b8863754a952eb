"""Checks for the authors of evaluators."""

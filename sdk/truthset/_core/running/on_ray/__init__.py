"""Runs inference and scoring on a Ray cluster."""

"""Spreads inference and scoring over a Ray cluster."""

"""Affinities between annotations, and the rules that pair predictions with the truth."""

"""An evaluation: its numbers, its slices and its tables."""

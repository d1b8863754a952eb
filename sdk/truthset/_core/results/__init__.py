"""An evaluation, with its metrics, slices and tables."""

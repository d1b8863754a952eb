"""What `truthset.metrics` and `truthset.io` offer to programs written for Kolena."""

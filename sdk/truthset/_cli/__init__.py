"""The `truthset` command."""

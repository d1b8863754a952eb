"""The paths from which Kolena's programs import two names. Both are in `truthset.workflow` too."""

"""The viewer's routes, which are all read-only."""

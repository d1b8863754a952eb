"""Running, evaluations, the store and SQL. Nothing here knows a task."""

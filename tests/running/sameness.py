"""What it means for two evaluations to be the same."""


def rows_of(evaluation):
    views = "samples", "matches", "metrics"
    queries = (f"SELECT * EXCLUDE (evaluation_id) FROM {view}" for view in views)
    return [sorted(map(repr, evaluation.sql(query).fetchall())) for query in queries]


def assert_same(ours, theirs):
    assert (ours.score, ours.metrics, ours.labels) == (theirs.score, theirs.metrics, theirs.labels)
    assert (ours.tests, ours.task, ours.warnings) == (theirs.tests, theirs.task, theirs.warnings)
    assert ours.configuration == theirs.configuration
    assert list(ours) == list(theirs)
    assert rows_of(ours) == rows_of(theirs)


def use_parts_of(size, monkeypatch):
    """Make parts this many bytes, so that a small run is scored as a large one is."""
    for module in ("running.parts", "running.inference", "store.inferences"):
        monkeypatch.setattr(f"truthset._core.{module}.PART_BYTES", size)
    monkeypatch.setattr("truthset._core.store.evaluations._MAX_BYTES_IN_MEMORY", size)

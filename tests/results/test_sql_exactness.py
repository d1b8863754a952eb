"""SQL gives each key its own value, and each integer all its digits."""

import random
from dataclasses import dataclass

import duckdb
import pytest

import truthset as ts
from support import BLANK
from truthset._core.store import entry, folder

WIDE = 2**62 + 1


@dataclass(frozen=True)
class Row(ts.TestSample):
    id: int
    metadata: ts.Metadata


@dataclass(frozen=True)
class Scores(ts.Inference):
    scores: dict[str, float]


def run(store, model, metadata=({},), scores=({},)):
    count = max(len(metadata), len(scores))
    rows = [(Row(n, metadata[n % len(metadata)]), ts.GroundTruth()) for n in range(count)]
    found = ts.Predictions(model, [Scores(scores[n % len(scores)]) for n in range(count)])
    return ts.evaluate(found, ts.TestCase(model, rows), BLANK, store=store)


def test_keys_that_differ_in_case_keep_their_own_values(tmp_path):
    store = ts.Store(tmp_path)
    evaluation = run(store, "m", scores=[{"A": 0.1, "a": 0.9}])
    query = "SELECT inference.scores['A'], inference.scores['a'] FROM samples"
    assert evaluation.sql(query).fetchall() == store.sql(query).fetchall() == [(0.1, 0.9)]
    assert len(evaluation.where("inference.scores['A'] < 0.5")) == 1
    assert list(evaluation.by("inference.scores['A']")) == [0.1]


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_cased_keys_reads_back_across_evaluations(tmp_path, seed):
    draw, store, keys = random.Random(seed), ts.Store(tmp_path), ["a", "A", "b", "B", "A_2", "it's"]
    written = [{key: draw.random() for key in draw.sample(keys, draw.randint(1, 4))} for _ in "xyz"]
    written.insert(draw.randrange(4), dict.fromkeys(keys[:4], 0.5))
    for number, scores in enumerate(written):
        run(store, f"m{number}", scores=[scores])
    query = (
        "SELECT inference.scores FROM samples JOIN evaluations USING (evaluation_id) ORDER BY model"
    )
    assert [scores for (scores,) in store.sql(query).fetchall()] == written


def test_cased_keys_of_different_types_cannot_be_confused(tmp_path):
    evaluation = run(None, "m", metadata=[{"Lot": 7, "lot": "north"}])
    with pytest.raises(ts.TruthsetError, match="Lot_2"):
        evaluation.sql("SELECT sample.metadata.Lot FROM samples")
    query = "SELECT sample.metadata.Lot_2, sample.metadata.lot_1 FROM samples"
    assert evaluation.sql(query).fetchall() == [(7, "north")]


def test_a_bare_name_is_the_field_of_that_exact_spelling():
    evaluation = run(None, "m", metadata=[{"A": 1, "a": 2}])
    assert (
        len(evaluation.where("a = 2 AND 'A' = 'A'")) == len(evaluation.where("A = 1 and true")) == 1
    )
    with pytest.raises(ts.TruthsetError, match="differ only in case"):
        evaluation.where("A < a")


def test_a_later_float_does_not_round_earlier_integers(tmp_path):
    store = ts.Store(tmp_path)
    run(store, "first", metadata=[{"serial": WIDE, "serials": [WIDE], "small": 3}])
    run(store, "second", metadata=[{"serial": 0.5, "serials": [0.5], "small": 0.5}])
    join = "FROM samples JOIN evaluations USING (evaluation_id) ORDER BY model"
    with pytest.warns(ts.TruthsetWarning, match="different types"):
        rows = store.sql(
            f"SELECT sample.metadata.serial, sample.metadata.serials[1], "
            f"sample.metadata.serial__double {join}"
        ).fetchall()
    assert rows == [(WIDE, WIDE, None), (None, None, 0.5)]
    assert store.sql(f"SELECT sample.metadata.small {join}").fetchall() == [(3,), (0.5,)]


def test_a_later_float_does_not_round_the_first_releases_integers(tmp_path, monkeypatch):
    store = ts.Store(tmp_path)

    def as_first_released(path, fields, tables):
        for table in tables.values():
            del table.facts["wide_integers"]
        entry.add_manifest(path, fields, tables)

    with monkeypatch.context() as patch:
        patch.setattr(folder, "add_manifest", as_first_released)
        run(store, "first", metadata=[{"serial": -WIDE}])
    run(store, "second", metadata=[{"serial": 0.5}])
    store.export(tmp_path / "copy.duckdb")
    query = "SELECT max(sample.metadata.serial) FROM samples"
    with pytest.warns(ts.TruthsetWarning, match="different types"):
        assert store.sql(query).fetchall() == [(-WIDE,)]
    with duckdb.connect(tmp_path / "copy.duckdb") as exported:
        assert exported.sql(query).fetchall() == [(-WIDE,)]


def test_wide_integers_among_floats_are_not_rounded(tmp_path):
    store = ts.Store(tmp_path)
    evaluation = run(store, "m", metadata=[{"serial": value} for value in (WIDE, WIDE + 1, 0.5)])
    query = "SELECT count(DISTINCT sample.metadata.serial) FROM samples"
    assert evaluation.sql(query).fetchall() == store.sql(query).fetchall() == [(3,)]
    assert len(evaluation.by("serial")) == 3

"""Inferences are stored once, and an evaluation in parts is as if it had been written whole."""

import os
import pickle
import shutil
from dataclasses import dataclass, field, replace
from itertools import pairwise

import duckdb
import numpy as np
import pyarrow.parquet
import pytest
from upkeep import case_of, check_whole, interrupted_at, score

import truthset as ts
from support import BLANK, CountError, highway, score_coco, small_coco
from truthset._core.results.evaluation import run_of
from truthset._core.results.run_data import new_id
from truthset._core.store import writing
from truthset._core.store.drafts import drafting
from truthset._core.store.entry import Entry, add_manifest
from truthset._core.store.parts import places_of, stored_inferences
from truthset.annotation import BoundingBox, LabeledBoundingBox, ScoredLabeledBoundingBox
from truthset.evaluators import DetectionEvaluator
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.parts import chain
from truthset_schemas.results import BatchResult, part_of

BY_WEATHER = """
    WITH groups AS (SELECT evaluation_id, sample_id, sample.weather AS slice FROM samples)
    SELECT slice, value FROM metrics_by('groups') WHERE name = 'map' AND label IS NULL
"""


@pytest.fixture
def store(tmp_path):
    return ts.Store(tmp_path / "store")


def parts(store):
    return sorted(os.listdir(store.path / "parts"))


def inferences(evaluation):
    return [one.inference for one in evaluation]


def live(store):
    store.export(store.path.with_suffix(".duckdb"), live=True)
    return duckdb.connect(store.path.with_suffix(".duckdb"), read_only=True)


def test_a_dict_of_evaluators_and_a_rescoring_share_their_inferences(store):
    case, predictions = highway(9)
    ts.evaluate(predictions, case, {"boxes": DetectionEvaluator(), "blank": BLANK}, store=store)
    first, before = store.evaluation("detector/boxes"), parts(store)
    fewer = ts.TestCase("fewer", list(case)[::-2], labels=case.labels)
    again = store.evaluation(ts.evaluate(first, fewer, CountError(), store=store).id)
    assert parts(store) == before
    assert len(before) == 1
    assert inferences(again) == list(predictions)[::-2]
    query = "SELECT len(inference.objects) FROM samples WHERE evaluation_id = ? ORDER BY sample"
    counts = [(len(one.objects),) for one in list(predictions)[::2]]
    assert store.sql(query, [again.id]).fetchall() == counts


def test_a_file_that_is_scored_as_boxes_and_as_masks_is_stored_once(store, tmp_path):
    truth, results = small_coco()
    for item in (*truth["annotations"], *results):
        x, y, width, height = item["bbox"]
        item["segmentation"] = [[x, y, x + width, y, x + width, y + height, x, y + height]]
    for geometry in ("box", "mask"):
        store.add(score_coco(tmp_path, truth, results, geometry))
    assert (len(store.evaluations()), len(parts(store))) == (2, 1)


def test_inferences_go_with_the_last_evaluation_that_uses_them(store):
    first, second = (score(store, case_of(1, 2), name) for name in "ab")
    store.delete(first)
    assert store.gc(remove=True) == []
    assert inferences(store.evaluation("b")) == inferences(second)
    store.delete(second)
    assert parts(store) == []


def test_a_draft_keeps_its_parts_from_gc_and_leaves_no_matches_behind(store):
    results = run_of(score(store, case_of(1)))[0].scored.results
    with drafting(store.path) as draft:
        part_id = draft.write_inferences(Column.of([ts.Inference()]))
        draft.write_matches("never", [], np.zeros(0, np.int64), results.matches)
        assert store.gc(remove=True) == []
    assert os.listdir(store.path / "staging") == []
    assert [(one.kind, one.path.name) for one in store.gc(remove=True)] == [("part", part_id)]


def test_a_damaged_part_is_named_and_is_mended_by_storing_it_again(store, tmp_path):
    kept, hurt = score(store, case_of(1), "kept"), score(store, case_of(3), "hurt")
    (part_id,) = store._run(hurt.id).entry.manifest["parts"]
    file = store.path / "parts" / part_id / "samples.parquet"
    file.write_bytes(file.read_bytes()[::-1])

    store = ts.Store(store.path)
    assert store.evaluation("hurt").metrics == hurt.metrics
    with pytest.raises(ts.TruthsetError, match=f"{part_id}.samples.parquet is damaged"):
        inferences(store.evaluation("hurt"))
    with pytest.warns(ts.TruthsetWarning, match=f"{hurt.id} is left out.*{part_id}"):
        assert store.sql("SELECT inference.value FROM samples").fetchall() == [(3,)]
    with pytest.raises(ts.TruthsetError, match=f"{hurt.id}.* not copied.*{part_id}"):
        store.copy_to(tmp_path / "copy")
    assert [one.id for one in ts.Store(tmp_path / "copy").evaluations()] == [kept.id]
    store.add(hurt)
    assert inferences(ts.Store(store.path).evaluation("hurt")) == inferences(hurt)


@pytest.fixture
def split(store, monkeypatch):
    """An evaluation in memory, which the store has in many parts."""
    evaluation = ts.evaluate(*highway(30)[::-1], DetectionEvaluator())
    monkeypatch.setattr(writing, "_PART_BYTES", 700)
    store.add(evaluation)
    assert len(parts(store)) > 3
    assert (store.path / "evaluations" / evaluation.id / "matches-10.parquet").exists()
    return evaluation


def test_an_evaluation_in_parts_opens_copies_and_is_queried_as_a_whole(store, split, tmp_path):
    store.copy_to(copied := ts.Store(tmp_path / "copied"))
    (added := ts.Store(tmp_path / "added")).add(store.evaluation(split.id))
    shutil.rmtree(store.path)
    expected = {name: part.metrics["map"] for name, part in split.by("weather").items()}
    for other in (copied, added):
        opened = other.evaluation(split.id)
        assert list(opened) == list(pickle.loads(pickle.dumps(opened))) == list(split)
        assert {name: one.metrics["map"] for name, one in opened.by("weather").items()} == expected
        assert dict(other.sql(BY_WEATHER).fetchall()) == pytest.approx(expected, abs=1e-12)
    for view in ("samples", "matches", "predicted_objects"):
        query = f"FROM {view} ORDER BY ALL"
        assert copied.sql(query).fetchall() == split.sql(query).fetchall()


@pytest.mark.full
def test_a_live_file_reads_all_the_parts_and_refuses_a_later_format(store, split):
    connection = live(store)
    expected = dict(store.sql(BY_WEATHER).fetchall())
    assert dict(connection.sql(BY_WEATHER).fetchall()) == pytest.approx(expected, abs=1e-12)
    for rows in ("FROM matches", "FROM predicted_objects", "SELECT inference FROM samples"):
        query = f"SELECT to_json(r)::VARCHAR FROM ({rows}) r ORDER BY ALL"
        assert len(connection.sql(query).fetchall()) == len(split.sql(query).fetchall())
    (store.path / "truthset-store.json").write_text('{"format_version": 3}')
    for view in ("evaluations", "samples", "matches"):
        with pytest.raises(duckdb.Error, match="export the live file again"):
            connection.sql(f"SELECT count(*) FROM {view}").fetchall()


def test_only_the_columns_and_the_parts_that_are_needed_are_read(store, split, monkeypatch):
    results = run_of(store.evaluation(split.id))[0].scored.results
    read, asked = pyarrow.parquet.ParquetFile.read, []
    monkeypatch.setattr(
        pyarrow.parquet.ParquetFile, "read", lambda *given: asked.append(given[1]) or read(*given)
    )
    assert results.matches.fields()["confidence"].array.null_count < len(results.matches)
    assert set(map(tuple, asked)) == {("confidence",)}
    asked.clear()
    assert results.batch.inferences[29] == inferences(split)[29]
    assert asked == [["inference"]]


@dataclass(frozen=True)
class Guess(ts.Inference):
    boxes: list[BoundingBox] = field(default_factory=list)
    notes: ts.Metadata = field(default_factory=dict)


@dataclass(frozen=True)
class Doubted(Guess):
    doubt: float | None = None


class Noting(ts.Evaluator):
    def evaluate_sample(self, sample, ground_truth, inference):
        metrics = {"n": inference.notes.get("n"), "late": inference.notes.get("late")}
        return ts.SampleResult([ts.Match(len(inference.boxes), None, 0, metrics=metrics)])


GUESSES = [
    Guess(notes={"n": 1, "id": 7, "none": None}),
    Guess([LabeledBoundingBox((0, 0), (2, 2), "car")], {"n": 2, "id": 8, "none": None}),
    Guess(notes={"n": 2.5, "id": "nine", "none": "some"}),
    Doubted([ScoredLabeledBoundingBox((0, 0), (3, 3), "bus", 0.5)], {"late": 1, "n": 4}, 0.25),
]


def add_in_parts(store, evaluation, cuts):
    """Store an evaluation again, under a new id, from parts that are each encoded alone."""
    run, evaluation_id = run_of(evaluation)[0], new_id()
    whole, written, matches = run.scored.results, [], []
    with drafting(store.path) as draft:
        for start, stop in pairwise(cuts):
            batch = part_of(whole.batch, start, stop)
            batch = replace(batch, inferences=Column.of(GUESSES[start:stop]))
            own = BatchResult.of(batch, [Noting().evaluate_sample(*row) for row in batch])
            written.append((draft.write_inferences(batch.inferences), len(batch)))
            arguments = evaluation_id, batch.sample_ids, np.diff(own.match_offsets), own.matches
            draft.write_matches(*arguments)  # As a worker that is then killed.
            matches.append(pickle.loads(pickle.dumps(draft.write_matches(*arguments))))
        batch = replace(whole.batch, inferences=stored_inferences(store.path, *places_of(written)))
        results = BatchResult(
            batch, whole.scores, whole.metrics, whole.match_offsets, chain(matches)
        )
        store.add(again := type(evaluation)(run.recomputed(Noting(), results, id=evaluation_id)))
    return again


def test_parts_whose_layouts_differ_are_as_if_written_whole(store, tmp_path):
    case, other = case_of(1, 2, 3, 4), ts.Store(tmp_path / "whole")
    whole = ts.evaluate(ts.Predictions("m", GUESSES), case, Noting(), store=other)
    written = add_in_parts(store, whole, [0, 1, 2, 3, 4])
    store.gc(remove=True)
    expected = repr(list(other.evaluation("m")))
    assert repr(list(written)) == repr(list(store.evaluation("m"))) == expected
    files = os.listdir(store.path / "evaluations" / written.id)
    assert sum(name.startswith("matches") for name in files) == len(parts(store)) == 4
    for pair in ((store, other), (live(store), live(other))):
        for view in ("samples", "matches", "predicted_objects"):
            query = f"SELECT * EXCLUDE (evaluation_id) FROM {view} ORDER BY sample_id"
            ours, theirs = (source.sql(query) for source in pair)
            assert (ours.types, ours.fetchall()) == (theirs.types, theirs.fetchall())


def test_rows_in_any_order_of_parts_with_any_layouts_are_read(store):
    with drafting(store.path) as draft:
        ids = [draft.write_inferences(Column.of(GUESSES[at : at + 2])) for at in (0, 2)]
        order = [3, 0, 2, 2, 1, 0, 3]
        column = stored_inferences(store.path, [ids[at // 2] for at in order], np.array(order) % 2)
    expected = [GUESSES[at] for at in order]
    assert list(column) == list(Column(column.array, column.layout)) == expected
    assert list(column.fields()["boxes"]) == [one.boxes for one in expected]
    assert list(pickle.loads(pickle.dumps(column.take(np.array([4, 0]))))) == GUESSES[1::2]


def test_a_manifest_cannot_name_a_part_outside_the_store(store):
    entry = Entry(store.path / "evaluations" / score(store, case_of(1)).id)
    fields = entry.manifest | {"parts": ["../cases"]}
    add_manifest(entry.folder, fields, entry.tables)
    with pytest.raises(ts.TruthsetError, match="the id of a part is not a hash"):
        store.gc()
    store.delete("m")
    check_whole(store)


@pytest.mark.parametrize(
    "query",
    [
        "FROM samples",
        "SELECT s FROM samples s",
        "SELECT Samples FROM samples",
        "SELECT #5 FROM samples",
        "SELECT COLUMNS('^inf') FROM samples",
        "SELECT e FROM samples s(a, b, c, d, e)",
        'SELECT "INFERENCE" FROM samples',
        "PIVOT samples ON score",
    ],
)
def test_a_query_gets_the_inferences_however_it_asks_for_them(store, query):
    score(store, case_of(2047))
    assert "4095" in repr(store.sql(query).fetchall())


def test_a_query_that_reads_no_inference_opens_no_part(store):
    evaluation = ts.evaluate(*highway(9)[::-1], DetectionEvaluator(), store=store)
    shutil.rmtree(store.path / "parts")
    expected = {name: part.metrics["map"] for name, part in evaluation.by("weather").items()}
    assert dict(store.sql(BY_WEATHER).fetchall()) == pytest.approx(expected)
    assert store.sql("SELECT count(*), count(s.sample) FROM samples s").fetchall() == [(9, 9)]


def test_a_slice_of_a_stored_evaluation_reads_no_inference(store):
    evaluation = ts.evaluate(*highway(9)[::-1], DetectionEvaluator(), store=store)
    (file,) = store.path.glob("parts/*/samples.parquet")
    file.write_bytes(file.read_bytes()[::-1])
    opened = store.evaluation(evaluation.id)
    assert opened.where("weather = 'fog'").metrics == evaluation.where("weather = 'fog'").metrics


def test_an_evaluation_that_is_mended_in_fewer_parts_keeps_no_others(store, split, monkeypatch):
    folder = store.path / "evaluations" / split.id
    assert store.sql("SELECT count(inference) FROM samples").fetchall() == [(30,)]
    (folder / "matches-1.parquet").unlink()
    monkeypatch.undo()
    store.add(split)
    assert [file.name for file in folder.glob("matches*")] == ["matches.parquet"]
    assert list(store.evaluation(split.id)) == list(split)


def test_a_part_that_is_mended_with_other_bytes_is_read_by_the_same_store(store, monkeypatch):
    first = score(store, case_of(1, 2, 3), "first")
    assert store.sql("SELECT count(inference) FROM samples").fetchall() == [(3,)]
    (file,) = store.path.glob("parts/*/samples.parquet")
    file.unlink()
    monkeypatch.setattr("truthset._core.store.drafts._GROUP_BYTES", 1)
    score(store, case_of(1, 2, 3), "second")
    assert inferences(store.evaluation("first")) == inferences(first)


def test_withdrawing_saved_inferences_ends_format_1(store):
    score(store, case_of(1), version="1")
    (marker := store.path / "truthset-store.json").write_text('{"format_version": 1}')
    with pytest.raises(KeyboardInterrupt):
        score(store, case_of(1), version="1", infer=interrupted_at(1), reset=True)
    assert marker.read_text() == '{"format_version": 2}'


def test_a_query_on_one_stored_evaluation_streams_its_parts(store, split):
    opened = store.evaluation(split.id)
    for query in (
        "FROM samples ORDER BY ALL",
        "FROM matches ORDER BY ALL",
        "FROM predicted_objects ORDER BY ALL",
        "SELECT count(*) FROM samples a JOIN samples b ON a.inference = b.inference",
        "SELECT sample_id FROM matches LIMIT 1",
    ):
        for ours, theirs in ((opened, split), (opened.by("lane")[1], split.by("lane")[1])):
            assert ours.sql(query).fetchall() == theirs.sql(query).fetchall()
    results = run_of(opened)[0].scored.results
    assert results.matches._encoded is results.batch.inferences._encoded is None


def test_equal_parts_are_one_and_a_wide_integer_in_a_later_part_is_not_rounded(store, monkeypatch):
    monkeypatch.setattr(writing, "_PART_BYTES", 1)
    for model, values in {"ints": [1, 1, 2**53 + 1], "floats": [0.5, 0.5, 0.5]}.items():
        guesses = [Guess(notes={"id": value}) for value in values]
        store.add(ts.evaluate(ts.Predictions(model, guesses), case_of(1, 2, 3), BLANK))
        assert inferences(store.evaluation(model)) == guesses
    assert len(parts(store)) == 3
    query = "SELECT max(inference.notes.id__bigint), count(*) FROM samples"
    assert store.sql(query).fetchall() == [(2**53 + 1, 6)]


def test_saved_inferences_are_collected_with_their_parts(store):
    store.delete(score(store, case_of(1, 2), version="1"))
    files = [*store.path.glob("parts/*/*"), *store.path.glob("inferences/*/*/*")]
    size = sum(file.stat().st_size for file in files)
    assert [(one.kind, one.bytes) for one in store.gc(remove=True)] == [("inferences", size)]
    assert parts(store) == []


def test_tables_with_many_groups_of_rows_are_read_whole(store, monkeypatch):
    monkeypatch.setattr("truthset._core.store.tables._GROUP_BYTES", 200)
    evaluation = ts.evaluate(*highway(12)[::-1], DetectionEvaluator(), store=store)
    opened = store.evaluation(evaluation.id)
    assert list(opened) == list(evaluation)
    assert opened.where("weather = 'fog'").labels == evaluation.where("weather = 'fog'").labels

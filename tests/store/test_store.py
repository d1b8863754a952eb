import dataclasses
import json
import os
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

import truthset as ts
from support import ROOT, CountError, WorstCountError, highway, python
from truthset.evaluators import DetectionEvaluator


@pytest.fixture
def store(tmp_path):
    return ts.Store(tmp_path / "it's [a] st*re?" / "year=2024")


def add(store, evaluator=None, model="detector", seed=0):
    case, predictions = highway(seed=seed)
    return ts.evaluate(
        ts.Predictions(model, predictions), case, evaluator or DetectionEvaluator(), store=store
    )


@pytest.mark.filterwarnings("ignore:the cap of")
def test_everything_comes_back(store):
    made = add(store, DetectionEvaluator(thresholds=[0.3, 0.6], max_detections=[2]))
    back = ts.Store(store.path).evaluation(made.id)
    for name in (
        "id",
        "task",
        "model",
        "tests",
        "configuration",
        "created_at",
        "score",
        "metrics",
        "labels",
        "plots",
    ):
        assert getattr(back, name) == getattr(made, name)
    assert type(back.metrics["true_positives"]) is int
    assert list(back) == list(made)
    for view in ("evaluations", "metrics", "samples", "matches"):
        rows = [
            sorted(source.sql(f"FROM {view}").fetchall(), key=repr)
            for source in (store, made, back)
        ]
        assert rows[0] == rows[1] == rows[2] != []


def test_another_process_slices_without_the_users_classes_or_the_matcher(store):
    made = [
        add(store, evaluator, str(n))
        for n, evaluator in enumerate((DetectionEvaluator(), CountError(), WorstCountError()))
    ]
    program = """
import json, sys, truthset as ts, truthset_evaluators.matching.rule_kernels as rule_kernels
rule_kernels.match_greedily = None

class Again(ts.Evaluator):
    task = "WorstCountError"
    def aggregate(self, results):
        assert {type(one.sample).__name__ for one in results} == {"Frame"}
        errors = (len(one.inference.objects) - len(one.ground_truth.objects) for one in results)
        return {"worst": max(map(abs, errors))}

store = ts.Store(sys.argv[1])
opened = [store.evaluation("0"), store.evaluation("1"), store.evaluation("2", evaluator=Again())]
slices = [{key: part.metrics for key, part in one.by("weather").items()} for one in opened]
print(json.dumps(slices))
assert "support" not in sys.modules
"""
    done = python("-c", program, store.path, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")})
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [
        {key: part.metrics for key, part in one.by("weather").items()} for one in made
    ]


def test_a_custom_aggregate_is_asked_for_only_when_it_is_needed(store):
    made = add(store, WorstCountError())
    back = store.evaluation(made.id)
    fog = back.where("weather = 'fog'")
    assert (
        back.metrics == made.metrics == dict(back.sql("SELECT name, value FROM metrics").fetchall())
    )
    assert fog.sql("SELECT count(*) FROM samples").fetchall() == [(13,)]
    for use in (lambda: fog.metrics, lambda: fog.sql("FROM metrics")):
        with pytest.raises(ts.TruthsetError, match=r"evaluator=WorstCountError\(\.\.\.\)"):
            use()


def test_an_evaluator_with_other_settings_is_not_taken_for_the_original(store):
    made = add(store)
    with pytest.raises(ts.TruthsetError, match=r"confidence_threshold was 0\.5, not 0\.9"):
        store.evaluation(made.id, evaluator=DetectionEvaluator(confidence_threshold=0.9))
    with pytest.warns(ts.TruthsetWarning, match="another evaluator") as caught:
        store.evaluation(made.id, evaluator=CountError())
    assert caught[0].filename == __file__


def test_a_class_that_has_changed_since_is_not_given_old_values(store):
    def define(*fields):
        return dataclasses.make_dataclass("Drifting", fields, bases=(ts.Inference,), frozen=True)

    old = define(("objects", list[int]))
    ts.evaluate(ts.Model("m", lambda sample: old([])), highway(1)[0], CountError(), store=store)
    new = define(("boxes", list[int]))
    inference = ts.Store(store.path).evaluation("m")[0].inference
    assert not isinstance(inference, new)
    assert inference.objects == []


def test_an_evaluation_is_found_by_id_prefix_or_model(store, monkeypatch):
    ids = iter(["ab01", "ab02", "cd03"])
    monkeypatch.setattr("truthset._core.running.assembly.new_id", lambda: next(ids))
    made = [add(store, model=model) for model in ("old", "old", "c")]
    assert [one.id for one in store.evaluations()] == [one.id for one in made]
    assert [store.evaluation(name).id for name in ("ab01", "old", "cd", "c")] == [
        "ab01",
        "ab02",
        "cd03",
        "cd03",
    ]
    with pytest.raises(ts.TruthsetError, match="'ab' starts several ids"):
        store.evaluation("ab")
    with pytest.raises(
        ts.TruthsetError, match=r"no evaluation or model '\.\./x'\. Its models are 'c', 'old'"
    ):
        store.evaluation("../x")


def test_a_test_case_is_stored_once_and_files_never_change(store, tmp_path):
    first = add(store)
    before = {path: path.read_bytes() for path in store.path.rglob("*.*") if path.is_file()}
    add(store, CountError())
    store.add(first)
    assert (len(list((store.path / "cases").iterdir())), len(store.evaluations())) == (1, 2)
    add(store, seed=1)
    assert len(list((store.path / "cases").iterdir())) == 2
    assert all(path.read_bytes() == content for path, content in before.items())

    other = ts.Store(tmp_path / "other")
    other.add(store.evaluation(first.id))
    assert list(other.evaluation(first.id)) == list(first)
    assert {path.name for path in (other.path / "cases").iterdir()} < {
        path.name for path in (store.path / "cases").iterdir()
    }


def test_an_absent_store_is_empty_and_is_not_made_by_reading(store):
    assert store.evaluations() == []
    assert store.sql("SELECT count(*) FROM matches JOIN samples USING (sample_id)").fetchall() == [
        (0,)
    ]
    assert not store.path.exists()


def test_a_newer_format_and_a_file_are_refused(store):
    add(store)
    marker = store.path / "truthset-store.json"
    with pytest.raises(ts.TruthsetError, match="is a file, but a store is a folder"):
        ts.Store(marker)
    marker.write_text('{"format_version": 99}')
    with pytest.raises(ts.TruthsetError, match=r"format 99.*upgrade truthset"):
        ts.Store(store.path)


def test_an_export_opens_in_plain_duckdb_once_the_store_is_gone(store, tmp_path):
    add(store)
    add(store, CountError())
    query = (
        "SELECT task, sample.weather, count(*) FROM samples "
        "JOIN matches USING (evaluation_id, sample_id) JOIN evaluations USING (evaluation_id) "
        "GROUP BY ALL ORDER BY ALL"
    )
    expected, file = store.sql(query).fetchall(), tmp_path / "it's.duckdb"
    store.export(file)
    with pytest.raises(ts.TruthsetError, match="exists"):
        store.export(file)
    store.export(file, overwrite=True)
    store.path.rename(tmp_path / "gone")
    with duckdb.connect(file, read_only=True) as connection:
        assert connection.sql(query).fetchall() == expected
        assert len(connection.sql("SHOW TABLES").fetchall()) == 20


def test_a_class_defined_after_a_first_look_is_used(store):
    define = """
import dataclasses, enum, truthset as ts
Level = enum.Enum("Level", {"HIGH": "high"})
@dataclasses.dataclass(frozen=True)
class Rated(ts.GroundTruth):
    level: Level
"""
    write = (
        "case = ts.TestCase('c', [(ts.Text(''), Rated('high'))])\n"
        "ts.evaluate(ts.Model('m', lambda _: ts.Inference()), case, BLANK, store=store)"
    )
    start = f"from support import BLANK, ts; store = ts.Store({str(store.path)!r})\n"
    look = "print(store.evaluation('m')[0].ground_truth)\n"
    assert python("-c", start + define + write, cwd=ROOT / "tests").returncode == 0
    output = python("-c", start + look + define + look, cwd=ROOT / "tests").stdout
    assert output == "Rated(level='high')\nRated(level=<Level.HIGH: 'high'>)\n"


@pytest.mark.full
def test_processes_that_read_and_exit_at_once_exit_cleanly(store):
    """Arrow's threads abort a process if they still hold a Python file as it exits."""
    case, predictions = highway(3)
    ts.evaluate(predictions, case, DetectionEvaluator(), store=store)
    code = "import gc, sys, truthset; truthset.Store(sys.argv[1]).evaluations()[0].metrics"
    with ThreadPoolExecutor(8) as pool:
        runs = pool.map(lambda _: python("-c", f"{code}; gc.freeze()", store.path), range(32))
        assert {(done.returncode, done.stderr) for done in runs} == {(0, "")}

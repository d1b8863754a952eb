import json
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import truthset as ts
from support import ROOT, CountError, highway, python, truthset, truthset_json
from truthset._core.store.folder import staging_folder

pytestmark = pytest.mark.full

WITH_SUPPORT = os.environ | {"PYTHONPATH": str(ROOT / "tests")}


@pytest.fixture
def store(tmp_path):
    return ts.Store(tmp_path / "store")


def add(store, model="kept", seed=0):
    case, predictions = highway(6, seed)
    return ts.evaluate(ts.Predictions(model, predictions), case, CountError(), store=store)


def ends_of(store, job, fault):
    script = ROOT / "tests" / "store" / "doomed_writer.py"
    done = python(script, store.path, job, fault, env=WITH_SUPPORT)
    assert done.returncode == 0, done.stderr
    return [(ts.Store(path), status) for path, status in map(json.loads, done.stdout.splitlines())]


def contents_of(evaluation):
    return evaluation.metrics, list(evaluation)


def contents(store):
    return {one.model: contents_of(one) for one in store.evaluations()}


@pytest.mark.parametrize(("job", "fewest_points"), [("add", 25), ("delete", 6)])
def test_a_kill_at_any_point_leaves_whole_evaluations_and_is_cleaned_up(
    store, tmp_path, job, fewest_points
):
    add(store)
    without = contents(store)
    with_it = without | {"doomed": contents_of(add(tmp_path / "other", "doomed", seed=1))}
    if job == "delete":
        add(store, "doomed", seed=1)
    *killed, (finished, status) = ends_of(store, job, "kill")
    assert (status, contents(finished)) == (0, with_it if job == "add" else without)
    assert len(killed) >= fewest_points

    seen = set()
    for left, status in killed:
        assert status == -signal.SIGKILL
        assert contents(left) in (without, with_it)
        assert all(len(left.test_case(one.name, one.version)) == 6 for one in left.versions())
        seen.add((len(left.evaluations()), bool(os.listdir(left.path / "staging"))))
        assert len(list(left.evaluation(add(left, "next", seed=1).id))) == 6
        assert os.listdir(left.path / "staging") == []
    assert {(1, True), (2, True)} <= seen


def test_a_write_that_finds_no_room_says_so_and_leaves_nothing(store):
    add(store)
    *refused, (finished, status) = ends_of(store, "add", "full")
    assert (status, list(contents(finished))) == (0, ["kept", "doomed"])
    assert len(refused) > 5
    for left, status in refused:
        assert (status, contents(left)) == (2, contents(store))
        assert os.listdir(left.path / "staging") == []
        assert add(left, seed=1).metrics == finished.evaluation("doomed").metrics


def test_a_full_disk_that_shows_only_when_syncing_is_not_acknowledged(store, monkeypatch):
    kept = add(store)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ts.TruthsetError, match="cannot be written: No space left"):
        add(store, seed=1)
    assert [one.id for one in store.evaluations()] == [kept.id]


WRITER = """
import itertools, sys, truthset as ts
from support import Blank, highway
for seed in itertools.count():
    case, predictions = highway(5, seed % 3)
    print(ts.evaluate(predictions, case, Blank(), store=sys.argv[1]).id, flush=True)
"""


def test_eight_writers_are_killed_beside_a_reader(store):
    def write(seed):
        command = [sys.executable, "-c", WRITER, store.path]
        with subprocess.Popen(command, env=WITH_SUPPORT, stdout=subprocess.PIPE, text=True) as one:
            acknowledged = [one.stdout.readline().strip() for _ in range(4)]
            time.sleep(random.Random(seed).random() / 10)
            one.kill()
            return acknowledged + one.stdout.read().split()

    def counts():
        query = "SELECT evaluation_id, count(sample) FROM samples GROUP BY 1"
        return dict(ts.Store(store.path).sql(query).fetchall())

    with ThreadPoolExecutor(8) as pool:
        writers = [pool.submit(write, seed) for seed in range(8)]
        while not all(one.done() for one in writers):
            assert set(counts().values()) <= {5}
            time.sleep(0.1)
    acknowledged = {one for writer in writers for one in writer.result()}
    assert len(acknowledged) >= 32
    assert counts().items() >= dict.fromkeys(acknowledged, 5).items()
    assert all(len(list(one)) == 5 for one in store.evaluations())
    assert [one.version for one in store.versions()] == [1, 2, 3]


def test_only_what_a_dead_writer_left_is_cleaned_up(store):
    add(store)
    staging = store.path / "staging"
    recent, old = (staging / f"00000000-{number:016}" for number in range(2))  # Another machine's.
    for folder in (recent, old, staging / "notes"):
        folder.mkdir()
        folder.with_suffix(".lock").touch()
    os.utime(old.with_suffix(".lock"), (0, 0))
    with staging_folder(staging) as under_way:
        add(store)
        left = {path for path in staging.iterdir() if path.is_dir()}
    assert left == {under_way, recent, staging / "notes"}


@pytest.mark.parametrize("damage", ["one bit", "cut", "gone"])
def test_any_damaged_file_is_named_and_never_read_as_sound(store, damage):
    kept = add(store)
    earlier = set(store.path.glob("*/*/*.*"))
    harmed, dice = add(store, "harmed", seed=1), random.Random(0)
    everything = "SELECT count(inference) FROM samples JOIN matches "
    everything += "USING (evaluation_id, sample_id) JOIN metrics USING (evaluation_id) "
    everything += "WHERE evaluation_id = ?"
    for file in sorted(set(store.path.glob("*/*/*.*")) - earlier):
        content = file.read_bytes()
        changed = bytearray(content)
        changed[dice.randrange(len(content))] ^= 1
        file.write_bytes(changed if damage == "one bit" else content[:-1])
        if damage == "gone":
            file.unlink()
        named = f"{file.parent.name}/{file.name} is damaged or missing"
        with pytest.raises(ts.TruthsetError, match=named):
            contents_of(ts.Store(store.path).evaluation(harmed.id))
        with pytest.raises((ts.TruthsetError, ts.TruthsetWarning), match=named):
            ts.Store(store.path).sql(everything, [harmed.id]).fetchall()
        assert contents_of(ts.Store(store.path).evaluation(kept.id)) == contents_of(kept)
        file.write_bytes(content)


def test_a_damaged_evaluation_is_left_out_until_it_is_deleted(store):
    harmed, kept = add(store, "harmed"), add(store)
    (store.path / "evaluations" / harmed.id / "matches.parquet").write_bytes(b"PAR1")
    store = ts.Store(store.path)
    with pytest.warns(ts.TruthsetWarning, match=rf"{harmed.id}/matches\.parquet is damaged"):
        assert [one.id for one in store.evaluations()] == [kept.id]
    with pytest.warns(ts.TruthsetWarning, match=rf"{harmed.id}/matches\.parquet is damaged"):
        assert store.sql("SELECT DISTINCT evaluation_id FROM matches").fetchall() == [(kept.id,)]
    assert store.delete(harmed.id) == [harmed.id]
    assert [one.id for one in store.evaluations()] == [kept.id]


def test_damaged_rows_of_a_case_are_mended_by_storing_it_again(store):
    first = add(store)
    (file,) = store.path.glob("cases/*/samples.parquet")
    file.write_bytes(file.read_bytes()[::-1])
    add(store)
    assert list(ts.Store(store.path).evaluation(first.id)) == list(first)


def test_delete_removes_what_is_named_and_nothing_else(store):
    older, newer, other, last = (add(store, model) for model in ("a", "a", "b", "z"))
    opened = store.evaluation(newer.id)
    refused = truthset("delete", "a", "nobody", "--store", store.path)
    assert (refused.returncode, len(store.evaluations())) == (2, 4)
    assert "nobody" in refused.stderr
    with pytest.raises(ts.TruthsetError, match="not slices"):
        store.delete(last.where("weather = 'fog'"))

    deleted = truthset_json("delete", "a", other.id[:8], "--store", store.path)
    assert deleted == {"deleted": [newer.id, other.id]}
    assert store.delete(last) == [last.id]
    assert [contents_of(one) for one in store.evaluations()] == [contents_of(older)]
    assert store.sql("SELECT DISTINCT evaluation_id FROM samples").fetchall() == [(older.id,)]
    assert not [path for path in store.path.rglob("*") if newer.id in str(path)]
    with pytest.raises(ts.TruthsetError, match=f"{newer.id} has been deleted"):
        list(opened)

"""The store under Windows' rules, and on mounts that cannot sync. Both are simulated."""

import errno
import os
import shutil

import duckdb
import pytest
from upkeep import Exact, case_of, check_whole, command, interrupted_at, score
from windows_rules import windows_rules

import truthset as ts
from quiz import Model, Solver, TestCase, TestSuite, pairs
from truthset import workflow
from truthset._core.store.folder import staging_folder

AWKWARD = 'CON: <a|b> "ü?*" 猫.'


@pytest.fixture
def refusals(tmp_path):
    with windows_rules(tmp_path) as refused:
        yield refused


@pytest.fixture
def store(refusals):
    yield (store := ts.Store())
    assert refusals == []
    assert os.listdir(store.path / "staging") == []


def test_the_simulation_refuses_what_windows_does(tmp_path, refusals):
    folder, other = tmp_path / "folder", tmp_path / "other"
    folder.mkdir(), other.mkdir()
    (file := folder / "file").write_text("é")
    assert file.read_bytes() == b"\xe9"
    with file.open("rb") as reader:
        for forbidden in (
            file.unlink,
            lambda: file.rename(tmp_path / "new"),
            lambda: folder.rename(tmp_path / "new"),
            lambda: shutil.rmtree(folder),
            lambda: os.fsync(reader.fileno()),
            lambda: other.replace(folder),
            (tmp_path / "a:b").mkdir,
            lambda: (tmp_path / "nul.txt").write_text(""),
        ):
            with pytest.raises(OSError, match=r"Permission denied|Bad file|Invalid argument"):
                forbidden()
    with pytest.raises(FileExistsError):
        folder.rename(other)
    assert len(refusals) == 8


@pytest.mark.full
def test_the_demo_runs_and_is_exported(store, tmp_path):
    assert "Try next" in command("demo", "--write-coco", tmp_path / "demo")
    for options in ((), ("--overwrite", "--live")):
        command("export", tmp_path / "all.duckdb", *options)
        with duckdb.connect(tmp_path / "all.duckdb", read_only=True) as connection:
            assert connection.sql("SELECT count(*) FROM evaluations").fetchall() == [(2,)]


@pytest.mark.parametrize("version", [None, AWKWARD])
def test_an_interrupted_run_resumes_and_leaves_no_log(store, version):
    evaluator, case = Exact(), case_of(*range(10), name=AWKWARD)
    evaluator.version = "1"
    options = {"version": version, "evaluator": evaluator}
    with pytest.raises(KeyboardInterrupt):
        score(store, case, AWKWARD, infer=interrupted_at(7), **options)
    assert score(store, case, AWKWARD, **options).reused == 7
    assert list(store.path.rglob("*.log")) == []
    assert store.evaluation(AWKWARD).tests == AWKWARD


def test_evaluations_are_stored_again_copied_deleted_and_collected(store, tmp_path):
    old, new = (score(store, case_of(*numbers), version="1") for numbers in ([1], [1, 2]))
    store.add(old)
    assert len(list(store.evaluation(old.id))) == 1
    workflow.test(
        Model("w", Solver()), TestSuite("s", test_cases=[TestCase("c", None, "", pairs(3))])
    )
    for expected in (3, 0):
        assert len(command("copy", "--to", tmp_path / "team", "--json")["copied"]) == expected
    store.delete(old, new)
    removed = command("gc", "--yes", "--forget", "sums", "--json")["unused"]
    assert [item["kind"] for item in removed if item["removed"]] == [
        *["case"] * 2,
        *["rows"] * 2,
        "inferences",
    ]
    check_whole(store), check_whole(ts.Store(tmp_path / "team"))


def test_damaged_rows_are_mended(store):
    first = score(store, case_of(1))
    next(store.path.glob("cases/*/samples.parquet")).write_bytes(b"PAR1")
    score(store, case_of(1))
    assert list(ts.Store().evaluation(first.id)) == list(first)


def test_a_dead_writers_folder_goes_and_a_live_ones_stays(refusals):
    store = ts.Store()
    score(store, case_of(1))
    with staging_folder(store.path / "staging") as live:
        dead = live.with_name(f"{live.name[:8]}-{0:016}")
        dead.mkdir()
        dead.with_suffix(".lock").touch()
        score(store, case_of(1))
        assert {path.stem for path in live.parent.iterdir()} == {live.name}


def test_another_processs_open_log_is_not_read(store, monkeypatch):
    def infer(question):
        if question.number == 2:
            monkeypatch.setattr("truthset._core.store.logs._OPEN_HERE", set())
            assert score(store, case_of(0, 1, 2)).reused == 0
        return Solver()(question)

    assert score(store, case_of(0, 1, 2), infer=infer).score == pytest.approx(2 / 3)


def test_deleting_waits_for_a_reader_and_then_says_what_is_wrong(refusals, monkeypatch):
    store = ts.Store()
    evaluation = score(store, case_of(1))
    with (store.path / "evaluations" / evaluation.id / "metrics.parquet").open("rb") as reader:
        monkeypatch.setattr("time.sleep", lambda seconds: None)
        with pytest.raises(ts.TruthsetError, match=f"{evaluation.id} .* has it open"):
            store.delete(evaluation)
        check_whole(store)
        monkeypatch.setattr("time.sleep", lambda seconds: reader.close())
        assert store.delete(evaluation) == [evaluation.id]
    assert store.evaluations() == []


def test_a_reset_wins_although_the_clock_has_not_moved(store, monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 10**18)
    for _ in range(2):
        for infer, expected in ((lambda question: Solver()(pairs(9)[0][0]), 0), (Solver(), 1)):
            score(store, case_of(2), infer=infer, version="1", reset=True)
            assert score(store, case_of(2), version="1").score == expected


@pytest.mark.parametrize("number", [errno.EINVAL, errno.ENOTSUP])
def test_a_mount_that_cannot_sync_still_takes_writes(monkeypatch, number):
    def refuse(descriptor):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "fsync", refuse)
    store = ts.Store()
    kept, deleted = score(store, case_of(1), version="1"), score(store, case_of(2))
    store.delete(deleted)
    assert list(map(list, store.evaluations())) == [list(kept)]

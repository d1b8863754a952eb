"""`truthset gc`."""

import os
import pty
import shutil
import subprocess
import sys

import pytest
from upkeep import Exact, case_of, check_whole, command, files, history, interrupted_at, score

import truthset as ts
from quiz import Model, Solver, TestCase, TestSuite, pairs
from support import ROOT
from truthset import workflow
from truthset._core.store.catalog import Catalog
from truthset._core.store.garbage import collect, remove_unused


@pytest.fixture
def store():
    return ts.Store()


def gc(store, **options):
    removed = collect(store.path, remove=True, **options)
    check_whole(store)
    return [(item.kind, item.name, item.version) for item in removed]


def test_it_shows_sizes_and_removes_exactly_those_files_only_when_told(store):
    score(store, case_of(1), "kept", version="1")
    store.delete(score(store, case_of(1), "deleted", version="7"))
    Catalog(store.path).keep_rows([case_of(5)])  # As a crash leaves them.
    before = files(store)
    shown, report = command("gc"), command("gc", "--json")
    assert files(store) == before
    assert "Nothing uses 2 items" in shown
    assert "add --yes" in shown
    assert [(item["kind"], item["name"], item["removed"]) for item in report["unused"]] == [
        ("rows", None, False),
        ("inferences", "deleted", False),
    ]
    assert "Removed 2 items" in command("gc", "--yes")
    assert report["bytes"] == sum(len(before[path]) for path in before.keys() - files(store)) > 0
    assert "nothing to remove" in command("gc", "--yes")
    assert score(store, case_of(1), "kept", version="1").reused == 1


def test_versions_go_only_when_told_and_never_while_something_uses_them(store):
    score(store, case_of(1))
    store.save(ts.TestSuite("all", [case_of(2)]))
    store.save(ts.TestSuite("all", [case_of(3)]))
    store.save(case_of(1)), store.delete(score(store, case_of(4))), store.save(case_of(5))
    assert gc(store) == []
    assert "see --old-versions" in command("gc")
    assert gc(store, old_versions=True) == [
        ("suite", "all", 1),
        *(("case", "sums", version) for version in (2, 4, 5)),
        *[("rows", "sums", None)] * 2,
    ]
    assert history(store) == {1: [1], 3: [3], 6: [5]}
    with pytest.raises(ts.TruthsetError, match="no version 2: it has 6, 3, 1"):
        store.test_case("sums", 2)
    assert store.save(case_of(2)).version == 7


def test_a_name_is_forgotten_whole_or_else_keeps_its_latest(store):
    evaluation = score(store, case_of(1))
    store.save(case_of(2)), store.save(case_of(3)), store.save(case_of(3, name="twin"))
    with pytest.warns(ts.TruthsetWarning, match="'sums' keeps its latest"):
        gc(store, forget="sums")
    assert history(store) == {1: [1], 3: [3]}
    assert "of 'twin', which no evaluation uses: see --forget" in command("gc")
    store.delete(evaluation)
    gc(store, forget=["sums"])
    assert (history(store), history(store, "twin")) == ({}, {1: [3]})
    assert len(os.listdir(store.path / "cases")) == 1
    with pytest.raises(ts.TruthsetError, match="no test case or suite 'sums'"):
        gc(store, forget="sums")


@pytest.mark.parametrize("version", [None, "1"])
def test_an_interrupted_run_can_still_resume_unless_it_is_told_otherwise(store, version):
    case = case_of(*range(6))
    for options, reused in (({"unfinished": True}, 0), ({}, 4)):
        with pytest.raises(KeyboardInterrupt):
            score(store, case, str(reused), infer=interrupted_at(4), version=version)
        assert "see --unfinished" in command("gc")
        gc(store, **options)
        assert score(store, case, str(reused), version=version).reused == reused


def test_a_run_under_way_keeps_what_it_has_saved(store):
    def infer(question):
        assert gc(store, unfinished=True) == []
        return Solver()(question)

    store.delete(score(store, case_of(1), version="1"))
    assert score(store, case_of(1, 2, 3), infer=infer, version="1").reused == 1
    assert score(store, case_of(1, 2, 3), version="1").reused == 3


def test_an_evaluators_saved_results_stay_while_one_of_its_evaluations_does(store):
    evaluator = Exact()
    evaluator.version = 2
    evaluation = score(store, case_of(1), evaluator=evaluator)
    assert gc(store) == []
    store.delete(evaluation)
    assert gc(store) == [("results", "Exact", "2")]


def test_a_workflows_model_keeps_its_inferences_and_its_suite_its_tags(store):
    case = TestCase("sums", test_samples=pairs(1))
    suite = TestSuite("all", test_cases=[case], tags={"nightly"})
    for size in (1, 2):
        workflow.test(model := Model("m", Solver(), metadata={"size": size}), suite)
    store.delete(*store.evaluations())
    assert [kind for kind, _, _ in gc(store)] == ["inferences"]
    gc(store, old_versions=True)
    assert (len(model.load_inferences(case)), suite.tags) == (1, {"nightly"})
    gc(store, forget=["all", "sums"])
    assert TestSuite("all").tags == set()
    with pytest.raises(ts.TruthsetError, match="no test case 'sums'"):
        TestSuite("all", test_cases=[case])
    check_whole(store)


def test_only_what_was_shown_and_is_still_unused_is_removed(store):
    for model in "ab":
        store.delete(score(store, case_of(1), model, version="1"))
    shown = collect(store.path, remove=False)
    score(store, case_of(1), "a", version="1")
    store.delete(score(store, case_of(1), "c", version="1"))
    assert [item.name for item in remove_unused(store.path, shown)] == ["b"]


def test_nothing_is_removed_from_a_damaged_store_or_from_a_folder_that_is_none(store, tmp_path):
    evaluation = score(store, case_of(1))
    store.save(case_of(2))
    (store.path / "evaluations" / evaluation.id / "manifest.json").write_text("{")
    before = files(store)
    with pytest.raises(ts.TruthsetError, match=f"cannot tell what is in use.*{evaluation.id}"):
        gc(store, old_versions=True)
    assert files(store) == before
    (tmp_path / "cases" / "2024").mkdir(parents=True)
    with pytest.raises(ts.TruthsetError, match="there is no store"):
        gc(ts.Store(tmp_path))


def test_the_released_store_keeps_all_that_it_uses(tmp_path):
    store = ts.Store(shutil.copytree(ROOT / "tests/released/format-1/store", tmp_path / "old"))
    assert collect(store.path, remove=True) == []
    assert collect(store.path, remove=True, old_versions=True, unfinished=True)
    assert all(len(list(run)) == len(run) for run in store.evaluations())


@pytest.mark.full
@pytest.mark.parametrize(("answer", "left"), [(b"y\n", 0), (b"\n", 1), (b"\x04", 1)])
def test_on_a_terminal_it_asks_first(store, answer, left):
    store.delete(score(store, case_of(1), version="1"))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    arguments = [sys.executable, "-m", "truthset", "gc"]
    subprocess.run(arguments, stdin=terminal, stdout=terminal, check=True, timeout=100)
    assert b"Remove them? [y/N]" in os.read(keyboard, 10_000)
    os.close(keyboard), os.close(terminal)
    assert len(collect(store.path, remove=False)) == left


def test_the_users_own_folders_stay_and_flags_must_be_flags(store):
    store.save(ts.TestCase("t", [(ts.Text("a"), ts.GroundTruth())]))
    notes = store.path / "results" / "exp1" / "notes.txt"
    notes.parent.mkdir(parents=True)
    notes.touch()
    assert (store.gc(remove=True, unfinished=True), notes.exists()) == ([], True)
    with pytest.raises(ts.TruthsetError, match="remove cannot be 'no'"):
        store.gc(remove="no")
    with pytest.raises(ts.TruthsetError, match="blank"):
        store.copy_to("")

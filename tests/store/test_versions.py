"""Versions of test cases and suites."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

import truthset as ts
from quiz import Solution, pairs
from support import BLANK, CountError, highway, truthset, truthset_json
from truthset.evaluators import DetectionEvaluator


def case_of(*numbers, name="sums", **options):
    return ts.TestCase(name, pairs(*numbers), **options)


def evaluate(tests):
    return ts.evaluate(ts.Model("m", lambda _: ts.Inference()), tests, BLANK, store=ts.Store())


def test_saving_adds_a_version_only_when_something_differs_from_the_latest():
    store = ts.Store()
    cases = [
        case_of(1),
        case_of(1),
        case_of(1, 2),
        case_of(1, 2, description="d"),
        case_of(1, labels=["a"]),
        case_of(1),
    ]
    assert [store.save(case).version for case in cases] == [1, 1, 2, 3, 4, 5]
    assert cases[0].version is None
    assert [store.test_case("sums", version) for version in (2, 3, 4, None)] == cases[2:]
    assert store.save(store.test_case("sums")).version == 5
    assert [(one.version, one.size, one.description) for one in store.versions()][1:3] == [
        (2, 2, ""),
        (3, 2, "d"),
    ]
    with pytest.raises(ts.TruthsetError, match=r"no test case 'sum'\. It has 'sums'"):
        store.test_case("sum")


def test_an_evaluation_records_the_versions_that_it_used_and_adds_only_new_ones():
    store = ts.Store()
    old = store.save(ts.TestSuite("all", [case_of(1), case_of(2, name="other")], description="d"))
    assert store.save(ts.TestSuite("all", [case_of(1, 3), case_of(2, name="other")])).version == 2
    assert store.test_suite("all", 1) == old
    for evaluation in (evaluate(store.test_suite("all", 1)), store.evaluation("m")):
        assert (
            evaluation.tests_version,
            [one.tests_version for one in evaluation.cases.values()],
        ) == (1, [1, 1])
    assert [evaluate(case).tests_version for case in (case_of(1), case_of(1, 3), case_of(4))] == [
        1,
        2,
        3,
    ]
    assert evaluate(case_of(1, 3)[:1]).tests == "sums[0:1]"
    assert store.test_case("sums") == case_of(4)


def test_writers_at_once_each_get_a_version_of_their_own():
    with ThreadPoolExecutor(8) as pool:
        saved = list(pool.map(lambda number: ts.Store().save(case_of(number)), range(16)))
    assert sorted(one.version for one in saved) == list(range(1, 17))
    assert all(ts.Store().test_case("sums", one.version) == one for one in saved)


EDITED = ts.TestCase("sums", [*pairs(4), (pairs(2)[0][0], Solution(0)), *pairs(3, lang="fr")])


def test_two_versions_are_compared_sample_by_sample():
    changes = case_of(1, 2, 3).diff(EDITED)
    assert (changes.added, changes.removed) == (pairs(4), pairs(1))
    assert changes.relabelled == [(*pairs(2)[0], Solution(0))]
    assert changes.changed == [(pairs(3)[0][0], EDITED[2][0])]
    assert not case_of(1, 2).diff(case_of(2, 1))
    suites = (
        ts.TestSuite("s", [case_of(1), case_of(2, name="b")]),
        ts.TestSuite("s", [case_of(1), case_of(2, name="c")]),
    )
    assert {
        name: (len(one.added), len(one.removed)) for name, one in suites[0].diff(suites[1]).items()
    } == {"b": (0, 1), "c": (1, 0)}


def test_an_id_or_else_the_metadata_tells_samples_apart():
    @dataclass(frozen=True)
    class Photo(ts.Image):
        id: int

    old, new = (ts.TestCase("c", [(Photo(path, 1), ts.GroundTruth())]) for path in "ab")
    assert (len(old.diff(new).changed), old.diff(new).added) == (1, [])
    twins = ts.TestCase("c", pairs(1, take=1) + pairs(1, take=2))
    assert twins.diff(twins[:1]).removed == pairs(1, take=2)


def test_the_command_line_lists_and_compares_versions():
    for case in (case_of(1, 2, 3), EDITED):
        ts.Store().save(ts.TestSuite("all", [case]))
    assert [(one["kind"], one["version"]) for one in truthset_json("versions", "all")] == [
        ("suite", 1),
        ("suite", 2),
    ]
    for name in ("sums", "all"):
        assert (
            "1 to 2: 1 added, 1 removed, 1 relabelled, 1 changed"
            in truthset("diff", name, 1).stdout
        )
    (relabelled,) = truthset_json("diff", "sums", 1, 2)["relabelled"]
    assert (relabelled["old_ground_truth"], relabelled["ground_truth"]) == (
        {"value": 4},
        {"value": 0},
    )
    done = truthset("diff", "sums", 1, 9)
    assert (done.returncode, "no version 9" in done.stderr) == (2, True)


def test_a_suite_made_from_predicates_scores_like_the_same_slices():
    case, predictions = highway()
    predicates = {"fog": "weather = 'fog'", "dim": "ground_truth.visibility < 2 AND lane > 0"}
    suite = ts.stratify(case, predicates, name="release")
    assert [one.name for one in suite] == ["highway", "fog", "dim"]
    whole = ts.evaluate(predictions, case, DetectionEvaluator())
    ts.evaluate(predictions, suite, DetectionEvaluator(), store=ts.Store())
    for name, predicate in predicates.items():
        part = ts.Store().evaluation("detector").cases[name]
        assert (part.metrics, part.score, list(part)) == (
            whole.where(predicate).metrics,
            whole.where(predicate).score,
            list(whole.where(predicate)),
        )
    with pytest.warns(ts.TruthsetWarning, match="'snow' is empty"):
        ts.stratify(case, {"snow": "weather = 'snow'"})
    with pytest.raises(ts.TruthsetError, match="no field"):
        ts.stratify(case, {"typo": "wether = 'fog'"})


def test_a_custom_evaluators_plots_are_stored_for_each_case():
    class Plotting(CountError):
        def plots(self, results):
            return [ts.plot.BarPlot("size", "x", "y", ["samples"], [len(results)])]

    case, predictions = highway(6)
    ts.evaluate(
        predictions, ts.stratify(case, {"fog": "weather = 'fog'"}), Plotting(), store=ts.Store()
    )
    query = "SELECT test_case, series[1].y[1] FROM plots ORDER BY 1"
    stored = ts.Store().evaluation("detector")
    assert (
        ts.Store().sql(query).fetchall()
        == stored.sql(query).fetchall()
        == [("fog", 2), ("highway", 6), (None, 6)]
    )
    assert stored.plots[0].values == [6]

import re
import shutil
import warnings
from dataclasses import dataclass

import numpy as np
import pytest

import quiz
import truthset as ts
from support import ROOT, highway
from tracked import Marks, OtherMarks, Reply, command, command_json, exam, sit
from truthset import workflow
from truthset.evaluators import ClassificationEvaluator, DetectionEvaluator
from truthset.formats import ClassificationGroundTruth as Truth
from truthset.formats import ClassificationInference as Guess
from truthset.measures import Computed, Mean, Quantile
from truthset_schemas.errors import InputError, NotFoundError, UsageError


@pytest.fixture
def store():
    return ts.Store()


@pytest.fixture(scope="module")
def school(tmp_path_factory):
    """Even questions are on sums, and odd ones on logic. Every solution is 0."""
    store = ts.Store(tmp_path_factory.mktemp("school"))
    sit(store, "adder", (0, 0, 0, 0), step=1, tags={"lr": 0.1})
    sit(store, "adder", (0, 9, 0, 0), step=3, tags={"lr": 0.1, "note": "it's"})
    sit(store, "thinker", (1, 0, 1, 0), step=1, version="a", tags={"lr": 0.2})
    sit(store, "thinker", (1, 1, 1, 1), version="b")
    sit(store, "guesser", (2, 2, 0, 0), step=2)
    return store


def rows(relation, columns="model, value"):
    return relation.project(columns).fetchall()


def test_each_versions_latest_is_ranked_best_first_and_ties_share_a_rank(school):
    board = school.leaderboard()
    assert (board.columns[0], board.columns[-1]) == ("model", "value")
    assert rows(board, "rank, model, model_version, step, samples, metric, value") == [
        (1, "adder", None, 3, 4, "right", 0.75),
        (2, "guesser", None, 2, 4, "right", 0.5),
        (2, "thinker", "a", 1, 4, "right", 0.5),
        (4, "thinker", "b", None, 4, "right", 0.0),
    ]
    assert rows(board, "tags, differs, low")[0] == ({"lr": "0.1", "note": "it's"}, None, None)
    assert board.to_arrow_table()["value"].to_pylist() == [0.75, 0.5, 0.5, 0]


def test_the_metrics_declared_direction_orders_the_rows(school):
    assert rows(school.leaderboard("gap"), "value") == [(0.5,), (1,), (1,), (2.25,)]
    assert rows(school.leaderboard("gap", lower_is_better=False))[0] == ("adder", 2.25)
    assert rows(school.leaderboard("metrics.gap"))[0] == ("thinker", 0.5)


def test_the_best_or_all_evaluations_can_be_picked_and_filtered(school):
    assert rows(school.leaderboard(pick="best", models="adder"), "step, value") == [(1, 1)]
    assert rows(school.leaderboard(pick="all", tags={"lr": "0.1"}), "step") == [(1,), (3,)]
    assert rows(school.leaderboard(models=["thinker@b", "adder"])) == [
        ("adder", 0.75),
        ("thinker", 0),
    ]


def test_slices_are_ranked_on_their_own(school):
    models = ["adder", "thinker@a"]
    logic = school.leaderboard(where="topic = 'logic'", models=models)
    assert rows(logic, "model, samples, value") == [("thinker", 2, 1), ("adder", 2, 0.5)]
    assert rows(school.leaderboard(by="topic", models=models), "slice, rank, model, value") == [
        ("logic", 1, "thinker", 1),
        ("logic", 2, "adder", 0.5),
        ("sums", 1, "adder", 1),
        ("sums", 2, "thinker", 0),
    ]


def test_a_trend_has_each_step_in_order(school):
    assert rows(school.leaderboard(trend=True), "model, step, rank, value") == [
        ("adder", 1, 1, 1),
        ("adder", 3, 2, 0.75),
        ("guesser", 2, 3, 0.5),
        ("thinker", 1, 3, 0.5),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "rigt"}, "no metric 'rigt'. It has 'right', 'gap'"),
        ({"tests": "dusk"}, "the tests 'dusk'. They have 'day'"),
        ({"task": "sound"}, "the task 'sound'. They have 'Marks'"),
        ({"models": "nobody"}, "no model 'nobody' to rank"),
        ({"tags": {"lr": 1}}, "has the tags"),
        ({"models": "thinker@b", "trend": True}, "a trend needs steps"),
        ({"where": "topik = 1"}, 'no field "topik"'),
        ({"where": "id < 0", "models": "adder"}, "no sample .* satisfies id < 0"),
        ({"pick": "first"}, "pick cannot be 'first'"),
        ({"metric": 3}, "metric cannot be 3"),
        ({"evaluator": OtherMarks()}, "scored by 'OtherMarks', only by 'Marks'"),
    ],
)
def test_what_cannot_be_ranked_is_refused(school, options, message):
    with pytest.raises(ts.TruthsetError, match=message):
        school.leaderboard(**options)


def variant(**members):
    """`Marks` as it is after an edit."""
    return type("Marks", (Marks,), members)()


def fail_on_the_first(sample):
    return Reply(0 // sample.id)


@pytest.mark.parametrize(
    ("options", "cause", "differs"),
    [
        ({"evaluator": Marks(1)}, "setting tolerance", "tolerance = 1"),
        ({"tests": exam(solutions=(0, 0, 0, 1))}, "ground truth", "version 2 of the ground truth"),
        ({"tests": exam(first=1)}, "ground truth", "version 2 of the ground truth"),
        ({"tests": ts.TestCase("day", exam(), labels=["a"])}, "classes", "with the classes 'a'"),
        ({"evaluator": variant(version=2)}, "evaluator version", "evaluator version 2"),
        (
            {"evaluator": variant(measures={"right": Quantile("right", 1, lower_is_better=False)})},
            "definition of the metric",
            "right from Quantile(metric='right', q=1.0)",
        ),
    ],
)
def test_evaluations_that_were_scored_otherwise_are_ranked_apart(store, options, cause, differs):
    sit(store, "a", (0, 0, 1, 1))
    sit(store, "b", (0, 0, 0, 1))
    sit(store, "odd", **options)
    with pytest.warns(ts.TruthsetWarning, match=f"on 'day' differ in their {cause}, so"):
        board = store.leaderboard()
    assert rows(board, "board, rank, model") == [(1, 1, "odd"), (2, 1, "b"), (2, 2, "a")]
    assert rows(board, "differs")[0] == (differs,)
    assert rows(store.leaderboard(like="a"), "model, differs") == [("b", None), ("a", None)]
    assert rows(store.leaderboard(like="a", models=["odd", "b"])) == [("b", 0.75)]


def test_a_model_that_failed_on_some_samples_is_ranked_apart(store):
    sit(store, "whole", (0, 0, 0, 1))
    for name in ("x", "y"):
        model = ts.Model(name, fail_on_the_first)
        with pytest.warns(ts.TruthsetWarning, match="failed"):
            ts.evaluate(model, exam(), Marks(), store=store, on_failure="record")
    with pytest.warns(ts.TruthsetWarning, match="differ in their failed samples"):
        assert rows(store.leaderboard(), "board, model, samples, differs") == [
            (1, "x", 3, "without the failed samples '0'"),
            (1, "y", 3, "without the failed samples '0'"),
            (2, "whole", 4, "no failed samples"),
        ]


def test_order_metadata_and_unrelated_measures_do_not_split_a_board(store):
    sit(store, "a", (0, 0, 0, 1), exam(site="north"))
    sit(store, "b", (0, 1, 1, 1), ts.TestCase("day", list(exam(site="north"))[::-1]))
    sit(store, "c", (0, 0, 1, 1), exam(site="south"), variant(measures={"more": Mean("gap")}))
    assert rows(store.leaderboard(), "board, model") == [(1, "a"), (1, "c"), (1, "b")]
    with pytest.warns(ts.TruthsetWarning, match="ground truth"):  # Metadata decides a slice.
        assert rows(store.leaderboard(by="site"), "board, model") == [(1, "c"), (2, "a"), (2, "b")]


def test_a_suite_is_followed_by_its_cases_and_a_case_is_ranked_wherever_it_was_scored(store):
    night = exam("night", (0, 0), first=10)
    suite = ts.TestSuite("all", [exam(), night])
    sit(store, "a", (0, 0, 0, 0, 1, 1), suite)
    sit(store, "b", (1, 1, 1, 0, 0, 1), suite)
    sit(store, "alone", (0, 0), night)
    sit(store, "other task", (0, 0), night, OtherMarks())
    assert rows(store.leaderboard(tests="all"), "test_case, model, samples, value") == [
        (None, "a", 6, 4 / 6),
        (None, "b", 6, 2 / 6),
        ("day", "a", 4, 1),
        ("day", "b", 4, 0.25),
        ("night", "b", 2, 0.5),
        ("night", "a", 2, 0),
    ]
    assert rows(store.leaderboard(tests="night"), "board, differs, tests, model") == [
        (1, "task other", "night", "other task"),
        (2, "task Marks", "night", "alone"),
        (2, "task Marks", "all", "b"),
        (2, "task Marks", "all", "a"),
    ]
    assert re.search(
        r"whole suite +day +night\n.*\na .* 0.6667 #1 +1.0000 #1 +0.0000 #2\n",
        command("leaderboard", "--tests", "all"),
    )


@pytest.mark.full
def test_values_and_intervals_equal_each_evaluations_own(store):
    case, predictions = highway(24)
    random, evaluations = np.random.default_rng(0), {}
    for name in "abc":
        kept = [type(one)([b for b in one.objects if random.random() < 0.7]) for one in predictions]
        found = ts.Predictions(name, kept)
        evaluations[name] = ts.evaluate(found, case, DetectionEvaluator(), store=store)
    for options, value_of in [
        ({}, lambda one: one.score),
        ({"metric": "map_75"}, lambda one: one.metrics["map_75"]),
        ({"metric": "recall", "label": "bus"}, lambda one: one.labels["bus"]["recall"]),
        ({"where": "lane < 2"}, lambda one: one.where("lane < 2").score),
    ]:
        expected = sorted((-value_of(one), name) for name, one in evaluations.items())
        assert rows(store.leaderboard(**options), "-value, model") == expected
    options = {"draws": 30, "seed": 3, "confidence": 0.8}
    board = store.leaderboard("recall", intervals=True, **options)
    for name, *numbers in rows(board, "model, low, value, high"):
        estimate = ts.analysis.interval(evaluations[name], "recall", **options)
        assert numbers == [estimate.low, estimate.value, estimate.high]
        assert estimate.low < estimate.high


class Worst(Marks):
    score_metric = "worst"
    measures = {"worst": Computed(lower_is_better=True), "right": None, "gap": None}

    def aggregate(self, results):
        gaps = [result.metrics["gap"] for result in results]
        return {"worst": max(gaps) if max(gaps) < 9 else None}


@pytest.mark.full
def test_a_custom_aggregate_is_needed_only_for_slices_and_undefined_values_come_last(store):
    for name, replies in (("lost", (9, 0, 0, 0)), ("a", (3, 0, 0, 0)), ("b", (1, 2, 0, 0))):
        sit(store, name, replies, evaluator=Worst())
    assert rows(store.leaderboard(), "model, rank, value") == [
        ("b", 1, 2),
        ("a", 2, 3),
        ("lost", None, None),
    ]
    with pytest.raises(UsageError, match="evaluator=Worst"):
        store.leaderboard(where="id > 0")
    assert rows(store.leaderboard(where="id > 0", evaluator=Worst()))[-1] == ("b", 2)

    class Edited(Worst):
        task = "Worst"

        def aggregate(self, results):
            return {"worst": sum(result.metrics["gap"] for result in results)}

    Edited.__name__ = Edited.__qualname__ = "Worst"
    sit(store, "later", (1, 1, 1, 1), evaluator=Edited())
    with pytest.warns(ts.TruthsetWarning, match="differ in their definition of the metric"):
        assert rows(store.leaderboard(task="Worst"), "board")[-1] == (2,)
    with pytest.warns(ts.TruthsetWarning, match="Worst has changed"):
        assert rows(store.leaderboard(evaluator=Edited()), "board, model, value") == [
            (1, "a", 3),
            (1, "b", 3),
            (1, "later", 4),
            (1, "lost", 9),
        ]


def test_a_damaged_table_gives_no_number(store, monkeypatch):
    monkeypatch.setattr("truthset._core.store.writing._MAX_MANIFEST_METRICS", 0)
    runs = [sit(store, name) for name in "abc"]
    file = store.path / "evaluations" / runs[2].id / "metrics.parquet"
    file.write_bytes(file.read_bytes()[::-1])
    with pytest.warns(
        ts.TruthsetWarning, match=f"{runs[2].id} on 'day' cannot be ranked: .*damaged"
    ):
        assert rows(store.leaderboard("gap")) == [("a", 0), ("b", 0), ("c", None)]


def test_a_class_that_the_latest_model_never_predicts_is_ranked(store):
    case = ts.TestCase("pets", [(ts.Text(name), Truth("cat")) for name in "ab"])
    for name, labels in (("wild", ["cat", "it's"]), ("tame", ["cat", "cat"])):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            guesses = ts.Predictions(name, map(Guess, labels))
            ts.evaluate(guesses, case, ClassificationEvaluator(), store=store)
    assert rows(store.leaderboard("precision", label="it's")) == [("wild", 0), ("tame", None)]


@pytest.mark.full
def test_evaluations_that_lack_the_metric_or_the_field_are_named(store):
    sit(store, "old")
    sit(store, "other task", evaluator=OtherMarks())
    new = variant(measures={"top": Quantile("gap", 1, lower_is_better=True)})
    sit(store, "new", (0, 0, 0, 5), exam(site="north"), new)
    with pytest.warns(ts.TruthsetWarning, match="cannot be ranked: 'old' has no metric") as caught:
        assert rows(store.leaderboard("top")) == [("new", 5)]
    assert len(caught) == 1
    with pytest.warns(ts.TruthsetWarning, match='cannot be ranked: .* no field "site"'):
        assert rows(store.leaderboard(by="site", task="Marks")) == [("new", 0.75)]


@dataclass(frozen=True)
class Off(workflow.MetricsTestSample):
    by: int


@dataclass(frozen=True)
class Totals(workflow.MetricsTestCase):
    error: float


def tally(samples, solutions, replies, cases):
    offs = [Off(abs(r.value - s.value)) for s, r in zip(solutions, replies, strict=True)]
    parts = cases.iter(samples, solutions, replies, offs)
    return workflow.EvaluationResults(
        list(zip(samples, offs, strict=True)),
        [(case, Totals(sum(off.by for off in own))) for case, *_, own in parts],
    )


tally.measures = {"error": Computed(lower_is_better=True)}


def test_a_workflows_cases_and_slices_are_ranked(store):
    cases = [
        quiz.TestCase("quiz", test_samples=quiz.pairs(1, 2, 3)),
        quiz.TestCase("even", test_samples=quiz.pairs(4, 6)),
    ]
    suite = quiz.TestSuite("quiz", test_cases=cases)
    workflow.test(quiz.Model("solver", infer=quiz.Solver()), suite, tally)
    workflow.test(quiz.Model("zero", infer=lambda question: quiz.Reply(0)), suite, tally)
    assert rows(store.leaderboard("error", pick="all"), "test_case, model, value") == [
        ("quiz", "solver", 2),
        ("quiz", "zero", 12),
        ("even", "solver", 0),
        ("even", "zero", 20),
    ]
    sliced = store.leaderboard("error", tests="even", where="number > 4", evaluator=tally)
    assert rows(sliced) == [("solver", 0), ("zero", 12)]


@pytest.mark.full
def test_the_first_releases_evaluations_are_ranked_by_their_scores(tmp_path):
    store = ts.Store(shutil.copytree(ROOT / "tests/released/format-1/store", tmp_path / "old"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        whole = store.leaderboard().filter("test_case IS NULL OR test_case = tests")
    scores = {one.id: one.score for one in store.evaluations() if one.score is not None}
    assert dict(rows(whole, "evaluation_id, value")) == scores


def test_an_empty_store_has_no_leaderboard(store):
    with pytest.raises(NotFoundError, match="no evaluation to rank"):
        store.leaderboard()


def test_the_command_prints_ranks_slices_and_trends(school):
    def printed(*arguments):
        return command("leaderboard", *arguments, "--store", school.path)

    assert re.match(
        r"gap on day \(lower is better\)\n.*\n.*\n +1 +thinker@a +1 +\w+ +4 +0.5000\n(.*\n){3}"
        r"Each is the model's latest evaluation. --pick all adds the other 1.\n",
        printed("gap"),
    )
    assert re.search(r"logic +sums\n.*\nadder .* 0.5000 #2 +1.0000 #1\n", printed("--by", "topic"))
    assert re.search(
        r"step +adder +guesser +thinker\n.*\n +1 +1.0000 \* +0.5000\n +2 +0.5000\n +3 +0.7500\n",
        printed("--trend"),
    )
    (row,) = command_json("leaderboard", "--tag", "lr=0.2", "--store", school.path)
    assert (row["model"], row["tags"], row["value"]) == ("thinker", {"lr": 0.2}, 0.5)
    with pytest.raises(InputError, match="one metric"):
        printed("gap", "--metric", "right")


def test_the_command_says_what_sets_a_board_apart(store):
    sit(store, "strict")
    sit(store, "loose", evaluator=Marks(1))
    with pytest.warns(ts.TruthsetWarning, match=r"\(--like\)"):
        printed = command("leaderboard")
    assert re.search(r"(?s)Board 1, on day: tolerance = 1\n.*loose.*Board 2.*strict", printed)


class Private(Marks):
    def __init__(self, tolerance):
        self._tolerance, self.seen = tolerance, []

    def evaluate_sample(self, sample, ground_truth, inference):
        self.seen.append(sample.id)
        return ts.SampleResult(metrics={"right": inference.number <= self._tolerance, "gap": 0})


class Ruled(Marks):
    def __init__(self, rule):
        self.rule, self.tolerance = rule, 0


def within(limit):
    return lambda gap: gap <= limit


@pytest.mark.parametrize(
    "make", [Private, lambda n: Ruled(within(n)), lambda n: Ruled(re.compile(f"a{n}"))]
)
def test_settings_that_are_not_recorded_still_split_a_board(store, make):
    reused = make(0)
    for model, evaluator in ("a", reused), ("b", reused), ("c", make(0)), ("d", make(5)):
        sit(store, model, evaluator=evaluator)
    with pytest.warns(ts.TruthsetWarning, match="unrecorded settings"):
        found = rows(store.leaderboard(), "model, board")
    assert found == [("d", 1), ("a", 2), ("b", 2), ("c", 2)]


def test_a_declared_configuration_is_all_that_is_compared(store):
    for model, key in ("a", 1), ("b", 2):
        evaluator = Private(key)
        evaluator.configuration = {}
        sit(store, model, evaluator=evaluator)
    assert rows(store.leaderboard(), "model, board") == [("a", 1), ("b", 1)]


def test_each_of_a_dict_of_evaluators_has_its_row(store):
    sit(store, "m", evaluator={"raw": Marks(), "nms": Marks()})
    assert sorted(rows(store.leaderboard(), "evaluator_name")) == [("nms",), ("raw",)]
    assert "m/raw" in command("leaderboard")


def test_a_slice_on_joined_metadata_ranks_only_the_same_samples(store):
    sit(store, "bare")
    for model, sites in ("odd", "yxxx"), ("old", "xxyy"), ("new", "xxyy"):
        table = [{"id": n, "site": site} for n, site in enumerate(sites)]
        store.add(sit(None, model).with_metadata(table))
    with pytest.warns(ts.TruthsetWarning) as caught:
        found = rows(store.leaderboard(where="site = 'x'"), "model, samples")
    assert found == [("new", 2), ("old", 2)]
    for model, cause in ("bare", "no field"), ("odd", "other samples"):
        notes = (str(one.message) for one in caught)
        assert any(store.evaluation(model).id in note and cause in note for note in notes)

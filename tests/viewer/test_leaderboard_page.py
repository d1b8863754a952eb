"""The front page's limits and guards, the names of runs, and a user's evaluator in the viewer."""

import contextlib
import html
import itertools
import random
import re
from dataclasses import dataclass

import pytest

import speech
import truthset as ts
from support import Blank, Detections, highway
from truthset import workflow
from truthset._viewer import leaderboard, naming
from truthset._viewer.routes import evaluation, front
from truthset._viewer.selection import Selection
from truthset._viewer.state import ViewerState
from truthset.evaluators import DetectionEvaluator

ERRORS = (0.3, 0.1, 0.25, 0.05, 0.2)


def state_of(store, **options):
    return contextlib.closing(ViewerState(store, **options))


def page_of(state, reference=None, **query):
    if reference is None:
        return front.index(state, leaderboard.BoardQuery.from_query(query))
    return evaluation.evaluation(state, reference, Selection.from_query(query))


def text_of(state, reference=None, **query):
    text = re.sub("<[^>]*>", " ", page_of(state, reference, **query))
    return " ".join(html.unescape(text).split())


def ranked(state, **query):
    return re.findall(r'class="model"><a [^>]*>(.*?)<', page_of(state, **query))


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    store = ts.Store(tmp_path_factory.mktemp("calls"))
    for error in ERRORS:
        speech.scored(speech.WordErrors(), str(error), store, error=error)
    with state_of(store, seconds=3) as state:
        yield state


def test_only_the_best_runs_are_sliced_until_all_are_asked_for(calls, monkeypatch):
    monkeypatch.setattr(leaderboard, "_MAX_SLICED", 2)
    assert ranked(calls, where="id >= 0") == ["0.05", "0.1"]
    assert "3 are left out" in text_of(calls, where="id >= 0")
    assert ranked(calls, where="id >= 0", rows="all") == list(map(str, sorted(ERRORS)))


def test_the_list_reaches_every_evaluation_by_pages(calls, monkeypatch):
    monkeypatch.setattr(front, "_RUNS_PER_PAGE", 2)
    pages = [page_of(calls, list=number) for number in "123"]
    names = [re.findall(r'<th scope="row"><a [^>]*>(.*?)<', page) for page in pages]
    assert names == [["0.2", "0.05"], ["0.25", "0.1"], ["0.3"]]


def test_a_filter_on_results_says_that_the_runs_have_other_samples(calls):
    assert re.search(r"\d+ to \d+ samples where", text_of(calls, where="metrics.edits > 3"))


@pytest.mark.parametrize("parameter", ["where", "by"])
def test_the_front_pages_sql_reads_no_file(calls, tmp_path, parameter):
    (tmp_path / "notes.csv").write_text("a\n1\n")
    sql = f"(SELECT count(*) FROM read_csv('{tmp_path / 'notes.csv'}')) > 0"
    assert "reads only the store's views" in text_of(calls, **{parameter: sql})


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"by": "id"}, "id has 120 values"),
        ({"by": "nothing"}, "no field"),
        ({"where": "false"}, "no sample of the evaluations"),
        ({"find": "absent"}, "No evaluation matches"),
        ({"tests": "absent"}, "No evaluation matches"),
        ({"view": "trend"}, "A trend needs steps"),
        ({"metric": "map", "pick": "?", "page": "-1"}, "no metric 'map'"),
        ({"by": "(SELECT sum(hash(range)) FROM range(1e13::BIGINT))"}, "time limit"),
    ],
)
def test_a_query_that_cannot_be_answered_says_why(calls, query, message):
    assert message in text_of(calls, **query)


def test_runs_with_no_metrics_or_a_damaged_table_stay_in_the_list(tmp_path):
    store, (case, found) = ts.Store(tmp_path), highway(5)
    ts.evaluate(found, case, Blank(), store=store)
    state = ViewerState(store)
    assert "no metric to rank by" in text_of(state)
    damaged = speech.scored(speech.WordErrors(), "damaged", store)
    (path,) = tmp_path.glob(f"evaluations/{damaged.id}/metrics.parquet")
    path.write_bytes(path.read_bytes()[::-1])
    speech.scored(speech.Entities(), "intact", store)
    assert ranked(state) == ["intact"]
    assert f"evaluation {damaged.id} on 'calls' cannot be ranked" in text_of(state)
    assert page_of(state).count('<th scope="row"><a href="/evaluations/') == 3


def test_the_runs_of_a_sweep_are_separate_curves_once_every_run_is_picked(tmp_path):
    store = ts.Store(tmp_path)
    for step, rate in itertools.product((1, 2), (0.1, 0.2)):
        case, heard = speech.calls(9, error=rate / step)
        tracking = {"step": step, "tags": {"lr": rate, "git": step}}
        ts.evaluate(
            ts.Predictions("asr", heard), case, speech.WordErrors(), store=store, **tracking
        )
    state = ViewerState(store)
    assert "latest run at that step. Add the other 2" in text_of(state, view="trend")
    curves = re.findall(r'"name":"(.*?)".*?"x":(\[.*?])', page_of(state, view="trend", pick="all"))
    assert curves == [("asr (lr=0.1)", "[1.0,2.0]"), ("asr (lr=0.2)", "[1.0,2.0]")]


def test_close_values_get_the_digits_that_tell_them_apart(tmp_path):
    case = ts.TestCase("long", [(speech.Utterance(0, ""), speech.Transcript(100_000, []))])
    for edits in (12_341, 12_344):
        found = ts.Predictions(str(edits), [speech.Heard(edits, None, [])])
        ts.evaluate(found, case, speech.WordErrors(), store=ts.Store(tmp_path))
    assert re.search(
        "1 12341 0.12341 .* 2 12344 0.12344 ", text_of(ViewerState(ts.Store(tmp_path)))
    )


def test_a_case_named_as_its_suite_is_linked_as_a_case(tmp_path):
    case, _ = highway(6)
    suite = ts.TestSuite("highway", [case, ts.TestCase("more", list(highway(9)[0])[6:])])
    model = ts.Model("blind", lambda sample: Detections([]))
    ts.evaluate(model, suite, DetectionEvaluator(), store=ts.Store(tmp_path))
    cases = re.findall(r"\?case=(\w+)", page_of(ViewerState(ts.Store(tmp_path))))
    assert cases == ["highway", "more"]


def test_runs_are_named_by_the_first_thing_that_tells_them_apart():
    case, found = highway(3)

    def run(version=None, thresholds=None, **tracking):
        predictions = ts.Predictions("yolo", list(found), version=version)
        return ts.evaluate(predictions, case, DetectionEvaluator(thresholds=thresholds), **tracking)

    assert naming.run_names(run("1", step=1), run("2", step=2)) == ["yolo@1", "yolo@2"]
    assert naming.run_names(run(step=1, tags={"a": 1}), run(step=2)) == [
        "yolo (step 1)",
        "yolo (step 2)",
    ]
    assert naming.run_names(run(), run(tags={"lr": 0.1})) == ["yolo", "yolo (lr=0.1)"]
    assert naming.run_names(run(), run(thresholds=[0.5]))[1] == "yolo (thresholds 0.5)"
    pick = random.Random(0).choice
    options = ([None, "1"], [None, [0.5]], [None, 1], [{}, {"a": 1}, {"b": 1}])
    choices = [list(map(pick, options)) for _ in range(40)]
    runs = [run(*first, step=step, tags=tags) for *first, step, tags in choices]
    assert len(set(naming.run_names(*runs))) == len(runs)


@dataclass(frozen=True)
class Cut(workflow.EvaluatorConfiguration):
    lengths: tuple[int, int]

    def display_name(self):
        return f"cut {self.lengths}"


@dataclass(frozen=True)
class Scale(workflow.EvaluatorConfiguration):
    function: type

    def display_name(self):
        return "scaled"


@dataclass(frozen=True)
class Share(workflow.MetricsTestSample):
    share: float


@dataclass(frozen=True)
class Total(workflow.MetricsTestCase):
    samples: int
    total: float


class Lengths(workflow.Evaluator):
    """A sample's share depends on its case, so one that is in two cases has two rows."""

    def display_name(self):
        return "sum of lengths"

    def compute_test_sample_metrics(self, test_case, inferences, configuration=None):
        return [(sample, Share(1 / len(inferences))) for sample, *_ in inferences]

    def compute_test_case_metrics(self, test_case, inferences, metrics, configuration=None):
        limit = getattr(configuration, "lengths", (0, 9))[1]
        return Total(len(metrics), sum(min(len(one.text), limit) for one, *_ in inferences) + 0.5)


@pytest.fixture
def lengths():
    types = workflow.Text, workflow.GroundTruth, workflow.Inference
    _, case, suite, model = workflow.define_workflow("lengths", *types)
    pairs = [(workflow.Text("a" * count), workflow.GroundTruth()) for count in (1, 2, 5)]
    tests = suite("texts", test_cases=case.init_many([("all", pairs), ("long", pairs[1:])]))
    for name in ("old", "new"):
        evaluator = Lengths([Cut((0, 3)), Scale(float)])
        workflow.test(model(name, lambda _: workflow.Inference()), tests, evaluator)
    return ts.Store()


def test_a_workflows_configuration_is_rebuilt_or_else_the_page_says_why(lengths):
    cut, scaled = (lengths.evaluation(f"new/{name}").id for name in ("cut (0, 3)", "scaled"))
    assert lengths.evaluation(cut, evaluator=Lengths()).where("text > 'aa'").metrics["total"] == 3.5
    with state_of(lengths, evaluator=Lengths()) as state:
        assert "total 3.500" in text_of(state, cut, where="text > 'aa'")
        assert "all 3 8.500" in text_of(state, scaled)
        page = text_of(state, scaled, where="text > 'aa'")
        assert "Pass an instance that has it, as in Lengths([...])" in page
        assert "Run again with --evaluator" not in page


def test_a_workflow_with_only_case_metrics_is_ranked_and_compared(lengths):
    old, new = (lengths.evaluation(f"{name}/cut (0, 3)").id for name in ("old", "new"))
    with state_of(lengths) as state:
        assert "total on texts in place of a score, higher is assumed" in text_of(state)
        page = text_of(state, new, baseline=old)
        assert "total all 6.500 6.500 0.000" in page
        assert "total long 5.500 5.500 0.000" in page

"""Models and judges that are async, slow, or unreliable."""

import asyncio
import functools
import json
import signal
import threading
import urllib.request
from collections import Counter
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import truthset as ts
from support import ROOT, highway, python, truthset, truthset_json
from truthset._core.running import calls
from truthset.analysis import Gate, check, compare
from truthset.evaluators import DetectionEvaluator
from truthset.matching import match
from truthset.measures import Mean


@dataclass(frozen=True)
class Question(ts.TestSample):
    id: int


@dataclass(frozen=True)
class Reply(ts.Inference):
    number: int


CASE = ts.TestCase("quiz", [(Question(number), ts.GroundTruth()) for number in range(100)])
REPLIES = ts.Predictions("chat", [Reply(number) for number in range(100)])


class Api:
    """Counts calls, and times out on some."""

    def __init__(self):
        self.calls, self.down = Counter(), set()

    def __call__(self, number):
        self.calls[number] += 1
        if number in self.down:
            raise TimeoutError("no answer")
        return number % 2 == 0


class Judge(ts.Evaluator):
    version = "1"
    score_metric = "good"
    measures = {"good": Mean("good", lower_is_better=False)}

    def __init__(self, api):
        self.api = api

    async def evaluate_sample(self, sample, ground_truth, inference):
        await asyncio.sleep(0)
        return ts.SampleResult(metrics={"good": self.api(inference.number), "why": "because"})


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(calls, "FIRST_PAUSE", 0.001)


class Meeting:
    """Lets nobody go on until so many are there at once, and notes the most that ever were."""

    def __init__(self, size):
        self.barrier, self.inside, self.most = threading.Barrier(size, timeout=30), set(), 0

    def attend(self, name):
        self.inside.add(name)
        self.barrier.wait()
        self.most = max(self.most, len(self.inside))
        self.inside.remove(name)


def test_plain_calls_to_a_real_server_overlap_as_far_as_asked():
    meeting = Meeting(10)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            meeting.attend(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.path[1:].encode())

        def log_message(self, *arguments):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def ask(question):
            with opener.open(f"http://127.0.0.1:{server.server_port}/{question.id}") as answer:
                return Reply(json.load(answer))

        evaluation = ts.evaluate(ts.Model("api", ask), CASE, Judge(Api()), concurrency=10)
        server.shutdown()
    assert [one.inference for one in evaluation] == list(REPLIES)
    assert meeting.most == 10


@pytest.mark.parametrize("batch_size", [None, 4])
def test_async_calls_overlap_also_inside_a_running_loop(batch_size):
    inside, most, limit = Counter(), Counter(), asyncio.Semaphore(3)

    async def visit(who):
        inside[who] += 1
        most[who] = max(most[who], inside[who])
        async with limit:  # It stays bound to the first loop that it waits in.
            await asyncio.sleep(0.005)
        inside[who] -= 1

    async def ask(given):
        await visit("model")
        return [Reply(one.id) for one in given] if batch_size else Reply(given.id)

    class Slow(Judge):
        async def evaluate_sample(self, *row):
            await visit("judge")
            return await super().evaluate_sample(*row)

    async def cell():
        model = ts.Model("api", lambda given: ask(given), batch_size=batch_size)
        return ts.evaluate(model, CASE, Slow(Api()), concurrency=8)

    for _ in range(2):
        assert [one.metrics["good"] for one in asyncio.run(cell())] == [True, False] * 50
    assert 3 < most["model"] <= 8
    assert 3 < most["judge"] <= 8


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_call_is_tried_again_so_often(concurrency):
    tries, api = Counter(), Api()

    def ask(question):
        tries[question.id] += 1
        if tries[question.id] < 3:
            raise ConnectionError
        return Reply(question.id)

    options = {"concurrency": concurrency, "retries": 2}
    assert ts.evaluate(ts.Model("api", ask), CASE[:9], Judge(api), **options).score == 5 / 9
    assert (set(tries.values()), set(api.calls.values())) == ({3}, {1})
    api.down = {7}
    with pytest.raises(ts.TruthsetError, match=r"sample 7.*TimeoutError") as raised:
        ts.evaluate(REPLIES, CASE, Judge(api), **options)
    assert (api.calls[7], type(raised.value.__cause__)) == (4, TimeoutError)


def test_pauses_double_up_to_a_limit(monkeypatch):
    pauses = []
    monkeypatch.setattr(calls, "FIRST_PAUSE", 4)
    monkeypatch.setattr(calls._ABANDONED.get(), "wait", pauses.append)
    with pytest.raises(ZeroDivisionError):
        calls.CallPolicy(retries=5).call(lambda: 1 / 0)
    for pause, most in zip(pauses, [4, 8, 16, 30, 30], strict=True):
        assert most / 2 <= pause <= most


@pytest.mark.parametrize("options", [{}, {"concurrency": 8}, {"workers": 2}])
@pytest.mark.parametrize("model", [REPLIES, ts.Model("chat", lambda one: Reply(one.id))])
def test_one_timeout_costs_one_verdict(model, options):
    api, store = Api(), ts.Store()
    api.down = {95}
    with pytest.raises(ts.TruthsetError, match=r"sample 95.*store has its 99 other results"):
        ts.evaluate(model, CASE, Judge(api), store=store, **options)
    assert store.evaluations() == []
    api = Api()
    resumed = ts.evaluate(model, CASE, Judge(api), store=store)
    assert api.calls == {95: 1}
    assert list(resumed) == list(ts.evaluate(model, CASE, Judge(Api())))


def test_saved_results_serve_only_the_same_judge_on_the_same_inference():
    def judged(evaluator, model=REPLIES, **options):
        before = evaluator.api.calls.total()
        ts.evaluate(model, CASE, evaluator, store=ts.Store(), **options)
        return evaluator.api.calls.total() - before

    def judge(**members):
        return type("Judge", (Judge,), members)(Api())

    def stricter(self, sample, ground_truth, inference):
        return ts.SampleResult(metrics={"good": self.api(inference.number) and False})

    def hidden(limit):
        def __init__(self, api, limit=limit):
            self.api, self._most = api, limit

        return judge(__init__=__init__)

    assert [judged(judge()), judged(judge()), judged(judge(), reset=True)] == [100, 0, 100]
    assert judged(judge(), ts.Predictions("next", [*REPLIES[:97], *REPLIES[:3]])) == 3
    changes = {"version": 2}, {"evaluate_sample": stricter}
    assert [judged(judge(**one)) for one in changes] == [100] * 2

    def within(self, sample, ground_truth, inference):
        return ts.SampleResult(metrics={"good": self.api(inference.number) <= self.tolerance})

    assert [judged(judge(evaluate_sample=within, tolerance=one)) for one in (0, 1, 1)] == [
        100,
        100,
        0,
    ]
    assert [judged(hidden(limit)) for limit in (1, 2, 2)] == [100, 100, 0]
    assert [judged(judge(version=None)) for _ in range(2)] == [100, 100]
    assert judged(judge(aggregate=lambda self, results: {})) == 0


def test_judges_that_differ_only_in_a_function_keep_their_own_verdicts():
    def ask(number, model):
        return model == "big"

    judges = {model: Judge(functools.partial(ask, model=model)) for model in ("small", "big")}
    for _ in range(2):
        found = ts.evaluate(REPLIES, CASE, judges, store=ts.Store())
        assert [one.score for one in found.values()] == [0, 1]
    assert ts.Store().evaluation("chat/small").id == found["small"].id
    with pytest.warns(ts.TruthsetWarning, match="this is the latest, chat/big"):
        assert ts.Store().evaluation("chat").score == 1


def test_a_judge_resumes_though_it_counts_its_cost_and_its_timeout_was_raised():
    class Careful(Judge):
        timeout = 1.0

        def __init__(self, api, key):
            self.api, self._key, self.cost, self.calls = api, key, 0.0, 0

        def evaluate_sample(self, sample, ground_truth, inference):
            self.cost, self.calls = self.cost + 0.01, self.calls + 1
            if sample.id == 95 and self.timeout < 5:
                raise TimeoutError
            return ts.SampleResult(metrics={"good": True})

    judge = Careful(Api(), "secret")
    with pytest.raises(ts.TruthsetError, match="the same call resumes"):
        ts.evaluate(REPLIES, CASE, judge, store=ts.Store())
    Careful.timeout = 10.0
    for _ in range(2):
        ts.evaluate(REPLIES, CASE, judge, store=ts.Store())
    assert judge.calls == 101


def test_scattered_failures_that_come_back_first_are_no_reason_to_give_up():
    async def ask(question):
        if question.id % 5 == 0:
            raise ConnectionError
        await asyncio.sleep(0.05)
        return Reply(question.id)

    with pytest.raises(ts.TruthsetError, match="has its 80 other inferences"):
        ts.evaluate(ts.Model("api", ask), CASE, Judge(Api()), store=ts.Store(), concurrency=32)


def test_saved_results_keep_their_matches():
    class Own(DetectionEvaluator):
        version = 1

        def evaluate_sample(self, sample, ground_truth, inference):
            seen.append(sample)
            return super().evaluate_sample(sample, ground_truth, inference)

    class Plain(ts.Evaluator):
        version = 1

        def evaluate_sample(self, sample, ground_truth, inference):
            return ts.SampleResult(
                [*match(inference.objects, ground_truth.objects), ts.Match("a", 2)]
            )

    seen = []
    for evaluator in Own(), Plain():
        first, second = (ts.evaluate(*highway()[::-1], evaluator, store=ts.Store()) for _ in "12")
        assert (list(second), second.metrics) == (list(first), first.metrics)
    assert len(seen) == len(first)


KILLED = """
import os, sys, time
sys.path[:0] = sys.argv[1:3]
import truthset as ts
from test_behind_an_api import *

class Deadly(set):
    def __contains__(self, number):
        if number == 95:
            time.sleep(1.5)
            os.kill(os.getpid(), 9)

api = Api()
api.down = Deadly()
ts.evaluate(REPLIES, CASE, Judge(api), store=ts.Store())
"""


def test_verdicts_outlive_a_killed_process():
    done = python("-c", KILLED, ROOT / "tests", ROOT / "tests" / "own_evaluators")
    assert done.returncode == -signal.SIGKILL, done.stderr
    api = Api()
    assert ts.evaluate(REPLIES, CASE, Judge(api), store=ts.Store()).score == 0.5
    assert sorted(api.calls) == [95, 96, 97, 98, 99]


@pytest.mark.full
@pytest.mark.parametrize("options", [{}, {"concurrency": 4}, {"workers": 2}])
def test_a_recorded_failure_is_counted_and_shown_everywhere(options, tmp_path):
    def ask(question):
        asked.append(question.id)
        if question.id in refused:
            raise ConnectionError("refused")
        return Reply(question.id)

    api, asked, refused, store = Api(), [], set(range(41, 61)), ts.Store()
    api.down, model = {1}, ts.Model("chat", ask)
    suite = ts.stratify(CASE, {"first": "id < 10"})
    with pytest.warns(ts.TruthsetWarning, match="21 of 100 samples failed, and are in no metric"):
        made = ts.evaluate(model, suite, Judge(api), store=store, on_failure="record", **options)
    for evaluation in made, store.evaluation("chat"):
        assert (len(evaluation), evaluation.score) == (79, 40 / 79)
        first = evaluation.cases["first"]
        (failure,) = first.failures
        assert (len(first), first.score, first.where("true").score) == (9, 5 / 9, 5 / 9)
        assert (failure.sample, failure.stage) == (Question(1), "evaluator")
        assert "TimeoutError: no answer" in failure.error
    query = "SELECT stage, count(*), min(sample.id) FROM failures GROUP BY ALL ORDER BY ALL"
    for source in made, store:
        assert source.sql(query).fetchall() == [("evaluator", 1, 1), ("model", 20, 41)]
    assert truthset_json("list")[0]["failed"] == 21
    assert "79 samples; 21 more failed" in truthset("show", "chat").stdout
    assert len(truthset_json("show", "chat")["failures"]) == 21
    assert [one.name for one in check(made, Gate(min=0)).failures] == ["no failed samples"]
    assert truthset("check", "chat", "--min", "0", "--max-failures", "21").returncode == 0
    with pytest.raises(ts.TruthsetError, match="21 failed samples"):
        ts.merge([made])

    for state in api.down, refused, asked:
        state.clear()
    mended = ts.evaluate(model, suite, Judge(api), store=store)
    assert (sorted(asked), mended.failures) == (list(range(41, 61)), [])
    with pytest.warns(ts.TruthsetWarning) as caught:
        compare(mended, made, draws=20)
    assert any("21 samples of the candidate failed" in str(one.message) for one in caught)


def test_a_built_in_evaluator_scores_what_the_model_did_answer():
    case, found = highway()
    answers = dict(zip((sample for sample, _ in case[3:]), found[3:], strict=True))
    model = ts.Model("detector", answers.__getitem__)
    with pytest.warns(ts.TruthsetWarning, match="3 of 40"):
        ts.evaluate(model, case, DetectionEvaluator(), on_failure="record", store=ts.Store())
    stored = ts.Store().evaluation("detector").where("true")
    assert stored.metrics == ts.evaluate(model, case[3:], DetectionEvaluator()).metrics
    assert [one.sample for one in stored] == list(answers)


def test_recording_gives_up_on_a_service_that_never_answers():
    api = Api()
    api.down = set(range(100))
    with pytest.raises(ts.TruthsetError, match="not tried on 90 samples"):
        ts.evaluate(REPLIES, CASE, Judge(api), on_failure="record")
    with pytest.raises(ts.TruthsetError, match="not tried on 90 samples"):
        ts.evaluate(ts.Model("api", lambda one: api(one.id)), CASE, Judge(api), on_failure="record")


@pytest.mark.parametrize(
    "options",
    [{"concurrency": 0}, {"retries": -1}, {"on_failure": "skip"}, {"concurrency": 2, "workers": 2}],
)
def test_wrong_options_are_refused(options):
    with pytest.raises(ts.TruthsetError, match=next(iter(options))):
        ts.evaluate(REPLIES, CASE, Judge(Api()), **options)

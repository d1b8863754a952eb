"""Any test case, served blind, on both harnesses."""

import json
import os
from dataclasses import dataclass

import numpy as np
import pytest
import urllib3
from blind_support import refused, server
from PIL import Image

import truthset as ts
from support import ROOT, Detections, Frame, WorstCountError, highway, python
from truthset.annotation import SegmentationMask
from truthset.evaluators import DetectionEvaluator, NoveltyEvaluator, SegmentationEvaluator
from truthset.formats import (
    NoveltyGroundTruth,
    NoveltyInference,
    NoveltySample,
    SegmentationInference,
    read_segmentation,
)
from truthset.harness import BlindCase, LocalHarness, ParHarness, RoundError, ServerError

CASE, FOUND = highway()
BY_LOCATOR = {sample.locator: one for (sample, _), one in zip(CASE, FOUND, strict=True)}
MODEL = ts.Model("detector", lambda frame: BY_LOCATOR[frame.locator])


class Talkative(ts.Evaluator):
    def evaluate_sample(self, sample, ground_truth, inference):
        raise ValueError(f"the truth is {ground_truth}")


def renamed(name):
    return ts.TestCase(name, CASE, labels=CASE.labels)


IN_ROUNDS = BlindCase(
    renamed("rounds"), WorstCountError(), Detections, hide=["weather", "lane"], round_size=16
)
FAULTY = BlindCase(renamed("faulty"), Talkative(), Detections)


@pytest.fixture(scope="module", params=["local", "rest"])
def harness(request, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    store = ts.Store(root / "store")
    store.save(CASE)
    if request.param == "local":
        cases = [BlindCase(store.test_case("highway"), DetectionEvaluator(), Detections)]
        made = LocalHarness(result_dir=store, cases=[*cases, IN_ROUNDS, FAULTY])
        made.store = store
        yield made
        return
    flags = ["--case=highway", "--evaluator=detection", "--inference=support:Detections"]
    flags += [f"--case={__file__}:{name}" for name in ("IN_ROUNDS", "FAULTY")]
    with server(
        store.path, *flags, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    ) as running:
        made = ParHarness(running.url, root)
        made.store, made.url = store, running.url
        yield made


def test_a_model_gets_the_score_of_an_open_evaluation(harness):
    expected = ts.evaluate(FOUND, CASE, DetectionEvaluator())
    assert 0 < harness.evaluate_model(MODEL, "highway") == expected.score
    stored = harness.store.evaluation("detector")
    assert stored.by("weather")["fog"].metrics == expected.by("weather")["fog"].metrics


def test_it_is_given_samples_and_a_score_and_nothing_else(harness):
    session = harness.session_request(["rounds"], "BLIND", "", "stepwise")
    metadata = harness.get_test_metadata(session, "rounds")
    assert metadata.pop("inference_schema") == Detections.json_schema()
    assert metadata == {"protocol": "BLIND", "round_size": 16}
    for number in range(3):
        samples = harness.samples_request("rounds", number, session)
        assert not any(hasattr(one, "weather") or "lane" in one.metadata for one in samples)
        assert all(isinstance(one, ts.Image) and "tags" in one.metadata for one in samples)
        for _ in range(2):
            harness.post_inferences(list(map(MODEL.infer, samples)), "rounds", number, session)
    with pytest.raises(RoundError):
        harness.samples_request("rounds", 3, session)
    for request in (
        lambda: harness.get_feedback_request([], "score", "rounds", 0, session),
        lambda: harness.evaluate_round_wise("rounds", 0, session),
    ):
        with refused("WrongProtocol"):
            request()
    harness.complete_test(session, "rounds")
    expected = ts.evaluate(FOUND, CASE, WorstCountError())
    assert harness.evaluate("rounds", 0, session) == {"score": expected.score}
    assert harness.store.evaluation("stepwise").metrics == expected.metrics


def test_inferences_of_another_type_or_number_or_content_are_refused(harness):
    @dataclass(frozen=True)
    class Guess(ts.Inference):
        objects: str

    session = harness.session_request(["highway"], "BLIND", "", "careless")
    samples = harness.samples_request("highway", None, session)
    assert samples == [sample for sample, _ in CASE]
    assert type(samples[0]) is Frame
    with refused("MalformedResults", "list of 40 inferences, .* not 39"):
        harness.post_inferences(FOUND[1:], "highway", None, session)
    with refused("MalformedResults", "row 3: Detections.objects"):
        harness.post_inferences([*FOUND[:2], Guess("cars"), *FOUND[3:]], "highway", None, session)
    harness.post_inferences(FOUND, "highway", None, session)
    with refused("ResultsRepost"):
        harness.post_inferences(FOUND[::-1], "highway", None, session)


def test_an_evaluators_error_reaches_only_the_operator(harness):
    with pytest.raises(ts.TruthsetError) as caught:
        harness.evaluate_model(MODEL, "faulty")
    is_remote = isinstance(harness, ParHarness)
    assert isinstance(caught.value, ServerError) == is_remote
    assert ("the truth is" in str(caught.value)) != is_remote


def test_a_sample_that_repeats_its_truth_is_served_without_it():
    case = ts.TestCase("stream", [(NoveltySample("a", 0, True), NoveltyGroundTruth(True))])
    harness = LocalHarness(cases=[BlindCase(case, NoveltyEvaluator(), NoveltyInference)])
    session = harness.session_request(["stream"], "BLIND", "", "agent")
    assert harness.samples_request("stream", 0, session) == [NoveltySample("a", 0, None)]
    with pytest.raises(ts.TruthsetError, match="'wether' cannot be hidden"):
        BlindCase(CASE, DetectionEvaluator(), Detections, hide=["wether"])


def test_neither_side_needs_the_samples_class_and_masks_travel_with_their_inferences(tmp_path):
    store, names = ts.Store(tmp_path / "store"), {0: "sky", 1: "road"}
    for side, pixels in {"truth": [[0, 1], [1, 1]], "mine": [[0, 0], [1, 1]]}.items():
        (tmp_path / side).mkdir()
        Image.fromarray(np.uint8(pixels)).save(tmp_path / side / "a.png")
    truth = read_segmentation(tmp_path / "truth", name="roads", classes=names)
    pairs = [(Frame("a.jpg", "fog", {"lane": 1}), one) for _, one in truth]
    case = store.save(ts.TestCase("roads", pairs, labels=names))
    mine, stolen = (
        SegmentationInference(SegmentationMask(names, str(tmp_path / side / "a.png")))
        for side in ("mine", "truth")
    )
    with server(store.path, "--case=roads", "--evaluator=segmentation") as running:
        harness = ParHarness(running.url, tmp_path)
        session = harness.session_request(["roads"], "BLIND", "", "by name")
        assert harness.samples_request("roads", 0, session) == [pairs[0][0]]
        url = f"{running.url}/session/inferences?session_id={session}&test_id=roads"
        reply = urllib3.request("POST", url, body=json.dumps({"inferences": [stolen.to_dict()]}))
        assert "it takes the file itself" in reply.json()["message"]

        score = harness.evaluate_model(ts.Model("mine", lambda _: mine), "roads")
        script = (
            f"from truthset.harness import *; h = ParHarness({running.url!r}, '.'); "
            f"print(h.samples_request('roads', 0, {session!r})[0].weather)"
        )
        assert python("-c", script).stdout == "fog\n"
    assert (
        1
        > score
        == ts.evaluate(ts.Predictions("mine", [mine]), case, SegmentationEvaluator()).score
    )

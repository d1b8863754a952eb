"""A user's affinity or distance, objects nested in lists, and several evaluators at once."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import pytest

import truthset as ts
from support import CountError, highway, truthset_json
from truthset import analysis
from truthset.annotation import LabeledBoundingBox as Box
from truthset.annotation import ScoredLabeledBoundingBox as ScoredBox
from truthset.evaluators import DetectionEvaluator
from truthset.matching import iou, match, vectorized
from truthset.measures import F1


@dataclass(frozen=True)
class Cuboid(ts.DataObject):
    centre: tuple[float, float]
    label: str
    parked: bool = False


@dataclass(frozen=True)
class Found(Cuboid):
    score: float = 1


@dataclass(frozen=True)
class Truth(ts.GroundTruth):
    cuboids: list[Cuboid]


@dataclass(frozen=True)
class Guess(ts.Inference):
    cuboids: list[Found]


def apart(source, target):
    return math.dist(source.centre, target.centre)


@vectorized
def all_apart(sources, targets):
    found, true = (np.array([one.centre for one in side]) for side in (sources, targets))
    return np.linalg.norm(found[:, None] - true, axis=2)


def street(seed=0, count=30):
    random, pairs, guesses = np.random.default_rng(seed), [], []
    for number in range(count):
        true = [
            Cuboid(random.integers(0, 40, 2), random.choice(["car", "bus"]))
            for _ in range(random.integers(0, 5))
        ]
        found = [
            Found(
                one.centre + random.integers(-4, 5, 2) * random.integers(0, 3),
                one.label if random.random() < 0.8 else "car",
                score=random.random(),
            )
            for one in true
            for _ in range(random.integers(0, 3))
        ]
        pairs.append((ts.Text(str(number)), Truth(true)))
        guesses.append(Guess(found))
    return ts.Predictions("lidar", guesses), ts.TestCase("street", pairs)


def plain_average_precision(predictions, case, label, most):
    """COCO's rule and its 101 points, written out."""
    ranked, objects = [], 0
    for guess, (_, truth) in zip(predictions, case, strict=True):
        free = [one for one in truth.cuboids if one.label == label]
        objects += len(free)
        for one in sorted(guess.cuboids, key=lambda one: -one.score):
            if one.label == label:
                best = min(reversed(free), key=functools.partial(apart, one), default=None)
                ranked.append((-one.score, best is not None and apart(one, best) <= most))
                if ranked[-1][1]:
                    free.remove(best)
    hits = np.cumsum([hit for _, hit in sorted(ranked)])
    precision = hits / np.arange(1, len(hits) + 1)
    levels = np.linspace(0, 1, 101)
    return np.mean([precision[hits / objects >= level].max(initial=0) for level in levels])


@pytest.mark.parametrize("seed", range(4))
def test_average_precision_by_distance(seed):
    thresholds = [0, 2, 5]
    pairwise, at_once, negated = (
        ts.evaluate(*street(seed), DetectionEvaluator(**options))
        for options in (
            {"distance": apart, "thresholds": thresholds},
            {"distance": functools.partial(all_apart), "thresholds": thresholds},
            {"affinity": lambda a, b: -apart(a, b), "thresholds": [-one for one in thresholds]},
        )
    )
    for label in "car", "bus":
        expected = [plain_average_precision(*street(seed), label, one) for one in thresholds]
        found = [pairwise.labels[label][f"map_within_{one}"] for one in thresholds]
        assert found == pytest.approx(expected, abs=1e-12)
    assert at_once.metrics == pairwise.metrics
    assert (negated.score, negated.metrics["map_at_-2"]) == (
        pairwise.score,
        pairwise.metrics["map_within_2"],
    )
    assert analysis.error_types(negated) == analysis.error_types(pairwise)
    assert pairwise.plots[0].title == "Precision and recall at distance 5"
    for evaluation in pairwise, negated:
        pairs = [one for result in evaluation for one in result.matches if one.status == "matched"]
        assert min(one.score for one in pairs) > 0
    for one in (one for result in pairwise for one in result.matches):
        is_pair = one.status == "matched"
        assert one.metrics == ({"distance": apart(one.source, one.target)} if is_pair else {})


def test_a_users_iou_gives_all_that_the_built_in_one_does_from_a_store():
    case, found = highway(60)
    expected = ts.evaluate(found, case, DetectionEvaluator(area_ranges={}))
    ts.evaluate(found, case, DetectionEvaluator(affinity=lambda a, b: iou(a, b)), store=ts.Store())
    made = ts.Store().evaluation("detector")
    for view in (
        lambda one: one,
        lambda one: one.where("weather = 'fog'"),
        lambda one: analysis.where_objects(
            analysis.where_objects(one, "width > 40"), "area < 9000"
        ),
    ):
        own, built_in = view(made), view(expected)
        assert own.metrics.items() >= built_in.metrics.items()
        assert own.labels["car"].items() >= built_in.labels["car"].items()
        for explain in analysis.error_types, analysis.label_errors, analysis.fit_thresholds:
            assert explain(own) == explain(built_in)
        assert analysis.confusion_matrix(own).cells == analysis.confusion_matrix(built_in).cells


def test_a_new_process_needs_neither_the_function_nor_the_classes():
    (found, case), store = street(), ts.Store()
    evaluator = DetectionEvaluator(distance=apart, thresholds=[1, 3])
    whole = ts.evaluate(found, case, evaluator, store=store)
    shown = truthset_json("show", "lidar", "--where", "len(text) = 2")
    assert shown["metrics"] == whole.where("len(text) = 2").metrics
    counts = truthset_json("sql", "SELECT type, count FROM error_gains")
    types = analysis.error_types(whole).values()
    assert counts == [{"type": one.name, "count": one.count} for one in types]
    assert all(one.count for one in types)
    ids = [
        ts.evaluate(ts.Predictions("m", found[at::2]), case[at::2], evaluator, store=store).id
        for at in range(2)
    ]
    merged = store.evaluation(truthset_json("merge", *ids)["evaluation_id"])
    assert merged.metrics == whole.metrics
    assert analysis.error_types(merged) == analysis.error_types(whole)


def test_an_object_slice_by_coordinates_applies_to_predictions_too():
    truth = Truth([Cuboid((5, 0), "car", parked=True), Cuboid((50, 0), "car")])
    guess = Guess([Found((x, 0), "car", score=score) for x, score in ((90, 0.9), (5, 0.8))])
    evaluation = ts.evaluate(
        ts.Predictions("m", [guess]),
        ts.TestCase("c", [(ts.Text(""), truth)]),
        DetectionEvaluator(distance=apart, thresholds=1),
    )
    assert analysis.where_objects(evaluation, "centre[1] < 30").metrics["precision"] == 1
    assert analysis.where_objects(evaluation, "parked").metrics["precision"] == 0.5


def test_a_subclass_that_scores_each_sample_keeps_what_explains_errors():
    class Each(DetectionEvaluator):
        def evaluate_sample(self, sample, ground_truth, inference):
            return super().evaluate_sample(sample, ground_truth, inference)

    each, batch = (
        ts.evaluate(*street(), cls(distance=apart, thresholds=[2]))
        for cls in (Each, DetectionEvaluator)
    )
    assert (each.metrics, analysis.error_types(each)) == (
        batch.metrics,
        analysis.error_types(batch),
    )


def test_a_comparison_notices_another_function_of_the_same_name():
    def scaled(factor):
        evaluator = DetectionEvaluator(distance=lambda a, b: factor * apart(a, b), thresholds=[2])
        return ts.evaluate(*street(), evaluator)

    assert not analysis.compare(scaled(1), scaled(1), draws=20).warnings
    with pytest.warns(ts.TruthsetWarning, match="function that matches objects was edited"):
        analysis.compare(scaled(1), scaled(2), draws=20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distance": apart}, "thresholds cannot be None: it takes different distances"),
        ({"distance": apart, "affinity": apart}, "affinity or distance, but not both"),
        ({"affinity": apart, "geometry": "mask"}, "affinity or geometry, but not both"),
        ({"affinity": "iou"}, "affinity cannot be 'iou'"),
        ({"affinity": lambda a, b: math.nan}, "affinity failed on sample .* is nan"),
        ({"affinity": lambda a, b: None}, "is None, not a finite number"),
        ({"affinity": lambda a, b: a.size}, "affinity failed on sample .*AttributeError"),
        ({"distance": lambda a, b: -1, "thresholds": 1}, "is -1.0, not a number from 0 up"),
        ({"affinity": vectorized(lambda a, b: [1])}, r"of the shape \(\d, \d\).* the shape \(1,\)"),
        ({"affinity": apart, "area_ranges": {"big": (9, 99)}}, "has no `area` and no box"),
    ],
)
def test_what_is_wrong_with_a_function_is_named(options, message):
    with pytest.raises(ts.TruthsetError, match=message):
        ts.evaluate(*street(), DetectionEvaluator(**options))


@pytest.mark.parametrize("method", ["greedy", "optimal", "pascal"])
@pytest.mark.parametrize("most", [0, 3])
def test_a_right_pair_outscores_a_wrong_label_and_a_false_alarm(method, most):
    true = [Cuboid((0, 0), "car"), Cuboid((10, 0), "bus"), Cuboid((20, 0), "car")]
    found = [Found((x, 0), "car") for x in (0, 10, 20 + most, 99)]
    for options in (
        {"distance": apart, "threshold": most},
        {"distance": all_apart, "threshold": most},
        {"affinity": lambda a, b: -apart(a, b), "threshold": -most},
    ):
        exact, wrong, edge, alarm = match(found, true, method=method, by_label=False, **options)
        assert (edge.status, alarm.status) == ("matched", "false_positive")
        assert exact.score >= edge.score > wrong.score == alarm.score == 0
    assert match(found, true, distance=apart, threshold=most)[2].metrics == {"distance": most}


def test_the_optimal_pairs_by_distance_have_the_greatest_total_affinity():
    found = match(
        [0, 0.6], [0.6, 1.2], distance=lambda a, b: abs(a - b), threshold=1, method="optimal"
    )
    assert [one.target for one in found] == [0.6, 1.2]


@dataclass(frozen=True)
class Shot(ts.DataObject):
    boxes: list[Box]


@dataclass(frozen=True)
class Video(ts.GroundTruth):
    frames: list[Shot]
    cameras: dict[str, list[Box]]


@dataclass(frozen=True)
class Tracked(ts.Inference):
    frames: list[list[ScoredBox]]


class EachFrame(ts.Evaluator):
    measures = {"f1": F1()}

    def evaluate_sample(self, sample, ground_truth, inference):
        true = [*(frame.boxes for frame in ground_truth.frames), *ground_truth.cameras.values()]
        pairs = zip(inference.frames, true, strict=True)
        return ts.SampleResult([one for pair in pairs for one in match(*pair)])


def test_matches_say_where_objects_nested_in_lists_are():
    still, side = Box((0, 0), (9, 9), "car"), Box((0, 0), (9, 9), "bus")
    truth = Video([Shot([still])] * 3, {'left.["1"]': [side]})
    case = ts.TestCase("video", [(ts.Text(""), truth)])
    seen = [[ScoredBox((0, 0), (9, 9), label, 0.9)] for label in ("car", "car", "car", "bus")]
    made = [
        ts.evaluate(ts.Predictions(name, [Tracked(frames)]), case, EachFrame(), store=ts.Store())
        for name, frames in (("blind", [[]] * 4), ("sharp", seen))
    ]
    blind, sharp = map(ts.Store().evaluation, ["blind", "sharp"])
    fields = [*(f"frames[{at}].boxes" for at in range(3)), r'cameras["left.[\"1\"]"]']
    places = sharp.sql("SELECT source_field, source_index, target_field, target_index FROM matches")
    assert places.fetchall() == [(f"frames[{at}]", 0, name, 0) for at, name in enumerate(fields)]
    assert sharp[0].matches == made[1][0].matches
    assert [one.field for one in analysis.compare(blind, sharp).fixed_objects] == sorted(fields)
    assert analysis.operating_point(sharp, 0.5).metrics["true_positives"] == 4


def test_targets_that_are_in_no_field_are_each_listed_when_fixed():
    class Words(ts.Evaluator):
        def evaluate_sample(self, sample, ground_truth, inference):
            count = len(inference.cuboids)
            found = [
                ts.Match(1.5 if at < count else None, one) for at, one in enumerate([1.5, 1.5, 2.5])
            ]
            return ts.SampleResult(found, count)

    case = ts.TestCase("c", [(ts.Text(""), ts.GroundTruth())])
    none, one, every = (
        ts.evaluate(ts.Predictions("m", [Guess([Found((0, 0), "a")] * count)]), case, Words())
        for count in (0, 1, 3)
    )
    assert [len(analysis.compare(old, every).fixed_objects) for old in (none, one)] == [3, 2]


def test_a_dict_of_evaluators_shares_one_inference_pass():
    (case, found), asked = highway(), []
    answers = dict(zip((sample for sample, _ in case), found, strict=True))
    model = ts.Model("detector", lambda sample: asked.append(sample) or answers[sample])
    evaluators = {"boxes": DetectionEvaluator(), "counts": CountError()}
    results = ts.evaluate(model, case, evaluators, store=ts.Store())
    assert len(asked) == len(case)
    assert {name: one.metrics for name, one in results.items()} == {
        name: ts.evaluate(found, case, one).metrics for name, one in evaluators.items()
    }
    listed = {one["configuration"]: one["evaluation_id"] for one in truthset_json("list")}
    assert listed == {name: one.id for name, one in results.items()}
    for wrong, message in (({}, "or a dict of them"), ({"a": CountError}, r"evaluator\['a'\]")):
        with pytest.raises(ts.TruthsetError, match=message):
            ts.evaluate(model, case, wrong)

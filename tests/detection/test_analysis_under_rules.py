"""Whatever is asked of an evaluation follows the rules that it was scored by."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from benchmark_reference import FREQUENCIES, NAMES, own_types, random_images, random_lvis

import truthset as ts
from support import score_coco
from truthset import analysis
from truthset.analysis._bootstrap import Bootstrap
from truthset.analysis._statistics import make_statistic
from truthset.evaluators import DetectionEvaluator
from truthset.matching import iou
from truthset.testing import check_evaluator
from truthset_evaluators.detection import draw_kernels, kernels
from truthset_evaluators.resampling import MetricKey

pytestmark = pytest.mark.filterwarnings(
    "ignore:the cap of", "ignore:.*met the threshold exactly", "ignore:.*exact duplicate"
)

RANGES = {"tiny": (0, 20), "rest": (20, 99)}
SETTINGS = {
    "lvis": {"rules": "lvis"},
    "lvis, capped": {"rules": "lvis", "max_detections": [2, 6], "area_ranges": RANGES},
    "voc07": {"rules": "voc07"},
    "voc12": {"rules": "voc12"},
    "voc12, in full": {"rules": "voc12", "thresholds": [0.3, 0.6], "area_ranges": RANGES},
    "voc12, capped": {"rules": "voc12", "max_detections": [2], "by_label": False},
    "voc07, own geometry": {"rules": "voc07", "affinity": iou},
    "dota": {"rules": "dota"},
}
each_setting = pytest.mark.parametrize("name", SETTINGS)


def images_for(name):
    return random_images(1, rotated=name == "dota")


def evaluate(name, images=None, model="model", **options):
    data = own_types(images or images_for(name), model)
    return ts.evaluate(*data, DetectionEvaluator(**SETTINGS[name]), **options)


def numbers_of(evaluation):
    rows = [(None, evaluation.metrics), *evaluation.labels.items()]
    return {MetricKey(name, label): value for label, row in rows for name, value in row.items()}


def again(evaluation, name, rows):
    drawn = [evaluation[row] for row in rows]
    pairs = [
        (dataclasses.replace(one.sample, id=n), one.ground_truth) for n, one in enumerate(drawn)
    ]
    found = ts.Predictions("again", [one.inference for one in drawn])
    case = ts.TestCase("again", pairs, labels=NAMES)
    return ts.evaluate(found, case, DetectionEvaluator(**SETTINGS[name]))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """An evaluation under each setting, reopened from one store."""
    store = ts.Store(tmp_path_factory.mktemp("store"))
    ids = {name: evaluate(name, store=store).id for name in SETTINGS}
    return store, {name: ts.Store(store.path).evaluation(ids[name]) for name in ids}


@each_setting
def test_a_stored_slice_equals_scoring_its_samples(stored, name):
    evaluation = stored[1][name]
    expected = again(evaluation, name, range(1, len(evaluation), 3))
    part = evaluation.where("site = 1")
    assert numbers_of(part) == pytest.approx(numbers_of(expected), abs=1e-12)
    assert part.plots == expected.plots


@each_setting
def test_a_draw_equals_scoring_the_drawn_samples(stored, name):
    evaluation = stored[1][name]
    wanted, rows = list(numbers_of(evaluation)), np.arange(len(evaluation))
    weights = Bootstrap().weights(rows, 0, 3)
    draws = make_statistic(evaluation, wanted).compute(weights)
    for times, drawn in zip(weights, draws, strict=True):
        expected = numbers_of(again(evaluation, name, np.repeat(rows, times).tolist()))
        found = {
            key: None if np.isnan(value) else value
            for key, value in zip(wanted, drawn, strict=True)
        }
        assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-12)


def test_the_kernels_stay_within_their_arrays_on_the_whole_curve(monkeypatch):
    """As plain Python they check their bounds."""

    def numbers():
        evaluation = evaluate("voc12, in full")
        weights = 9 * np.eye(len(evaluation), dtype=int) + 1
        return evaluation.metrics, make_statistic(evaluation, [MetricKey("map")]).compute(weights)

    compiled = numbers()
    for module, kernel in (kernels, "accumulate"), (draw_kernels, "average_precisions"):
        monkeypatch.setattr(module, kernel, getattr(module, kernel).function)
    np.testing.assert_equal(numbers(), compiled)


def test_sql_gives_the_same_metrics_and_outcomes(stored):
    store, evaluations = stored
    groups = "SELECT evaluation_id, sample_id, sample.site AS slice FROM samples"
    rows = store.sql(f"WITH groups AS ({groups}) FROM metrics_by('groups')").fetchall()
    outcomes = store.sql(
        """SELECT evaluation_id, [count_if(outcome = 'true_positive'),
            count_if(source_outcome = 'false_positive'),
            count_if(target_outcome = 'false_negative')]
        FROM matches GROUP BY ALL"""
    ).fetchall()
    for name, evaluation in evaluations.items():
        expected = {
            (site, key.label, key.name): value
            for site, part in evaluation.by("site").items()
            for key, value in numbers_of(part).items()
        }
        found = {tuple(row[1:4]): row[4] for row in rows if row[0] == evaluation.id}
        assert found == pytest.approx(expected, abs=1e-12), name
        assert dict(outcomes)[evaluation.id] == list(evaluation.metrics.values())[-3:], name


@each_setting
def test_operating_points_and_confusions_agree_with_the_counts(stored, name):
    evaluation = stored[1][name]
    point = analysis.operating_point(evaluation, confidence=0.3).metrics
    evaluator = DetectionEvaluator(**SETTINGS[name], confidence_threshold=0.3)
    expected = ts.evaluate(*own_types(images_for(name)), evaluator).metrics
    assert point == {key: expected[key] for key in point}
    if SETTINGS[name].get("by_label", True):
        cells = analysis.confusion_matrix(evaluation).cells
        correct = sum(count for (true, said), count in cells.items() if true == said)
        assert correct == evaluation.metrics["true_positives"]


@pytest.mark.parametrize("name", ["lvis", "voc07", "voc12", "dota"])
def test_an_error_types_gain_is_in_the_rules_own_average_precision(stored, name):
    """Only the predictions far from every object are background errors."""
    evaluation, images = stored[1][name], images_for(name)
    query = "SELECT sample_id::INT, source_index FROM errors WHERE type = 'background'"
    background = set(evaluation.sql(query).fetchall())
    kept = [
        (true, [one for index, one in enumerate(found) if (at, index) not in background])
        for at, (true, found) in enumerate(images)
    ]
    gain = evaluate(name, kept).metrics["map_50"] - evaluation.metrics["map_50"]
    assert analysis.error_types(evaluation)["background"].gain == pytest.approx(gain)
    assert gain > 0


def test_a_slice_of_objects_keeps_the_rules(stored):
    lvis, voc = stored[1]["lvis"], stored[1]["voc12, in full"]
    rare = analysis.where_objects(lvis, "frequency = 'rare'").metrics
    assert rare["map"] == rare["map_rare"] == pytest.approx(lvis.metrics["map_rare"])
    assert analysis.where_objects(voc, "tiny").score == pytest.approx(voc.metrics["map_tiny"])


def test_a_slice_of_objects_is_refused_if_a_property_is_out_of_reach(tmp_path):
    script = f"""
import dataclasses, truthset as ts
from truthset.annotation import LabeledBoundingBox, ScoredLabeledBoundingBox
@dataclasses.dataclass(frozen=True)
class Animal(LabeledBoundingBox):
    frequency = property(lambda self: {FREQUENCIES}[self.label])
@dataclasses.dataclass(frozen=True)
class Herd(ts.GroundTruth):
    animals: list[Animal]
    negative_labels: list[str]
@dataclasses.dataclass(frozen=True)
class Seen(ts.Inference):
    animals: list[ScoredLabeledBoundingBox]
case = ts.TestCase("farm", [(ts.Image("a.jpg"), Herd([Animal((0, 0), (9, 9), "cat")], []))])
found = ts.Predictions("model", [Seen([ScoredLabeledBoundingBox((0, 0), (9, 9), "cat", 1)])])
ts.evaluate(found, case, ts.evaluators.DetectionEvaluator(rules="lvis"), store={str(tmp_path)!r})
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    evaluation = ts.Store(tmp_path).evaluation("model")
    assert evaluation.where("true").metrics["map_frequent"] == pytest.approx(1)
    with pytest.raises(ts.TruthsetError, match=r"Herd no longer declares.*import that class"):
        analysis.where_objects(evaluation, "area > 1")


@pytest.mark.parametrize("name", ["lvis, capped", "voc12", "dota"])
def test_the_evaluator_keeps_its_contract(name):
    """That includes the merging of shards."""
    check_evaluator(DetectionEvaluator(**SETTINGS[name]), *own_types(images_for(name)))


def test_stored_shards_of_an_lvis_file_merge_into_the_whole(tmp_path):
    whole, store = score_coco(tmp_path, *random_lvis(3, "box"), rules="lvis"), ts.Store()
    case = ts.formats.read_coco(tmp_path / "gt.json")
    model = ts.Model("model", {one.sample: one.inference for one in whole}.__getitem__)
    evaluator = DetectionEvaluator(rules="lvis")
    ids = [ts.evaluate(model, case[rank::2], evaluator, store=store).id for rank in range(2)]
    assert numbers_of(ts.merge(map(store.evaluation, ids))) == numbers_of(whole)
    assert any(whole.metrics[f"map_{name}"] for name in ("rare", "common", "frequent"))


def test_comparisons_and_gates_take_the_rules_own_metrics(stored):
    before = stored[1]["lvis"]
    after = evaluate("lvis", [(true, found[:1]) for true, found in images_for("lvis")], "fewer")
    expected = after.metrics["map_rare"] - before.metrics["map_rare"]
    assert analysis.compare(before, after, "map_rare", draws=20).difference == expected < 0
    assert analysis.check(before, analysis.Gate("map_rare", min=before.metrics["map_rare"]))
    assert not analysis.check(after, analysis.Gate("map_rare", min=before.metrics["map_rare"]))


def test_different_rules_are_neither_compared_merged_nor_ranked_together():
    store, same = ts.Store(), {"thresholds": [0.5], "area_ranges": {}, "max_detections": [99]}
    evaluators = {rules: DetectionEvaluator(rules=rules, **same) for rules in ("coco", "voc12")}
    coco, voc = (
        ts.evaluate(*own_types(random_images(1), "model"), evaluator, store=store)
        for evaluator in evaluators.values()
    )
    with pytest.raises(ts.TruthsetError, match="rules is None and 'voc12'"):
        analysis.compare(coco, voc)
    with pytest.raises(ts.TruthsetError, match="differ in their setting rules"):
        ts.merge([coco, voc])
    with pytest.warns(ts.TruthsetWarning, match="differ in their setting rules.*2 boards"):
        store.leaderboard("map").fetchall()
    for evaluation, other in (coco, "voc12"), (voc, "coco"):
        with pytest.raises(ts.TruthsetError, match="rules was"):
            store.evaluation(evaluation.id, evaluator=evaluators[other])

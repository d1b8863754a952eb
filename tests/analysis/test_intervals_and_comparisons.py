from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from trials import TASKS, Amount, Losses, classified, detected, of_task, scored, with_losses

import truthset as ts
from support import (
    Detections,
    Frame,
    Labels,
    highway,
    score_coco,
    small_coco,
    truthset,
    truthset_json,
)
from truthset.analysis import Gate, check, compare, interval, intervals
from truthset.analysis._directions import direction_of, guess_lower_is_better
from truthset.annotation import LabeledBoundingBox, ScoredLabeledBoundingBox
from truthset.evaluators import DetectionEvaluator
from truthset.measures import Computed
from truthset_evaluators.measures import computing

RIGHT = np.arange(200) % 5 > 0


def test_an_interval_is_close_to_scipys_bca():
    losses = np.random.default_rng(7).lognormal(0, 1, 300)
    theirs = stats.bootstrap([losses], np.mean, n_resamples=20_000, random_state=0)
    ours = interval(with_losses(losses), draws=20_000).interval
    assert ours == pytest.approx(
        tuple(theirs.confidence_interval), abs=0.12 * theirs.standard_error
    )


def test_the_seed_alone_decides_the_draws(monkeypatch):
    evaluation = of_task("detection")
    first, together = interval(evaluation), intervals(evaluation, draws=1000)
    assert list(together) == list(evaluation.metrics)
    assert together["map"] == first != interval(evaluation, seed=1)
    monkeypatch.setattr("truthset_native.threads.core_count", lambda: 1)
    assert interval(evaluation) == first
    narrow = interval(evaluation, confidence=0.5)
    assert first.low < narrow.low < narrow.high < first.high


def test_a_class_takes_its_own_form_of_the_metric():
    evaluation = classified(np.arange(200) % 4 > 0)
    assert interval(evaluation, label="cat").value == 0.5
    assert interval(evaluation, "f1_macro", label="dog").value == 0.8
    assert intervals(evaluation, label="cat", draws=20)["support"].value == 100


def test_a_perfect_record_on_few_samples_is_not_certain():
    exact = stats.binomtest(20, 20).proportion_ci()
    assert interval(classified([True] * 20)).interval == pytest.approx(exact)
    assert interval(classified([False] * 20)).interval == pytest.approx((0, 1 - exact.low))


def test_too_little_gives_no_interval():
    evaluation = classified(RIGHT, video=["only"] * 200)
    assert interval(evaluation.where("id < 0")).value is None
    for estimate in interval(evaluation.where("id = 1")), interval(evaluation, group_by="video"):
        assert estimate.value is not None
        assert (estimate.low, estimate.high, estimate.interval) == (None, None, None)


def with_cats(count, right):
    """Among 300 dogs."""
    ids = [*range(0, 2 * count, 2), *range(1, 600, 2)]
    return classified([right] * count + [True] * 300, ids=ids)


@pytest.mark.full
@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_a_class_in_a_few_samples_has_no_interval_and_no_verdict(count):
    before, after = with_cats(count, False), with_cats(count, True)
    found = compare(before, after).labels["cat"]
    assert (found.difference, found.interval, found.verdict) == (1, None, "unclear")

    def passes(mode, new, old):
        return check(new, Gate(label="cat", max_regression=0, mode=mode), baseline=old).passed

    assert not passes("strict", after, before)
    assert passes("lenient", after, before)
    assert not passes("lenient", before, after)


def test_a_slice_of_a_few_samples_has_no_interval_and_no_verdict():
    before, after = with_losses([3, 4, 5, 6, 7, 9]), with_losses([1, 1, 1, 1, 1, 1])
    found = compare(before, after, by="id < 5")
    assert (found.verdict, found.slices["id < 5"][True].verdict) == ("better", "unclear")
    assert interval(before.where("id < 5")).interval is None


def test_a_class_s_perfect_record_is_as_sure_as_its_own_samples_make_it():
    exact = stats.binomtest(8, 8).proportion_ci()
    before, after = with_cats(8, False), with_cats(8, True)
    assert interval(after, label="cat").interval == pytest.approx(exact, abs=0.05)
    assert not check(after, Gate(label="cat", min=0.9, mode="strict"))
    found = compare(before, after).labels["cat"]
    assert found.interval == pytest.approx((2 * exact.low - 1, 1), abs=0.1)


def test_a_metric_that_no_sample_defines_alone_rests_on_them_all():
    evaluation = of_task("binary")
    assert interval(evaluation, "roc_auc", draws=50).interval is not None


def test_map_of_rare_classes_comes_with_a_warning():
    rare, common = (detected(np.random.default_rng(0), [0.8] * 60, count) for count in (24, 4))
    with pytest.warns(ts.TruthsetWarning, match=r"of \d\d classes are in fewer than 10 samples"):
        assert "reads higher" in interval(rare, draws=20).warning
    with pytest.warns(ts.TruthsetWarning, match=r"^map >= 0.1 \(strict\): .* reads higher"):
        assert check(rare, Gate(min=0.1, mode="strict"), draws=20)
    assert interval(rare, "recall", draws=20).warning is interval(common, draws=20).warning is None


def test_samples_with_no_group_are_drawn_one_by_one():
    evaluation = classified(RIGHT, video=[None] * 200)
    assert interval(evaluation, group_by="video") == interval(evaluation)


def test_an_infinite_loss_gives_an_infinite_end():
    estimate = interval(with_losses([1, 2, 3, np.inf] * 2))
    assert (estimate.value, estimate.high) == (np.inf, np.inf)
    assert 1 <= estimate.low <= 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "mAP"}, "no metric 'mAP'. It has 'accuracy'"),
        ({"metric": 3}, "metric cannot be 3"),
        ({"metric": "metrics.nothing"}, "no metric"),
        ({"label": "cow"}, "no class 'cow'. It has 'cat', 'dog'"),
        ({"label": "cat", "metric": "iou"}, "classes of 'model' have no metric 'iou'"),
        ({"draws": 3}, "draws cannot be 3"),
        ({"confidence": 95}, "such as 0.95"),
        ({"seed": -1}, "seed cannot be -1"),
        ({"group_by": "film"}, "no field"),
        ({"group_by": "[id, id + 1]"}, "several values"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ts.TruthsetError, match=message):
        interval(classified(RIGHT), **options)


def test_a_comparison_names_what_was_fixed_and_broken():
    after = RIGHT.copy()
    after[[0, 5, 10]], after[7] = True, False
    found = compare(classified(RIGHT), classified(after, half=np.arange(200) < 6), by="half")
    assert (found.baseline, found.candidate, found.verdict) == (0.8, 0.81, "unclear")
    assert (found.fixed, found.broken) == (["0", "5", "10"], ["7"])
    assert found.broken_objects == [("7", "label", 0, "dog")]
    assert [one.label for one in found.fixed_objects] == ["cat", "dog", "cat"]
    assert (found.labels["cat"].metric, found.labels["dog"].difference) == ("recall", 0)
    part = found.slices["half"][True]
    assert (part.samples, part.difference) == (6, pytest.approx(2 / 6))


def test_detections_fixed_and_broken_include_images_with_no_objects():
    car, bus = (
        LabeledBoundingBox((at, 0), (at + 9, 9), name) for at, name in [(0, "car"), (20, "bus")]
    )
    truths = [Labels([car, bus]), Labels([]), Labels([car])]
    case = ts.TestCase("road", [(Frame(f"{n}.jpg", "sun"), one) for n, one in enumerate(truths)])

    def seeing(*images):
        found = [
            Detections(
                [ScoredLabeledBoundingBox(b.top_left, b.bottom_right, b.label, 0.9) for b in own]
            )
            for own in images
        ]
        return ts.evaluate(ts.Predictions("m", found), case, DetectionEvaluator())

    found = compare(seeing([car], [car], [car]), seeing([bus, car], [], []))
    ids = case.sample_ids
    assert (set(found.fixed), found.broken) == ({ids[0], ids[1]}, [ids[2]])
    assert found.fixed_objects == [(ids[0], "objects", 1, "bus")]
    assert found.broken_objects == [(ids[2], "objects", 0, "car")]


def test_samples_with_no_score_are_judged_by_what_the_metric_is_made_of():
    class MedianLoss(Losses):
        score_metric = "median_loss"
        measures = {"median_loss": Computed(lower_is_better=True)}

        def aggregate(self, results):
            return {"median_loss": float(np.median([one.metrics["loss"] for one in results]))}

    before, after = (
        scored([ts.GroundTruth()] * 3, list(map(Amount, losses)), MedianLoss())
        for losses in ([1.0, 2.0, 3.0], [1.0, 5.0, 0.0])
    )
    found = compare(before, after, draws=20)
    assert (found.fixed, found.broken) == (["2"], ["1"])


def test_three_samples_fixed_are_not_yet_proof():
    assert (
        compare(classified(RIGHT), classified(RIGHT | (np.arange(200) < 15))).verdict == "unclear"
    )


def test_a_lower_loss_is_better_unless_one_says_otherwise():
    losses = np.random.default_rng(1).exponential(1, 50)
    before, after = with_losses(losses), with_losses(losses / 2)
    found = compare(before, after)
    assert (found.verdict, found.lower_is_better, len(found.fixed)) == ("better", True, 50)
    assert found.fixed[0] == str(losses.argmax())
    assert compare(before, after, lower_is_better=False).verdict == "worse"


@pytest.mark.parametrize(
    ("names", "is_lower"),
    [
        ("false_positives calibration_error equal_error_rate fnmr_at_fmr_0.01 PRank misses", True),
        ("segment_deletion_rate false_alarms m_ndp/FN_0.5 MeanLoss metrics.rank RMSE wer", True),
        ("map mar_100 mR@50 true_negatives psds1 recall_at_fpr_0.1 mean_reciprocal_rank", False),
        ("m_acc_failed/top1_TP_0.5 answer_f1 terrain_iou emission score", False),
    ],
)
def test_a_metrics_name_says_which_way_is_better(names, is_lower):
    assert {guess_lower_is_better(name) for name in names.split()} == {is_lower}


@pytest.mark.parametrize("task", [one for one in TASKS if not one.startswith(("custom", "maite"))])
@pytest.mark.filterwarnings("ignore:the cap of")
def test_a_built_in_declares_every_metric_and_its_measures_give_its_numbers(task):
    evaluation = of_task(task)
    of_samples = {f"metrics.{name}" for one in evaluation for name in one.metrics} - {
        "metrics.totals"
    }
    for name in {*evaluation.metrics, *of_samples}.union(*evaluation.labels.values()):
        is_lower, warnings = direction_of(name, None, evaluation)
        assert not warnings
        if task != "novelty":
            assert is_lower == guess_lower_is_better(name), name
    if "own aggregate" not in task:
        found = computing.overall(evaluation.measures, evaluation._results)
        shared = found.keys() & evaluation.metrics.keys()
        assert {name: found[name] for name in shared} == pytest.approx(
            {name: evaluation.metrics[name] for name in shared}, abs=1e-12
        )


def test_a_later_or_a_false_alarm_of_novelty_is_worse():
    evaluation = of_task("novelty")
    lower = {name for name in evaluation.metrics if direction_of(name, None, evaluation)[0]}
    assert lower >= {"m_num/0.5", "m_num_stats/P_indx_0.5", "m_is_cdt_and_is_early/Is Early"}
    assert lower >= {"m_ndp_pre/FP_0.5", "m_acc_failed/top1_FN_0.5", "m_acc/pre_std_top1"}
    assert not lower & {"m_is_cdt_and_is_early/Is CDT", "m_acc/full_top1", "m_ndp/TN_0.5", "nmi"}
    assert not lower & {"m_acc_failed/top1_f1_score_0.5", "m_acc/post_mean_top3"}


def test_different_samples_are_compared_on_what_they_share_in_any_order():
    ids = list(range(249, 49, -1))
    before, after = classified(RIGHT), classified([one % 5 > 0 for one in ids], ids=ids)
    with pytest.warns(ts.TruthsetWarning, match="150 samples.*50 only in the baseline, 50 only"):
        found = compare(before, after)
    assert (found.samples, found.difference, found.interval, found.fixed) == (150, 0, (0, 0), [])
    assert len(found.warnings) == 1


def test_samples_that_gain_metadata_are_still_the_same_samples():
    case, found = highway()
    edited = ts.TestCase("v2", [(replace(one, metadata={"new": 1}), truth) for one, truth in case])
    again = ts.Predictions("again", list(found))
    before, after = (
        ts.evaluate(*one, DetectionEvaluator()) for one in [(found, case), (again, edited)]
    )
    assert not set(case.sample_ids) & set(edited.sample_ids)
    assert compare(before, after, draws=20).samples == len(case)


def test_relabelled_samples_are_left_out_but_renumbered_annotations_are_not(tmp_path):
    truth, results = small_coco()
    before = score_coco(tmp_path, truth, results)
    for one in truth["annotations"]:
        one["id"] += 100
    assert compare(before, score_coco(tmp_path, truth, results)).samples == 2
    truth["annotations"][1]["bbox"][3] = 72
    with pytest.warns(ts.TruthsetWarning, match=r"1 whose ground truth differs \('2'\)"):
        assert compare(before, score_coco(tmp_path, truth, results)).difference == 0


def test_what_cannot_be_compared_is_refused():
    case, found = highway()
    boxes = ts.evaluate(found, case, DetectionEvaluator())
    loose = ts.evaluate(found, case, DetectionEvaluator(thresholds=[0.3]))
    for before, after, message in [
        (boxes, classified(RIGHT), "tasks are 'detection' and 'classification'"),
        (boxes, loose, r"different settings: thresholds is \[0.5.* and \[0.3\]"),
        (classified([1, 1]), classified([1, 1], ids=[2, 3]), "share no sample"),
        ("model", boxes, "baseline cannot be 'model'"),
    ]:
        with pytest.raises(ts.TruthsetError, match=message):
            compare(before, after)


@pytest.mark.full
def test_the_command_prints_the_difference_and_its_parts():
    store, site = ts.Store(), np.arange(200) // 100
    classified(RIGHT, name="old", store=store, site=site)
    classified(RIGHT | (site == 1), name="new", store=store, site=site)
    classified(RIGHT[:50], name="few", store=store)
    with_losses([1, 2], name="other", store=store)
    found = truthset_json("compare", "old", "new", "--by", "site")
    assert (found["metric"], found["baseline"], found["candidate"]) == ("accuracy", 0.8, 0.9)
    assert 0 < found["interval"][0] < found["difference"] < found["interval"][1]
    assert [(one["value"], one["verdict"]) for one in found["slices"]] == [
        (0, "unclear"),
        (1, "better"),
    ]
    assert found["fixed_objects"][0] == {
        "sample_id": "100",
        "field": "label",
        "target_index": 0,
        "label": "cat",
    }
    assert (
        "old is worse than new" in truthset("compare", "new", "old", "--where", "site = 1").stdout
    )
    partly = truthset("compare", "old", "few")
    assert (partly.returncode, partly.stderr.count("warning: ")) == (0, 1)
    refused = truthset("compare", "old", "other")
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)


class WithClasses(Losses):
    measures = {"mean_loss": Computed(lower_is_better=True)}
    score_metric = "mean_loss"

    def aggregate(self, results):
        return {"mean_loss": 0.5}

    def aggregate_labels(self, results):
        return {"cat": {"loss": 0.5}}


@pytest.mark.parametrize(
    "call",
    [
        lambda evaluation: interval(evaluation, label="cat", draws=20),
        lambda evaluation: intervals(evaluation, ["mean_loss"], label="cat", draws=20),
        lambda evaluation: check(evaluation, Gate(label="cat", max=1)),
    ],
)
def test_an_assumed_metric_of_a_class_is_warned_of_at_the_call(call):
    evaluation = scored([ts.GroundTruth()] * 2, [Amount(0.5)] * 2, WithClasses())
    with pytest.warns(ts.TruthsetWarning, match="assumed to be its 'loss'") as caught:
        call(evaluation)
    assert {warning.filename for warning in caught} == {__file__}

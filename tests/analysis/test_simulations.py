"""Seeded trials in which the truth is known. `TRIALS=10 pytest -s` runs ten times as many."""

import functools
import os

import numpy as np
import pytest
from scipy import stats
from trials import Guess, Truth, classified, detected, scored, with_losses

from support import Detections
from truthset.analysis import compare, interval, weak_slices
from truthset.analysis._metrics import subset_of
from truthset.analysis._permutation_test import log_p_values
from truthset.annotation import ClassificationLabel
from truthset.evaluators import ClassificationEvaluator, DetectionEvaluator

pytestmark = pytest.mark.full

TIMES = int(os.environ.get("TRIALS", 1))
QUICK = {"draws": 200, "progress": False}


def assert_rate(hits, least, most):
    """Allowing for the chance in so few trials."""
    low, high = stats.binomtest(int(sum(hits)), len(hits)).proportion_ci(0.98)
    print(f" {np.mean(hits):.3f} of {len(hits)} trials")
    assert high >= least
    assert low <= most


def assert_covers(truth, intervals):
    assert_rate([low <= truth <= high for low, high in intervals], 0.94, 0.985)


def subsets(population, size, trials, unit=1):
    """Test sets drawn from a population, each with the seed for its trial."""
    random = np.random.default_rng(1000 + size)
    for trial in range(trials * TIMES):
        taken = np.sort(random.choice(len(population) // unit, size, replace=False))
        yield subset_of(population, (taken[:, None] * unit + np.arange(unit)).ravel()), trial


@functools.cache
def detector():
    return detected(np.random.default_rng(50), np.full(4000, 0.8))


@pytest.mark.parametrize(("accuracy", "size"), [(0.7, 150), (0.96, 60)])
def test_an_interval_covers_a_known_accuracy(accuracy, size):
    population = classified(np.arange(4000) < 4000 * accuracy)
    found = (interval(one, seed=seed, **QUICK) for one, seed in subsets(population, size, 300))
    assert_covers(accuracy, [one.interval for one in found])


def test_an_interval_covers_the_mean_of_a_skewed_loss():
    population = with_losses(np.random.default_rng(51).exponential(3, 3000))
    found = (interval(one, seed=seed, **QUICK) for one, seed in subsets(population, 40, 300))
    assert_covers(population.score, [one.interval for one in found])


@pytest.mark.parametrize("size", [40, 200])
def test_an_interval_covers_map_although_that_reads_high_on_few_images(size):
    found = [interval(one, seed=seed, **QUICK) for one, seed in subsets(detector(), size, 100)]
    assert np.mean([one.value for one in found]) > detector().score + 0.003
    assert_covers(detector().score, [one.interval for one in found])


@pytest.mark.filterwarnings("ignore:.* classes are in fewer than 10 samples")
def test_an_interval_mostly_covers_map_where_each_class_is_in_a_few_images():
    population = detected(np.random.default_rng(58), np.full(2000, 0.8), classes=40)
    found = [interval(one, seed=seed, **QUICK) for one, seed in subsets(population, 30, 60)]
    assert_rate([one.low <= population.score <= one.high for one in found], 0.88, 0.985)


@functools.cache
def videos():
    random = np.random.default_rng(52)
    right = random.random(6000) < random.beta(2, 1, 600).repeat(10)
    return classified(right, video=np.arange(6000) // 10)


def test_frames_of_one_video_must_be_drawn_together():
    parts = list(subsets(videos(), 25, 100, unit=10))
    grouped = [interval(one, group_by="video", seed=seed, **QUICK) for one, seed in parts]
    assert_covers(videos().score, [one.interval for one in grouped])
    apart = [interval(one, seed=seed, **QUICK) for one, seed in parts]
    assert np.mean([one.low <= videos().score <= one.high for one in apart]) < 0.85


def test_a_paired_interval_covers_the_difference_and_is_narrower_than_either_models():
    random = np.random.default_rng(53)
    luck = random.random(2000)
    before, after = classified(luck < 0.6), classified(luck + random.normal(0, 0.1, 2000) < 0.65)
    found = [
        compare(subset_of(before, one._rows), one, seed=seed, **QUICK).interval
        for one, seed in subsets(after, 100, 80)
    ]
    assert_covers(after.score - before.score, found)
    assert np.mean(np.diff(found)) < 0.7 * 2 * 1.96 * (0.6 * 0.4 / 100) ** 0.5


def noise(trial, unit="id"):
    """Fields that say nothing of the results."""
    hashes = [f"md5_number_lower({unit} || '-{trial}-{number}')" for number in range(5)]
    return [
        f"({hashes[0]} % 2) = 0",
        f"'kind-' || ({hashes[1]} % 5)",
        f"'site-' || ({hashes[2]} % 25)",
        f"({hashes[3]} % 1000) / 1000",
        f"{hashes[4]} % 8",
    ]


NULL_MODELS = {
    "accuracy": lambda random: classified(random.random(600) < 0.8),
    "rare errors": lambda random: classified(random.random(1000) < 0.98),
    "heavy tails": lambda random: with_losses(random.lognormal(0, 1.5, 500)),
    "map": lambda random: detected(random, np.full(300, 0.8), classes=12),
}


@pytest.mark.parametrize("model", NULL_MODELS)
def test_fields_of_pure_noise_rarely_yield_a_finding(model):
    evaluation = NULL_MODELS[model](np.random.default_rng(54))
    found = [
        weak_slices(evaluation, fields=noise(trial), draws=20, seed=trial)
        for trial in range(30 * TIMES)
    ]
    assert_rate(list(map(bool, found)), 0, 0.05)


def test_the_ground_truths_own_fields_yield_nothing_from_an_even_detector():
    """Images differ in their objects and classes, and so in their sway over mAP."""
    found = [weak_slices(one, draws=20, seed=seed) for one, seed in subsets(detector(), 300, 15)]
    assert_rate(list(map(bool, found)), 0, 0.05)


def test_a_weakness_in_crowded_images_is_found_from_the_ground_truth():
    found = detected(np.random.default_rng(55), np.full(600, 0.9), most_found=3)
    assert weak_slices(found, draws=20)[0].where in {
        f"len(ground_truth.objects) {test}" for test in (">= 4", "= 5")
    }


def test_a_weakness_that_needs_both_a_field_and_many_objects_keeps_both():
    random = np.random.default_rng(56)
    even, night = detected(random, np.full(1200, 0.9)), random.random(1200) < 0.3
    crowded = np.array([len(one.ground_truth.objects) >= 4 for one in even])
    found = [
        Detections([] if is_weak and at % 4 else one.inference.objects)
        for at, (one, is_weak) in enumerate(zip(even, night & crowded, strict=True))
    ]
    weak = scored([one.ground_truth for one in even], found, DetectionEvaluator(), night=night)
    first = weak_slices(weak, draws=20)[0]
    assert first.where == "night = true AND len(ground_truth.objects) >= 4"


@pytest.mark.parametrize("metric", ["f1_macro", "precision_macro"])
def test_a_slice_of_one_class_is_weak_only_if_its_samples_are(metric):
    random = np.random.default_rng(57)
    labels = [ClassificationLabel(name) for name in "abc"]
    true, luck = random.integers(0, 3, 900), random.random(900)

    def wheres(chances):
        said = np.where(luck < np.array(chances)[true], true, true == 0)  # Never wrongly `c`.
        sides = [Truth(labels[at]) for at in true], [Guess(labels[at]) for at in said]
        found = weak_slices(scored(*sides, ClassificationEvaluator()), metric, draws=20)
        return [one.where for one in found]

    assert wheres([0.7, 0.7, 0.7]) == []
    assert wheres([0.9, 0.9, 0.5]) == ["ground_truth.label.label = 'c'"]


def test_noise_that_is_the_same_within_a_video_needs_group_by():
    trials = [(one, noise(seed, "video")) for one, seed in subsets(videos(), 60, 15, unit=10)]
    found = [weak_slices(one, fields=fields, group_by="video", draws=20) for one, fields in trials]
    assert_rate(list(map(bool, found)), 0, 0.05)
    fooled = [weak_slices(one, fields=fields, limit=1, draws=20) for one, fields in trials[:6]]
    assert sum(map(bool, fooled)) > 3


PLANTED = {
    "weather = 'fog'": lambda f: f["weather"] == "fog",
    "brightness < 0.23": lambda f: f["brightness"] < 0.23,
    "brightness >= 0.4 AND brightness < 0.6": lambda f: abs(f["brightness"] - 0.5) < 0.1,
    "weather = 'rain' AND night": lambda f: (f["weather"] == "rain") & f["night"],
    "night AND brightness >= 0.7": lambda f: f["night"] & (f["brightness"] >= 0.7),
    "site = 7": lambda f: f["site"] == 7,
}


@pytest.mark.parametrize("task", ["classification", "detection"])
@pytest.mark.parametrize("where", PLANTED)
def test_a_planted_slice_ranks_first_and_is_reported_once(where, task):
    firsts, counts = [], []
    for trial in range((3 if task == "classification" else 1) * TIMES):
        random, count = np.random.default_rng(trial), 1000
        fields = {
            "weather": random.choice(["sun", "rain", "fog", "snow"], count),
            "brightness": random.random(count),
            "night": random.random(count) < 0.5,
            "site": random.integers(0, 20, count),
            "speed": random.normal(50, 10, count),
        }
        quality = np.where(PLANTED[where](fields), 0.45, 0.9)
        if task == "classification":
            evaluation = classified(random.random(count) < quality, **fields)
        else:
            evaluation = detected(random, quality, **fields)
        found = weak_slices(evaluation, draws=20)
        both = len(evaluation.where(f"({where}) AND {found[0].where}"))
        firsts.append(both / len(evaluation.where(f"({where}) OR {found[0].where}")) > 0.8)
        counts.append(len(found))
    print(f" first in {np.mean(firsts):.2f}, alone in {np.mean(np.equal(counts, 1)):.2f}")
    assert np.mean(firsts) >= 0.9
    assert np.mean(counts) < 1.4


@pytest.mark.parametrize(
    ("errors", "size"), [(20, 10), (20, 100), (200, 30), (500, 400), (950, 200)]
)
def test_the_chance_of_a_slice_is_that_of_fishers_exact_test(errors, size):
    grades = 32.0 * (np.arange(1000) >= errors)
    exact = stats.hypergeom(1000, errors, size)
    wrong = np.arange(np.ceil(exact.mean() + 2 * exact.std()), min(errors, size) + 1)
    found = log_p_values(grades, np.full(len(wrong), float(size)), 32 * (size - wrong))
    assert found == pytest.approx(exact.logsf(wrong - 1), abs=0.1, rel=0.08)
    assert (found > exact.logsf(wrong - 1) - 0.01).all()

import datetime
import enum
from dataclasses import dataclass

import numpy as np
import pytest
from trials import (
    CAT,
    DOG,
    Amount,
    Guess,
    Item,
    Losses,
    Truth,
    classified,
    detected,
    scored,
    with_losses,
)

import support
import truthset as ts
from support import WorstCountError, highway, truthset, truthset_json
from truthset.analysis import weak_slices
from truthset.evaluators import ClassificationEvaluator
from truthset.measures import Computed

COUNT = 200
WEAK = np.arange(COUNT) % 5 == 0
RIGHT = ~WEAK | (np.arange(COUNT) % 25 == 10)
START = datetime.datetime(2024, 3, 1)


def on_samples(samples, right=RIGHT):
    case = ts.TestCase("trial", [(one, Truth(CAT)) for one in samples])
    found = ts.Predictions("m", [Guess(CAT if one else DOG) for one in right])
    return ts.evaluate(found, case, ClassificationEvaluator())


def assert_finds_the_weak_samples(evaluation, **options):
    (found,) = weak_slices(evaluation, draws=50, **options)
    assert [one.sample.id for one in evaluation.where(found.where)] == np.flatnonzero(WEAK).tolist()
    assert (found.samples, found.value) == (40, 0.2)
    assert found.interval[0] < 0.2 < found.interval[1] < found.expected
    assert found.where.isprintable()
    return found.where


@pytest.mark.parametrize(
    "name",
    [
        "group",
        "two words",
        'a"b',
        "größe",
        "score",
        "metrics",
        "user",
        "a.b",
        "1st",
        "ID",
        "matches",
    ],
)
def test_a_field_of_any_name_gives_sql_that_where_takes(name):
    assert_finds_the_weak_samples(on_samples(Item(n, {name: bool(WEAK[n])}) for n in range(COUNT)))


@pytest.mark.parametrize(
    ("weak", "other"),
    [
        (lambda n: 'it\'s -- "odd"; \\', lambda n: "fine"),
        (lambda n: "two\nlines\x1b[0m\0", lambda n: "two"),
        (lambda n: "", lambda n: "text"),
        (lambda n: None, lambda n: n / 7),
        (lambda n: 0.1 + 0.2, lambda n: n % 2 * 0.3 + 0.3),
        (lambda n: -1e-9 * (n + 1), lambda n: 1e-9 * n),
        (lambda n: 2**62 + 1, lambda n: 2**62 + n % 2 * 2),
        (lambda n: float("inf"), lambda n: float(n)),
        (lambda n: ["night", "wet"][: 1 + n % 2], lambda n: ["wet"][: n % 2]),
        (lambda n: {"lens": {"mm": 24}}, lambda n: {"lens": {"mm": 50 + n}}),
        (lambda n: "7a", lambda n: n % 3),
    ],
)
def test_a_value_of_any_kind_gives_sql_that_where_takes(weak, other):
    samples = [Item(n, {"x": (weak if WEAK[n] else other)(n)}) for n in range(COUNT)]
    assert_finds_the_weak_samples(on_samples(samples))


class Light(enum.Enum):
    DAY, NIGHT = "day", "night"


@dataclass(frozen=True)
class Shot(ts.TestSample):
    id: int
    light: Light = Light.DAY
    day: datetime.date | None = None
    taken: datetime.datetime | None = None
    hour: datetime.time | None = None


@pytest.mark.parametrize(
    ("fields", "where"),
    [
        (lambda n, weak: {"light": Light.NIGHT if weak else Light.DAY}, "light = 'night'"),
        (lambda n, weak: {"day": START.date() + datetime.timedelta(n + 300 * weak)}, "day >= '20"),
        (lambda n, weak: {"taken": START + datetime.timedelta(weak, n)}, "taken >= '2024-03-02'"),
        (
            lambda n, weak: {
                "taken": (START + datetime.timedelta(weak, n)).replace(
                    tzinfo=datetime.timezone(datetime.timedelta(hours=5))
                )
            },
            "taken >= '2024-03-01",
        ),
        (lambda n, weak: {"hour": datetime.time(9 + 12 * weak, n % 59)}, ">= '21:00:00'"),
    ],
)
def test_enums_and_times_are_searched(fields, where):
    samples = [Shot(n, **fields(n, int(WEAK[n]))) for n in range(COUNT)]
    assert where in assert_finds_the_weak_samples(on_samples(samples))


def test_a_class_of_the_ground_truth_is_a_slice():
    found = weak_slices(classified(np.arange(COUNT) % 4 != 1), draws=20)
    assert [(one.where, one.value) for one in found] == [("ground_truth.label.label = 'dog'", 0.5)]


def test_fields_that_say_the_same_give_one_slice_and_two_causes_give_two():
    random = np.random.default_rng(3)
    fog, old = random.random((2, 2000)) < 0.15
    right = random.random(2000) < np.where(fog, 0.4, np.where(old, 0.65, 0.95))
    evaluation = classified(right, fog=fog, haze=fog ^ (random.random(2000) < 0.01), old=old)
    found = weak_slices(evaluation, draws=20)
    assert [one.where for one in found] == ["fog = true", "old = true"]
    assert len(weak_slices(evaluation, limit=1, draws=20)) == 1
    assert weak_slices(evaluation, min_samples=500, draws=20) == []
    assert [one.where for one in weak_slices(evaluation, fields="old", draws=20)] == ["old = true"]
    (stated,) = weak_slices(evaluation, fields=["fog OR old"], draws=20)
    assert stated.where == "(fog OR old) = true"


def test_a_small_severe_slice_outranks_a_wide_mild_one_that_is_surer():
    random, number = np.random.default_rng(8), np.arange(8000)
    dusk, cracked = number % 3 == 0, number % 251 == 0
    right = random.random(8000) < np.where(cracked, 0.1, np.where(dusk, 0.7, 0.9))
    evaluation = classified(right, dusk=dusk, cracked=cracked)
    found = weak_slices(evaluation, draws=20)
    assert [one.where for one in found] == ["cracked = true", "dusk = true"]
    assert weak_slices(evaluation, limit=1, draws=20) == found[:1]


def test_a_small_slice_is_weak_although_its_map_reads_above_the_whole_sets():
    weak = np.arange(1500) % 30 == 0
    evaluation = detected(np.random.default_rng(6), np.where(weak, 0.7, 0.9), 150, weak=weak)
    (found,) = weak_slices(evaluation, draws=20, fields="weak")
    assert evaluation.score < found.value < found.expected - 0.05


def test_a_weak_slice_of_a_loss_is_where_it_is_high():
    losses = np.random.default_rng(5).exponential(np.where(WEAK, 5, 1))
    evaluation = with_losses(losses, weak=WEAK)
    assert weak_slices(evaluation)[0].where == "weak = true"
    assert weak_slices(evaluation, lower_is_better=False)[0].where == "weak = false"


class LossOfTheRare(Losses):
    measures = {"loss": Computed(lower_is_better=True)}

    def aggregate(self, results):
        rare = [one.metrics["loss"] for one in results if one.sample.id % 7 == 0]
        return {"loss": sum(rare) / len(rare)}


def test_an_aggregate_may_fail_on_subsets_that_the_search_makes():
    ids = [n * 7 + (n >= 60) for n in range(1000)]
    found = [Amount(1.0 + (n < 20)) for n in range(1000)]
    night = (np.arange(1000) < 20) | (np.arange(1000) > 900)
    evaluation = scored([ts.GroundTruth()] * 1000, found, LossOfTheRare(), ids=ids, night=night)
    assert [(one.where, one.value) for one in weak_slices(evaluation, draws=20)] == [
        ("night = true", 2)
    ]


def test_whole_videos_are_found_when_enough_of_them_are_weak():
    random, video = np.random.default_rng(6), np.arange(1200) // 20
    right = random.random(1200) < np.where(video % 6 == 0, 0.4, 0.9)
    evaluation = classified(right, video=video.astype(str), night=video % 6 == 0)
    assert [one.where for one in weak_slices(evaluation, group_by="video")] == ["night = true"]


def test_a_model_that_is_the_same_everywhere_has_no_weak_slice():
    for right in True, False:
        assert weak_slices(classified([right] * COUNT, weak=WEAK)) == []
    assert weak_slices(classified([True, False])) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fields": "nothing"}, "no field"),
        ({"fields": "ground_truth"}, "name a part of it"),
        ({"fields": "unnest([1, 2])"}, "one value"),
        ({"min_samples": 0}, "min_samples cannot be 0"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ts.TruthsetError, match=message):
        weak_slices(classified(RIGHT), **options)


@pytest.mark.full
def test_the_commands_slices_are_what_show_reports():
    classified(RIGHT, store=ts.Store(), weather=np.where(WEAK, "fog", "sun"))
    (found,) = truthset_json("weak-slices", "model", "--where", "id < 100 OR id >= 150")["slices"]
    shown = truthset_json("show", "model", "--where", found["where"])
    assert (found["samples"], found["value"]) == (shown["samples"], shown["score"]) == (30, 0.2)
    assert len(found["interval"]) == 2
    assert "weather = 'fog'" in truthset("weak-slices", "model").stdout
    assert truthset("weak-slices", "model", "--where", "id < 0").returncode == 2


def test_the_commands_take_a_users_evaluator():
    case, found = highway()
    ts.evaluate(found, case, WorstCountError(), store=ts.Store())
    lacking = truthset("weak-slices", "detector", "--metric", "worst")
    assert (lacking.returncode, "--evaluator module:object" in lacking.stderr) == (2, True)
    given = "--evaluator", f"{support.__file__}:WorstCountError", "--lower-is-better"
    assert truthset_json("weak-slices", "detector", "--metric", "worst", *given)["value"] == 3

import enum
import pickle
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone

import pytest

import truthset as ts
from support import BLANK, CountError, Frame, WorstCountError, from_scratch, highway
from truthset.evaluators import DetectionEvaluator

EVALUATORS = [DetectionEvaluator(), CountError(), WorstCountError()]


@pytest.fixture(scope="module")
def evaluation():
    return ts.evaluate(*highway()[::-1], CountError())


@pytest.mark.parametrize("evaluator", EVALUATORS, ids=lambda one: type(one).__name__)
@pytest.mark.parametrize("stored", [False, True], ids=["in memory", "reopened"])
def test_a_slice_equals_its_subset_from_scratch(tmp_path, evaluator, stored):
    evaluation = ts.evaluate(*highway()[::-1], evaluator, store=tmp_path)
    if stored:
        evaluation = ts.Store(tmp_path).evaluation(evaluation.id, evaluator=evaluator)
    rainy = evaluation.where("weather = 'rain' AND ground_truth.visibility < 3")
    for part in (
        evaluation,
        rainy,
        rainy.where("lane > 0"),
        *evaluation.by("weather", "lane").values(),
    ):
        again = from_scratch(part, evaluator)
        assert (part.score, part.metrics, part.labels) == (again.score, again.metrics, again.labels)
        assert list(part) == list(again)


@pytest.mark.parametrize(
    ("predicate", "keep"),
    [
        (
            "weather = 'fog' OR lane = 1",
            lambda one: one.sample.weather == "fog" or one.sample.metadata["lane"] == 1,
        ),
        ("WEATHER = 'fog' -- why not", lambda one: one.sample.weather == "fog"),
        ("sample.metadata.lane = 1", lambda one: one.sample.metadata["lane"] == 1),
        ("'b' IN tags", lambda one: "b" in one.sample.metadata["tags"]),
        ("len(inference.objects) > 2", lambda one: len(one.inference.objects) > 2),
        ("metrics.count_error >= 1 AND score = 0", lambda one: one.metrics["count_error"] >= 1),
        (
            "ground_truth.objects[1].label = 'bus'",
            lambda one: [b.label for b in one.ground_truth.objects[:1]] == ["bus"],
        ),
        (
            "sample_id IN (SELECT sample_id FROM matches WHERE status = 'false_negative')",
            lambda one: any(match.source is None for match in one.matches),
        ),
    ],
)
def test_where_reaches_every_part_of_a_sample(evaluation, predicate, keep):
    expected = list(filter(keep, evaluation))
    assert 0 < len(expected) < len(evaluation)
    assert list(evaluation.where(predicate)) == expected


def test_by_takes_fields_expressions_and_lists(evaluation):
    def sizes(*fields):
        return [(key, len(part)) for key, part in evaluation.by(*fields).items()]

    assert sizes("weather") == [("fog", 13), ("rain", 13), ("sun", 14)]
    assert sizes("ground_truth.visibility < 1") == [(False, 32), (True, 8)]
    assert sizes("tags") == [("a", 26), ("b", 13), (None, 14)]
    assert sizes("weather", "lane > 9")[0] == (("fog", False), 13)


@pytest.mark.parametrize("evaluator", EVALUATORS, ids=lambda one: type(one).__name__)
def test_an_empty_slice_is_undefined_not_zero(evaluator):
    whole = ts.evaluate(*highway()[::-1], evaluator)
    empty = whole.where("weather = 'hail'")
    assert (len(empty), empty.score, empty.labels, empty.by("weather")) == (0, None, {}, {})
    assert empty.metrics == {name: 0 if name.endswith("tives") else None for name in whole.metrics}
    assert empty.sql("SELECT count(*) FROM matches").fetchall() == [(0,)]


@pytest.mark.parametrize(
    ("predicate", "words"),
    [
        ("wether = 'rain'", 'no field "wether". They have: locator, weather, metadata, lane, tags'),
        ('weather = "rain"', "text goes in 'single quotes'"),
        ("ground_truth.visible", "visible"),
        ("weather =", "syntax error"),
        ("lane", "gives BIGINT, not true or false"),
        ("true; DROP TABLE samples", r"where\('true; DROP"),
        ("(SELECT count(*) FROM glob('*')) > 0", "disabled"),
        (None, "takes SQL as text"),
    ],
)
def test_a_faulty_predicate_is_explained(evaluation, predicate, words):
    with pytest.raises(ts.TruthsetError, match=words):
        evaluation.where(predicate)


class Side(enum.Enum):
    LEFT = "left"
    RIGHT = "right"


@dataclass(frozen=True)
class Odd(ts.TestSample):
    group: Side
    score: int | float
    taken: datetime
    metadata: ts.Metadata


def test_awkward_names_and_types_can_be_sliced_by():
    noon = datetime(2024, 1, 1, 12, tzinfo=timezone(timedelta(hours=2)))
    samples = [
        Odd(Side.LEFT, 1, noon, {'it\'s "odd"': 1, "Day": date(2024, 1, 1), "day": "mon", "": 0}),
        Odd(Side.RIGHT, 2.5, noon + timedelta(days=1), {"day": None, "score": 9}),
    ]
    case = ts.TestCase("odd", [(sample, ts.GroundTruth()) for sample in samples])
    evaluation = ts.evaluate(ts.Model("m", lambda sample: ts.Inference()), case, BLANK)
    assert list(evaluation.by("group")) == ["left", "right"]
    assert list(evaluation.by("score")) == [1, 2.5]
    assert list(evaluation.by('it\'s "odd"')) == [1, None]
    assert (list(evaluation.by("Day")), list(evaluation.by("day"))) == (
        [date(2024, 1, 1), None],
        ["mon", None],
    )
    assert list(evaluation.by("taken")) == [sample.taken for sample in samples]
    assert len(evaluation.where("taken = '2024-01-01 10:00:00'")) == 1


def test_sql_sees_only_the_slice(evaluation):
    fog = evaluation.where("weather = 'fog'")
    assert fog.sql("SELECT DISTINCT sample.weather FROM samples").fetchall() == [("fog",)]
    assert fog.sql("SELECT count(*) FROM matches").fetchall() == [
        (sum(len(one.matches) for one in fog),)
    ]
    assert dict(fog.sql("SELECT name, value FROM metrics").fetchall()) == fog.metrics
    assert fog.sql(
        "SELECT score, sample_count FROM evaluations WHERE model = ?", ["detector"]
    ).fetchall() == [(fog.score, 13)]


def test_a_sample_is_in_a_slice_once_and_undefined_values_share_one(evaluation):
    with_cars = [
        one for one in evaluation if any(box.label == "car" for box in one.ground_truth.objects)
    ]
    assert list(evaluation.by("unnest(ground_truth.objects).label")["car"]) == with_cars
    assert list(evaluation.where("unnest(ground_truth.objects).label = 'car'")) == with_cars
    assert list(evaluation.by("0.0::DOUBLE / 0")) == [None]
    with pytest.raises(ts.TruthsetError, match='no field "user"'):
        evaluation.by("user")


def test_metadata_with_very_many_keys_can_be_sliced_by():
    frames = [Frame(f"{n}.jpg", "sun", {f"key{n}": 1, "odd": n % 2}) for n in range(1100)]
    case = ts.TestCase("wide", [(frame, ts.GroundTruth()) for frame in frames])
    evaluation = ts.evaluate(ts.Model("m", lambda sample: ts.Inference()), case, BLANK)
    assert (len(evaluation.where("odd = 1")), len(evaluation.where("key7 = 1"))) == (550, 1)


@pytest.mark.parametrize("evaluator", EVALUATORS, ids=lambda one: type(one).__name__)
def test_an_evaluation_can_be_sent_to_another_process(evaluator):
    fog = ts.evaluate(*highway()[::-1], evaluator).where("weather = 'fog'")
    assert (
        pickle.loads(pickle.dumps(fog)).where("lane = 1").metrics == fog.where("lane = 1").metrics
    )

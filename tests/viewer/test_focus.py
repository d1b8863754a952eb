"""Which samples a gallery has, in which order and with which badges."""

import datetime
import enum
import os
import statistics
import sys
from collections import Counter
from dataclasses import dataclass, replace
from urllib.parse import parse_qsl

import numpy as np
import pytest

import speech
import truthset as ts
from support import BLANK, SHARED, Detections, Frame, Labels, highway, truthset
from truthset import formats, sound
from truthset._viewer.changed_samples import ChangedSamples
from truthset._viewer.charts import make_charts
from truthset._viewer.drawing.renderer import FULL
from truthset._viewer.facets import chips_of, find_facets
from truthset._viewer.gallery import Gallery
from truthset._viewer.media import MediaRoots
from truthset._viewer.report import render_report
from truthset._viewer.selection import Focus, Selection
from truthset.analysis._metrics import rows_of
from truthset.analysis._pairing import pair_samples
from truthset.annotation import LabeledBoundingBox, ScoredLabeledBoundingBox
from truthset.evaluators import (
    DetectionEvaluator,
    ErrorAnalysis,
    MatchArrays,
    SceneGraphEvaluator,
    SegmentationEvaluator,
    SoundEventEvaluator,
)
from truthset.measures import F1, Computed, Mean, Precision, Ratio, Recall


def gallery_of(evaluation):
    return Gallery(evaluation, MediaRoots(None))


def cards(evaluation, gallery=None, **parameters):
    gallery, selection = gallery or gallery_of(evaluation), Selection(**parameters)
    rows = gallery.samples.rows(evaluation, selection)
    return [card for (card,) in gallery.cards(rows, selection)]


def order(evaluation, **parameters):
    return gallery_of(evaluation).samples.rows(evaluation, Selection(**parameters)).tolist()


def totals(shown):
    return sum((Counter(card.counts) for card in shown), Counter())


class Paired(ts.Evaluator):
    """A user's own evaluator of the same objects, which pairs them whatever their classes."""

    def evaluate_sample(self, sample, ground_truth, inference):
        return ts.SampleResult(
            ts.matching.match(inference.objects, ground_truth.objects, by_label=False)
        )


class Boxes(Paired):
    score_metric = "f1"
    measures = {"f1": F1(confidence_threshold=0.5)}


def detected(evaluator, seed=0):
    case, found = highway(seed=seed)
    return ts.evaluate(found, case, evaluator)


@pytest.mark.parametrize("seed", range(2))
def test_a_class_has_its_own_counts_and_the_least_correct_sample_first(seed):
    whole = detected(DetectionEvaluator(), seed)
    part = whole.where("lane != 1")
    for label, row in part.labels.items():
        shown = cards(part, gallery_of(whole), label=label)
        counts = totals(shown)
        found = counts["matched"], counts["false_positive"], counts["false_negative"]
        assert found == (row["true_positives"], row["false_positives"], row["false_negatives"])
        ids = [card.scene.sample_id for card in shown]
        scores = [whole.where(f"sample_id = '{one}'").labels[label]["f1"] for one in ids]
        assert scores == sorted(scores)
        for match in (match for card in shown for match in card.scene.matches):
            assert match.is_focused == (label in (match.true, match.predicted))


@pytest.mark.parametrize("evaluator", [DetectionEvaluator(), Boxes()], ids=["built-in", "own"])
def test_each_cell_of_a_confusion_matrix_picks_out_what_it_counts(evaluator):
    evaluation = detected(evaluator)
    gallery, confusion = gallery_of(evaluation), ts.analysis.confusion_matrix(evaluation)
    assert len(confusion.cells) > 8
    is_cut = isinstance(evaluator, DetectionEvaluator)
    assert make_charts(evaluation)[-1].note == ("From confidence 0.5" if is_cut else "")
    for (true, predicted), count in confusion.cells.items():
        shown = cards(evaluation, gallery, true=true, predicted=predicted)
        assert totals(shown).total() == count
        ids = {one.sample_id for one in confusion.samples(true, predicted)}
        assert {card.scene.sample_id for card in shown} == ids
        numbers = [sum(card.counts.values()) for card in shown]
        assert true == predicted or numbers == sorted(numbers, reverse=True)
        for card in shown:
            picked = [match for match in card.scene.matches if match.is_focused]
            statuses = {match.status_at(card.scene.threshold) for match in picked}
            assert true != predicted or statuses == {"matched"}
            assert true is None or true in {match.true for match in picked}
            assert predicted is None or predicted in {match.predicted for match in picked}


def test_an_error_type_names_the_objects_that_the_sql_view_does(tmp_path):
    (case, found), store = highway(seed=1), ts.Store(tmp_path)
    evaluation = ts.evaluate(found, case, DetectionEvaluator(thresholds=[0.7]), store=store)
    errors = store.sql("SELECT type, sample_id, source_index, target_index FROM errors").fetchall()
    gallery, named = gallery_of(evaluation), []
    for name, kind in ts.analysis.error_types(evaluation).items():
        shown = cards(evaluation, gallery, error=name)
        assert totals(shown).total() + sum(card.weak for card in shown) == kind.count
        for card in shown:
            (scene,) = gallery.scenes(np.array([card.scene.row]), FULL, focus=Focus(error=name))
            own = [match for match in scene.matches if match.error == name]
            assert all(match.is_focused and match.status_at(0.5) for match in own)
            picked = [sum(one.is_focused for one in side.matches) for side in (scene, card.scene)]
            assert picked[0] == picked[1]  # A thumbnail leaves none out.
            for match in own:
                side = scene.inference if match.source else scene.ground_truth
                at = [one is (match.source or match.target) for one in side.objects].index(True)
                named.append((name, scene.sample_id, at))
    expected = [(name, id_, true if at is None else at) for name, id_, at, true in errors]
    assert sorted(named) == sorted(expected)
    assert len({name for name, *_ in named}) >= 4


@pytest.mark.parametrize("is_derived", [True, False])
def test_a_users_own_error_types_are_a_focus_too(is_derived):
    class Sides(ErrorAnalysis):
        error_types = ("invented",)

        def errors(self):
            rows = self.matches.take(self.matches.has_kind("false_positive"))
            rows = replace(rows, kind_names=self.error_types, kinds=np.zeros(len(rows), int))
            public = {name: one for name, one in vars(rows).items() if name[0] != "_"}
            return (rows if is_derived else MatchArrays(**public)).within(self.results)

    class Explained(Boxes):
        def explain_errors(self, results):
            return Sides(results)

    evaluation = detected(Explained())
    shown = cards(evaluation, error="invented")
    invented = [sum(one.target is None for one in result.matches) for result in evaluation]
    assert {card.scene.row: sum(card.counts.values()) + card.weak for card in shown} == {
        row: count for row, count in enumerate(invented) if count
    }
    for card in shown if is_derived else ():
        assert sum(match.is_focused for match in card.scene.matches) == invented[card.scene.row]


def test_where_only_recall_is_measured_a_class_has_only_its_true_objects():
    class Recalled(Paired):
        score_metric, measures = "recall", {"recall": Recall()}

    def holding(evaluation):
        truths = (one.ground_truth.objects for one in evaluation)
        return {row for row, own in enumerate(truths) if "car" in {one.label for one in own}}

    recalled, both = detected(Recalled()), detected(Boxes())
    assert set(order(recalled, label="car")) == holding(recalled)
    assert set(order(both, label="car")) > holding(both)


@pytest.mark.skipif(not SHARED.is_dir(), reason="the public data in ../shared is absent")
@pytest.mark.filterwarnings("ignore:.*graph constraint")
def test_a_predicate_has_its_true_relations_and_those_ranked_too_low_are_missed():
    folder = SHARED / "data" / "scene-graph" / "psg-boxes"
    case = formats.read_scene_graphs(folder / "ground_truth.json")
    found = formats.read_scene_graph_predictions(folder / "predictions.json", case)
    evaluation = ts.evaluate(found, case, SceneGraphEvaluator(k=3))
    gallery = gallery_of(evaluation)
    statuses = {
        (match.metrics["rank"] <= 3, match.status)
        for scene in gallery.scenes(np.arange(len(evaluation)))
        for match in scene.matches
        if match.metrics.get("rank") and match.target
    }
    assert statuses == {(True, "matched"), (False, "false_negative")}
    for label, row in evaluation.labels.items():
        findings = gallery.matches.find(Focus(label))
        assert len(findings.samples) == row["support"]
        hits = findings.totals(1 - findings.errors)[np.unique(findings.samples)]
        assert (hits / np.unique(findings.samples, return_counts=True)[1]).mean() == pytest.approx(
            row["R@3"]
        )
        for sample in set(findings.samples.tolist()):
            relations = evaluation[sample].ground_truth.relations
            assert label in {relation.label for relation in relations}


def test_a_cell_of_the_evaluators_own_matrix_has_sounds_taken_for_none_of_the_classes():
    wren, event = sound.Tag("species", "wren"), sound.SoundEvent(sound.TimeInterval((1, 2)))
    truth = sound.ClipAnnotation(sound_events=[sound.SoundEventAnnotation(event, [wren])])
    clips = [(sound.Clip(sound.Recording(f"{at}.wav", duration=4)), truth) for at in range(3)]
    heard = [
        [sound.SoundEventPrediction(event, 0.9, [sound.PredictedTag(tag, 0.9)])]
        for tag in (wren, sound.Tag("species", "owl"))
    ]
    found = [sound.ClipPrediction(sound_events=events) for events in (*heard, [])]
    case = sound.EvaluationSet("birds", clips, tags=[wren])
    evaluation = ts.evaluate(ts.Predictions("model", found), case, SoundEventEvaluator())
    (matrix,) = (plot for plot in evaluation.plots if isinstance(plot, ts.plot.ConfusionMatrix))
    assert (matrix.labels[0], list(matrix.matrix[0])) == ("wren", [1, 2])
    assert sorted(order(evaluation, true="wren")) == [1, 2]


def test_pixels_are_ranked_by_a_classs_iou_and_by_the_number_confused(tmp_path):
    for side, widths in ("true", [4, 4, 4]), ("said", [3, 1, 4]):
        (tmp_path / side).mkdir()
        for number, width in enumerate(widths):
            np.save(tmp_path / side / f"{number}.npy", np.tile(np.arange(8) < width, (2, 1)) * 1)
    case = formats.read_segmentation(tmp_path / "true", classes=["road", "car"])
    found = formats.read_segmentation_predictions(tmp_path / "said", case)
    evaluation = ts.evaluate(found, case, SegmentationEvaluator())
    assert [card.value for card in cards(evaluation, label="car")] == ["25%", "75%", "100%"]
    confused = cards(evaluation, true="car", predicted="road")
    assert [(card.scene.row, card.value) for card in confused] == [(1, 6), (0, 2)]


RATES = [0.0, 0.9, 0.2]


@dataclass(frozen=True)
class Rate(ts.Inference):
    value: float


def rated(rates=RATES, result=None, **members):
    """An evaluation whose samples have these error rates, and take longer the better they are."""

    def evaluate_sample(self, sample, ground_truth, inference):
        rate = inference.value
        metrics = {"seconds": 1 - rate, "edits": round(10 * rate), "words": 10}
        return result(rate, metrics) if result else ts.SampleResult(metrics=metrics)

    case = ts.TestCase("calls", [(ts.Text(str(at)), ts.GroundTruth()) for at in range(len(rates))])
    evaluator = type("Rated", (ts.Evaluator,), {"evaluate_sample": evaluate_sample, **members})()
    return ts.evaluate(ts.Predictions("model", list(map(Rate, rates))), case, evaluator)


def as_score(rate, metrics):
    return ts.SampleResult(score=rate, metrics=metrics)


def mean_of(read):
    return lambda self, results: {"rate": statistics.fmean(map(read, results))}


WER = {"wer": Ratio("edits", "words", lower_is_better=True)}
COMPUTED = {"score_metric": "rate", "measures": {"rate": Computed(lower_is_better=True)}}
EVALUATORS = {
    "a measure": {"score_metric": "wer", "measures": WER},
    "a measure, which is also the score": {
        "score_metric": "wer",
        "measures": WER,
        "result": as_score,
    },
    "the mean of the scores": {
        **COMPUTED,
        "aggregate": mean_of(lambda one: one.score),
        "result": as_score,
    },
    "the mean of a later metric": {
        **COMPUTED,
        "aggregate": mean_of(lambda one: one.metrics["edits"]),
    },
    "a metric of its name, though it is pooled": {
        **COMPUTED,
        "aggregate": lambda self, results: {"rate": 0.123},
        "result": lambda rate, metrics: as_score(rate, metrics | {"rate": rate}),
    },
    "a declared score": {
        "measures": {"score": Computed(lower_is_better=True)},
        "aggregate": lambda self, results: {"score": max(one.score for one in results)},
        "result": as_score,
    },
    "no score": {"measures": {"slips": Mean("edits", lower_is_better=True)}},
}


@pytest.mark.parametrize("members", EVALUATORS.values(), ids=EVALUATORS)
def test_the_worst_sample_has_the_highest_error_rate(members):
    evaluation = rated(**members)
    assert (order(evaluation), order(evaluation, order="best")) == ([1, 2, 0], [0, 2, 1])
    assert gallery_of(evaluation).samples.order(Selection()).basis.endswith("(lower is better)")


@pytest.mark.parametrize(
    "score", [lambda rate: rate, lambda rate: 1 - rate, lambda rate: -rate, lambda rate: 9 - rate]
)
def test_a_score_beside_a_pooled_error_rate_may_go_either_way(score):
    evaluation = rated(
        result=lambda rate, metrics: as_score(score(rate), metrics),
        aggregate=lambda self, results: {"rate": 0.35},
        **COMPUTED,
    )
    assert order(evaluation) == [1, 2, 0]


def test_errors_where_there_was_nothing_to_get_wrong_come_first():
    def in_silence(rate, metrics):
        return ts.SampleResult(metrics=metrics | {"words": 10 * (rate > 0.5)})

    assert order(rated(result=in_silence, score_metric="wer", measures=WER)) == [2, 1, 0]


def test_a_guessed_direction_is_stated():
    basis = gallery_of(rated(score_metric="edits")).samples.order(Selection()).basis
    assert basis == "by edits (higher is assumed to be better)"


@pytest.mark.parametrize("measure", [Precision(), Recall(confidence_threshold=0.5)])
def test_samples_are_ranked_by_a_users_measure_of_their_matches(measure):
    evaluator = type("Own", (Paired,), {"score_metric": "own", "measures": {"own": measure}})()
    evaluation = detected(evaluator)
    shown = cards(evaluation)
    expected = [evaluation.where(f"sample_id = '{one.scene.sample_id}'").score for one in shown]
    assert [card.value for card in shown] == expected
    assert expected == sorted(expected, key=lambda value: (value is None, value))


class Light(enum.Enum):
    DUSK = "dusk"
    DAWN = "dawn"


@dataclass(frozen=True)
class Visit(ts.TestSample):
    name: str
    day: datetime.date
    light: Light
    seconds: float | None
    metadata: ts.Metadata


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ("highest name", [2, 0, 1]),
        ("lowest day", [2, 1, 0]),
        ("lowest light", [1, 0, 2]),
        ("highest sample.seconds", [2, 0, 1]),
        ("lowest sample.seconds", [0, 2, 1]),
        ("highest seconds", [0, 2, 1]),
        ('highest "the site"', [1, 2, 0]),
        ("highest inference.value", [1, 2, 0]),
    ],
)
def test_samples_are_sorted_by_any_metric_or_field_with_missing_values_last(chosen, expected):
    class Timed(ts.Evaluator):
        def evaluate_sample(self, sample, ground_truth, inference):
            return ts.SampleResult(metrics={"seconds": 1 - inference.value})

    rows = zip("bac", (3, 2, 1), ("dusk", "dawn", "dusk"), (1.5, None, 2.5), (1, 3, 2), strict=True)
    visits = [
        Visit(name, datetime.date(2024, 1, day), Light(light), seconds, {"the site": site})
        for name, day, light, seconds, site in rows
    ]
    case = ts.TestCase("visits", [(visit, ts.GroundTruth()) for visit in visits])
    evaluation = ts.evaluate(ts.Predictions("model", list(map(Rate, RATES))), case, Timed())
    assert order(evaluation, order=chosen) == expected
    with pytest.raises(ts.TruthsetError, match="there is no order 'highest nothing'"):
        order(evaluation, order="highest nothing")


def test_a_thumbnail_has_no_truth_where_the_ground_truth_has_no_fields():
    evaluation = rated()
    page = render_report(evaluation, evaluation, None, None, MediaRoots(None), 1)[0]
    assert ("<dt>model</dt>" in page, "<dt>truth</dt>" in page) == (True, False)


def test_files_of_one_name_are_told_apart_by_their_folders():
    def names(*locators):
        case = ts.TestCase("files", [(ts.Image(one), ts.GroundTruth()) for one in locators])
        evaluation = ts.evaluate(ts.Predictions("model", [Rate(0)] * 2), case, BLANK)
        return [card.scene.name for card in cards(evaluation)]

    assert names("all/ann/id.jpg", "all/bob/id.jpg") == ["ann/id.jpg", "bob/id.jpg"]
    assert names("all/ann/1.jpg", "all/bob/2.jpg") == ["1.jpg", "2.jpg"]


def changed(before, after, focus=None, order=None):
    pairs = pair_samples(before, after)[0]
    return ChangedSamples(pairs, gallery_of(before), gallery_of(after), focus, order)


def test_a_comparison_passes_over_hidden_predictions_and_puts_larger_losses_first():
    cars = [LabeledBoundingBox((at, 0), (at + 9, 9), "car") for at in (0, 20, 40)]
    truths = [[], cars[:1], cars, []]
    frames = [(Frame(f"{at}.jpg", "sun"), Labels(own)) for at, own in enumerate(truths)]
    case = ts.TestCase("road", frames)

    def seeing(*images):
        found = [
            [ScoredLabeledBoundingBox(b.top_left, b.bottom_right, "car", score) for b in boxes]
            for boxes, score in images
        ]
        predictions = ts.Predictions("model", list(map(Detections, found)))
        return ts.evaluate(predictions, case, DetectionEvaluator())

    before = seeing(([], 1), (cars[:1], 0.9), (cars, 0.9), ([], 1))
    after = seeing((cars, 0.1), ([], 1), (cars, 0.2), (cars[:2], 0.9))
    assert changed(before, after).rows["broken"].tolist() == [2, 3, 1]
    assert ts.analysis.compare(before, after).broken == [case.sample_ids[at] for at in (2, 3, 1)]
    background = changed(before, after, Focus(error="background"))
    assert background.rows["broken"].tolist() == [3, 0]
    assert [(old.weak, new.weak) for old, new in background.cards(np.array([0]))] == [(0, 3)]


class Longest(speech.Counts):
    measures = {"longest": Computed(lower_is_better=True)}

    def aggregate(self, results):
        return {"longest": max(one.metrics["edits"] for one in results)}


def test_compare_says_when_it_cannot_judge_single_samples(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    for name, error in ("old", 0.1), ("new", 0.3):
        speech.scored(Longest(), name, ts.Store(tmp_path), count=12, error=error)
    options = "--store", tmp_path, "--evaluator", f"{__name__}:Longest", "--draws", 20
    done = truthset("compare", "old", "new", *options)
    assert "none is listed as fixed or broken" in done.stdout, done.stderr


class Pooled(speech.Counts):
    score_metric, measures = "rate", {"rate": Computed(lower_is_better=True)}

    def evaluate_sample(self, sample, ground_truth, inference):
        metrics = super().evaluate_sample(sample, ground_truth, inference).metrics
        return ts.SampleResult(score=metrics["edits"] / metrics["words"], metrics=metrics)

    def aggregate(self, results):
        edits, words = (sum(one.metrics[name] for one in results) for name in ("edits", "words"))
        return {"rate": edits / words}


def test_a_score_that_may_be_an_error_rate_comes_with_advice(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    store, advice = ts.Store(tmp_path), "SampleResult(metrics={'rate': ...})"
    before, after = (
        speech.scored(Pooled(), name, store, count=12, error=error)
        for name, error in (("old", 0.02), ("new", 0.1))
    )
    samples = gallery_of(after).samples
    assert samples.order(Selection()).basis == "by score (lower is assumed to be better)"
    comparison = ts.analysis.compare(before, after)
    assert len(comparison.broken) > 2 * len(comparison.fixed)
    assert advice in samples.advice(Selection())
    assert samples.advice(Selection(order="highest score")) is None
    assert advice in changed(before, after).advice
    options = "--store", tmp_path, "--evaluator", f"{__name__}:Pooled", "--draws", 20
    assert advice in truthset("compare", "old", "new", *options).stdout


def test_a_pair_is_right_or_wrong_as_the_measures_count_it():
    class Given(ts.Evaluator):
        measures = {"recall": Recall(average="micro")}

        def evaluate_sample(self, sample, ground_truth, inference):
            pairs = [("cat", "cat", 1, 0), ("cats", "cat", 0.8, 0.8), ("cat", "cat", 1, 1)]
            return ts.SampleResult([ts.Match(*pair) for pair in pairs])

    case = ts.TestCase("words", [(ts.Text("cat"), ts.GroundTruth())])
    evaluation = ts.evaluate(ts.Predictions("model", [ts.Inference()]), case, Given())
    (card,) = cards(evaluation)
    assert [match.status for match in card.scene.matches] == ["wrong", "matched", "matched"]
    assert (card.counts, evaluation.metrics["recall"]) == ({"matched": 2, "wrong": 1}, 2 / 3)


def test_samples_with_no_score_are_compared_by_a_stated_or_a_chosen_metric():
    members = {"measures": {"size": Computed(lower_is_better=False)}}
    members["aggregate"] = lambda self, results: {"size": len(results)}
    before, after = rated(**members), rated([0.5, 0.9, 0.1], **members)
    guessed = changed(before, after)
    assert guessed.basis == "by seconds (higher is assumed to be better)"
    assert (guessed.rows["broken"].tolist(), guessed.rows["fixed"].tolist()) == ([0], [2])
    chosen = changed(before, after, order="highest seconds")
    assert (chosen.basis, chosen.rows["broken"].tolist()) == ("by seconds (lower is better)", [2])


@pytest.mark.parametrize(
    ("where", "chosen"),
    [
        (None, 0),
        ("weather = 'fog'", 1),
        ("lane = 1 AND weather = 'fog' AND locator != '5.jpg'", 2),
        ("list_contains(tags, 'b')", 1),
    ],
)
def test_a_chip_counts_the_samples_that_it_leads_to_and_keeps_its_siblings(where, chosen):
    case, found = highway()
    evaluation = ts.evaluate(found, case, BLANK)

    def rows_in(selection):
        part = evaluation.where(selection.where or "true")
        return np.isin(np.arange(len(evaluation)), rows_of(part))

    facets = find_facets(evaluation)
    chips = {name: chips_of(values, Selection(where), rows_in) for name, values in facets.items()}
    for name, own in chips.items():
        if any(chip.is_chosen for chip in own):
            assert len(own) == len(facets[name])
    assert sum(chip.is_chosen for own in chips.values() for chip in own) == chosen
    for chip in (chip for own in chips.values() for chip in own if not chip.is_chosen):
        linked = Selection.from_query(dict(parse_qsl(chip.query[1:])))
        assert chip.count == rows_in(linked).sum() > 0


@pytest.mark.parametrize(("length", "fields"), [(20, ["text"]), (2000, [])])
def test_long_texts_make_no_chips(length, fields):
    case = ts.TestCase("texts", [(ts.Text(one * length), ts.GroundTruth()) for one in "ab"])
    evaluation = ts.evaluate(ts.Predictions("model", [Rate(0)] * 2), case, BLANK)
    assert list(find_facets(evaluation)) == fields

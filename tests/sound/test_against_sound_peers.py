"""soundevent, sed_eval and psds_eval run in their own environment, on the same input."""

import itertools
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import truthset as ts
from calls import SOUND, annotation, as_tests, pairs_of, prediction, random_rows, score
from peers import peer_python
from support import needs_shared, truthset_json
from truthset import sound
from truthset.formats import read_sound_event_predictions, read_sound_events, write_aoef

pytestmark = pytest.mark.full

NIPS = [SOUND / "nips4b" / f"nips4b_{name}.json" for name in ("evaluation_set", "model_run")]
DCASE = SOUND / "dcase2019"


def peer(function, arguments):
    command = [peer_python("sound"), Path(__file__).with_name("in_sound_peers.py"), function]
    text = json.dumps(arguments, default=str)
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def expected():
    return json.loads((SOUND / "expected.json").read_text())


def nine_geometries(random):
    def line(count):
        times, bands = np.sort(random.uniform(0, 1, count)), random.uniform(0, 3000, count)
        return np.column_stack([times, bands]).tolist()

    def ring(shift=0):
        return [[time + shift, band] for time, band in line(3)]

    (start, _), (end, _) = line(2)
    low, high = sorted(random.uniform(0, 3000, 2).tolist())
    holed = [[[0, 0], [1, 0], [1, 3001], [0, 3001]], ring()]
    return {
        "TimeStamp": start,
        "TimeInterval": [start, end],
        "BoundingBox": [start, low, end, high],
        "Point": line(1)[0],
        "LineString": line(4),
        "Polygon": holed if random.random() < 0.3 else [ring()],
        "MultiPoint": line(5),
        "MultiLineString": [line(2), line(3)],
        "MultiPolygon": [[ring()], [ring(1)]],
    }.items()


def test_affinity_is_soundevents_for_all_nine_geometries():
    random = np.random.default_rng(0)
    pairs = [
        (one, other, buffers)
        for buffers in [(0.01, 100), (0.2, 700), (0.05, 0), (0, 0)] * 4
        for one, other in itertools.product(nine_geometries(random), nine_geometries(random))
    ]
    theirs = peer("affinities", pairs)
    for (one, other, buffers), value in zip(pairs, theirs, strict=True):
        made = (getattr(sound, kind)(coordinates) for kind, coordinates in (one, other))
        assert sound.compute_affinity(*made, *buffers) == pytest.approx(value, abs=1e-7), (
            one,
            other,
        )
    assert sum(value > 0.01 for value in theirs) > 400


def test_segment_and_event_scores_are_sed_evals():
    settings = itertools.cycle([(1.0, 0.2, 0.2), (0.25, 0.3, 0.5), (2.0, 0.1, None)])
    runs = [(*random_rows(seed), *next(settings)) for seed in range(24)]
    for (true, found, length, collar, share), theirs in zip(runs, peer("sed", runs), strict=True):
        ours = score(
            *pairs_of(true, found), segment_length=length, collar=collar, offset_share=share
        )
        numbers = dict(ours.metrics)
        for label, own in ours.labels.items():
            numbers |= {f"{label}.{name}": value for name, value in own.items()}
        assert {name: numbers[name] for name in theirs} == pytest.approx(theirs, abs=1e-12)


def test_psds_of_scored_events_is_psds_evals_over_every_threshold():
    settings = [
        (0.5, 0.5, 0.3, 0, 0, 100),
        (0.7, 0.7, 0.3, 1, 1, 900),
        (0.1, 0.1, 0.3, 0.5, 0.5, 400),
    ]
    runs = [(*random_rows(seed), 12, settings[seed % 3]) for seed in range(9)]
    for (true, found, _, own), theirs in zip(runs, peer("psds", runs), strict=True):
        names = "dtc", "gtc", "cttc", "alpha_ct", "alpha_st", "max_efpr"
        ours = score(*pairs_of(true, found), **dict(zip(names, own, strict=True))).metrics
        assert [ours["psds"], ours["intersection_f1"]] == pytest.approx(theirs, abs=1e-12)
        assert theirs[0] > 0


def test_the_classification_tasks_are_soundevents_where_it_is_right(tmp_path):
    random, runs, results = np.random.default_rng(0), [], []
    for task in ("clip_classification", "sound_event_classification"):
        pairs = []
        for _ in range(40):
            name = str(random.choice(list("abcde")))
            scores = dict(zip("abcde", 0.999 * random.dirichlet(np.ones(5)), strict=True))
            whole = annotation(tags=name), prediction(tags=scores)
            events = annotation(((1, 2), name)), prediction(((1, 2), scores))
            pairs.append(whole if task.startswith("clip") else events)
        results.append(score(*pairs, classes="abcde", task=task))
        write_aoef(results[-1], path := tmp_path / f"{task}.json")
        whole, paths = json.loads(path.read_text()), []
        for kind in ("evaluation_set", "prediction_set"):
            data = whole["data"] | {"collection_type": kind}
            for row in data.get("sound_event_predictions", ()):  # It pairs by uuid alone.
                at = data["sound_event_predictions"].index(row)
                row["sound_event"] = data["sound_event_annotations"][at]["sound_event"]
            paths.append(tmp_path / f"{task}.{kind}.json")
            paths[-1].write_text(json.dumps(whole | {"data": data}))
        runs.append([task, *paths])
    for ours, (clips, metrics) in zip(results, peer("tasks", runs), strict=True):
        assert {one.sample.recording.path: one.score for one in ours} == pytest.approx(
            clips, abs=1e-6
        )
        assert ours.metrics["accuracy"] == pytest.approx(metrics["stato:accuracy"])
        assert ours.metrics["balanced_accuracy"] == pytest.approx(
            metrics["soundevent_metrics:balancedAccuracy"]
        )
        assert ours.metrics["top_3_accuracy"] == pytest.approx(
            metrics["soundevent_metrics:top3Accuracy"]
        )


def test_soundevent_loads_what_we_write(tmp_path):
    pairs = pairs_of(*random_rows(0))
    pairs.append((annotation((sound.Point([1, 9]), "a"), tags="a"), prediction(tags={"a": 0.8})))
    pairs.append((annotation(), prediction()))
    detected = score(*pairs, duration=None)
    results = [detected, score(*pairs, task="clip_classification"), as_tests(pairs, "abcd")[0]]
    paths = [tmp_path / f"{number}.json" for number in range(3)]
    list(map(write_aoef, results, paths))
    detection, clips, benchmark = peer("loaded", paths)
    count, affinity = detected.sql("SELECT count(*), sum(affinity) FROM matches").fetchall()[0]
    assert detection == ["sound_event_detection", detected.score, count, pytest.approx(affinity)]
    assert clips[:2] == ["clip_classification", results[1].score]
    assert benchmark == ["set", list("abcd")]


@needs_shared
def test_nips4bplus_has_soundevents_pairs_and_clip_scores():
    case, theirs = read_sound_events(NIPS[0]), expected()["nips4b"]
    found = read_sound_event_predictions(NIPS[1], case)
    ours = ts.evaluate(found, case, sound.SoundEventEvaluator())
    assert [ours.metrics[name] for name in ("pairs", "false_alarms", "misses")] == [340, 15, 5435]
    assert ours.sql("SELECT sum(affinity) FROM matches").fetchall()[0][0] == pytest.approx(
        65.694596
    )
    scores = {one.sample_id: one.score for one in ours}
    assert {key: value for key, value in scores.items() if value} == pytest.approx(
        theirs["clip_scores"], abs=1e-6
    )
    assert list(scores.values()).count(None) == theirs["counts"]["clips_without_any_event"]
    assert (case.name, len(case.tags), ours.model) == ("NIPS4Bplus", 62, "BirdNET-Analyzer")


@needs_shared
def test_dcase_has_the_numbers_of_sed_eval_and_psds_eval(tmp_path):
    (folder := tmp_path / "baseline").mkdir()
    for file in DCASE.glob("baseline_*"):
        (folder / file.name).write_bytes(file.read_bytes())
    files = DCASE / "dcase2019t4_gt.csv", folder, "--durations", DCASE / "dcase2019t4_meta.csv"
    ours = truthset_json("evaluate", "sound-events", *files, "--no-store", "--set", "alpha_ct=1")
    sed, psds = expected()["dcase2019"].values()
    wanted = {
        "psds": psds["psds_dtc0.5_gtc0.5_cttc0.3"]["alpha_ct=1,alpha_st=0,max_efpr=100"],
        "psds1": next(iter(psds["psds1_dtc0.7_gtc0.7"].values())),
        "psds2": next(iter(psds["psds2_dtc0.1_gtc0.1_cttc0.3"].values())),
        "intersection_f1": psds["intersection_f1_dtc0.5_gtc0.5_threshold0.5"]["macro"],
    }
    for family, theirs in (
        ("segment", sed["segment_1s"]),
        ("event", sed["event_collar0.2_length0.2"]),
    ):
        wanted[f"{family}_f1"] = theirs["overall"]["f_measure"]["f_measure"]
        wanted[f"{family}_f1_macro"] = theirs["macro"]["f_measure"]["f_measure"]
        wanted |= {f"{family}_{name}": one for name, one in theirs["overall"]["error_rate"].items()}
        each = {label: own[f"{family}_f1"] for label, own in ours["labels"].items()}
        assert each == pytest.approx(theirs["f1_by_class"], abs=1e-12)
    assert {name: ours["metrics"][name] for name in wanted} == pytest.approx(wanted, abs=1e-12)
    assert ours["samples"] == 1168
    assert "window_f1" not in ours["metrics"]


@needs_shared
def test_real_raven_and_audacity_files_have_crowsettas_events():
    theirs = expected()["raven_and_audacity"]
    for path in [*(SOUND / "raven").iterdir(), SOUND / "audacity" / "spinetail.txt"]:
        ((_, truth),) = read_sound_events(path)
        boxes = [one.sound_event.geometry.coordinates for one in truth.sound_events]
        assert len(boxes) == theirs[path.name]["boxes"]
        assert sum(box[2] - box[0] for box in boxes) == pytest.approx(
            theirs[path.name].get("total_seconds", 0)
        )
        assert {one.label for one in truth.sound_events} == theirs[path.name].get(
            "labels", {}
        ).keys()

"""A sound workload, on truthset or, in the peers' environment, on them."""

import csv
import importlib.util
import json
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

IS_PEER = importlib.util.find_spec("soundevent") is not None
CLIPS, ANNOTATIONS, PREDICTIONS, CLASSES = 1000, 10, 20, 10
THRESHOLDS = (0.5, 0.1, 0.3, 0.7, 0.9, 1.0)


def random_events(random, count, seconds):
    """Rows of start, low, end, high, class and score."""
    starts, lows = random.uniform(0, seconds, count), random.uniform(500, 6000, count)
    ends, highs = starts + random.uniform(0.1, 2, count), lows + random.uniform(500, 3000, count)
    columns = starts, lows, ends, highs, random.integers(0, CLASSES, count), random.random(count)
    return list(zip(*(one.tolist() for one in columns), strict=True))


def clips(boxes):
    random = np.random.default_rng(0)
    rows = [[random_events(random, n, 8) for n in (ANNOTATIONS, PREDICTIONS)] for _ in range(CLIPS)]
    if IS_PEER:
        from soundevent import data
    else:
        from truthset import sound as data

    def place(row):
        if boxes:
            return data.BoundingBox(coordinates=list(row[:4]))
        return data.TimeInterval(coordinates=[row[0], row[2]])

    tags = [data.Tag(key="species", value=str(number)) for number in range(CLASSES)]
    triples = []
    for number, (true, found) in enumerate(rows):
        recording = data.Recording(path=f"{number}.wav", duration=10, channels=1, samplerate=48000)
        clip = data.Clip(recording=recording, start_time=0, end_time=10)
        of_event, of_clip = ({"recording": recording}, {"clip": clip}) if IS_PEER else ({}, {})
        annotations = [
            data.SoundEventAnnotation(
                sound_event=data.SoundEvent(geometry=place(row), **of_event), tags=[tags[row[4]]]
            )
            for row in true
        ]
        predictions = [
            data.SoundEventPrediction(
                sound_event=data.SoundEvent(geometry=place(row), **of_event),
                score=row[5],
                tags=[data.PredictedTag(tag=tags[row[4]], score=row[5])],
            )
            for row in found
        ]
        truth = data.ClipAnnotation(sound_events=annotations, **of_clip)
        triples.append((clip, truth, data.ClipPrediction(sound_events=predictions, **of_clip)))
    return (their_detection if IS_PEER else our_detection)(*zip(*triples, strict=True), tags)


def their_detection(_, truths, inferences, tags):
    from soundevent.evaluation import sound_event_detection

    start = time.perf_counter()
    result = sound_event_detection(inferences, truths, tags)
    seconds = time.perf_counter() - start
    matches = [one for clip in result.clip_evaluations for one in clip.matches]
    return seconds, [sum(bool(one.source and one.target) for one in matches)]


def our_detection(samples, truths, inferences, tags):
    import truthset as ts
    from truthset_schemas.cases import content_of
    from truthset_schemas.models import predicted_content

    case = ts.sound.EvaluationSet("clips", zip(samples, truths, strict=True), tags=tags)
    found, evaluator = (
        ts.Predictions("model", inferences),
        ts.sound.SoundEventEvaluator(families=()),
    )
    ts.evaluate(ts.Predictions("warm", inferences[:2]), case[:2], evaluator)  # Imports.
    if "--objects" not in sys.argv:  # As a reader gives them.
        for column in (
            content_of(case).samples,
            content_of(case).ground_truths,
            predicted_content(found).inferences,
        ):
            column.array  # noqa: B018
    start = time.perf_counter()
    metrics = ts.evaluate(found, case, evaluator).metrics
    return time.perf_counter() - start, [metrics["pairs"]]


def their_dcase(truth, durations, files):
    import pandas as pd
    from psds_eval import PSDSEval
    from sed_eval import sound_event

    start = time.perf_counter()
    true, lengths, *points = (pd.read_csv(one, sep="\t") for one in (truth, durations, *files))
    labels, sides = sorted(true.event_label.dropna().unique()), ({}, {})
    for side, table in zip(sides, (true, points[0]), strict=True):
        for row in table.dropna().to_dict("records"):
            side.setdefault(row["filename"], []).append(row)
    metrics = (
        sound_event.SegmentBasedMetrics(labels, 1.0),
        sound_event.EventBasedMetrics(labels, t_collar=0.2, percentage_of_length=0.2),
    )
    merged = []
    for name in true.filename.unique():
        for metric in metrics:
            metric.evaluate(*(side.get(name, []) for side in sides))
        last = {}
        for row in sorted(sides[0].get(name, []), key=lambda row: row["onset"]):
            earlier = last.get(row["event_label"])
            if earlier and row["onset"] <= earlier["offset"]:
                earlier["offset"] = max(earlier["offset"], row["offset"])
            else:
                last[row["event_label"]] = dict(row)
                merged.append(last[row["event_label"]])
    peer = PSDSEval(
        0.5, 0.5, 0.3, ground_truth=pd.DataFrame(merged), metadata=lengths.drop_duplicates()
    )
    for point in points:
        peer.add_operating_point(point)
    stats = [one.results_overall_metrics()["f_measure"]["f_measure"] for one in metrics]
    stats += [peer.psds(0, 0, 100).value, peer.compute_macro_f_score(points[0])[0]]
    return time.perf_counter() - start, stats


def our_dcase(truth, durations, files):
    import truthset as ts
    from truthset.formats import read_sound_event_predictions, read_sound_events

    def scores(truth, durations, files):
        case = read_sound_events(truth, durations=durations)
        found = read_sound_event_predictions(files[0], case, operating_points=files[1:])
        metrics = ts.evaluate(found, case, ts.sound.SoundEventEvaluator()).metrics
        return [metrics[name] for name in ("segment_f1", "event_f1", "psds", "intersection_f1")]

    with tempfile.TemporaryDirectory() as folder:  # One event, for the imports and the kernels.
        one = Path(folder, "one.csv")
        one.write_text("filename,onset,offset,label,duration\na.wav,1,2,dog,10\n")
        scores(one, one, [one])
    start = time.perf_counter()
    stats = scores(truth, durations, files)
    return time.perf_counter() - start, stats


def day():
    """One recording of 24 hours, with 50,000 boxes on each side, through the command."""
    from truthset._cli.app import main

    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("truth", "found"):
            with Path(folder, f"{name}.txt").open("w", newline="") as file:
                writer = csv.writer(file, delimiter="\t")
                writer.writerow(
                    [
                        "Begin Time (s)",
                        "Low Freq (Hz)",
                        "End Time (s)",
                        "High Freq (Hz)",
                        "Species",
                        "Confidence",
                    ]
                )
                writer.writerows(random_events(random, 50_000, 86_398))
        Path(folder, "durations.csv").write_text("filename,duration\ntruth,86400\n")
        files = [
            f"{folder}/truth.txt",
            f"{folder}/found.txt",
            "--durations",
            f"{folder}/durations.csv",
        ]
        sys.argv = ["truthset", "evaluate", "sound-events", *files, "--window", "3"]
        try:
            main()
        except SystemExit as end:
            if end.code:
                raise
    return 0, []


warnings.simplefilter("ignore")
if sys.argv[1] == "sound-dcase":
    data = Path(sys.argv[2], "data", "sound", "dcase2019")
    tables = [data / f"baseline_{one}.csv" for one in THRESHOLDS]
    job = their_dcase if IS_PEER else our_dcase
    seconds, stats = job(data / "dcase2019t4_gt.csv", data / "dcase2019t4_meta.csv", tables)
else:
    seconds, stats = day() if sys.argv[1] == "sound-day" else clips(sys.argv[1] == "sound-boxes")
print(json.dumps({"seconds": seconds, "stats": stats}))

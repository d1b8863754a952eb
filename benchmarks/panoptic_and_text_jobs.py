"""Panoptic quality beside hotcoco, and word and character error rates beside jiwer."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from timing import Line, check_agreement, race

# Each job's peer, and the highest ratio allowed.
JOBS = {"panoptic": ("hotcoco", 1), "transcripts": ("jiwer", 2)}
IMAGES, UTTERANCES = 500, 20_000


def measure(job: str, options: argparse.Namespace) -> Iterator[Line]:
    """Files to numbers, without imports. Our transcripts are stored too."""
    from peers import peer_python

    (peer, limit), folder = JOBS[job], options.workloads / job
    if not (folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        (write_panoptic if job == "panoptic" else write_transcripts)(folder)
        (folder / "done").touch()
    python = [peer_python("more-tasks")] if peer == "jiwer" else []
    contestants = {"truthset": [__file__, job, folder], peer: [*python, __file__, peer, folder]}
    timings = race(contestants, options.turns)
    check_agreement(timings, 1e-9)
    detail = ", ".join(f"{name} {one.seconds:.2f} s" for name, one in timings.items())
    yield Line(job, detail, timings["truthset"].seconds / timings[peer].seconds, limit)


def write_panoptic(folder: Path) -> None:
    """Images of 640 by 480 with three bands of stuff and about twelve things."""
    from PIL import Image, ImageDraw

    random, annotations = np.random.default_rng(0), {"truth": [], "predictions": []}
    for number in range(IMAGES):
        things = np.column_stack(
            [random.uniform(0, (640, 480), (12, 2)), random.uniform(8, 110, (12, 2))]
        )
        bands = [(320, y, 900, 110) for y in (60, 240, 420)]
        ids = random.choice(2**24 - 1, 15, replace=False) + 1
        classes = [*random.integers(80, 133, 3).tolist(), *random.integers(0, 80, 12).tolist()]
        for side, noise in (("truth", 0), ("predictions", 6)):
            image = Image.new("RGB", (640, 480))
            shapes = np.vstack([bands, things]) + random.normal(0, noise, (15, 4))
            for key, (x, y, a, b) in zip(ids.tolist(), abs(shapes), strict=True):
                ImageDraw.Draw(image).ellipse((x - a, y - b, x + a, y + b), key)
            (folder / side).mkdir(exist_ok=True)
            image.save(folder / side / f"{number}.png")
            areas = {r + 256 * g + 65536 * b: count for count, (r, g, b) in image.getcolors()}
            segments = [
                {"id": key, "category_id": kind, "iscrowd": 0, "area": areas[key]}
                for key, kind in zip(ids.tolist(), classes, strict=True)
                if key in areas
            ]
            entry = {"image_id": number, "file_name": f"{number}.png", "segments_info": segments}
            annotations[side].append(entry)
    shared = {
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in range(IMAGES)
        ],
        "categories": [{"id": n, "name": str(n), "isthing": int(n < 80)} for n in range(133)],
    }
    for side, entries in annotations.items():
        (folder / f"{side}.json").write_text(json.dumps(shared | {"annotations": entries}))


def write_transcripts(folder: Path) -> None:
    """Utterances of 13 words on average, with a word error rate near 0.25."""
    random, lines = np.random.default_rng(0), {"truth": [], "predictions": []}
    words = ["".join(random.choice([*"etaoinshr"], random.integers(2, 8))) for _ in range(5000)]
    for number in range(UTTERANCES):
        true = [words[at] for at in random.integers(5000, size=random.integers(4, 23))]
        heard = []
        for word, other, chance in zip(true, true[::-1], random.random(len(true)), strict=True):
            edits = [[other], [other], [other], [], [word, other]]
            heard += edits[int(chance * 20)] if chance < 0.25 else [word]
        for side, text in (("truth", true), ("predictions", heard)):
            lines[side].append(f"utterance-{number} {' '.join(text)}\n")
    for side, rows in lines.items():
        (folder / f"{side}.txt").write_text("".join(rows))


def panoptic(folder: Path):
    from truthset import evaluate
    from truthset.evaluators import PanopticEvaluator
    from truthset.formats import read_panoptic, read_panoptic_predictions

    def run() -> list[float]:
        case = read_panoptic(folder / "truth.json")
        predictions = read_panoptic_predictions(folder / "predictions.json", case)
        metrics = evaluate(predictions, case, PanopticEvaluator()).metrics
        return [metrics[name] for name in ("pq", "sq", "rq")]

    return run


def hotcoco(folder: Path):
    from hotcoco.panoptic import pq_compute

    def run() -> list[float]:
        result = pq_compute(str(folder / "truth.json"), str(folder / "predictions.json"))
        return [result["All"][name] for name in ("pq", "sq", "rq")]

    return run


def transcripts(folder: Path):
    from truthset import Store, evaluate
    from truthset.evaluators import TranscriptEvaluator
    from truthset.formats import read_transcript_predictions, read_transcripts

    def run() -> list[float]:
        case = read_transcripts(folder / "truth.txt")
        predictions = read_transcript_predictions(folder / "predictions.txt", case)
        metrics = evaluate(predictions, case, TranscriptEvaluator(), store=Store()).metrics
        return [metrics[name] for name in ("wer", "cer", "substitutions")]

    return run


def jiwer(folder: Path):
    from jiwer import cer, process_words

    def run() -> list[float]:
        files = (folder / f"{side}.txt" for side in ("truth", "predictions"))
        sides = [[row.partition(" ")[2] for row in f.read_text().splitlines()] for f in files]
        words = process_words(*sides)
        return [words.wer, cer(*sides), words.substitutions]

    return run


if __name__ == "__main__":
    timed = globals()[sys.argv[1]](Path(sys.argv[2]))
    start = time.perf_counter()
    with contextlib.redirect_stdout(sys.stderr):
        stats = timed()
    print(json.dumps({"seconds": time.perf_counter() - start, "stats": stats}))

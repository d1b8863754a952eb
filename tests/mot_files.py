"""Random MOTChallenge folders, on a coarse grid so that ties and exact thresholds are common."""

import numpy as np

import truthset as ts
from truthset.evaluators import TrackingEvaluator
from truthset.formats import read_mot, read_mot_predictions


def write_sequence(folder, name, truth, found, frames=None):
    """Write rows that are text or lists of numbers. Without `frames`, there is no seqinfo.ini."""
    (folder / "truth" / name / "gt").mkdir(parents=True, exist_ok=True)
    (folder / "predictions").mkdir(exist_ok=True)
    for path, rows in (f"truth/{name}/gt/gt.txt", truth), (f"predictions/{name}.txt", found):
        lines = (row if isinstance(row, str) else ",".join(map(str, row)) for row in rows)
        (folder / path).write_text("".join(f"{line}\n" for line in lines))
    if frames is not None:
        info = f"[Sequence]\nname={name}\nseqLength={frames}\nframeRate=25\n"
        (folder / "truth" / name / "seqinfo.ini").write_text(info)


def write_random(folder, seed, benchmark):
    random = np.random.default_rng(seed)
    step, field = (10, 6) if seed % 3 else (0.37, 200)
    for sequence in range(random.integers(1, 4)):
        frames, truth, found = int(random.integers(5, 40)), [], []
        no_truth, no_predictions = random.random((2, frames + 1)) < 0.1
        for track in range(random.integers(2, 9)):
            box = np.append(random.integers(0, field, 2) * step, random.integers(2, 5, 2) * 10)
            kind = random.choice([1, 1, 1, 1, 1, 2, 3, 6, 7, 8, 12]) if track else 1
            flag, found_id = int(track == 0 or random.random() < 0.85), 10 * track
            for frame in range(random.integers(1, 4), frames + 1):
                box[:2] += random.integers(-1, 2, 2) * step * (random.random() < 0.4)
                rest = [-1, -1, -1] if benchmark == "MOT15" else [kind, 0.5]
                if random.random() < 0.9 and not no_truth[frame]:
                    truth.append([frame, track, *box, flag, *rest])
                if random.random() < 0.1:
                    found_id = 10 * track + random.integers(4)
                for copy in range(random.choice([0, 1, 1, 1, 1, 2]) * (not no_predictions[frame])):
                    moved = box + random.integers(-1, 2, 4) * 10 * (random.random(4) < 0.2)
                    found.append([frame, found_id + 5 * copy, *moved, 0.5, -1, -1, -1])
        rows = ([side[at] for at in random.permutation(len(side))] for side in (truth, found))
        write_sequence(folder, f"video-{sequence}", *rows, frames)
    return folder


def score(folder, benchmark=None, store=None, **settings):
    case = read_mot(folder / "truth", benchmark=benchmark)
    found = read_mot_predictions(folder / "predictions", case)
    return ts.evaluate(found, case, TrackingEvaluator(**settings), store=store)

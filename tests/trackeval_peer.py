"""Runs TrackEval in its own environment: `trackeval_peer.py BENCHMARK THRESHOLD FOLDER ...`.

Each folder has `truth` and `predictions`. The last line printed is JSON: under `results`, the
metrics of each folder's sequences and of them all, and the `seconds` and `stats` of the last one.
"""

import json
import sys
import time
from pathlib import Path

import trackeval

NAMES = {
    "hota": "HOTA",
    "det_a": "DetA",
    "ass_a": "AssA",
    "loc_a": "LocA",
    "mota": "MOTA",
    "motp": "MOTP",
    "idf1": "IDF1",
    "id_switches": "IDSW",
    "fragmentations": "Frag",
    "mostly_tracked": "MTR",
    "mostly_lost": "MLR",
    "false_positives": "CLR_FP",
    "false_negatives": "CLR_FN",
}


def named(parts):
    fields = {name: value for part in parts for name, value in part.items()}
    means = {name: getattr(fields[key], "mean", None) for name, key in NAMES.items()}
    return {name: float(mean() if mean else fields[NAMES[name]]) for name, mean in means.items()}


def score(benchmark, threshold, folder):
    names = sorted(path.name for path in (folder / "truth").iterdir())
    dataset = trackeval.datasets.MotChallenge2DBox(
        {
            "GT_FOLDER": str(folder / "truth"),
            "TRACKERS_FOLDER": str(folder),
            "TRACKERS_TO_EVAL": ["predictions"],
            "TRACKER_SUB_FOLDER": "",
            "SKIP_SPLIT_FOL": True,
            "BENCHMARK": benchmark,
            "SEQ_INFO": dict.fromkeys(names),
            "PRINT_CONFIG": False,
        }
    )
    settings = {"THRESHOLD": threshold, "PRINT_CONFIG": False}
    metrics = trackeval.metrics
    results = {metrics.HOTA(): {}, metrics.CLEAR(settings): {}, metrics.Identity(settings): {}}
    for name in names:
        raw = dataset.get_raw_seq_data("predictions", name)
        data = dataset.get_preprocessed_seq_data(raw, "pedestrian")
        for metric, by_sequence in results.items():
            by_sequence[name] = metric.eval_sequence(data)
    combined = named(metric.combine_sequences(parts) for metric, parts in results.items())
    sequences = {name: named(parts[name] for parts in results.values()) for name in names}
    return {"combined": combined, "sequences": sequences}


if __name__ == "__main__":
    results = []
    for at in range(1, len(sys.argv), 3):
        start = time.perf_counter()
        results.append(score(sys.argv[at], float(sys.argv[at + 1]), Path(sys.argv[at + 2])))
    seconds, stats = (
        time.perf_counter() - start,
        [value for _, value in sorted(results[-1]["combined"].items())],
    )
    print(json.dumps({"results": results, "seconds": seconds, "stats": stats}))

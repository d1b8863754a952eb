"""Statistics on declared measures, against plain NumPy and against the built-in classifier."""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from timing import Line, race

JOBS = ("measures",)
SAMPLES, CLASSES, DRAWS = 20_000, 10, 1000


def measure(job: str, options: argparse.Namespace) -> Iterator[Line]:
    """Only the call is timed, on evaluations that were just made."""
    for task, ours, other in (
        ("interval", "ratio", "numpy"),
        ("compare", "ratio f1 ap", "classifier"),
        ("weak_slices", "ratio f1 ap", "classifier"),
    ):
        names = [*ours.split(), other]
        timings = race({name: [__file__, task, name] for name in names}, options.turns)
        unit = timings.pop(other).seconds
        for name, timing in timings.items():
            detail = f"{timing.seconds:.2f} s, {other} {unit:.2f} s"
            yield Line(f"{task}: {name}", detail, timing.seconds / unit, 2)


def numpy_interval() -> float:
    random = np.random.default_rng(0)
    words = random.integers(1, 30, SAMPLES)
    edits = random.binomial(words, 0.1)
    start = time.perf_counter()
    draws = (random.integers(0, SAMPLES, SAMPLES) for _ in range(DRAWS))
    np.quantile([edits[rows].sum() / words[rows].sum() for rows in draws], [0.025, 0.975])
    return time.perf_counter() - start


def truthset_job(task: str, kind: str) -> float:
    import truthset as ts
    from truthset.analysis import compare, interval, weak_slices
    from truthset.annotation import ClassificationLabel, ScoredClassificationLabel
    from truthset.measures import F1, AveragePrecision, Ratio

    @dataclass(frozen=True)
    class Item(ts.TestSample):
        id: int
        site: str
        length: float

    @dataclass(frozen=True)
    class Truth(ts.GroundTruth):
        label: ClassificationLabel

    @dataclass(frozen=True)
    class Guess(ts.Inference):
        label: ScoredClassificationLabel

    class Own(ts.Evaluator):
        score_metric = kind
        measures = {
            "ratio": Ratio("edits", "words", lower_is_better=True),
            "f1": F1(average="macro"),
            "ap": AveragePrecision(),
        }

        def evaluate_sample(self, sample, ground_truth, inference):
            said, true, words = inference.label, ground_truth.label, 1 + sample.id % 30
            metrics = {"edits": words // 2 * (said.label != true.label), "words": words}
            return ts.SampleResult([ts.Match(said, true)], metrics=metrics)

    random = np.random.default_rng(0)
    sites, classes = random.integers(0, 20, SAMPLES), random.integers(0, CLASSES, SAMPLES)
    pairs = [
        (Item(number, f"site {site}", random.random()), Truth(ClassificationLabel(f"c{label}")))
        for number, (site, label) in enumerate(zip(sites, classes, strict=True))
    ]
    case = ts.TestCase("items", pairs)

    def scored(error: float) -> ts.Evaluation:
        said = (classes + (random.random(SAMPLES) < error * (1 + (sites == 3)))) % CLASSES
        found = [Guess(ScoredClassificationLabel(f"c{one}", random.random())) for one in said]
        evaluator = ts.evaluators.ClassificationEvaluator() if kind == "classifier" else Own()
        return ts.evaluate(ts.Predictions("model", found), case, evaluator)

    evaluations = [scored(0.2), scored(0.18)] if task == "compare" else [scored(0.2)]
    call = {"interval": interval, "compare": compare, "weak_slices": weak_slices}[task]
    start = time.perf_counter()
    call(*evaluations, draws=DRAWS, progress=False)
    return time.perf_counter() - start


if __name__ == "__main__":
    seconds = numpy_interval() if sys.argv[2] == "numpy" else truthset_job(*sys.argv[1:])
    print(json.dumps({"seconds": seconds}))

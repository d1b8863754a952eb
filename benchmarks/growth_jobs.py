"""Shapes of data on which a careless method grows faster than the job."""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from timing import Line, race, run

JOBS = ("many-scores", "many-classes", "threads", "growth")
SHAPES = {"samples": (10, 1, 1), "classes": (1, 10, 1), "objects": (1, 1, 10)}
STEPS = ("evaluate", "compare", "weak-slices", "report")
SHORTEST = 0.1  # A time below this is mostly noise, so it is rounded up to it.


def measure(job: str, options: argparse.Namespace) -> Iterator[Line]:
    if job == "threads":
        (threads,) = run([__file__, job]).stats
        yield Line("slicing 40 evaluations", "more threads", threads, 10, "threads")
    else:
        yield from growth() if job == "growth" else many_classes(job, options)


def growth() -> Iterator[Line]:
    """The step of each task that grows most, at ten times the size in one direction."""
    for task, *stats in json.loads(subprocess.check_output([sys.executable, __file__, "growth"])):
        usual, *others = np.maximum(stats, SHORTEST)
        shape, step = np.unravel_index(np.argmax(others / usual), np.shape(others))
        before, after = usual[step], others[shape][step]
        detail = f"{STEPS[step]} on more {list(SHAPES)[shape]}: {before:.2f} to {after:.2f} CPU s"
        yield Line(f"ten times: {task}", detail, float(after / before), 15)


def steps(task: str, factors: tuple[int, int, int]) -> list[float]:
    """The CPU seconds of each of `STEPS`."""
    import truthset as ts
    from growth_tasks import TASKS, make
    from truthset._cli.app import app

    case, models = make(task, *np.multiply(TASKS[task][2], factors).astype(int).tolist())
    with tempfile.TemporaryDirectory() as store, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ts.evaluate(models[1], case, TASKS[task][1](), store=store, progress=False)
        times = [time.process_time()]
        ts.evaluate(models[0], case, TASKS[task][1](), store=store, progress=False)
        times.append(time.process_time())
        for arguments in (
            ["compare", "baseline", "candidate"],
            ["weak-slices", "baseline"],
            ["report", "baseline", "--output", f"{store}/report.html"],
        ):
            with contextlib.redirect_stdout(io.StringIO()):
                status = app([*arguments, "--store", store], standalone_mode=False)
            assert not status, (task, arguments)
            times.append(time.process_time())
    return np.diff(times).tolist()


def all_steps() -> Iterator[list]:
    from growth_tasks import TASKS

    for task in TASKS:
        steps(task, (1, 1, 1))  # Imports, and loads the kernels.
        yield [task, *(steps(task, factors) for factors in [(1, 1, 1), *SHAPES.values()])]


def many_classes(job: str, options: argparse.Namespace) -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([sys.executable, __file__, job, folder], check=True)
        store = ["--store", folder / "store"]

        def evaluate(model: str) -> list:
            files = folder / "truth.csv", folder / f"{model}.csv"
            return ["-m", "truthset", "evaluate", "classification", *files]

        for model in ("baseline", "candidate"):
            run([*evaluate(model), *store])
        question = ["compare", "baseline", "candidate"]
        if job == "many-scores":
            question = ["report", "baseline", "--output", folder / "report.html"]
        contestants = {"evaluate": evaluate("baseline"), job: ["-m", "truthset", *question, *store]}
        unit, timing = race(contestants, options.turns).values()
    detail = f"{timing.process_seconds:.2f} s, evaluate {unit.process_seconds:.2f} s"
    yield Line(f"{job}: {question[0]}", detail, timing.process_seconds / unit.process_seconds, 10)


def write_tables(job: str, folder: Path) -> None:
    """Scores for 5,000 rows of 1,000 classes, or labels for 20,000 rows of 8,400."""
    rows, classes = (5000, 1000) if job == "many-scores" else (20_000, 8400)
    random = np.random.default_rng(0)
    truth, ids = random.permutation(rows) % classes, np.arange(rows)

    def save(name: str, header: list[str], columns: list, formats: list[str]) -> None:
        table, names = np.column_stack([ids, *columns]), ",".join(["id", *header])
        np.savetxt(folder / f"{name}.csv", table, ["s%d", *formats], ",", header=names, comments="")

    save("truth", ["label"], [truth], ["c%d"])
    for model, skill in ("baseline", 0.7), ("candidate", 0.75):
        if job == "many-classes":
            guess = np.where(random.random(rows) < skill, truth, random.integers(0, classes, rows))
            save(model, ["label"], [guess], ["c%d"])
        else:
            logits = random.normal(0, 1, (rows, classes))
            logits[ids, truth] += 4 * skill
            scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
            save(model, [f"c{label}" for label in range(classes)], [scores], ["%.6g"] * classes)


def new_threads() -> int:
    import duckdb  # noqa: F401

    import truthset as ts

    class Length(ts.Evaluator):
        def evaluate_sample(self, sample, ground_truth, inference):
            return ts.SampleResult(metrics={"length": len(sample.text)})

    case = ts.TestCase("words", [(ts.Text("a" * n), ts.GroundTruth()) for n in range(100)])
    model = ts.Model("m", lambda sample: ts.Inference())
    evaluations = [ts.evaluate(model, case, Length()) for _ in range(40)]
    before = len(os.listdir("/proc/self/task"))
    for evaluation in evaluations:
        assert len(evaluation.where("length(text) < 10")) == 10
    return len(os.listdir("/proc/self/task")) - before


if __name__ == "__main__":
    if sys.argv[1] == "threads":
        print(json.dumps({"stats": [new_threads()]}))
    elif sys.argv[1] == "growth":
        print(json.dumps(list(all_steps())))
    else:
        write_tables(sys.argv[1], Path(sys.argv[2]))

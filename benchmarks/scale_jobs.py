"""Ten and forty times the data, a hundred times the evaluations, and starting up."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import Line, command, race
from workloads import sharded, workload

JOBS = ("tenfold", "shards", "big-store", "start")
QUERY = "SELECT status, count(*) FROM matches WHERE evaluation_id = '{}' GROUP BY ALL"


def measure(job: str, options: argparse.Namespace) -> Iterator[Line]:
    jobs = {"tenfold": tenfold, "shards": shards, "big-store": big_store, "start": start}
    yield from jobs[job](options)


def tenfold(options: argparse.Namespace) -> Iterator[Line]:
    """The whole storing process."""
    contestants = {
        f"{images:,} images": command(
            workload("box", options.workloads, options.tools, images), "box"
        )
        for images in (options.images, 10 * options.images)
    }
    timings = race(contestants, options.turns)
    small, large = timings.values()
    detail = ", ".join(f"{name} {one.process_seconds:.2f} s" for name, one in timings.items())
    yield Line("ten times the data", detail, large.process_seconds / small.process_seconds, 12)
    yield Line("ten times: peak memory", "", large.megabytes, 1200, "MB")


def shards(options: argparse.Namespace) -> Iterator[Line]:
    """The whole storing process, on forty times the data in four shards, against ten times."""
    sizes = options.workloads, options.tools, 10 * options.images
    contestants = {
        "one file": command(workload("box", *sizes), "box"),
        "shards": command(sharded(*sizes, 4), "box"),
    }
    one, many = race(contestants, min(options.turns, 3)).values()
    detail = f"ten times {one.process_seconds:.2f} s, forty times {many.process_seconds:.2f} s"
    yield Line("forty times, in shards", detail, many.process_seconds / one.process_seconds, 5)
    yield Line("forty times: peak memory", "", many.megabytes, 2500, "MB")


def big_store(options: argparse.Namespace) -> Iterator[Line]:
    """Whole commands, on stores of 10 and of 1,000 evaluations of 100 images."""
    files = workload("box", options.workloads, options.tools, 100)
    with tempfile.TemporaryDirectory() as folder:
        stores = {}
        for count in (10, 1000):
            path = Path(folder, str(count))
            filling = [sys.executable, __file__, path, str(count), *files]
            stores[path] = subprocess.check_output(filling, text=True).strip()
        for name, arguments in {
            "list": lambda _: ["list"],
            "show by model": lambda _: ["show", "model-5"],
            "query one": lambda one: ["sql", QUERY.format(one)],
        }.items():
            contestants = {
                path.name: ["-m", "truthset", *arguments(one), "--store", path]
                for path, one in stores.items()
            }
            few, many = (one.process_seconds for one in race(contestants, options.turns).values())
            detail = f"10 in {few:.2f} s, 1,000 in {many:.2f} s"
            yield Line(f"1,000 evaluations: {name}", detail, many / few, 1.5)


def start(options: argparse.Namespace) -> Iterator[Line]:
    contestants = {"--help": ["-m", "truthset", "--help"], "import numpy": ["-c", "import numpy"]}
    ours, numpy = (one.process_seconds for one in race(contestants, options.turns).values())
    yield Line("starting", f"--help {ours:.3f} s, import numpy {numpy:.3f} s", ours / numpy, 3)


def fill(store: str, count: str, truth: str, predictions: str) -> str:
    """Store the same predictions under many names, and return the last id."""
    import truthset as ts

    case = ts.formats.read_coco(truth)
    for number in range(int(count)):
        found = ts.formats.read_coco_predictions(predictions, case, name=f"model-{number}")
        evaluation = ts.evaluate(found, case, ts.evaluators.DetectionEvaluator(), store=store)
    return evaluation.id


if __name__ == "__main__":
    print(fill(*sys.argv[1:]))

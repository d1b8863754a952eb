"""Times processes in turns, under caps on memory and time."""

from __future__ import annotations

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from jobs import summary_numbers

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "tests"))  # For `peers`.

GRAPH_METRICS = ("mR@20", "R@20", "mR@50", "R@50", "mR@100", "R@100", "InstR", "PRank")
TOLERANCE = 1e-12
MOST_MEMORY, MOST_CPU_SECONDS = 16 * 2**30, 900


@dataclass
class Timing:
    """One contestant's seconds as it measured them, and its whole process's seconds and memory."""

    seconds: float
    process_seconds: float
    megabytes: float
    stats: list[float]


@dataclass
class Line:
    """One figure and its target."""

    job: str
    detail: str
    figure: float
    limit: float
    unit: str = "x"

    def __str__(self) -> str:
        verdict = "met" if self.figure <= self.limit else "MISSED"
        figures = f"{self.figure:.2f} {self.unit} (at most {self.limit:.3g})"
        return f"{self.job:<34}{figures:<28}{verdict:<8}{self.detail}"


def limit_resources() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))


def run(arguments: list, **environment: str) -> Timing:
    """Run Python with a new store, and time it. The first argument may be another interpreter."""
    python = [] if Path(arguments[0]).name == "python" else [sys.executable]
    with tempfile.TemporaryDirectory() as store, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            [*python, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=errors,
            env={**os.environ, "TRUTHSET_STORE": store, **environment},
            preexec_fn=limit_resources,
        )
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        elapsed = time.perf_counter() - start
        if status:
            errors.seek(0)
            sys.exit(f"{arguments} failed:\n{errors.read().decode()}")
    result = reported(output.decode(), is_sgbench="sgbench" in arguments)
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Timing(result.get("seconds", elapsed), elapsed, megabytes, result.get("stats", []))


def reported(output: str, *, is_sgbench: bool) -> dict:
    """What a process printed last, with the numbers to compare under `stats`."""
    if is_sgbench:
        printed = dict(line.split(": ") for line in output.splitlines())
        return {"stats": [float(printed[name]) for name in GRAPH_METRICS]}
    last = output.rstrip().rpartition("\n")[2]
    result = json.loads(last) if last.startswith("{") else {}
    if result.get("task") == "scene-graph":
        result["stats"] = [result["metrics"][name] for name in GRAPH_METRICS]
    elif "stats" not in result and "metrics" in result:
        result["stats"] = summary_numbers(result["metrics"])
    return result


def race(contestants: dict[str, list], turns: int) -> dict[str, Timing]:
    """A first turn, which is not counted, compiles the kernels and warms the file cache."""
    rounds = [{name: run(one) for name, one in contestants.items()} for _ in range(turns + 1)][1:]
    return {
        name: Timing(
            statistics.median(one[name].seconds for one in rounds),
            statistics.median(one[name].process_seconds for one in rounds),
            max(one[name].megabytes for one in rounds),
            rounds[0][name].stats,
        )
        for name in contestants
    }


def check_agreement(timings: dict[str, Timing], tolerance: float = TOLERANCE) -> None:
    ours = timings["truthset"].stats
    for name, timing in timings.items():
        gap = max(abs(a - b) for a, b in zip(ours, timing.stats, strict=True))
        if not gap <= tolerance:
            sys.exit(f"truthset and {name} disagree by {gap}")


def command(files: tuple[Path, Path], geometry: str) -> list:
    return ["-m", "truthset", "evaluate", "detection", *files, "--geometry", geometry, "--json"]

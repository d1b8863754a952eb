"""The viewer, with the 500,000-detection evaluation open.

A change of filter is every request that the page then makes for its slice, one after another, until
the last byte: the page itself (counts of fields' values, metrics, classes and a page of the
gallery), its plots (curves, calibration and confusion matrix) and its error types. Each filter is
new to the server, and keeps four fifths of the samples or more. The browser's drawing is left out,
and so are the two panels that come later, intervals and weak slices, whose times are given beside.
It is timed again with a class in focus, and so is the first click on a class and on an error type.
"""

from __future__ import annotations

import argparse
import contextlib
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from timing import Line, command, race
from workloads import workload

JOBS = ("viewer",)
AT_ONCE, LATER = ("", "/panels/plots", "/panels/errors"), ("/panels/intervals", "/panels/slices")


def measure(job: str, options: argparse.Namespace) -> Iterator[Line]:
    files = workload("box", options.workloads, options.tools, options.images)
    evaluating = command(files, "box")
    whole = race({"evaluate": evaluating}, options.turns)["evaluate"].process_seconds
    with tempfile.TemporaryDirectory() as store:
        stored = [sys.executable, *map(str, evaluating), "--model", "detector", "--store", store]
        subprocess.run(stored, check=True, capture_output=True)
        with serving(store) as url:
            page = f"{url}/evaluations/detector"
            opening = sum(fetch(page + part, "")[0] for part in AT_ONCE)
            filters = [
                f"brightness > {0.2 * turn / options.turns:.4f}"
                for turn in range(options.turns + 1)
            ]
            turns = [
                {part: fetch(page + part, where)[0] for part in (*AT_ONCE, *LATER)}
                for where in filters
            ][1:]
            shown = fetch(page, filters[-1])[1]
            thumbnails = shown.count('class="thumb"')
            label = urllib.parse.unquote(re.search(r"[?;]label=([^#&]+)", shown)[1])
            clicks = [
                fetch(page, filters[-1], **focus)[0]
                for focus in ({"label": label}, {"error": "background"})
            ]
            focused = statistics.median(
                sum(fetch(page + part, f"{where}1", label=label)[0] for part in AT_ONCE)
                for where in filters[1:]
            )

        def median(*parts: str) -> float:
            return statistics.median(sum(turn[part] for part in parts) for turn in turns)

        detail = (
            f"{median(*AT_ONCE):.3f} s, evaluate {whole:.2f} s; then intervals "
            f"{median(LATER[0]):.2f} s and weak slices {median(LATER[1]):.2f} s; "
            f"opening it {opening:.2f} s"
        )
        yield Line("viewer: change of filter", detail, median(*AT_ONCE) / whole, 0.25)
        detail = (
            f"{focused:.3f} s; clicking a class {clicks[0]:.2f} s, an error type {clicks[1]:.2f} s"
        )
        yield Line("viewer: the same, in a focus", detail, focused / whole, 0.25)
        yield Line("viewer: gallery page", f"of {options.images:,}", thumbnails, 50, "samples")

        report, start = Path(store, "report.html"), time.perf_counter()
        reporting = ["report", "detector", "--output", str(report), "--store", store]
        subprocess.run(
            [sys.executable, "-m", "truthset", *reporting], check=True, capture_output=True
        )
        detail = f"made in {time.perf_counter() - start:.1f} s; the workload has no photographs"
        yield Line("viewer: report", detail, report.stat().st_size / 1e6, 10, "MB")


@contextlib.contextmanager
def serving(store: str) -> Iterator[str]:
    viewing = [sys.executable, "-m", "truthset", "view", "--port", "0", "--store", store]
    with subprocess.Popen(viewing, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            fetch(url, "")
            yield url
        finally:
            process.terminate()


def fetch(url: str, where: str, **focus: str) -> tuple[float, str]:
    """The seconds that a request takes, and its answer, which must hold results."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    start = time.perf_counter()
    with direct.open(f"{url}?{urllib.parse.urlencode({'where': where, **focus})}") as response:
        content = response.read()
    seconds, text = time.perf_counter() - start, content.decode()
    if 'class="card' not in text or 'aria-invalid="true"' in text:
        sys.exit(f"{url} with the filter {where!r} gave no results:\n{text[:2000]}")
    return seconds, text

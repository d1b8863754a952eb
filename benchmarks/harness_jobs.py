"""The blind-testing harness: against sail-on-client, under load, and over many rounds."""

from __future__ import annotations

import argparse
import contextlib
import gzip
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness_session import DOMAIN, KINDS, TEST, take_round, take_test
from timing import HERE, Line, check_agreement, race

JOBS = ("harness-local", "harness-load", "harness-rounds")
ROUND_SIZE, SESSIONS, MANY_ROUNDS = 100, 50, 500


def measure(job: str, options: argparse.Namespace) -> Iterator[Line]:
    jobs = {"harness-local": local, "harness-load": load, "harness-rounds": rounds}
    with tempfile.TemporaryDirectory() as folder:
        yield from jobs[job](options.tools.parent / "data" / "sail-on", Path(folder), options.turns)


def local(data: Path, folder: Path, turns: int) -> Iterator[Line]:
    """Both keep the posts on disk. truthset also syncs each one, and stores the evaluation."""
    from peers import peer_python

    write_rounds(folder, canned(data))
    script = HERE / "harness_session.py"
    contestants = {
        "truthset": [script, "truthset", data, folder],
        "sail-on-client": [peer_python("sail-on-local"), script, "sail-on-client", data, folder],
    }
    timings = race(contestants, turns)
    check_agreement(timings, 1e-9)
    ours, theirs = timings.values()
    for name, field in ("LocalHarness", "seconds"), ("LocalHarness: process", "process_seconds"):
        mine, other = getattr(ours, field), getattr(theirs, field)
        yield Line(
            name, f"truthset {mine:.2f} s, sail-on-client {other:.2f} s", mine / other, 1 / 3
        )


def load(data: Path, folder: Path, turns: int) -> Iterator[Line]:
    """Each session's feedback and scores must be those of one alone."""
    import truthset as ts

    write_rounds(folder, canned(data))
    with serving(data, folder) as url:
        run = lambda: take_test(ts.harness.ParHarness(url, folder / "saved"), folder)  # noqa: E731
        alone, start = run(), time.perf_counter()
        with ThreadPoolExecutor(SESSIONS) as pool:
            jobs = [pool.submit(run) for _ in range(SESSIONS)]
        seconds = time.perf_counter() - start
    wrong = sum(bool(job.exception()) or job.result() != alone for job in jobs)
    wrong += abs(len(ts.Store(folder / "store").evaluations()) - SESSIONS - 1)
    yield Line(f"{SESSIONS} sessions at once", f"all in {seconds:.1f} s", wrong, 0, "wrong")


def rounds(data: Path, folder: Path, turns: int) -> Iterator[Line]:
    """The late rounds of one session take turns with the early rounds of another."""
    from truthset.harness import ParHarness

    count, source = MANY_ROUNDS * ROUND_SIZE, data / "OND" / DOMAIN
    header, *truth = (source / f"{TEST}_single_df.csv").read_text().splitlines()

    def repeated(lines: list[str]) -> list[str]:
        return [f"{row}/{lines[row % len(lines)]}" for row in range(count)]

    (tests := folder / "data" / "OND" / DOMAIN).mkdir(parents=True)
    (tests / "long_single_df.csv").write_text("\n".join([header, *repeated(truth)]))
    metadata = {"known_classes": 414, "round_size": ROUND_SIZE, "feedback_max_ids": 10}
    (tests / "long_metadata.json").write_text(json.dumps(metadata))
    write_rounds(folder, {kind: repeated(lines) for kind, lines in canned(data).items()})
    with serving(folder / "data", folder) as url:
        harness = ParHarness(url, folder / "saved")
        old, new = (harness.session_request(["long"], "OND", DOMAIN, name) for name in "ab")

        def cost(session: str, number: int) -> float:
            start = time.perf_counter()
            take_round(harness, session, "long", number, folder)
            harness.get_feedback_request([], "score", "long", number, session)
            harness.evaluate_round_wise("long", number, session)
            return time.perf_counter() - start

        for number in range(MANY_ROUNDS - 50):
            cost(old, number)
        pairs = [(cost(new, at), cost(old, MANY_ROUNDS - 50 + at)) for at in range(50)]
    early, late = (1000 * statistics.median(one) for one in zip(*pairs, strict=True))
    detail = f"first 50 of {MANY_ROUNDS} {early:.1f} ms each, last 50 {late:.1f} ms"
    yield Line("a late round", detail, late / early, 1.2)


def canned(data: Path) -> dict[str, list[str]]:
    paths = {kind: next((data / "canned").glob(f"{TEST}_{kind}.csv*")) for kind in KINDS}
    contents = {kind: path.read_bytes() for kind, path in paths.items()}
    contents["classification"] = gzip.decompress(contents["classification"])
    return {kind: content.decode().splitlines() for kind, content in contents.items()}


def write_rounds(folder: Path, answers: dict[str, list[str]]) -> None:
    for kind, lines in answers.items():
        for number, start in enumerate(range(0, len(lines), ROUND_SIZE)):
            text = "\n".join(lines[start : start + ROUND_SIZE]) + "\n"
            (folder / f"{kind}.{number}.csv").write_text(text)


@contextlib.contextmanager
def serving(data: Path, folder: Path) -> Iterator[str]:
    command = [
        "-m",
        "truthset",
        "harness",
        "serve",
        data,
        "--port",
        "0",
        "--store",
        folder / "store",
    ]
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()

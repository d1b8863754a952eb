"""Runs truthset beside its peers, checks that the numbers agree, and prints the ratios.

Contestants take turns, one process at a time, and each figure is the median of its turns. The exit
status is 1 if numbers disagree or a target is missed.
"""

from __future__ import annotations

import argparse
import compileall
import importlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import HERE, TOLERANCE, Line, check_agreement, command, race, run
from truthset_native import core_count
from workloads import workload

sys.path.append(str(HERE.parent / "tests"))
from peers import REQUIREMENTS, peer_python

FAST_PEERS = ("hotcoco", "ultrafast-pycocotools")
PEER_GEOMETRY = {"box": "bbox", "mask": "segm", "keypoints": "keypoints"}
# Jobs whose one script runs on truthset and on a peer: the peer, and the highest ratio allowed.
SAME_JOB_TWICE = {
    "matching": ("kolena", 0.1),
    "classification": ("scikit-learn", 1),
    "resnet": ("maite", 1.05),
    "metric": ("torchmetrics", 0.1),
    "accumulator": ("torchmetrics", 0.1),
}
# The sound workloads: the peers, and the highest ratio allowed.
SOUND = {
    "sound-intervals": ("soundevent", 0.05),
    "sound-boxes": ("soundevent", 0.05),
    "sound-dcase": ("sed_eval and psds_eval", 0.1),
}
# The scene graph workloads: their images, and the highest ratio to SGBench allowed.
GRAPHS = {"graph-boxes": (2177, 1 / 2), "graph-masks": (500, 0.6)}
# Jobs whose module measures them.
MODULES = {
    job: module
    for module in (importlib.import_module(path.stem) for path in sorted(HERE.glob("*_jobs.py")))
    for job in module.JOBS
}
JOBS = (
    "box",
    "mask",
    "keypoints",
    "slices",
    "objects",
    "overhead",
    "compile",
    *SAME_JOB_TWICE,
    *SOUND,
    "sound-day",
    *GRAPHS,
    *MODULES,
)


def scoring(geometry: str, files: tuple[Path, Path], options: argparse.Namespace) -> Iterator[Line]:
    def peer(name: str) -> list:
        return [options.tools / "run_coco_peer.py", name, *files, PEER_GEOMETRY[geometry]]

    contestants = {"truthset": [HERE / "jobs.py", "files", *files, geometry]}
    contestants |= {name: peer(name) for name in FAST_PEERS}
    if geometry == "box":
        contestants["command"] = command(files, geometry)
    timings = race(contestants, options.turns)
    if not options.skip_pycocotools:
        timings["pycocotools"] = run(peer("pycocotools"))
    check_agreement(timings)

    detail = ", ".join(
        f"{name} {one.seconds:.2f} s" for name, one in timings.items() if name != "command"
    )
    ratio = timings["truthset"].seconds / min(timings[name].seconds for name in FAST_PEERS)
    yield Line(f"{geometry}: files to numbers", detail, ratio, 0.6 if geometry == "box" else 0.8)
    if ours := timings.get("command"):
        best = min(FAST_PEERS, key=lambda name: timings[name].process_seconds)
        theirs = timings[best]
        detail = f"truthset {ours.process_seconds:.2f} s, {best} {theirs.process_seconds:.2f} s"
        yield Line(
            "box: process, storing", detail, ours.process_seconds / theirs.process_seconds, 1.3
        )
        yield Line(
            "box: peak memory", f"{best} {theirs.megabytes:.0f} MB", ours.megabytes, 600, "MB"
        )


def scene_graphs(job: str, options: argparse.Namespace) -> Iterator[Line]:
    """Whole processes, of which only ours stores its matches. SGBench has its faster setting."""
    images, limit = GRAPHS[job]
    folder = options.workloads / f"{job}-{images}"
    if not (folder / "truth.json").exists():
        script = [HERE / "scene_graphs.py", folder, job.removeprefix("graph-"), str(images)]
        subprocess.run([sys.executable, *script], check=True)
    files = [folder / "truth.json", folder / "predictions", "--gt-masks", folder]
    contestants = {"truthset": ["-m", "truthset", "evaluate", "scene-graph", *files, "--json"]}
    for workers in (0, core_count()):
        peer = [
            peer_python("sgbench"),
            "-m",
            "sgbench",
            *files[: 4 if "masks" in job else 2],
            "--workers",
            workers,
        ]
        contestants[f"sgbench with {workers} workers"] = peer
    timings = race(contestants, options.turns)
    check_agreement(timings)
    ours, *theirs = (one.process_seconds for one in timings.values())
    detail = ", ".join(
        f"{name} {one.process_seconds:.2f} s and {one.megabytes:.0f} MB"
        for name, one in timings.items()
    )
    yield Line(job, detail, ours / min(theirs), limit)


def measure(job: str, options: argparse.Namespace) -> Iterator[Line]:
    def files(geometry: str, images: int = options.images) -> tuple[Path, Path]:
        return workload(geometry, options.workloads, options.tools, images)

    if job in MODULES:
        yield from MODULES[job].measure(job, options)
    elif job in PEER_GEOMETRY:
        yield from scoring(job, files(job), options)
    elif job == "slices":
        jobs = {"truthset": "slices", "hotcoco": "hotcoco_slices"}
        timings = race(
            {name: [HERE / "jobs.py", one, *files("box")] for name, one in jobs.items()},
            options.turns,
        )
        check_agreement(timings)
        ours, theirs = (timing.seconds for timing in timings.values())
        count = len(timings["truthset"].stats) // 12
        yield Line(
            f"{count} slices",
            f"truthset {ours:.2f} s, hotcoco {theirs:.2f} s",
            ours / theirs,
            1 / 3,
        )
    elif job in SAME_JOB_TWICE:
        peer, limit = SAME_JOB_TWICE[job]
        script = HERE / f"{job}.py"
        python = [peer_python(peer)] if peer in REQUIREMENTS else []
        timings = race(
            {"truthset": [script, "truthset"], peer: [*python, script, peer]}, options.turns
        )
        check_agreement(timings, 1e-6 if peer == "torchmetrics" else TOLERANCE)  # It has 32 bits.
        detail = ", ".join(f"{name} {one.seconds:.2f} s" for name, one in timings.items())
        yield Line(job, detail, timings["truthset"].seconds / timings[peer].seconds, limit)
    elif job in SOUND:
        (peer, limit), script = SOUND[job], [HERE / "sound.py", job, options.tools.parent]
        timings = race({"truthset": script, peer: [peer_python("sound"), *script]}, options.turns)
        check_agreement(timings, 1e-9)
        detail = ", ".join(f"{name} {one.seconds:.3f} s" for name, one in timings.items())
        yield Line(job, detail, timings["truthset"].seconds / timings[peer].seconds, limit)
    elif job in GRAPHS:
        yield from scene_graphs(job, options)
    elif job == "sound-day":
        timing = race({"truthset": [HERE / "sound.py", job]}, options.turns)["truthset"]
        yield Line(job, "the whole process", timing.process_seconds, 10, "s")
        yield Line(f"{job}: memory", "", timing.megabytes, 1000, "MB")
    elif job == "overhead":
        sources = {name: [HERE / "jobs.py", "overhead", name] for name in ("predictions", "model")}
        for name, timing in race(sources, options.turns).items():
            yield Line(f"overhead: {name}", "a sample, stored", timing.seconds * 1e6, 50, "µs")
    elif job == "objects":
        timing = race({"truthset": [HERE / "jobs.py", "box"]}, options.turns)["truthset"]
        yield Line("one validated box", "", timing.seconds * 1e6, 4, "µs")
    else:
        arguments = command(files("mask", 10), "mask")  # Masks need the most kernels.
        with tempfile.TemporaryDirectory() as cache:
            folders = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "TMPDIR"), cache)
            cold, warm = (run(arguments, **folders) for _ in range(2))
        yield Line("compiling kernels", "", cold.process_seconds - warm.process_seconds, 20, "s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}; by default all"
    )
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--turns", type=int, default=7)
    parser.add_argument("--skip-pycocotools", action="store_true", help="it takes minutes")
    parser.add_argument("--tools", type=Path, default=HERE.parent.parent / "shared" / "tools")
    parser.add_argument("--workloads", type=Path, default=HERE / "workloads")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"there is no job {min(unknown)}")
    if not (options.tools / "run_coco_peer.py").exists():
        parser.error(f"{options.tools} has no run_coco_peer.py: name its folder with --tools")
    # The peers' bytecode was made when they were installed. An editable install's may be absent.
    for layer in ("native", "schemas", "evaluators", "sdk"):
        compileall.compile_dir(HERE.parent / layer, quiet=1)
    missed = False
    for job in options.jobs or JOBS:
        for line in measure(job, options):
            print(line, flush=True)
            missed |= line.figure > line.limit
    sys.exit(missed)


if __name__ == "__main__":
    main()

"""Evaluations whose inferences are larger than the memory that they are allowed."""

from __future__ import annotations

import argparse
import json
import resource
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass

from timing import Line, run

JOBS = ("large-inferences",)
COUNT, BYTES = 40_000, 50_000


def measure(job: str, options: argparse.Namespace) -> Iterator[Line]:
    """The calling process's peak memory: Ray's workers are not counted."""
    for executor in ("local", "ray"):
        for payload in ("text", "array"):
            *seconds, megabytes = run([__file__, executor, payload, COUNT]).stats
            steps = zip(("evaluate", "slice", "rerun", "compare"), seconds, strict=True)
            detail = ", ".join(f"{step} {value:.1f} s" for step, value in steps)
            yield Line(f"2 GB of {payload}, {executor}", detail, megabytes, 1000, "MB")


def stream(executor: str, payload: str, count: str) -> list[float]:
    """Evaluate, slice, evaluate again on the saved inferences, and compare."""
    import numpy as np

    import truthset as ts
    from truthset.analysis import compare

    @dataclass(frozen=True)
    class Prompt(ts.TestSample):
        id: int
        site: str

    @dataclass(frozen=True)
    class Answer(ts.Inference):
        text: str = ""
        array: tuple[float, ...] = ()

    def infer(prompt: Prompt) -> Answer:
        random = np.random.default_rng(prompt.id)  # So that the store cannot compress them.
        if payload == "text":
            return Answer(text=random.bytes(BYTES // 2).hex())
        return Answer(array=random.random(BYTES // 8))

    class Share(ts.Evaluator):
        def evaluate_sample(self, sample, ground_truth, inference):
            share = inference.text.count("a") / BYTES + sum(inference.array) * 8 / BYTES
            return ts.SampleResult([ts.Match(None, sample.site)], score=share)

    pairs = [(Prompt(n, f"site {n % 9}"), ts.GroundTruth()) for n in range(int(count))]
    arguments = ts.Model("large", infer, version=1), ts.TestCase("prompts", pairs), Share()
    times = [time.perf_counter()]
    first = ts.evaluate(*arguments, store=ts.Store(), executor=executor)
    times.append(time.perf_counter())
    assert first.where("site = 'site 3'").score != first.score
    times.append(time.perf_counter())
    second = ts.evaluate(*arguments, store=ts.Store(), executor=executor)
    times.append(time.perf_counter())
    assert (second.reused, second.score) == (int(count), first.score)
    compare(first, ts.Store().evaluation(second.id))
    times.append(time.perf_counter())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return [*np.diff(times).tolist(), peak * (1 if sys.platform == "darwin" else 1024) / 1e6]


if __name__ == "__main__":
    print(json.dumps({"stats": stream(*sys.argv[1:])}))

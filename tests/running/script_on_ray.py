"""A user's script, whose types Ray's workers cannot import. It starts no Ray of its own."""

from __future__ import annotations

import enum
import functools
import threading
from dataclasses import dataclass, field

import pydantic

import truthset as ts
from truthset.annotation import ScoredLabel


class Parity(enum.Enum):
    even = 0
    odd = 1


@dataclass(frozen=True, slots=True)
class Sum(ts.TestSample):
    terms: list[int]

    def total(self):
        return sum(self.terms)


@pydantic.dataclasses.dataclass(frozen=True)
class Solution(ts.GroundTruth):
    parity: Parity


@dataclass(frozen=True)
class Guess(ts.Inference):
    parity: Parity
    doubt: Doubt
    notes: list[Note] = field(default_factory=list)

    def __post_init__(self):
        assert self.doubt.size >= 0


@dataclass(frozen=True)
class Doubt(ts.DataObject):
    size: float

    def __init__(self, percent):
        object.__setattr__(self, "size", percent / 100)


@pydantic.dataclasses.dataclass(frozen=True)
class Note(ScoredLabel):
    author: str = "me"


@functools.cache
def network():
    return threading.Lock(), 3  # Like a real runtime, it cannot be pickled.


def guess(sample):
    notes = [Note("long", "0.5")] * (len(sample.terms) > 3)
    return Guess(sample.total() % network()[1] % 2, Doubt(sample.total()), notes)


class SameParity(ts.Evaluator):
    def evaluate_sample(self, sample, ground_truth, inference):
        is_right = ground_truth.parity is inference.parity
        metrics = {"total": sample.total(), "parity": inference.parity}
        return ts.SampleResult([ts.Match(inference.doubt, None)], float(is_right), metrics)


if __name__ == "__main__":
    import ray

    pairs = [(Sum(range(n)), Solution(sum(range(n)) % 2)) for n in range(30)]
    ts.Store().save(ts.TestCase("sums", pairs))
    model = ts.Model("guesser", guess)
    alone = ts.evaluate(model, ts.TestCase("sums", pairs), SameParity())
    spread = ts.evaluate(model, ts.Store().test_case("sums"), SameParity(), executor="ray")
    assert list(spread) == list(alone)
    assert (spread.score, spread.metrics) == (alone.score, alone.metrics)
    assert type(spread[9].inference.notes[0]) is Note
    assert not ray.is_initialized()
    print("equal")

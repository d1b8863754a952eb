"""Does the jobs that it reads from stdin, and pauses in each at a given step until it reads a line.

A job is a line of JSON: its name, the store, another store, and the step. It prints `paused`, and
at the end the number of steps that it took.
"""

import contextlib
import itertools
import json
import os
import sys
from pathlib import Path

import pytest
from os_calls import wrap_os_call
from upkeep import case_of, score

import truthset as ts
from quiz import TestCase, TestSuite, pairs
from truthset._core.store.copying import copy_evaluations


@contextlib.contextmanager
def at_step(step, action):
    """Act before a call that lists or changes a folder. Yields a counter of those calls."""
    calls = itertools.count()

    def counted(function):
        def call(*arguments, **options):
            if next(calls) == step:
                action()
            return function(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)  # Only for speed.
        for name in ("listdir", "rename", "mkdir", "rmdir"):
            wrap_os_call(name, counted, patch.setattr)
        yield calls


def old_suite():
    return ts.TestSuite("all", [case_of(1), case_of(7, name="crashed")])


def edit(store, other):
    os.environ["TRUTHSET_STORE"] = str(store)
    case = TestCase("quiz case", test_samples=pairs(8), reset=True)
    TestSuite("quiz suite", test_cases=[case], reset=True)


JOBS = {
    "evaluate": lambda store, other: score(store, old_suite(), version="1"),
    "save": lambda store, other: ts.Store(store).save(old_suite()),
    "add": lambda store, other: ts.Store(store).add(ts.Store(other).evaluation("m")),
    "copy": lambda store, other: copy_evaluations(other, store),
    "edit": edit,
}


def pause():
    print("paused", flush=True)
    sys.stdin.readline()


if __name__ == "__main__":
    while line := sys.stdin.readline():
        job, store, other, step = json.loads(line)
        with at_step(step, pause) as calls:
            JOBS[job](Path(store), Path(other))
        print(next(calls), flush=True)

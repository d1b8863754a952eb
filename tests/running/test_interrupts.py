"""Ctrl-C ends a run whatever it is waiting for.

A signal does not wake a waiting thread if it came just before the wait, or went to another thread.
The first cannot be arranged, so these programs do the second.
"""

import signal
import subprocess
import sys

import pytest

from support import started

INTERRUPTED = """
import asyncio, os, signal, sys, threading, time
import truthset as ts

hanging, announce = os.pipe()

def interrupt():
    os.read(hanging, 1)
    time.sleep(0.5)  # For the main thread to begin its wait.
    signal.raise_signal(signal.SIGINT)

def hang(*_):
    os.write(announce, b".")
    time.sleep(3600)

async def hang_async(*_):
    os.write(announce, b".")
    await asyncio.sleep(3600)

class Hanging(ts.Evaluator):
    evaluate_sample = hang

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt, daemon=True).start()
case = ts.TestCase("c", [(ts.Text(word), ts.GroundTruth()) for word in "abcdef"])
quick = ts.Model("quick", lambda sample: ts.Inference())
"""

RUNS = {
    "workers": "ts.evaluate(quick, case, Hanging(), workers=2)",
    "concurrent evaluator": "ts.evaluate(quick, case, Hanging(), concurrency=4)",
    "concurrent model": "ts.evaluate(ts.Model('m', hang), case, ts.Evaluator(), concurrency=4)",
    "async model": "ts.evaluate(ts.Model('m', hang_async), case, ts.Evaluator())",
    "concurrent async model": (
        "ts.evaluate(ts.Model('m', hang_async), case, ts.Evaluator(), concurrency=4)"
    ),
}


def ending(program):
    with started([sys.executable, "-c", INTERRUPTED + program], stderr=subprocess.PIPE) as process:
        errors = process.communicate(timeout=60)[1]
    return process.returncode, errors


@pytest.mark.parametrize("run", RUNS)
def test_ctrl_c_does_not_wait_for_calls_that_hang(run):
    status, errors = ending(RUNS[run])
    assert (status, errors.splitlines()[-1]) == (-signal.SIGINT, b"KeyboardInterrupt")


def test_ctrl_c_does_not_wait_for_a_commands_query():
    program = "from truthset._cli.interrupts import interruptibly\ninterruptibly('querying', hang)"
    assert ending(program)[0] == 130

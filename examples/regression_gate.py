"""A gate for CI: the model on this branch may not ship if it is worse than the released one.

A CI job runs the command at the end, and fails with it. docs/guides/gates.md has such a job.
"""

import random
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import truthset as ts
from truthset.annotation import ClassificationLabel
from truthset.evaluators import ClassificationEvaluator

GATES = """
[[gate]]
metric = "accuracy"
min = 0.85

[[gate]]
name = "no scanner gets clearly worse"
by = "scanner"
max_regression = 0.01
mode = "lenient"
"""


@dataclass(frozen=True)
class Scan(ts.Image):
    scanner: str


@dataclass(frozen=True)
class Diagnosis(ts.GroundTruth):
    label: ClassificationLabel


@dataclass(frozen=True)
class Reading(ts.Inference):
    label: ClassificationLabel


CLASSES = [ClassificationLabel(name) for name in ("clear", "fracture", "implant")]
truths = {
    Scan(f"{number}.png", "portable" if number % 5 == 0 else "fixed"): CLASSES[number % 3]
    for number in range(1500)
}
case = ts.TestCase("wrists", [(scan, Diagnosis(label)) for scan, label in truths.items()])


def reader(name: str, accuracy: dict[str, float]) -> ts.Model:
    """Simulate a model with the given accuracy on each scanner."""

    def read(scan: Scan) -> Reading:
        is_correct = random.Random(scan.locator).random() < accuracy[scan.scanner]
        return Reading(CLASSES[(CLASSES.index(truths[scan]) + (not is_correct)) % 3])

    return ts.Model(name, read)


if __name__ == "__main__":
    # The branch is better overall, and worse on portable scanners.
    for model in (
        reader("released", {"fixed": 0.88, "portable": 0.88}),
        reader("branch", {"fixed": 0.95, "portable": 0.78}),
    ):
        ts.evaluate(model, case, ClassificationEvaluator(), store=ts.Store())

    Path("gates.toml").write_text(GATES)
    command = "check branch gates.toml --baseline released --junit junit.xml --markdown summary.md"
    status = subprocess.run([sys.executable, "-m", "truthset", *command.split()]).returncode
    assert status == 1, "the gate should have caught the regression"
    print("CI would stop here, with junit.xml and summary.md to show why.")

"""Evaluators that another package registers."""

import json

import pytest

from support import small_coco, truthset, truthset_json, write_json

MODULE = """
from dataclasses import dataclass, field
import truthset as ts

@dataclass(frozen=True)
class Question(ts.Text):
    metadata: ts.Metadata = field(default_factory=dict)

@dataclass(frozen=True)
class Solution(ts.GroundTruth):
    answer: str

@dataclass(frozen=True)
class Reply(ts.Inference):
    answer: str
    seconds: float = 0

class Exact(ts.Evaluator):
    def __init__(self, bonus=0):
        self.bonus = bonus

    def evaluate_sample(self, sample: Question, ground_truth: Solution, inference: Reply):
        return ts.SampleResult(score=float(ground_truth.answer == inference.answer))

    def aggregate(self, results):
        return {"right": sum(one.score for one in results) + self.bonus}

class Count(ts.Evaluator):
    def evaluate_sample(self, sample, ground_truth, inference):
        return ts.SampleResult(score=len(inference.objects))

class Lines(Exact):
    def read_files(self, truth, predictions):
        pairs = [(Question(line), Solution(line)) for line in truth.read_text().split()]
        replies = map(Reply, predictions.read_text().split())
        return ts.TestCase("lines", pairs), ts.Predictions("m", replies)
"""
ENTRIES = """[truthset.evaluators]
exact = acme:Exact
count = acme:Count
lines = acme:Lines
broken = acme_absent:Thing
stranger = acme:Question
detection = acme:Count
novelty = acme:Count
transcripts = acme:Exact
"""


@pytest.fixture(autouse=True)
def _installed(tmp_path, monkeypatch):
    (info := tmp_path / "site" / "acme-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(ENTRIES)
    (info.parent / "acme.py").write_text(MODULE)
    (tmp_path / "truth.csv").write_text(
        "id,text,answer,level\n1,a,42,easy\n2,b,no,easy\n3,c,1.50,hard\n"
    )
    replies = [
        {"id": 3, "answer": "1.50"},
        {"id": 1, "answer": "42", "seconds": 2},
        {"id": 2, "answer": "yes"},
    ]
    (tmp_path / "replies.jsonl").write_text("\n".join(map(json.dumps, replies)))
    monkeypatch.setenv("PYTHONPATH", str(info.parent))
    monkeypatch.chdir(tmp_path)


def test_an_evaluator_keeps_a_name_that_a_later_built_in_task_has():
    report = truthset_json("evaluate", "transcripts", "truth.csv", "replies.jsonl")
    assert report["metrics"] == {"right": 2}


def test_tables_are_read_into_the_types_that_the_evaluator_names():
    report = truthset_json(
        "evaluate",
        "exact",
        "truth.csv",
        "replies.jsonl",
        "--set",
        "bonus=10",
        "--by",
        "level",
        "--workers",
        2,
    )
    assert (report["metrics"], [one["metrics"]["right"] for one in report["slices"]]) == (
        {"right": 12},
        [11, 11],
    )
    assert truthset("show", "replies", "--by", "level").returncode == 2
    again = truthset_json(
        "show", "replies", "--by", "level", "--evaluator", "exact", "--set", "bonus=10"
    )
    assert again["slices"] == report["slices"]


def test_other_evaluators_read_coco_or_their_own_files(tmp_path):
    files = [write_json(tmp_path / f"{n}.json", data) for n, data in enumerate(small_coco())]
    assert truthset_json("evaluate", "count", *files)["score"] == 1
    assert truthset_json("evaluate", "detection", *files)["task"] == "detection"
    (tmp_path / "a.txt").write_text("x y")
    report = truthset_json("evaluate", "lines", "a.txt", "a.txt", "--model", "named")
    assert (report["model"], report["metrics"]) == ("named", {"right": 2})


def test_help_lists_them_though_one_is_broken():
    assert "Score with acme:Exact" in truthset("evaluate", "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["broken"], "No module named 'acme_absent'"),
        (["stranger", "--set", "text=a"], "not a truthset.Evaluator"),
        (["exact", "--set", "bonsu=1"], "bonsu"),
        (["count"], "does not say how to read"),
        (["absent"], "No such command"),
    ],
)
def test_a_faulty_one_ends_with_one_message(arguments, message):
    done = truthset("evaluate", *arguments, "truth.csv", "replies.jsonl")
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_an_evaluator_keeps_its_command_when_a_task_has_its_name(tmp_path):
    files = map(write_json, (tmp_path / "gt.json", tmp_path / "found.json"), small_coco())
    assert truthset_json("evaluate", "novelty", *files)["task"] == "Count"

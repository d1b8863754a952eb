"""`rescore`, `save-case`, `mend` and `evaluate --on`, on one store."""

import json
import sys

import pytest
from typer.testing import CliRunner

import truthset as ts
from support import small_coco, write_json
from truthset._cli.app import app
from truthset.evaluators import DetectionEvaluator


def run(*arguments):
    done = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(done.stdout)


@pytest.fixture(autouse=True)
def scored(tmp_path, monkeypatch):
    """The first image's crate is labelled as a ball."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    truth, results = small_coco()
    truth["categories"].append({"id": 99, "name": "ball"})
    write_json(tmp_path / "right.json", truth)
    truth["annotations"][0]["category_id"] = 99
    files = write_json(tmp_path / "gt.json", truth), write_json(tmp_path / "net.json", results)
    return run("evaluate", "detection", *files, "--thresholds", "0.5", "--step", 3, "--tag", "a=b")


def test_a_round_of_mending_needs_no_python(scored):
    query = "COPY (FROM label_errors WHERE type = 'wrong_class') TO 'rows.csv'"
    run("sql", query)
    assert run("mend", "net", "rows.csv") == {"name": "gt", "version": 2, "relabelled": 1}
    with pytest.raises(ts.TruthsetError, match=r"rows.csv: .*row 1 .* have changed since"):
        run("mend", "net", "rows.csv")
    assert run("rescore", "net", "--no-store")["score"] == scored["score"] < 1
    new = run("rescore", "net", "--on", "gt")
    assert (new["score"], new["tests_version"], new["step"], new["tags"]) == (1, 2, 3, {"a": "b"})
    assert new["configuration"] == scored["configuration"]
    assert run("rescore", "net", "--on", "gt@1")["score"] == scored["score"]
    assert run("rescore", "net", "--truth", "right.json", "--read", "repeats=drop")["score"] == 1


def test_settings_change_one_at_a_time(scored):
    merged = run("rescore", "net", "--merge-classes", "toy=ball, crate", "--min-area", 4)
    changes = {"merge_classes": {"toy": ["ball", "crate"]}, "min_area": 4}
    assert (merged["score"], merged["configuration"]) == (1, scored["configuration"] | changes)
    flags = "--thresholds", "0.5", "--merge-classes", "toy=ball,crate", "--min-area", 4
    direct = run("evaluate", "detection", "gt.json", "net.json", *flags)
    assert direct["configuration"] == merged["configuration"]
    plain = run("rescore", "net", "--set", "merge_classes=null", "--set", "min_area=null")
    assert plain["configuration"] == scored["configuration"]
    for arguments, message in [
        (["--set", "treshold=1"], "no setting 'treshold'"),
        (["--min-area", -1], "--min-area cannot be -1"),
        (["--merge-classes", "toy"], "--merge-classes cannot be 'toy'"),
        (["--on", "gt", "--truth", "gt.json"], "give one"),
        (["--on", "gt@7"], "no version 7"),
    ]:
        with pytest.raises(ts.TruthsetError, match=message):
            run("rescore", "net", *arguments)


def test_a_new_geometry_brings_its_own_defaults():
    from truthset._cli.rescoring import evaluator_for

    evaluator = evaluator_for(ts.Store().evaluation("net"), None, {"geometry": "keypoints"})
    assert (
        evaluator.configuration == DetectionEvaluator("keypoints", thresholds=[0.5]).configuration
    )


def test_a_saved_case_is_scored_from_files_that_cover_more():
    assert run("save-case", "net", "hard", "--failures") == {
        "name": "hard",
        "version": 1,
        "samples": 1,
    }
    report = run("evaluate", "detection", "right.json", "net.json", "--on", "hard")
    assert (report["tests"], report["samples"], report["score"]) == ("hard", 1, 0)
    assert run("rescore", "net", "--tests", "gt", "--on", "hard")["score"] == 0


def test_an_evaluator_of_ones_own_is_named_and_reads_its_own_table(tmp_path):
    (tmp_path / "mending_quiz.py").write_text(
        "from dataclasses import dataclass\n"
        "import truthset as ts\n"
        "@dataclass(frozen=True)\n"
        "class Answer(ts.GroundTruth, ts.Inference):\n"
        "    answer: str\n"
        "class Exact(ts.Evaluator):\n"
        "    def evaluate_sample(self, sample: ts.Text, ground_truth: Answer, inference: Answer):\n"
        "        return ts.SampleResult(score=ground_truth == inference)\n"
    )
    (tmp_path / "old.csv").write_text("id,text,answer\nq,2+2,five\nr,1+1,two\n")
    (tmp_path / "new.csv").write_text("id,text,answer\nr,1+1,two\nq,2+2,four\n")
    (tmp_path / "asked.csv").write_text("id,text,answer\nq,2+3,five\n")
    (tmp_path / "llm.csv").write_text("id,answer\nq,four\nr,two\n")
    evaluator = "mending_quiz.py:Exact"
    assert run("evaluate", evaluator, "old.csv", "llm.csv")["score"] == 0.5
    assert run("rescore", "llm", "--truth", "new.csv", "--evaluator", evaluator)["score"] == 1
    with pytest.raises(ts.TruthsetError, match="add --evaluator"):
        run("rescore", "llm", "--tests", "old")
    with pytest.raises(ts.TruthsetError, match=r"'q'. The first had the text '2\+2'"):
        run("rescore", "llm", "--tests", "old", "--truth", "asked.csv", "--evaluator", evaluator)

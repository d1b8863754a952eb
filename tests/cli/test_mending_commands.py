"""`rescore`, `save-case`, `mend` and `evaluate --on`, on one store."""

import json
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import truthset as ts
from support import python, small_coco, truthset, write_json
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


OWN_TYPES = """
import datetime, enum, sys
from dataclasses import dataclass
import truthset as ts
from truthset.annotation import LabeledBoundingBox, ScoredLabeledBoundingBox as Scored
Light = enum.Enum("Light", "day night")
@dataclass(frozen=True)
class Careful(LabeledBoundingBox):
    occluded: bool
@dataclass(frozen=True)
class Yard(ts.GroundTruth):
    boxes: list[Careful]
    when: tuple[datetime.date, float] = (datetime.date(2026, 1, 2), 1)
@dataclass(frozen=True)
class Lit(Yard):
    light: Light = Light.day
@dataclass(frozen=True)
class Seen(ts.Inference):
    boxes: list[Scored]
true = [Careful((0, 0), (9, 9), "a", True)]
seen = Seen([Scored((0, 0), (9, 9), "b", 1), Scored((50, 0), (59, 9), "a", 1)])
if sys.argv[1:]:
    assert ts.Store().test_case("plain")[0][1] == Yard([Careful((0, 0), (9, 9), "b", True)])
    sys.exit()
for name, cls in [("plain", Yard), ("lit", Lit)]:
    case = ts.TestCase(name, [(ts.Text("a"), cls(true))], labels=["a", "b"])
    evaluator = ts.evaluators.DetectionEvaluator()
    ts.evaluate(ts.Predictions(name, [seen]), case, evaluator, store=ts.Store())
"""


@pytest.mark.full
def test_mend_keeps_types_that_it_cannot_import_or_refuses():
    def mend(model, kind):
        rows = ts.Store().evaluation(model).sql(f"FROM label_errors WHERE type = '{kind}'")
        rows.write_csv("rows.csv")
        return truthset("mend", model, "rows.csv")

    assert python("-c", OWN_TYPES).returncode == 0
    assert "a new Careful needs that class" in mend("plain", "missing").stderr
    assert "hold the enum Light" in mend("lit", "wrong_class").stderr
    assert mend("plain", "wrong_class").returncode == 0
    done = python("-c", OWN_TYPES, "check")
    assert done.returncode == 0, done.stderr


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
    (tmp_path / "part.csv").write_text("id,answer\nq,five\n")
    run("save-case", "llm", "wrong", "--where", "score = 0")
    assert run("evaluate", evaluator, "old.csv", "part.csv", "--on", "wrong")["score"] == 1
    (tmp_path / "keyed.csv").write_text("key,text,answer\nq,2+2,four\n")
    keyed = "--truth", "keyed.csv", "--read", "id_column=key", "--evaluator", evaluator
    assert run("rescore", "llm", *keyed)["score"] == 1
    assert ts.Store().test_case("keyed").sample_ids == ["q"]
    assert (
        run("rescore", "llm", "--tests", "old", "--truth", "new.csv", "--evaluator", evaluator)[
            "score"
        ]
        == 1
    )
    with pytest.raises(ts.TruthsetError, match="add --evaluator"):
        run("rescore", "llm", "--tests", "old")
    with pytest.raises(ts.TruthsetError, match=r"'q'. The first had the text '2\+2'"):
        run("rescore", "llm", "--tests", "old", "--truth", "asked.csv", "--evaluator", evaluator)


def test_a_setting_that_is_misspelt_is_refused():
    for name in "rules", "geometry":
        with pytest.raises(ts.TruthsetError, match="cannot be 'voc'"):
            run("rescore", "net", "--set", f"{name}=voc")
    assert run("rescore", "net", "--set", "rules=voc12")["configuration"]["rules"] == "voc12"


@pytest.fixture
def pets(tmp_path):
    (tmp_path / "pets.csv").write_text(
        "id,label,gold\na,cat,cat\nb,dog,cat\nc,car,car\nd,cat,dog\n"
    )
    (tmp_path / "fine.csv").write_text("id,prediction\na,cat\nb,cat\nc,car\nd,car\n")
    return "evaluate", "classification", "pets.csv"


def test_predictions_need_cover_only_the_saved_case(pets, tmp_path):
    whole = run(*pets, "fine.csv")
    run("save-case", "fine", "two", "--where", "id IN ('b', 'c')")
    assert run("rescore", "fine", "--on", "two")["reader_choices"] == whole["reader_choices"]
    (tmp_path / "two.csv").write_text("id,prediction\nc,car\nb,dog\n")
    assert run(*pets, "two.csv", "--on", "two")["score"] == 1
    (tmp_path / "one.csv").write_text("id,prediction\nc,car\na,cat\n")
    with pytest.raises(ts.TruthsetError, match=r"no row for 1 sample .*'b'"):
        run(*pets, "one.csv", "--on", "two")


def test_an_array_is_in_the_order_of_the_whole_truth_or_else_of_the_saved_case(pets):
    case = ts.formats.read_classification("pets.csv")
    ts.Store().save(ts.TestCase("back", [case[2], case[1]]))
    for labels in ["car", "dog"], ["cat", "dog", "car", "cat"]:
        np.save("found.npy", labels)
        assert run(*pets, "found.npy", "--on", "back")["score"] == 1


def test_labels_that_are_read_otherwise_than_before_are_reported(pets):
    run(*pets, "fine.csv", "--label-column", "gold")
    done = CliRunner().invoke(app, ["rescore", "fine", "--truth", "pets.csv"])
    assert "label column from 'gold' to 'label'" in done.stderr


@pytest.mark.parametrize(
    ("truth", "text"),
    [
        ("pets.csv", "id,prediction\na,pet\nb,pet\nc,car\nd,car\n"),
        ("pets.csv", "id,prob_pet,prob_car\na,.9,.1\nb,.9,.1\nc,.2,.8\nd,.2,.8\n"),
        ("few.csv", "id,prediction\na,cat\nb,dog\nc,car\nd,car\n"),
        ("few.csv", "id,cat,dog,car\na,.3,.3,.4\nb,.8,.1,.1\nc,0,0,1\nd,0,0,1\n"),
    ],
)
def test_a_file_may_have_coarser_or_finer_classes_if_they_are_merged(pets, tmp_path, truth, text):
    (tmp_path / "few.csv").write_text("id,label\na,pet\nb,pet\nc,car\nd,pet\n")
    (tmp_path / "other.csv").write_text(text)
    scored = run(*pets[:2], truth, "other.csv", "--merge-classes", "pet=cat,dog")
    assert scored["metrics"]["accuracy"] == 0.75

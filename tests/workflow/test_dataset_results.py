"""Uploaded results come back as frames, and are evaluations like any other."""

import random
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import truthset as ts
from truthset import errors
from truthset._experimental.dataset import download_results_by_tag
from truthset._viewer.facets import find_facets
from truthset.analysis import compare
from truthset.annotation import LabeledBoundingBox, ScoredLabeledBoundingBox
from truthset.dataset import (
    EvalConfigResults,
    ModelEntity,
    download_dataset,
    download_results,
    get_models,
    upload_dataset,
    upload_results,
)
from truthset.measures import F1, Mean, Ratio
from truthset.workflow import ThresholdedMetrics

DATA = pd.DataFrame({"id": range(6), "weather": ["fog", "sun"] * 3, "label": list("aabbcc")})


@pytest.fixture(autouse=True)
def _dataset(_default_store_in_a_scratch_folder):
    upload_dataset("roads", DATA)


def results(*ids, gap=1.0):
    return pd.DataFrame({"id": ids, "gap": [gap * n for n in ids], "ok": [n < 2 for n in ids]})


def downloaded(model="m", **options):
    ((_, frame),) = download_results("roads", model, **options)[1]
    return frame


def test_results_come_back_in_the_datasets_order_under_each_configuration():
    given = results(*range(6)).assign(note=pd.Categorical(list("xyxyxy")), more=[{"a": [1]}] * 6)
    chunks = iter([given[3:], given[:3]])
    pairs = [EvalConfigResults({"t": np.float32(0.5)}, chunks), (None, given[["ok", "id"]])]
    upload_results("roads", "m", pairs)
    upload_results("roads", "m", [({"t": 0.5}, given.assign(gap=2.0)), ({}, given)])
    datapoints, (first, second, third) = download_results("roads", "m")
    assert_frame_equal(datapoints, DATA)
    assert [first.eval_config, second.eval_config, third.eval_config] == [{"t": 0.5}, None, {}]
    assert_frame_equal(first.results, given.assign(gap=2.0))
    assert_frame_equal(second.results, given[["id", "ok"]])
    evaluation = ts.Store().evaluation("m/t=0.5")
    assert (evaluation.configuration, evaluation.metrics["gap"]) == ({"t": 0.5}, 2)


def test_slices_sql_comparisons_and_leaderboards_work_on_results():
    measures = {"gap": Mean("gap", lower_is_better=True), "odds": Ratio("gap", "ok")}
    for model, gap in (("old", 2.0), ("new", 1.0)):
        frame = results(*range(6), gap=gap)
        upload_results("roads", model, frame, measures=measures, score_metric="gap")
    store = ts.Store()
    old, new = store.evaluations()
    assert (new.score, new.metrics["odds"], new.task) == (2.5, 7.5, "dataset")
    assert {key: part.score for key, part in new.by("weather").items()} == {"fog": 2, "sun": 3}
    assert new.where("ground_truth.label = 'c' AND NOT inference.ok").score == 4.5
    query = f"""
        WITH groups AS (SELECT evaluation_id, sample_id, sample.weather AS slice FROM samples)
        SELECT slice, value FROM metrics_by('groups')
        WHERE name = 'gap' AND evaluation_id = '{old.id}' ORDER BY slice"""
    assert store.sql(query).fetchall() == [("fog", 4), ("sun", 6)]
    comparison = compare(old, new)
    assert (comparison.difference, comparison.lower_is_better) == (-2.5, True)
    assert store.leaderboard().select("model, value").fetchall() == [("new", 2.5), ("old", 5)]


def test_numbers_in_a_column_of_dicts_are_metrics():
    cells = [{"cat": {"hits": 1}, "ok": True, "note": "a"}, {"cat": {"hits": 4}, "ok": False}]
    cells += [None, {"cat": None, "ok": False}, {"ok": False}, {"n": 1}]
    given = DATA[["id"]].assign(counts=cells, **{"counts.n": 7})
    upload_results("roads", "m", given, score_metric="counts.cat.hits")
    evaluation = ts.Store().evaluation("m")
    assert evaluation.metrics == {"counts.cat.hits": 2.5, "counts.ok": 0.25, "counts.n": 7}
    assert evaluation.by("weather")["sun"].score == 4
    assert ts.Store().sql('SELECT sum(metrics."counts.cat.hits") FROM samples').fetchall() == [(5,)]
    assert downloaded().counts.tolist() == cells


def test_no_score_or_direction_is_made_up():
    upload_results("roads", "m", results(*range(6)).assign(score=0.5))
    evaluation = ts.Store().evaluation("m")
    assert evaluation.score is None
    with pytest.warns(ts.TruthsetWarning, match="'gap' has no declared direction"):
        ts.Store().leaderboard("gap")


def test_declarations_last_while_their_columns_do():
    measures = {"gap": Mean("gap", lower_is_better=True)}
    upload_results("roads", "m", results(0), measures=measures, score_metric="gap")
    upload_results("roads", "m", results(4))
    assert ts.Store().evaluation("m").score == 2
    upload_results("roads", "m", results(0, 4)[["id", "ok"]])
    assert ts.Store().evaluation("m").metrics == {"ok": 0.5}


def test_a_partial_upload_is_ranked_apart_until_the_rest_arrives():
    store = ts.Store()
    upload_results("roads", "whole", results(*range(6)))
    upload_results("roads", "m", results(4, 1))
    assert downloaded().ok.tolist() == [None, True, None, None, False, None]
    part = store.evaluation("m")
    assert (part.metrics["gap"], [item.sample_id for item in part.failures]) == (2.5, list("0235"))
    with pytest.warns(ts.TruthsetWarning, match="ranked apart"):
        store.leaderboard("gap", lower_is_better=True)
    store.tag(part, {"mine": 1})
    upload_results("roads", "m", results(0, 2, 3, 5))
    assert_frame_equal(downloaded(), results(*range(6)))
    assert [(run.model, run.tags) for run in store.evaluations()] == [
        ("whole", {}),
        ("m", {"mine": 1}),
    ]


def test_a_repeated_upload_adds_nothing_and_a_changed_one_keeps_the_earlier_evaluation():
    for gap in (1.0, 1.0, 2.0):
        upload_results("roads", "m", results(1, 2, gap=gap))
    assert [run.metrics["gap"] for run in ts.Store().evaluations()] == [1.5, 3]


@pytest.mark.parametrize("seed", range(3))
def test_each_datapoint_has_its_latest_result_through_any_uploads(seed):
    rng, latest, ids = random.Random(seed), {}, list(range(6))
    for step in range(6):
        if rng.random() < 0.4:
            ids = rng.sample(range(6), 4)
            upload_dataset("roads", DATA.iloc[ids])
        chosen = rng.sample(ids, rng.randrange(1, 4))
        upload_results("roads", "m", pd.DataFrame({"id": chosen, "step": step}))
        latest |= dict.fromkeys(chosen, step)
        assert downloaded().step.tolist() == [latest.get(n) for n in ids]
        mean = np.mean([latest[n] for n in ids if n in latest])
        assert ts.Store().evaluation("m").metrics["step"] == pytest.approx(mean)
    assert downloaded(commit=1).step.tolist() == [latest.get(n) for n in range(6)]


def test_results_from_before_a_relabelling_are_not_passed_off_as_current():
    for model in ("old", "m"):
        upload_results("roads", model, results(*range(6)))
    upload_dataset("roads", DATA[:1].assign(label="z"), append_only=True)
    with pytest.warns(ts.TruthsetWarning, match="5 datapoints are kept .* 'label' has changed"):
        upload_results("roads", "m", results(5))
    store = ts.Store()
    with pytest.warns(ts.TruthsetWarning, match="1 whose ground truth differs"):
        compare(store.evaluation("old"), store.evaluation("m"), "gap", lower_is_better=True)


def test_other_id_fields_leave_the_results_with_the_earlier_commits():
    upload_results("roads", "m", results(1))
    with pytest.warns(ts.TruthsetWarning, match="results stay with the commits up to 1"):
        upload_dataset("roads", DATA, id_fields=["id", "label"])
    datapoints, found = download_results("roads", "m")
    assert (datapoints.empty, found, downloaded(commit=1).gap[1]) == (True, [], 1)


def test_rows_for_unknown_ids_are_reported_and_float_ids_match():
    with pytest.warns(ts.TruthsetWarning, match="no datapoint for 2 rows, .*: '7', '8'"):
        upload_results("roads", "m", results(1.0, 7, 8))
    assert downloaded().gap.count() == 1


def test_thresholded_results_can_be_queried():
    @dataclass(frozen=True)
    class Counts(ThresholdedMetrics):
        tp: int

    dicts = [[{"threshold": t, "tp": n} for t in (0.25, 0.5)] for n in range(6)]
    classes = [[Counts(**item) for item in cell] for cell in dicts]
    frame = pd.DataFrame({"id": range(6), "dicts": dicts, "classes": classes})
    upload_results("roads", "m", frame, ["dicts", "classes"])
    assert_frame_equal(downloaded(), frame)
    for name in ("dicts", "classes"):
        query = f"SELECT t.threshold, sum(t.tp) FROM samples, unnest(inference.{name}) AS u(t)"
        assert ts.Store().sql(f"{query} GROUP BY 1 ORDER BY 1").fetchall() == [
            (0.25, 15),
            (0.5, 15),
        ]


def test_a_models_tags_add_up_and_its_metadata_is_replaced():
    upload_dataset("other", DATA)
    upload_results("roads", "m", results(1), tags=["a"], metadata={"lr": 0.1, "old": 1})
    upload_results("roads", "n", results(1), tags=["b"])
    upload_results("roads", "m", results(1), tags=["b"], metadata={"lr": 0.2, "by": None})
    upload_results("other", "m", results(1))
    model = ModelEntity("m", ["a", "b"], {"lr": 0.2, "by": None})
    assert get_models("other") == [model]
    assert get_models("roads") == [model, ModelEntity("n", ["b"])]
    assert ts.Store().evaluation("m", tests="roads").tags == {"a": True, "b": True, "lr": 0.2}
    assert download_results_by_tag("roads", "a")[1][0].results.gap[1] == 1
    with pytest.raises(errors.IncorrectUsageError, match="'m', 'n' all have the tag 'b'"):
        download_results_by_tag("roads", "b")
    with pytest.raises(errors.NotFoundError, match=r"no results of the model 'x'. It has"):
        download_results("roads", "x")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dataset": "paths"}, "'paths' is not in the store"),
        ({"model": ""}, "blank"),
        ({"results": results(1, 1)}, "row 1 has the same id as row 0"),
        ({"results": results(9)}, "no row has the id of a datapoint"),
        ({"results": results(1)[["id"]]}, "only the id fields"),
        ({"results": results(1)[["gap"]]}, "no column for the id field 'id'. It has 'gap'"),
        ({"results": [({"t": 1}, results(1)), ({"t": 1.0}, results(2))]}, "duplicate eval configs"),
        ({"results": [({"f": len}, results(1))]}, "takes JSON values, not <built-in"),
        ({"results": [("strict", results(1))]}, "eval config cannot be 'strict'"),
        ({"thresholded_fields": ["curve"]}, "no column 'curve'"),
        ({"thresholded_fields": ["gap"]}, "row 0 .* column 'gap': 1.0 is not a list"),
        ({"tags": [" "]}, "a tag cannot be blank"),
        ({"metadata": {"sizes": [1]}}, r"metadata has \[1\] under 'sizes'"),
        ({"measures": {"m": Mean("gpa")}}, "reads the metric 'gpa'.* Is it 'gap'"),
        ({"measures": {"m": F1()}}, "takes a dict of Mean"),
        ({"score_metric": "gaps"}, "score_metric cannot be 'gaps'.* 'gap', 'ok'"),
    ],
)
def test_bad_results_are_refused(arguments, message):
    with pytest.raises(ts.TruthsetError, match=message):
        upload_results(**{"dataset": "roads", "model": "m", "results": results(1)} | arguments)
    assert get_models("roads") == []


def test_a_bad_cell_under_one_configuration_stores_none_and_gives_back_every_chunk():
    bad = results(2, 3).assign(x=[1, {2}])
    given = [({"t": 1}, iter([results(0), results(1)])), ({"t": 2}, iter([results(0), bad]))]
    with pytest.raises(ts.TruthsetError, match=r"under {'t': 2}: chunk 1, row 1") as raised:
        upload_results("roads", "m", given)
    assert get_models("roads") == []
    raised.value.chunks[1][1][1].pop("x")
    upload_results("roads", "m", raised.value.chunks)
    assert [len(run) for run in ts.Store().evaluations()] == [2, 3]


def test_a_copied_store_has_the_frames_too(tmp_path, monkeypatch):
    upload_results("roads", "m", results(*range(6)))
    ts.Store().copy_to(tmp_path / "copy", "m")
    monkeypatch.setenv("TRUTHSET_STORE", str(tmp_path / "copy"))
    ts.Store().gc(remove=True, old_versions=True)
    assert_frame_equal(download_dataset("roads"), DATA)
    assert_frame_equal(downloaded(), results(*range(6)))


@pytest.mark.full
def test_another_process_draws_the_annotations_in_cells(tmp_path):
    truth = LabeledBoundingBox((0, 0), (41, 23), "heron")
    found = ScoredLabeledBoundingBox((1, 1), (37, 19), "egret", 0.5)
    upload_dataset("birds", pd.DataFrame({"locator": ["a.jpg"], "true boxes": [[truth]]}))
    upload_results("birds", "m", pd.DataFrame({"locator": ["a.jpg"], "TP": [[found.to_dict()]]}))
    report = tmp_path / "report.html"
    subprocess.run([sys.executable, "-m", "truthset", "report", "m", "-o", report], check=True)
    page = report.read_text("utf-8")
    assert 'd="M0 0 41 0 41 23 0 23Z"' in page
    assert 'd="M1 1 37 1 37 19 1 19Z"' in page


@pytest.mark.parametrize("missing", [None, np.nan])
def test_a_measure_is_undefined_until_its_column_has_a_value(missing):
    first = pd.DataFrame({"id": [0], "gap": [missing]})
    upload_results("roads", "m", first, measures={"mean": Mean("gap")}, score_metric="mean")
    assert ts.Store().evaluation("m").metrics == {"mean": None}
    upload_results("roads", "m", results(3))
    assert ts.Store().evaluation("m").score == 3


def test_the_viewer_offers_each_of_the_datasets_columns_once():
    upload_results("roads", "m", results(*range(6)))
    assert list(find_facets(ts.Store().evaluation("m"))) == ["weather", "label"]

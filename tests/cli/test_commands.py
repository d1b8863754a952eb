import os
import re
import shlex
import signal
import subprocess
import sys

import duckdb
import pytest

from support import (
    SMALL_COCO_MAP,
    VISION,
    needs_shared,
    python,
    small_coco,
    truthset,
    truthset_json,
    write_json,
)


@pytest.fixture
def files(tmp_path):
    truth, results = small_coco()
    truth["images"][0]["weather"] = "rain"
    return write_json(tmp_path / "gt.json", truth), write_json(tmp_path / "v2.json", results)


@needs_shared
def test_the_main_job_prints_its_score_and_sql_lists_the_missed_objects():
    folder = VISION / "coco-val2014-100"
    assert (
        "mAP 0.5046"
        in truthset("evaluate", "detection", folder / "gt.json", folder / "pred_bbox.json").stdout
    )
    missed = truthset(
        "sql", "SELECT sample_id, target_label FROM matches WHERE status = 'false_negative'"
    )
    assert len(missed.stdout.splitlines()) == 2 + 181


def test_evaluate_show_and_list_agree(files):
    report = truthset_json("evaluate", "detection", *files, "--by", "weather")
    assert (report["task"], report["model"], report["warnings"]) == ("detection", "v2", [])
    assert report["score"] == report["labels"]["crate"]["map"] == pytest.approx(SMALL_COCO_MAP)
    assert report["metrics"]["map_small"] is None
    slices = [
        (one["field"], one["value"], one["samples"], round(one["metrics"]["map"], 9))
        for one in report["slices"]
    ]
    assert slices == [("weather", "rain", 1, 1), ("weather", None, 1, 0.5)]
    for name in ("v2", report["evaluation_id"][:6]):
        assert truthset_json("show", name, "--by", "weather") == report
    assert [one["evaluation_id"] for one in truthset_json("list")] == [report["evaluation_id"]]
    assert re.search(
        rf"{report['evaluation_id']} .* v2 +gt +detection +2 +0\.7525", truthset("list").stdout
    )


def test_where_narrows_the_report_but_all_is_stored(files):
    assert truthset_json("evaluate", "detection", *files, "--where", "id = 2")[
        "score"
    ] == pytest.approx(0.5)
    assert truthset_json(
        "sql", "SELECT count(*) AS n, 1 AS n, 'nan'::DOUBLE AS n_1 FROM samples"
    ) == [{"n": 2, "n_2": 1, "n_1": None}]
    empty = truthset_json("show", "v2", "--where", "id = 3")
    assert (empty["score"], empty["warnings"]) == (None, ["no sample satisfies id = 3"])


def test_options_reach_the_evaluator_and_no_store_keeps_nothing(files):
    options = "--thresholds 0.5,0.8 --max-detections 5 --area-range big=100,1e9"
    options += " --confidence-threshold 0.85"
    metrics = truthset_json("evaluate", "detection", *files, *options.split(), "--no-store")[
        "metrics"
    ]
    assert (metrics["mar_5"], metrics["mar_big"], metrics["recall"]) == (0.75, 0.75, 0.5)
    assert not os.path.exists(os.environ["TRUTHSET_STORE"])


def test_the_store_is_the_option_then_the_variable_then_the_working_folder(
    files, tmp_path, monkeypatch
):
    truthset("evaluate", "detection", *files, "--store", tmp_path / "chosen", "--model", "chosen")
    truthset("evaluate", "detection", *files, "--model", "default-store")
    monkeypatch.delenv("TRUTHSET_STORE")
    truthset("evaluate", "detection", *files, "--model", "truthset-store", cwd=tmp_path)
    for name in ("chosen", "default-store", "truthset-store"):
        assert [one["model"] for one in truthset_json("list", "--store", tmp_path / name)] == [name]


def test_bad_input_ends_with_one_message_and_status_2(files, tmp_path):
    truthset("evaluate", "detection", *files)
    for arguments, words in [
        (["evaluate", "detection", files[0], "absent.json"], "absent.json: cannot be read"),
        (["evaluate", "detection", *files, "--by", "wether"], 'no field "wether"'),
        (["evaluate", "detection", *files, "--sigmas", "a"], "--sigmas cannot be 'a'"),
        (["evaluate", "detection", *files, "--store", files[0]], "a store is a folder"),
        (["evaluate", "detection", *files, "--model", " "], "error: --model cannot be ' '"),
        (["merge", "v2", "--name", ""], "error: --name cannot be ''"),
        (["run", files[0], "--model", "a:b", "--model-version", ""], "--model-version cannot be"),
        (["show", "v3"], "no evaluation or model 'v3'"),
        (["sql", "SELEC 1"], "syntax error"),
        (["sql", "SELECT status::INT FROM matches"], "Could not convert"),
        (["sql", "FROM matches", "--store", tmp_path / "typo"], "there is no store at"),
        (["export", files[0]], "exists"),
        (["export", tmp_path / "absent" / "out.duckdb"], "cannot be written"),
    ]:
        done = truthset(*arguments)
        assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1), (
            done.stderr
        )
        assert words in done.stderr
    assert len(truthset_json("list")) == 1


def test_users_text_stays_text(tmp_path):
    truth, results = small_coco()
    nasty = "[bold]\x1b[2J'); DROP TABLE matches; --\n猫"
    truth["categories"][0]["name"] = truth["images"][0]["note"] = nasty
    files = write_json(tmp_path / "gt.json", truth), write_json(tmp_path / "pred.json", results)
    for arguments in (
        ["evaluate", "detection", *files, "--model", nasty, "--by", "note"],
        ["list"],
        ["sql", "SELECT target_label FROM matches"],
    ):
        output = truthset(*arguments).stdout
        assert "[bold]\\x1b[2J'); DROP TABLE matches; --\\n猫" in output
        assert "\x1b" not in output
    assert list(truthset_json("show", nasty)["labels"]) == [nasty]


def test_export_writes_a_duckdb_file(files, tmp_path):
    truthset("evaluate", "detection", *files)
    assert truthset("export", tmp_path / "out.duckdb").returncode == 0
    with duckdb.connect(tmp_path / "out.duckdb") as connection:
        assert connection.sql("SELECT affinity FROM matches ORDER BY 1").fetchall() == [
            (0.72,),
            (1,),
        ]


@pytest.mark.full
def test_the_demo_finds_a_weak_slice_and_its_suggestions_run():
    output = truthset("demo").stdout
    worse, better = re.search(
        r"fixed-threshold is worse where weather = 'fog': (\S+) against (\S+)\.", output
    ).groups()
    assert float(worse) + 0.3 < float(better)
    assert len(truthset_json("list")) == 2
    suggestions = [
        shlex.split(line)[1:] for line in output.splitlines() if line.startswith("  truthset ")
    ]
    assert "adaptive-threshold is better than fixed-threshold" in output
    assert len(suggestions) == 6
    for arguments in suggestions:
        assert "fixed-threshold" in truthset(*arguments).stdout


def test_the_main_job_imports_nothing_that_it_does_not_need(files):
    """Each of these takes a good part of the time that the whole job may."""
    truthset("evaluate", "detection", *files)
    done = python("-X", "importtime", "-m", "truthset", "evaluate", "detection", *files)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pyarrow.parquet" in loaded
    assert not loaded & {"numba", "duckdb", "pandas", "scipy", "pyarrow.compute"}


def test_a_name_that_is_not_unicode_is_refused_before_it_is_stored(files):
    done = truthset("evaluate", "detection", *files, "--model", "a\udcff")
    assert (done.returncode, truthset_json("list")) == (2, [])


@pytest.mark.full
def test_ctrl_c_and_a_closed_pipe_end_a_query_quietly(files):
    truthset("evaluate", "detection", *files)
    for query, stop, status in (
        ("SELECT count(*) FROM range(10000000000000) WHERE range % 7 = 0", "interrupt", 130),
        ("FROM range(100000)", "close", -signal.SIGPIPE),
    ):
        command = [sys.executable, "-m", "truthset", "sql", query]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                if stop == "close":
                    process.stdout.close()
                else:
                    assert process.stderr.readline() == "truthset: querying\n"
                    process.send_signal(signal.SIGINT)
                assert process.wait(60) == status
                assert "Traceback" not in process.stderr.read()
            finally:
                process.kill()

"""One program runs on Kolena, in its own environment, and on truthset."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from peers import peer_python

pytestmark = pytest.mark.full

PROGRAM = Path(__file__).with_name("either_package.py")


def run(package, *arguments):
    python = peer_python("kolena") if package == "kolena" else sys.executable
    done = subprocess.run([python, PROGRAM, package, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_matchers_and_iou_give_kolenas_answers():
    theirs = run("kolena", "matches")
    for number, (mine, expected) in enumerate(zip(run("truthset", "matches"), theirs, strict=True)):
        assert mine == expected, f"seed {number // 3}"
    multiclass = theirs[1::3]
    assert sum(len(result[0]) for result in multiclass) > 500
    assert sum(pair[1] is not None for result in multiclass for pair in result[1]) > 200


def test_the_formulas_give_kolenas_answers():
    assert run("truthset", "formulas") == run("kolena", "formulas")


def test_every_annotation_has_kolenas_json_form():
    theirs = run("kolena", "json_forms")
    assert run("truthset", "json_forms") == theirs
    assert set(run("kolena", "annotation_names")) <= {name for name, _ in theirs}


def test_every_name_that_kolena_exports_is_there():
    for module, names in run("kolena", "exports").items():
        assert set(names) <= set(importlib.import_module(f"truthset.{module}").__all__)


def test_the_dataset_functions_take_kolenas_arguments_and_only_add_optional_ones():
    mine = run("truthset", "dataset_parameters")
    for name, theirs in run("kolena", "dataset_parameters").items():
        assert mine[name][: len(theirs)] == theirs, name
        assert not any(is_required for *_, is_required in mine[name][len(theirs) :]), name


@pytest.mark.parametrize("job", ["dataset_rows", "activation_maps"])
def test_what_kolena_computes_locally_is_the_same(job):
    assert run("truthset", job) == run("kolena", job)


@pytest.fixture(scope="module", params=["kolena", "truthset"])
def written(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    run(request.param, "write", folder)
    return folder


@pytest.mark.parametrize("kind", ["csv", "parquet", "json"])
def test_a_table_loads_as_it_was_written_with_each_cell_in_its_own_class(written, kind):
    found = run("truthset", "read", written, kind)
    assert found["read"] == found["written"]
    assert found["classes"][0] == found["classes"][1]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_kolena_loads_our_tables(tmp_path, kind):
    run("truthset", "write", tmp_path)
    found = run("kolena", "read", tmp_path, kind)
    for column in ("cell", "nested"):
        assert found["read"][column] == found["written"][column]

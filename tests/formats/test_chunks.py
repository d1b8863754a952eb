"""Long files are parsed in chunks, and must read as they do whole."""

import contextlib
import gzip
import json
import pickle
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import truthset as ts
from coco_reference import expects_awkward_files, random_files
from support import small_coco, write_json
from truthset._io import records, spool
from truthset._io.json import chunks
from truthset._io.json.values import read_json
from truthset.evaluators import DetectionEvaluator
from truthset.formats import read_coco, read_coco_predictions, read_yolo_predictions
from truthset_schemas.cases import content_of
from truthset_schemas.columns.column import fingerprint
from truthset_schemas.columns.lazy import loaded
from truthset_schemas.columns.parts import parts_of
from truthset_schemas.models import predicted_content


@contextlib.contextmanager
def in_chunks(size, *, spooled=False):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "CHUNK_BYTES", size)
        patch.setattr(records, "PARQUET_ROWS", max(size // 100, 1))
        if spooled:
            patch.setattr(spool, "MEMORY_BYTES", size)
            patch.setattr("truthset._tasks.detection.coco.rows.PART_BYTES", size)
        yield


def records_of(path):
    """Each record with its place, the number of chunks, and the file."""
    file = records.RecordFile(path, "annotations")
    found = records.map_records(
        [file], lambda _, values: [(values.place(n), values.value(n)) for n in range(len(values))]
    )
    lists = [rows for _, rows in found]
    return [row for rows in lists for row in rows], len(lists), file


def tricky_records(draw, count):
    values = ['}, {"a": 1}, {', "]\n[", "é😀\\", [{"a": 1}, {"a": [{}, {}]}], 1e-7, None, "x" * 150]
    return [{key: draw.choice(values) for key in draw.sample("abc", 2)} for _ in range(count)]


FORMS = {
    "list": (lambda rows, dump: dump(rows), "[{}]"),
    "lines": (lambda rows, _: "".join(f"{json.dumps(row)}\r\n" for row in rows), "[{}]"),
    "object": (
        lambda rows, dump: dump({"é": rows[:2], "annotations": rows, "after": rows[:9]}),
        "annotations[{}]",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_records_and_their_places_do_not_depend_on_where_a_file_is_cut(tmp_path, form):
    draw, (write, place), path = random.Random(0), FORMS[form], tmp_path / "data.json"
    chunk_count = 0
    for _ in range(25):
        rows, indent = tricky_records(draw, 40), draw.choice([None, 0, 2])
        text = write(rows, lambda data, n=indent: json.dumps(data, indent=n, ensure_ascii=False))
        data = text.encode(draw.choice(["utf-8", "utf-8-sig"]))
        path.write_bytes(draw.choice([bytes, gzip.compress])(data))
        with in_chunks(draw.choice([400, 450, 700])):
            found, count, file = records_of(path)
        chunk_count += count
        assert found == [(place.format(n), row) for n, row in enumerate(rows)]
        if form == "object":
            assert (file["é"].value(0), file["after"].value(0)) == (rows[:2], rows[:9])
    assert chunk_count > 60


def refusal(read, path):
    try:
        read(path)
    except ts.TruthsetError as error:
        return str(error).split(", at ")[0]
    return None


@pytest.mark.parametrize("form", FORMS)
def test_damage_is_refused_at_the_line_and_column_that_a_whole_parse_gives(tmp_path, form):
    draw, path, refusals = random.Random(1), tmp_path / "data.json", 0
    original = FORMS[form][0](tricky_records(draw, 30), lambda data: json.dumps(data, indent=1))
    for _ in range(80):
        at = draw.randrange(len(original))
        rest = draw.choice([original[at + draw.randrange(2) :]] * 5 + [""])
        path.write_text(original[:at] + draw.choice(["", *'{}[],:"\\']) + rest)
        if expected := refusal(read_json, path):
            with in_chunks(400):
                assert refusal(records_of, path) == expected
            refusals += 1
    assert refusals > 30


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_long_file_may_be_in_another_encoding(tmp_path, encoding):
    rows = [{"name": "café" if n > 50 else "inn"} for n in range(99)]
    document = {"annotations": rows, "after": rows}
    (path := tmp_path / "data.json").write_text(json.dumps(document, ensure_ascii=False), encoding)
    with in_chunks(300):
        found, _, file = records_of(path)
    assert [row for _, row in found] == file["after"].value(0) == rows
    assert any("Windows-1252" in warning for warning in file.warnings) == (encoding == "cp1252")


def test_a_file_of_records_may_be_longer_than_the_limit_on_text(tmp_path, monkeypatch):
    monkeypatch.setattr("truthset._io.files.MAX_BYTES", 1000)
    with in_chunks(300):
        assert len(records_of(write_json(tmp_path / "a.json", [{"a": 1}] * 500))[0]) == 500


def test_parquet_rows_read_as_the_same_values_in_json_do(tmp_path):
    draw = random.Random(2)
    choices = {
        "number": [1.5, -0.0, None],
        "whole": [2**62, -3, None],
        "flag": [True, False, None],
        "text": ['a"\\u0041\\', "", "é\n" * 40, None],
        "lists": [[[1, None], [], None], [], None],
        "nested": [{"in": [{"x": "y"}, None], "z": 1}, {"in": None, "z": None}, None],
    }
    rows = [{key: draw.choice(values) for key, values in choices.items()} for _ in range(99)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet", row_group_size=40)
    with in_chunks(700):
        assert records_of(tmp_path / "a.parquet")[0] == [(f"[{n}]", x) for n, x in enumerate(rows)]


def read_both(truth, results, **options):
    case = read_coco(truth, **options)
    found = read_coco_predictions(results, case, **options)
    origins = content_of(case).provenance, predicted_content(found).provenance
    columns = content_of(case).ground_truths, loaded(predicted_content(found).inferences)
    return case, found, (fingerprint(*columns), origins)


@expects_awkward_files
@pytest.mark.filterwarnings("ignore:.*left out 1 annotation")
@pytest.mark.parametrize("geometry", ["box", "mask", "keypoints"])
@pytest.mark.parametrize("seed", range(3))
def test_coco_files_read_the_same_in_chunks_and_from_a_temporary_file(tmp_path, geometry, seed):
    truth, results = random_files(seed, geometry)
    draw = random.Random(seed)
    truth["annotations"] += [{"image_id": 999, "category_id": 1, "bbox": "unread"}] * (seed == 1)
    truth = dict(draw.sample(list(truth.items()), len(truth)))
    results = results[:60] + results[:3]
    for result in results[-2:]:
        result["note"] = "late"
    files = write_json(tmp_path / "gt.json", truth), write_json(tmp_path / "pred.json", results)
    options = {"repeats": "drop"} if seed % 2 else {}
    case, whole, expected = read_both(*files, **options)
    with in_chunks(1500, spooled=True):
        _, found, outcome = read_both(*files, **options)
    assert outcome == expected
    assert list(found) == list(pickle.loads(pickle.dumps(found))) == list(whole)
    evaluator = DetectionEvaluator(geometry)
    assert (
        ts.evaluate(found, case, evaluator).metrics == ts.evaluate(whole, case, evaluator).metrics
    )


def many(count, **fields):
    first = {"image_id": 1, "category_id": 1, "score": 0.5}
    return [first | {"bbox": [n, 0, 4, 4]} | fields for n in range(count)]


RLE = {"size": [300, 400], "counts": [0, 7, 119_993]}


@pytest.mark.parametrize(
    "results",
    [
        many(1, bbox=None, segmentation=RLE) + many(30, segmentation=RLE) + many(30),
        many(30) + many(30, bbox=None, segmentation=[[0, 0, 9, 0, 9, 9]], image_id=2),
        many(1, bbox=None, segmentation=RLE) + many(30, bbox=None, segmentation=[]),
        many(30, extra=1) + many(30, extra=0.5, score=0.1) + many(30, image_id="002"),
    ],
)
def test_what_one_chunk_decides_holds_for_the_others(tmp_path, results):
    files = write_json(tmp_path / "gt.json", small_coco()[0]), Path(tmp_path, "pred.json")
    write_json(files[1], results)
    expected = read_both(*files)[2]
    with in_chunks(600):
        assert read_both(*files)[2] == expected


@pytest.mark.parametrize("spooled", [False, True])
def test_a_cases_hash_does_not_depend_on_which_nested_keys_each_chunk_has(tmp_path, spooled):
    """As in CVAT's files, where each class has attributes of its own."""
    early = many(30, image_id=2, attributes={"occluded": True, "parts": [{"x": 1}]})
    late = many(30, attributes={"colour": "red", "occluded": False, "parts": [{"y": 2, "x": 3}]})
    path = write_json(tmp_path / "gt.json", small_coco()[0] | {"annotations": early + late})
    expected = content_of(read_coco(path)).hash
    with in_chunks(600, spooled=spooled):
        assert content_of(read_coco(path)).hash == expected


def test_a_cases_hash_does_not_depend_on_which_chunks_have_rotated_boxes(tmp_path):
    annotations = many(30, rbox=[5, 5, 4, 2, 0.7]) + many(30, image_id=2)
    path = write_json(tmp_path / "gt.json", small_coco()[0] | {"annotations": annotations})
    expected = content_of(read_coco(path, angles="radians")).hash
    with in_chunks(600):
        assert content_of(read_coco(path, angles="radians")).hash == expected


def test_a_warning_about_the_text_is_given_once_for_all_chunks(tmp_path):
    truth = small_coco()[0] | {"annotations": many(30, note="é")}
    (path := tmp_path / "gt.json").write_text(json.dumps(truth, ensure_ascii=False), "cp1252")
    with in_chunks(600):
        (warning,) = content_of(read_coco(path)).provenance.warnings
    assert "Windows-1252" in warning


def test_a_bad_mask_in_one_chunk_leaves_only_the_boxes_of_all(tmp_path):
    results = many(30, segmentation=RLE) + many(1, segmentation="?", image_id=2)
    case = read_coco(small_coco()[0])
    with in_chunks(600):
        found = read_coco_predictions(write_json(tmp_path / "pred.json", results), case)
    assert [box.mask for one in found for box in one.objects] == [None] * 31
    with pytest.raises(ts.TruthsetError, match=r"\[30\]\.segmentation is '\?'"):
        ts.evaluate(found, case, DetectionEvaluator("mask"))


@pytest.mark.parametrize(
    ("last", "words"),
    [
        ({"image_id": 7}, r"\[60\]\.image_id is 7, but the ground truth has no such image"),
        ({"bbox": [0, 0, "wide", 1]}, r"\[60\]\.bbox\[2\] is 'wide'"),
        ({"bbox": None, "segmentation": []}, r"\[60\]\.bbox is null"),
    ],
)
def test_an_error_counts_rows_from_the_start_of_the_file(tmp_path, last, words):
    path = write_json(tmp_path / "pred.json", many(60) + many(1, **last))
    with in_chunks(500), pytest.raises(ts.TruthsetError, match=words):
        read_coco_predictions(path, read_coco(small_coco()[0]))


def test_many_results_are_built_a_part_at_a_time_and_can_be_numbered(tmp_path):
    results = many(40, category_id=0, image_id=2) + many(40, category_id=0)
    path, case = write_json(tmp_path / "pred.json", results), read_coco(small_coco()[0])
    with in_chunks(500, spooled=True):
        found = read_yolo_predictions(path, case, first_class=0)
    assert list(map(len, parts_of(predicted_content(found).inferences))) == [1, 1]
    assert [(one.label, one.top_left[0]) for one in found[1].objects] == [
        ("crate", n) for n in range(40)
    ]

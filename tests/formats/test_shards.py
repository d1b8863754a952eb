"""Predictions in a folder or a glob of shards."""

import gzip
import json
import random
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import truthset as ts
from coco_reference import expects_awkward_files, pycocotools_on, random_files, summary_of
from support import SMALL_COCO_MAP, small_coco, truthset, truthset_json, write_json
from truthset import formats
from truthset._tasks.detection.any_format import read_detections
from truthset._tasks.detection.coco import repeats
from truthset.evaluators import DetectionEvaluator
from truthset_schemas.models import predicted_content

TRUTH, (FIRST, SECOND) = small_coco()


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_json(Path("gt.json"), TRUTH)


def save(files, folder="run"):
    for name, rows in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(rows, str):
            path.write_text(rows)
        elif name.endswith(".parquet"):
            pq.write_table(pa.Table.from_pylist(rows), path)
        else:
            text = "\n".join(map(json.dumps, rows)) if ".jsonl" in name else json.dumps(rows)
            path.write_bytes((gzip.compress if name.endswith(".gz") else bytes)(text.encode()))


def read(path="run", truth="gt.json"):
    """As the command does."""
    return read_detections(Path(path), formats.read_coco(truth))


def warnings_of(predictions):
    return "\n".join(predicted_content(predictions).provenance.warnings)


def counts(predictions):
    return [len(inference.objects) for inference in predictions]


@expects_awkward_files
@pytest.mark.parametrize("geometry", ["box", "mask", "keypoints"])
@pytest.mark.parametrize("seed", range(3))
def test_shards_of_any_formats_score_as_pycocotools_scores_them_joined(geometry, seed):
    """Scores tie often, and there are over ten shards, so `part-10` must follow `part-9`."""
    (truth, results), draw = random_files(seed, geometry), random.Random(seed)
    cuts = [0, *sorted(draw.choices(range(len(results)), k=11)), len(results)]
    for number in range(12):
        rows = results[cuts[number] : cuts[number + 1]]
        ending = draw.choice(["json", "json.gz", *["jsonl", "jsonl.gz", "parquet"] * bool(rows)])
        save({f"part-{number}.{ending}": rows})
    case = formats.read_coco(truth)
    expected = pycocotools_on(truth, results, geometry).stats
    for path in ("run", "run/part-*"):
        found = formats.read_coco_predictions(path, case)
        metrics = ts.evaluate(found, case, DetectionEvaluator(geometry)).metrics
        assert summary_of(metrics) == pytest.approx(expected, abs=1e-12)
        assert found.name == "run"
    assert list(found) == list(formats.read_coco_predictions(results, case))


def test_the_command_takes_a_glob_and_says_which_shards_it_read():
    save({"net-0.jsonl": [FIRST], "net-1.parquet": [SECOND], "old-0.json": [FIRST]})
    report = truthset_json("evaluate", "detection", "gt.json", "run/net-*")
    assert (report["model"], report["metrics"]["map"]) == ("net", pytest.approx(SMALL_COCO_MAP))
    choices = {choice["subject"]: choice["value"] for choice in report["reader_choices"]}
    assert choices["shards"] == "2 files, 'net-0.jsonl' to 'net-1.parquet'"


def test_parquet_may_have_narrow_types_bytes_and_an_index():
    table = {
        "image_id": pa.array(["1", "2"]).dictionary_encode(),
        "category_id": pa.array([1, 1], pa.uint8()),
        "bbox": pa.array([[10, 10, 100, 100], [10, 10, 100, 72]], pa.list_(pa.float32(), 4)),
        "score": pa.array([0.5, 0.25], pa.float32()),
        "segmentation": [{"size": [3, 4], "counts": b"0<"}] * 2,
        "__index_level_0__": [7, 8],
    }
    pq.write_table(pa.table(table), "pred.parquet")
    (box,) = read("pred.parquet")[1].objects
    assert (box.bottom_right, box.score, box.mask.area, box.extras) == ((110, 82), 0.25, 12, {})


@pytest.mark.parametrize(
    ("stray", "warning"),
    [
        ({"_SUCCESS": "", ".part-0.json.crc": "?", ".old.json": [FIRST], "_metadata": "?"}, ""),
        ({"part-2.json": [], "part-3.json": [], "part-4.parquet": []}, ""),
        ({"part-2.json.tmp": "[", "log.txt": "done"}, "left out 'log.txt', 'part-2.json.tmp'"),
        ({"_part-2.json": [FIRST]}, "left out '_part-2.json'"),
        ({"part-2.json": ""}, "left out 'part-2.json': an empty file"),
        ({"part-2.jsonl": "\n"}, "left out 'part-2.jsonl': an empty file"),
        ({"part-2.jsonl.gz": []}, "left out 'part-2.jsonl.gz': an empty file"),
        ({"rank1.json": [], "rank2.json": []}, "'rank2.json' is there, but none is numbered 0"),
        ({"x-1.json": [], "x-2.json": []}, ""),
        ({"part-3.json": []}, "a shard may be missing: 'part-3.json' is there, but none is numb"),
        ({"part-1.json.gz": []}, "it has 'part-1' in more than one format"),
        ({"x-0-of-2.json": []}, "their names count 2, but there are 1"),
    ],
)
def test_stray_files_are_left_out_and_any_that_could_be_a_shard_is_named(stray, warning):
    save({"part-0.json": [FIRST], "part-1.json": [SECOND]} | stray)
    assert counts(found := read()) == [1, 1]
    assert warning in warnings_of(found)
    assert bool(warning) == bool(warnings_of(found))


def test_the_ground_truth_may_lie_among_the_shards():
    save({"part-0.json": [FIRST, SECOND], "gt.json": TRUTH})
    found = read(truth="run/gt.json")
    assert counts(found) == [1, 1]
    assert "left out 'gt.json': it is the ground truth" in warnings_of(found)


@pytest.mark.parametrize(
    ("stray", "words"),
    [
        ({"part-0 (1).json": [FIRST]}, r"'part-0 \(1\).json' and 'part-0.json' are the same"),
        ({"truth.json": TRUTH}, r"truth\.json: annotations\[0\]\.score is missing"),
        ({"metrics.json": {"map": 1}}, r"metrics\.json: the top level is"),
        ({"all.json": {"annotations": [FIRST]}}, "all.json is a whole dataset, but .*part-0.json"),
        ({"_temporary/0/part-1.json": [FIRST]}, r"its folder '_temporary' .* 'run/\*\.json'"),
        ({"part-2.json": '[{"image_id": 1'}, r"part-2\.json: the JSON breaks off"),
        ({"part-2.parquet": "PAR1"}, r"part-2\.parquet: this Parquet file is damaged"),
        ({"part-2.parquet": [FIRST, FIRST | {"score": None}]}, r"2\.parquet: \[1\]\.score is null"),
        ({"part-2.parquet": [FIRST | {"crop": b"\xff"}]}, r"2\.parquet: the column 'crop' cannot"),
        ({"log.txt": "epoch 1 loss 0.3 time 4 5"}, r"no \.txt file .* give a glob: 'run.\*\.json'"),
        ({"part-2.jsonl": [FIRST, FIRST | {"image_id": 9}]}, r"2\.jsonl: \[1\]\.image_id is 9"),
    ],
)
def test_a_file_that_would_change_the_numbers_is_refused_by_name(stray, words):
    save({"part-0.json": [FIRST], "part-1.json": [SECOND]} | stray)
    with pytest.raises(ts.TruthsetError, match=words):
        read()


def test_a_shard_saved_again_in_another_format_is_noticed_among_many_rows(monkeypatch):
    monkeypatch.setattr(repeats, "_MAX_FULLY_SEARCHED", 0)
    later = [FIRST | {"score": 0.1}, SECOND | {"score": 0.1}]
    save({"part-0.json": [FIRST, SECOND], "part-1.json": later, "part-1.parquet": later})
    expected = f"kept 2 exact duplicates of earlier objects, first at [0] of {Path('run/part-1')}.p"
    assert expected in warnings_of(read())


def test_unlike_files_for_the_same_images_are_pooled_with_a_warning_unless_a_glob_names_them():
    save({"detr.json": [FIRST], "yolo.json": [FIRST | {"score": 0.3}]})
    assert "their results for 1 image were pooled" in warnings_of(read())
    assert (counts(found := read("run/*.json")), warnings_of(found)) == ([2, 0], "")


@pytest.mark.parametrize(
    ("name", "is_shard"),
    [
        ("yolov{}", False),
        ("epoch_{}", False),
        ("epoch{}_rank0", False),
        ("yolov8_rank{}", True),
        ("part-0000{}-5e1f-c000", True),
        ("{}", True),
    ],
)
def test_a_number_in_a_name_may_be_a_models_and_not_a_shards(name, is_shard):
    save({f"{name.format(n)}.json": [FIRST | {"score": 0.3 + n / 10}] for n in range(2)})
    assert ("their results for 1 image were pooled" in warnings_of(read())) is not is_shard


def test_the_command_says_to_quote_a_glob_that_the_shell_expanded():
    save({"0.json": [FIRST], "1.json": [SECOND]})
    done = truthset("evaluate", "detection", "gt.json", "run/0.json", "run/1.json")
    assert done.returncode == 2
    assert "'run/1.json'. If the shell expanded a glob, put it in quotes" in done.stderr


def test_shards_that_are_datasets_each_have_their_own_ids():
    for number, result in enumerate([SECOND, FIRST]):
        dataset = {
            "images": [{"id": 0, "file_name": f"{result['image_id']}.jpg"}],
            "categories": [{"id": number + 5, "name": "crate"}],
            "annotations": [result | {"image_id": 0, "category_id": number + 5}],
        }
        save({f"part-{number}.json": dataset})
    assert [(box.label, box.score) for one in read() for box in one.objects] == [
        ("crate", 0.9),
        ("crate", 0.8),
    ]


def test_a_folder_with_labels_keeps_its_meaning_beside_json():
    save({"predictions.json": [FIRST], "labels/2.txt": "0 0.5 0.5 0.1 0.1 0.9"})
    assert counts(read()) == [0, 1]


def test_a_name_with_brackets_is_a_file_or_a_folder_before_it_is_a_glob():
    save({"a[0].json": [FIRST], "a0.json": [SECOND]}, "run[1]")
    assert counts(read("run[1]/a[0].json")) == [1, 0]
    assert counts(read("run[1]/a[0-9].json")) == [0, 1]
    with pytest.raises(ts.TruthsetError, match="none matches it as a glob"):
        read("run[1]/b*.json")


@dataclass(frozen=True)
class Guess(ts.Inference):
    prediction: int


TABLES = {
    "classification": (
        formats.read_classification,
        formats.read_classification_predictions,
        lambda n: {"label": "ab"[n % 2]},
        lambda n: {"prediction": "ab"[n // 2], "score": [1, 0.5][n // 2]},
    ),
    "transcripts": (
        formats.read_transcripts,
        formats.read_transcript_predictions,
        lambda n: {"text": "one two"},
        lambda n: {"text": f"one {n}"},
    ),
    "spans": (
        formats.read_spans,
        formats.read_span_predictions,
        lambda n: {"text": "one two", "spans": [{"start": 0, "end": 3, "label": "N"}]},
        lambda n: {"spans": [{"start": 0, "end": 3, "label": "N"}] * (n == 3)},
    ),
    "own types": (
        formats.read_classification,
        lambda path, _: ts.Predictions.from_table("run", path, inference=Guess),
        lambda n: {"label": "a"},
        lambda n: {"prediction": n},
    ),
}


@pytest.mark.parametrize("task", TABLES)
def test_a_table_of_predictions_may_be_shards(task):
    read_truth, read_predictions, true_row, predicted_row = TABLES[task]
    true, rows = ([{"id": n} | row(n) for n in range(4)] for row in (true_row, predicted_row))
    save({"truth.json": true, "whole.json": rows}, ".")
    save({"part-0.jsonl": rows[:2], "part-1.json": [], "part-2.parquet": rows[2:], "_SUCCESS": ""})
    case = read_truth("truth.json")
    found = read_predictions("run", case)
    assert list(found) == list(read_predictions("whole.json", case))
    assert (found.name, warnings_of(found)) == ("run", "")
    save({"part-3.json": rows[3:]})
    with pytest.raises(ts.TruthsetError, match=r"2\.parquet: row 2 and at .*part-3\.json: row 1"):
        read_predictions("run", case)


def test_a_bad_cell_is_placed_in_its_shard():
    save({"truth.json": [{"id": n, "label": "a"} for n in range(3)]})
    rows = [{"id": n, "prob_a": 0.5 if n < 2 else "?", "prob_b": 0.5} for n in range(3)]
    save({"0.json": rows[:1], "1.json": rows[1:]})
    case = formats.read_classification("run/truth.json")
    with pytest.raises(ts.TruthsetError, match=r"first at run.1\.json: row 2, with id '2'"):
        formats.read_classification_predictions("run", case)


def test_a_bad_sentence_is_placed_in_its_shard():
    rows = [{"id": n, "tokens": ["Ada", "ran"], "tags": ["B-PER", "O"]} for n in range(3)]
    save({"truth.json": rows}, ".")
    save({"0.json": rows[:2], "1.json": [rows[2] | {"tokens": ["Ada"], "tags": ["O"]}]})
    with pytest.raises(ts.TruthsetError, match=r"the sentence at row 1 of run.1\.json has"):
        formats.read_span_predictions("run", formats.read_spans("truth.json"))

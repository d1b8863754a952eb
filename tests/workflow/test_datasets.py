"""Datasets go into the store as frames, and come back as they were."""

import datetime as dt
import pickle
import random
import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

import truthset as ts
from truthset import errors
from truthset._experimental import search
from truthset.annotation import Label, LabeledBoundingBox, Polygon, ScoredLabeledBoundingBox
from truthset.asset import ImageAsset
from truthset.dataset import (
    Filters,
    GeneralFieldFilter,
    delete_dataset,
    download_dataset,
    download_dataset_embeddings,
    get_dataset_embedding_keys,
    list_datasets,
    upload_dataset,
    upload_dataset_embeddings,
    upload_results,
)
from truthset.evaluators import DetectionEvaluator
from truthset.workflow import Timestamp

BOX = LabeledBoundingBox((0, 0), (4, 2), "cat", occluded=True)
MOMENTS = pd.to_datetime(["2024-03-31 00:30:00.000000001", None, "1960-07-01 00:00:00.999999999"])


def objects(*cells):
    return pd.Series(list(cells), dtype=object)


COLUMNS = {
    "int8": pd.Series([1, -2, 3], dtype="int8"),
    "uint32": pd.Series([1, 2, 2**32 - 1], dtype="uint32"),
    "wide": pd.Series([2**62 + 1, 0, -1]),
    "float32": pd.Series([0.1, np.nan, np.inf], dtype="float32"),
    "empty": pd.Series([np.nan] * 3),
    "bool": pd.Series([True, False, True]),
    "Int64": pd.Series([2**60 + 1, None, 3], dtype="Int64"),
    "boolean": pd.Series([True, None, False], dtype="boolean"),
    "Float32": pd.Series([0.5, None, 1], dtype="Float32"),
    "arrow": pd.Series([1, None, 3], dtype=pd.ArrowDtype(pa.int16())),
    "text_like_numbers": pd.Series(["007", None, "NA"]),
    "string": pd.Series(["", None, "é\0\n"], dtype="string"),
    "python_string": pd.Series(["a", None, "b"], dtype="string[python]"),
    "category": pd.Series(pd.Categorical(["b", None, "a"], ["z", "b", "a"], ordered=True)),
    "numbered": pd.Series(pd.Categorical([3, 1, None])),
    "moment": pd.Series(MOMENTS),
    "zoned": pd.Series(MOMENTS.tz_localize("UTC").tz_convert("Europe/Paris")),
    "seconds": pd.Series(MOMENTS.floor("s").as_unit("s")),
    "duration": pd.Series(pd.to_timedelta([-1, None, 10**15 + 7])),
    "date": objects(dt.date(2024, 2, 29), None, dt.date(1, 1, 1)),
    "missing": objects(None, np.nan, pd.NA),
    "mixed": objects(1, 2.5, np.nan),
    "anything": objects("1", True, [1]),
    "nested": objects({"a": {"b": [1, None], "A": {}}, "": 1}, {}, {"z": None, "a": "x"}),
    "lists": objects([], [[1], []], (1, 2)),
    "boxes": objects([BOX, Polygon([(0, 0), (1, 1), (2, 0)])], [], None),
    "objects": objects({"best": [BOX]}, ImageAsset("a.png", n=1), Timestamp(value="2024-01-01")),
}


def pets(*numbers, **columns):
    rows = {"locator": [f"{n}.jpg" for n in numbers], "age": list(numbers)}
    return pd.DataFrame(rows | columns)


def assert_same(found, expected):
    assert_frame_equal(found, expected.reset_index(drop=True), check_exact=True)
    for name in expected.columns[expected.dtypes == np.dtype(object)]:
        assert list(map(type, found[name])) == list(map(type, expected[name])), name


def test_every_kind_of_column_comes_back_as_it_was():
    frame = pd.DataFrame({"id": [5, 3, 4]} | COLUMNS)
    upload_dataset("all", frame.set_axis(["x", "x", "y"]))
    assert_same(download_dataset("all"), frame)
    assert upload_dataset("all", download_dataset("all")).commit == "1"


@pytest.mark.parametrize("seed", range(4))
def test_chunks_and_appends_give_the_same_dataset_as_one_frame(seed):
    rng = random.Random(seed)
    rows = [rng.randrange(3) for _ in range(8)]
    frame = pd.DataFrame({name: COLUMNS[name] for name in rng.sample(list(COLUMNS), 9)}).iloc[rows]
    frame = frame.assign(id=range(8))
    cut = rng.randrange(1, 8)
    upload_dataset("chunked", iter([frame[:0], frame[:cut], frame[cut:]]))
    upload_dataset("appended", frame[: cut + 1])
    upload_dataset("appended", frame[cut:], append_only=True)
    assert_same(download_dataset("chunked"), frame)
    assert_same(download_dataset("appended"), frame)


def test_odd_column_names_come_back_and_can_be_sliced_by():
    names = ["my col", "my_col", "My_Col", "", "_x", "class", "data_type", "to_dict"]
    names += ["a.b", "q\"'; --", "ﬁ", "fi", "1st", 7, "mro", "extras", "_type", "self"]
    frame = pd.DataFrame({"the id": ["a", "b"]} | {name: [n, 0] for n, name in enumerate(names, 1)})
    upload_dataset("odd", frame, id_fields=["the id"])
    assert_same(download_dataset("odd"), frame)
    upload_results("odd", "m", frame)
    evaluation = ts.Store().evaluation("m")
    for number, name in enumerate(names, 1):
        assert evaluation.metrics[str(name)] == number / 2
        assert not name or set(evaluation.by(str(name))) == {0, number}, name
    assert evaluation[0].sample.to_dict()["my_col"] == 2


def test_the_keys_of_a_metadata_column_can_be_sliced_by():
    frame = pets(1, 2, metadata=[{"camera": "front"}, {}])
    upload_dataset("pets", frame)
    upload_results("pets", "m", pets(1, 2))
    assert_same(download_dataset("pets"), frame)
    assert ts.Store().evaluation("m").where("camera = 'front'").metrics == {"age": 1}


def test_arrays_keep_their_dtype_and_downloaded_cells_can_be_edited():
    frame = pets(1, 2, vector=objects(np.ones((2, 2), "float32"), np.arange(3)), tags=[["a"], []])
    upload_dataset("pets", frame)
    found = download_dataset("pets")
    assert [(cell.dtype, cell.shape) for cell in found.vector] == [("f4", (2, 2)), ("i8", (3,))]
    found.tags[0].append("b")
    found.loc[0, "age"] = 9


def test_as_in_kolena_a_tagged_dict_is_an_annotation_and_keys_become_text():
    upload_dataset("pets", pets(1, cell=[{1: BOX.to_dict(), "other": {"data_type": "mine"}}]))
    assert download_dataset("pets").cell[0] == {"1": BOX, "other": {"data_type": "mine"}}


def test_chunks_of_a_csv_file_agree_on_their_types(tmp_path):
    (tmp_path / "a.csv").write_text("id,note,size\n1,,1\n2,,2\n3,x,\n4,y,2.5\n")
    with pd.read_csv(tmp_path / "a.csv", chunksize=2) as chunks:
        upload_dataset("csv", chunks)
    assert_same(download_dataset("csv"), pd.read_csv(tmp_path / "a.csv"))


def test_a_gap_or_a_float_beside_wide_integers_does_not_round_them():
    wide = 2**60 + 1
    upload_dataset("pets", [pets(1, n=[wide], m=[wide]), pets(2, n=[0.5])])
    assert download_dataset("pets")[["n", "m"]].values.tolist() == [[wide, wide], [0.5, None]]


def test_an_upload_replaces_the_rows_and_an_append_keeps_the_others():
    first = upload_dataset("pets", pets(1, 2), description="Pets", dataset_tags=["home"])
    upload_dataset("pets", pets(2, 3, colour=["red", "tan"]), commit_tags=["june"])
    last = upload_dataset("pets", pets(4, 2).assign(age=[4, 20]), append_only=True)
    assert (last.id, last.description, last.tags) == (first.id, "Pets", ["home"])
    assert last.id_fields == ["locator"]
    found = download_dataset("pets")
    assert (found.age.tolist(), found.colour.isna().tolist()) == ([20, 3, 4], [True, False, True])
    assert_same(download_dataset("pets", commit=first.commit), pets(1, 2))
    assert download_dataset("pets", commit="june").equals(download_dataset("pets", commit=2))
    assert [version.size for version in ts.Store().versions("pets")] == [2, 2, 3]
    with pytest.raises(errors.NotFoundError, match=r"no commit 'may'. It has 'june', '3'"):
        download_dataset("pets", commit="may")
    with pytest.raises(errors.NotFoundError, match=r"'cats' is not in the store .* It has 'pets'"):
        download_dataset("cats")


@pytest.mark.parametrize(
    ("columns", "fields"),
    [
        (["a_id", "id", "locator"], ["id"]),
        (["id_a", "b_id", "locator"], ["id_a", "b_id"]),
        (["text", "locator"], ["locator"]),
        (["x", "text"], ["text"]),
    ],
)
def test_id_fields_are_inferred_as_kolena_does(columns, fields):
    assert upload_dataset("d", pd.DataFrame(dict.fromkeys(columns, "v"), [0])).id_fields == fields


def test_an_append_can_change_the_id_fields():
    upload_dataset("pets", pets(1, 2))
    upload_dataset("pets", pets(2).assign(locator="new.jpg"), id_fields=["age"], append_only=True)
    found = download_dataset("pets", include_datapoint_id=True)
    assert found.values.tolist() == [["1.jpg", 1, "1"], ["new.jpg", 2, "2"]]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (pets(3, 1), "chunk 1, row 1 has the same id as chunk 0, row 0"),
        (pets(3, 4).assign(locator=["3.jpg", None]), "chunk 1, row 1 has no value for the id"),
        (pets(3).assign(locator=[["a"]]), r"chunk 1, row 0: an id cannot be \['a'\]"),
        (pets(3).set_index("locator"), "chunk 1 has no column for the id field .* reset_index"),
        (pets(3, 4, x=[1, Decimal(1)]), r"chunk 1, row 1 \(id '4.jpg'\), column 'x': Decimal"),
        (pets(3, x=objects({"a": [2**70]})), "chunk 1, row 0 .* does not fit in 64 bits"),
        (pets(3, x=objects("\ud800")), "chunk 1, row 0 .* column 'x': .*surrogate"),
        (pets(3, x=[{1: 1, "1": 2}]), "chunk 1, row 0 .* not distinct"),
        (pets(3, x=[{"data_type": "ANNOTATION/POLYGON"}]), "row 0 .* Polygon.points is missing"),
        (pets(3, x=pd.cut([1], [0, 2])), "chunk 1, row 0 .* Interval"),
        (pd.concat([pets(3), pets(3).age], axis=1), "chunk 1 has more than one column named 'age'"),
        (pets(3).rename(columns={"age": 1.5}), "chunk 1 has a column 1.5"),
        ({"locator": "3.jpg"}, "chunk 1 is .* not a pandas DataFrame"),
    ],
)
def test_a_bad_chunk_is_named_and_nothing_is_lost(bad, message):
    upload_dataset("pets", pets(9))
    with pytest.raises(ts.TruthsetError, match=message) as raised:
        upload_dataset("pets", iter([pets(1, 2), bad]))
    assert_same(download_dataset("pets"), pets(9))
    upload_dataset("pets", raised.value.chunks[:-1])
    assert_same(download_dataset("pets"), pets(1, 2))


def test_a_generator_that_fails_or_reuses_its_frame_loses_no_chunk():
    def chunks():
        frame = pets(1)
        yield frame
        frame.loc[0, "locator"] = "other.jpg"
        yield frame
        raise OSError("the disk is gone")

    with pytest.raises(ts.TruthsetError, match="chunk 2 failed: OSError: the disk") as raised:
        upload_dataset("pets", chunks())
    assert [chunk.locator[0] for chunk in raised.value.chunks] == ["1.jpg", "other.jpg"]
    assert list_datasets() == []


def test_repeated_ids_are_listed_on_the_error():
    with pytest.raises(errors.DuplicateDatapointIdError) as raised:
        upload_dataset("pets", pets(1, 2, 1, 1, 2), id_fields=["locator", "age"])
    ids = [{"locator": "1.jpg", "age": 1}, {"locator": "2.jpg", "age": 2}]
    assert pickle.loads(pickle.dumps(raised.value)).duplicate_ids == ids


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": " "}, "blank"),
        ({"df": pets()}, "empty"),
        ({"df": iter([])}, "empty"),
        ({"df": "pets.csv"}, "takes a pandas DataFrame"),
        ({"df": pets(1)[["age"]]}, "give id_fields"),
        ({"commit_tags": "v1"}, "tags cannot be 'v1'"),
        ({"description": 3}, "description cannot be 3"),
        ({"append_only": "no"}, "append_only cannot be 'no'"),
    ],
)
def test_a_bad_argument_is_refused(arguments, message):
    with pytest.raises(ts.TruthsetError, match=message):
        upload_dataset(**{"name": "pets", "df": pets(1)} | arguments)


def test_filters_select_by_value_by_nested_field_and_by_absence():
    extra = [{"a b": True, "c": "x"}, {"a b": False, "c": None}, None]
    labels, boxes = list(map(Label, ["cat", "dog", "cat"])), [[], [BOX], None]
    upload_dataset("pets", pets(1, 2, 3, extra=extra, label=labels, boxes=boxes))

    def ages(conditions):
        filters = Filters({path: GeneralFieldFilter(*given) for path, given in conditions.items()})
        return download_dataset("pets", filters=filters).age.tolist()

    assert ages({"age": [["2", 3.0]]}) == [2, 3]
    assert ages({'extra."a b"': [[False]]}) == [2]
    assert ages({"extra.c": [None, True]}) == [2, 3]
    assert ages({"extra.c": [["x"], True], "label.label": [["cat"]]}) == [1, 3]
    assert ages({"boxes.occluded": [[True]]}) == [2]
    assert ages({"age": [[]]}) == []
    with pytest.raises(errors.InputValidationError, match="'agee' names no column"):
        ages({"agee": [["1"]]})
    with pytest.raises(errors.InputValidationError, match="value_in cannot be 'cat'"):
        GeneralFieldFilter("cat")


def test_a_samples_kind_follows_its_locator():
    locators = ["s3://b/a.JPG?v=1.2", "a#1.flac", "a.mp4", "a.pdf", "a.pcd", "a", None]
    upload_dataset("files", pd.DataFrame({"id": range(7), "locator": locators}))
    kinds = [ts.Image, ts.Audio, ts.BaseVideo, ts.Document, ts.PointCloud, *[ts.TestSample] * 2]
    assert [type(sample).__base__ for sample, _ in ts.Store().test_case("files")] == kinds


def test_a_built_in_evaluator_scores_a_model_on_a_dataset():
    @dataclass(frozen=True)
    class Found(ts.Inference):
        boxes: list[ScoredLabeledBoundingBox]

    upload_dataset("pets", pets(1, 2, boxes=[[BOX], [BOX]]))
    box = ScoredLabeledBoundingBox((0, 0), (4, 2), "cat", 0.9)
    model = ts.Model("m", lambda sample: Found([box] * (sample.age == 1)))
    case = ts.Store().test_case("pets")
    evaluation = ts.evaluate(model, case, DetectionEvaluator(), store=ts.Store())
    assert [part.score for part in evaluation.by("age").values()] == pytest.approx([1, 0])
    assert len(ts.Store().versions()) == 1
    with pytest.raises(
        errors.IncorrectUsageError, match=f"first delete 'evaluation {evaluation.id}"
    ):
        delete_dataset("pets")
    assert len(download_dataset("pets")) == 2


def test_embeddings_are_added_to_and_come_back_as_float32():
    upload_dataset("pets", pets(1, 2, 3))
    upload_dataset_embeddings("pets", "clip", pets(3, 1, embedding=[np.arange(2), [0.1, 2]]))
    search.upload_dataset_embeddings("pets", "clip", pets(3, embedding=[np.ones(2)]))
    found = download_dataset_embeddings("pets", "clip")
    assert found.locator.tolist() == ["1.jpg", "3.jpg"]
    assert np.array_equal(np.stack(found.embedding), np.float32([[0.1, 2], [1, 1]]))
    assert (get_dataset_embedding_keys("pets"), list_datasets()) == (["clip"], ["pets"])
    for bad in (np.ones(3), ["a", "b"], None):
        with pytest.raises(errors.InputValidationError, match=r"row 0 \(id '2.jpg'\)"):
            upload_dataset_embeddings("pets", "clip", pets(2, embedding=[bad]))
    with pytest.raises(errors.NotFoundError, match="It has 'clip'"):
        download_dataset_embeddings("pets", "dino")


def test_deleting_a_dataset_takes_its_results_and_embeddings_and_no_others():
    for name in ("pets", "twin"):
        upload_dataset(name, pets(1))
        upload_results(name, "m", pets(1))
    upload_dataset("pets", pets(1, 2))
    upload_dataset_embeddings("pets", "clip", pets(1, embedding=[[1]]))
    delete_dataset("pets")
    store = ts.Store()
    assert [version.name for version in store.versions()] == list_datasets() == ["twin"]
    assert ([run.tests for run in store.evaluations()], store.gc()) == (["twin"], [])
    assert_same(download_dataset("twin"), pets(1))


@pytest.mark.full
def test_processes_that_append_at_once_lose_no_row():
    upload_dataset("pets", pets(0))
    program = """if True:
        import sys, pandas
        from truthset.dataset import upload_dataset, upload_results
        for n in range(4):
            rows = pandas.DataFrame({"locator": [f"{sys.argv[1]}{n}"], "age": [n]})
            upload_dataset("pets", rows, append_only=True)
            upload_results("pets", "m", rows)
    """
    writers = [subprocess.Popen([sys.executable, "-c", program, name]) for name in "ab"]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert (len(download_dataset("pets")), len(ts.Store().evaluation("m"))) == (9, 8)

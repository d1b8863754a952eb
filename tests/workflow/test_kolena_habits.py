"""What Kolena's programs do with their types, pandas and activation maps."""

import io
import pickle
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import PIL.Image
import pydantic.v1
import pytest

import truthset as ts
from truthset import workflow
from truthset.annotation import (
    BoundingBox,
    LabeledPolygon,
    Polygon,
    ScoredLabeledBoundingBox,
    TimeSegment,
)
from truthset.asset import ImageAsset
from truthset.io import dataframe_from_json
from truthset.workflow.visualization import Colormap, colorize_activation_map, encode_png

TRIANGLE = [(0, 0), (1, 1), (2, 0)]
pydantic_1 = pydantic.v1.dataclasses.dataclass(frozen=True)


def test_a_pydantic_1_dataclass_holds_and_extends_annotations_without_loss():
    @pydantic_1
    class Turn(TimeSegment):
        speaker: int

    @pydantic_1
    class Truth(workflow.GroundTruth):
        outlines: list[LabeledPolygon]
        turn: Turn
        size: int | float

    truth = Truth([LabeledPolygon(TRIANGLE, "a", note=1)], Turn(0, 1, 2, loud=True), 1.5)
    assert (truth.size, truth.outlines[0].note, truth.turn.loud) == (1.5, 1, True)
    assert {truth} == {Truth.from_json(truth.to_json())}
    assert not hasattr(LabeledPolygon, "__pydantic_model__")
    with pytest.raises(ts.TruthsetError, match=r"Truth\.outlines\[0\]"):
        Truth([Polygon(TRIANGLE)], truth.turn, 1)


def test_pydantic_1_still_runs_its_users_validators():
    @pydantic_1
    class Words(workflow.GroundTruth):
        words: list[str]
        size: int | float

        @pydantic.v1.validator("words")
        def lower(cls, words):
            assert words, "it needs a word"
            return [word.lower() for word in words]

    assert {Words(["A"], 1.5)} == {Words(["a"], 1.5)}
    assert Words(["A"], 1.5).size == 1.5
    with pytest.raises(ts.TruthsetError, match="it needs a word"):
        Words([], 1)


def test_a_plain_pydantic_1_dataclass_holds_an_annotation():
    @pydantic_1
    class Found:
        box: BoundingBox | None

    box = ScoredLabeledBoundingBox((0, 0), (1, 1), "a", 0.5)
    assert Found(box).box is box
    assert Found(box.to_dict()).box == box


def test_a_built_in_sample_keeps_extra_keywords():
    image = ts.Image("a.jpg", camera="front")
    pair = ts.ImagePair(image, ts.Image("b.jpg"), same=True)
    assert isinstance(image, ts.Image)
    assert (pair.a.camera, pair.same, replace(image, locator="c").camera) == (
        "front",
        True,
        "front",
    )
    assert image not in (ts.Image("a.jpg"), replace(image, camera="rear"))
    assert ts.ImagePair.from_json(pair.to_json()) == pickle.loads(pickle.dumps(pair)) == pair
    with pytest.raises(ts.TruthsetError, match="start"):
        ts.Video("v", start=2, end=1, fps=30)


def test_a_sample_whose_extras_are_empty_is_the_plain_one():
    plain = ts.Image("a.jpg")
    for same in (ts.Image(**plain.to_dict()), replace(ts.Image("a.jpg", camera=1), extras={})):
        assert (type(same), vars(same), {same}) == (ts.Image, vars(plain), {plain})
    with pytest.raises(ts.TruthsetError, match=r"^Image\.locator is missing"):
        ts.Image(locater="a.jpg")


def test_extra_keywords_are_stored_and_sliced_by():
    samples = [ts.Text("a", topic="x"), ts.Text("a", topic="y"), ts.Text("b")]
    _, case_type, suite_type, model_type = workflow.define_workflow(
        "topics", ts.Text, ts.GroundTruth, ts.Inference
    )
    case_type("all", test_samples=[(sample, ts.GroundTruth()) for sample in samples])
    case = case_type.load("all")
    assert [sample for sample, _ in case.load_test_samples()] == samples
    workflow.test(model_type("m", lambda _: ts.Inference()), suite_type("s", test_cases=[case]))
    assert ts.Store().sql("SELECT count(sample.extras.topic) FROM samples").fetchall() == [(2,)]
    assert len(ts.Store().evaluation("m").where("extras.topic = 'y'")) == 1


def test_your_own_sample_class_still_refuses_a_misspelt_field():
    @dataclass(frozen=True)
    class Photo(ts.Image):
        camera: str = ""

    with pytest.raises(ts.TruthsetError, match="no field 'camra'"):
        Photo("a.jpg", camra="front")


def test_an_annotation_is_built_from_anothers_json_form():
    assert LabeledPolygon(**Polygon(TRIANGLE)._to_dict(), label="a") == LabeledPolygon(
        TRIANGLE, "a"
    )
    with pytest.raises(ts.TruthsetError, match="data_type"):
        Polygon(TRIANGLE, data_type="ANNOTATION/KEYPOINTS")


@pytest.mark.parametrize("options", [{}, {"orient": "records", "lines": True}])
def test_what_pandas_writes_as_json_reads_back_as_objects(options):
    box = ScoredLabeledBoundingBox((0, 0), (4, 2.5), "cat", 0.5, seen=True)
    frame = pd.DataFrame(
        {"cell": [box, [box, BoundingBox((0, 0), (1, 1))], {"a": ImageAsset("a")}]}
    )
    found = dataframe_from_json(io.StringIO(frame.to_json(**options)), **options)
    assert found.cell.tolist() == frame.cell.tolist()


def test_an_activation_map_becomes_a_png_file():
    colours = colorize_activation_map(np.array([[0, 0.5, 1]]))
    assert colours.tolist() == [[[0, 0, 128, 0], [130, 255, 126, 131], [128, 0, 0, 254]]]
    assert np.array_equal(PIL.Image.open(encode_png(colours, "RGBA")), colours)
    assert PIL.Image.open(encode_png(colours[:, :, :1], "P")).tobytes() == bytes([0, 130, 128])


def test_a_colormap_of_your_own_is_used():
    class Grey(Colormap):
        red = green = blue = staticmethod(lambda intensity: intensity)

    assert colorize_activation_map(np.uint8([[7]]), Grey(False)).tolist() == [[[7, 7, 7, 255]]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: colorize_activation_map(np.array([[1.5]])), "float64 outside 0 to 1"),
        (lambda: colorize_activation_map(np.zeros((2, 2, 3))), r"the shape is \(2, 2, 3\)"),
        (lambda: colorize_activation_map(np.zeros((0, 2))), "not empty"),
        (lambda: encode_png(np.zeros((2, 2, 3), "uint8"), "RGBA"), "that is the mode 'RGB'"),
        (lambda: encode_png(np.zeros((2, 2, 4)), "RGBA"), "cannot write float64"),
    ],
)
def test_an_array_that_is_no_such_image_is_refused(call, message):
    with pytest.raises(ts.TruthsetError, match=message):
        call()

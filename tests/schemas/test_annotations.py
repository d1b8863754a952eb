import dataclasses
import math

import numpy as np
import pytest

import truthset as ts
from truthset import annotation as a
from truthset import asset, plot

TRIANGLE = [(0, 0), (4, 0), (0, 3)]
BASES = {
    "BoundingBox": ((0, 0), (4, 2)),
    "BoundingBox3D": ((0, 0, 0), (1, 2, 3), (0, 0, 0)),
    "Polygon": (TRIANGLE,),
    "Keypoints": (TRIANGLE,),
    "TimeSegment": (1, 2),
    "TextSegment": ("text", 0, 2),
}


def test_the_json_form_is_kolenas():
    assert a.ScoredLabeledBoundingBox((0, 0), (4, 2), "c", 0.5).to_json() == (
        '{"top_left": [0.0, 0.0], "bottom_right": [4.0, 2.0], "width": 4.0, "height": 2.0, '
        '"area": 8.0, "aspect_ratio": 2.0, "label": "c", "score": 0.5, '
        '"data_type": "ANNOTATION/BOUNDING_BOX"}'
    )
    assert a.SegmentationMask({1: "road"}, "m.png").to_dict() == {
        "labels": {"1": "road"},
        "locator": "m.png",
        "data_type": "ANNOTATION/SEGMENTATION_MASK",
    }
    assert ts.Video("v.mp4", asset.ImageAsset("t.jpg")).to_dict() == {
        "locator": "v.mp4",
        "thumbnail": {"locator": "t.jpg", "data_type": "ASSET/IMAGE"},
        "start": None,
        "end": None,
        "data_type": "TEST_SAMPLE/VIDEO",
    }


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize(
    ("prefix", "more"),
    [("", ()), ("Labeled", ("c",)), ("Scored", (0.5,)), ("ScoredLabeled", ("c", 0.5))],
)
def test_each_form_loads_as_itself_from_its_bases_tag(base, prefix, more):
    made = getattr(a, prefix + base)(*BASES[base], *more)
    assert "$type" not in made.to_dict()
    assert a.Annotation.from_json(made.to_json()) == made
    assert getattr(a, base).from_dict(made.to_dict()) == made


def test_extras_are_attributes_and_count_everywhere():
    box = a.BoundingBox((0, 0), (1, 1), occluded=True, extras={"ignore": 1})
    assert (box.occluded, box.ignore, box.extras) == (True, False, {"ignore": 1, "occluded": True})
    assert box != a.BoundingBox((0, 0), (1, 1))
    assert "occluded" in repr(box)
    assert box.to_dict()["occluded"] is True
    assert a.BoundingBox.from_json(box.to_json()) == box
    assert dataclasses.replace(box, bottom_right=(2, 2), track=7).extras == {
        **box.extras,
        "track": 7,
    }
    assert not hasattr(box, "missing")


def test_subclasses_take_extras_too():
    @dataclasses.dataclass(frozen=True)
    class Car(a.LabeledBoundingBox):
        doors: int

    assert Car((0, 0), (1, 1), "car", 4, colour="red").colour == "red"


@pytest.mark.parametrize("number", [3, np.int64(3), np.float32(3)])
def test_a_class_number_is_a_label(number):
    assert a.Label(number).label == "3"


def test_arrays_are_points():
    assert a.Polygon(np.array(TRIANGLE)) == a.Polygon(TRIANGLE)
    assert plot.Curve(np.arange(2), np.ones(2)).y == [1.0, 1.0]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: a.BoundingBox((0, math.nan), (1, 1)), r"BoundingBox\.top_left\[1\] cannot be nan"),
        (lambda: a.BoundingBox((0, 0), (math.inf, 1)), r"bottom_right\[0\] cannot be inf"),
        (
            lambda: a.BoundingBox((2, 0), (1, 1)),
            r"BoundingBox\.bottom_right cannot be \(1.0, 1.0\)",
        ),
        (lambda: a.BoundingBox((0,), (1, 1)), r"BoundingBox\.top_left cannot be \(0,\)"),
        (lambda: a.BoundingBox((0, 0, 0), (1, 1)), r"BoundingBox\.top_left cannot be \(0, 0, 0\)"),
        (lambda: a.BoundingBox((0, 0), (1, 1), area=3), r"BoundingBox\.area cannot be set to 3"),
        (lambda: a.BoundingBox((0, 0), (1, 1), note=object()), r"BoundingBox\.extras\['note'\]"),
        (lambda: a.ScoredLabel("c", 1.5), r"ScoredLabel\.score cannot be 1.5"),
        (lambda: a.Label(None), r"Label\.label cannot be None"),
        (
            lambda: a.BoundingBox3D((0, 0, 0), (1, -1, 1), (0, 0, 0)),
            r"dimensions\[1\] cannot be -1",
        ),
        (lambda: a.Polygon(TRIANGLE[:2]), r"Polygon\.points .* at least 3"),
        (lambda: a.Keypoints(TRIANGLE, visibility=[2]), r"Keypoints\.visibility cannot be \[2.0\]"),
        (lambda: a.TimeSegment(2, 1), r"TimeSegment\.end cannot be 1"),
        (lambda: a.TextSegment("text", 2, 2), "0 <= start < end"),
        (lambda: ts.Video("v.mp4", start=-1), r"Video\.start cannot be -1"),
        (lambda: asset.VideoAsset("v.mp4", start=2, end=1), r"VideoAsset\.end cannot be 1"),
        (lambda: a.Label.from_json("{"), "Label: the text is not JSON"),
        (lambda: a.Label.from_dict({"data_type": "ANNOTATION/POLYGON"}), "Label has no defined"),
        (lambda: a.Label.from_dict({"label": "c", "$type": "os:system"}), "os:system"),
        (lambda: plot.Curve([1], [1, 2]), r"Curve\.y cannot be"),
        (lambda: plot.Histogram("t", "x", "y", [1, 1], [1]), "rising"),
        (lambda: plot.Histogram("t", "x", "y", [1, 2], [[1], [2]]), r"Histogram\.labels"),
        (lambda: plot.BarPlot("t", "x", "y", ["a"], []), r"BarPlot\.values"),
        (lambda: plot.ConfusionMatrix("t", ["a", "b"], [[1, 2], [3]]), r"ConfusionMatrix\.matrix"),
        (lambda: ts.Match(None, None), "cannot both be None"),
        (lambda: ts.Match("a", "b", math.nan), r"Match\.affinity cannot be nan"),
        (lambda: ts.SampleResult(score="good"), r"SampleResult\.score cannot be 'good'"),
        (lambda: ts.SampleResult(matches=[1]), r"SampleResult\.matches cannot be \[1\]"),
        (lambda: ts.SampleResult(metrics={"a": {1}}), r"SampleResult\.metrics: 'a'"),
    ],
)
def test_nonsense_is_refused(make, words):
    with pytest.raises(ts.TruthsetError, match=words):
        make()


def test_an_undefined_score_or_metric_is_none():
    result = ts.SampleResult(score=np.float32("nan"), metrics={"ratio": math.nan, "n": np.int32(2)})
    assert (result.score, result.metrics) == (None, {"ratio": None, "n": 2})


def test_an_instance_keeps_its_stated_size_until_it_is_resized():
    box = a.Instance((0.1, 0.1), (0.1 + 0.2, 0.1 + 0.2), "c", stated_size=(0.2, 0.2))
    assert box.bottom_right[0] - box.top_left[0] != 0.2
    assert box.width == 0.2
    assert dataclasses.replace(box, bottom_right=(1.1, 1.1)).width == 1.0

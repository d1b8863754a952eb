"""Users' types join the drawing registry, in this process and in the viewer's."""

import html
import os
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pytest
from shown_store import MARKUP

import truthset as ts
from support import BLANK, python, truthset
from truthset._viewer.drawing import registry
from truthset._viewer.gallery import Gallery
from truthset._viewer.media import MediaRoots
from truthset.annotation import BoundingBox, Keypoints, LabeledPolygon, Polyline, TimeSegment
from truthset.drawing import register
from truthset.evaluators import DetectionEvaluator


@dataclass(frozen=True)
class Disc(ts.DataObject):
    x: float
    label: str


@dataclass(frozen=True)
class ScoredDisc(Disc):
    score: float


@dataclass(frozen=True)
class Discs(ts.GroundTruth):
    objects: list[Disc | BoundingBox | Keypoints]


@dataclass(frozen=True)
class FoundDiscs(ts.Inference):
    objects: list[ScoredDisc]


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_FUNCTIONS", defaultdict(list, registry._FUNCTIONS))
    yield
    registry._functions_for.cache_clear()


def square(disc):
    return BoundingBox((disc.x, 0), (disc.x + 4, 4))


def scene_of(true, found=(), evaluator=BLANK):
    case = ts.TestCase("discs", [(ts.Image("a.png"), Discs(true))])
    evaluation = ts.evaluate(ts.Predictions("model", [FoundDiscs(found)]), case, evaluator)
    return Gallery(evaluation, MediaRoots(None)).scenes(np.arange(1))[0]


def styles(scene):
    marks = [mark for canvas in scene.canvases for mark in canvas.marks]
    return [stroke.style for mark in marks for stroke in mark.strokes]


def test_a_type_and_its_subclasses_are_drawn_with_their_labels_and_matches():
    true, found = [Disc(10, "cell")], [ScoredDisc(11, "cell", 0.9), ScoredDisc(50, "cell", 0.7)]
    evaluator = DetectionEvaluator(distance=lambda a, b: abs(a.x - b.x), thresholds=[2])
    assert not scene_of(true, found, evaluator).has_marks
    assert register(Disc)(square) is square
    scene = scene_of(true, found, evaluator)
    drawables = [mark.drawable for mark in scene.canvases[0].marks]
    assert [mark.bounds[0] for mark in scene.canvases[0].marks] == [10, 11, 50]
    assert [(item.label, item.confidence, scene.status_of(item)) for item in drawables] == [
        ("cell", 0.9, "matched"),
        ("cell", 0.9, "matched"),
        ("cell", 0.7, "false_positive"),
    ]


def test_a_function_gives_any_number_of_annotations_each_on_its_own_surface():
    @register(Disc)
    def draw(disc):
        if disc.x:
            yield LabeledPolygon([(0, 0), (4, 0), (0, 4)], "nucleus")
            yield TimeSegment(0, disc.x)

    image, timeline = scene_of([Disc(0, "dust"), Disc(3, "cell")]).canvases
    assert [mark.drawable.label for mark in image.marks + timeline.marks] == ["nucleus", "cell"]
    assert (image.is_timeline, timeline.is_timeline) == (False, True)


def test_the_nearest_class_and_then_the_latest_function_wins():
    register(Disc)(square)
    register(ScoredDisc)(lambda disc: Keypoints([(disc.x, 1)]))
    register(Disc)(lambda disc: None)
    scene = scene_of([Disc(1, "cell")], [ScoredDisc(1, "cell", 0.9)])
    assert (styles(scene), scene.errors) == (["dots"], [])


def test_a_built_in_types_drawing_can_be_extended():
    for _ in range(2):  # As when a notebook's cell is run again.
        register(Keypoints)(lambda item: [Polyline(item.points), item])
    assert styles(scene_of([Keypoints([(0, 0), (3, 3)])])) == ["line", "dots"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda box: 1 / 0, "ZeroDivisionError"),
        (lambda box: (box.radius for _ in "a"), "no attribute 'radius'"),
        (lambda box: "<svg>", "returned '<svg>', which cannot be drawn"),
        (lambda box: [box, (1, 2)], "returned (1, 2), which cannot be drawn"),
    ],
)
def test_a_faulty_function_is_reported_and_the_next_one_draws(function, message):
    register(BoundingBox)(function)
    scene = scene_of([BoundingBox((0, 0), (4, 4))])
    assert message in scene.errors[0]
    assert styles(scene) == ["box"]


@pytest.mark.parametrize("cls", [square, int, "", "shapes:Disc", Disc(1, "cell")])
def test_only_a_data_class_or_its_name_can_be_registered(cls):
    with pytest.raises(ts.TruthsetError, match=r"@register\(Circle\)"):
        register(cls)


def test_a_stand_in_is_drawn_as_the_class_that_it_extended(tmp_path):
    """`Disc` is defined here, and its stored subclass is not."""
    script = (
        "from dataclasses import dataclass\nimport truthset as ts\n"
        "@dataclass(frozen=True)\nclass Disc(ts.DataObject):\n    x: float\n    label: str\n"
        "@dataclass(frozen=True)\nclass Ring(Disc):\n    hole: float\n"
        "@dataclass(frozen=True)\nclass Rings(ts.GroundTruth):\n    rings: list[Ring]\n"
        "case = ts.TestCase('rings', [(ts.Image('a.png'), Rings([Ring(7, 'cell', 1)]))])\n"
        "found = ts.Predictions('model', [ts.Inference()])\n"
        "class Blank(ts.Evaluator):\n    evaluate_sample = lambda *_: ts.SampleResult()\n"
        "ts.evaluate(found, case, Blank(), store=ts.Store())"
    )
    done = python("-c", script, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    register(Disc)(square)
    (scene,) = Gallery(ts.Store().evaluation("model"), MediaRoots(None)).scenes(np.arange(1))
    assert [mark.bounds for mark in scene.canvases[0].marks] == [(7, 0, 11, 4)]


@pytest.mark.full
@pytest.mark.parametrize("route", ["entry point", "evaluator", "notebook"])
def test_a_drawing_reaches_the_report(discs, tmp_path, monkeypatch, route):
    report = tmp_path / "report.html"
    arguments = ["report", "discs", "-o", str(report), "--store", str(discs / "store")]
    if route == "entry point":
        monkeypatch.setenv(
            "PYTHONPATH", os.pathsep.join([str(discs), str(discs / "site")]), prepend=os.pathsep
        )
        done = truthset(*arguments, cwd=tmp_path)
    elif route == "evaluator":
        done = truthset(*arguments, "--evaluator", "disc_drawing:evaluator", cwd=discs)
    else:
        cell = f"import disc_drawing\n%run -m truthset {' '.join(arguments)}"
        shell = "from IPython.core.interactiveshell import InteractiveShell as Shell"
        done = python("-c", f"{shell}; Shell.instance().run_cell({cell!r})", cwd=discs)
    assert done.returncode == 0, done.stderr
    page = report.read_text("utf-8")
    assert page.count('class="mark prediction matched" data-status') == 1
    assert "disc_drawing.draw failed on a ScoredDisc: ValueError" in done.stderr
    assert ("no_such_module cannot be imported" in page) == (route == "entry point")
    assert MARKUP in html.unescape(page)
    assert MARKUP not in page

"""Properties of the viewer's small parts, and display in a real IPython."""

import json
import math

import duckdb
import numpy as np
import plotly.graph_objects
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from shown_store import MARKUP, awkward

import truthset as ts
from support import BLANK, WorstCountError, highway
from truthset import sound
from truthset._viewer.charts import make_charts
from truthset._viewer.drawing.builtin import outlines
from truthset._viewer.drawing.registry import drawing_functions
from truthset._viewer.drawing.scene import Drawable
from truthset._viewer.drawing.timelines import time_canvas, trace_events
from truthset._viewer.facets import find_facets
from truthset._viewer.figures import make_figure
from truthset._viewer.gallery import Gallery
from truthset._viewer.media import MediaRoots
from truthset._viewer.selection import split_conditions
from truthset.evaluators import DetectionEvaluator, SoundEventEvaluator
from truthset.plot import AxisConfig, BarPlot, ConfusionMatrix, Curve, CurvePlot, Histogram

PLOTLY = "application/vnd.plotly.v1+json"


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9)))
def test_a_masks_outlines_enclose_exactly_its_pixels(pixels):
    inside = np.zeros_like(pixels)
    for ring in outlines(pixels):
        for (x, y), (to_x, to_y) in zip(ring, ring[1:] + ring[:1], strict=True):
            assert x == to_x or y == to_y
            inside[min(y, to_y) : max(y, to_y), x:] ^= True
    assert (inside == pixels).all()


ATOMS = ["a", "b", "n BETWEEN 1 AND 2", "' AND ' = 'x'", "CASE WHEN a AND b THEN b END", "n > 0"]
PREDICATES = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["{} AND {}", "{} or {}", "({}) and {}", "NOT {}"]),
        inner,
        inner,
    ),
    max_leaves=4,
)


@given(PREDICATES, st.sampled_from(["", " -- or so", " /* OR */"]))
def test_a_click_narrows_whatever_filter_was_typed(predicate, comment):
    rows = "FROM (VALUES (true), (false)) x(a), (VALUES (true), (false)) y(b), range(4) z(n)"
    joined = " AND ".join([*split_conditions(predicate + comment), "n != 1"])
    query = f"SELECT bool_and(({joined}) IS NOT DISTINCT FROM (({predicate}) AND n != 1)) {rows}"
    assert duckdb.sql(query).fetchall() == [(True,)]


@pytest.mark.parametrize("kind", ["plain", "awkward"])
def test_each_value_of_a_field_has_sql_that_picks_its_samples(kind):
    case, found = highway() if kind == "plain" else awkward(None)[:2]
    evaluation = ts.evaluate(ts.Predictions("model", list(found)), case, BLANK)
    facets = find_facets(evaluation)
    assert len(facets) == {"plain": 4, "awkward": 3}[kind]
    for value in (value for values in facets.values() for value in values):
        picked = [one.sample_id for one in evaluation.where(value.condition)]
        assert picked == [evaluation[row].sample_id for row in value.rows.tolist()]


def test_every_sound_geometry_is_drawn_at_its_time():
    line, ring = [(2, 100), (4, 300)], [(2, 100), (4, 100), (3, 300)]
    shapes = [
        sound.TimeStamp(2),
        sound.TimeInterval((2, 4)),
        sound.BoundingBox((2, 100, 4, 300)),
        sound.Point((2, 100)),
        sound.LineString(line),
        sound.Polygon([ring]),
        sound.MultiPoint(line),
        sound.MultiLineString([line]),
        sound.MultiPolygon([[ring]]),
        ts.annotation.TimeSegment(2, 4),
    ]
    events = [Drawable(one, "truth", primitive=drawing_functions(one)[0](one)) for one in shapes]
    canvas = time_canvas("", trace_events(events), 1, 5, 400)
    width, height = canvas.view[2], canvas.spectrum_height
    assert [mark.bounds[0] / width for mark in canvas.marks] == [0.25] * len(shapes)
    assert canvas.marks[2].bounds == (width / 4, height / 4, width * 3 / 4, height * 3 / 4)


def test_a_sound_taken_for_none_of_the_classes_is_not_marked_as_found():
    wren, event = sound.Tag("species", "wren"), sound.SoundEvent(sound.TimeInterval((1, 2)))
    truth = sound.ClipAnnotation(sound_events=[sound.SoundEventAnnotation(event, [wren])])
    clips = [sound.Clip(sound.Recording(f"{number}.wav", duration=4)) for number in range(2)]
    found = [
        sound.ClipPrediction(
            sound_events=[sound.SoundEventPrediction(event, 0.9, [sound.PredictedTag(tag, 0.9)])]
        )
        for tag in (wren, sound.Tag("species", "owl"))
    ]
    case = sound.EvaluationSet("birds", [(one, truth) for one in clips], tags=[wren])
    evaluation = ts.evaluate(ts.Predictions("model", found), case, SoundEventEvaluator())
    assert evaluation.metrics["recall"] == 0.5
    scenes = Gallery(evaluation, MediaRoots(None)).scenes(np.arange(2))
    shown = [(pair.status, pair.predicted) for scene in scenes for pair in scene.matches]
    assert shown == [("matched", "wren"), ("wrong", "owl")]


def test_a_classifiers_calibration_has_its_diagonal_and_its_error(store):
    evaluation = store.evaluation("classes")
    (chart,) = [one for one in make_charts(evaluation) if one.title == "Calibration"]
    assert [one["name"] for one in chart.figure["data"]] == ["model", "calibrated"]
    assert chart.note.endswith(f"{evaluation.metrics['calibration_error']:.3f}")


@given(st.lists(st.floats() | st.none() | st.integers(-9, 9), max_size=5))
def test_a_curve_keeps_its_values_and_its_figure_is_strict_json(values):
    curve = Curve(values, values)
    assert curve.x == [None if one != one else one for one in values]
    hash(curve)
    (trace,) = json.loads(json.dumps(make_figure(CurvePlot("", "", "", [curve])), allow_nan=False))[
        "data"
    ]
    kept = [one if one is not None and math.isfinite(one) else None for one in values]
    assert trace["y"] == [one and pytest.approx(one, rel=1e-4) for one in kept]


def shown(value):
    """What a notebook is sent for a cell that ends with a value."""
    shell = InteractiveShell.instance()
    shell.user_ns["value"] = value
    with capture_output() as captured:
        shell.run_cell("display(value)").raise_error()
    InteractiveShell.clear_instance()
    return [output.data for output in captured.outputs]


def test_a_notebook_shows_an_evaluation_as_tables_and_draws_its_plots():
    case, found, evaluator = awkward(None)
    evaluation = ts.evaluate(ts.Predictions(MARKUP, found), case, evaluator)
    (bundle,) = shown(evaluation)
    assert f"<th>map</th><td>{evaluation.score:.3f}</td>" in bundle["text/html"]
    assert ("&lt;img" in bundle["text/html"], "<img" in bundle["text/html"]) == (True, False)
    drawn = [one[PLOTLY] for one in shown(evaluation.plots)]
    assert [one["layout"]["title"]["text"] for one in drawn] == [
        one.title for one in evaluation.plots
    ]
    assert "<img" not in json.dumps(drawn)
    assert set(shown(evaluation.plots[0])[0]) == {PLOTLY, "text/plain"}
    assert shown(evaluation.where("false").plots) == [{"text/plain": "[]"}]


def test_a_notebook_shows_a_slice_that_lacks_its_evaluator(tmp_path):
    case, found = highway()
    store = ts.Store(tmp_path)
    ts.evaluate(found, case, WorstCountError(), store=store)
    assert "evaluator=" in shown(store.evaluation("detector").where("lane = 1"))[0]["text/html"]
    empty = ts.evaluate(found, case, DetectionEvaluator()).where("false")
    assert "0 samples" in shown(empty)[0]["text/html"]


@pytest.mark.parametrize(
    "plot",
    [
        CurvePlot("a", "x", "y", [Curve([1, 2], [3, None], "b", {"n": [5, 6]})], AxisConfig("log")),
        Histogram("a", "x", "y", [0, 1, math.inf], [[1, 2], [3, None]], ["b", "c"]),
        Histogram("a", "x", "y", [0, 1, 3], [1, 2]),
        BarPlot("a", "x", "y", [1, "1", "b" * 50], [1, None, 3]),
        ConfusionMatrix("a", ["b", "b"], [[0, None], [20000, 0.5]]),
        ConfusionMatrix("a", list(range(120)), np.eye(120).tolist()),
    ],
    ids=lambda plot: type(plot).__name__,
)
def test_plotly_accepts_each_kind_of_plot(plot):
    (bundle,) = shown(plot)
    (trace, *_) = plotly.graph_objects.Figure(bundle[PLOTLY]).data
    assert len(set(trace.x)) == len(trace.x) > 1

"""Stepping through a video's frames."""

import io
import re
import urllib.request
from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image
from shown_store import MARKUP, settle, viewer

import moving_squares
import truthset as ts
from mot_files import score, write_sequence
from truthset.annotation import Polygon
from truthset.evaluators import TrackingEvaluator
from truthset.formats import read_mot, read_mot_predictions
from truthset.matching import match

pytestmark = pytest.mark.full


@dataclass(frozen=True)
class Still(ts.DataObject):
    outlines: list[Polygon]


@dataclass(frozen=True)
class Cells(ts.GroundTruth):
    stills: list[Still]


@dataclass(frozen=True)
class FoundCells(ts.Inference):
    stills: list[Still]


class ByFrame(ts.Evaluator):
    def evaluate_sample(self, sample, ground_truth, inference):
        matches = [
            ts.Match(one.source, one.target, one.affinity, one.score, metrics)
            for frame, stills in enumerate(
                zip(inference.stills, ground_truth.stills, strict=True), 1
            )
            for metrics in [{"frame": frame, "source_track": MARKUP, "switch": frame == 2}]
            for one in match(stills[0].outlines, stills[1].outlines)
        ]
        return ts.SampleResult(matches)


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """The address of a viewer, its store, and the folder of its media."""
    folder = moving_squares.write(tmp_path_factory.mktemp("videos"))
    store, case = ts.Store(folder / "store"), read_mot(folder / "truth")
    found = list(read_mot_predictions(folder / "predictions", case))
    ts.evaluate(ts.Predictions("squares", found), case, TrackingEvaluator(), store=store)
    ts.evaluate(
        ts.Predictions("blind", [type(found[0])([])]), case, TrackingEvaluator(), store=store
    )
    stills = [Still([Polygon([(at, 0), (9, 9), (0, 9)])]) for at in (1, 2, 3)]
    cells = ts.TestCase("cells", [(ts.Video("cells.mp4"), Cells(stills))])
    ts.evaluate(ts.Predictions("cells", [FoundCells(stills)]), cells, ByFrame(), store=store)
    with viewer(store.path, "--media", folder) as address:
        yield address, store, folder


def shown(page, frame):
    page.wait_for_selector(f'.scenes[data-frame="{frame}"]')
    return sorted(map(str.strip, page.locator(".tags .prediction.matched").all_text_contents()))


def colours(page):
    """The colours of the matched predictions, from the top down."""
    script = "(all) => all.map((one) => [one.getBBox().y, getComputedStyle(one).stroke])"
    marks = page.eval_on_selector_all(".plane .prediction.matched path", script)
    return [colour for _, colour in sorted(marks)]


def fetch(address):
    with urllib.request.urlopen(address) as response:
        return response.read()


def red_left(jpeg):
    return int(np.flatnonzero(np.asarray(Image.open(io.BytesIO(jpeg)))[8, :, 0] > 127)[0])


def test_tracks_keep_their_colours_and_a_switch_is_marked(page, videos):
    address = videos[0]
    page.goto(f"{address}/evaluations/squares")
    settle(page)
    assert page.inner_text(".thumb .badge.switch") == "⇄ 1"
    page.click(".thumb")
    assert [text.split()[1] for text in shown(page, 1)] == ["#11", "#12"]
    first = colours(page)
    page.keyboard.press(".")
    shown(page, 2)
    assert colours(page) == first
    assert len(set(first)) == 2
    assert not page.locator(".plane .switch").count()

    page.get_by_label("Next switch").click()
    assert "#22 ⇄ was #12" in shown(page, 4)[1]
    assert page.locator(".plane .prediction.switch").count() == 1
    assert colours(page)[0] == first[0]
    assert colours(page)[1] != first[1]
    assert red_left(fetch(address + page.get_attribute(".plane image", "href"))) == 32
    page.get_by_label("colour by track").uncheck()
    assert len(set(colours(page))) == 1

    page.reload()
    shown(page, 4)
    page.click("#play")
    shown(page, moving_squares.FRAMES)
    page.get_by_role("button", name="Play", exact=True).wait_for()


def test_a_comparison_steps_through_both_models(page, videos):
    address, store, _ = videos
    page.goto(f"{address}/evaluations/squares/samples/0?baseline={store.evaluation('blind').id}")
    page.fill("#frame-number", "99")
    page.press("#frame-number", "Enter")
    shown(page, moving_squares.FRAMES)
    missed = [scene.locator("tr.false_negative").count() for scene in page.locator(".scene").all()]
    assert missed == [2, 0]


def test_both_thumbnails_of_a_comparison_show_one_frame(videos):
    address, store, _ = videos
    query = f"baseline={store.evaluation('blind').id}&change=fixed"
    page = fetch(f"{address}/evaluations/squares?{query}").decode()
    assert re.findall(r"small\?frame=(\d+)", page) == ["4", "4"]


def test_a_users_own_evaluator_and_types_get_the_same(page, videos):
    page.goto(f"{videos[0]}/evaluations/cells/samples/0")
    shown(page, 1)
    view = page.get_attribute(".plane", "viewBox")
    page.keyboard.press(">")
    shown(page, 2)
    assert page.get_attribute(".plane .prediction.switch path", "d") == "M2 0 9 9 0 9Z"
    assert page.get_attribute(".plane", "viewBox") == view
    assert MARKUP[:20] in page.inner_text("tr.switch")


def test_a_frame_of_a_video_file_is_found_by_seeking(videos):
    pytest.importorskip("av")
    address, store, folder = videos
    moving_squares.write_video(folder / "squares.mp4")
    (result,) = store.evaluation("squares")
    case = ts.TestCase("file", [(ts.Video("squares.mp4"), result.ground_truth)])
    ts.evaluate(ts.Predictions("file", [result.inference]), case, TrackingEvaluator(), store=store)
    picture = f"{address}/evaluations/file/samples/0/media/0/full?frame="
    assert [red_left(fetch(f"{picture}{frame}")) for frame in (5, 2, 6, 1)] == [40, 16, 48, 8]


def test_the_page_of_a_long_video_has_only_one_frames_objects(videos, tmp_path):
    address, store, _ = videos
    rows = [f"{frame},{at},{40 * at},0,30,60" for frame in range(1, 5001) for at in range(30)]
    write_sequence(tmp_path, "long", rows, rows, 5000)
    evaluation = score(tmp_path, store=store)
    page = fetch(f"{address}/evaluations/{evaluation.id}/samples/0?frame=4321").decode()
    assert len(re.findall(r'<tr class="matched', page)) == 30
    assert "Matches in frame 4321" in page
    assert len(page) < 100_000

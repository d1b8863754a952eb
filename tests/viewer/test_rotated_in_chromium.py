"""Rotated boxes are drawn by their corners, and 3D boxes from above with forward up the page."""

import numpy as np
import pytest
from PIL import Image
from shown_store import settle, viewer

from support import truthset_json

pytestmark = pytest.mark.full

CORNERS = [83, 31, 123, 61, 117, 69, 77, 39]
ROW, FRACTIONS = (" ".join(map(str, one)) for one in (CORNERS, np.divide(CORNERS, [200, 100] * 4)))
CARS = "Car 0 0 0 10 20 60 50 1.5 2 4 3 1.5 10 0{0}\nCar 0 0 0 90 20 120 40 1.5 2 4 -5 1.5 30 0{0}"
FILES = {
    "dota/labelTxt/a.txt": f"{ROW} tug 0",
    "dota-found/Task1_tug.txt": f"a 0.9 {ROW}",
    "yolo/data.yaml": "val: images\nnames: [tug]\ntask: obb",
    "yolo/labels/a.txt": f"0 {FRACTIONS}",
    "yolo-found/a.txt": f"0 {FRACTIONS} 0.9",
    "kitti/label_2/a.txt": CARS.format(""),
    "kitti-found/a.txt": CARS.format(" 0.9"),
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """The address of each dataset's sample."""
    folder = tmp_path_factory.mktemp("rotated")
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    ids = {}
    for name, images in (("dota", "images"), ("yolo", "images"), ("kitti", "image_2")):
        (folder / name / images).mkdir()
        Image.new("L", (200, 100), 90).save(folder / name / images / "a.png")
        files = folder / name, folder / f"{name}-found"
        result = truthset_json("evaluate", "detection", *files, "--store", folder / "store")
        ids[name] = result["evaluation_id"]
    with viewer(folder / "store", "--media", folder, cwd=folder) as address:
        yield {name: f"{address}/evaluations/{one}/samples/0" for name, one in ids.items()}


def paths(page, selector):
    found = page.eval_on_selector_all(selector, "(all) => all.map((one) => one.getAttribute('d'))")
    return list(dict.fromkeys(found))


@pytest.mark.parametrize("name", ["dota", "yolo"])
def test_a_rotated_box_is_drawn_by_its_corners_and_not_upright(page, samples, name):
    page.goto(samples[name])
    settle(page)
    assert paths(page, "figure svg path") == [f"M{ROW}Z"]


def test_kittis_boxes_are_drawn_on_the_image_and_from_above(page, samples):
    page.goto(samples["kitti"])
    settle(page)
    assert (
        paths(page, "figure:not(:has-text('From above')) path.box")[0]
        == "M10 20 60 20 60 50 10 50Z"
    )
    cars = page.locator("figure:has-text('From above') path.box")
    near, far = (cars.nth(at).bounding_box() for at in (0, 1))
    assert far["y"] < near["y"]
    assert far["x"] < near["x"]
    assert near["width"] > 1.5 * near["height"]

"""A sample's page in Chromium: the focus, the layers, zooming, tags, keys and values."""

import re
from itertools import combinations

import pytest
import sample_store
from shown_store import MARKUP, viewer

import truthset as ts

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    store = ts.Store(tmp_path_factory.mktemp("samples"))
    sample_store.fill(store)
    with viewer(store.path) as running:
        yield running


@pytest.fixture
def show(page, address):
    return lambda model, query="": page.goto(f"{address}/evaluations/{model}/samples/0?{query}")


def texts(page, selector):
    found = page.locator(f"{selector} >> visible=true").all_text_contents()
    return [" ".join(text.split()) for text in found]


def views(page):
    boxes = [plane.get_attribute("viewBox") for plane in page.locator(".plane").all()]
    return [[round(float(number)) for number in box.split()] for box in boxes]


def on_picture(page, x, y):
    """A place in the window, from fractions of the first picture."""
    frame = page.locator(".canvas").first.bounding_box()
    return frame["x"] + x * frame["width"], frame["y"] + y * frame["height"]


def test_an_error_type_picks_out_its_objects_even_below_the_slider(page, show):
    show("street", "error=background")
    assert page.input_value("#confidence") == "0.5"
    assert texts(page, ".tags text") == ["✕ car 0.20 · background", "✕ bus 0.10 · background"]
    assert texts(page, "tr .error-type") == ["background error"] * 2 + ["class error"]
    opacities = page.eval_on_selector_all(
        ".plane .prediction:not(.gone)", "(all) => all.map((one) => getComputedStyle(one).opacity)"
    )
    assert opacities == ["0.35"] * 3 + ["1"] * 2
    page.fill("#confidence", "1")
    assert page.locator(".plane .prediction >> visible=true").count() == 2

    page.click("#unfocus")
    page.wait_for_selector("#focus", state="detached")
    assert not page.locator(".plane .prediction >> visible=true").count()


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("label=bus", [["", "bus"], ["bus", "bus"]]),
        ("true=car&predicted=bus", [["", "bus"], ["car", ""]]),
    ],
)
def test_a_class_or_a_cell_comes_first_in_the_table(page, show, query, rows):
    show("street", query)
    first = [row.locator(".wraps").all_inner_texts() for row in page.locator("tbody tr").all()[:2]]
    assert first == rows
    assert page.locator("tr.focused").count() == 2


def test_the_table_says_how_many_rows_the_slider_hides(page, show):
    show("street")
    assert page.inner_text(".hidden-rows output") == "3 rows are hidden by the slider"
    page.fill("#confidence", "0.15")
    assert page.inner_text(".hidden-rows output") == "1 row is hidden by the slider"
    page.click(".hidden-rows button")
    assert not page.is_visible(".hidden-rows")
    assert page.locator("tbody tr >> visible=true").count() == 7
    assert "duplicate error" in texts(page, ".error-type")


@pytest.mark.parametrize(
    ("model", "truth", "prediction"),
    [
        ("by-box", ["box"], ["box"]),
        ("by-mask", ["area"], ["area"]),
        ("by-keypoints", ["line", "dots"], ["line", "dots"]),
        ("no-masks-found", ["area"], []),
        ("polygon-by-box", ["box"], ["box"]),
    ],
)
def test_what_was_scored_is_shown_first(page, show, address, model, truth, prediction):
    def styles(side):
        paths = page.locator(f".plane .{side} path >> visible=true")
        return paths.evaluate_all("(all) => all.map((one) => one.classList[0])")

    show(model)
    assert (styles("truth"), styles("prediction")) == (truth, prediction)
    page.check("[data-layer=box]")
    page.check("[data-layer=mask]")
    assert {"box", "area"} <= set(styles("truth"))
    gallery = page.request.get(f"{address}/evaluations/{model}").text()
    (thumbnail,) = re.findall(r'<svg class="plane.*?</svg>', gallery, re.DOTALL)
    assert re.findall(r'<path class="(\w+)', thumbnail) == truth + prediction


def test_only_a_predicted_keypoint_of_three_zeros_is_left_out(page, show):
    show("by-keypoints")
    dots = page.get_attribute(".plane .prediction .dots", "d")
    assert dots == "".join(f"M{x} {y}h0" for x, y in sample_store.POINTS[1:])
    assert "M0 0" not in page.get_attribute(".plane .prediction .line", "d")


def test_two_models_pictures_zoom_and_pan_together(page, show):
    show("better", "baseline=street")
    page.mouse.move(*on_picture(page, 0.25, 0.5))
    page.mouse.wheel(0, -150)
    page.wait_for_selector(".zoomed")
    (x, y, width, height), other = views(page)
    assert other == [x, y, width, height]
    assert width < 300
    assert (x + width / 4, y + height / 2) == pytest.approx((100, 150), abs=1.5)

    page.mouse.down()
    page.mouse.move(*on_picture(page, 0.15, 0.5), steps=2)
    page.mouse.up()
    assert views(page) == [pytest.approx([x + width / 10, y, width, height], abs=1.5)] * 2
    page.get_by_label("Reset the zoom").click()
    assert views(page) == [[0, 0, 400, 300]] * 2


def test_keys_zoom_and_pan_and_the_next_sample_starts_whole(page, show):
    show("street")
    page.keyboard.press("+")
    assert views(page) == [[67, 50, 267, 200]]
    for _ in range(3):
        page.keyboard.press("Shift+ArrowRight")
    assert views(page) == [[133, 50, 267, 200]]
    page.keyboard.press("0")
    assert views(page) == [[0, 0, 400, 300]]
    page.keyboard.press("+")
    page.keyboard.press("ArrowRight")
    page.wait_for_selector("#before")
    assert views(page) == [[0, 0, 400, 300]]


def test_a_row_zooms_to_its_match_and_back(page, show):
    show("street")
    page.click("tr.false_negative")
    ((x, y, width, height),) = views(page)
    assert (x + width / 2, y + height / 2, height) == pytest.approx((320, 220, 80), abs=1)
    page.keyboard.press("Enter")
    assert views(page) == [[0, 0, 400, 300]]


def test_two_fingers_zoom_and_one_pans_on_a_phone(page, show):
    page.set_viewport_size({"width": 390, "height": 844})
    session = page.context.new_cdp_session(page)
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": True, "maxTouchPoints": 2})
    show("street")

    def gesture(*steps):
        for number, xs in enumerate([*steps, []]):
            kind = "touchStart" if not number else "touchMove" if xs else "touchEnd"
            points = [dict(zip("xy", on_picture(page, x, 0.5), strict=True)) for x in xs]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        page.evaluate("new Promise(requestAnimationFrame)")

    gesture([0.3, 0.7], [0.2, 0.8], [0.1, 0.9])
    assert views(page) == [pytest.approx([100, 75, 200, 150], abs=2)]
    gesture([0.5], [0.4], [0.25])
    assert views(page) == [pytest.approx([150, 75, 200, 150], abs=2)]
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_tags_in_a_crowd_never_overlap_and_a_zoom_makes_room(page, show):
    def placed():
        rects = page.locator(".tags text >> visible=true").evaluate_all(
            "(all) => all.map((one) => one.getBoundingClientRect().toJSON())"
        )
        for a, b in combinations(rects, 2):
            across = min(a["right"], b["right"]) - max(a["left"], b["left"])
            down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
            assert min(across, down) < 1
        return len(rects)

    show("crowd")
    assert 1 < placed() < 20
    crowded_out = page.locator(".tags .false_negative:not(:has(.placed))").first
    number = crowded_out.get_attribute("data-match")
    page.hover(f'tr[data-match="{number}"]')
    assert page.is_visible(f'.tags [data-match="{number}"] text')
    page.mouse.move(0, 0)
    for _ in range(4):
        page.keyboard.press("+")
    page.keyboard.press("Shift+ArrowLeft")
    assert placed() == 24


def test_numbers_lists_and_long_texts_show_where_they_differ(page, show):
    def sides(name):
        return page.locator(f".compared:has(dt:has-text('{name}')) .value-text")

    show("invoice")
    assert "3 of 4 fields differ" in page.inner_text("#differences header")
    assert sides("total").all_inner_texts() == ["12345.67", "12345.71 +0.04"]
    assert sides("codes").first.inner_text() == ", ".join(map(str, range(30)))
    assert sides("codes").locator("mark").all_inner_texts() == ["20"]
    assert not sides("vendor").locator("mark").count()
    assert ", ".join(map(str, range(30))) in texts(page, ".fields dd")

    whole = [" ".join(words) for words in (sample_store.TERMS, sample_store.AMENDED)]
    assert sides("terms").all_text_contents() == whole
    first, second = sides("terms").first.locator("mark").all()
    assert (first.inner_text(), second.inner_text().strip()) == ("clause1500", "clause2900")
    is_in_view = """(mark) => {
        const own = mark.getBoundingClientRect();
        const box = mark.closest(".versus").getBoundingClientRect();
        return box.top <= own.top && own.bottom <= box.bottom;
    }"""
    assert (first.evaluate(is_in_view), second.evaluate(is_in_view)) == (True, False)
    page.get_by_role("button", name="Next difference").click()
    assert (first.evaluate(is_in_view), second.evaluate(is_in_view)) == (False, True)


def test_a_match_marks_its_own_differences_and_its_metrics_open(page, show):
    show("invoice")
    assert texts(page, "tbody tr:first-child mark") == ["1011.5", "1011.501"]
    assert page.locator("tbody mark").count() == 2
    assert not texts(page, ".match-metrics dd")
    page.click(".match-metrics summary")
    assert texts(page, ".match-metrics dd") == [sample_store.REASON, "7"]
    assert not page.locator("main img, main b").count()
    assert MARKUP in page.inner_text("#differences")

    show("words")
    assert texts(page, "tbody .wraps") == ["word text: 12.50", "word text: 12.80"]


def test_a_pair_that_scores_nothing_is_wrong(page, show):
    show("invoice")
    assert page.locator("tr.wrong .status").all_inner_texts() == ["≠ wrong"]
    assert page.locator("tr.matched").count() == 11


def test_a_huge_value_is_cut_at_its_difference_and_links_to_the_whole(page, show):
    assert len(show("huge").body()) < 1_000_000
    assert texts(page, "#differences mark") == ["north", "south"]
    link = page.locator("#differences .omission").first
    assert link.inner_text() == "1,999,900 characters before …"
    whole = page.request.get(link.evaluate("(link) => link.href"))
    assert whole.headers["content-type"].startswith("text/plain")
    assert f"inference.terms\n{sample_store.ESSAY}south\n" in whole.text()
    assert "99998, 99999\n" in whole.text()


def test_a_long_transcript_is_whole_and_its_table_lists_the_rest_on_request(page, show):
    show("transcript")
    assert page.locator("mark.prediction").count() == 600
    assert page.locator("tbody tr").count() == 500
    page.click("#all-matches")
    page.wait_for_selector("#all-matches", state="detached")
    page.click("tbody tr:last-child")
    assert page.locator("tbody tr").count() == 600
    assert page.eval_on_selector_all(".passage", "(all) => all.every((one) => one.scrollTop > 0)")

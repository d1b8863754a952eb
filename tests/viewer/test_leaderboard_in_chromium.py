"""Which model is best? The front page, the names of runs, workflows and reports."""

from urllib.parse import parse_qs, urlparse

import league_store
import pytest
from shown_store import MARKUP, settle, viewer
from test_viewer_in_chromium import after, headline, visit

import truthset as ts
from support import truthset

pytestmark = pytest.mark.full
PHONE = {"width": 360, "height": 740}
LANES = "--evaluator", f"{league_store.DRIVING}:LaneEvaluator"


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    folder = tmp_path_factory.mktemp("league")
    store = ts.Store(folder / "store")
    league_store.fill(store)
    league_store.drive(store, folder)
    for name, accuracy in (("small", 0.6), (MARKUP, 0.8)):
        league_store.thousand_classes(store, name, accuracy)
    return store


@pytest.fixture(scope="module")
def front(league):
    with viewer(league.path) as address:
        yield address


def table(page, number=0):
    """The numbers of each model, in the order of a board's rows."""
    rows = page.locator(".ranking").nth(number).locator("tbody tr").all()
    return [
        (row.locator("th").inner_text(), *row.locator("[data-value]").all_inner_texts())
        for row in rows
    ]


def line(name, *parts):
    return name, *(f"{part.score:.3f}" for part in parts)


def state(page):
    return {name: value for name, (value,) in parse_qs(urlparse(page.url).query).items()}


def enter(page, field, text):
    page.fill(field, text)
    after(page, lambda: page.press(field, "Enter"))


def test_runs_with_other_settings_are_ranked_apart_and_all_are_listed(page, front, league):
    visit(page, front)
    assert table(page)[0][0] == MARKUP
    after(page, page.locator("#to-list").click)
    links = page.eval_on_selector_all("#evaluations a", "(all) => all.map((one) => one.pathname)")
    assert links == [f"/evaluations/{one.id}" for one in league.evaluations()[::-1]]
    listed = " ".join(page.inner_text("#evaluations").split())
    for text in ("yolo-n@2", "lr=0.01", "geometry box", "within 5 px", "evaluator LaneEvaluator"):
        assert text in listed

    after(page, lambda: page.select_option("#tests", "roads"))
    names = "detr", "yolo-n@2", "yolo-n@1", "wader", "camel"
    assert table(page) == [line(name, league.evaluation(name).cases["roads"]) for name in names]
    assert table(page, 1) == [line("lenient", league.evaluation("lenient"))]
    strict, lenient = page.locator(".apart").all_inner_texts()
    assert strict.endswith("thresholds 0.5 to 0.95 by 0.05.")
    assert lenient.endswith("thresholds 0.5.")

    after(page, lambda: page.select_option("#metric", "map_75"))
    enter(page, "#find", "YOLO git=")
    assert state(page) == {"tests": "roads", "metric": "map_75", "find": "YOLO git="}
    values = {name: league.evaluation(name).metrics["map_75"] for name in names[1:3]}
    expected = [(name, f"{values[name]:.3f}") for name in sorted(values, key=values.get)[::-1]]
    assert table(page) == expected
    page.set_viewport_size(PHONE)
    visit(page, page.url)
    assert table(page) == expected
    link = page.locator(".against-first").bounding_box()
    assert link["x"] + link["width"] < PHONE["width"]


def test_a_suite_a_filter_and_slices_lead_to_the_same_numbers(page, front, league):
    page.set_viewport_size(PHONE)
    visit(page, f"{front}/?tests=skies")
    wader, camel = map(league.evaluation, ("wader", "camel"))
    assert table(page) == [line(one.model, one, *one.cases.values()) for one in (wader, camel)]
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    after(page, lambda: page.select_option("#tests", "dry"))
    assert table(page) == [line(one.model, one.cases["dry"]) for one in (camel, wader)]

    enter(page, "#where", "lane < 3")
    enter(page, "#by", "weather")
    parts = {one.model: one.cases["dry"].where("lane < 3").by("weather") for one in (camel, wader)}
    assert set(table(page)) == {line(name, *by.values()) for name, by in parts.items()}
    after(page, page.locator(".ranking tr:has-text('wader') [data-value] a").last.click)
    assert page.input_value("#where") == "lane < 3 AND weather = 'sun'"
    assert headline(page, "map") == f"{parts['wader']['sun'].score:.3f}"

    after(page, page.go_back)
    enter(page, "#where", "wether = 1")
    assert "no field" in page.inner_text("#unranked")
    assert not page.locator(".ranking").count()
    assert page.input_value("#where") == "wether = 1"


def test_a_trend_has_a_curve_for_each_model_and_its_points_are_links(page, front, league):
    visit(page, f"{front}/?tests=calls")
    assert "lower is better" in page.inner_text(".board header")
    runs = {(one.model, one.step): one for one in league.evaluations()}
    assert table(page) == [line(name, runs[name, 300]) for name in ("asr-big", "asr")]
    after(page, lambda: page.select_option("#pick", "best"))
    assert table(page)[1] == line("asr", runs["asr", 200])

    after(page, page.locator("#trend").click)
    enter(page, "#where", "accent = 'irish'")
    visit(page, page.url)
    curves = page.eval_on_selector(".js-plotly-plot", "(plot) => plot.data")
    assert [curve["name"] for curve in curves] == ["asr", "asr-big"]
    for curve in curves:
        assert curve["x"] == [100, 200, 300]
        parts = [runs[curve["name"], step].where("accent = 'irish'") for step in curve["x"]]
        assert curve["y"] == pytest.approx([part.score for part in parts], abs=1e-6)
    point = page.locator(".trace .point").nth(1)
    point.hover(force=True)
    page.wait_for_selector(".hovertext")
    after(page, lambda: point.click(force=True))
    assert urlparse(page.url).path == f"/evaluations/{runs['asr', 200].id}"

    assert "step 200" in page.inner_text(".facts")
    page.select_option("#baseline", label="asr (step 100)")
    after(page, page.locator("#compare").click)
    assert page.inner_text("h1") == "asr (step 200) against asr (step 100)"


def test_headings_and_the_picker_show_versions_tags_and_settings(page, front):
    visit(page, f"{front}/?tests=roads&find=yolo")
    after(page, page.locator(".against-first").click)
    assert page.inner_text("h1") == "yolo-n@1 against yolo-n@2"
    assert page.locator("#both th.number").all_inner_texts()[:2] == ["yolo-n@2", "yolo-n@1"]
    assert "git=9c1e" in page.inner_text("#baseline-facts")
    assert "thresholds 0.5 to 0.95 by 0.05" in page.inner_text("#settings")
    refused = page.locator("#baseline optgroup[disabled]")
    assert refused.get_attribute("label").endswith("roads · thresholds 0.5")
    assert refused.text_content().split() == ["lenient"]
    page.click("#settings .all")
    assert "1, 10, 100" in page.inner_text("#settings")


def test_a_workflow_is_compared_by_its_stored_cases_and_its_advice_works(page, front, league):
    old, new = map(league.evaluation, ("brightest-line/within 2 px", "straight"))
    visit(page, f"{front}/?tests=highway&metric=f1")
    f1 = [f"{case.metrics['f1']:.3f}" for case in new.cases.values()]
    assert ("straight", *f1) in table(page)

    for case in ("", "&case=poor visibility"):
        visit(page, f"{front}/evaluations/{new.id}?baseline={old.id}{case}")
        cells = page.locator("#both tr:has-text('f1 poor visibility') td").all_inner_texts()
        assert cells[:2] == [
            f"{one.cases['poor visibility'].metrics['f1']:.3f}" for one in (old, new)
        ]
        assert page.locator("#both tbody tr").count() == (3 if case else 7)

    poor = "where=ground_truth.visibility_score <= 2"
    for address in (f"/evaluations/{new.id}?{poor}", f"/?tests=highway&{poor}"):
        visit(page, front + address)
        assert "--evaluator FILE.py:LaneEvaluator" in page.inner_text("main")
    with viewer(league.path, *LANES) as address:
        visit(page, f"{address}/evaluations/{new.id}")
        assert headline(page, "worst_f1") == f"{new.metrics['worst_f1']:.3f}"
        visit(page, f"{address}/?tests=all frames&metric=f1&{poor}")
        assert table(page)[0] == ("straight", f1[1])
        within_5 = league.evaluation("brightest-line/within 5 px").cases["poor visibility"]
        assert table(page, 1) == [("brightest-line", f"{within_5.metrics['f1']:.3f}")]


def test_a_report_on_a_slice_with_no_metrics_says_why(page, league, tmp_path):
    report = tmp_path / "report.html"
    done = truthset(
        "report", "straight", "--where", "drive = 1", "-o", report, "--store", league.path
    )
    assert "the report lacks metrics" in done.stderr
    visit(page, report.as_uri())
    for text in (done.stderr, page.inner_text("#intervals")):
        assert "--evaluator FILE.py:LaneEvaluator" in text
    assert "within 2 px" in page.inner_text("#settings")


def test_on_a_phone_verdicts_are_in_view_and_plotlys_buttons_cover_nothing(page, league, tmp_path):
    report, options = tmp_path / "report.html", ("--baseline", "yolo-n@1", "--store", league.path)
    assert truthset("report", "yolo-n@2", "-o", report, *options).returncode == 0
    page.set_viewport_size(PHONE)
    visit(page, report.as_uri())
    assert page.inner_text("h1") == "yolo-n@2 against yolo-n@1"
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    card = page.locator("#verdict .card").bounding_box()
    verdicts = [one.bounding_box() for one in page.locator(".verdict").all()]
    assert len(verdicts) == 4
    for box in (*verdicts, page.locator("#both th >> text=difference").bounding_box()):
        assert box["x"] + box["width"] <= card["x"] + card["width"]
    assert verdicts[0]["y"] < PHONE["height"]

    charts = page.locator(".chart").all()
    assert len(charts) == 3
    for chart in charts:
        buttons, plot = (chart.locator(name).bounding_box() for name in (".modebar", ".plot"))
        assert chart.locator(".nsewdrag").bounding_box()["width"] > plot["width"] / 2
        assert buttons["y"] + buttons["height"] <= plot["y"]
        for text in (one.bounding_box() for one in chart.locator("figcaption > *").all()):
            assert text["x"] + text["width"] <= buttons["x"]


def test_one_of_a_thousand_classes_is_found_by_name(page, front, league):
    old, new = league.evaluation("small"), league.evaluation(MARKUP)
    visit(page, f"{front}/evaluations/{new.id}")
    page.fill("#find-in-classes", "CLASS 77")
    assert page.locator("#classes tbody tr:visible").count() == 11
    enter(page, "#where", "true")
    assert page.inner_text(".row-search output") == "11 of 1,000"

    visit(page, f"{front}/evaluations/{new.id}?baseline={old.id}")
    changes = page.locator("#class-changes td:nth-child(3)").all_text_contents()
    assert len(changes) == 1000
    assert float(changes[0]) == max(map(float, changes)) > 0
    page.fill("#find-in-class-changes", "class 999")
    page.click("#class-changes tr:visible a")
    settle(page)
    assert state(page) == {"baseline": old.id, "label": "class 999"}

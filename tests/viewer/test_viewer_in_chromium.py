"""The viewer and the report, as a user meets them."""

import csv
import json
import os

import pytest
from shown_store import COCO, FORMULA, MARKUP, settle, viewer

import speech
import truthset as ts
from support import truthset

pytestmark = pytest.mark.full


def visit(page, address):
    page.goto(address)
    settle(page)


def after(page, action):
    """Do something that changes the URL, and wait for the page that follows."""
    before = page.url
    action()
    page.wait_for_url(lambda now: now != before, wait_until="commit")
    settle(page)


def filter_by(page, predicate):
    page.fill("#where", predicate)
    after(page, lambda: page.press("#where", "Enter"))


def headline(page, name):
    return page.inner_text(f'[data-metric="{name}"] .value')


def captions(page):
    return page.locator(".thumb .caption").all_text_contents()


def names_of(evaluation):
    return {one.sample.locator for one in evaluation}


def figures(page):
    script = "(all) => all.map((one) => one.data)"
    return page.eval_on_selector_all(".js-plotly-plot", script)


def test_the_list_leads_to_an_evaluation_with_every_panel(page, url, store):
    boxes = store.evaluation("boxes")
    visit(page, url)
    assert page.locator("#evaluations tbody tr").count() == len(store.evaluations())
    after(page, page.get_by_role("link", name="boxes", exact=True).click)

    with pytest.warns(ts.TruthsetWarning, match="classes"):
        estimate = ts.analysis.interval(boxes)
    assert estimate.warning in page.inner_text("#intervals")
    assert headline(page, "map") == f"{boxes.score:.3f}"
    assert page.inner_text(".interval >> nth=0") == f"{estimate.low:.3f} to {estimate.high:.3f}"
    curves, calibration, (confusion,) = figures(page)
    assert curves[0]["y"] == pytest.approx(boxes.plots[0].curves[0].y, abs=1e-6)
    expected = ts.analysis.calibration(boxes).plot.curves[0].y
    assert calibration[0]["y"] == pytest.approx(expected, abs=1e-6)
    assert confusion["customdata"] == ts.analysis.confusion_matrix(boxes).matrix
    counts = page.locator("#errors tbody td:nth-child(2)").all_text_contents()
    assert counts == [str(one.count) for one in ts.analysis.error_types(boxes).values()]
    assert "Weak slices" in page.inner_text("#slices")

    after(page, lambda: page.select_option("#variant-1", index=5))
    assert figures(page)[0][0]["y"] == pytest.approx(boxes.plots[5].curves[0].y, abs=1e-6)

    for sign in (1, -1):
        page.click("#classes th button >> text=/^map$/")
        values = page.locator("#classes td:nth-child(2)").all_text_contents()
        defined = [sign * float(one) for one in values if one[0].isdigit()]
        assert defined == sorted(defined)
        assert len(values) == len(boxes.labels)


def test_one_filter_drives_the_page_and_lives_in_the_url(page, url, store):
    boxes, predicate = store.evaluation("boxes"), "width = 640 OR height = 640 AND id % 2 = 0"
    visit(page, f"{url}/evaluations/boxes")

    def check(part):
        assert headline(page, "map") == f"{part.score:.3f}"
        assert page.inner_text("#count").startswith(f"{len(part)} ")
        assert set(captions(page)) <= names_of(part)
        assert page.locator("#classes tbody th").all_text_contents() == list(part.labels)
        assert figures(page)[0][0]["y"] == pytest.approx(part.plots[0].curves[0].y, abs=1e-6)
        missed = ts.analysis.error_types(part)["missed"].count
        assert page.inner_text("#errors tr:last-child td >> nth=-3") == str(missed)

    filter_by(page, predicate)
    check(boxes.where(predicate))
    after(page, page.locator('[aria-label="license"] a').first.click)
    narrower = boxes.where(predicate).where("license = 4")
    check(narrower)
    visit(page, page.url + "&order=best")
    check(narrower)
    after(page, page.locator(".chip[aria-current]").click)
    check(boxes.where(predicate))
    after(page, page.go_back)
    check(narrower)
    after(page, page.locator("#clear").click)
    check(boxes)


def test_a_bad_filter_shows_its_error_and_keeps_the_page(page, url):
    visit(page, f"{url}/evaluations/own-aggregate?where=lane%20%3D%201")
    address, shown = page.url, captions(page)
    assert "--evaluator" in page.inner_text("#intervals")
    for predicate, cause in [
        ("wether = 1", "no field"),
        ("lane = = 1", "syntax"),
        ("lane", "true"),
    ]:
        page.fill("#where", predicate)
        page.press("#where", "Enter")
        page.wait_for_selector(f".filter #problem:has-text('{cause}')")
        assert (page.url, captions(page)) == (address, shown)
        assert page.input_value("#where") == predicate
    filter_by(page, "false")
    assert not page.is_visible("#problem")
    assert "No sample matches" in page.inner_text("#samples")

    visit(page, f"{url}/evaluations/own-aggregate?where=wether")
    assert "no field" in page.inner_text("#problem")
    assert len(captions(page)) == 12


def test_a_class_a_cell_and_an_error_type_show_their_samples(page, url, store):
    boxes = store.evaluation("boxes")
    confusion = ts.analysis.confusion_matrix(boxes)
    visit(page, f"{url}/evaluations/boxes")

    after(page, page.locator("#classes a >> text=/^elephant$/").click)
    holding = boxes.where("list_contains([one.label for one in ground_truth.objects], 'elephant')")
    assert names_of(holding) <= set(captions(page)) < names_of(boxes)

    after(page, page.locator("#errors a >> text=duplicate").click)
    assert set(captions(page)) == names_of(ts.analysis.error_types(boxes)["duplicate"].samples)

    cells = page.locator("[data-classes] .nsewdrag")
    size, box = len(confusion.labels), cells.bounding_box()
    row = confusion.labels.index("person")
    place = {"x": box["width"] * (size - 0.5) / size, "y": box["height"] * (row + 0.5) / size}
    cells.hover(position=place)
    page.wait_for_selector("[data-classes] .hovertext")
    after(page, lambda: cells.click(position=place))
    assert set(captions(page)) == names_of(confusion.samples("person", None))
    assert "person taken for nothing" in page.inner_text("#narrowing")


def test_the_gallery_is_paged_and_worst_first_by_keyboard_alone(page, url, store):
    scores = {one.sample.locator: one.score for one in store.evaluation("boxes")}
    visit(page, f"{url}/evaluations/boxes")
    first = captions(page)
    page.focus("#page-on")
    after(page, lambda: page.keyboard.press("Enter"))
    ranked = [scores[name] for name in first + captions(page)]
    assert ranked == sorted(scores.values(), key=lambda one: (one is None, one))

    page.keyboard.press("/")
    page.keyboard.type("width > 0")
    after(page, lambda: page.keyboard.press("Enter"))
    assert page.evaluate("document.activeElement.id") == "where"
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.matches('.thumb')"):
            break
    for key, name in [("Enter", first[0]), ("ArrowRight", first[1]), ("ArrowLeft", first[0])]:
        after(page, lambda key=key: page.keyboard.press(key))
        assert page.inner_text("h1") == name
    after(page, lambda: page.keyboard.press("Escape"))
    assert page.input_value("#where") == "width > 0"


def test_a_sample_shows_its_photograph_its_matches_and_what_the_slider_leaves(page, url, store):
    boxes = store.evaluation("boxes")
    row, result = max(enumerate(boxes), key=lambda one: len(one[1].matches))
    with page.expect_response("**/media/0/full") as photograph:
        visit(page, f"{url}/evaluations/boxes/samples/{row}")
    assert photograph.value.headers["content-type"] == "image/jpeg"

    def visible(selector):
        return page.locator(f"{selector}:not(.gone)").count()

    for least in (0.5, 0, 0.7, 1):
        if least != 0.5:  # It starts at the evaluator's own threshold.
            page.fill("#confidence", str(least))
        kept = [one for one in result.matches if one.source and one.source.score >= least]
        found = sum(one.status == "matched" for one in kept)
        false = sum(one.status == "false_positive" for one in kept)
        true = sum(one.status in ("matched", "false_negative") for one in result.matches)
        assert visible(".plane .prediction.matched") == visible("tr.matched") == found
        assert visible(".plane .false_positive") == visible("tr.false_positive") == false
        assert visible(".plane .false_negative") == visible("tr.false_negative") == true - found
        assert page.locator("tr .named >> text=missed").count() == true - found

    page.fill("#confidence", "0")
    number, pair = next(one for one in enumerate(result.matches) if one[1].status == "matched")
    cells = page.locator(f'tr[data-match="{number}"] td').all_text_contents()
    assert cells[3:] == [f"{one:.3f}" for one in (pair.source.score, pair.affinity, pair.score)]
    page.focus(f'tr[data-match="{number}"]')
    drawn = page.eval_on_selector(
        ".plane .truth.pointed .box", "(one) => [one.getBBox().x, one.getBBox().width]"
    )
    assert drawn == pytest.approx([pair.target.top_left[0], pair.target.width], abs=0.01)

    dashes = "(one) => getComputedStyle(one).strokeDasharray"
    kinds = ("prediction.matched", "false_positive", "false_negative")
    assert len({page.eval_on_selector(f".plane .{one} .box", dashes) for one in kinds}) == 3
    page.uncheck("[data-layer=truth]")
    assert not page.is_visible(".plane .truth >> nth=0")


# The model, what its worst sample's page must show, and a plot that its own page must have.
TASKS = [
    ("masks", [".plane image", ".plane .prediction .area.mask"], "Calibration"),
    ("poses", [".plane image", ".plane .truth .dots"], "Calibration"),
    ("classes", ["tr.wrong"], "ROC"),
    ("pixels", ["figure:has-text('Striped') image + image", ".tags .name"], "IoU"),
    ("sounds", [".with-axes image", ".plane .false_negative .area", "audio"], "Calibration"),
    ("graphs", [".plane .truth .line.relations", "td:has-text('→')"], "Recall by predicate"),
    ("novelty", [".chart:has-text('Novelty over rounds') .shapelayer path"], "Novelty over rounds"),
    (
        "own-types",
        [
            "figure:has-text('front') .prediction.matched .area",
            "figure:has-text('front') .truth .line",
            "figure:has-text('rear') .truth.unscored .area",
            "figure:has-text('From above') .box",
            "mark.false_negative:text-is('York')",
            "mark.false_positive:text-is('Monday')",
        ],
        "Scores",
    ),
]


@pytest.mark.parametrize(("model", "drawn", "plot"), TASKS, ids=[one[0] for one in TASKS])
def test_each_task_is_drawn_and_fits_a_phone(page, url, store, model, drawn, plot):
    page.set_viewport_size({"width": 390, "height": 844})
    page.emulate_media(color_scheme="dark")
    visit(page, f"{url}/evaluations/{model}")
    assert page.inner_text(".value >> nth=0") == f"{store.evaluation(model).score:.3f}"
    assert page.locator(f'.plot[aria-label="{plot}"] .trace').count()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    after(page, page.locator(".thumb").first.click)
    assert [selector for selector in drawn if not page.locator(selector).count()] == []
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_two_evaluations_show_what_was_fixed_and_broken(page, url, store):
    old, new = store.evaluation("old-boxes"), store.evaluation("boxes")
    names = {one.sample_id: one.sample.locator for one in new}
    visit(page, f"{url}/evaluations/boxes")
    page.select_option("#baseline", old.id)
    after(page, page.locator("#compare").click)

    def check(found):
        assert page.inner_text("#verdict .value") == f"{found.difference:+.3f}"
        assert f"{found.interval[0]:+.3f} to {found.interval[1]:+.3f}" in page.inner_text(".change")
        for change in ("fixed", "broken"):
            after(page, page.locator(f"#{change}").click)
            assert captions(page) == [names[one] for one in getattr(found, change)[:6]]

    check(ts.analysis.compare(old, new))
    filter_by(page, "width = 640")
    check(ts.analysis.compare(old.where("width = 640"), new.where("width = 640")))
    after(page, page.locator(".thumb").first.click)
    assert page.locator(".scene > h2").all_text_contents() == ["old-boxes", "boxes"]


def test_markup_and_formulas_stay_text(page, url, store, tmp_path):
    awkward = store.evaluation(MARKUP)
    visit(page, f"{url}/evaluations/{awkward.id}")
    assert page.inner_text("h1") == MARKUP
    assert set(page.locator("#classes tbody th").all_text_contents()) == {MARKUP, FORMULA}
    assert MARKUP in page.locator(".legendtext").all_text_contents()
    assert any(one.startswith("<img") for one in page.locator(".ytick").all_text_contents())
    for field in range(3):
        after(page, page.locator(".facet").nth(field).locator("a").first.click)
        page.press("#where", "Enter")  # The box holds the same filter as the link did.
        settle(page)
        assert page.inner_text("#count") == "3 of 6 samples"
        after(page, page.locator("#clear").click)
    after(page, page.locator(".confusions a").first.click)
    assert len(captions(page)) == 1
    after(page, page.locator(".thumb").click)
    assert MARKUP in page.locator(".fields dd").all_text_contents()

    visit(page, f"{url}/sql")
    query = (
        f"SELECT DISTINCT target_label, -1 AS n FROM matches WHERE evaluation_id = '{awkward.id}'"
    )
    page.fill("#query", f"{query} AND target_label NOT NULL ORDER BY 1")
    after(page, lambda: page.press("#query", "Control+Enter"))
    assert page.locator("#result td").all_text_contents() == [MARKUP, "-1", FORMULA, "-1"]
    assert not page.locator("main img, main b").count()
    with page.expect_download() as download:
        page.click("#download")
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["target_label", "n"],
            [MARKUP, "-1"],
            [f"'{FORMULA}", "-1"],
        ]
    page.fill("#query", "SELECT nothing_here FROM metrics")
    page.click("#run")
    page.wait_for_selector("#problem:has-text('nothing_here')")


def test_a_users_type_is_drawn_and_its_error_is_shown_as_text(page, discs, monkeypatch):
    path = os.pathsep.join([str(discs), str(discs / "site")])
    monkeypatch.setenv("PYTHONPATH", path, prepend=os.pathsep)
    with viewer(discs / "store") as address:
        visit(page, f"{address}/evaluations/discs")
        assert page.locator(".thumb .matched .box").count() == 2
        after(page, page.locator(".thumb").click)
        plugin, function = page.locator(".notice.error").all_text_contents()
        assert "no_such_module" in plugin
        assert function.endswith(f"ValueError: {MARKUP}")
        assert page.text_content(".tags .prediction").split()[1] == "<img"
        assert not page.locator("main img, main b").count()
        assert page.locator("tr.matched, tr.false_positive").count() == 2
        assert page.is_visible(".plane .prediction.matched")
        page.fill("#confidence", "0.8")
        assert not page.is_visible(".plane .prediction")
        assert page.is_visible(".plane .truth.false_negative")


def test_a_weak_slice_is_a_link_to_its_filter_and_an_empty_store_says_what_to_run(page, tmp_path):
    with viewer(tmp_path / "store") as address:
        visit(page, address)
        assert f"truthset demo --store {tmp_path / 'store'}" in page.inner_text("main")
        assert not (tmp_path / "store").exists()
        assert truthset("demo", "--store", tmp_path / "store").returncode == 0
        visit(page, f"{address}/evaluations/fixed-threshold")
        assert page.locator(".thumb image").count() == 12  # The store's own folder is allowed.
        after(page, page.locator("#slices a").first.click)
        assert page.input_value("#where") == "weather = 'fog'"
        assert page.inner_text("#count") == "50 of 150 samples"


def test_a_report_is_one_file_with_numbers_plots_and_photographs(page, store, tmp_path):
    boxes, report = store.evaluation("boxes"), tmp_path / "report.html"
    options = "--baseline", "old-boxes", "--media", COCO / "images", "--store", store.path
    done = truthset("report", "boxes", "--output", report, *options)
    assert (done.returncode, "warning" in done.stderr) == (0, False), done.stderr
    assert report.stat().st_size < 10e6
    requests = []
    page.on("request", lambda one: one.url.startswith("data:") or requests.append(one.url))
    visit(page, report.as_uri())
    assert requests == [report.as_uri()]
    assert headline(page, "map") == f"{boxes.score:.3f}"
    assert " to " in page.inner_text(".interval >> nth=0")
    assert len(figures(page)) == 3
    assert page.locator('#samples image[href^="data:image/jpeg"]').count() == len(boxes)
    assert page.locator("#broken .thumb").count() > 0
    assert f"{boxes.where('license = 4').score:.3f}" in page.inner_text(
        ".card:has-text('By license')"
    )
    assert not page.locator('a[href]:not([href^="#"])').count()
    page.click("#classes th button >> text=/^class$/")
    assert page.get_attribute("#classes th >> nth=0", "aria-sort") == "ascending"


def test_a_report_keeps_markup_as_text_and_says_what_it_lacks(page, store, tmp_path):
    report = tmp_path / "report.html"
    done = truthset("report", "own-types", "-o", report, "--store", store.path)
    assert "--media DIR" in done.stderr
    visit(page, report.as_uri())
    assert MARKUP in page.locator(".chart h2").all_text_contents()
    assert MARKUP in page.locator(".xtitle").all_text_contents()
    assert json.dumps(figures(page)).count("<") == json.dumps(figures(page)).count("<extra></") * 2
    assert page.locator(".thumb .blank").count() == 4


def test_measures_are_filtered_and_compared_with_none_of_the_users_code(page, tmp_path):
    class Mixed(speech.WordErrors):
        def aggregate(self, results):
            return {"longest": max(one.metrics["words"] for one in results)}

    store = ts.Store(tmp_path / "measured")
    old, new = (speech.scored(Mixed(), str(one), store, error=one) for one in (0.1, 0.2))
    guessed = speech.scored(
        type("Edits", (speech.Counts,), {"score_metric": "edits"})(), store=store
    )
    with viewer(store.path) as address:
        visit(page, f"{address}/evaluations/{new.id}")
        rates = [one.metrics["edits"] / one.metrics["words"] for one in new]
        first = page.get_attribute(".gallery a", "href").rpartition("/")[2].rstrip("?")
        assert rates[int(first)] == max(rates)
        assert "accent = 'scottish'" in page.inner_text("#slices")
        filter_by(page, "accent = 'irish'")
        part = new.where("accent = 'irish'")
        assert float(headline(page, "wer")) == pytest.approx(part.score, abs=1e-3)
        assert page.inner_text('[data-metric="wer"] .interval')
        assert page.get_attribute('[data-metric="wer"] dt', "title") == "Edits for each word"
        assert "--evaluator" in page.inner_text("#intervals")
        after(page, lambda: (page.select_option("#baseline", old.id), page.click("#compare")))
        assert "worse" in page.inner_text("#verdict")
        visit(page, f"{address}/evaluations/{guessed.id}")
        assert "higher is assumed to be better" in page.inner_text("#slices")

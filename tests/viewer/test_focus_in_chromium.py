"""The focus, the order, the filter's chips and the keys, as a user meets them."""

import json
import re
import warnings

import pytest
import shown_store
from shown_store import viewer

import moving_squares
import speech
import truthset as ts
from support import SHARED, VISION, highway
from truthset import formats
from truthset.evaluators import DetectionEvaluator, TrackingEvaluator

pytestmark = pytest.mark.full
COCO = VISION / "coco-val2014-100"


class ScoredWordErrors(speech.WordErrors):
    def evaluate_sample(self, sample, ground_truth, inference):
        metrics = super().evaluate_sample(sample, ground_truth, inference).metrics
        return ts.SampleResult(score=inference.edits / ground_truth.words, metrics=metrics)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    if not SHARED.is_dir():
        pytest.skip("the public data in ../shared is absent")
    folder = moving_squares.write(tmp_path_factory.mktemp("focus"))
    filled = ts.Store(folder / "store")

    def add(name, case, found, evaluator):
        ts.evaluate(ts.Predictions(name, list(found)), case, evaluator, store=filled)

    case = formats.read_coco(COCO / "gt.json")
    results = json.loads((COCO / "pred_bbox.json").read_text())
    weak = {
        "image_id": results[0]["image_id"],
        "category_id": 1,
        "bbox": [1, 1, 5, 5],
        "score": 0.01,
    }
    for name, kept in ("coco", results), ("worse", [*results[::2], weak]):
        (folder / "results.json").write_text(json.dumps(kept))
        add(
            name,
            case,
            formats.read_coco_predictions(folder / "results.json", case),
            DetectionEvaluator(),
        )
    add("highway", *highway(), DetectionEvaluator())
    add("asr", *speech.calls(), ScoredWordErrors())
    videos = formats.read_mot(folder / "truth")
    add(
        "squares",
        videos,
        formats.read_mot_predictions(folder / "predictions", videos),
        TrackingEvaluator(),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ts.TruthsetWarning)  # Of the repeated pairs.
        add("graphs", *shown_store.scene_graphs(folder))
    return filled


@pytest.fixture(scope="module")
def url(store):
    with viewer(store.path) as address:
        yield address


@pytest.fixture
def page(page):
    """Plots and intervals take most of a page's time, and other tests cover them."""
    slow = re.compile("/panels/(plots|intervals|slices|verdict)")
    page.route(slow, lambda route: route.fulfill(body=""))
    return page


def follow(page, action):
    before = page.url
    action()
    page.wait_for_url(lambda now: now != before, wait_until="commit")
    page.wait_for_selector("main:not([aria-busy=true])")


def rows(page):
    links = page.eval_on_selector_all(".thumb", "(all) => all.map((one) => one.pathname)")
    return [int(link.rpartition("/")[2]) for link in links]


def badges(page):
    """Each thumbnail's counts, by status."""
    script = """(all) => all.map((outcome) => Object.fromEntries(
        [...outcome.querySelectorAll(".badge")].map(
            (badge) => [badge.classList[1], parseInt(badge.lastChild.textContent)])))"""
    return page.eval_on_selector_all(".outcome", script)


def test_a_class_puts_the_images_with_none_of_it_found_first(page, url, store):
    coco = store.evaluation("coco")
    page.goto(f"{url}/evaluations/coco")
    follow(page, page.locator("#classes a >> text=/^person$/").click)
    first = badges(page)
    for row, shown in zip(rows(page), first, strict=True):
        own = coco.where(f"sample_id = '{coco[row].sample_id}'").labels["person"]
        counts = {
            "false_positive": own["false_positives"],
            "false_negative": own["false_negatives"],
        }
        assert (own["f1"], shown) == (0, {name: one for name, one in counts.items() if one})
    errors = [sum(shown.values()) for shown in first]
    assert errors == sorted(errors, reverse=True)
    is_end_in_view = """(caption) => {
        const name = new Range();
        name.selectNodeContents(caption);
        return name.getBoundingClientRect().right <= caption.getBoundingClientRect().right;
    }"""
    assert page.eval_on_selector(".caption", is_end_in_view)
    follow(page, page.locator(".thumb").first.click)
    top = page.locator(".matches tbody tr").all_inner_texts()[: errors[0]]
    assert all("person" in text for text in top)
    assert "any confidence" not in page.inner_text("#focus")  # Unlike an error type.


def test_a_predicate_lists_only_images_with_such_a_true_relation(page, url, store):
    graphs = store.evaluation("graphs")
    page.goto(f"{url}/evaluations/graphs")
    follow(page, page.locator("#classes a >> text=/^on$/").click)
    relations = [[one.label for one in result.ground_truth.relations] for result in graphs]
    assert set(rows(page)) == {row for row, own in enumerate(relations) if "on" in own}
    assert sum(sum(shown.values()) for shown in badges(page)) == graphs.labels["on"]["support"]


def test_errors_below_the_sliders_start_are_drawn_and_counted(page, url, store):
    page.goto(f"{url}/evaluations/worse")
    follow(page, page.locator("#errors a >> text=background").click)
    page.goto(page.url.replace("#samples", "&page=99"))
    assert page.locator(".thumb").last.locator(".plane .false_positive:not(.gone)").count()
    assert "1 below 0.5" in page.locator(".outcome").last.inner_text()
    follow(page, page.locator(".thumb").last.click)
    assert page.input_value("#confidence") == "0.5"
    offender = page.locator(".matches tbody tr").first
    assert offender.is_visible()
    assert float(offender.get_attribute("data-confidence")) < 0.5
    assert "background" in offender.inner_text()
    assert "at any confidence" in page.inner_text("#focus")


def test_an_error_type_opens_a_video_at_a_frame_that_has_it(page, url):
    page.goto(f"{url}/evaluations/squares?error=switch")
    assert badges(page) == [{"wrong": 1}]
    follow(page, page.locator(".thumb").click)
    assert page.get_attribute(".scenes", "data-frame") == "4"


def test_an_error_rate_is_sorted_as_declared_and_any_field_can_be_chosen(page, url, store):
    asr = store.evaluation("asr")
    page.goto(f"{url}/evaluations/asr")
    assert [asr[row].score for row in rows(page)] == sorted(one.score for one in asr)[:-13:-1]
    assert page.inner_text("#basis") == "by wer (lower is better)"
    follow(page, lambda: page.select_option("#order", label="Highest ground_truth.words"))
    words = sorted(one.ground_truth.words for one in asr)[:-13:-1]
    assert [asr[row].ground_truth.words for row in rows(page)] == words
    assert page.locator(".outcome .score").all_inner_texts() == list(map(str, words))
    second = rows(page)[1]
    follow(page, page.locator(".thumb").first.click)
    follow(page, lambda: page.keyboard.press("ArrowRight"))
    assert f"/samples/{second}?" in page.url


def test_a_comparison_shows_each_change_and_its_links_keep_the_filter(page, url, store):
    coco, worse = store.evaluation("coco"), store.evaluation("worse")
    page.goto(f"{url}/evaluations/worse?baseline={coco.id}&where=width%20%3D%20640")
    sides = (side.where("width = 640") for side in (coco, worse))
    broken = ts.analysis.compare(*sides, draws=20).broken
    assert [worse[row].sample_id for row in rows(page)] == broken[:6]
    shown = badges(page)
    assert all(old != new for old, new in zip(shown[::2], shown[1::2], strict=True))
    page.goto(f"{page.url}&label=person")
    errors = [sum(one.values()) - one.get("matched", 0) for one in badges(page)]
    lost = [new - old for old, new in zip(errors[::2], errors[1::2], strict=True)]
    assert lost == sorted(lost, reverse=True)
    assert lost[-1] > 0
    for number, name in enumerate(["worse", "coco"]):
        follow(page, page.locator("h1 a").nth(number).click)
        assert (page.inner_text("h1"), page.input_value("#where")) == (name, "width = 640")
        assert "person" in page.inner_text("#narrowing")
        follow(page, page.go_back)


def test_the_table_of_classes_keeps_its_place_from_one_class_to_the_next(page, url):
    page.goto(f"{url}/evaluations/coco")
    scroller, link = page.locator(".scroll:has(#classes)"), page.locator("#classes a").last
    link.scroll_into_view_if_needed()
    top, name = scroller.evaluate("(one) => one.scrollTop"), link.inner_text()
    follow(page, link.click)
    assert name in page.inner_text("#narrowing")
    assert scroller.evaluate("(one) => one.scrollTop") == top > 0


def test_a_values_siblings_stay_and_a_click_on_one_switches_to_it(page, url):
    page.goto(f"{url}/evaluations/highway")
    weather = page.locator('[aria-label="weather"] a')
    everything = weather.all_inner_texts()
    follow(page, weather.first.click)
    assert weather.all_inner_texts() == everything
    follow(page, page.locator('[aria-label="lane"] a').first.click)
    count = weather.last.locator("small").inner_text()
    follow(page, weather.last.click)
    assert page.input_value("#where") == "lane = 0 AND weather = 'sun'"
    assert page.inner_text("#count") == f"{count} of 40 samples"


def is_faded(page, selector):
    return page.eval_on_selector(selector, "(one) => getComputedStyle(one).opacity") != "1"


def test_a_failed_filter_or_query_leaves_nothing_that_looks_current(page, url):
    page.goto(f"{url}/evaluations/highway?where=lane%20%3D%201")
    page.fill("#where", "wether = 1")
    page.press("#where", "Enter")
    page.wait_for_selector("#problem:has-text('from before')")
    assert (is_faded(page, "#samples"), page.is_visible("#count")) == (True, False)
    page.click("#restore")
    page.wait_for_selector("#count")
    assert (is_faded(page, "#samples"), page.input_value("#where")) == (False, "lane = 1")

    page.goto(f"{url}/sql?query=SELECT 1")
    assert page.is_visible("#result")
    page.fill("#query", "SELECT nothing_here")
    page.click("#run")
    page.wait_for_selector("#problem:has-text('nothing_here')")
    assert not page.is_visible("#result")
    page.fill("#query", "SELECT 2")
    follow(page, page.locator("#run").click)
    assert (page.inner_text("#result td"), page.is_visible("#problem")) == ("2", False)


def test_a_page_whose_server_is_gone_says_so_and_recovers(browser, url):
    with browser.new_context() as context:  # The fixture `page` would complain of the request.
        page = context.new_page()
        page.goto(f"{url}/evaluations/highway")
        page.wait_for_selector(".thumb")
        context.set_offline(True)
        page.locator('[aria-label="weather"] a').first.click()
        page.wait_for_selector("#problem:has-text('not responding')")
        assert is_faded(page, "#samples")
        context.set_offline(False)
        follow(page, page.locator('[aria-label="weather"] a').first.click)
        assert (is_faded(page, "#samples"), page.is_visible("#problem")) == (False, False)


def test_arrows_and_escape_work_after_tab_a_checkbox_and_the_slider(page, url):
    page.goto(f"{url}/evaluations/coco")
    order = rows(page)
    follow(page, page.locator(".thumb").first.click)
    controls = [
        lambda: page.focus(".scroll"),
        lambda: page.focus("tr[tabindex]"),
        lambda: page.click("[data-layer=truth]"),
        lambda: page.click("#confidence"),
    ]
    for row, use in zip(order[1:], controls, strict=False):
        use()
        follow(page, lambda: page.keyboard.press("ArrowRight"))
        assert f"/samples/{row}" in page.url
    page.focus("#confidence")
    start = float(page.input_value("#confidence"))
    page.keyboard.press("ArrowUp")
    assert float(page.input_value("#confidence")) > start
    follow(page, lambda: page.keyboard.press("Escape"))
    assert rows(page) == order

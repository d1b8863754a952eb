"""Panoptic segments, entities and a transcript's edits, in Chromium."""

import pytest
from shown_store import MARKUP, viewer

import truthset as ts
from truthset import evaluators, formats
from truthset.annotation import LabeledMask, LabeledTextSegment

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """The address of the first sample of each evaluation, by the model's name."""
    store = ts.Store(tmp_path_factory.mktemp("panoptic-and-text"))

    def evaluate(name, sample, truth, inference, evaluator):
        case = ts.TestCase(name, [(sample, truth)])
        return name, ts.evaluate(ts.Predictions(name, [inference]), case, evaluator, store=store).id

    def masks(**rows):
        return [LabeledMask.from_array([row] * 3, label=name) for name, row in rows.items()]

    def entity(label):
        return [LabeledTextSegment("text", 0, 3, label)]

    said, heard = formats.TranscriptGroundTruth, formats.TranscriptInference
    call, aligner = formats.Utterance("1"), evaluators.TranscriptEvaluator()
    runs = [
        evaluate("edits", call, said("so call me now"), heard(f"cull me now {MARKUP}"), aligner),
        evaluate("deletion", call, said("so call me"), heard("call me"), aligner),
        evaluate(
            "spoken", ts.Audio("1.wav"), said("call me " * 200), heard("cull me " * 200), aligner
        ),
        evaluate(
            "entities",
            ts.Text("Ada left"),
            formats.SpanGroundTruth(entity("PER")),
            formats.SpanInference(entity("ORG")),
            evaluators.SpanEvaluator(),
        ),
        evaluate(
            "segments",
            ts.Image("street.png"),
            formats.PanopticGroundTruth(masks(sky=[1, 1, 0, 0], car=[0, 0, 1, 1])),
            formats.PanopticInference(masks(sky=[1, 1, 0, 0], bus=[0, 0, 1, 1])),
            evaluators.PanopticEvaluator(),
        ),
    ]
    with viewer(store.path) as address:
        yield {name: f"{address}/evaluations/{key}/samples/0" for name, key in runs}


def marked(page, selector):
    return [text.strip() for text in page.locator(selector).all_text_contents()]


def test_edits_are_marked_in_both_texts(page, pages):
    page.goto(pages["edits"])
    assert marked(page, ".passage mark.truth") == ["so", "call"]
    assert marked(page, ".passage mark.prediction.wrong") == ["cull"]
    assert marked(page, ".passage mark.prediction.false_positive") == MARKUP.split()
    assert marked(page, ".passage small.truth.wrong") == ["≠ cull"]


def test_the_thumbnail_of_a_recording_shows_its_edits(page, pages):
    page.goto(pages["spoken"].removesuffix("/samples/0"))
    assert set(marked(page, ".glance mark")) == {"call", "cull"}
    assert marked(page, ".glance .passage")[0].startswith("call≠ cull me")


def test_a_text_without_edits_is_shown_beside_the_other(page, pages):
    page.goto(pages["deletion"])
    assert marked(page, ".passage mark.truth.false_negative") == ["so"]
    assert marked(page, ".passage")[1] == "call me"


def test_an_entity_of_another_class_is_marked_wrong(page, pages):
    page.goto(pages["entities"])
    assert marked(page, ".passage small.wrong") == ["≠ PER", "≠ ORG"]


def test_segments_are_side_by_side_and_only_a_pair_shares_a_colour(page, pages):
    page.goto(pages["segments"])
    assert marked(page, "figcaption") == ["Truth", "Prediction"]
    fill = "(paths) => paths.map((path) => getComputedStyle(path).fill)"
    (sky, car), (predicted_sky, bus) = (
        figure.locator("path.area").evaluate_all(fill) for figure in page.locator("figure").all()
    )
    assert sky == predicted_sky
    assert len({sky, car, bus}) == 3
    tags = page.locator(".tags .truth text")
    assert [tag.get_attribute("x") for tag in tags.all()] == ["37.5%", "87.5%"]

"""Recordings in the viewer and in a report, from the tables that users bring."""

import base64
from dataclasses import dataclass

import pytest
from audio_files import assert_shows, write_calls
from shown_store import settle, viewer

import truthset as ts
from support import truthset
from truthset import formats, sound
from truthset.annotation import LabeledTimeSegment, ScoredLabeledTimeSegment
from truthset.evaluators import SoundEventEvaluator

pytestmark = pytest.mark.full

CALLS = [(61.5 + 184 * number, 61.75 + 184 * number, 800 + 100 * number) for number in range(20)]
LAST = "tr[data-match]:has-text('3557.500')"
RAVEN = "Selection\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\tSpecies\n"


@dataclass(frozen=True)
class Excerpt(ts.Audio):
    start: float
    end: float


@dataclass(frozen=True)
class Turns(ts.GroundTruth):
    turns: list[LabeledTimeSegment]


@dataclass(frozen=True)
class HeardTurns(ts.Inference):
    turns: list[ScoredLabeledTimeSegment]


NOTE_EVENTS = """
window.heard = {};
for (const name of ["loadedmetadata", "seeking", "playing", "pause", "ended"]) {
    document.addEventListener(name, ({ target }) => (heard[name] = [target.currentTime]), true);
}"""


def one_call(clip, box):
    tag, event = sound.Tag("species", "bat"), sound.SoundEvent(sound.BoundingBox(box))
    truth = sound.ClipAnnotation(sound_events=[sound.SoundEventAnnotation(event, [tag])])
    return clip, truth, sound.ClipPrediction()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Raven tables are the truth, and Audacity labels with no frequencies are the predictions."""
    home = tmp_path_factory.mktemp("recordings")
    write_calls(home / "audio/may/dawn.WAV", 8000, 3600, CALLS)
    write_calls(home / "audio/north/dusk.wav", 8000, 1, [])
    write_calls(home / "audio/south/dusk.wav", 8000, 2, [])
    write_calls(home / "audio/bat.wav", 384_000, 2, [(1, 1.2, 50_000)])
    write_calls(home / "audio/slowed.wav", 32_000, 30, [(2, 2.1, 3000), (14, 14.1, 4500)])
    rows = [f"{a}\t{a}\t{b}\t{hertz - 200}\t{hertz + 200}\twren\n" for a, b, hertz in CALLS]
    for name, text in {
        "raven/dawn.Table.1.selections.txt": RAVEN + "".join(rows),
        "raven/dusk.Table.1.selections.txt": RAVEN + "1\t0.2\t0.4\t500\t900\twren\n",
        "new/dawn.txt": "".join(f"{a - 0.1}\t{b}\twren\n" for a, b, _ in CALLS[1::2]),
        "old/dawn.txt": "".join(f"{a - 0.1}\t{b}\twren\n" for a, b, _ in CALLS[::2]),
        "new/dusk.txt": "0.2\t0.4\twren\n",
        "old/dusk.txt": "0.2\t0.4\twren\n",
    }.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(text)

    store, survey = ts.Store(home / "store"), formats.read_sound_events(home / "raven")
    for name in ("old", "new"):
        found = formats.read_sound_event_predictions(home / name, survey, name=name)
        ts.evaluate(found, survey, SoundEventEvaluator(), store=store)
    slowed = sound.Clip(sound.Recording("slowed.wav", time_expansion=10), start_time=1, end_time=2)
    for name, (sample, truth, inference) in {
        "bat": one_call(sound.Clip(sound.Recording("bat")), (1, 45_000, 1.2, 55_000)),
        "slowed": one_call(slowed, (1.4, 40_000, 1.41, 50_000)),
        "absent": (ts.Audio("noon"), sound.ClipAnnotation(), sound.ClipPrediction()),
        "own": (
            Excerpt("may/dawn.WAV", 60, 64),
            Turns([LabeledTimeSegment(61.5, 61.75, "wren")]),
            HeardTurns([ScoredLabeledTimeSegment(61, 62, "wren", 0.8)]),
        ),
    }.items():
        case = ts.TestCase(name, [(sample, truth)])
        ts.evaluate(ts.Predictions(name, [inference]), case, SoundEventEvaluator(), store=store)
    return home


@pytest.fixture(scope="module")
def address(home):
    with viewer(home / "store", "--media", home / "audio") as address:
        yield address


@pytest.fixture
def visit(page, address):
    page.add_init_script(NOTE_EVENTS)

    def visit(model, path="/samples/0"):
        page.goto(f"{address}/evaluations/{model}{path}")
        settle(page)

    return visit


def image_of(page):
    settle(page)
    href = page.get_attribute(".plane image", "href")
    if href.startswith("data:"):
        return base64.b64decode(href.partition(",")[2])
    return page.request.get(page.evaluate("(href) => new URL(href, location).href", href)).body()


def window_of(page):
    start, _, end, _ = page.inner_text(".recording output").split()[:4]
    return float(start), float(end)


def box_of(page, selector):
    """A path's left, top, right and bottom, as fractions of the spectrogram."""
    script = """(path) => {
        const { x, y, width, height } = path.getBBox();
        const whole = path.ownerSVGElement.querySelector(".blank").getBBox();
        const sizes = [whole.width, whole.height];
        return [x, y, x + width, y + height].map((at, index) => at / sizes[index % 2]);
    }"""
    return page.eval_on_selector(f".plane {selector} path", script)


def audio(page, name):
    return page.eval_on_selector("audio", f"(audio) => audio.{name}")


def until(page, event):
    """Wait for an event of the player, and return the time in the audio when it came."""
    return page.wait_for_function(f"() => heard.{event}").json_value()[0]


def test_raven_tables_lead_to_a_spectrogram_of_every_call(page, visit, home):
    visit("new", "")
    assert_shows(image_of(page), CALLS, 0, 3600, 4000)
    page.click(".thumb:has(image)")
    page.wait_for_selector(".recording")
    assert_shows(image_of(page), CALLS, 0, 3600, 4000)
    assert str(home / "audio/may/dawn.WAV") in page.inner_text(".source")
    assert page.locator(".tick.time").all_text_contents()[-2:] == ["0:50:00", "1:00:00"]
    visit("new", "/samples/1")
    assert "dusk is ambiguous" in page.inner_text(".scene .notice")
    assert (page.locator(".plane .mark").count(), page.locator("image, audio").count()) == (2, 0)


def test_an_absent_recording_with_no_events_has_a_note_and_no_axes(page, visit):
    visit("absent")
    assert "noon was not found" in page.inner_text(".scene .notice")
    assert page.locator(".plane").count() == 0


def test_a_report_has_the_spectrogram_too(page, home):
    options = "--store", home / "store", "--media", home / "audio", "-o", home / "report.html"
    done = truthset("report", "new", *options)
    assert "lacks 1 media file. dusk is ambiguous" in done.stderr
    page.goto((home / "report.html").as_uri())
    assert_shows(image_of(page), CALLS, 0, 3600, 4000)


def test_the_player_has_the_length_before_it_is_played(page, visit):
    visit("new")
    until(page, "loadedmetadata")
    assert audio(page, "duration") == 3600


def test_the_player_seeks_and_plays_to_the_end(page, visit):
    visit("new")
    plane = page.locator(".plane").bounding_box()
    page.mouse.click(plane["x"] + plane["width"] / 2, plane["y"] + 10)
    page.keyboard.press("p")
    assert until(page, "playing") == pytest.approx(1800, abs=10)
    assert (audio(page, "duration"), audio(page, "seekable.end(0)")) == (3600, 3600)
    audio(page, "currentTime = 3599.8")
    assert until(page, "ended") == 3600


def test_a_click_on_a_match_zooms_to_it_and_plays_it(page, visit):
    visit("new")
    cells = [" ".join(text.split()) for text in page.locator(f"{LAST} td").all_inner_texts()]
    assert "3557.500\N{EN DASH}3557.750 model 3557.400\N{EN DASH}3557.750" in cells
    assert "2,500\N{EN DASH}2,900" in cells
    page.click(LAST)
    first, last = until(page, "seeking"), until(page, "pause")
    assert 3557 < first <= 3557.4 < 3557.75 <= last < 3590
    start, end = window_of(page)
    assert start < 3557.4 < 3557.75 < end < start + 3
    assert_shows(image_of(page), CALLS[-1:], start, end, 4000)
    left, right = ((time - start) / (end - start) for time in CALLS[-1][:2])
    expected = [left, 1 - 2900 / 4000, right, 1 - 2500 / 4000]
    assert box_of(page, ".truth.pointed") == pytest.approx(expected, abs=0.002)
    assert page.locator(".plane .mark:visible").count() == 2

    page.keyboard.press("Escape")
    assert page.url.endswith("/samples/0")
    assert_shows(image_of(page), CALLS, 0, 3600, 4000)
    page.keyboard.press("Escape")
    page.wait_for_selector(".gallery")


def test_marks_drags_and_buttons_zoom_two_models_together(page, visit):
    visit("new", "/samples/0?baseline=old")
    page.locator(".plane .truth path").first.click()
    start, end = window_of(page)
    assert start < CALLS[0][0] < end < start + 3
    assert len(set(page.locator(".recording output").all_inner_texts())) == 1
    page.locator("[data-window=all]").last.click()
    plane = page.locator(".plane").first.bounding_box()
    page.mouse.move(plane["x"] + plane["width"] * 0.75, plane["y"] + 10)
    page.mouse.down()
    page.mouse.move(plane["x"] + plane["width"] * 0.5, plane["y"] + 10)
    page.mouse.up()
    assert window_of(page) == pytest.approx((1800, 2700), abs=10)
    page.keyboard.press("]")
    assert window_of(page) == pytest.approx((2250, 3150), abs=15)


def test_events_with_only_times_lie_below_the_frequencies(page, visit):
    visit("new")
    assert box_of(page, ".truth")[3] < 1 < box_of(page, ".prediction")[1]
    assert "model" in page.locator(".tick").all_text_contents()


def test_an_own_types_segments_are_placed_and_played_within_its_excerpt(page, visit):
    visit("own")
    assert_shows(image_of(page), CALLS[:1], 60, 64, 4000)
    truth, prediction = box_of(page, ".truth"), box_of(page, ".prediction")
    assert (prediction[0], prediction[2]) == pytest.approx((0.25, 0.5))
    assert 1 < truth[1] < truth[3] < prediction[1]
    assert "Frequency" not in page.inner_text(".matches thead")
    page.press("tr[data-match]", "Enter")
    assert until(page, "seeking") == pytest.approx(0.75, abs=0.01)
    assert audio(page, "duration") == 4


def test_a_time_expanded_clip_has_real_axes_and_plays_its_call(page, visit):
    visit("slowed")
    assert "150 kHz" in page.locator(".tick").all_text_contents()
    page.click("tr[data-match]")
    first, last = until(page, "seeking"), until(page, "pause")
    assert 3.5 < first < 4 < 4.1 < last
    assert page.inner_text(".speed option:checked") == "0.1\N{MULTIPLICATION SIGN}"
    assert_shows(image_of(page), [(1.4, 1.41, 45_000)], *window_of(page), 100_000)


LISTEN = """(audio) => {
    const context = new AudioContext();
    const analyser = context.createAnalyser();
    context.createMediaElementSource(audio).connect(analyser).connect(context.destination);
    const levels = new Float32Array(analyser.frequencyBinCount);
    window.loudTone = () => {
        context.resume();
        analyser.getFloatFrequencyData(levels);
        const loudest = Math.max(...levels);
        return loudest > -35 && (levels.indexOf(loudest) * context.sampleRate) / analyser.fftSize;
    };
}"""


def test_ultrasound_is_slowed_until_it_can_be_heard(page, visit):
    visit("bat")
    page.click("h1")
    page.eval_on_selector("audio", LISTEN)
    page.click("tr[data-match]")
    assert page.wait_for_function("() => loudTone()").json_value() == pytest.approx(5000, abs=50)


def test_a_window_that_makes_no_sense_is_refused_or_empty(page, address):
    full = f"{address}/evaluations/bat/samples/0/media/0/full"
    for query in ("start=nan&end=1", "start=0&end=1e300", "top=0", "top=nan"):
        assert page.request.get(f"{full}?{query}").status == 404, query
    for query in ("start=-1e9&end=-5", "start=0.5&end=0", "start=0&end=0.5&top=1"):
        assert_shows(page.request.get(f"{full}?{query}").body(), [], 0, 1, 1)

"""Finding a recording's file, its spectrogram, and the audio that a browser is given."""

import http.client
import itertools
import os
import random
import re
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
from audio_files import assert_shows, calls_in, write_calls

import truthset as ts
from truthset import sound
from truthset._viewer.drawing import builtin  # noqa: F401  Registers the built-in types.
from truthset._viewer.drawing.registry import drawing_functions
from truthset._viewer.drawing.scene import Drawable
from truthset._viewer.drawing.timelines import draw_timeline
from truthset._viewer.media import MediaNotFoundError, MediaRoots, find_subjects
from truthset._viewer.recordings import playback
from truthset._viewer.recordings.finding import find_recording
from truthset._viewer.recordings.segment import AudioSegment
from truthset._viewer.recordings.spectrogram import spectrogram
from truthset.evaluators import SoundEventEvaluator


def find(home, files, name, folders=("media",), others=()):
    for file in files:
        (home / file).parent.mkdir(parents=True, exist_ok=True)
        (home / file).write_text(file)
    samples = [ts.Audio(locator) for locator in (name, *others)]
    roots = MediaRoots(None, [home / folder for folder in folders]).for_samples(samples)
    return find_recording(name, roots).relative_to(home).as_posix()


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("dawn", ["media/dawn.wav", "media/dawn.txt", "media/dawn2.wav", "media/old-dawn.wav"]),
        ("dawn", ["media/dawn.WAV", "media/old/dawn.wav"]),
        ("dawn", ["media/2024/may/dawn.flac", "media/.trash/dawn.wav", "elsewhere/dawn.wav"]),
        ("dawn.wav", ["media/2024/dawn.wav", "media/dawn.flac"]),
        ("05.30 [a]*", ["media/05.30 [a]*.mp3", "media/05.wav", "media/05.30 a.wav"]),
        ("h\u00e9ron", ["media/he\u0301ron.wav"]),
        ("north/1", ["media/2024/north/1.wav", "media/1.wav", "media/south/1.wav"]),
        ("media/1", ["media/1.wav"]),
        ("C:\\survey\\dawn.wav", ["media/dawn.wav"]),
        ("/Volumes/card/north/1.wav", ["media/north/1.wav", "media/1.wav", "media/south/1.wav"]),
    ],
)
def test_a_name_leads_to_the_one_file_that_it_can_mean(tmp_path, name, files):
    assert find(tmp_path, files, name) == files[0]


@pytest.mark.parametrize(
    ("name", "files", "others", "message"),
    [
        ("dawn", ["media/dawn.flac", "media/dawn.wav"], [], "ambiguous.*dawn.flac or .*dawn.wav"),
        ("1", ["media/north/1.wav", "media/south/1.wav"], [], "ambiguous.*north.*south"),
        ("south/1", ["media/north/1.wav", "media/1.wav"], [], "another folder"),
        ("dawn.wav", ["media/dawn.flac"], [], "another folder or suffix"),
        ("C:/south/1.wav", ["media/north/1.wav"], [], "another folder"),
        ("C:/south/1.wav", ["media/1.wav"], ["C:/north/1.wav"], "could be .* C:/north/1.wav"),
        ("1", ["media/north/1.wav"], ["north/1"], "could be the recording north/1"),
        ("dawn", ["media/dusk.wav", "elsewhere/dawn.wav"], [], "dawn was not found.*--media"),
        ("../elsewhere/dawn", ["media/a.wav", "elsewhere/dawn.wav"], [], "was not found"),
        ("../out/dawn.wav", ["media/dawn.wav", "out/dawn.wav"], [], "outside the allowed"),
        ("C:\\survey\\dawn.wav", ["media/a.wav"], [], "--media DIR.* holds dawn.wav"),
        ("s3://bucket/dawn.wav", ["media/dawn.wav"], [], "not a local file"),
    ],
)
def test_a_file_that_may_be_another_recording_is_not_shown(tmp_path, name, files, others, message):
    with pytest.raises(MediaNotFoundError, match=message):
        find(tmp_path, files, name, others=others)


@pytest.mark.parametrize("name", ["1", "1.wav"])
def test_a_name_in_two_folders_is_ambiguous_unless_the_files_are_copies(tmp_path, name):
    folders = "north", "south"
    with pytest.raises(MediaNotFoundError, match="ambiguous"):
        find(tmp_path, ["north/1.wav", "south/1.wav"], name, folders)
    (tmp_path / "north/1.wav").write_text("a copy")
    (tmp_path / "south/1.wav").write_text("a copy")
    assert find(tmp_path, [], name, folders) == "north/1.wav"


def test_a_link_does_not_lead_out_of_the_allowed_folders(tmp_path):
    (tmp_path / "media").mkdir()
    (tmp_path / "media/dawn.wav").symlink_to(tmp_path / "out/dawn.wav")
    (tmp_path / "media/linked").symlink_to(tmp_path / "out")
    with pytest.raises(MediaNotFoundError, match="outside the allowed folders"):
        find(tmp_path, ["out/dawn.wav"], "dawn")
    with pytest.raises(MediaNotFoundError):
        find(tmp_path, [], "linked/dawn")


def segment_of(path, *, time_expansion=1.0, **times):
    clip = sound.Clip(sound.Recording(path.name, time_expansion=time_expansion), **times)
    return AudioSegment.of(next(find_subjects(clip)), MediaRoots(None, [path.parent]))


@pytest.mark.parametrize(
    ("rate", "seconds", "length", "channels"),
    [(8000, 3600, 0.05, 1), (250, 86_400, 2, 1), (384_000, 20, 0.002, 1), (16_000, 60, 0.05, 4)],
    ids=["hour", "day", "ultrasonic", "channels"],
)
def test_every_call_is_shown_in_bounded_memory(tmp_path, rate, seconds, length, channels):
    rng = random.Random(rate)
    starts = [(slot + rng.uniform(0.2, 0.8)) * seconds / 20 for slot in range(20)]
    calls = [(start, start + length, rng.uniform(0.05, 0.45) * rate) for start in starts]
    write_calls(tmp_path / "long.wav", rate, seconds, calls, channels)
    segment = segment_of(tmp_path / "long.wav")
    spectrogram(segment_of(tmp_path / "long.wav", end_time=1), is_thumbnail=True)  # Imports.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("truthset._viewer.recordings.spectrogram.core_count", lambda: 2)
        tracemalloc.start()
        images = [spectrogram(segment, is_thumbnail=small) for small in (False, True)]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 20e6
    for image in images:
        assert_shows(image, calls, 0, seconds, rate / 2)


def test_a_clip_of_a_time_expanded_file_has_real_times_and_frequencies(tmp_path):
    write_calls(tmp_path / "bat.flac", 32_000, 30, [(2, 2.1, 3000), (14, 14.1, 4500)])
    segment = segment_of(tmp_path / "bat.flac", time_expansion=10, start_time=1, end_time=2)
    call = [(1.4, 1.41, 45_000)]
    assert_shows(spectrogram(segment, is_thumbnail=False), call, 1, 2, 160_000)
    assert_shows(spectrogram(segment, is_thumbnail=False, top=60_000), call, 1, 2, 60_000)
    played, rate = soundfile.read(playback.playable_file(segment)[0], dtype="int16")
    original = soundfile.read(tmp_path / "bat.flac", dtype="int16")[0]
    np.testing.assert_allclose(played, original[10 * rate : 20 * rate], atol=1)
    assert (rate, playback.stretch(segment)) == (32_000, 10)


def test_channels_in_opposite_phase_do_not_cancel(tmp_path):
    write_calls(tmp_path / "a.wav", 8000, 4, [(1, 2, 1000)], subtype="FLOAT")
    left = soundfile.read(tmp_path / "a.wav")[0]
    left[100] = np.nan
    soundfile.write(tmp_path / "a.wav", np.column_stack([left, -left]), 8000, "FLOAT")
    image = spectrogram(segment_of(tmp_path / "a.wav"), is_thumbnail=False)
    assert_shows(image, [(1, 2, 1000)], 0, 4, 4000)


@pytest.mark.parametrize(("seconds", "end"), [(0, None), (0.001, None), (2, 1e9)])
def test_silence_and_time_beyond_the_file_are_dark(tmp_path, seconds, end):
    soundfile.write(tmp_path / "a.wav", np.zeros(round(8000 * seconds)), 8000)
    image = spectrogram(segment_of(tmp_path / "a.wav", end_time=end), is_thumbnail=False)
    assert calls_in(image, 0, 1, 4000) == []


def test_a_file_is_copied_only_if_a_browser_cannot_play_it(tmp_path):
    for name in ("a.wav", "a.flac"):
        write_calls(tmp_path / name, 8000, 1, [], 2)
        assert playback.playable_file(segment_of(tmp_path / name))[0] == tmp_path / name
    copies = []
    for name, rate, channels, played in [
        ("a.aiff", 8000, 2, (8000, 2)),
        ("a.mp3", 8000, 1, (8000, 1)),
        ("array.wav", 8000, 12, (8000, 1)),
        ("whale.wav", 500, 1, (5000, 1)),
        ("porpoise.wav", 1_000_000, 1, (100_000, 1)),
    ]:
        write_calls(tmp_path / name, rate, 1, [], channels)
        copies.append(playback.playable_file(segment_of(tmp_path / name))[0])
        info = soundfile.info(copies[-1])
        assert (info.format, info.frames, info.samplerate, info.channels) == ("WAV", rate, *played)
    assert [copy.exists() for copy in copies] == [False, True, True, True, True]
    playback.delete_copies()
    assert not any(copy.exists() for copy in copies)


def timeline_of(sample, shapes, folder, sides=("truth",)):
    drawables = [
        Drawable(shape, side, primitive=drawing_functions(shape)[0](shape))
        for shape, side in zip(shapes, itertools.cycle(sides))
    ]
    subject = next(find_subjects(sample))
    return draw_timeline(subject, drawables, MediaRoots(None, [folder]), 2400, "url")


@pytest.mark.parametrize("seed", range(20))
def test_spans_lie_in_their_sides_lane_and_never_cover_each_other(tmp_path, seed):
    rng = random.Random(seed)
    spans = [
        sound.TimeInterval((at := rng.randrange(30), at + rng.randrange(4))) for _ in range(16)
    ]
    shapes = [*spans, sound.BoundingBox((1, 100, 2, 300))]
    timeline = timeline_of(ts.Audio("absent.wav"), shapes, tmp_path, ("truth", "prediction"))
    *bars, box = timeline.marks
    assert box.bounds[3] <= timeline.spectrum_height
    for bar in bars:
        top, height = timeline.lanes[bar.drawable.side]
        assert timeline.spectrum_height <= top < bar.bounds[1] < bar.bounds[3] < top + height
    for a, b in itertools.combinations((bar.bounds for bar in bars), 2):
        assert a[1] != b[1] or (a != b and (a[2] <= b[0] or b[2] <= a[0]))


@pytest.mark.parametrize(
    ("recording", "times", "box", "warning"),
    [
        ({"duration": 4.2}, {}, (3, 100, 6, 15_000), None),
        ({"duration": 0.4}, {}, (0, 100, 0.2, 200), "a.wav is 4 s long, but its duration is given"),
        ({}, {"end_time": 60}, (1, 100, 2, 200), "a.wav is 4 s long, but this sample ends at 60"),
        ({}, {"start_time": 3}, (1, 100, 2, 200), "from 3 to 4 s, and has 1 event outside"),
        ({}, {}, (1, 40_000, 2, 50_000), "up to 4000 Hz, and this sample has 1 event above"),
    ],
)
def test_a_file_that_contradicts_its_sample_is_pointed_out(
    tmp_path, recording, times, box, warning
):
    write_calls(tmp_path / "a.wav", 8000, 4, [])
    clip = sound.Clip(sound.Recording("a.wav", **recording), **times)
    warnings = timeline_of(clip, [sound.BoundingBox(box)], tmp_path).warnings
    assert [warning in text for text in warnings] == ([True] if warning else [])


def test_a_file_that_is_not_audio_leaves_the_events_on_blank_axes(tmp_path):
    (tmp_path / "a.wav").write_text("not audio")
    timeline = timeline_of(ts.Audio("a"), [sound.TimeInterval((1, 2))], tmp_path)
    assert "a.wav: cannot be read as audio" in timeline.note
    assert (len(timeline.marks), timeline.layers, timeline.player) == (1, [], None)


def test_an_interrupt_stops_a_long_spectrogram_and_leaves_no_copy(tmp_path):
    soundfile.write(tmp_path / "weeks.au", np.zeros(8), 8000)
    with (tmp_path / "weeks.au").open(
        "r+b"
    ) as file:  # Its size is unknown, and it is one big hole.
        file.seek(8)
        file.write(b"\xff" * 4)
        file.truncate(2**36)
    clips = [sound.Clip(sound.Recording("weeks.au"), end_time=end) for end in (None, 3600)]
    case = ts.TestCase("weeks", [(clip, sound.ClipAnnotation()) for clip in clips])
    found = ts.Predictions("quiet", [sound.ClipPrediction()] * 2)
    ts.evaluate(found, case, SoundEventEvaluator(), store=ts.Store(tmp_path / "store"))
    command = "-m", "truthset", "view", "--store=store", "--media=.", "--port=0"
    with subprocess.Popen(
        [sys.executable, *command],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            host = re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())[0]
            picture, player = (http.client.HTTPConnection(host, timeout=120) for _ in range(2))
            picture.request("GET", "/evaluations/quiet/samples/0/media/0/full")
            range_from = {"Range": "bytes=1000-"}
            player.request("GET", "/evaluations/quiet/samples/1/media/0/audio", headers=range_from)
            with player.getresponse() as response:
                assert response.status == 206
                assert list(tmp_path.glob("truthset-*/audio.wav"))
                process.send_signal(signal.SIGINT)
                assert process.communicate(timeout=60)[1] == ""
            picture.close()
            player.close()
        finally:
            process.kill()
            (tmp_path / "weeks.au").unlink()
    assert not list(tmp_path.glob("truthset-*/audio.wav"))

"""Audio files with calls at known places, and what a spectrogram shows of them."""

import io

import numpy as np
import soundfile
from PIL import Image


def write_calls(path, rate, seconds, calls, channels=1, **options):
    """Each call is (start, end, hertz), in the last channel. The rest is faint noise."""
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(0).integers(-60, 60, (rate, channels), np.int16)
    signal = np.resize(noise, (round(rate * seconds), channels))
    for start, end, hertz in calls:
        frames = np.arange(round(start * rate), round(end * rate))
        tone = np.sin(2 * np.pi * hertz * frames / rate) * np.hanning(len(frames)) ** 0.3
        signal[frames, -1] = 16_000 * tone
    soundfile.write(path, signal, rate, **options)


def calls_in(jpeg, start, end, top):
    """The (time, hertz) of the middle of each run of bright columns."""
    shades = np.asarray(Image.open(io.BytesIO(jpeg)), float)
    height, width = shades.shape
    bright = np.flatnonzero(shades.max(axis=0) > 170)
    runs = np.split(bright, np.flatnonzero(np.diff(bright) > 1) + 1) if len(bright) else []
    return [
        (
            start + (run.mean() + 0.5) / width * (end - start),
            top * (1 - (shades[:, run].mean(axis=1).argmax() + 0.5) / height),
        )
        for run in runs
    ]


def assert_shows(jpeg, calls, start, end, top):
    """Every call is where it should be, and nothing else is bright."""
    found = np.array(calls_in(jpeg, start, end, top)).reshape(-1, 2)
    pixel = (end - start) / Image.open(io.BytesIO(jpeg)).width
    np.testing.assert_allclose(found[:, 0], [(a + b) / 2 for a, b, _ in calls], atol=3 * pixel)
    np.testing.assert_allclose(found[:, 1], [hertz for *_, hertz in calls], atol=top / 50)

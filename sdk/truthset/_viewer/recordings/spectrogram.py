"""Draws spectrograms of any length in bounded memory.

Every frame of the audio is analysed, and a pixel shows the loudest moment in its span of time, in
any channel. So a short call stays visible in a long recording.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset._viewer.media import encode_image
from truthset._viewer.recordings.segment import AudioSegment, open_audio, read_frames
from truthset_native.threads import core_count, in_threads

_COLUMNS, _ROWS = 1200, 256
_MAX_FFT = 2**16
_BLOCK = 2**18  # About how many values are transformed at once.
_MIN_DECIBELS, _MAX_DECIBELS = 30, 80  # The range from black to white.


def spectrogram(segment: AudioSegment, *, is_thumbnail: bool, top: float | None = None) -> bytes:
    """Return a JPEG with time from left to right, and frequency from 0 up to `top` hertz."""
    from PIL import Image

    shades = _shades(segment, min(2 * top / segment.rate, 1) if top else 1)
    if is_thumbnail:  # A browser would shrink it by averaging, which dims a short call.
        shades = shades.reshape(len(shades), _COLUMNS // 6, 6).max(axis=2)
    return encode_image(Image.fromarray(shades), "JPEG", quality=75 if is_thumbnail else 90)


@functools.lru_cache(maxsize=128)
def _shades(segment: AudioSegment, band: float) -> NDArray[np.uint8]:
    """`band` is the share of the frequencies to show."""
    levels = 20 * np.log10(_peak_magnitudes(segment, band) + 1e-9)
    loudest = float(levels.max())
    black = max(float(np.median(levels)), loudest - _MAX_DECIBELS)  # Most of it is noise.
    shades = ((levels - black) / max(loudest - black, _MIN_DECIBELS)).clip(0, 1)
    return np.ascontiguousarray((16 + 224 * shades).astype(np.uint8).T[::-1])


def _peak_magnitudes(segment: AudioSegment, band: float) -> NDArray[np.float32]:
    """Return an array of shape (columns, frequencies). Threads each fill a run of columns."""
    from scipy import fft

    frames = segment.frames
    size = fft.next_fast_len(round(min(2 * _ROWS / band, _MAX_FFT)), real=True)
    # This length blurs about as many pixels in time as in frequency.
    length = min(size, max(32, round(1.6 * math.sqrt(len(frames) / band))))
    taper = np.hanning(length).astype(np.float32)
    peaks = np.zeros((_COLUMNS, round(band * size / 2) + 1), np.float32)
    per_column = math.ceil(len(frames) / _COLUMNS / (length / 2))  # Windows overlap by half.
    hop = len(frames) / (_COLUMNS * per_column)
    origin = frames.start + (hop - length) / 2

    def fill(columns: NDArray[Any]) -> None:
        first = max(int(columns[0]) * per_column, math.floor((-length - origin) / hop))
        stop = min(int(columns[-1] + 1) * per_column, int((segment.file_frames - origin) / hop) + 1)
        with open_audio(segment.path) as file:
            for windows in _blocks(first, stop, max(1, _BLOCK // (size * file.channels))):
                starts = np.floor(origin + windows * hop).astype(np.int64)
                signal = read_frames(file, int(starts[0]), int(starts[-1] - starts[0]) + length)
                views = np.lib.stride_tricks.sliding_window_view(signal, length, axis=0)
                spectra = fft.rfft(views[starts - starts[0]] * taper, size)
                magnitudes = np.abs(spectra[..., : peaks.shape[1]])
                numbers, cuts = np.unique(windows // per_column, return_index=True)
                for column, part in zip(numbers, np.split(magnitudes, cuts[1:]), strict=True):
                    np.maximum(peaks[column], part.max(axis=(0, 1)), out=peaks[column])

    threads = min(core_count(), 1 + len(frames) // (8 * _BLOCK))
    in_threads(fill, np.array_split(np.arange(_COLUMNS), threads))
    return peaks


def _blocks(first: int, stop: int, size: int) -> Iterator[NDArray[np.int64]]:
    return (np.arange(start, min(start + size, stop)) for start in range(first, stop, size))

"""Reads a segment of an audio file as a spectrogram or as a WAV file."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from truthset._io.extras import optional_module
from truthset._viewer.media import encode_image
from truthset_schemas.errors import InputError

_WINDOW = 512
_DECIBELS = 70
_MAX_FRAMES_PER_READ = 2**22
_MAX_FRAMES_PLAYED = 2**24


@dataclass(frozen=True)
class AudioSegment:
    """Part of a file. Times are real seconds, and the file is slowed down by `expansion`."""

    path: Path
    start: float
    end: float | None
    expansion: float = 1.0

    def extent(self) -> tuple[float, float]:
        """Return the end time and the Nyquist frequency."""
        with self._open() as file:
            rate = file.samplerate * self.expansion
            return file.frames / rate if self.end is None else self.end, rate / 2

    def spectrogram(self, columns: int) -> bytes:
        """Return a JPEG with time from left to right, and frequency from 0 at the bottom."""
        from PIL import Image

        with self._open() as file:
            first, last = self._frames(file)
            centres = first + (np.arange(columns) + 0.5) * ((last - first) / columns)
            starts = centres.astype(np.int64) - _WINDOW // 2
            if last - first <= _MAX_FRAMES_PER_READ:
                signal = _read(file, int(starts[0]), int(starts[-1] - starts[0]) + _WINDOW)
                windows = signal[(starts - starts[0])[:, None] + np.arange(_WINDOW)]
            else:
                windows = np.stack([_read(file, start, _WINDOW) for start in starts.tolist()])
        power = np.abs(np.fft.rfft(np.nan_to_num(windows) * np.hanning(_WINDOW)))
        levels = 20 * np.log10(power + 1e-9)
        shades = ((levels - max(levels.max(), -60)) / _DECIBELS + 1).clip(0, 1).T[::-1]
        return encode_image(Image.fromarray((16 + 210 * shades**1.5).astype(np.uint8)), "JPEG")

    def wav(self) -> bytes:
        """Return the segment at the file's own speed, truncated if it is very long."""
        with self._open() as file:
            first, last = self._frames(file)
            signal = _read(file, first, min(last - first, _MAX_FRAMES_PLAYED))
            rate = file.samplerate
        optional_module("soundfile", "server").write(
            out := io.BytesIO(), signal, rate, format="WAV"
        )
        return out.getvalue()

    def _frames(self, file: Any) -> tuple[int, int]:
        rate = file.samplerate * self.expansion
        first = round(self.start * rate)
        return first, max(first + 1, file.frames if self.end is None else round(self.end * rate))

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        soundfile = optional_module("soundfile", "server")
        try:
            with soundfile.SoundFile(self.path) as file:
                yield file
        except (RuntimeError, OSError, TypeError) as error:
            reason = getattr(error, "error_string", error)
            raise InputError(f"{self.path}: cannot be read as audio: {reason}") from None


def _read(file: Any, start: int, count: int) -> Any:
    """Read frames as mono, padded with silence beyond the file's ends."""
    signal, padding = np.zeros(count, np.float32), max(0, -start)
    if padding < count and start + padding < file.frames:
        file.seek(start + padding)
        frames = file.read(count - padding, "float32", always_2d=True).mean(axis=1)
        signal[padding : padding + len(frames)] = frames
    return signal

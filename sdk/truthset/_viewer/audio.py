"""A span of an audio file, as a spectrogram or as a file to play."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from truthset._io.extras import optional_module
from truthset._viewer.media import encoded
from truthset_schemas.errors import InputError

_WINDOW = 512
_DECIBELS = 70
_MOST_READ_AT_ONCE = 2**22
_MOST_PLAYED = 2**24


@dataclass(frozen=True)
class Span:
    """Part of a file, in the seconds of the world: the file may be slowed by `expansion`."""

    path: Path
    start: float
    end: float | None
    expansion: float = 1.0

    def extent(self) -> tuple[float, float]:
        """When it ends, and the highest frequency that it can hold."""
        with self._opened() as file:
            rate = file.samplerate * self.expansion
            return file.frames / rate if self.end is None else self.end, rate / 2

    def spectrogram(self, columns: int) -> bytes:
        """A JPEG with time from left to right, and frequency from 0 at the bottom."""
        from PIL import Image

        with self._opened() as file:
            first, last = self._frames(file)
            centres = first + (np.arange(columns) + 0.5) * ((last - first) / columns)
            starts = centres.astype(np.int64) - _WINDOW // 2
            if last - first <= _MOST_READ_AT_ONCE:
                sound = _read(file, int(starts[0]), int(starts[-1] - starts[0]) + _WINDOW)
                windows = sound[(starts - starts[0])[:, None] + np.arange(_WINDOW)]
            else:
                windows = np.stack([_read(file, start, _WINDOW) for start in starts.tolist()])
        power = np.abs(np.fft.rfft(np.nan_to_num(windows) * np.hanning(_WINDOW)))
        levels = 20 * np.log10(power + 1e-9)
        shades = ((levels - max(levels.max(), -60)) / _DECIBELS + 1).clip(0, 1).T[::-1]
        return encoded(Image.fromarray((16 + 210 * shades**1.5).astype(np.uint8)), "JPEG")

    def wav(self) -> bytes:
        """The start of the span, or all of it, at the file's own speed."""
        with self._opened() as file:
            first, last = self._frames(file)
            sound, rate = _read(file, first, min(last - first, _MOST_PLAYED)), file.samplerate
        optional_module("soundfile", "server").write(out := io.BytesIO(), sound, rate, format="WAV")
        return out.getvalue()

    def _frames(self, file: Any) -> tuple[int, int]:
        rate = file.samplerate * self.expansion
        first = round(self.start * rate)
        return first, max(first + 1, file.frames if self.end is None else round(self.end * rate))

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        soundfile = optional_module("soundfile", "server")
        try:
            with soundfile.SoundFile(self.path) as file:
                yield file
        except (RuntimeError, OSError, TypeError) as error:
            reason = getattr(error, "error_string", error)
            raise InputError(f"{self.path}: cannot be read as audio: {reason}") from None


def _read(file: Any, start: int, count: int) -> Any:
    """The mean of the channels. Beyond the file's ends there is silence."""
    sound, before = np.zeros(count, np.float32), max(0, -start)
    if before < count and start + before < file.frames:
        file.seek(start + before)
        held = file.read(count - before, "float32", always_2d=True).mean(axis=1)
        sound[before : before + len(held)] = held
    return sound

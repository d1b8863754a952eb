"""Reads the part of an audio file that a sample is about."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset._io.extras import optional_module
from truthset._viewer.media import MediaRoots, Subject
from truthset._viewer.recordings.finding import find_recording
from truthset_schemas.errors import InputError, TruthsetError
from truthset_schemas.sound.clips import Clip

# Reading a day's audio would otherwise keep the process alive long after Ctrl-C.
STOPPING = threading.Event()


@dataclass(frozen=True)
class AudioSegment:
    """Part of a file. Times are real seconds, and the file is slowed down by `expansion`.

    It is the key of caches, so it has the time when the file was `modified`.
    """

    path: Path
    start: float
    end: float
    expansion: float
    file_rate: int
    file_frames: int
    modified: int

    @classmethod
    def of(cls, subject: Subject, roots: MediaRoots) -> AudioSegment:
        """Find and check a recording's file."""
        path, (start, end) = find_recording(subject.locator or "", roots), subject.times
        declared = subject.value.recording.time_expansion if isinstance(subject.value, Clip) else 1
        expansion = declared if 0 < declared < np.inf else 1.0
        with open_audio(path) as file:
            rate, frames = file.samplerate, file.frames
        end = frames / (rate * expansion) if end is None else end
        return cls(path, start, end, expansion, rate, frames, path.stat().st_mtime_ns)

    @property
    def rate(self) -> float:
        """Frames per real second."""
        return self.file_rate * self.expansion

    @property
    def file_duration(self) -> float:
        """The whole file's length, in real seconds."""
        return self.file_frames / self.rate

    @property
    def frames(self) -> range:
        """Its frames, of which there is at least one. They may lie beyond the file's ends."""
        first = round(self.start * self.rate)
        return range(first, max(first + 1, round(self.end * self.rate)))


@contextlib.contextmanager
def open_audio(path: Path) -> Iterator[Any]:
    """Open a `SoundFile`. An error in opening or in reading it becomes an `InputError`."""
    soundfile = optional_module("soundfile", "server")
    try:
        with soundfile.SoundFile(path) as file:
            yield file
    except (RuntimeError, OSError, TypeError) as error:
        reason = getattr(error, "error_string", error)
        raise InputError(f"{path}: cannot be read as audio: {reason}") from None


def read_frames(file: Any, start: int, count: int) -> NDArray[np.float32]:
    """Return an array of shape (count, channels), with silence beyond the file's ends."""
    if STOPPING.is_set():
        raise TruthsetError("the viewer is stopping")
    signal, padding = np.zeros((count, file.channels), np.float32), max(0, -start)
    if padding < count and start + padding < file.frames:
        file.seek(start + padding)
        file.read(out=signal[padding:])
    signal[~np.isfinite(signal)] = 0
    return signal

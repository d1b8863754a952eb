"""Gives a browser a file that it can play and seek in: the recording's own, or else a copy."""

from __future__ import annotations

import functools
import tempfile
import threading
from pathlib import Path

from truthset._io.extras import optional_module
from truthset._viewer.recordings.segment import AudioSegment, open_audio, read_frames

# Browsers seek in MP3 files only roughly, so those are copied too.
_MEDIA_TYPES = {"WAV": "audio/wav", "WAVEX": "audio/wav", "RF64": "audio/wav", "FLAC": "audio/flac"}
_SUBTYPES = ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT")
_MIN_RATE, _MAX_RATE = 3_000, 768_000  # What Chromium plays.
_MAX_WAV_BYTES = 2**32 - 2**10
_BLOCK, _MAX_QUICK_FRAMES = 2**18, 2**22
_copying = threading.Lock()


def playable_file(segment: AudioSegment) -> tuple[Path, str]:
    """Return a file that holds just the segment, and its media type."""
    if media_type := _own_media_type(segment):
        return segment.path, media_type
    with _copying:
        return Path(_copy(segment).name, "audio.wav"), "audio/wav"


def is_quick_to_load(segment: AudioSegment) -> bool:
    """Whether it needs no copy, or only a short one."""
    return len(_frames_in_file(segment)) <= _MAX_QUICK_FRAMES or bool(_own_media_type(segment))


def _own_media_type(segment: AudioSegment) -> str | None:
    """Return the file's media type, if it can be played as it is."""
    with open_audio(segment.path) as file:
        is_whole = _frames_in_file(segment) == range(file.frames)
        is_playable = file.subtype in _SUBTYPES and file.channels <= 2
        fits = is_whole and is_playable and _rate(segment) == file.samplerate
        return _MEDIA_TYPES.get(file.format) if fits else None


def stretch(segment: AudioSegment) -> float:
    """Return how many seconds of the playable file one real second takes."""
    return segment.rate / _rate(segment)


def delete_copies() -> None:
    """Delete the temporary files."""
    _copy.cache_clear()


def _rate(segment: AudioSegment) -> int:
    """The file's sample rate, made ten times faster or slower if a browser would refuse it."""
    rate = segment.file_rate
    while rate < _MIN_RATE:
        rate *= 10
    return rate if rate <= _MAX_RATE else rate // 10


def _frames_in_file(segment: AudioSegment) -> range:
    return range(max(segment.frames.start, 0), min(segment.frames.stop, segment.file_frames))


@functools.lru_cache(maxsize=4)
def _copy(segment: AudioSegment) -> tempfile.TemporaryDirectory[str]:
    """Write 16-bit audio into a folder, which is deleted when it leaves the cache."""
    folder, frames = tempfile.TemporaryDirectory(prefix="truthset-"), _frames_in_file(segment)
    soundfile = optional_module("soundfile", "server")
    with open_audio(segment.path) as file:
        channels = 2 if file.channels == 2 else 1
        kind = "WAV" if 2 * channels * len(frames) < _MAX_WAV_BYTES else "RF64"
        path = Path(folder.name, "audio.wav")
        with soundfile.SoundFile(path, "w", _rate(segment), channels, format=kind) as copy:
            for start in frames[::_BLOCK]:
                signal = read_frames(file, start, min(_BLOCK, frames.stop - start))
                copy.write(signal if channels == file.channels else signal.mean(axis=1))
    return folder

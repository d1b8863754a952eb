"""The names of audio files."""

from __future__ import annotations

import re

from truthset._io.spelling import to_nfc

_AUDIO_SUFFIX = re.compile(
    r"\.(wav|wave|w4v|w64|rf64|bwf|caf|flac|mp3|ogg|opus|m4a|aac|aif[fc]?|wma|mp4)$", re.IGNORECASE
)


def is_audio(name: str) -> bool:
    """Whether a name has the suffix of an audio file."""
    return bool(_AUDIO_SUFFIX.search(name))


def stem(name: str) -> str:
    """A recording's name without its audio suffix."""
    return _AUDIO_SUFFIX.sub("", to_nfc(name).replace("\\", "/"))


def file_stem(name: str) -> str:
    """A recording's name without its folders or its audio suffix."""
    return stem(name).rpartition("/")[2]


def ends_with(path: str, end: str) -> bool:
    """Whether `end` is the last components of `path`."""
    return f"/{path}".endswith(f"/{end}")

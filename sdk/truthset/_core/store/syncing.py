"""Changes to files and folders that survive a power cut."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path


def write_synced(path: Path, content: bytes) -> None:
    """Write a file."""
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def make_folder(folder: Path) -> None:
    """Make a folder and its parents, where they are absent."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)


def move_folder(folder: Path, destination: Path) -> bool:
    """Returns False, having done nothing, if the destination is taken."""
    sync_folder(folder)
    make_folder(destination.parent)
    try:
        folder.rename(destination)
        return True
    except OSError:
        if not destination.is_dir():
            raise
        return False
    finally:
        sync_folder(destination.parent)


def sync_folder(path: Path) -> None:
    """Keep the names that a folder has now."""
    with contextlib.suppress(PermissionError):  # Windows cannot open a folder, and has no need to.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

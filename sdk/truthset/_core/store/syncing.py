"""File operations that survive a power cut."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path


def write_synced(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def make_folder(folder: Path) -> None:
    """Create a folder and any missing parents, and sync them."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)


def move_folder(folder: Path, destination: Path) -> bool:
    """Rename a folder. Return False, without moving it, if the destination exists."""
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
    """Sync a folder's list of names."""
    with contextlib.suppress(PermissionError):  # Windows cannot open a folder, and has no need to.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

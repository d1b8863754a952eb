"""Temporary folders for writes in progress, and cleanup of those left by crashes.

A writer locks `NAME.lock` before it makes the folder `NAME`, and the system unlocks it if the
writer dies. On some shared file systems a lock holds on one machine only, so each name also
identifies its machine.
"""

from __future__ import annotations

import contextlib
import os
import platform
import re
import shutil
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_NAME = re.compile(r"([0-9a-f]{8})-[0-9a-f]{16}")
_SECONDS_UNTIL_ABANDONED = 24 * 3600  # For folders whose lock proves nothing.


@contextlib.contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """Yield a new folder, and remove it afterwards. Dead writers' folders are removed first."""
    while True:
        folder = parent / f"{_machine()}-{os.urandom(8).hex()}"
        with _lock_of(folder).open("xb") as lock:
            # Another writer may have removed it as a leftover before it was locked.
            if _try_to_lock(lock) is False or not _is_same_file(lock, _lock_of(folder)):
                continue
            try:
                folder.mkdir()
                _remove_leftovers(folder)
                yield folder
                return
            finally:
                shutil.rmtree(folder, ignore_errors=True)
                with contextlib.suppress(OSError):
                    _lock_of(folder).unlink()


def _remove_leftovers(own: Path) -> None:
    for name in {name.removesuffix(".lock") for name in os.listdir(own.parent)} - {own.name}:
        if named := _NAME.fullmatch(name):
            with contextlib.suppress(OSError):  # Already removed, or owned by another user.
                _remove_if_abandoned(own.parent / name, own, is_local=named[1] == _machine())


def _remove_if_abandoned(folder: Path, own: Path, *, is_local: bool) -> None:
    with _lock_of(folder).open("ab") as lock:
        locked = _try_to_lock(lock)
        age = time.time() - os.fstat(lock.fileno()).st_mtime
        if locked is False or not ((locked and is_local) or age > _SECONDS_UNTIL_ABANDONED):
            return
        # Rename it first, so that a writer that is still alive cannot publish half an entry.
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(folder.rename(own / folder.name))
        _lock_of(folder).unlink()


def _is_same_file(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _lock_of(folder: Path) -> Path:
    return folder.with_suffix(".lock")


def _machine() -> str:
    return f"{zlib.crc32(os.fsencode(platform.node())):08x}"


def _try_to_lock(file: BinaryIO) -> bool | None:
    """Return True if locked, False if another holds the lock, and None without lock support."""
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Unlike `lockf`, it excludes threads too.
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True

"""Folders for writes under way, and the removal of those that crashes leave.

A writer locks `NAME.lock` before it makes the folder `NAME`, and the system unlocks it if the
writer dies. Some shared file systems keep locks to one machine, so a name also tells its machine.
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
_SECONDS_UNTIL_ABANDONED = 24 * 3600  # Where a lock cannot tell.


@contextlib.contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """A new folder, which is removed at the end. Those of dead writers are removed first."""
    while True:
        folder = parent / f"{_machine()}-{os.urandom(8).hex()}"
        with _lock_of(folder).open("xb") as lock:
            # Between the opening and the locking, another writer may have taken it for a leftover.
            if _try_to_lock(lock) is False or not _is_at(lock, _lock_of(folder)):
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
            with contextlib.suppress(OSError):  # Another writer was quicker, or another user's.
                _remove_if_abandoned(own.parent / name, own, is_local=named[1] == _machine())


def _remove_if_abandoned(folder: Path, own: Path, *, is_local: bool) -> None:
    with _lock_of(folder).open("ab") as lock:
        locked = _try_to_lock(lock)
        age = time.time() - os.fstat(lock.fileno()).st_mtime
        if locked is False or not ((locked and is_local) or age > _SECONDS_UNTIL_ABANDONED):
            return
        # Were its writer alive after all, it would now fail, and not publish half an entry.
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(folder.rename(own / folder.name))
        _lock_of(folder).unlink()


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _lock_of(folder: Path) -> Path:
    return folder.with_suffix(".lock")


def _machine() -> str:
    return f"{zlib.crc32(os.fsencode(platform.node())):08x}"


def _try_to_lock(file: BinaryIO) -> bool | None:
    """False if another has the lock, and None where there are no locks."""
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Unlike `lockf`, it binds threads too.
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True

"""Keeps `gc` from removing what a writer has found in the store, and is about to refer to.

Each side announces itself in its staging folder before it looks for the other:

- A writer leaves a *claim*, removes any slots for what it claims, and only then looks at the store.
- `gc` makes an empty *slot* for each entry, reads the claims, and only then decides what is unused.
  It removes an entry by renaming it into its slot.

Only one of the writer's `rmdir` and that rename can succeed, so the entry either stays or is gone
before the writer looks. Neither side ever waits, even for one that has died.
"""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from truthset._core.store.folder import STAGING, names_in, staging_area, writing
from truthset._core.store.syncing import sync_folder, when_closed

_CLAIMS, _SLOTS = "claims", "slots"
_TOO_LATE = (errno.ENOENT, errno.ENOTEMPTY, errno.EEXIST)


@contextlib.contextmanager
def claiming(root: Path, folders: Iterable[Path]) -> Iterator[None]:
    """Keep rows, a name's versions or saved inferences from `gc`. They need not exist yet."""
    if (root / STAGING).exists() and not os.access(root / STAGING, os.W_OK):
        yield  # Whoever cannot write a claim cannot write a reference either.
        return
    with staging_area(root) as staging:
        claim(root, staging, folders)
        yield


def claim(root: Path, staging: Path, folders: Iterable[Path]) -> None:
    """Keep some folders from `gc` for as long as a staging folder, of any process, lasts."""
    keys = {_key(root, folder) for folder in folders}
    with writing(root):
        (staging / _CLAIMS).mkdir(exist_ok=True)
        for key in keys:
            (staging / _CLAIMS / key).touch()
        for slot in _announced(root, _SLOTS):
            if _is_among(slot.name, keys):
                _cancel(slot)


class Remover:
    """Removes some of a store's entries, except those that a writer claims in time."""

    def __init__(self, root: Path, staging: Path, folders: Iterable[Path]) -> None:
        self._root, self._slots = root, staging / _SLOTS
        for folder in folders:
            (self._slots / _key(root, folder)).mkdir(parents=True)

    def remove(self, folder: Path) -> bool:
        """Return whether it was removed. Its files are deleted with the staging folder."""
        try:
            when_closed(lambda: folder.rename(self._slots / _key(self._root, folder) / "0"))
        except FileNotFoundError:
            return False
        sync_folder(folder.parent)  # After a power cut, no version may be back without its rows.
        return True


class Claims:
    """The folders that writers claim at this moment."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._keys = {claim.name for claim in _announced(root, _CLAIMS)}

    def __contains__(self, folder: Path) -> bool:
        return _is_among(_key(self._root, folder), self._keys)


def _cancel(slot: Path) -> None:
    try:
        when_closed(slot.rmdir)
    except OSError as error:
        if error.errno not in _TOO_LATE:
            raise


def _announced(root: Path, kind: str) -> list[Path]:
    folders = (root / STAGING / name / kind for name in names_in(root / STAGING))
    return [folder / name for folder in folders for name in names_in(folder)]


def _key(root: Path, folder: Path) -> str:
    return "+".join(folder.relative_to(root).parts)


def _is_among(key: str, keys: set[str]) -> bool:
    """A claim on a name covers each of its versions."""
    return key in keys or key.rpartition("+")[0] in keys

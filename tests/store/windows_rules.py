"""Makes Linux refuse what Windows refuses, for the duration of a `with` block.

- An open file cannot be deleted, renamed or replaced, and nor can a folder that holds one. Open
  files are found in /proc, so those of Arrow, DuckDB and SQLite count too.
- `rename` overwrites nothing, and `replace` no folder.
- A folder cannot be opened, and a file can be synced only if it is open for writing.
- Some names are forbidden, and text files are in Windows-1252 by default.
- There is no `fcntl`, and `os.kill` kills whatever the signal. `msvcrt` locks bytes.
"""

import builtins
import contextlib
import errno
import fcntl
import io
import os
import pathlib
import re
import shutil
import sys
import types
from functools import partial

import pytest
from os_calls import wrap_os_call

_FORBIDDEN = re.compile(r'(?i).*[<>:"\\|?*\x00-\x1f].*|.*[. ]|(con|prn|aux|nul|(com|lpt)\d)(\..*)?')


@contextlib.contextmanager
def windows_rules(folder):
    """Enforce the rules within a folder. Yields the refusals, since the caller may hide them."""
    rules = _Rules(os.path.realpath(folder))
    with pytest.MonkeyPatch.context() as patch:
        for name in ("unlink", "remove", "rename", "replace", "mkdir", "open", "fsync", "kill"):
            wrap_os_call(name, partial(_checked, getattr(rules, name)), patch.setattr)
        patch.setattr(builtins, "open", rules.open_file)
        patch.setattr(io, "open", rules.open_file)
        if accessor := getattr(pathlib, "_normal_accessor", None):  # Python 3.10 opens through it.
            patch.setattr(accessor, "open", io.open)
        patch.setattr(shutil, "_use_fd_functions", False)  # `rmtree` goes by paths, as on Windows.
        patch.setattr(shutil, "_rmtree_impl", shutil._rmtree_unsafe, raising=False)
        patch.setitem(sys.modules, "fcntl", None)
        patch.setitem(sys.modules, "msvcrt", _MSVCRT)
        patch.setattr("truthset._core.store.locks.sys", types.SimpleNamespace(platform="win32"))
        yield rules.refusals


def _checked(check, function):
    def call(*arguments, **options):
        check(*arguments)
        return function(*arguments, **options)

    return call


class _Rules:
    def __init__(self, folder):
        self._folder, self._open, self.refusals = folder, io.open, []

    def unlink(self, path):
        self._require_closed(path)

    remove = unlink

    def rename(self, source, destination):
        if self._inside(destination) and os.path.exists(destination):
            raise _error(errno.EEXIST, 183, destination)
        self.replace(source, destination)

    def replace(self, source, destination):
        self.mkdir(destination)
        if self._inside(destination) and os.path.isdir(destination):
            self._refuse(errno.EACCES, 5, destination)
        self._require_closed(source)
        self._require_closed(destination)

    def mkdir(self, path, *_):
        if (real := self._inside(path)) and _FORBIDDEN.fullmatch(os.path.basename(real)):
            self._refuse(errno.EINVAL, 123, path)

    def open(self, path, *_):
        self.mkdir(path)
        if self._inside(path) and os.path.isdir(path):
            raise _error(errno.EACCES, None, path)

    def open_file(self, file, mode="r", buffering=-1, encoding=None, *rest, **options):
        if not isinstance(file, int) and self._inside(file):
            self.open(file)
            encoding = "cp1252" if "b" not in mode and encoding in (None, "locale") else encoding
        return self._open(file, mode, buffering, encoding, *rest, **options)

    def fsync(self, descriptor):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            self._refuse(errno.EBADF, None, descriptor)

    def kill(self, process, signal):
        pytest.fail(f"on Windows, signal {signal} would end the process {process}")

    def _inside(self, path):
        real = os.path.realpath(os.fsdecode(path))
        return real if (real + os.sep).startswith(self._folder + os.sep) else None

    def _require_closed(self, path):
        if real := self._inside(path):
            for descriptor in os.listdir("/proc/self/fd"):
                try:
                    opened = os.readlink(f"/proc/self/fd/{descriptor}")
                except FileNotFoundError:  # That of the listing itself.
                    continue
                if opened == real or opened.startswith(real + os.sep):
                    self._refuse(errno.EACCES, 32 if opened == real else 5, path)

    def _refuse(self, *details):
        self.refusals.append(_error(*details))
        raise self.refusals[-1]


def _error(number, winerror, path):
    error = OSError(number, os.strerror(number), str(path))
    error.winerror = winerror
    return error


def _locking(descriptor, mode, size):
    """As on Windows, a lock belongs to a handle, and so excludes the rest of its own process."""
    is_data = os.lseek(descriptor, 0, os.SEEK_CUR) <= os.fstat(descriptor).st_size
    assert not is_data, "others could not read the locked bytes"
    try:
        fcntl.flock(descriptor, [fcntl.LOCK_UN, fcntl.LOCK_EX, fcntl.LOCK_EX | fcntl.LOCK_NB][mode])
    except BlockingIOError:
        raise PermissionError(errno.EACCES, "Permission denied") from None


_MSVCRT = types.SimpleNamespace(locking=_locking, LK_UNLCK=0, LK_LOCK=1, LK_NBLCK=2)

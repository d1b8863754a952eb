"""Reads a member of a ZIP archive, within a size limit."""

from __future__ import annotations

import zipfile

from truthset_schemas.errors import InputError

_LZMA_STEP = 4096  # zipfile unpacks all the LZMA that it reads, so it is given little at a time.


def read_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, limit: int) -> bytes:
    """Return a member's bytes. Errors do not name the archive, so callers should add that."""
    if entry.file_size > limit:
        raise InputError(f"it unpacks to more than {limit / 2**30:.0f} GiB, which is the limit")
    if entry.compress_type == zipfile.ZIP_BZIP2:  # A few bytes of it can unpack to gigabytes.
        raise InputError("it is packed with bzip2: pack it in the usual way, with Deflate")
    step = _LZMA_STEP if entry.compress_type == zipfile.ZIP_LZMA else entry.file_size + 1
    try:
        with archive.open(entry) as file:
            return b"".join(iter(lambda: file.read(step), b""))
    except Exception as error:  # Each method has errors of its own.
        raise InputError(f"it cannot be unpacked: {error}") from None

"""Opens text files as people save them: compressed or not, and in any common encoding."""

from __future__ import annotations

import codecs
import contextlib
import gzip
import io
import os
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from truthset._io.limits import MOST_BYTES, MOST_GROWTH
from truthset._io.spelling import composed
from truthset_native import Bytes, in_threads
from truthset_schemas.errors import InputError, shown

StrPath = str | os.PathLike[str]

PADDING = 16  # Zero bytes after the text, so that a kernel can look ahead without a bounds check.

_CHUNK = 2**22
_TRUSTED_BYTES = 2**28  # Past this, a gzip file is measured before more of it is kept.
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


def checked_path(path: object) -> Path:
    """Refuse what is not a path."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{shown(path)} is not a file's path")
    return Path(path)


def read_text(path: Path) -> tuple[Bytes, list[str]]:
    """Return a file's text as UTF-8 followed by `PADDING`, and any warnings."""
    try:
        data = _read_bytes(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None
    return as_text(path, data)


def as_text(path: Path, data: Bytes) -> tuple[Bytes, list[str]]:
    """The same for a file's bytes, which are `padded`."""
    if data[:2].tobytes() == b"\x1f\x8b":
        data = _unzipped(path, data[:-PADDING].tobytes())
    head = data[:-PADDING][:4].tobytes()
    if head.startswith(b"PK\x03\x04"):
        if path.suffix.lower() in (".xlsx", ".xlsm", ".ods"):
            raise InputError(f"{path}: this is a workbook: save the sheet as CSV")
        raise InputError(f"{path}: this is a ZIP archive: unpack it, and name the file inside")
    if head == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{path}: this is a workbook or an Office document: save it as CSV")
    if encoding := _wide_encoding(head):
        try:
            return padded(data[:-PADDING].tobytes().decode(encoding).encode()), []
        except UnicodeError:
            raise InputError(f"{path}: this is not a text file, or it is cut short") from None
    if head.startswith(codecs.BOM_UTF8):
        data = data[len(codecs.BOM_UTF8) :]
    if data.max() < 128:
        return data, []
    try:
        codecs.decode(data.data, "utf-8")
    except UnicodeDecodeError as error:
        text = data[:-PADDING].tobytes().decode("cp1252", errors="replace")
        warning = f"{path}: byte {error.start:,} is not UTF-8, so the file was read as Windows-1252"
        return padded(text.encode()), [warning]
    return data, []


def read_string(path: Path) -> tuple[str, list[str]]:
    """Like `read_text`, as a Python string with one kind of line end and of accent."""
    data, warnings = read_text(path)
    text = codecs.decode(data[:-PADDING].data, "utf-8")
    if "\0" in text:
        raise InputError(f"{path}: this is not a text file")
    if "\r" in text:  # Python's csv module ends lines in \r\r\n on Windows, unless it is told.
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Joining files leaves their byte-order marks inside, and `copy` on Windows adds a Ctrl-Z.
    return composed(text.replace("\ufeff", "").replace("\x1a", "")), warnings


def kind_of_file(path: Path) -> str:
    """`npy`, `parquet`, `json` or `text`, by its first bytes. A pipe goes by its name, unread."""
    head = b""
    if path.is_file():
        with contextlib.suppress(OSError, EOFError, zlib.error), path.open("rb") as file:
            head = file.read(256)
            if head.startswith(b"\x1f\x8b"):
                file.seek(0)
                head = gzip.GzipFile(fileobj=file).read(256)
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    if head.startswith(b"\x93NUMPY") or ending in (".npy", ".npz"):
        return "npy"
    if head.startswith(b"PAR1") or ending == ".parquet":
        return "parquet"
    first = head.translate(None, b"\0\xef\xbb\xbf\xfe\xff \t\r\n")[:2]
    is_json = first in (b'{"', b"[{") or (
        ending in (".json", ".jsonl", ".ndjson") and first[:1] in b"[{/`"
    )
    return "json" if is_json else "text"


def _read_bytes(path: Path) -> Bytes:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        _check_size(path, size)
        data = np.zeros(size + PADDING, np.uint8)
        length = _fill(file, data[:size])
        rest = file.read(1)  # A pipe has no size.
        if not rest:
            return data[: length + PADDING]
        chunks = [data[:length].tobytes(), rest]
        while chunk := file.read(_CHUNK):
            chunks.append(chunk)
            _check_size(path, sum(map(len, chunks)))
        return padded(b"".join(chunks))


def _fill(file: io.BufferedReader, data: Bytes) -> int:
    """Read on all cores, since touching fresh memory is most of the work."""

    def is_read(start: int) -> bool:
        piece = data[start : start + _CHUNK]
        return os.preadv(file.fileno(), [piece.data], start) == len(piece)

    is_large = len(data) > _CHUNK and hasattr(os, "preadv")
    if is_large and all(in_threads(is_read, range(0, len(data), _CHUNK))):
        return file.seek(len(data))
    return file.readinto(data.data)


def _unzipped(path: Path, packed: bytes) -> Bytes:
    source = io.BytesIO(packed)
    try:
        with gzip.GzipFile(fileobj=source) as file:
            text = bytearray()
            while len(text) < _TRUSTED_BYTES and (chunk := file.read(_CHUNK)):
                text += chunk
            if file.peek(1):
                if len(text) > MOST_GROWTH * source.tell():
                    raise InputError(
                        f"{path}: it unpacks to more than {MOST_GROWTH} times its size, which is "
                        "the limit for a large file. If that is meant, unpack it first"
                    )
                while file.read(2**20):
                    _check_size(path, file.tell())
                file.seek(len(text))
            while chunk := file.read(_CHUNK):
                text += chunk
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: this gzip file is damaged or cut short: {error}") from None
    text += bytes(PADDING)
    return np.frombuffer(text, np.uint8)


def _check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{path}: it holds more than 2 GiB of text, which is the limit: split it")


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows in the zero bytes of the first characters.
    zeros = "".join("x" if byte else "0" for byte in head)
    return {"x0x0": "utf-16-le", "0x0x": "utf-16-be"}.get(zeros)


def padded(data: bytes) -> Bytes:
    """The bytes, and `PADDING` after them."""
    return np.frombuffer(data + bytes(PADDING), np.uint8)


def stem_of(path: Path) -> str:
    """A file's name without its endings, such as `.json.gz`."""
    stem = Path(path.name.removesuffix(".gz")).stem
    return stem.encode(errors="replace").decode() if stem.strip() else "unnamed"


@contextlib.contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """A place to write a file, which then appears at `path` whole, or not at all."""
    try:
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=path.absolute().parent) as folder:
            yield Path(folder, "partial")
            Path(folder, "partial").replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}") from None

"""Reads text files, compressed or not and in any common encoding, and writes files atomically."""

from __future__ import annotations

import codecs
import contextlib
import gzip
import io
import json
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from truthset._io.limits import MAX_BYTES, MAX_COMPRESSION_RATIO
from truthset._io.paths import local_path
from truthset._io.spelling import to_nfc
from truthset._io.table_paths import WORKBOOK_SUFFIXES, parse_table_path
from truthset_native import Bytes, in_threads
from truthset_schemas.errors import InputError, shown

StrPath = str | os.PathLike[str]

PADDING = 16  # Zero bytes after the text, so that a kernel can look ahead without a bounds check.

_CHUNK = 2**22
_GZIP, _ZIP, _OFFICE = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBER = re.compile(rb"\[Content_Types]|_rels/|docProps/|xl/|mimetypeapplication/vnd")
_TRUSTED_BYTES = 2**28  # Past this, a gzip file's size is checked before more of it is kept.


def as_path(path: object) -> Path:
    """Convert a string or a path-like object to a `Path`, or raise `InputError`."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{shown(path)} is not a file's path")
    return Path(path)


def read_utf8(path: Path) -> tuple[Bytes, list[str]]:
    """Return a file's text as UTF-8 followed by `PADDING`, and any warnings."""
    return to_utf8(path, _read_padded(path))


def read_bytes(path: Path) -> bytes:
    """Return a binary file's contents, decompressed if they are in gzip."""
    return _decompressed(path, _read_padded(path))[:-PADDING].tobytes()


def _read_padded(path: Path) -> Bytes:
    with _read_errors(path):
        return _read_bytes(path)


@contextlib.contextmanager
def _read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: this gzip file is damaged or cut short: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None


@contextlib.contextmanager
def open_stream(path: Path) -> Iterator[Callable[[Bytes], int]]:
    """Yield a function that fills an array with a file's next bytes, unzipped, and counts them."""
    with _read_errors(path), path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file

        def read_into(data: Bytes) -> int:
            if stream.tell() > _TRUSTED_BYTES:
                _check_ratio(path, stream.tell(), file.tell())
            return stream.readinto(data.data)

        yield read_into


def _decompressed(path: Path, data: Bytes) -> Bytes:
    return _gunzip(path, data[:-PADDING].tobytes()) if data[:2].tobytes() == _GZIP else data


def to_utf8(path: Path, data: Bytes) -> tuple[Bytes, list[str]]:
    """Decompress and convert padded bytes to padded UTF-8, and return any warnings too."""
    data = _decompressed(path, data)
    head = data[:-PADDING][:4].tobytes()
    if head == _OFFICE or (head == _ZIP and path.suffix.lower() in WORKBOOK_SUFFIXES):
        raise InputError(f"{path}: this is a workbook or an Office document: save it as text")
    if head == _ZIP:
        raise InputError(f"{path}: this is a ZIP archive: unpack it, and name the file inside")
    # UTF-8 needs no conversion. Skipping it saves two copies of the file and a 60 ms import.
    if b"\0" not in head and _is_utf8(data):
        return data[len(codecs.BOM_UTF8) :] if head.startswith(codecs.BOM_UTF8) else data, []
    text, warnings = _decode(path, data[:-PADDING].tobytes())
    return padded(text.encode(errors="replace")), warnings


def _is_utf8(data: Bytes) -> bool:
    with contextlib.suppress(UnicodeDecodeError):
        return bool(data.max() < 128 or codecs.decode(data.data, "utf-8"))
    return False


def _decode(path: Path, data: bytes) -> tuple[str, list[str]]:
    """Decode with the first encoding that fits: Unicode, an XML declaration's, or Windows-1252."""
    from bs4.dammit import EncodingDetector, UnicodeDammit

    if data in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE):
        return "", []  # The library would log a warning about an empty result.
    encodings: list[str] = [json.detect_encoding(data)]  # The library misses unmarked UTF-16.
    declared = EncodingDetector.find_declared_encoding(data)
    if declared and not declared.startswith("utf"):  # XML writers often declare these wrongly.
        encodings.append(declared)
    # Latin-1 accepts any bytes, so the library never goes on to a statistical guess.
    result = UnicodeDammit(data, user_encodings=[*encodings, "windows-1252", "latin-1"])
    text, encoding = result.unicode_markup or "", str(result.original_encoding)
    if "\0" in text:
        raise InputError(f"{path}: this is not a text file, or it is cut short")
    if encoding.startswith("utf") or encoding == declared:
        return text, []
    return text, [f"{path}: it is not UTF-8, so it was read as {encoding.title()}"]


def read_string(path: Path) -> tuple[str, list[str]]:
    """Return a file's text with `\\n` line ends and NFC accents, and any warnings."""
    data, warnings = read_utf8(path)
    text = codecs.decode(data[:-PADDING].data, "utf-8")
    if "\0" in text:
        raise InputError(f"{path}: this is not a text file")
    if "\r" in text:  # Python's csv module ends lines in \r\r\n on Windows, unless it is told.
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Joining files leaves their byte-order marks inside, and `copy` on Windows adds a Ctrl-Z.
    return to_nfc(text.replace("\ufeff", "").replace("\x1a", "")), warnings


def detect_format(path: Path) -> str:
    """Detect `npy`, `parquet`, `workbook`, `json` or `text` by content, or by a pipe's name."""
    path, head = parse_table_path(path).file, b""
    if path.is_file():
        with contextlib.suppress(OSError, EOFError, zlib.error), path.open("rb") as file:
            head = file.read(256)
            if head.startswith(_GZIP):
                file.seek(0)
                head = gzip.GzipFile(fileobj=file).read(256)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if head.startswith(b"\x93NUMPY") or suffix in (".npy", ".npz"):
        return "npy"
    if head.startswith(b"PAR1") or suffix == ".parquet":
        return "parquet"
    # Some programs give text the suffix .xls, and some users give a workbook the suffix .csv.
    is_named = suffix in WORKBOOK_SUFFIXES and (head.startswith(_ZIP) or not path.is_file())
    if is_named or head.startswith(_OFFICE) or (head[:4] == _ZIP and _WORKBOOK_MEMBER.search(head)):
        return "workbook"
    first = head.translate(None, b"\0\xef\xbb\xbf\xfe\xff \t\r\n")[:2]
    is_json = first in (b'{"', b"[{") or (
        suffix in (".json", ".jsonl", ".ndjson") and first[:1] in b"[{/`"
    )
    return "json" if is_json else "text"


def _read_bytes(path: Path) -> Bytes:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        _check_size(path, size)
        data = np.zeros(size + PADDING, np.uint8)
        length = _read_into(file, data[:size])
        rest = file.read(1)  # A pipe has no size.
        if not rest:
            return data[: length + PADDING]
        chunks = [data[:length].tobytes(), rest]
        while chunk := file.read(_CHUNK):
            chunks.append(chunk)
            _check_size(path, sum(map(len, chunks)))
        return padded(b"".join(chunks))


def _read_into(file: io.BufferedReader, data: Bytes) -> int:
    """Fill `data` and return the length read. Page faults dominate, so large reads use threads."""

    def read_chunk(start: int) -> bool:
        piece = data[start : start + _CHUNK]
        return os.preadv(file.fileno(), [piece.data], start) == len(piece)

    is_large = len(data) > _CHUNK and hasattr(os, "preadv")
    if is_large and all(in_threads(read_chunk, range(0, len(data), _CHUNK))):
        return file.seek(len(data))
    return file.readinto(data.data)


def _gunzip(path: Path, compressed: bytes) -> Bytes:
    source = io.BytesIO(compressed)
    with _read_errors(path), gzip.GzipFile(fileobj=source) as file:
        text = bytearray()
        while len(text) < _TRUSTED_BYTES and (chunk := file.read(_CHUNK)):
            text += chunk
        if file.peek(1):
            _check_ratio(path, len(text), source.tell())
            while file.read(2**20):
                _check_size(path, file.tell())
            file.seek(len(text))
        while chunk := file.read(_CHUNK):
            text += chunk
    text += bytes(PADDING)
    return np.frombuffer(text, np.uint8)


def _check_ratio(path: Path, unpacked: int, packed: int) -> None:
    if unpacked > MAX_COMPRESSION_RATIO * packed:
        raise InputError(
            f"{path}: it unpacks to more than {MAX_COMPRESSION_RATIO} times its size, "
            "which is the limit for a large file. If that is meant, unpack it first"
        )


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path}: it holds more than 2 GiB of text, which is the limit: split it")


def padded(data: bytes) -> Bytes:
    """Return the bytes as an array, followed by `PADDING` zeros."""
    return np.frombuffer(data + bytes(PADDING), np.uint8)


def stem_of(path: Path) -> str:
    """A file's name without its suffixes, such as `.json.gz`, and then any sheet that it names."""
    place = parse_table_path(path)
    stem = Path(place.file.name.removesuffix(".gz")).stem + (f"-{place.sheet}" * bool(place.sheet))
    return stem.encode(errors="replace").decode() if stem.strip() else "unnamed"


def write_text(path: Path, text: str) -> None:
    """Write text as UTF-8, atomically."""
    with atomic_write(path) as partial:
        partial.write_bytes(text.encode())


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which then replaces `path` atomically."""
    path = local_path(path)
    try:
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=path.absolute().parent) as folder:
            yield Path(folder, "partial")
            Path(folder, "partial").replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}") from None

"""Parses a long run of JSON records a chunk at a time, in buffers that are reused.

The records are JSON Lines, a list, or the list under one key of an object. A list is cut where
`}, {` suggests its next record, and each chunk is parsed between brackets of its own. If it begins
at a record and parses, it also ends at one. If the parser runs off its end, the cut was inside a
record, and the chunk is parsed again with the next.
"""

from __future__ import annotations

import codecs
import contextlib
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from truthset._io.files import PADDING, open_stream, padded, to_utf8
from truthset._io.json.documents import position_after, syntax_error
from truthset._io.json.kernels import ARRAY
from truthset._io.json.tape import MalformedError, Tape, parse
from truthset._io.json.values import Members, Values, roots_of
from truthset._io.limits import MAX_BYTES, require_within
from truthset_native import Bytes
from truthset_schemas.errors import InputError

CHUNK_BYTES = 2**21

_MAX_HEAD_BYTES = 2**28
_MAX_RECORD, _IN_ONE_RECORD = MAX_BYTES // 2, "bytes in one record"
_LIST = re.compile(rb"\s*\[\s*(?=\{)")
_FIRST_KEY = re.compile(rb'\{\s*("[^"\\]{0,100}")')
# The group is what lies between two records. A string cannot hold a line end, so this one is sure.
_NEXT_LINE = re.compile(rb"[\]}](\s*\n)[\[{]")
_NEXT_RECORD = rb"\}(\s*,\s*)\{"


class Buffers:
    """Room for one chunk's text and tape. Pages that are never used take no memory."""

    def __init__(self, size: int) -> None:
        self.text = np.empty(size, np.uint8)
        nodes = size if size <= 4 * CHUNK_BYTES else 0
        self.tape = np.zeros(nodes, np.int32), np.zeros(nodes, np.int64)


@dataclass(frozen=True)
class _Progress:
    """What a chunk passes to the next: the records so far, and text that is not yet parsed."""

    count: int = 0
    unparsed: bytes = b""
    is_past_list: bool = False


@dataclass(frozen=True)
class Chunk:
    """`length` bytes that end at `stop` in the file, then the separator, if any more follow."""

    buffers: Buffers
    length: int
    stop: int
    separator: bytes | None
    before: Future[_Progress]
    after: Future[_Progress]

    def text(self) -> bytes:
        return self.buffers.text[1 : 1 + self.length].tobytes() + (self.separator or b"")

    def own_position(self, parsed: Bytes, position: int) -> int:
        """Convert a position in the parsed text, which may have been converted to UTF-8."""
        if np.may_share_memory(parsed, self.buffers.text):
            return position - 1
        return len(parsed[1:position].tobytes().decode())  # The others have a byte a character.


class ChunkedJson:
    """One pass over a file.

    Attributes
    ----------
    objects
        The members of the object around the list, if there is one: those before the list, and
        then, once its last chunk is parsed, those after it.
    """

    def __init__(self, path: Path, key: str, spare: list[Buffers]) -> None:
        self.path, self._key, self._spare = path, key, spare
        self.objects: list[Members] = []
        self.warnings: list[str] = []
        self._is_list, self._tail = True, list[bytes]()

    def chunks(self) -> Iterator[Chunk]:
        """Cut the file. Yields nothing if it is small, not UTF-8, or of another form."""
        with open_stream(self.path) as read_into:
            if not (start := self._start(read_into)):
                return
            rest, stop = start
            cuts = self._cut_patterns(rest)
            progress: Future[_Progress] = Future()
            progress.set_result(_Progress())
            size = CHUNK_BYTES
            while True:
                wanted = max(size, len(rest) + CHUNK_BYTES // 8)
                buffers = self._buffers(wanted + 2 + PADDING)
                text = buffers.text[1 : 1 + wanted]
                text[: len(rest)] = np.frombuffer(rest, np.uint8)
                count = read_into(text[len(rest) :])
                length, stop, after = len(rest) + count, stop + count, Future[_Progress]()
                if length < wanted:
                    yield Chunk(buffers, length, stop, None, progress, after)
                    return
                if not (cut := _find_cut(text, cuts)):
                    require_within(self.path, length, _MAX_RECORD, _IN_ONE_RECORD)
                    rest, size = text.tobytes(), 2 * wanted
                    continue
                rest, length = text[cut.end(1) :].tobytes(), cut.start(1)
                separator = text[length : cut.end(1)].tobytes()
                yield Chunk(buffers, length, stop - wanted + length, separator, progress, after)
                # Small chunks share a short file among the cores, and larger ones take fewer calls.
                progress, size = after, CHUNK_BYTES * (1 if stop < 16 * CHUNK_BYTES else 2)

    def _start(self, read_into: Callable[[Bytes], int]) -> tuple[bytes | bytearray, int] | None:
        """Read up to the first record. Return what was read of the records, and its end."""
        block = np.empty(CHUNK_BYTES, np.uint8)
        if read_into(block) < len(block):
            return None
        mark = len(codecs.BOM_UTF8) if block[:3].tobytes() == codecs.BOM_UTF8 else 0
        head = bytearray(block[mark:].data)
        first = bytes(head[: CHUNK_BYTES // 8].lstrip()[:1])
        if b"\0" in head[:4] or first not in (b"[", b"{"):
            return None
        if b"\n" in head and _NEXT_LINE.search(head):
            self._is_list = False
            return head, len(block)
        if first == b"[":
            return (head[at.end() :], len(block)) if (at := _LIST.match(head)) else None
        opening, searched = re.compile(rb'"%b"\s*:\s*\[\s*(?=\{)' % self._key.encode()), 0
        while not (at := opening.search(head, searched)):
            searched = max(len(head) - 2**10, 0)
            if len(head) > _MAX_HEAD_BYTES or not (count := read_into(block)):
                return None
            head += block[:count].data
        try:
            roots = roots_of(self._parse(padded(bytes(head[: at.end()]) + b"]}")))
        except MalformedError:  # That key is an inner object's.
            return None
        self._add_object(roots)
        return (head[at.end() :], mark + len(head)) if len(roots) == 1 else None

    def _cut_patterns(self, records: bytes | bytearray) -> list[re.Pattern[bytes]]:
        """Objects inside a record seldom begin with the record's own first key."""
        if not self._is_list:
            return [_NEXT_LINE]
        key = _FIRST_KEY.match(records)
        likely = [_NEXT_RECORD + rb"\s*" + re.escape(bytes(key[1]))] if key else []
        return list(map(re.compile, [*likely, _NEXT_RECORD]))

    def _buffers(self, size: int) -> Buffers:
        buffers = self._spare.pop() if self._spare else None
        return buffers if buffers and size <= len(buffers.text) else Buffers(size + CHUNK_BYTES)

    @contextlib.contextmanager
    def records(self, chunk: Chunk) -> Iterator[Values | None]:
        """Parse a chunk, in any thread. Its values, if it has any, are valid inside the block."""
        try:
            outcome = self._parse_chunk(chunk)
            progress = chunk.before.result()
            if progress.unparsed:
                require_within(self.path, len(progress.unparsed), _MAX_RECORD, _IN_ONE_RECORD)
                chunk = _joined(progress.unparsed, chunk)
                outcome = self._parse_chunk(chunk)
            records, progress = self._advance(chunk, outcome, progress)
            if chunk.separator is None and self.objects:
                self._parse_tail(chunk.stop)
        except BaseException as error:
            chunk.after.set_exception(error)
            raise
        chunk.after.set_result(progress)
        yield records
        self._spare.append(chunk.buffers)

    def _parse(self, text: Bytes, buffers: Buffers | None = None) -> Tape:
        room, in_object = buffers.tape if buffers else None, bool(buffers and self.objects)
        return parse(self.path, to_utf8(self.path, text), room, may_go_on=in_object)

    def _parse_chunk(self, chunk: Chunk) -> Tape | MalformedError:
        closer = b"]" * (self._is_list and chunk.separator is not None)
        text = chunk.buffers.text[: 1 + chunk.length + len(closer) + PADDING]
        text[0] = ord("[" if self._is_list else " ")
        text[1 + chunk.length :] = padded(closer)
        try:
            return self._parse(text, chunk.buffers)
        except MalformedError as error:
            return error

    def _advance(
        self, chunk: Chunk, outcome: Tape | MalformedError, progress: _Progress
    ) -> tuple[Values | None, _Progress]:
        """Return the records of a chunk whose start is now known to be right."""
        first = progress.count
        if progress.is_past_list:
            self._tail.append(chunk.text())
            return None, progress
        if isinstance(outcome, MalformedError):
            position = chunk.own_position(outcome.text, outcome.position)
            if self._is_list and chunk.separator is not None and position >= chunk.length:
                return None, _Progress(first, chunk.text())
            raise self._error(chunk.stop - chunk.length + position, outcome.cause)
        self._warn(outcome)
        roots = roots_of(outcome)
        if not self._is_list:
            lines = replace(roots, place=lambda row: f"[{first + row}]")
            return records_in(lines), _Progress(first + len(lines))
        owner = self._key if self.objects else ""
        roots.require((roots.kinds == ARRAY) & (len(roots) == 1 or not owner), "one list")
        records = replace(roots.elements()[0], place=lambda row: f"{owner}[{first + row}]")
        if is_past_list := outcome.end < len(outcome.text) - PADDING:
            self._tail.append(chunk.text()[chunk.own_position(outcome.text, outcome.end) :])
        return records, _Progress(first + len(records), is_past_list=is_past_list)

    def _parse_tail(self, stop: int) -> None:
        opening, tail = b'{"":0 ', b"".join(self._tail)
        try:
            roots = roots_of(self._parse(padded(opening + tail)))
        except MalformedError as error:
            raise self._error(
                stop - len(tail) + error.position - len(opening), error.cause
            ) from None
        self._add_object(roots)
        if len(roots) > 1 or self._key in self.objects[-1]:
            raise InputError(f"{self.path}: it should be one object, with `{self._key}` once")

    def _add_object(self, roots: Values) -> None:
        self.objects.append(roots.members())
        self._warn(roots.tape)

    def _warn(self, tape: Tape) -> None:
        self.warnings += [warning for warning in tape.warnings if warning not in self.warnings]

    def _error(self, offset: int, cause: str) -> InputError:
        """The error at an offset in the file, which is read again to count its lines."""
        decode = codecs.getincrementaldecoder("utf-8-sig")("replace").decode
        block, start, before = np.empty(CHUNK_BYTES, np.uint8), (0, 0), ""
        with open_stream(self.path) as read_into:
            while count := read_into(block[:offset]):
                start, before = position_after(before[:-99], start), before[-99:]
                before, offset = before + decode(block[:count].tobytes()), offset - count
            after = block[: read_into(block)].tobytes().decode(errors="replace")
        return syntax_error(self.path, before, after, cause, start)


def records_in(roots: Values) -> Values:
    """The records of a list, of JSON Lines, or of lines that are each a list."""
    return roots.elements()[0] if (roots.kinds == ARRAY).all() else roots


def _find_cut(text: Bytes, patterns: list[re.Pattern[bytes]]) -> re.Match[bytes] | None:
    """Find a cut, near the end if there is one."""
    starts = len(text) - len(text) // 32, len(text) // 2, 0
    found = (pattern.search(text.data, start) for start in starts for pattern in patterns)
    return next(filter(None, found), None)


def _joined(earlier: bytes, chunk: Chunk) -> Chunk:
    """The same chunk, with earlier text before its own."""
    length = len(earlier) + chunk.length
    buffers = Buffers(length + 2 + PADDING)
    buffers.text[1 : 1 + length] = np.frombuffer(earlier + chunk.text(), np.uint8, length)
    return replace(chunk, buffers=buffers, length=length)

"""Keeps sessions in SQLite. A transaction that has ended survives a crash."""

from __future__ import annotations

import contextlib
import json
import secrets
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from truthset._core.store.syncing import make_folder
from truthset._tasks.novelty.answers import Answers
from truthset.harness._records import Progress, Session
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.errors import StoreError

FORMAT_VERSION = 1
_LOCK_TIMEOUT = 60  # Seconds to wait for another process.
_TABLES = (
    "secret (key BLOB NOT NULL)",
    "sessions (id TEXT PRIMARY KEY, state TEXT NOT NULL, created_at DEFAULT CURRENT_TIMESTAMP)",
    # `place` names the test among all that are served. `state` is NULL until it is begun.
    "tests (session TEXT, test TEXT, place TEXT, state TEXT, scores TEXT,"
    " PRIMARY KEY (session, test))",
    # `hits` counts the correct top-1 predictions up to and including this round.
    "posts (session TEXT, test TEXT, round INTEGER, kind TEXT, hits INTEGER, answers BLOB,"
    " PRIMARY KEY (session, test, round, kind))",
    "grants (session TEXT, test TEXT, round INTEGER, kind TEXT, row INTEGER,"
    " PRIMARY KEY (session, test, round, kind, row))",
)
_ONE_ROUND = "session = ? AND test = ? AND round = ? AND kind = ?"

Key = tuple[str, str]  # A session's id and a test's.


class SessionDatabase:
    """The database at `path`, or one in memory. Every other method needs a `transaction`."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._lock, self._synced = path, threading.Lock(), False
        with self._as_store_error():
            if path is not None:
                make_folder(path.parent)
                path.touch(0o600)  # Session ids are credentials.
            self._db = sqlite3.connect(
                path or ":memory:",
                timeout=_LOCK_TIMEOUT,
                isolation_level=None,
                check_same_thread=False,
            )
            weakref.finalize(self, self._db.close)
            self._check_format()
            self._use_write_ahead_log()
        with self.transaction():
            if not self._check_format():
                for table in _TABLES:
                    self._db.execute(f"CREATE TABLE {table}")
                self._db.execute("CREATE INDEX places ON tests (place)")
                self._db.execute("INSERT INTO secret VALUES (?)", [secrets.token_bytes(32)])
                self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            self.secret: bytes = self._fetch_value("SELECT key FROM secret")

    def _check_format(self) -> int:
        version: int = self._fetch_value("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{self._path} holds sessions of format {version}, and this truthset reads up to "
                f"format {FORMAT_VERSION}: upgrade truthset"
            )
        return version

    def _use_write_ahead_log(self) -> None:
        # SQLite does not wait here for another process that is doing the same.
        for _ in range(100):
            with contextlib.suppress(sqlite3.OperationalError):
                self._db.execute("PRAGMA journal_mode = WAL")
                break
            time.sleep(0.05)

    @contextlib.contextmanager
    def _as_store_error(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"the sessions in {self._path} cannot be used: {error}") from error

    @contextlib.contextmanager
    def transaction(self, *, synced: bool = True) -> Iterator[None]:
        """Commit on success, and roll back on any error.

        Without `synced`, it survives a crash, but not a power cut before the next synced one.
        """
        with self._lock, self._as_store_error():
            if synced != self._synced:
                self._db.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
                self._synced = synced
            self._db.execute("BEGIN IMMEDIATE")
            try:
                yield
                self._db.commit()
            finally:
                self._db.rollback()

    def _fetch_value(self, query: str, *values: object) -> Any:
        rows = self._db.execute(query, values).fetchall()
        return rows[0][0] if rows else None

    def add_session(self, session: Session, tests: Sequence[str]) -> None:
        state = json.dumps(vars(session))
        self._db.execute("INSERT INTO sessions (id, state) VALUES (?, ?)", (session.id, state))
        folder = f"{session.protocol}/{session.domain}"
        values = [(session.id, test, f"{folder}/{test}") for test in dict.fromkeys(tests)]
        self._db.executemany("INSERT INTO tests (session, test, place) VALUES (?, ?, ?)", values)

    def session(self, session_id: str) -> Session | None:
        state = self._fetch_value("SELECT state FROM sessions WHERE id = ?", session_id)
        return None if state is None else Session(**json.loads(state))

    def save_session(self, session: Session) -> None:
        state = json.dumps(vars(session))
        self._db.execute("UPDATE sessions SET state = ? WHERE id = ?", (state, session.id))

    def has_test(self, key: Key) -> bool:
        return bool(self._fetch_value("SELECT 1 FROM tests WHERE session = ? AND test = ?", *key))

    def begun(self, session_id: str) -> dict[str, Progress]:
        """The session's tests that it has begun, in the order that it named them."""
        query = "SELECT test, state FROM tests WHERE session = ? AND state NOT NULL ORDER BY rowid"
        rows = self._db.execute(query, [session_id])
        return {test: Progress(**json.loads(state)) for test, state in rows}

    def attempts(self, key: Key) -> int:
        """How many sessions have been served any of this test."""
        count: int = self._fetch_value(
            "SELECT count(*) FROM tests WHERE json_extract(state, '$.served') >= 0"
            " AND place = (SELECT place FROM tests WHERE session = ? AND test = ?)",
            *key,
        )
        return count

    def unscored(self) -> list[Key]:
        return self._db.execute(
            "SELECT session, test FROM tests"
            " WHERE scores IS NULL AND json_extract(state, '$.evaluation_id') IS NOT NULL"
        ).fetchall()

    def progress(self, key: Key) -> Progress | None:
        state = self._fetch_value("SELECT state FROM tests WHERE session = ? AND test = ?", *key)
        return None if state is None else Progress(**json.loads(state))

    def save_progress(self, key: Key, progress: Progress) -> None:
        state = json.dumps(vars(progress))
        self._db.execute(
            "UPDATE tests SET state = ? WHERE session = ? AND test = ? AND state IS NOT ?",
            (state, *key, state),
        )

    def scores(self, key: Key) -> dict[str, Any] | None:
        text = self._fetch_value("SELECT scores FROM tests WHERE session = ? AND test = ?", *key)
        return None if text is None else dict(json.loads(text))

    def save_scores(self, key: Key, scores: dict[str, Any]) -> None:
        query = "UPDATE tests SET scores = ? WHERE session = ? AND test = ?"
        self._db.execute(query, (json.dumps(scores), *key))

    def add_post(self, key: Key, number: int, kind: str, packed: bytes, hits: int | None) -> None:
        query = "INSERT INTO posts VALUES (?, ?, ?, ?, ?, ?)"
        self._db.execute(query, (*key, number, kind, hits, packed))

    def post(self, key: Key, number: int, kind: str) -> Answers | None:
        query = f"SELECT answers FROM posts WHERE {_ONE_ROUND}"
        packed = self._fetch_value(query, *key, number, kind)
        return None if packed is None else unpack(packed)

    def hits(self, key: Key, number: int, kind: str) -> int:
        query = f"SELECT hits FROM posts WHERE {_ONE_ROUND}"
        return self._fetch_value(query, *key, number, kind) or 0

    def posts(self, key: Key) -> list[tuple[int, str, bytes]]:
        """The round, the type and the packed answers of every post, by round."""
        query = "SELECT round, kind, answers FROM posts WHERE session = ? AND test = ? ORDER BY 1"
        return self._db.execute(query, key).fetchall()

    def granted(self, key: Key, number: int, kind: str) -> set[int]:
        """The rows for which a round's feedback of one type was given."""
        query = f"SELECT row FROM grants WHERE {_ONE_ROUND}"
        return {row for (row,) in self._db.execute(query, (*key, number, kind))}

    def grant(self, key: Key, number: int, kind: str, rows: Sequence[int]) -> None:
        values = [(*key, number, kind, row) for row in rows]
        self._db.executemany("INSERT INTO grants VALUES (?, ?, ?, ?, ?)", values)


def pack(answers: Answers) -> bytes:
    """An Arrow stream of the columns `row` and `value`."""
    columns = [arrays.to_arrow(answers.rows), answers.values.array]
    layout = {"layout": json.dumps(answers.values.layout.to_json())}
    batch = pa.RecordBatch.from_arrays(columns, ["row", "value"], metadata=layout)
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def unpack(packed: bytes) -> Answers:
    """Undo `pack`."""
    options = pa.ipc.IpcReadOptions(use_threads=False)
    batch = pa.ipc.open_stream(packed, options=options).read_next_batch()
    layout = Layout.from_json(json.loads(batch.schema.metadata[b"layout"]))
    return Answers(arrays.to_numpy(batch.column(0)), Column(batch.column(1), layout))

"""One SQLite file in the format of the line log."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nodule_data.system.findings import NoduleError
from nodule_data.system.migrations import log_upgrade
from nodule_data.system.records import FORMAT_VERSION

_APPLICATION_ID = 0x4E444C47
_SCHEMA = (
    """CREATE TABLE plates (
        number INTEGER PRIMARY KEY, time REAL NOT NULL, file TEXT NOT NULL, grade TEXT NOT NULL, count INTEGER,
        counts TEXT, error TEXT, doubtful INTEGER, kept TEXT, latency_ms REAL, model TEXT, conf REAL, iou REAL,
        stamp TEXT, reason TEXT, digest TEXT, key TEXT, id, line TEXT, defects TEXT, model_hash TEXT, rules TEXT,
        brightness REAL, sharpness REAL, override TEXT, override_reason TEXT, override_time REAL
    )""",
    # It has all that the report sums up, so the rows with their defects need not be read.
    "CREATE INDEX plates_by_time ON plates (time, grade, count, doubtful, brightness, sharpness, override)",
    "CREATE INDEX plates_by_stamp ON plates (stamp) WHERE stamp IS NOT NULL",
    "CREATE INDEX plates_by_digest ON plates (digest) WHERE digest IS NOT NULL",
    "CREATE UNIQUE INDEX plates_by_key ON plates (key)",
    "CREATE TABLE other_faces (stamp TEXT PRIMARY KEY, digest TEXT)",  # the files of a plate after its first
    "CREATE INDEX other_faces_by_digest ON other_faces (digest)",
    "CREATE TABLE delivered (line TEXT, receiver TEXT, key TEXT, PRIMARY KEY (line, receiver))",
    "CREATE TABLE shifts (start REAL NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
)
_OPEN_WAIT_S = 30
_ROW_WAIT_MS = 1000  # another line that shares the log holds it for milliseconds


def is_locked(error: sqlite3.Error) -> bool:
    return error.sqlite_errorname.startswith("SQLITE_BUSY")


class LogFile:
    def __init__(self, path: Path | None, create: bool = True) -> None:
        """With `create`, a missing log is made and an older one is upgraded. No path: a temporary file."""
        self.path = path
        if path and create:
            path.parent.mkdir(parents=True, exist_ok=True)
        self.db = sqlite3.connect(path or "", timeout=_OPEN_WAIT_S, isolation_level=None, check_same_thread=False)
        self.db.row_factory = sqlite3.Row
        try:
            self._prepare(create)
        except BaseException:
            self.db.close()
            raise
        self._wait(_ROW_WAIT_MS)
        self._opened = self._identity()

    def close(self) -> None:
        if self.is_gone():  # the newest rows are still in the journal, which a file that was moved has left behind
            self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self.db.close()

    def is_gone(self) -> bool:
        """On Linux and macOS, SQLite goes on writing to a file that was deleted."""
        return self._identity() != self._opened

    def insert(self, rows: Sequence[dict[str, Any]], other_faces: Sequence[Sequence[str]] = ()) -> None:
        """A row whose key is there already is passed over."""
        with self._transaction():
            for row in rows:
                names, marks = ", ".join(row), ", ".join(f":{name}" for name in row)
                self.db.execute(f"INSERT INTO plates ({names}) VALUES ({marks}) ON CONFLICT (key) DO NOTHING", row)
            self.db.executemany("INSERT OR IGNORE INTO other_faces VALUES (?, ?)", other_faces)

    def write_if_free(self, sql: str, *values: Any) -> bool:
        """False, at once, if the file is locked."""
        with self._unless_locked():
            self.db.execute(sql, values)
            return True
        return False

    def move_rows_to(self, other: "LogFile") -> bool:
        """False, at once, if the other is locked. After a kill half-way, doing it again repeats no row."""
        with other._unless_locked():
            other.insert([])  # finds the lock before any row is read
            with self._transaction():
                rows = [dict(row) | {"number": None} for row in self.db.execute("SELECT * FROM plates ORDER BY number")]
                other.insert(rows, self.db.execute("SELECT * FROM other_faces").fetchall())
                self.db.execute("DELETE FROM plates")
                self.db.execute("DELETE FROM other_faces")
            return True
        return False

    @contextmanager
    def _unless_locked(self) -> Iterator[None]:
        self._wait(0)
        try:
            yield
        except sqlite3.OperationalError as error:
            if not is_locked(error):
                raise
        finally:
            self._wait(_ROW_WAIT_MS)

    def _prepare(self, create: bool) -> None:
        db = self.db
        db.execute("PRAGMA trusted_schema = OFF")
        if create and self._is_empty():
            db.execute("PRAGMA journal_mode = WAL")
        elif self._pragma("application_id") != _APPLICATION_ID:
            raise NoduleError(f"{self.path}: is not a line log. Choose another file.")
        if (version := self._pragma("user_version")) > FORMAT_VERSION:
            raise NoduleError(f"{self.path}: has format version {version}, from a newer nodule-data. Upgrade.")
        db.execute("PRAGMA synchronous = FULL")  # a power cut, too, loses no row
        db.execute("PRAGMA cache_size = -512")
        if create and version < FORMAT_VERSION:
            with self._transaction():  # looked at again inside it, since another line may have got there first
                for statement in _SCHEMA if self._is_empty() else log_upgrade(self._pragma("user_version")):
                    db.execute(statement)
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    def _is_empty(self) -> bool:
        return not self.db.execute("SELECT 1 FROM sqlite_master").fetchall()

    def _pragma(self, name: str) -> int:
        return self.db.execute(f"PRAGMA {name}").fetchone()[0]

    def _wait(self, milliseconds: int) -> None:
        self.db.execute(f"PRAGMA busy_timeout = {milliseconds}")

    def _identity(self) -> list[int]:
        """Which files have the names of the log and its journal."""
        names = (self.path, f"{self.path}-wal") if self.path else ()
        return [os.stat(name).st_ino for name in names if os.path.exists(name)]

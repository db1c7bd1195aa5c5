"""The line log: one SQLite file with a row for each plate, on disk before the next plate is looked at."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import asdict
from platformdirs import user_data_path

from nodule_data.dataset.grades import GRADES
from nodule_data.system.csv_files import write_rows
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath, check_file
from nodule_data.system.records import FORMAT_VERSION

ERROR = "Error"
OUTCOMES = (*GRADES, ERROR)

_APPLICATION_ID = 0x4E444C47
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS plates (
    id INTEGER PRIMARY KEY, time REAL NOT NULL, file TEXT NOT NULL, grade TEXT NOT NULL, count INTEGER, counts TEXT,
    error TEXT, doubtful INTEGER, kept TEXT, latency_ms REAL, model TEXT, conf REAL, iou REAL, stamp TEXT
);
CREATE INDEX IF NOT EXISTS plates_by_time ON plates (time);
CREATE INDEX IF NOT EXISTS plates_by_stamp ON plates (stamp) WHERE stamp IS NOT NULL;
CREATE TABLE IF NOT EXISTS shifts (start REAL NOT NULL);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Plate(Struct, frozen=True, gc=False):
    """One result. With an `error`, the grade is "Error" and there is no count."""

    time: float  # seconds since 1970
    file: str
    grade: str
    count: int | None = None
    counts: dict[str, int] = {}  # by class
    error: str | None = None
    doubtful: bool = False
    kept: str | None = None  # its copy for labelling
    latency_ms: float | None = None
    model: str = ""
    conf: float | None = None  # the lowest class threshold
    iou: float | None = None


_COLUMNS = ", ".join(Plate.__struct_fields__)


def default_log() -> Path:
    return user_data_path("nodule-data", appauthor=False) / "line.sqlite"


class LineLog:
    """Safe to share between threads, and to read from another process while a line writes. None: in memory."""

    def __init__(self, path: StrPath | None, create: bool = True) -> None:
        self.path = Path(path).absolute() if path else None
        if self.path and create:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        elif self.path and not self.path.is_file():
            raise NoduleError(f"{path}: no such line log. Give the file that `inspect --log` or `station` wrote.")
        self._lock = threading.Lock()
        with self._guarded():
            self._db = sqlite3.connect(self.path or ":memory:", 30, isolation_level=None, check_same_thread=False)
            try:
                self._prepare(create)
            except BaseException:
                self._db.close()
                raise

    def _prepare(self, create: bool) -> None:
        db = self._db
        db.execute("PRAGMA trusted_schema = OFF")
        if create and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            db.execute("PRAGMA journal_mode = WAL")
            db.executescript(_SCHEMA)
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise NoduleError(f"{self.path}: is not a line log. Choose another file.")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise NoduleError(f"{self.path}: has format version {version}, from a newer nodule-data. Upgrade.")
        db.execute("PRAGMA synchronous = FULL")  # a power cut, too, loses no row
        db.execute("PRAGMA cache_size = -512")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            raise NoduleError(
                f"{self.path}: the line log cannot be used ({error}). Check the file and the free space on its disk."
            ) from error

    def _query(self, sql: str, values: Any = ()) -> list[Any]:
        with self._guarded():
            return self._db.execute(sql, values).fetchall()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._guarded():
            self._db.close()

    def add(self, plate: Plate, stamp: str | None = None) -> int:
        """Store a plate and give its row's id."""
        row = asdict(plate) | {"counts": json.dumps(plate.counts, ensure_ascii=False), "stamp": stamp}
        marks = ", ".join(f":{name}" for name in row)
        with self._guarded():
            return self._db.execute(f"INSERT INTO plates ({_COLUMNS}, stamp) VALUES ({marks})", row).lastrowid or 0

    def mark_kept(self, row: int, kept: str) -> None:
        self._query("UPDATE plates SET kept = ? WHERE id = ?", (kept, row))

    def has(self, stamp: str) -> bool:
        return bool(self._query("SELECT 1 FROM plates WHERE stamp = ? LIMIT 1", (stamp,)))

    def latest(self, limit: int) -> list[Plate]:
        """Newest first."""
        rows = self._query(f"SELECT {_COLUMNS} FROM plates ORDER BY id DESC LIMIT ?", (limit,))
        return [Plate(*row[:4], json.loads(row[4]), row[5], bool(row[6]), *row[7:]) for row in rows]  # type: ignore[call-arg]

    def totals(self, since: float = 0) -> dict[str, int]:
        counts = dict(self._query("SELECT grade, count(*) FROM plates WHERE time >= ? GROUP BY grade", (since,)))
        return {grade: counts.get(grade, 0) for grade in OUTCOMES}

    def start_shift(self, time: float) -> None:
        self._query("INSERT INTO shifts VALUES (?)", (time,))

    def shift_start(self) -> float | None:
        return self._query("SELECT max(start) FROM shifts")[0][0]

    def export_csv(self, path: StrPath, since: float = 0) -> None:
        """One row a plate, in local time, with a column of counts for each class."""
        keys = "SELECT DISTINCT key FROM plates, json_each(counts) WHERE time >= ? ORDER BY key"
        classes = [name for (name,) in self._query(keys, (since,))]
        header = [name for name in Plate.__struct_fields__ if name not in ("time", "counts")]
        with self._guarded():
            rows = self._db.execute(
                f"SELECT time, counts, {', '.join(header)} FROM plates WHERE time >= ? ORDER BY id", (since,)
            )
            table = ([local_time(time), *rest, *map(json.loads(counts).get, classes)] for time, counts, *rest in rows)
            write_rows(["time", *header, *(f"count:{name}" for name in classes)], table, path)


def local_time(time: float) -> str:
    return datetime.fromtimestamp(time).astimezone().isoformat(" ", "seconds")


def describe_totals(totals: dict[str, int]) -> str:
    return f"{sum(totals.values()):,} plates: " + ", ".join(f"{count:,} {grade}" for grade, count in totals.items())


def check_csv(path: StrPath, overwrite: bool) -> None:
    def is_export(existing: Path) -> bool:
        with existing.open("rb") as file:
            return file.read(32).startswith("time,file,grade,".encode("utf-8-sig"))

    check_file(path, overwrite, "a line log's export", is_export)


def read_log(
    path: StrPath | None = None, csv: StrPath | None = None, since: datetime | None = None, overwrite: bool = False
) -> dict[str, int]:
    """Plates of each grade in a line log; `csv` gets the rows."""
    start = since.timestamp() if since else 0
    with LineLog(path or default_log(), create=False) as log:
        if csv:
            check_csv(csv, overwrite)
            log.export_csv(csv, start)
        return log.totals(start)

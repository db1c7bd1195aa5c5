"""The line log: one SQLite file with a row for each plate, on disk before the next plate is looked at."""

import json
import logging
import re
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec.structs import asdict
from platformdirs import user_data_path

from nodule_data.line.frame import ImageFile, Stamp
from nodule_data.line.log_file import LogFile, is_locked
from nodule_data.line.plate import OUTCOMES, Defect, Plate
from nodule_data.system.csv_files import write_rows
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath, check_file

log = logging.getLogger(__name__)

END_OF_TIME = float("inf")
PERIOD = "time >= ? AND time < ?"
_NOTE_DELIVERED = "INSERT OR REPLACE INTO delivered VALUES (?, ?, ?)"
_MOST_COPIES = 100  # of one picture, that a file is compared with: a frozen camera makes any number


def default_log() -> Path:
    return user_data_path("nodule-data", appauthor=False) / "line.sqlite"


class LineLog:
    """Safe to share between threads and processes. With no path, it is a temporary file.

    While another program has the log locked, rows go to a spare log beside it, and are moved over later.
    """

    def __init__(self, path: StrPath | None, create: bool = True) -> None:
        self.path = Path(path).absolute() if path else None
        if self.path and not create and not self.path.is_file():
            raise NoduleError(f"{path}: no such line log. Give the file that `inspect --log` or `station` wrote.")
        self._lock = threading.RLock()
        self._spare: LogFile | None = None  # open while it has rows
        with self._guarded():
            self._file = LogFile(self.path, create)
            if self.path and self._spare_path().exists():  # left by a line that ended during a lock
                self._spare = LogFile(self._spare_path())
                self._empty_spare()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._guarded():
            self._empty_spare()
            if self._spare:
                log.warning("%s is locked. Its newest rows wait in %s.", self.path, self._spare.path)
                self._spare.close()
            self._file.close()

    def add(self, plate: Plate, files: Sequence[ImageFile] = ()) -> None:
        """Store a plate, and note its files as seen."""
        row = asdict(plate) | {
            name: msgspec.json.encode(getattr(plate, name)).decode() for name in ("counts", "defects")
        }
        if re.fullmatch(r"[1-9][0-9]{0,17}", plate.id):  # so that SQL sorts a counter as numbers
            row["id"] = int(plate.id)
        seen = [(file.stamp.text(), file.digest) for file in files]
        if seen:
            row["stamp"], row["digest"] = seen[0]
        with self._guarded():
            self._renew_if_gone()
            self._empty_spare()
            try:
                (self._spare or self._file).insert([row], seen[1:])
            except sqlite3.OperationalError as error:
                if self._spare or not is_locked(error):
                    raise
                log.warning("%s is locked by another program. Rows wait in %s.", self.path, self._spare_path())
                self._spare = LogFile(self._spare_path())
                self._spare.insert([row], seen[1:])

    def mark_kept(self, key: str, kept: str) -> None:
        self.query("UPDATE plates SET kept = ? WHERE key = ?", kept, key)

    def override(self, key: str, grade: str, reason: str) -> None:
        """Note an operator's grade beside the line's own, which stays."""
        if not reason.strip():
            raise NoduleError("An override needs a reason.")
        change = "UPDATE plates SET override = ?, override_reason = ?, override_time = ? WHERE key = ? RETURNING 1"
        if not self.query(change, grade, reason.strip(), time.time(), key):
            raise NoduleError(f"{self.path}: does not have that plate, or an older version logged it.")

    def has(self, stamp: Stamp) -> bool:
        sql = "SELECT 1 FROM plates WHERE stamp = ? UNION ALL SELECT 1 FROM other_faces WHERE stamp = ? LIMIT 1"
        return bool(self.query(sql, stamp.text(), stamp.text()))

    def stamps_of(self, digest: str) -> list[Stamp]:
        """The files that had this content, oldest first."""
        sql = "SELECT stamp FROM {} WHERE digest = ? ORDER BY rowid LIMIT ?"
        rows = [row for name in ("plates", "other_faces") for row in self.query(sql.format(name), digest, _MOST_COPIES)]
        return [Stamp.parse(stamp) for (stamp,) in rows]

    def latest(self, limit: int) -> list[Plate]:
        """Newest first."""
        rows = self.query("SELECT * FROM plates ORDER BY rowid DESC LIMIT ?", limit)
        return sorted(map(_plate, rows), key=lambda plate: -plate.time)[:limit]

    def has_column(self, name: str) -> bool:
        return any(row["name"] == name for row in self._file.db.execute("PRAGMA table_info(plates)"))

    def last_number(self) -> int:
        return sum(number or 0 for (number,) in self.query("SELECT max(rowid) FROM plates"))

    def after(self, line: str, key: str, limit: int) -> list[Plate]:
        """A line's next plates after the one with this key. If the log does not have that one, its first."""
        start = "coalesce((SELECT number FROM plates WHERE key = ?), 0)"
        sql = f"SELECT * FROM plates WHERE number > {start} AND line = ? ORDER BY number LIMIT ?"
        with self._guarded():
            rows = self._file.db.execute(sql, (key, line, limit)).fetchall()
        return list(map(_plate, rows))

    def last_delivered(self, line: str, receiver: str) -> str:
        """The key of the last plate that a receiver has. A new receiver starts with the next plate."""
        if rows := self.query("SELECT key FROM delivered WHERE line = ? AND receiver = ?", line, receiver):
            return rows[0][0]
        rows = self.query("SELECT key FROM plates ORDER BY number DESC LIMIT 1")
        key = (rows and rows[0][0]) or ""
        with self._guarded():
            self._file.db.execute(_NOTE_DELIVERED, (line, receiver, key))
        return key

    def note_delivered(self, line: str, receiver: str, key: str) -> bool:
        with self._guarded():
            return self._file.write_if_free(_NOTE_DELIVERED, line, receiver, key)

    def totals(self, since: float = 0, until: float = END_OF_TIME) -> dict[str, int]:
        totals = dict.fromkeys(OUTCOMES, 0)
        for grade, count in self.query(f"SELECT grade, count(*) FROM plates WHERE {PERIOD} GROUP BY 1", since, until):
            totals[grade] += count
        return totals

    def start_shift(self, time: float) -> None:
        with self._guarded():
            self._renew_if_gone()
            self._file.db.execute("INSERT INTO shifts VALUES (?)", (time,))

    def shift_start(self) -> float | None:
        return self.query("SELECT max(start) FROM shifts")[0][0]

    def export_csv(self, path: StrPath, since: float = 0, until: float = END_OF_TIME) -> None:
        """One row a plate, in local time, with a column of counts for each class."""
        labels = f"SELECT DISTINCT label.key FROM plates, json_each(counts) AS label WHERE {PERIOD}"
        header = [name for name in Plate.__struct_fields__ if name not in ("time", "counts")]

        def cells(plate: Plate) -> list[Any]:
            fields = asdict(plate) | {
                "doubtful": int(plate.doubtful),
                "defects": msgspec.json.encode(plate.defects).decode(),
            }
            fields["override_time"] = plate.override_time and local_time(plate.override_time)
            return [local_time(plate.time), *map(fields.get, header), *map(plate.counts.get, classes)]

        with self._guarded():
            classes = sorted({name for (name,) in self.query(labels, since, until)})
            plates = map(_plate, self._rows(f"SELECT * FROM plates WHERE {PERIOD} ORDER BY rowid", since, until))
            write_rows(["time", *header, *(f"count:{name}" for name in classes)], map(cells, plates), path)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            raise NoduleError(
                f"{self.path}: the line log cannot be used ({error}). Check the file and the free space on its disk."
            ) from error

    def _rows(self, sql: str, *values: Any) -> Iterator[sqlite3.Row]:
        for file in filter(None, (self._file, self._spare)):
            yield from file.db.execute(sql, values)

    def query(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        with self._guarded():
            return list(self._rows(sql, *values))

    def _renew_if_gone(self) -> None:
        if self._file.is_gone():
            log.warning("%s was deleted or moved while the line was running. A new log now has that name.", self.path)
            self._file.close()
            self._file = LogFile(self.path)

    def _spare_path(self) -> Path:
        assert self.path is not None
        return self.path.with_name(f"{self.path.stem}-waiting{self.path.suffix}")

    def _empty_spare(self) -> None:
        if self._spare and self._spare.move_rows_to(self._file):
            self._spare.close()
            self._spare = None


def _plate(row: sqlite3.Row) -> Plate:
    """An older log that is only read lacks the newer columns."""
    fields = {name: value for name, value in dict(row).items() if name in Plate.__struct_fields__}
    fields.update(counts=json.loads(row["counts"]), doubtful=bool(row["doubtful"]), id=str(row["id"]))
    fields.update(
        key=fields.get("key") or "", defects=msgspec.json.decode(fields.get("defects") or "[]", type=list[Defect])
    )
    return Plate(**fields)


def local_time(time: float) -> str:
    return datetime.fromtimestamp(time).astimezone().isoformat(" ", "seconds")


def check_csv(path: StrPath, overwrite: bool) -> None:
    def is_export(existing: Path) -> bool:
        with existing.open("rb") as file:
            return file.read(32).startswith("time,file,grade,".encode("utf-8-sig"))

    check_file(path, overwrite, "a line log's export", is_export)


def read_log(
    path: StrPath | None = None,
    csv: StrPath | None = None,
    since: datetime | None = None,
    overwrite: bool = False,
    until: datetime | None = None,
) -> dict[str, int]:
    """Plates of each grade in a line log; `csv` gets the rows."""
    period = period_of(since, until)
    with LineLog(path or default_log(), create=False) as logbook:
        if csv:
            check_csv(csv, overwrite)
            logbook.export_csv(csv, *period)
        return logbook.totals(*period)


def period_of(since: datetime | None, until: datetime | None) -> tuple[float, float]:
    start, end = since.timestamp() if since else 0, until.timestamp() if until else END_OF_TIME
    if end <= start:
        raise NoduleError("--until must be later than --since. A date alone means the start of that day.")
    return start, end

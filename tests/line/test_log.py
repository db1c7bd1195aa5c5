"""No row is lost when the log is shared, locked, deleted or moved."""

import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from nodule_data.line import log_file
from nodule_data.line.frame import Stamp
from nodule_data.line.inspect import inspect
from nodule_data.line.log import LineLog, read_log
from nodule_data.line.plate import Plate
from tests.inference.spots import write_plates

log_can_go = pytest.mark.only_on("linux", "darwin", reason="Windows keeps an open log from being deleted or moved")


def counts(path):
    with closing(sqlite3.connect(path)) as database:
        return [count for (count,) in database.execute("SELECT count FROM plates ORDER BY id")]


@pytest.fixture
def plates(tmp_path):
    return write_plates(tmp_path / "plates", [1, 2, 3, 4, 5])


def test_the_csv_has_only_this_runs_plates(spot_model, plates, tmp_path):
    log, csv = tmp_path / "line.sqlite", tmp_path / "run.csv"
    with LineLog(log) as other_line:
        inspect(
            spot_model, plates, log=log, csv=csv, on_plate=lambda p: other_line.add(Plate(p.time, "theirs", "Poor"))
        )
    assert (len(counts(log)), len(csv.read_bytes().splitlines())) == (10, 6)
    assert b"theirs" not in csv.read_bytes()


@log_can_go
@pytest.mark.parametrize(
    ("pattern", "left"), [("line.sqlite", [3, 4, 5]), ("line.sqlite*", [3, 4, 5]), ("*-wal", [1, 2, 3, 4, 5])]
)
def test_a_deleted_log_is_begun_again_with_a_warning(spot_model, plates, tmp_path, caplog, pattern, left):
    def delete(plate):
        for path in tmp_path.glob(pattern) if plate.count == 2 else ():
            path.unlink()

    inspect(spot_model, plates, log=tmp_path / "line.sqlite", on_plate=delete)
    assert counts(tmp_path / "line.sqlite") == left
    assert caplog.text.count("was deleted or moved") == 1


@log_can_go
def test_a_log_that_is_moved_takes_its_rows_with_it(spot_model, plates, tmp_path):
    log, old = tmp_path / "line.sqlite", tmp_path / "old.sqlite"
    inspect(spot_model, plates, log=log, on_plate=lambda plate: plate.count == 2 and log.rename(old))
    assert (counts(old), counts(log)) == ([1, 2], [3, 4, 5])


@pytest.mark.parametrize("unlock_at", [3, None])
def test_the_line_goes_on_while_the_log_is_locked(spot_model, plates, tmp_path, monkeypatch, caplog, unlock_at):
    monkeypatch.setattr(log_file, "_ROW_WAIT_MS", 1)
    log = tmp_path / "line.sqlite"
    with closing(sqlite3.connect(log, isolation_level=None)) as editor:

        def meddle(plate):
            if plate.count in (1, unlock_at):
                editor.execute("BEGIN EXCLUSIVE" if plate.count == 1 else "COMMIT")

        inspect(spot_model, plates, log=log, on_plate=meddle)
        assert "locked by another program" in caplog.text
        assert read_log(log)["Good"] == 5
    assert read_log(log)["Good"] == 5
    assert counts(log) == [1, 2, 3, 4, 5]


def test_a_version_1_log_is_only_read_until_a_line_writes_and_then_has_the_layout_of_a_new_one(tmp_path):
    def layout(path):
        with closing(sqlite3.connect(path)) as database:
            queries = ("PRAGMA user_version", "PRAGMA table_info(plates)", "SELECT name FROM sqlite_master ORDER BY 1")
            return [database.execute(query).fetchall() for query in queries]

    with zipfile.ZipFile(Path(__file__).parents[1] / "released/v1/project.zip") as project:
        old = project.extract(next(name for name in project.namelist() if name.endswith("line.sqlite")), tmp_path)
    with closing(sqlite3.connect(old)) as database, database:
        database.execute("UPDATE plates SET error = 'model.zip: the model failed (busy).' WHERE id = 1")
        stamps = [Stamp.parse(stamp) for (stamp,) in database.execute("SELECT stamp FROM plates ORDER BY id")]
    with LineLog(old, create=False) as logbook:
        plates = logbook.latest(9)
    assert layout(old)[0] == [(1,)]
    with LineLog(old) as logbook, LineLog(tmp_path / "new.sqlite"):
        assert logbook.latest(9) == plates
        assert list(map(logbook.has, stamps)) == [False, True, True, True]
    assert layout(old) == layout(tmp_path / "new.sqlite")

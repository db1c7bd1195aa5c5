"""Each plate of a watched folder is logged once, across moves, restarts and failures."""

import os
import shutil
import time

import pytest

from nodule_data.inference.predictor import Predictor
from nodule_data.line.inspect import inspect
from nodule_data.line.log import read_log
from nodule_data.system.findings import NoduleError
from tests.inference.spots import CARD, encoded, plate, write_plates


@pytest.fixture
def watch(spot_model, tmp_path, stop):
    def run(folder, limit, model=spot_model, **options):
        result = inspect(model, folder, watch=True, log=tmp_path / "line.sqlite", limit=limit, stop=stop, **options)
        return [plate.error or plate.count for plate in result.plates]

    return run


def add_last(folder, count):
    """The newest file: a plate that is logged twice would come before it."""
    (path := folder / "z.png").write_bytes(encoded(plate(count)))
    os.utime(path, (time.time() + 60,) * 2)


@pytest.mark.parametrize("move", [shutil.move, lambda a, b: shutil.copytree(a, b, copy_function=shutil.copy)])
def test_a_folder_that_is_moved_or_copied_is_not_logged_again(watch, tmp_path, move):
    assert watch(write_plates(tmp_path / "in", [1, 2, 3]), 3) == [1, 2, 3]
    move(tmp_path / "in", tmp_path / "elsewhere")
    add_last(tmp_path / "elsewhere", 9)
    assert watch(tmp_path / "elsewhere", 1) == [9]


def test_files_moved_into_done_are_not_logged_again(watch, tmp_path):
    folder = write_plates(tmp_path / "in", [1, 2, 3])
    (folder / "done").mkdir()

    def tidy(graded):
        if graded.count < 9:
            os.rename(graded.file, folder / "done" / f"plate-{graded.count}.png")
        if graded.count == 3:
            add_last(folder, 9)

    assert watch(folder, 4, on_plate=tidy) == [1, 2, 3, 9]


@pytest.mark.parametrize("names", [("000.png", "000.png"), ("001.png", "002.png")])
def test_a_frozen_camera_that_goes_on_saving_gives_errors(watch, tmp_path, names):
    folder, names = write_plates(tmp_path / "in", [1]), list(names)

    def save_again(_):
        if names:
            (folder / names.pop()).write_bytes(encoded(plate(1)))

    frozen = f"it is the same picture as {folder / '000.png'}. Is the camera frozen?"
    assert watch(folder, 3, on_plate=save_again) == [1, frozen, frozen]


def test_a_plate_that_the_model_failed_on_is_tried_at_once_and_after_a_restart(watch, spot_model, tmp_path):
    def failing(times):
        failures = iter(range(times))

        def forward(images):
            if next(failures, None) is not None:
                raise NoduleError("the model failed")
            return spot_model.forward(images)

        return Predictor(CARD, forward)

    folder = write_plates(tmp_path / "in", [1, 2])
    assert watch(folder, 2, failing(3)) == ["the model failed", 2]
    add_last(folder, 9)
    assert watch(folder, 2) == [1, 9]


def test_stopping_logs_the_waiting_plates_that_a_restart_would_not_find(watch, tmp_path, monkeypatch):
    monkeypatch.setattr("nodule_data.line.sources.inbox._LISTING_S", 30)  # all three are read in one go
    folder = write_plates(tmp_path / "in", [1, 2, 3])

    def interrupt(graded):
        if graded.count == 1:
            (folder / "001.png").unlink()
            raise KeyboardInterrupt

    first, missed = watch(folder, None, on_plate=interrupt)
    assert (first, missed.split(",")[0]) == (1, "the line was stopped before this plate was graded")
    assert watch(folder, 1) == [3]
    assert sum(read_log(tmp_path / "line.sqlite").values()) == 3


def test_a_copy_into_an_archive_is_not_logged_while_the_original_is_still_there(watch, tmp_path):
    folder = write_plates(tmp_path / "in", [1])
    (folder / "done").mkdir()

    def archive(graded):
        if graded.count == 1:
            shutil.copy(graded.file, folder / "done")
            add_last(folder, 9)

    assert watch(folder, 2, on_plate=archive) == [1, 9]


@pytest.mark.parametrize("copied", [False, True])
def test_pictures_that_the_log_has_are_counted_and_named(spot_model, tmp_path, stop, caplog, copied):
    folder, log = write_plates(tmp_path / "in", [1, 2]), tmp_path / "line.sqlite"
    inspect(spot_model, folder, log=log)
    folder = shutil.copytree(folder, tmp_path / "inbox") if copied else folder

    def stop_once_said(record):
        if "the log already has are skipped" in record.getMessage() and str(folder) in record.getMessage():
            stop.set()
        return True

    caplog.handler.addFilter(stop_once_said)
    try:
        result = inspect(spot_model, folder, watch=True, log=log, stop=stop)
    finally:
        caplog.handler.removeFilter(stop_once_said)
    assert "the log already has are skipped" in caplog.text
    assert not result.plates and result.summary()["already_logged"] == 2
    assert "Pictures skipped, since the log already has them: 2" in result.text()


@pytest.mark.parametrize("copy", [shutil.copy, shutil.copy2, shutil.move])
def test_a_picture_that_was_tried_elsewhere_is_graded_when_it_arrives(watch, spot_model, tmp_path, copy):
    saved, folder = write_plates(tmp_path / "saved", [1, 2]), write_plates(tmp_path / "in", [9])
    inspect(spot_model, saved, log=tmp_path / "line.sqlite")
    assert watch(folder, 2, on_plate=lambda graded: graded.count == 9 and copy(saved / "001.png", folder)) == [9, 2]


def test_a_frozen_camera_with_a_folder_for_each_plate_gives_an_error(watch, tmp_path):
    (tmp_path / "in").mkdir()
    first = write_plates(tmp_path / "in" / "P1", [1])
    graded = watch(tmp_path / "in", 2, on_plate=lambda _: write_plates(tmp_path / "in" / "P2", [1]))
    assert graded == [1, f"it is the same picture as {first / '000.png'}. Is the camera frozen?"]


def test_files_of_a_renamed_folder_can_be_moved_into_done(watch, tmp_path):
    assert watch(write_plates(tmp_path / "old", [1]), 1) == [1]
    folder = (tmp_path / "old").rename(tmp_path / "in")
    (folder / "done").mkdir()
    add_last(folder, 8)

    def tidy(graded):
        if graded.count == 8:
            shutil.move(folder / "000.png", folder / "done")
            add_last(folder / "done", 9)

    assert watch(folder, 2, on_plate=tidy) == [8, 9]

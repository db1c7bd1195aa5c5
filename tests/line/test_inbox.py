"""Taking files as they arrive. The tests do the polling and own the clock."""

import shutil
import time
from types import SimpleNamespace

import pytest

from nodule_data.line.sources import inbox
from nodule_data.line.sources.inbox import Inbox
from nodule_data.line.sources.notices import Notices
from tests.inference.spots import encoded, plate


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def watcher(folder, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(inbox, "time", SimpleNamespace(monotonic=lambda: now[0], time_ns=time.time_ns))
    box = Inbox(str(folder), lambda _: False)

    def wait(seconds):
        for _ in range(round(seconds / 0.02)):
            now[0] += 0.02
            box.poll()

    def taken():
        return [frame.error or frame.file.data for frame in box.take(999)]

    return SimpleNamespace(wait=wait, taken=taken, box=box)


@pytest.mark.parametrize("seconds", [0.12, 0.4, 1])
@pytest.mark.parametrize("extension", [".jpg", ".png"])
def test_no_plate_is_lost_when_a_name_is_reused_and_the_model_is_busy(watcher, folder, seconds, extension):
    pictures = [encoded(plate(count), extension) for count in range(1, 21)]
    for data in pictures:
        (folder / f"latest{extension}").write_bytes(data)
        watcher.wait(seconds)
    watcher.wait(1)
    assert watcher.taken() == pictures


@pytest.mark.parametrize("extension", [".jpg", ".png", ".bmp", ".tif"])
@pytest.mark.parametrize("reserved", [False, True])
def test_a_slow_copy_is_one_plate(watcher, folder, extension, reserved):
    data = encoded(plate(90), extension)
    for share in (0, 0.3, 0.6, 1):
        (folder / f"a{extension}").write_bytes(data[: int(share * len(data))].ljust(len(data) * reserved, b"\0"))
        assert watcher.taken() == []
        watcher.wait(1)
    assert watcher.taken() == [data]


def test_a_file_that_is_renamed_when_finished_is_one_plate_under_its_last_name(watcher, folder):
    data = encoded(plate(9), ".jpg")
    (folder / "part.jpg").write_bytes(data[:2000])
    watcher.wait(0.2)
    (folder / "part.jpg").write_bytes(data)
    (folder / "part.jpg").rename(folder / "P17.jpg")
    watcher.wait(11)
    assert [(frame.name, frame.file.data) for frame in watcher.box.take(9)] == [(str(folder / "P17.jpg"), data)]


def test_a_plate_that_was_never_whole_is_an_error_and_one_removed_at_once_is_not(watcher, folder):
    half, whole, other = encoded(plate(90), ".jpg")[:3000], encoded(plate(1), ".jpg"), encoded(plate(2))
    for name, data in (("a.jpg", half), ("b.jpg", half), ("c.png", other)):
        (folder / name).write_bytes(data)
    watcher.wait(0.2)
    (folder / "a.jpg").write_bytes(whole)
    watcher.wait(0.2)
    for name in ("b.jpg", "c.png"):
        (folder / name).unlink()
    watcher.wait(1)
    errors = {f"the file was {how} before it was whole." for how in ("replaced", "removed")}
    assert sorted(watcher.taken(), key=str) == sorted([*errors, whole, other], key=str)


def test_when_memory_is_full_files_wait_on_the_disk_and_each_one_missed_is_an_error(watcher, folder, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_HELD", 2)
    pictures = [encoded(plate(count)) for count in range(1, 7)]
    for name, data in zip("abbbcd", pictures, strict=True):
        (folder / f"{name}.png").write_bytes(data)
        watcher.wait(0.4)
    (folder / "c.png").unlink()
    (folder / "d.png").rename(folder / "e.png")
    taken = []
    for _ in range(4):
        watcher.wait(1)
        taken += watcher.taken()
    assert [item for item in taken if isinstance(item, bytes)] == [pictures[0], pictures[3], pictures[5]]
    assert [item.split()[3] for item in taken if isinstance(item, str)] == ["replaced", "replaced", "removed"]


def test_a_broken_file_is_handed_on_in_the_end_and_a_folder_that_goes_is_one_error(watcher, folder):
    (folder / "a.jpg").write_bytes(half := encoded(plate(9), ".jpg")[:2000])
    watcher.wait(9)
    assert watcher.taken() == []
    watcher.wait(2)
    assert watcher.taken() == [half]
    shutil.rmtree(folder)
    watcher.wait(1)
    folder.mkdir()
    (folder / "b.png").write_bytes(data := encoded(plate(1)))
    watcher.wait(1)
    assert watcher.taken() == ["the watched folder is gone. Waiting for it to come back.", data]


in_place = pytest.mark.only_on("linux", reason="no other system tells of each write to a file that is there")


@pytest.mark.parametrize("saved_as", [pytest.param("latest.png", marks=in_place), "part.tmp", "part.png"])
def test_files_that_are_replaced_between_two_polls_are_counted(watcher, folder, monkeypatch, saved_as):
    notices = Notices(str(folder))
    monkeypatch.setattr(watcher.box, "_notices", notices)
    notices.start()
    for count in range(1, 6):
        (folder / saved_as).write_bytes(encoded(plate(count)))
        (folder / saved_as).replace(folder / "latest.png")
    (folder / "last.png").write_bytes(encoded(plate(9)))
    while str(folder / "last.png") not in notices.waiting():
        time.sleep(0.01)
    notices.close()
    watcher.wait(1)
    missed = ["the file was replaced or removed before it was seen."] * 4
    assert sorted(watcher.taken(), key=str) == sorted([*missed, encoded(plate(5)), encoded(plate(9))], key=str)

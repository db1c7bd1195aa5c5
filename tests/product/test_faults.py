import os
import random
import subprocess
import sys
import time

import psutil
import pytest

from nodule_data import read_dataset
from tests.converters.files import image, labelme, put

COUNT = 300  # enough for worker processes


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for i in range(COUNT):
        image(folder / f"train/{i}.jpg", seed=i)
        put(folder / f"train/{i}.json", labelme(imagePath=f"{i}.jpg"))
    before = contents(folder)
    yield folder
    assert contents(folder) == before


@pytest.mark.parametrize(("flags", "copies"), [([], 1), (["--flip", "h"], 2)])
def test_a_kill_leaves_a_whole_output_and_no_worker(cli, source, tmp_path, flags, copies):
    arguments = ["convert", source, tmp_path / "out", "--to", "yolo", "--overwrite", *flags]
    cli(*arguments)
    delays = random.Random(0)
    for _ in range(3):
        process = psutil.Popen([sys.executable, "-m", "nodule_data", *map(str, arguments)])
        while process.poll() is None and not (tmp_path / ".out.partial/images").exists():
            time.sleep(0.001)
        time.sleep(delays.uniform(0, 0.03))
        workers = []
        if process.poll() is None:
            workers = process.children()
            process.kill()
        process.wait()
        deadline = time.monotonic() + 30
        while any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert not (tmp_path / "out").exists() or read_dataset(tmp_path / "out").box_count == COUNT * copies
        cli(*arguments)
        assert os.listdir(tmp_path) == ["out"]


def test_an_output_that_cannot_be_made(cli, source, tmp_path):
    blocker = put(tmp_path / "file", "x")
    assert str(blocker) in cli("convert", source, blocker / "out", "--to", "coco", code=1).stderr


def test_two_commands_on_one_output(source, tmp_path):
    start = [sys.executable, "-m", "nodule_data", "convert", source, tmp_path / "out", "--to"]
    processes = [subprocess.Popen([*start, to], stderr=subprocess.PIPE) for to in ("voc", "coco")]
    assert all(b"Traceback" not in process.communicate()[1] for process in processes)
    assert sorted(process.returncode for process in processes) == [0, 1]
    assert read_dataset(tmp_path / "out").box_count == COUNT

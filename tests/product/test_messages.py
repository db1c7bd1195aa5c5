import os
import subprocess
import sys

import pytest

from tests.converters.files import coco, image, labelme, put

HEAVY = ("torch", "ultralytics", "timm", "fiftyone", "PySide6", "labelme", "openvino", "onnxruntime", "ray")


def base_install(*args):
    """The command, where no extra can be imported."""
    script = f"import sys; sys.modules.update(dict.fromkeys({HEAVY})); from nodule_data.cli.main import main; main()"
    return subprocess.run([sys.executable, "-c", script, *map(str, args)], capture_output=True, text=True)


@pytest.fixture
def plates(tmp_path):
    for i in range(10):
        image(tmp_path / f"in/{i}.jpg", seed=i)
        put(tmp_path / f"in/{i}.json", labelme(imagePath=f"{i}.jpg"))
    return tmp_path / "in"


def test_a_missing_folder(cli, tmp_path):
    result = cli("convert", tmp_path / "gone", tmp_path / "out", "--to", "coco", "--json", code=1)
    assert "gone: no such folder" in result.json["error"] and os.listdir(tmp_path) == []


def test_a_cut_off_annotation(cli, plates, tmp_path):
    put(plates / "3.json", labelme()[:90])
    told = cli("convert", plates, tmp_path / "out", "--to", "coco", code=1).stderr
    assert "3.json: the file is cut off" in told and "--skip-bad" in told and len(told.splitlines()) == 2
    assert os.listdir(tmp_path) == ["in"]


def test_wrong_usage(cli, plates, tmp_path):
    assert "OLD=NEW" in cli("convert", plates, tmp_path / "out", "--to", "coco", "--rename", "a", code=2).stderr


@pytest.mark.parametrize(("command", "extra"), [("train", "train"), ("review", "review"), ("demo", "train")])
def test_a_missing_extra(plates, tmp_path, command, extra):
    arguments = {"train": [plates, "--out", tmp_path / "out"], "review": [plates], "demo": [tmp_path / "out"]}
    result = base_install(command, *arguments[command])
    assert result.returncode == 1 and f'pip install ".[{extra}]"' in result.stderr and "Traceback" not in result.stderr
    assert os.listdir(tmp_path) == ["in"]


def test_the_base_install_converts_audits_splits_and_evaluates(plates, tmp_path):
    truth = put(tmp_path / "truth/a.json", coco())
    found = put(tmp_path / "found.json", '[{"image_id": 1, "category_id": 1, "bbox": [10, 20, 20, 20], "score": 0.9}]')
    for command in (
        ["--version"],
        ["convert", plates, tmp_path / "a", "--to", "yolo"],
        ["audit", plates],
        ["split", plates, tmp_path / "b"],
        ["evaluate", truth, found],
    ):
        result = base_install(*command)
        assert result.returncode == 0, result.stderr

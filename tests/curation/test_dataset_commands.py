import subprocess
import sys

import pytest
from pycocotools.coco import COCO

from nodule_data import convert, read_dataset


def test_a_plain_convert_imports_nothing_heavy(plates, tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "nodule_data",
        "convert",
        plates,
        tmp_path / "out",
        "--to=yolo",
    ]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "nodule_data.curation.convert" in imported
    assert not imported & {"numpy", "pandas", "cv2", "scipy", "rich"}


def test_split_expand_and_tile_in_turn(cli, plates, tmp_path):
    a, b, c = (tmp_path / name for name in "abc")
    first = cli("split", plates, a, "--to", "coco", "--folds", "3", "--json").json
    assert (first["splits"], first["folds"]) == ({"train": 32, "val": 4, "test": 4}, [12, 12, 12])
    assert cli("expand", a, b, "--flip", "h", "--json").json["splits"] == {"train": 64, "val": 4, "test": 4}
    tiled = cli("tile", b, c, "--size", "96", "--empty", "1", "--json").json
    assert tiled["splits"] == {"train": 128, "val": 8, "test": 8}
    assert len(COCO(c / "annotations/instances_test.json").imgs) == 8


def test_bad_options_write_nothing(cli, plates, tmp_path):
    assert "not flips" in cli("convert", plates, tmp_path / "out", "--to", "voc", "--flip", "x", code=1).stderr
    assert not (tmp_path / "out").exists()


def test_the_aluminium_papers_protocol_is_one_step(plates, tmp_path):
    result = convert(plates, tmp_path / "out", "voc", split="85/15", flip="h,v,hv", flip_splits="train,test")
    assert result.splits == read_dataset(tmp_path / "out").splits == {"train": 136, "test": 24}


@pytest.mark.parametrize("to", ["yolo", "voc", "coco", "labelme"])
def test_fold_lists(plates, tmp_path, to):
    out = tmp_path / "out"
    written = convert(plates, out, to, folds=3, flip="h")
    again = read_dataset(out)
    assert (again.findings, again.splits) == ((), written.splits)
    train, val = ((out / "folds" / f"0-{part}.list").read_text().split() for part in ("train", "val"))
    assert len(val) == 12 and all((out / "folds" / line).is_file() for line in train + val)
    assert not {line.replace("_h", "") for line in train} & set(val)


def test_real_sets(real_data, tmp_path):
    coco = convert(real_data / "neu-det", tmp_path / "coco", "coco", images="none")
    assert (coco.splits, coco.box_count) == ({"train": 1260, "val": 180, "test": 360}, 4189)
    assert sum(len(COCO(path).anns) for path in (tmp_path / "coco/annotations").iterdir()) == 4189
    flipped = convert(real_data / "neu-det", tmp_path / "yolo", "yolo", flip="h,v,hv", images="none")
    assert flipped.splits == {"train": 5040, "val": 180, "test": 360}

import json
import os

import pytest

from nodule_data import NoduleError, write_dataset
from nodule_data.system.output import MANIFEST, staged_folder
from tests.converters.files import image, labelme, picture, put, read, stops


@pytest.fixture
def dataset(tmp_path):
    image(tmp_path / "in/p.jpg")
    put(tmp_path / "in/p.json", labelme())
    return read(tmp_path / "in")


def test_only_an_output_of_ours_is_replaced_and_only_when_asked(dataset, tmp_path):
    write_dataset(dataset, tmp_path / "out", "voc")
    with pytest.raises(NoduleError, match="--overwrite"):
        write_dataset(dataset, tmp_path / "out", "coco")
    write_dataset(dataset, tmp_path / "out", "coco", overwrite=True)
    assert sorted(os.listdir(tmp_path / "out")) == ["annotations", "images", MANIFEST]
    mine = put(tmp_path / "mine/notes.txt", "keep")
    with pytest.raises(NoduleError, match="not made by nodule-data"):
        write_dataset(dataset, mine.parent, "coco", overwrite=True)
    assert mine.read_text() == "keep"


def test_a_source_is_never_replaced(dataset, tmp_path):
    write_dataset(dataset, tmp_path / "out", "voc")
    for target in (tmp_path / "out", tmp_path):
        with pytest.raises(NoduleError, match="would be replaced"):
            write_dataset(read(tmp_path / "out"), target, "coco", overwrite=True)


def test_a_failure_leaves_the_old_output_and_nothing_else(dataset, tmp_path):
    write_dataset(dataset, tmp_path / "out", "voc")
    (tmp_path / "in/p.jpg").unlink()
    with pytest.raises(NoduleError, match="Was it moved"):
        write_dataset(dataset, tmp_path / "out", "coco", overwrite=True)
    assert sorted(os.listdir(tmp_path)) == ["in", "out"] and read(tmp_path / "out").format == "voc"


def test_two_commands_cannot_write_one_output(dataset, tmp_path):
    with staged_folder(tmp_path / "out"), pytest.raises(NoduleError, match="another nodule-data command"):
        write_dataset(dataset, tmp_path / "out", "voc")


def test_editing_a_copy_leaves_the_source(dataset, tmp_path):
    with open(write_dataset(dataset, tmp_path / "out", "yolo").samples[0].image, "r+b") as file:
        file.write(b"edited")
    assert (tmp_path / "in/p.jpg").read_bytes() == picture()


def test_a_jpeg_that_ultralytics_would_rewrite_is_not_linked(dataset, tmp_path):
    assert os.path.samefile(
        write_dataset(dataset, tmp_path / "a", "yolo", "link").samples[0].image, tmp_path / "in/p.jpg"
    )
    source = put(tmp_path / "in/p.jpg", picture() + b"more")
    assert not os.path.samefile(write_dataset(dataset, tmp_path / "b", "yolo", "link").samples[0].image, source)


def test_a_manifest_from_a_newer_release_is_refused(dataset, tmp_path):
    write_dataset(dataset, tmp_path / "out", "voc")
    path = tmp_path / "out" / MANIFEST
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"format_version": 99}))
    assert "format version 99" in stops(tmp_path / "out")

import json

import pytest
from pycocotools.coco import COCO

from nodule_data import read_dataset, write_dataset
from tests.converters.files import BOX, boxes, coco, codes, image, labelme, put, read, shape, splits, stops


def test_any_ids(tmp_path):
    image(tmp_path / "p.jpg")
    annotations = [{"id": 0, "image_id": "x7", "category_id": 0}, {"id": 0, "image_id": "x7", "category_id": "90"}]
    put(tmp_path / "a.json", coco(annotations, [{"id": "x7"}], [(90, "a"), (0, "z"), (5, "unused")]))
    dataset = read(tmp_path)
    assert boxes(dataset) == [("z", BOX), ("a", BOX)]
    assert dataset.classes == ("z", "unused", "a") and dataset.category_ids[90] == "a"


@pytest.mark.parametrize(
    ("annotation", "picture"),
    [
        ("{}/_annotations.coco.json", "{}/p.jpg"),
        ("annotations/instances_{}2017.json", "{}2017/p.jpg"),
        ("annotations/{}.json", "images/{}/p.jpg"),
        ("{}.json", "photos/{}/p.jpg"),
    ],
)
def test_layouts_with_one_name_in_two_splits(tmp_path, annotation, picture):
    for split in ("train", "valid"):
        put(tmp_path / annotation.format(split), coco())
        image(tmp_path / picture.format(split))
    assert splits(read(tmp_path)) == {picture.format("train"): "train", picture.format("valid"): "val"}
    assert splits(read(tmp_path / annotation.format("valid"))).popitem()[1] == "val"


def test_a_crowd_in_run_lengths(tmp_path):
    image(tmp_path / "in/p.jpg")
    rle = {"size": [80, 100], "counts": [820, 5, 155, 5, 7015]}
    put(tmp_path / "in/a.json", coco([{"segmentation": rle, "iscrowd": 1, "bbox": []}]))
    assert boxes(read(tmp_path / "in")) == [("a", (10, 20, 13, 25))]
    write_dataset(read(tmp_path / "in"), tmp_path / "out", "coco")
    oracle = COCO(tmp_path / "out/annotations/instances_all.json")
    assert oracle.anns[1]["iscrowd"] == 1 and oracle.annToMask(oracle.anns[1])[20:25, 10:13:2].all()


def test_the_box_outranks_a_polygon_that_disagrees(tmp_path):
    image(tmp_path / "in/p.jpg")
    put(tmp_path / "in/a.json", coco([{"segmentation": [[15, 25, 20, 25, 20, 30]]}]))
    write_dataset(read(tmp_path / "in"), tmp_path / "out", "labelme")
    assert boxes(read(tmp_path / "out")) == [("a", BOX)]


def test_an_image_in_two_files(tmp_path):
    image(tmp_path / "p.jpg")
    put(tmp_path / "everything.json", coco())
    put(tmp_path / "val.json", coco())
    dataset = read(tmp_path)
    assert splits(dataset) == {"p.jpg": "val"} and codes(dataset) == ["labelled-twice"]
    put(tmp_path / "everything.json", coco([{}, {}]))
    assert "everything.json and val.json label it differently" in stops(tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (coco([{"image_id": 9}]), "image_id 9"),
        (coco([{"category_id": 9}]), "category_id 9"),
        (coco([{"bbox": [1, 2, 3]}]), "bbox"),
        (coco([{"segmentation": {"size": [80, 100], "counts": 1.5}}]), "shape 1"),
        (coco([{"segmentation": {"size": [80, 100], "counts": [9000]}}]), "run lengths"),
        (coco(images=[{}, {}]), "share an id"),
        (coco(images=[{"file_name": "gone.jpg"}]), "gone.jpg"),
    ],
)
def test_inconsistent_files_stop(tmp_path, text, cause):
    image(tmp_path / "p.jpg")
    put(tmp_path / "a.json", text)
    assert cause in stops(tmp_path)


def test_declared_sizes_serve_where_images_are_not_needed(tmp_path):
    assert boxes(read(put(tmp_path / "a.json", coco()), need_images=False)) == [("a", BOX)]


def test_what_is_written(tmp_path):
    triangle = [[10, 20], [30, 20], [30, 40]]
    for split, shapes in (("train", [shape("polygon", triangle, "结瘤"), shape()]), ("val", [])):
        image(tmp_path / f"in/{split}/图.jpg")
        put(tmp_path / f"in/{split}/图.json", labelme(shapes))
    write_dataset(read_dataset(tmp_path / "in"), tmp_path / "out", "coco")
    files = (tmp_path / f"out/annotations/instances_{split}.json" for split in ("train", "val"))
    train, val = (json.loads(file.read_text(encoding="ascii")) for file in files)
    assert train["categories"] == val["categories"] and {"info", "licenses"} <= set(val)
    assert [(a["id"], a["area"], a["iscrowd"]) for a in train["annotations"]] == [(1, 200, 0), (2, 400, 0)]
    assert train["annotations"][0]["segmentation"] == [[10, 20, 30, 20, 30, 40]]
    assert (tmp_path / "out/images/val" / val["images"][0]["file_name"]).is_file()

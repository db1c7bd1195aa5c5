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
        (coco([{"segmentation": [[10, 20, 30, 20, 1e308, 40]]}]), "outside"),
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


ONE_REGION = {"size": [80, 100], "counts": [820, 5, 75, 5, 7095]}
TWO_REGIONS = {"size": [80, 100], "counts": [820, 5, 155, 5, 7015]}


@pytest.mark.parametrize(
    ("annotations", "crowds", "found"),
    [
        ([{"iscrowd": 59}, {"iscrowd": 1}], [False, False], ["not-crowd"]),
        ([{"iscrowd": 1, "segmentation": TWO_REGIONS, "attributes": {"occluded": False}}], [False], ["not-crowd"]),
        ([{}, {"iscrowd": 1, "segmentation": ONE_REGION}], [False, False], ["not-crowd"]),
        ([{}, {"iscrowd": 1, "segmentation": TWO_REGIONS}], [False, True], ["crowd"]),
        ([{"bbox": [1, 1, 4, 4]}, {"iscrowd": 1, "segmentation": ONE_REGION}], [False, True], ["crowd"]),
        ([{}, {"iscrowd": 1}], [False, True], ["crowd"]),
        ([{}, {"ignore": 1}], [False, True], []),
    ],
)
def test_single_defects_are_told_from_crowds(tmp_path, annotations, crowds, found):
    image(tmp_path / "in/p.jpg")
    put(tmp_path / "in/a.json", coco(annotations))
    dataset = read(tmp_path / "in")
    assert [box.crowd for box in dataset.samples[0].boxes] == crowds
    assert [code for code in codes(dataset) if "crowd" in code] == found
    write_dataset(dataset, tmp_path / "out", "coco")
    assert [box.crowd for box in read(tmp_path / "out").samples[0].boxes] == crowds


def test_cvats_rotation_turns_the_box(tmp_path):
    image(tmp_path / "p.jpg")
    put(tmp_path / "a.json", coco([{"bbox": [20, 35, 60, 10], "segmentation": [], "attributes": {"rotation": 90.0}}]))
    (box,) = read(tmp_path).samples[0].boxes
    assert box.xyxy == (45, 10, 55, 70) and box.shapes[0].points[0] == (55, 10)


def test_a_file_with_no_annotations_labels_nothing(tmp_path):
    for split, name in (("train", "p.jpg"), ("test", "q.jpg")):
        image(tmp_path / name)
        put(tmp_path / f"{split}.json", coco(images=[{"file_name": name}]))
    put(tmp_path / "test.json", coco(images=[{"file_name": "q.jpg"}]).replace('"annotations"', '"licenses"'))
    assert splits(read(tmp_path)) == {"p.jpg": "train"} and codes(read(tmp_path)) == ["unlabelled"]
    assert splits(read(tmp_path, unlabelled="good")) == {"p.jpg": "train", "q.jpg": "test"}
    put(tmp_path / "test.json", coco([], [{"file_name": "q.jpg"}]))
    assert codes(read(tmp_path)) == ["no-shapes"]


def test_the_official_sets_other_tasks_are_noted(tmp_path):
    image(tmp_path / "val2017/p.jpg")
    put(tmp_path / "annotations/instances_val2017.json", coco([{}, {}]))
    put(tmp_path / "annotations/person_keypoints_val2017.json", coco([{"keypoints": [15, 25, 2]}]))
    put(tmp_path / "annotations/captions_val2017.json", '{"images": [], "annotations": []}')
    assert read(tmp_path).box_count == 2 and codes(read(tmp_path)) == ["not-annotation"] * 2


def test_roboflows_parent_category_is_no_class(tmp_path):
    image(tmp_path / "p.jpg")
    document = json.loads(coco(categories=[(0, "plates"), (1, "a"), (2, "unused")]))
    for category in document["categories"]:
        category["supercategory"] = "plates" if category["id"] else "none"
    assert read(put(tmp_path / "a.json", json.dumps(document))).category_ids == {1: "a", 2: "unused"}

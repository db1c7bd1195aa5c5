import json

import pandas as pd
import pytest

from nodule_data.converters.predictions.frame import read_predictions, write_predictions
from nodule_data.system.findings import NoduleError
from tests.evaluation.scenes import dataset, detector, grid, plates, sample

VOC = dataset(
    *map(sample, ("lotA/001.jpg", "lotB/001.jpg", "lotB/007.jpg", "lotB/铜板.v2.jpg")), classes=("pit", "dent")
)
COCO = dataset(
    sample("val/a.jpg", split="val", coco_id=1),
    sample("test/b.jpg", coco_id=1),
    sample("test/c.jpg", coco_id=2),
    classes=("pit", "dent"),
    format="coco",
    category_ids={0: "pit", 5: "dent"},
)


def read(tmp_path, data, *rows, split=None, encoding="utf-8"):
    path = tmp_path / "results.json"
    path.write_text(json.dumps([{"bbox": [1, 2, 3, 4], "score": 0.5, **row} for row in rows]), encoding)
    return read_predictions(path, data, split)


def test_what_is_written_reads_back(tmp_path):
    data = plates(4)
    predictions = detector(data, 0)
    write_predictions(predictions, data, tmp_path / "out.json")
    pd.testing.assert_frame_equal(
        read_predictions(tmp_path / "out.json", data), predictions, atol=2e-3, check_dtype=False
    )


@pytest.mark.parametrize(
    ("data", "row", "expected"),
    [
        (VOC, {"file_name": "D:\\plates\\lotB\\001.jpg", "category_id": 2}, ("lotB/001.jpg", "dent")),
        (VOC, {"file_name": "007.PNG", "category_name": "Dent "}, ("lotB/007.jpg", "dent")),
        (VOC, {"image_id": 7, "category_id": 0}, ("lotB/007.jpg", "pit")),
        (VOC, {"image_id": "铜板.v2", "category_name": "new"}, ("lotB/铜板.v2.jpg", "new")),
        (COCO, {"image_id": 2, "category_id": 5.0}, ("test/c.jpg", "dent")),
        (COCO, {"image_id": 1, "category_id": 0}, ("test/b.jpg", "pit")),
        (COCO, {"image_id": 2, "file_name": "a.jpg", "category_id": 0}, ("val/a.jpg", "pit")),
    ],
)
def test_images_and_classes_are_found_as_detectors_name_them(tmp_path, data, row, expected):
    assert read(tmp_path, data, row, split="test").iloc[0].tolist() == [*expected, 1, 2, 4, 6, 0.5]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings(tmp_path, encoding):
    assert len(read(tmp_path, COCO, {"image_id": 2, "category_id": 0}, encoding=encoding)) == 1


@pytest.mark.parametrize(
    ("data", "rows", "message"),
    [
        (COCO, [{"image_id": 1}], "could be val/a.jpg, test/b.jpg. Say which with --split"),
        (COCO, [{"image_id": 8}, {"image_id": 9}], "not in the data: image_id 8, image_id 9"),
        (COCO, [{"image_id": 2, "category_id": 1}], "class id 1 is not among the data's: 0=pit, 5=dent"),
        (COCO, [{"image_id": 2, "score": 87}], "score outside 0 to 1, on test/c.jpg"),
        (COCO, [{"image_id": 2, "bbox": [5, 5, -1, 2]}], "negative size"),
        (COCO, [{"image_id": 2, "bbox": [5, 5, "nan", 2]}], "not a number"),
        (COCO, [{"image_id": 2, "bbox": [5, 5]}], r"not COCO results .*\[0\]\.bbox"),
        (VOC, [{"file_name": "001.jpg"}], "could be lotA/001.jpg, lotB/001.jpg"),
        (VOC, [{"file_name": "lotB/007.jpg"}, {"file_name": "lotC/007.jpg"}], "both lead to lotB/007.jpg"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, data, rows, message):
    with pytest.raises(NoduleError, match=message):
        read(tmp_path, data, *({"category_id": 0, **row} for row in rows))


@pytest.mark.parametrize("text", ["", '[{"bbox": [1,', "[" * 10**5, '{"annotations": []}'], ids=range(4))
def test_a_broken_file_is_named(tmp_path, text):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(NoduleError, match=r"bad\.json: is not COCO results"):
        read_predictions(tmp_path / "bad.json", VOC)


def test_scored_yolo_files(tmp_path):
    (tmp_path / "lotB").mkdir()
    (tmp_path / "lotB" / "001.txt").write_bytes(
        b"\xef\xbb\xbf1\t0.5 0.5 0.25 0.5 0.9\r\n\r\n0 0 0 0.5 0 0.25 0.25 0.3\r\n"
    )
    (tmp_path / "铜板.v2.txt").write_text("")
    (tmp_path / "classes.txt").write_text("pit\ndent\n")
    (tmp_path / "._001.txt").write_bytes(b"\x00\x05\xff")
    assert read_predictions(tmp_path, VOC).drop(columns="segmentation").to_numpy().tolist() == [
        ["lotB/001.jpg", "dent", 150, 100, 250, 300, 0.9],
        ["lotB/001.jpg", "pit", 0, 0, 200, 100, 0.3],
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0 .5 .5 .1 .1", "no score"),
        ("2 .5 .5 .1 .1 .9", "class id 2 is not among"),
        ("0 50 50 9 9 .9", "not fractions"),
        ("0 0,5", "0,5"),
    ],
)
def test_a_bad_yolo_row_is_named(tmp_path, row, message):
    (tmp_path / "007.txt").write_text(f"0 .5 .5 .1 .1 .9\n{row}\n")
    with pytest.raises(NoduleError, match=rf"007\.txt, line 2: .*{message}"):
        read_predictions(tmp_path, VOC)


TWO = [("dent", 40, 40, 60, 60), ("pit", 140, 40, 160, 60)]
THREE = ("crack", "dent", "pit")


def results(image_id, dent, pit):
    return [{"image_id": image_id, "category_id": id, "bbox": [x, 40, 20, 20]} for id, x in ((dent, 40), (pit, 140))]


def as_coco(*samples, first=1, classes=THREE):
    return dataset(*samples, classes=classes, format="coco", category_ids=dict(enumerate(classes, first)))


def test_an_id_that_is_a_stem_finds_its_image_in_coco_data(tmp_path):
    data = as_coco(sample("a.png", TWO, coco_id=1), sample("001.png", TWO, coco_id=2))
    found = read(tmp_path, data, *results("a", 2, 3), *results(1, 2, 3))
    assert found["image"].tolist() == ["a.png", "a.png", "001.png", "001.png"]


def test_numbers_that_are_stems_and_also_other_images_ids_are_refused(tmp_path):
    data = as_coco(sample("2.png", TWO, coco_id=1), sample("1.png", grid(2), coco_id=2))
    assert set(read(tmp_path, data, *results(1, 2, 3))["image"]) == {"2.png"}
    with pytest.raises(NoduleError, match=r"image_id were the file's stem.*file_name"):
        read(tmp_path, data, *results(2, 2, 3))


@pytest.mark.parametrize(
    ("data", "ids", "remedy"),
    [
        (as_coco(sample("a.png", TWO), first=0, classes=("dent", "pit", "crack")), (1, 2), "Take 1 from"),
        (as_coco(sample("a.png", TWO), first=0), (2, 3), "Take 1 from"),
        (as_coco(sample("a.png", TWO)), (1, 2), "Add 1 to"),
        (dataset(sample("a.png", TWO), classes=THREE), (1, 2), "Add 1 to"),
    ],
)
def test_class_ids_that_are_shifted_by_one_are_refused(tmp_path, data, ids, remedy):
    with pytest.raises(NoduleError, match=f"shifted by one.*{remedy} each id"):
        read(tmp_path, data, *results("a", *ids))


def test_a_detector_that_is_only_wrong_is_scored(tmp_path):
    data = dataset(sample("a.png", TWO), classes=THREE)
    assert read(tmp_path, data, *results("a", 1, 3))["label"].tolist() == ["crack", "pit"]


def test_classes_in_another_order_give_a_warning(tmp_path, caplog):
    data = dataset(*(sample(f"p{i}.png", TWO) for i in range(5)))
    read(tmp_path, data, *(row for i in range(5) for row in results(f"p{i}", 2, 1)))
    assert "read as 1=dent, 2=pit, but lie on 1=pit, 2=dent" in caplog.text


@pytest.mark.parametrize(
    ("bbox", "cause"),
    [([40, 40, 60, 60], "two corners"), ([50, 50, 20, 20], "the centre"), ([0.1, 0.1, 0.05, 0.05], "shares")],
)
def test_another_kind_of_bbox_is_refused(tmp_path, bbox, cause):
    with pytest.raises(NoduleError, match=cause):
        read(tmp_path, dataset(sample("a.png", TWO)), {"image_id": "a", "category_id": 1, "bbox": bbox})


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("0 .93 .125 .125 .05 .05", "score were in column 2. Move it"),
        ("0 .1 .1 .15 .15 .9", "two corners"),
        ("0 .1 .1 .05 .05 .9", "top left corner"),
        ("1 .125 .125 .05 .05 .9\n2 .375 .125 .05 .05 .9", "shifted by one"),
    ],
)
def test_another_kind_of_yolo_row_is_refused(tmp_path, rows, cause):
    (tmp_path / "a.txt").write_text(rows)
    with pytest.raises(NoduleError, match=cause):
        read_predictions(tmp_path, dataset(sample("a.png", TWO)))

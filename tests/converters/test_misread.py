"""Files that are sound in form, but would give wrong labels if they were taken at their word."""

import json

import pytest
from PIL import Image

from nodule_data import write_dataset
from nodule_data.annotation.fix_folder import ACCEPT_ALL, GOOD, HARD
from nodule_data.annotation.open_pages import DONE
from tests.converters import files
from tests.converters.files import BOX, boxes, coco, codes, image, labelme, put, read, shape, splits, stops, voc_object
from tests.converters.test_any_format import FORMATS, annotate
from tests.converters.test_unread import plates, told

HEAD = "filename,xmin,ymin,xmax,ymax,label"
SQUARE = [[10, 20, 30, 20, 30, 40, 10, 40]]


def with_empty(folder, format):
    """`p.jpg` with a box, and `e.jpg` with an empty annotation."""
    image(plates(folder, format, "p") / "e.jpg")
    if format == "coco":
        put(folder / "p.json", coco(images=[{}, {"id": 2, "file_name": "e.jpg"}]))
    else:
        empty = {"labelme": labelme([], imagePath="e.jpg"), "voc": files.voc("", "e.jpg"), "yolo": ""}
        put(annotate(folder, format, "e"), empty[format])
    return folder


def one_box(folder, format, xyxy, name="p"):
    x0, y0, x1, y1 = xyxy
    image(folder / f"{name}.jpg")
    corners = f'xtl="{x0}" ytl="{y0}" xbr="{x1}" ybr="{y1}"'
    extension, text = {
        "labelme": ("json", labelme([shape(points=[[x0, y0], [x1, y1]])], imagePath=f"{name}.jpg")),
        "voc": ("xml", files.voc(voc_object(box=xyxy), f"{name}.jpg")),
        "coco": ("json", coco([{"bbox": [x0, y0, x1 - x0, y1 - y0]}], [{"file_name": f"{name}.jpg"}])),
        "cvat": ("xml", f'<annotations><image name="{name}.jpg"><box label="a" {corners}/></image></annotations>'),
        "dota": ("txt", f"{x0} {y0} {x1} {y0} {x1} {y1} {x0} {y1} a 0"),
        "csv": ("csv", f"{HEAD}\n{name}.jpg,{x0},{y0},{x1},{y1},a"),
    }[format]
    return put(folder / f"{name}.{extension}", text).parent


def assert_doubted(folder, **options):
    """Of `p.jpg` and `e.jpg`, the second is never good."""
    for unlabelled in ("skip", "good", "keep"):
        dataset = read(folder, unlabelled=unlabelled, **options)
        assert [sample.name for sample in dataset.samples if sample.labelled] == ["p.jpg"]
        assert len(dataset.samples) == 1 + (unlabelled == "keep") and codes(dataset).count("maybe-defective") == 1


def assert_good(folder, **options):
    dataset = read(folder, **options)
    assert [sample.name for sample in dataset.samples if sample.labelled and not sample.boxes] == ["e.jpg"]


@pytest.mark.parametrize(("format", "other"), [(a, b) for a in FORMATS for b in [*FORMATS, "masks"] if a != b])
def test_an_empty_file_does_not_outweigh_shapes_in_another_format(tmp_path, format, other):
    with_empty(tmp_path, format)
    if other == "masks":
        mask = Image.new("L", (100, 80))
        mask.paste(255, BOX)
        mask.save(tmp_path / "e_mask.png")
    else:
        annotate(tmp_path / "labels", other, "e")
    assert_doubted(tmp_path, format=format)


def test_an_image_that_is_empty_in_both_formats_is_good(tmp_path):
    put(with_empty(with_empty(tmp_path, "voc"), "yolo") / "e.json", '{"exposure": 3}')
    assert_good(tmp_path)
    assert "classes.txt: is a list of classes" in told(read(tmp_path))


@pytest.mark.parametrize("task", ["stuff", "labels"])
@pytest.mark.parametrize("given", ["", "instances_default.json"])
def test_datumaros_other_files(tmp_path, task, given):
    (with_empty(tmp_path, "coco") / "p.json").rename(tmp_path / "instances_default.json")
    record = {"image_id": 7, "bbox": None} if task == "labels" else {"image_id": 7}
    put(tmp_path / f"{task}_default.json", coco([record], [{"id": 7, "file_name": "e.jpg"}]))
    assert_doubted(tmp_path / given)
    put(tmp_path / f"{task}_default.json", coco([record], [{"id": 7, "file_name": "e.jpg"}], [(1, "OK")]))
    assert_good(tmp_path / given)


def test_flags(tmp_path):
    path = with_empty(tmp_path, "labelme") / "e.json"
    put(path, labelme([], imagePath="e.jpg", flags={"crack": True, "ok": False}))
    assert_doubted(tmp_path)
    harmless = dict.fromkeys((DONE, GOOD, HARD, ACCEPT_ALL, "OK"), True)
    put(path, labelme([], imagePath="e.jpg", flags=harmless | {"crack": False}))
    assert_good(tmp_path)


@pytest.mark.parametrize("format", ["labelme", "voc", "coco", "csv"])
@pytest.mark.parametrize(
    ("name", "bad", "good"),
    [("Status", "NG", "OK"), ("has_defect", "1", "0"), ("ok", "false", "true"), ("note", "fail", "night shift")],
)
def test_a_verdict_in_an_unknown_field(tmp_path, format, name, bad, good):
    for value, check in ((bad, assert_doubted), (good, assert_good)):
        image(one_box(tmp_path, format, BOX) / "e.jpg")
        file, text = {
            "labelme": ("e.json", labelme([], imagePath="e.jpg", **{name: value})),
            "voc": ("e.xml", files.voc(f"<{name}>{value}</{name}>", "e.jpg")),
            "coco": ("p.json", coco(images=[{}, {"id": 2, "file_name": "e.jpg", name: value}])),
            "csv": ("e.csv", f"{HEAD},{name}\ne.jpg,,,,,,{value}"),
        }[format]
        put(tmp_path / file, text)
        check(tmp_path)


def test_a_shape_only_in_an_unknown_column_stops(tmp_path):
    put(one_box(tmp_path, "csv", BOX) / "p.csv", f"{HEAD},polygon\np.jpg,,,,,,10 10 30 10 30 30")
    assert "unknown field 'polygon'" in stops(tmp_path)


@pytest.mark.parametrize("format", ["labelme", "voc", "coco", "cvat", "dota", "csv"])
def test_an_image_whose_only_shape_is_dropped_is_not_good(tmp_path, format):
    assert_doubted(one_box(one_box(tmp_path, format, BOX), format, (0, 0, 0, 0), "e"))
    assert sum(finding.shapes for finding in read(tmp_path).findings) == 1


@pytest.mark.parametrize("row", ["0,0,0,0,OK", "0,0,1,1,No finding"])
def test_a_tables_placeholder_for_a_good_image(tmp_path, row):
    image(one_box(tmp_path, "csv", BOX) / "e.jpg")
    put(tmp_path / "p.csv", f"{HEAD}\np.jpg,10,20,30,40,a\ne.jpg,{row}")
    assert_good(tmp_path)


@pytest.mark.parametrize("format", ["labelme", "voc", "coco", "cvat", "dota", "csv"])
def test_shares_are_not_read_as_pixels(tmp_path, format):
    one_box(one_box(tmp_path, format, BOX), format, (0.2, 0.4, 0.3, 0.6), "e")
    if format == "csv":
        put(tmp_path / "e.csv", f"{HEAD}\np.jpg,10,20,30,40,a\ne.jpg,0.2,0.4,0.3,0.6,a")
    assert "[shares]" in stops(tmp_path)


@pytest.mark.parametrize("format", ["voc", "csv"])
def test_corners_that_run_backwards(tmp_path, format):
    assert "may hold the width and height" in stops(one_box(tmp_path, format, (30, 40, 10, 20)))
    dataset = read(one_box(tmp_path, format, (60, 50, 90, 70), "q"))
    assert boxes(dataset)[0] == ("a", BOX) and codes(dataset) == ["swapped"]


def test_coco_boxes_as_corners(tmp_path):
    def file(*records):
        image(tmp_path / "p.jpg")
        return put(tmp_path / "p.json", coco(records)).parent

    for record in ({"bbox": BOX, "bbox_mode": 0}, {"bbox_mode": 1}, {"segmentation": SQUARE}, {"area": 400}):
        assert boxes(dataset := read(file(record))) == [("a", BOX)] and codes(dataset) == []
    assert "bbox_mode 4" in stops(file({"bbox_mode": 4}))
    assert "two corners" in stops(file({"bbox": BOX, "segmentation": SQUARE}))
    assert "two corners" in stops(file({"bbox": BOX, "area": 400}))
    assert "two corners" in stops(file(*[{"bbox": [60, 50, 70, 60]}] * 3))
    assert codes(read(file({"bbox": [50, 50, 20, 20], "segmentation": SQUARE}))) == ["box-differs"]


@pytest.mark.parametrize(
    ("format", "name", "text"),
    [
        ("coco", "p.json", coco(categories=[(1, "a"), (1, "b")])),
        ("yolo", "data.yaml", "names:\n  0: a\n  0: b"),
        ("masks", "labelmap.txt", "a:1,2,3::\nb:1,2,3::"),
    ],
)
def test_two_classes_with_one_id(tmp_path, format, name, text):
    put(plates(tmp_path, "yolo", "p") / name, text)
    assert " share " in stops(tmp_path, format=format)


@pytest.mark.parametrize(("score", "found"), [(0.02, ["scored"]), (1, []), (None, [])])
@pytest.mark.parametrize("format", ["labelme", "voc", "coco"])
def test_scores_are_named(tmp_path, format, score, found):
    text = {
        "labelme": labelme([shape(score=score)]),
        "voc": files.voc(voc_object(more=f"<score>{score or ''}</score>")),
        "coco": coco([{"score": score}]),
    }
    put(annotate(plates(tmp_path, format, "p"), format), text[format])
    assert codes(read(tmp_path)) == found


@pytest.mark.parametrize("given", ["", "data.yaml"])
def test_a_lots_own_class_list_counts_however_the_dataset_is_given(tmp_path, given):
    put(plates(tmp_path / "A", "yolo", "p") / "classes.txt", "a\nb")
    put(plates(tmp_path / "B", "yolo", "p") / "classes.txt", "b\na")
    put(tmp_path / "data.yaml", "train: A\nval: B\nnames: [a, b]")
    dataset = read(tmp_path / given)
    assert boxes(dataset) == [("a", BOX), ("b", BOX)]
    assert [(finding.code, finding.file) for finding in dataset.findings] == [("class-list", "B/classes.txt")]


def test_label_studios_notes_name_the_classes(tmp_path):
    put(plates(tmp_path, "yolo", "p") / "notes.json", json.dumps({"categories": [{"id": 0, "name": "a"}]}))
    assert codes(read(tmp_path)) == []
    (tmp_path / "classes.txt").unlink()
    assert boxes(dataset := read(tmp_path)) == [("a", BOX)] and codes(dataset) == []


@pytest.mark.parametrize("kind", ["jpg", "png"])
def test_written_masks_read_back_whatever_the_images_are_named(tmp_path, kind):
    for name in ("a", "a_label", "a_mask", "b_gt", "classes", "labels"):
        image(tmp_path / f"in/{name}.{kind}", codec="PNG" if kind == "png" else "JPEG")
        annotate(tmp_path / "in", "voc", name, f"{name}!")
    write_dataset(source := read(tmp_path / "in"), tmp_path / "out", "masks")
    assert boxes(dataset := read(tmp_path / "out")) == boxes(source) and codes(dataset) == []


@pytest.mark.parametrize(
    ("tool", "name", "text"),
    [
        ("VIA", "via.json", '{"p.jpg1": {"regions": [{"shape_attributes": {"name": "rect"}}]}}'),
        ("VIA", "via.csv", 'filename,region_shape_attributes\np.jpg,"{}"'),
        ("Label Studio", "project.json", '[{"annotations": [{"result": [{"value": {"rectanglelabels": ["a"]}}]}]}]'),
        ("Datumaro", "default.json", '{"categories": {"label": {"labels": []}}, "items": []}'),
    ],
)
def test_an_export_that_is_not_read_is_named(tmp_path, tool, name, text):
    put(image(tmp_path / "p.jpg").with_name(name), text)
    assert f"format of {tool}" in (said := stops(tmp_path)) and "COCO" in said


def test_vocs_lists_for_classes_and_other_tasks_give_no_warning(tmp_path):
    plates(tmp_path, "voc", "pq")
    for name, text in {"Main/train": "p", "Main/val": "q", "Main/a_train": "p  1", "Layout/train": "q 1"}.items():
        put(tmp_path / f"ImageSets/{name}.txt", text)
    assert splits(dataset := read(tmp_path)) == {"p.jpg": "train", "q.jpg": "val"}
    assert [finding.severity for finding in dataset.findings] == ["info"]


def test_a_table_with_a_folder_column(tmp_path):
    for lot in "AB":
        image(tmp_path / lot / "p.jpg")
    put(tmp_path / "t.csv", f"folder,{HEAD}\nB,p.jpg,10,20,30,40,b\nA,p.jpg,10,20,30,40,a")
    assert boxes(dataset := read(tmp_path)) == [("a", BOX), ("b", BOX)] and codes(dataset) == []

"""Files as other tools write them keep every byte that a fix does not need."""

import json
import os

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO

from nodule_data import NoduleError, ReadOptions, apply, read_dataset
from nodule_data.converters.edits.json_text import Container
from tests.annotation.reviewer import (
    FORMATS,
    fix_plates,
    image,
    labelme_file,
    labels,
    make_source,
    move,
    rectangle,
    snapshot,
)

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
)
LAYOUTS = st.sampled_from([{}, {"indent": 2}, {"indent": "\t"}, {"separators": (",", ":")}])


@given(JSON, JSON, JSON, LAYOUTS, st.sampled_from(["\n", "\r\n"]))
def test_json_keeps_its_layout(first, old, new, layout, newline):
    text = json.dumps({"first": first, "value": old, "last": 1.50}, **layout).replace("\n", newline)
    document = Container(text)
    assert str(document) == text
    document["value"] = new
    edited = str(document)
    assert json.loads(edited) == {"first": first, "value": new, "last": 1.5}
    assert edited.startswith(text[: text.rindex('"value"')]) and edited.endswith(text[text.rindex('"last"') :])
    assert edited.count("\n") == edited.count(newline)


@pytest.mark.parametrize("format", FORMATS)
def test_a_round_trip_applies_once_and_undoes_to_the_byte(tmp_path, send, format):
    source = make_source(tmp_path / "source", format)
    before, folder = snapshot(source), send(source)
    assert not apply(folder).applied and snapshot(source) == before
    expected = fix_plates(folder)
    result = apply(folder)
    assert (result.added, result.deleted, result.moved, result.renamed, result.new_classes) == (1, 1, 1, 1, ("裂纹",))
    assert labels(source) == expected
    after = snapshot(source)
    assert after.keys() == before.keys()
    assert {str(source / name) for name in after if after[name] != before[name]} == set(result.files)
    assert not any("b." in os.path.basename(file) for file in result.files)
    assert not apply(folder).applied and snapshot(source) == after
    assert apply(folder, undo=True).undone and snapshot(source) == before
    assert apply(folder).applied and snapshot(source) == after


@pytest.mark.parametrize("format", FORMATS)
def test_an_unlabelled_image_gets_a_file_only_when_somebody_says_so(tmp_path, send, format):
    source = make_source(tmp_path / "source", format)
    images = os.path.dirname(read_dataset(source).samples[0].image)
    for name in "def":
        image(source / images / f"{name}.png")
    folder = send(source)
    with folder.shapes("d") as shapes:
        shapes.append(rectangle("pit", (1, 2, 30, 40)))
    with folder.page("e") as page:
        page["flags"]["no defects"] = True
    apply(folder)
    samples = {s.name[-5]: s for s in read_dataset(source, ReadOptions(unlabelled="keep")).samples}
    assert [box.xyxy for box in samples["d"].boxes] == [(1, 2, 30, 40)]
    assert samples["e"].origin.annotation and not samples["e"].boxes
    assert samples["f"].origin.annotation is None
    assert os.path.dirname(samples["d"].origin.annotation) == os.path.dirname(samples["a"].origin.annotation)


@pytest.mark.parametrize("format", FORMATS)
def test_a_renamed_class_is_written_as_the_source_spells_it(tmp_path, send, format):
    source = make_source(tmp_path / "source", format)
    folder = send(source, options=ReadOptions(rename={"pit": "nodule"}))
    with folder.shapes("b") as shapes:
        shapes[0]["label"] = "Nodule"
        shapes.append(rectangle("nodule", (1, 1, 9, 9)))
    assert apply(folder).new_classes == ()
    assert [label for label, _ in labels(source)["b"]] == ["pit"] * 3


def test_of_merged_classes_the_commoner_is_written(tmp_path, send):
    shapes = [
        rectangle(label, (i * 20, 1, i * 20 + 9, 9)) for i, label in enumerate(["scrach", "Scratch", *["scratch"] * 2])
    ]
    file = labelme_file(tmp_path / "source", "a", shapes)
    folder = send(file.parent, options=ReadOptions(rename={"scrach": "scratch"}))
    with folder.shapes("a") as shapes:
        move(shapes[0], (0, 1, 12, 9))
        move(shapes[1], (20, 1, 32, 9))
        shapes.append(rectangle("scratch", (1, 50, 9, 59)))
    apply(folder)
    assert [shape["label"] for shape in json.loads(file.read_text())["shapes"]] == [
        "scrach",
        "Scratch",
        *["scratch"] * 3,
    ]


LABELME = """{
\t"version": "4.5.9", "lot": {"weight": 1.50, "note": "阴极"},
\t"shapes": [
\t\t{"label": "瘤", "points": [[5.0, 5.0], [5.0, 5.0]], "shape_type": "rectangle"},
\t\t{"label": "瘤", "points": [[30.00, 40.00], [-8.25, 10.00]], "shape_type": "rectangle", "by": "line 2"},
\t\t{"label": "瘤", "points": [[60, 10], [70, 10], [65, 2e1]], "group_id": 7},
\t\t{"label": "瘤", "points": [[100, 10], [120, 30]], "shape_type": "rectangle"},
\t\t{"label": "瘤", "points": [[60, 30], [70, 30], [65, 40]], "group_id": 7}
\t],
\t"imagePath": "..\\\\old\\\\a.png", "imageData": null
}"""


@pytest.mark.parametrize(
    ("codec", "mark", "newline"),
    [("utf-8", "", "\n"), ("utf-8", "\ufeff", "\r\n"), ("utf-16-be", "\ufeff", "\r\n"), ("gbk", "", "\r\n")],
)
def test_labelme_changes_only_what_was_fixed(tmp_path, send, codec, mark, newline):
    file = labelme_file(tmp_path / "source", "a", [])
    file.write_bytes((mark + LABELME.replace("\n", newline)).encode(codec))
    folder = send(file.parent, options=ReadOptions(encoding="gbk" if codec == "gbk" else None))
    with folder.shapes("a") as shapes:
        move(shapes[0], (0, 10, 33.5, 40))  # its left edge was clipped on reading
        del shapes[1:3]
        shapes.append(rectangle("坑", (150, 50, 160.5, 60)))
    apply(folder)
    lines = LABELME.replace("[30.00, 40.00]", "[33.5, 40.00]").split("\n")
    lines[7] = '\t\t{"label": "坑", "points": [[150, 50], [160.5, 60]], "group_id": null, "shape_type": "rectangle"}'
    del lines[5]
    assert file.read_bytes() == (mark + newline.join(lines)).encode(codec)


def test_labelme_groups_outlines_and_notes(tmp_path, send):
    part = {"shape_type": "polygon", "group_id": 1}
    file = labelme_file(
        tmp_path / "source",
        "a",
        [
            {"label": "pit", "points": [[10, 10], [20, 10], [15, 20]], "part": "top", **part},
            {"label": "pit", "points": [[10, 30], [20, 30], [15, 40]], "part": "bottom", **part},
            {"label": "dent", "points": [[50, 10], [60, 10], [55, 20]], **part},
            {"label": "dent", "points": [[100, 50], [110, 50]], "shape_type": "circle"},
        ],
    )
    folder = send(file.parent)
    with folder.shapes("a") as shapes:
        shapes[3] |= {"description": "check again", "flags": {"deep": True}}
        shapes[2]["points"].append([50, 22])
        del shapes[0]
    apply(folder)
    bottom, dent, circle = json.loads(file.read_text())["shapes"]
    assert bottom == {"label": "pit", "points": [[10, 30], [20, 30], [15, 40]], "part": "bottom", **part}
    assert dent["points"] == [[50, 10], [60, 10], [55, 20], [50, 22]]
    assert (circle["shape_type"], circle["description"], circle["flags"]) == ("circle", "check again", {"deep": True})
    assert "nodule_" not in file.read_text()


def test_labelme_drawn_on_a_smaller_embedded_copy(tmp_path, send):
    file = labelme_file(tmp_path / "source", "a", [rectangle("pit", (5, 5, 15, 15))], (100, 50), imageData="AAAA")
    image(file.with_suffix(".png"))
    folder = send(file.parent)
    with folder.shapes("a") as shapes:
        move(shapes[0], (10, 10, 40, 30))
        shapes.append(rectangle("pit", (100, 50, 120, 70)))
    apply(folder)
    assert labels(file.parent) == {"a": [("pit", (10, 10, 40, 30)), ("pit", (100, 50, 120, 70))]}
    assert json.loads(file.read_text())["imageData"] == "AAAA"


VOC = """<?xml version='1.0' encoding='GBK'?>
<annotation verified="a>b">
  <!-- 检验 <object> -->
  <size><width>200</width><height>100</height></size>
  <object>
    <name> 擦花 </name><difficult/>
    <part><name>tip</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>
    <bndbox><ymin>11</ymin><xmin> 011 </xmin><xmax>30</xmax><ymax>130</ymax></bndbox>
  </object>
  <object><name>擦花</name><bndbox><xmin>51</xmin><ymin>21</ymin><xmax>70</xmax><ymax>40</ymax></bndbox></object>
  <lot>7</lot>
</annotation>
"""
VOC_OBJECT = """  <object>
    <name>a&amp;b&#128269;</name>
    <pose>Unspecified</pose>
    <truncated>0</truncated>
    <difficult>0</difficult>
    <bndbox>
      <xmin>101</xmin>
      <ymin>51</ymin>
      <xmax>121</xmax>
      <ymax>70</ymax>
    </bndbox>
  </object>
"""


def test_voc_changes_only_what_was_fixed(tmp_path, send):
    image(tmp_path / "source" / "a.png")
    file = tmp_path / "source" / "a.xml"
    file.write_bytes(VOC.replace("\n", "\r\n").encode("gbk"))
    folder = send(file.parent, options=ReadOptions(voc_devkit=True))
    with folder.shapes("a") as shapes:
        move(shapes[0], (10, 14.2, 30, 100))
        shapes[0] |= {"label": "凹陷", "flags": {"difficult": True}}
        shapes[1] = rectangle("a&b🔍", (100, 50.4, 120.7, 70))
    apply(folder)
    lines = (
        VOC.replace(" 擦花 ", " 凹陷 ").replace("<difficult/>", "<difficult>1</difficult>").splitlines(keepends=True)
    )
    lines[7], lines[9] = lines[7].replace("<ymin>11", "<ymin>15"), VOC_OBJECT
    assert file.read_bytes() == "".join(lines).replace("\n", "\r\n").encode("gbk")


def test_coco_boxes_as_corners_keep_their_meaning(tmp_path, send):
    image(tmp_path / "source/a.png")
    record = {"image_id": 1, "category_id": 1, "bbox_mode": 0}
    document = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [record | {"id": 1, "bbox": [10, 10, 20, 20]}, record | {"id": 2, "bbox": [30, 30, 50, 50]}],
        "categories": [{"id": 1, "name": "pit"}],
    }
    (tmp_path / "source/a.json").write_text(json.dumps(document))
    folder = send(tmp_path / "source")
    with folder.shapes("a") as shapes:
        move(shapes[0], (10, 10, 25, 25))
        shapes.append(rectangle("pit", (60, 60, 70, 80)))
    apply(folder)
    (sample,) = read_dataset(tmp_path / "source").samples
    assert [box.xyxy for box in sample.boxes] == [(10, 10, 25, 25), (30, 30, 50, 50), (60, 60, 70, 80)]


def test_coco_keeps_ids_and_stretches_polygons(tmp_path, send):
    for split in ("train", "val"):
        image(tmp_path / "source" / split / f"{split}.png")
        document = {
            "info": {"by": "é"},
            "images": [{"id": 40, "file_name": f"{split}.png", "width": 200, "height": 100, "shift": "night"}],
            "annotations": [
                {"id": 9, "image_id": 40, "category_id": 5, "bbox": [1, 1, 0, 0]},
                {"id": 3, "image_id": 40, "category_id": 5, "bbox": [10, 10, 10, 10], "area": 50, "attributes": {}}
                | {"segmentation": [[10, 10, 20, 10, 10, 20]]},
            ],
            "categories": [{"id": 5, "name": "pit"}],
        }
        (tmp_path / "source" / split / "_annotations.coco.json").write_text(json.dumps(document, indent=1))
    folder = send(tmp_path / "source")
    with folder.shapes("val") as shapes:
        shapes[0] |= rectangle("pit", (10, 10, 30, 20))
        shapes.append(rectangle("凹", (50, 50, 60, 70)))
    apply(folder)
    train, val = (tmp_path / "source" / split / "_annotations.coco.json" for split in ("train", "val"))
    assert val.read_text("ascii") == json.dumps(json.loads(val.read_text()), indent=1)
    coco = COCO(val)
    assert coco.anns[9] == document["annotations"][0] and coco.imgs[40]["shift"] == "night"
    assert coco.anns[3] == document["annotations"][1] | {
        "bbox": [10, 10, 20, 10],
        "area": 100,
        "segmentation": [[10, 10, 30, 10, 10, 20]],
    }
    assert (coco.anns[10]["bbox"], coco.cats[coco.anns[10]["category_id"]]["name"]) == ([50, 50, 10, 20], "凹")
    assert COCO(train).cats == coco.cats and len(COCO(train).anns) == 2


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("data.yaml", "# lot 7\nnames: ['pit', no]\nnc: 2\n", '# lot 7\nnames: [\'pit\', no, "yes", "z"]\nnc: 4\n'),
        ("data.yaml", "names:\r\n- pit\r\n- no # x\r\n", 'names:\r\n- pit\r\n- no # x\r\n- "yes"\r\n- "z"\r\n'),
        (
            "data.yaml",
            "nc: 2\nnames:\n    0: pit\n    1: no",
            'nc: 4\nnames:\n    0: pit\n    1: no\n    2: "yes"\n    3: "z"',
        ),
        ("labels/classes.txt", "pit\r\nno", "pit\r\nno\r\nyes\r\nz"),
        ("classes.txt", None, "0\n1\nyes\nz\n"),
    ],
)
def test_yolo_keeps_rows_and_appends_classes(tmp_path, send, name, old, new):
    source = tmp_path / "source"
    image(source / "images" / "a.png")
    (source / "labels").mkdir()
    (source / "labels" / "a.txt").write_bytes(
        b"0\t.1\t0.2\t0.1\t0.2\r\n\r\n1\t0.5\t0.5\t0.1\t0.1\r\n1\t0.8\t0.5\t0.1\t0.10"
    )
    if old:
        (source / name).write_bytes(old.encode())
    folder = send(source)
    with folder.shapes("a") as shapes:
        move(shapes[0], (10, 10, 30, 40))
        del shapes[1]
        shapes += [rectangle("yes", (0, 0, 20, 10)), rectangle("z", (20, 0, 40, 10))]
    apply(folder)
    assert (source / name).read_bytes() == new.encode()
    assert (source / "labels" / "a.txt").read_bytes() == (
        b"0\t.1\t0.250000\t0.1\t0.300000\r\n\r\n1\t0.8\t0.5\t0.1\t0.10\r\n"
        b"2\t0.050000\t0.050000\t0.100000\t0.100000\r\n3\t0.150000\t0.050000\t0.100000\t0.100000\r\n"
    )
    if name == "data.yaml":
        assert len(yaml.safe_load(new)["names"]) == 4


def test_yolo_adds_a_polygon_among_polygons(tmp_path, send):
    image(tmp_path / "source" / "a.png")
    (tmp_path / "source" / "a.txt").write_text("0 0.1 0.1 0.2 0.1 0.15 0.3\n")
    folder = send(tmp_path / "source")
    with folder.shapes("a") as shapes:
        shapes.append(rectangle("0", (100, 50, 120, 70)))
    apply(folder)
    assert [len(row.split()) for row in (tmp_path / "source" / "a.txt").read_text().splitlines()] == [7, 9]
    assert labels(tmp_path / "source")["a"][1] == ("0", (100, 50, 120, 70))


@pytest.mark.wine_lacks("symbolic links")
def test_a_link_out_of_the_dataset_is_not_written_through(tmp_path, source, send):
    outside = (source / "a.json").rename(tmp_path / "outside.json")
    (source / "a.json").symlink_to(outside)
    folder, before = send(source), snapshot(source)
    fix_plates(folder)
    with pytest.raises(NoduleError, match="leads out of the dataset"):
        apply(folder)
    assert snapshot(source) == before

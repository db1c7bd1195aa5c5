import base64
import json
import subprocess
import sys

import numpy as np
import pytest
from pycocotools.coco import COCO

from nodule_data import load_image, write_dataset
from nodule_data.converters.labelme.abridged import read_abridged
from nodule_data.dataset.masks import encode_mask
from tests.converters.files import BOX, boxes, codes, encoded, image, labelme, put, read, shape, stops

MASK = np.tri(4, 6, dtype=bool) | np.eye(4, 6, 2, dtype=bool)
SHAPES = [
    (shape(points=[[30, 20], [10, 40]]), BOX),
    (shape(points=[[10, 20], [30, 20], [30, 40], [10, 40]]), BOX),
    (shape(points=[["10", "20"], ["30.0", "40"]]), BOX),
    (shape("polygon", [[10, 30], [20, 20], [30, 40]]), BOX),
    (shape(None, [[10, 30], [20, 20], [30, 40]]), BOX),
    (shape("oriented_rectangle", [[10, 30], [20, 20], [30, 30], [20, 40]]), BOX),
    (shape("circle", [[20, 30], [26, 38]]), BOX),
    (shape("line", [[10, 30], [30, 30]]), (10, 28, 30, 32)),
    (shape("linestrip", [[10, 20], [30, 25], [20, 40]]), BOX),
    (shape("point", [[20, 30]]), (18, 28, 22, 32)),
    (shape("points", [[10, 20], [30, 40]]), BOX),
    (shape("mask", [[10, 20], [15, 23]], mask=encode_mask(MASK)), (10, 20, 16, 24)),
]


@pytest.fixture
def plate(tmp_path):
    def write(*shapes, **keys):
        image(tmp_path / "in/p.jpg")
        put(tmp_path / "in/p.json", labelme(list(shapes) or None, **keys))
        return tmp_path / "in"

    return write


@pytest.mark.parametrize(("drawn", "expected"), SHAPES)
def test_each_shape_gives_its_box(plate, drawn, expected):
    dataset = read(plate(drawn))
    assert boxes(dataset) == [("a", expected)]
    assert codes(dataset) == []


def test_a_mask_becomes_rle_and_comes_back(plate, tmp_path):
    write_dataset(read(plate(SHAPES[-1][0])), tmp_path / "out", "coco")
    oracle = COCO(tmp_path / "out/annotations/instances_all.json")
    mask = oracle.annToMask(oracle.anns[1])
    assert (mask[20:24, 10:16] == MASK).all() and mask.sum() == MASK.sum() == oracle.anns[1]["area"]
    assert read(tmp_path / "out").samples[0].boxes[0].shapes[0].mask == encode_mask(MASK)


def test_one_label_and_group_id_is_one_instance(plate):
    far = [[50, 50], [60, 70]]
    folder = plate(shape(group_id=0), shape(label="b", group_id=0), shape(points=far, group_id=0), shape(), shape())
    dataset = read(folder)
    assert boxes(dataset) == [("a", (10, 20, 60, 70)), ("b", BOX), ("a", BOX), ("a", BOX)]
    assert [box.id for box in dataset.samples[0].boxes] == [0, 1, 3, 4]


def test_renaming_does_not_join_instances(plate, tmp_path):
    dataset = read(plate(shape(group_id=1), shape(label="b", group_id=1)), rename={"b": "a"})
    write_dataset(dataset, tmp_path / "out", "labelme")
    assert read(tmp_path / "out").box_count == 2


@pytest.mark.parametrize(
    ("drawn", "code", "kept"),
    [
        (shape(points=[[5, 5], [5, 9]]), "degenerate", []),
        (shape("polygon", [[5, 5]]), "degenerate", []),
        (shape("polygon", [[10, 20], [30, 40]]), "two-point-polygon", [BOX]),
        (shape("polygon", [[10, 20], [30, 20]]), "two-point-polygon", [(10, 18, 30, 22)]),
        (shape(points=[[-5, 70], [20, 90]]), "clipped", [(0, 70, 20, 80)]),
    ],
)
def test_repairs_are_stated(plate, drawn, code, kept):
    dataset = read(plate(drawn, shape()))
    assert codes(dataset) == [code]
    assert [xyxy for _, xyxy in boxes(dataset)] == [*kept, BOX]
    assert dataset.findings[0].shapes == 1 - len(kept)


@pytest.mark.parametrize(
    ("drawn", "cause"),
    [
        (shape(points=[[110, 5], [120, 9]]), "outside the 100x80 image"),
        (shape(points=[[1, "x"], [5, 9]]), "'x' is not a finite number"),
        (shape(points=[[1, "inf"], [5, 9]]), "not a finite number"),
        (shape(points=[[1, float("nan")], [5, 9]]), "NaN"),
        (shape(points=[[1, None], [5, 9]]), "missing"),
        (shape("spline"), "spline"),
        (shape("ellipse", [[1, 1], [5, 1], [1, 9]]), "three points"),
        (shape("mask", mask="AAAA"), "mask"),
        (shape(label=" "), "no label"),
    ],
)
def test_a_bad_shape_stops(plate, drawn, cause):
    told = stops(plate(shape(), drawn))
    assert "p.json" in told and cause in told


@pytest.mark.parametrize(
    ("written", "actual"),
    [
        ("..\\pictures\\x.jpg", "pictures/x.jpg"),
        ("D:\\line 2\\x.jpg", "pictures/x.jpg"),
        ("\\\\server\\share\\x.jpg", "pictures/x.jpg"),
        ("/home/plant/x.bmp", "json/x.jpg"),
        ("X.JPG", "json/x.jpg"),
        ("renamed since.jpg", "json/p.jpg"),
    ],
)
def test_the_image_is_found(tmp_path, written, actual):
    image(tmp_path / actual)
    put(tmp_path / "json/p.json", labelme(imagePath=written))
    assert [sample.name for sample in read(tmp_path).samples] == [actual]


def test_the_image_may_lie_outside_the_folder(tmp_path):
    image(tmp_path / "images/p.jpg")
    put(tmp_path / "json/p.json", labelme(imagePath="..\\images\\p.jpg"))
    assert read(tmp_path / "json").samples[0].image == str(tmp_path / "images/p.jpg")


def test_a_file_outside_is_read_only_if_it_is_an_image(tmp_path):
    put(tmp_path / "secret.jpg", "not a picture")
    put(tmp_path / "in/p.json", labelme(imagePath="../secret.jpg"))
    assert "[unreadable-image]" in stops(tmp_path / "in")


def test_two_equally_good_images_stop(tmp_path):
    image(tmp_path / "x/p.jpg")
    image(tmp_path / "y/p.jpg")
    put(tmp_path / "json/p.json", labelme())
    assert "both x/p.jpg and y/p.jpg" in stops(tmp_path)


def test_another_lots_image_is_not_borrowed(tmp_path):
    image(tmp_path / "lotB/p.jpg")
    put(tmp_path / "lotB/p.json", labelme())
    put(tmp_path / "lotA/p.json", labelme(imageData=encoded(codec="PNG")))
    dataset = read(tmp_path)
    assert [(s.name, s.embedded) for s in dataset.samples] == [("lotA/p.png", True), ("lotB/p.jpg", False)]
    assert load_image(dataset.samples[0]).shape == (80, 100, 3)


@pytest.mark.parametrize("codec", ["JPEG", "PNG", "BMP", "TIFF"])
def test_a_large_embedded_image_is_checked_and_written_whole(tmp_path, codec):
    data = encoded(size=(300, 200), codec=codec)
    put(tmp_path / "in/p.json", labelme(imageData=data, imageWidth=300, imageHeight=200))
    assert len(read_abridged(str(tmp_path / "in/p.json"))) < len(data) / 5
    with open(write_dataset(read(tmp_path / "in"), tmp_path / "out", "yolo").samples[0].image, "rb") as file:
        assert file.read() == base64.b64decode(data)
    put(tmp_path / "in/p.json", labelme(imageData=data[:-4000], imageWidth=300, imageHeight=200))
    assert "[unreadable-image] p.json" in stops(tmp_path / "in")


def test_the_file_wins_over_the_embedded_copy(plate):
    dataset = read(plate(imageData=encoded(size=(50, 40))))
    assert not dataset.samples[0].embedded and boxes(dataset) == [("a", BOX)]


def test_shapes_drawn_on_a_smaller_embedded_copy_follow_the_file(plate):
    dataset = read(plate(imageData=encoded(size=(50, 40)), imageWidth=50, imageHeight=40))
    assert boxes(dataset) == [("a", (20, 40, 60, 80))] and codes(dataset) == ["rescaled"]


def test_keys_may_be_missing(plate):
    folder = plate(version=..., imageWidth=..., imageHeight=..., imageData=..., imagePath=..., flags=None)
    assert boxes(read(folder)) == [("a", BOX)]


def test_unknown_keys_survive(plate, tmp_path):
    folder = plate(shape(depth=3, description="deep", flags={"sure": True}, group_id=7), lot="A", flags={"wet": False})
    write_dataset(read(folder), tmp_path / "out", "labelme")
    document = json.loads((tmp_path / "out/all/p.json").read_bytes())
    assert (document["lot"], document["flags"]) == ("A", {"wet": False})
    assert document["shapes"][0].items() >= {"depth": 3, "description": "deep", "group_id": 7}.items()
    assert document["shapes"][0]["flags"] == {"sure": True}


def test_other_json_is_noted(plate):
    folder = plate()
    put(folder / "list.json", "[1, 2]")
    put(folder / "config.json", '{"port": 1} // comment')
    assert codes(read(folder)) == ["not-annotation"] * 2


def test_labelme_opens_what_is_written(plate, tmp_path):
    write_dataset(read(plate(*(drawn for drawn, _ in SHAPES), flags=None)), tmp_path / "out", "labelme")
    script = "import sys, labelme._label_file as m; print(len(m.read_label_file(filename=sys.argv[1]).shapes))"
    result = subprocess.run([sys.executable, "-c", script, tmp_path / "out/all/p.json"], capture_output=True, text=True)
    assert result.stdout.strip() == str(len(SHAPES)), result.stderr
    document = json.loads((tmp_path / "out/all/p.json").read_text(encoding="utf-8"))
    assert list(document) == ["version", "flags", "shapes", "imagePath", "imageData", "imageHeight", "imageWidth"]
    assert {len(s["points"]) for s in document["shapes"] if s["shape_type"] == "rectangle"} == {2}


@pytest.mark.parametrize(
    ("drawn", "found"),
    [
        (shape("quadrilateral", [[10, 30], [20, 20], [30, 30], [20, 40]], score=None, kie_linking=[]), []),
        (shape("rotation", [[10, 30], [20, 20], [30, 30], [20, 40]], direction=0.79, attributes={}), []),
        (shape("cuboid", [[x + d, y + d] for d in (0, 5) for x in (10, 25) for y in (20, 35)]), []),
        (shape("ellipse", [[30, 20], [10, 40]]), ["ellipse"]),
    ],
)
def test_x_anylabelings_shapes(plate, drawn, found):
    dataset = read(plate(drawn))
    assert boxes(dataset) == [("a", BOX)] and codes(dataset) == found


@pytest.mark.parametrize(("gap", "found"), [(3, []), (15, ["group-apart"])])
def test_parts_of_one_group_that_lie_far_apart_are_reported(plate, gap, found):
    parts = [shape(points=[[i * (5 + gap), 10], [i * (5 + gap) + 5, 15]], group_id=0) for i in range(5)]
    dataset = read(plate(*parts))
    assert dataset.box_count == 1 and codes(dataset) == found


@pytest.mark.parametrize("codec", ["PNG", "JPEG"])
@pytest.mark.parametrize("renamed", ["images", "annotations"])
def test_the_embedded_picture_decides_between_two_images(tmp_path, codec, renamed):
    for own, other in ((1, 2), (2, 1)):
        image(tmp_path / f"{own}.png", codec="PNG", seed=own)
        drawn_on = own if renamed == "images" else other
        data = encoded(codec=codec, seed=drawn_on, quality=95)
        put(
            tmp_path / f"{own}.json", labelme([shape(label=f"on {drawn_on}")], imagePath=f"{other}.png", imageData=data)
        )
    assert [(s.name, s.boxes[0].label) for s in read(tmp_path).samples] == [("1.png", "on 1"), ("2.png", "on 2")]
    put(tmp_path / "1.json", labelme(imagePath="2.png"))
    assert "1.json: its imagePath is 2.png, but its own name points to 1.png" in stops(tmp_path)


def renamed_pairs(folder, earlier_names):
    for name, earlier in earlier_names.items():
        image(folder / f"{name}.png", codec="PNG")
        put(folder / f"{name}.json", labelme([shape(label=f"on {name}")], imagePath=f"{earlier}.png"))


def test_files_that_were_renumbered_with_their_images_stay_with_them(tmp_path):
    renamed_pairs(tmp_path, {4: 3, 5: 4, 6: 5, 7: 7})
    dataset = read(tmp_path)
    assert {s.name: s.boxes[0].label for s in dataset.samples} == {f"{n}.png": f"on {n}" for n in (4, 5, 6, 7)}
    assert [f.file for f in dataset.findings if f.code == "renamed"] == ["5.json", "6.json"]


@pytest.mark.parametrize("earlier_names", [{1: 2, 2: 1}, {1: 2, 2: 2}])
def test_names_that_may_mean_two_things_stop_until_one_pair_is_renamed(tmp_path, earlier_names):
    renamed_pairs(tmp_path, earlier_names)
    assert "give the other image, 2.png, and any label file" in stops(tmp_path)
    for kind in ("png", "json"):
        (tmp_path / f"2.{kind}").rename(tmp_path / f"new.{kind}")
    assert {s.name: s.boxes[0].label for s in read(tmp_path).samples} == {"1.png": "on 1", "new.png": "on 2"}


def test_a_file_whose_image_was_renamed_is_told_to_follow_it(tmp_path):
    renamed_pairs(tmp_path, {1: 1, 2: 2})
    (tmp_path / "2.png").rename(tmp_path / "new.png")
    assert "give this file the same new name" in stops(tmp_path)

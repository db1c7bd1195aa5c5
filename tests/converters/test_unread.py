"""What a reader does not understand is used or named, and an image is good only on evidence."""

import json
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from nodule_data import NoduleError, write_dataset
from tests.converters import files
from tests.converters.files import BOX, boxes, codes, image, labelme, put, read, shape, splits, stops
from tests.converters.test_any_format import FORMATS, annotate

PER_IMAGE = ["labelme", "voc", "yolo"]


def plates(folder, format, names):
    for name in names:
        image(folder / f"{name}.jpg")
        annotate(folder, format, name)
    return folder


def told(dataset):
    return "\n".join(f"[{f.code}] {f.file}: {f.message}" for f in dataset.findings)


@pytest.mark.parametrize(("format", "other"), [(a, b) for a in FORMATS for b in FORMATS if a != b])
@pytest.mark.parametrize("unlabelled", ["skip", "good", "keep"])
def test_an_image_labelled_in_another_format_is_never_good(tmp_path, format, other, unlabelled):
    plates(tmp_path, format, "pq")
    image(tmp_path / "r.jpg")
    path = annotate(tmp_path, other, "r")
    if other == "coco":
        path = path.rename(tmp_path / "export.json")
    dataset = read(tmp_path, format=format, unlabelled=unlabelled)
    assert [sample.name for sample in dataset.samples if sample.labelled] == ["p.jpg", "q.jpg"]
    assert f"[other-format] {path.name}: is not read. To read it, pass --from {other}" in told(dataset)


@pytest.mark.parametrize("format", FORMATS)
def test_an_image_with_a_file_of_an_unknown_kind_is_never_good(tmp_path, format):
    image(plates(tmp_path, format, "pq") / "r.jpg")
    put(tmp_path / "r.npy", b"\x93NUMPY")
    dataset = read(tmp_path, unlabelled="good")
    assert list(splits(dataset)) == ["p.jpg", "q.jpg"] and "[unread-file] r.npy" in told(dataset)


@pytest.mark.parametrize("format", PER_IMAGE)
@pytest.mark.parametrize("written", ["pi%C3%A8ce%201", "pie\u0300ce 1", "pièce 1.jpg"])
def test_other_spellings_of_a_files_name(tmp_path, format, written):
    image(tmp_path / "pièce 1.jpg")
    annotate(tmp_path, format, written)
    dataset = read(tmp_path)
    assert boxes(dataset) == [("a", BOX)] and codes(dataset) == []


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "lists",
    [
        {"train_list.txt": "images/p.jpg Annotations/p.xml", "val_list.txt": "images/q.jpg Annotations/q.xml"},
        {"lists/Train.txt": "D:\\old\\p.JPG\r\n", "lists/valid.txt": '"q.jpg",1'},
        {"ImageSets/Main/trainval.txt": "p\nq", "ImageSets/Main/val.txt": "q"},
    ],
)
def test_split_lists(tmp_path, format, lists):
    plates(tmp_path / "images", format, "pq")
    for name, text in lists.items():
        put(tmp_path / name, text)
    dataset = read(tmp_path)
    assert list(splits(dataset).values()) == ["train", "val"] and codes(dataset) == []


@pytest.mark.parametrize("format", FORMATS)
def test_lists_that_are_not_used_or_name_no_file(tmp_path, format):
    plates(tmp_path, format, "pq")
    put(tmp_path / "train.txt", "p.jpg\nq.jpg\ngone.jpg")
    put(tmp_path / "fold1.txt", "q.jpg")
    dataset = read(tmp_path)
    assert "[listed-missing] train.txt: lists gone.jpg" in told(dataset) and "[unread-file] fold1.txt" in told(dataset)
    assert {finding.severity for finding in dataset.findings} == {"warning"}


@pytest.mark.parametrize("format", FORMATS)
def test_a_lot_that_convert_made_is_reported(tmp_path, format):
    write_dataset(read(plates(tmp_path / "lot1", format, "p")), tmp_path / "lot2", format)
    assert "[earlier-output] lot2" in told(read(tmp_path))
    assert codes(read(tmp_path / "lot2")) == []


def test_json_with_a_list_of_images_is_not_coco(tmp_path):
    put(plates(tmp_path, "labelme", "p") / "camera.json", '{"images": ["x.jpg"], "gain": 2}')
    dataset = read(tmp_path)
    assert dataset.format == "labelme" and codes(dataset) == ["not-annotation"]


def test_an_archive_must_be_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("p.xml", files.voc())
    assert "Unpack it" in stops(tmp_path / "export.zip") and "Unpack it" in stops(tmp_path)


@pytest.mark.parametrize("format", FORMATS)
def test_a_long_box_with_no_height_is_a_line(tmp_path, format):
    image(tmp_path / "p.jpg")
    text = {
        "labelme": labelme([shape(points=[[10, 20], [90, 20]])]),
        "voc": files.voc(files.voc_object(box=(10, 20, 90, 20))),
        "coco": files.coco([{"bbox": [10, 20, 80, 0]}]),
        "yolo": "0 0.5 0.25 0.8 0",
    }
    put(annotate(tmp_path, format), text[format])
    dataset = read(tmp_path)
    assert boxes(dataset) == [("a", (10, 18, 90, 22))] and codes(dataset) == ["thin"]


@pytest.mark.parametrize("format", FORMATS)
def test_further_pages_of_a_tiff_are_reported(tmp_path, format):
    tifffile.imwrite(tmp_path / "p.tif", np.zeros((2, 80, 100), np.uint8), photometric="minisblack")
    annotate(tmp_path, format)
    assert codes(read(tmp_path)) == ["multi-page"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("to", FORMATS)
def test_an_ignored_region_is_no_class_and_outlasts_conversion(tmp_path, format, to):
    plates(tmp_path / "in/x", format, "p")
    image(tmp_path / "in/y/q.jpg")
    annotate(tmp_path / "in/y", format, "q", "__ignore__")
    written = write_dataset(read(tmp_path / "in"), tmp_path / "out", to)
    dataset = read(tmp_path / "out")
    assert dataset.classes == ("a",) and boxes(dataset) == [("a", BOX), ("__ignore__", BOX)]
    assert [sample.boxes[0].crowd for sample in dataset.samples] == [False, True] and codes(dataset) == []
    assert ("crowd" in codes(written)) == (to == "yolo")
    if to == "yolo":
        assert (tmp_path / "out/labels/all/q.txt").read_bytes() == b""


@pytest.mark.parametrize("to", FORMATS)
def test_dropped_outlines_are_reported(tmp_path, to):
    image(tmp_path / "in/p.jpg")
    square = shape("polygon", [[10, 20], [30, 20], [30, 40], [10, 40]])
    put(tmp_path / "in/p.json", labelme([shape("polygon", [[10, 20], [30, 20], [30, 40]]), square, shape()]))
    written = write_dataset(read(tmp_path / "in"), tmp_path / "out", to)
    assert ("[outline-dropped] p.jpg: 1 polygons" in told(written)) == (to in ("voc", "yolo"))


def with_field(path, format, place, name, numbers):
    """Add a field to the file, or to its one shape."""
    text, value = path.read_text(), numbers[0] if len(numbers) == 1 else numbers
    if format == "yolo":
        return put(path, " ".join([text.strip(), *map(str, numbers)]))
    if format == "voc":
        end = {"file": "</annotation>", "shape": "</object>", "inner": "</bndbox>"}[place]
        return put(path, text.replace(end, f"<{name}>{' '.join(map(str, numbers))}</{name}>{end}"))
    document = json.loads(text)
    record = document if place == "file" else document["shapes" if format == "labelme" else "annotations"][0]
    record |= {"attributes": {name: value}} if place == "inner" else {name: value}
    return put(path, json.dumps(document))


names = st.sampled_from(["angle", "rbox", "theta", "offset_x", "contour", "winkel"]) | st.from_regex(
    r"x_[a-z]{1,8}", fullmatch=True
)
numbers = st.lists(st.integers(3, 90) | st.floats(0.01, 0.99).map(lambda v: round(v, 2)), min_size=1, max_size=9)


@given(st.sampled_from(FORMATS), st.sampled_from(["file", "shape", "inner"]), names, numbers)
def test_an_unknown_field_or_column_is_named(format, place, name, numbers):
    with tempfile.TemporaryDirectory() as folder:
        path = annotate(plates(Path(folder), format, "pqr"), format)
        with_field(path, format, place, name, numbers)
        try:
            findings = read(folder).findings
        except NoduleError as error:
            findings = error.findings
    assert any(f.file == path.name and (format == "yolo" or name in f.message) for f in findings)


@given(
    st.sampled_from(FORMATS),
    st.sampled_from(["p", "bare", "boxes", "sub/bare"]),
    st.sampled_from([".csv", ".tsv", ".xml", ".json", ".txt", ".yaml", ".npz", ".dat"]),
    st.sampled_from(["bare.jpg,10,20,30,40,a", "<boxes><b>bare.jpg 1 2 3 4</b></boxes>", '{"bare.jpg": [1, 2, 3, 4]}']),
)
def test_an_unknown_file_is_named(format, stem, extension, text):
    with tempfile.TemporaryDirectory() as folder:
        image(plates(Path(folder), format, "qrs") / "bare.jpg")
        put(Path(folder, stem + extension), text)
        try:
            dataset = read(folder)
        except NoduleError as error:
            assert stem + extension in f"{error} {error.findings}"
        else:
            assert stem + extension in [finding.file for finding in dataset.findings]
            assert boxes(dataset)[-3:] == [("a", BOX)] * 3
            assert "bare" not in stem or all(sample.boxes for sample in dataset.samples)


@pytest.mark.parametrize("format", ["labelme", "voc"])
def test_a_file_with_shapes_only_in_an_unknown_field_is_not_good(tmp_path, format):
    image(tmp_path / "p.jpg")
    path = put(annotate(tmp_path, format), labelme([]) if format == "labelme" else files.voc(""))
    with_field(path, format, "file", "defects", [10, 20, 30, 40])
    assert "unknown field 'defects'" in stops(tmp_path)

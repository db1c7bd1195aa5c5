import pytest
import yaml

from nodule_data import write_dataset
from tests.converters.files import BOX, boxes, codes, image, labelme, put, read, shape, splits, stops

ROW = "1 0.2 0.375 0.2 0.25"


@pytest.fixture
def plate(tmp_path):
    def write(rows=ROW, **files):
        image(tmp_path / "images/p.jpg")
        put(tmp_path / "labels/p.txt", rows)
        for name, text in files.items():
            put(tmp_path / name, text)
        return tmp_path

    return write


@pytest.mark.parametrize(
    "rows",
    [
        f"\r\n{ROW}\r\n\r\n",
        ROW.replace(" ", "\t"),
        f"{ROW} 0.9",
        "1.0 2e-1 .375 0.2 0.25 ",
        "1 0.1 0.25 0.3 0.25 0.3 0.5",
        "1 0.1 0.25 0.3 0.25 0.3 0.5 0.9",
    ],
)
def test_rows(plate, rows):
    assert boxes(read(plate(rows))) == [("1", BOX)]


@pytest.mark.parametrize(
    ("files", "classes"),
    [
        ({"data.yaml": "names: [no, 01]\ndownload: import os; os.abort()"}, ("no", "01")),
        ({"set.yml": "names:\n  1: b\n  0: z"}, ("z", "b")),
        ({"classes.txt": "z\r\nb\r\n"}, ("z", "b")),
        ({"labels/classes.txt": "\ufeffz\nb"}, ("z", "b")),
        ({"obj.names": "z\nb", "README.txt": "Exported in 2024"}, ("z", "b")),
        ({}, ("0", "1")),
    ],
)
def test_class_names(plate, files, classes):
    dataset = read(plate(**files))
    assert dataset.classes == classes and boxes(dataset) == [(classes[1], BOX)]


@pytest.mark.parametrize("name", ["data.yaml", "classes.txt"])
def test_an_empty_class_list_stops(plate, name):
    told = stops(plate(**{name: ""}))
    assert name in told and "empty" in told


def test_each_folder_may_have_its_own_class_list(tmp_path):
    for lot, names in (("x", "a\nb"), ("y", "b\na")):
        image(tmp_path / lot / "p.jpg")
        put(tmp_path / lot / "p.txt", ROW)
        put(tmp_path / lot / "classes.txt", names)
    assert [label for label, _ in boxes(read(tmp_path))] == ["b", "a"]


@pytest.mark.parametrize(
    ("layout", "config", "expected"),
    [
        ("{kind}/{split}", "", ["train", "val"]),
        ("{split}/{kind}", "train: ../train/images\nval: ../valid/images", ["train", "val"]),
        ("{kind}/{split}", "train: [D:/set/images/valid]\ntest: D:\\set\\images\\train", ["test", "train"]),
        ("{kind}/{split}", "train: images\nval: images", ["all", "all"]),
        ("{kind}/{split}", "train: images/valid\ntest: list.txt", ["test", "train"]),
    ],
)
def test_splits(tmp_path, layout, config, expected):
    for split in ("train", "valid"):
        image(tmp_path / layout.format(kind="images", split=split) / "p.jpg")
        put(tmp_path / layout.format(kind="labels", split=split) / "p.txt", ROW)
    put(tmp_path / "list.txt", "./images/train/p.jpg")
    put(tmp_path / "data.yaml", f"names: [a, b]\n{config}")
    assert list(splits(read(tmp_path)).values()) == expected


def test_an_image_with_no_label_file_is_good_but_a_plot_is_not(plate):
    folder = plate()
    image(folder / "images/good.jpg")
    image(folder / "runs/results.png")
    dataset = read(folder)
    assert [len(sample.boxes) for sample in dataset.samples] == [0, 1] and codes(dataset) == [
        "no-label-file",
        "unlabelled",
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [("2 .5 .5 .1 .1", "class 2"), ("1 .5 .5 .1", "4 numbers"), ("1 20 30 20 20", "pixels"), ("1 nan 1 1 1", "nan")],
)
def test_a_bad_row_stops(plate, row, cause):
    told = stops(plate(f"{ROW}\n{row}", **{"classes.txt": "a\nb"}))
    assert "labels/p.txt: shape 2" in told and cause in told


def test_what_is_written(tmp_path):
    names = ["0", "01", 'a: "b" #\\', "no", "结瘤\U0001f600\x85x"]
    for name, shapes in (("bad", [shape(label=name) for name in names]), ("good", [])):
        image(tmp_path / f"in/{name}.jpg")
        put(tmp_path / f"in/{name}.json", labelme(shapes))
    write_dataset(read(tmp_path / "in"), tmp_path / "out", "yolo")
    config = yaml.safe_load((tmp_path / "out/data.yaml").read_bytes())
    assert config == {"train": "images/all", "val": None, "nc": 5, "names": dict(enumerate(names))}
    assert (tmp_path / "out/labels/all/good.txt").read_bytes() == b""

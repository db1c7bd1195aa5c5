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
        ("{kind}/{split}", "test: ./", ["test", "test"]),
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
    [
        ("2 .5 .5 .1 .1", "class 2"),
        ("1 .5 .5 .1", "4 numbers"),
        ("1 20 30 20 20", "pixels"),
        ("1 nan 1 1 1", "nan"),
        (f"{ROW} 90", "90, is not a score"),
        (f"{ROW} {ROW}", "2 rows are on one line"),
        ("1 5 5 9 5 9 9", "pixels"),
    ],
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


def lot(folder, rows=ROW, names="pq"):
    for name in names:
        image(folder / f"images/{name}.jpg")
        put(folder / f"labels/{name}.txt", rows)
    return folder


@pytest.mark.parametrize(
    ("name", "text"), [("data.yaml", "names: [{}, {}]"), ("classes.txt", "{}\n{}"), ("_darknet.labels", "{}\n{}")]
)
def test_each_lot_has_its_own_class_list(tmp_path, name, text):
    put(lot(tmp_path / "x", names="p") / name, text.format("a", "b"))
    put(lot(tmp_path / "y", names="p") / name, text.format("c", "d"))
    assert [label for label, _ in boxes(read(tmp_path))] == ["b", "d"] and codes(read(tmp_path)) == []
    lot(tmp_path / "z")
    assert "z/labels/p.txt: its folder has no class list" in stops(tmp_path)


def test_a_lots_list_outranks_the_yaml_above_it(tmp_path):
    put(tmp_path / "data.yaml", "names: [a, b]")
    put(lot(tmp_path / "y", names="p") / "labels/classes.txt", "c\nd")
    assert [label for label, _ in boxes(read(lot(tmp_path / "x", names="p").parent))] == ["b", "d"]


def test_a_borrowed_or_overruled_class_list_is_reported(plate, tmp_path):
    dataset = read(plate(**{"data.yaml": "names: [a, b]", "classes.txt": "b\na"}))
    assert boxes(dataset) == [("b", BOX)] and codes(dataset) == ["class-list"]
    put(lot(tmp_path / "set/x") / "classes.txt", "a\nb")
    assert [finding.file for finding in read(lot(tmp_path / "set/y").parent).findings] == ["y/labels"]


def test_a_blank_line_keeps_its_id(plate):
    dataset = read(plate(ROW.replace("1", "2", 1), **{"classes.txt": "a\n\nb\nc\n\n"}))
    assert boxes(dataset) == [("b", BOX)] and codes(dataset) == ["class-list"]
    assert "class 1" in stops(plate())


@pytest.mark.parametrize("place", [".", "configs"])
@pytest.mark.parametrize("absolute", [False, True])
def test_a_yaml_means_the_images_that_its_path_leads_to(tmp_path, place, absolute):
    for name in ("plates", "coins"):
        image(lot(tmp_path / name, names=[name]) / "images/good.jpg")
    path = tmp_path / "plates" if absolute else "plates" if place == "." else "../plates"
    dataset = read(put(tmp_path / place / "set.yaml", f"path: {path}\ntrain: images\nnames: [a, b]"))
    assert [s.image for s in dataset.samples] == [str(tmp_path / f"plates/images/{n}.jpg") for n in ("good", "plates")]
    assert dataset.splits == {"train": 2}


def test_a_copied_dataset_is_read_where_it_lies(tmp_path):
    text = f"path: {lot(tmp_path / 'old')}\ntrain: images\nnames: [a, b]"
    dataset = read(put(lot(tmp_path / "new") / "data.yaml", text))
    assert {sample.origin.root for sample in dataset.samples} == {str(tmp_path / "new")}


def test_mostly_missing_label_files_stop(plate):
    folder = plate()
    for name in "qrs":
        image(folder / f"images/{name}.jpg")
    assert "3 of 4 images" in stops(folder)
    assert len(read(folder, skip_bad=True).samples) == 1
    assert [sample.labelled for sample in read(folder, unlabelled="keep").samples] == [True, False, False, False]
    assert len(read(folder, unlabelled="good").samples) == 4


def test_beside_a_lost_label_file_no_image_is_presumed_good(tmp_path):
    image(lot(tmp_path) / "images/renamed.jpg")
    put(tmp_path / "labels/r.txt", ROW)
    assert list(splits(read(tmp_path, skip_bad=True))) == ["images/p.jpg", "images/q.jpg"]


def test_key_points_are_told_from_polygons_over_the_whole_set(tmp_path):
    dataset = read(lot(tmp_path, f"{ROW} 0.15 0.3 2 0.25 0.4 1"))
    assert boxes(dataset) == [("1", BOX)] * 2 and codes(dataset) == ["unread-field"]
    lot(tmp_path, "1 0.7 0.7 0.1 0.1 0.68 0.7 0.72 0.71")
    assert "kpt_shape: [2, 2]" in stops(tmp_path)
    put(tmp_path / "data.yaml", "names: [a, b]\nkpt_shape: [2, 2]")
    assert boxes(read(tmp_path)) == [("b", (65, 52, 75, 60))] * 2
    put(tmp_path / "data.yaml", "names: [a, b]\ntask: segment")
    assert boxes(read(tmp_path)) == [("b", (10, 8, 72, 56.8))] * 2


def test_rows_that_ran_together_are_reported(tmp_path):
    put(lot(tmp_path, names="pqr") / "labels/p.txt", ROW + ROW)
    assert ("extra-column", "labels/p.txt") in [(f.code, f.file) for f in read(tmp_path).findings]


def test_yolov5_gets_the_full_path(plate, tmp_path):
    out = tmp_path / ".out"
    write_dataset(read(plate()), out, "yolo")
    ours, theirs = (yaml.safe_load((out / name).read_bytes()) for name in ("data.yaml", "yolov5.yaml"))
    assert theirs == ours | {"path": str(out)}
    put(out / "data.yaml", "train: images/all\nnames: [x, y]")
    assert read(out).classes == ("x", "y")

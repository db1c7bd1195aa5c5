import os
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from nodule_data import load_image, read_dataset, write_dataset
from nodule_data.system import parallel, text
from tests.converters import files
from tests.converters.files import BOX, boxes, codes, image, labelme, picture, put, read, shape, splits, stops

FORMATS = ["labelme", "voc", "coco", "yolo"]


def annotate(folder, format, name="p", label="a", encoding="utf-8"):
    """One box on `name`.jpg. Returns the annotation file."""
    extension, content = {
        "labelme": ("json", labelme([shape(label=label)], imagePath=f"{name}.jpg")),
        "voc": ("xml", files.voc(files.voc_object(label), f"{name}.jpg")),
        "coco": ("json", files.coco(images=[{"file_name": f"{name}.jpg"}], categories=[(1, label)])),
        "yolo": ("txt", "0 0.2 0.375 0.2 0.25\n"),
    }[format]
    if format == "yolo":
        put(folder / "classes.txt", label.encode(encoding))
    return put(folder / f"{name}.{extension}", content.encode(encoding))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode(tmp_path, format, encoding):
    image(tmp_path / "铜板 [1].v2.JPG")
    annotate(tmp_path, format, "铜板 [1].v2", "结瘤", encoding)
    assert boxes(read(tmp_path)) == [("结瘤", BOX)]


@pytest.mark.parametrize("format", FORMATS)
def test_another_encoding_must_be_named(tmp_path, format):
    image(tmp_path / "p.jpg")
    annotate(tmp_path, format, label="结瘤", encoding="gbk")
    assert "--encoding" in stops(tmp_path)
    assert boxes(read(tmp_path, encoding="gbk")) == [("结瘤", BOX)]


def test_chinese_under_the_c_locale(tmp_path, cli):
    image(tmp_path / "铜/板.jpg")
    annotate(tmp_path / "铜", "labelme", "板", "结瘤")
    environment = os.environ | {"LANG": "C", "LC_ALL": "C", "PYTHONIOENCODING": "ascii"}
    cli("convert", tmp_path / "铜", tmp_path / "出", "--to", "yolo", env=environment)
    assert boxes(read(tmp_path / "出")) == [("结瘤", BOX)]


def test_spellings_of_a_label(tmp_path):
    image(tmp_path / "p.jpg")
    put(tmp_path / "p.json", labelme([shape(label=label) for label in ("Bara", "bara", "bara \0", "z")]))
    assert read(tmp_path).classes == ("bara", "z") and "label-spelling" in codes(read(tmp_path))
    assert read(tmp_path, classes=("z", "Bara", "bara")).classes == ("z", "Bara", "bara")
    assert read(tmp_path, classes=("new", "z")).classes == ("new", "z", "bara")
    assert read(tmp_path, rename={"bara": "z"}).classes == ("z",)
    assert "unknown-rename" in codes(read(tmp_path, rename={"typo": "z"}))


@pytest.mark.parametrize("to", FORMATS)
def test_names_that_would_collide_or_that_windows_forbids(tmp_path, to):
    names = ["lotA/001.jpg", "lotB/001.jpg", "lotA_001.jpg", "a.jpg", "a.png", "A.jpg", "con.jpg", "x?.jpg", "b.jpg"]
    names = names[:5] if os.name == "nt" else names
    for i, name in enumerate(names):
        image(tmp_path / "in" / name, codec="PNG" if "png" in name else "JPEG", seed=i)
        put(tmp_path / f"in/{i}.json", labelme([shape(label=str(i))], imagePath=name))
    write_dataset(read(tmp_path / "in"), tmp_path / "out", to)
    samples = read(tmp_path / "out").samples
    stems = {os.path.splitext(os.path.basename(sample.name))[0].lower() for sample in samples}
    assert len(stems) == len(names) and not stems & {"con", "x?"}
    for sample in samples:
        with open(sample.image, "rb") as file:
            assert file.read() == (tmp_path / "in" / names[int(sample.boxes[0].label)]).read_bytes()


@pytest.mark.parametrize(
    ("codec", "name"), [("JPEG", "p.jpg"), ("PNG", "p.png"), ("TIFF", "p.tif"), ("WEBP", "p.webp")]
)
@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_orientation(tmp_path, codec, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = image(tmp_path / "in" / name, codec=codec, exif=exif, size=(80, 100) if orientation > 4 else (100, 80))
    annotate(tmp_path / "in", "voc")
    with open(path, "rb") as file:
        upright = np.asarray(ImageOps.exif_transpose(Image.open(file)), float)
    dataset = read(tmp_path / "in")
    assert np.abs(load_image(dataset.samples[0]) - upright).mean() < 1
    written = Image.open(write_dataset(dataset, tmp_path / "out", "coco").samples[0].image)
    assert written.getexif().get(0x0112, 1) == 1 and np.abs(np.asarray(written) - upright).mean() < 1


@pytest.mark.parametrize(
    ("codec", "mode"),
    [("BMP", "RGB"), ("PNG", "P"), ("PNG", "RGBA"), ("PNG", "LA"), ("JPEG", "L"), ("TIFF", "RGB"), ("PNG", "1")],
)
def test_what_a_jpg_may_really_be(tmp_path, codec, mode):
    path = image(tmp_path / "p.jpg", codec=codec, mode=mode)
    annotate(tmp_path, "voc")
    assert np.abs(load_image(read(tmp_path).samples[0]) - np.asarray(Image.open(path).convert("RGB"), float)).max() < 2


@pytest.mark.parametrize("extension", [".png", ".tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_deep_images_share_one_recorded_mapping(tmp_path, extension, channels):
    for name, top in (("dim", 2040), ("bright", 4080)):
        pixels = np.zeros((80, 100, channels), np.uint16)
        pixels[0, 0] = top
        put(tmp_path / f"in/{name}{extension}", bytes(cv2.imencode(extension, pixels)[1]))
        annotate(tmp_path / "in", "voc", name)
    write_dataset(read(tmp_path / "in"), tmp_path / "out", "yolo")
    dataset = read(tmp_path / "out")
    assert [load_image(sample, dataset.intensity).max() for sample in dataset.samples] == [255, 128]


@pytest.mark.parametrize("format", FORMATS[:3])
def test_an_image_with_no_annotation(tmp_path, format):
    for name in ("p", "q"):
        image(tmp_path / f"{name}.jpg")
    annotate(tmp_path, format)
    assert codes(read(tmp_path)) == ["unlabelled"] and len(read(tmp_path).samples) == 1
    assert [(s.labelled, len(s.boxes)) for s in read(tmp_path, unlabelled="good").samples] == [(True, 1), (True, 0)]


@pytest.mark.parametrize("format", FORMATS[:3])
@pytest.mark.parametrize("length", [0, 70])
def test_an_empty_or_cut_off_annotation_stops(tmp_path, format, length):
    image(tmp_path / "p.jpg")
    path = annotate(tmp_path, format)
    path.write_bytes(path.read_bytes()[:length])
    told = stops(tmp_path)
    assert path.name in told and ("cut off" if length else "empty") in told


@pytest.mark.parametrize("codec", ["JPEG", "PNG", "BMP", "TIFF", "WEBP"])
def test_a_cut_off_image_stops_but_trailing_data_does_not(tmp_path, codec):
    annotate(tmp_path, "voc")
    put(tmp_path / "p.jpg", picture(codec=codec) + b"camera data")
    assert read(tmp_path).box_count == 1
    put(tmp_path / "p.jpg", picture(codec=codec)[:-900])
    assert "[unreadable-image] p.jpg" in stops(tmp_path)


@pytest.mark.parametrize("format", ["labelme", "voc", "yolo"])
def test_every_problem_is_listed_and_skip_bad_leaves_whole_images_out(tmp_path, format):
    for name in ("sound", "broken"):
        image(tmp_path / f"{name}.jpg")
    paths = [annotate(tmp_path, format, name) for name in ("sound", "broken", "orphan")]
    paths[1].write_bytes(paths[1].read_bytes()[:-9])
    told = stops(tmp_path)
    assert paths[1].name in told and f"[missing-image] {paths[2].name}" in told
    dataset = read(tmp_path, skip_bad=True, unlabelled="good")
    assert list(splits(dataset)) == ["sound.jpg"] and {f.severity for f in dataset.findings} == {"warning"}


def test_junk_and_earlier_outputs_are_ignored(tmp_path):
    image(tmp_path / "p.jpg")
    annotate(tmp_path, "labelme")
    for name in ("__MACOSX/p.json", "._p.json", "._p.jpg", "Thumbs.db", ".ipynb_checkpoints/p.json", ".old/p.jpg"):
        put(tmp_path / name, b"\0\5\x16\7")
    write_dataset(read(tmp_path), tmp_path / "out", "labelme")
    if os.name == "posix":
        (tmp_path / "loop").symlink_to(tmp_path)
        (tmp_path / "above").symlink_to(tmp_path.parent)
        (tmp_path / "self").symlink_to("self")
    assert list(splits(read(tmp_path))) == ["p.jpg"] and codes(read(tmp_path)) == ["earlier-output"]


def test_two_formats_that_label_different_images_stop(tmp_path):
    for name, format in (("p", "labelme"), ("q", "voc")):
        image(tmp_path / f"{name}.jpg")
        annotate(tmp_path, format, name)
    assert "--from" in stops(tmp_path)
    assert list(splits(read(tmp_path, format="voc"))) == ["q.jpg"]


def test_limits(tmp_path, monkeypatch):
    path = annotate(tmp_path, "labelme")
    header = b"IHDR" + struct.pack(">IIBBBBB", 40_000, 40_000, 8, 2, 0, 0, 0)
    png = picture(codec="PNG")
    put(tmp_path / "p.jpg", png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    assert "limit" in stops(tmp_path)
    image(tmp_path / "p.jpg")
    put(path, '{"shapes": ' + "[" * 10**5 + "]" * 10**5 + "}")
    assert "nested too deeply" in stops(tmp_path)
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 1000)
    assert "limit" in stops(tmp_path)


def test_merging(tmp_path):
    for folder, format, label in (("x/set", "voc", "Pit"), ("y/set", "yolo", "hole")):
        image(tmp_path / folder / "p.jpg")
        annotate(tmp_path / folder, format, label=label)
    dataset = read([tmp_path / "x/set", tmp_path / "y/set"], rename={"hole": "Pit"})
    assert list(splits(dataset)) == ["x/set/p.jpg", "y/set/p.jpg"] and boxes(dataset) == [("Pit", BOX)] * 2
    write_dataset(dataset, tmp_path / "out", "coco")
    originals = read(tmp_path / "out", rename={"Pit": "pit"}).originals
    assert originals[str(tmp_path / "y/set")].options.rename["hole"] == "pit"


@pytest.mark.parametrize("fork", [parallel.FORK, False])
def test_workers_give_what_one_process_does(tmp_path, monkeypatch, fork):
    for i in range(6):
        image(tmp_path / f"in/{i}.jpg")
        annotate(tmp_path / "in", "voc", str(i), str(i % 2))
    alone = read_dataset(tmp_path / "in")
    for name, value in {"FORK": fork, "_MIN_ITEMS_FORK": 1, "_MIN_ITEMS_SPAWN": 1, "cores": lambda: 2}.items():
        monkeypatch.setattr(parallel, name, value)
    assert read_dataset(tmp_path / "in") == alone
    assert len(write_dataset(alone, tmp_path / "out", "yolo").samples) == len(list(tmp_path.glob("out/*/all/*.txt")))

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_mask

from nodule_data import convert, read_dataset
from tests.converters.files import boxes, codes, image, labelme, put, read, shape, splits, stops

A, B = (10, 20, 30, 40), (60, 10, 70, 15)


def pixels(a=255, b=0):
    values = np.zeros((80, 100, *np.shape(a)), np.uint8)
    values[20:40, 10:30], values[10:15, 60:70] = a, b
    return values


def save(path, values, mode=None, palette=None):
    picture = Image.fromarray(values)
    if palette:
        picture.putpalette(palette)
    (picture.convert(mode) if mode else picture).save(put(path, b""))


def pair(folder, values, name="p", **options):
    image(folder / "images" / f"{name}.jpg")
    save(folder / "masks" / f"{name}.png", values, **options)


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("p.jpg", "p.png"),
        ("p.bmp", "P.PNG"),
        ("p.png", "p_mask.png"),
        ("kos01/p.jpg", "kos01/p_label.bmp"),
        ("images/p.png", "masks/p.png"),
        ("images/p.jpg", "Masks/p.jpg"),
        ("images/p.jpg", "gt/p.jpg.png"),
        ("train_images/p.png", "train_masks/p_GT.tif"),
        ("lot/JPEGImages/p.jpg", "lot/SegmentationClass/p.png"),
        ("images/p_gt.png", "annotations/p_gt.png"),
    ],
)
def test_each_region_is_a_defect_wherever_the_mask_lies(tmp_path, photo, mask):
    image(tmp_path / photo, codec={"jpg": "JPEG"}.get(photo[-3:], photo[-3:]))
    save(tmp_path / mask, pixels(255, 255))
    dataset = read(tmp_path, unlabelled="good")
    assert [sample.name for sample in dataset.samples] == [photo] and codes(dataset) == ["unnamed-class"]
    assert boxes(dataset) == [("defect", A), ("defect", B)]


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (pixels(), {"mode": "1"}),
        (pixels(), {"mode": "RGB"}),
        (pixels(), {"mode": "RGBA"}),
        (pixels(), {"mode": "P"}),
        (pixels(1), {}),
        (1 - pixels(1), {"palette": [255] * 3 + [0] * 3}),
        (pixels((0, 0, 0, 255)), {}),
        (pixels().astype(np.uint16) * 257, {}),
    ],
)
def test_a_binary_mask_however_it_was_saved(tmp_path, values, options):
    pair(tmp_path, values, **options)
    assert boxes(read(tmp_path)) == [("defect", A)]


@pytest.mark.parametrize(
    ("values", "palette", "name", "text"),
    [
        (pixels(1, 2), None, "classes.txt", "pit\ndent\n"),
        (pixels(1, 2), None, "classes.txt", "\ufeffBackground\r\npit\r\ndent\r\n\r\n"),
        (pixels(1, 2), [0, 0, 0, 128, 0, 0, 0, 128, 0], "class_names.txt", "_background_\npit\ndent"),
        (pixels((9, 0, 0), (0, 9, 0)), None, "labelmap.txt", "# label\ndent:0,9,0::\nbackground:0,0,0::\npit:9,0,0::"),
    ],
)
def test_values_and_colours_get_their_names_from_a_list(tmp_path, values, palette, name, text):
    pair(tmp_path, values, palette=palette)
    put(tmp_path / name, text)
    dataset = read(tmp_path)
    assert sorted(boxes(dataset)) == [("dent", B), ("pit", A)] and not codes(dataset)
    assert sorted(dataset.classes) == ["dent", "pit"]


def test_what_255_means_is_judged_over_all_masks(tmp_path):
    for i in range(20):
        pair(tmp_path, pixels(255), f"p{i:02}")
    assert read(tmp_path).classes == ("defect",)
    pair(tmp_path, pixels(1, 2), "p01")  # not among those that are looked at first
    dataset = read(tmp_path)
    assert dataset.classes == ("1", "2") and dataset.samples[0].boxes[0].crowd and "ignored-region" in codes(dataset)


def test_soft_edges_are_cut_at_half_and_the_folder_is_the_class(tmp_path):
    soft = pixels()
    soft[20:40, 30], soft[20:40, 9] = range(130, 150), range(100, 120)
    for folder, values in (("MT_Crack", soft), ("MT_Fray", pixels(0)), ("MT_Free", pixels(0))):
        image(tmp_path / folder / "Imgs" / "p.jpg")
        save(tmp_path / folder / "Imgs" / "p.png", values)
    dataset = read(tmp_path)
    assert boxes(dataset) == [("MT_Crack", (10, 20, 31, 40))] and len(dataset.samples) == 3
    assert codes(dataset) == ["empty-mask", "unnamed-class"]
    soft[70:73, 80:83] = 90
    save(tmp_path / "MT_Crack/Imgs/p.png", soft)
    assert boxes(dataset := read(tmp_path))[1][1] == (80, 70, 83, 73) and "faint-mark" in codes(dataset)


def test_lots_are_not_classes(tmp_path):
    pair(tmp_path / "monday", pixels())
    pair(tmp_path / "tuesday", pixels(0, 255))
    assert boxes(read(tmp_path)) == [("defect", A), ("defect", B)]


def test_mvtec(tmp_path):
    for folder in ("test/bent", "test/scratch", "test/good", "train/good", "test/not_good"):
        image(tmp_path / "nut" / folder / "000.png", codec="PNG")
    save(tmp_path / "nut/ground_truth/bent/000_mask.png", pixels())
    save(tmp_path / "nut/ground_truth/scratch/000_mask.png", pixels(0, 255))
    dataset = read(tmp_path)
    assert boxes(dataset) == [("bent", A), ("scratch", B)] and codes(dataset) == ["unlabelled", "unnamed-class"]
    assert list(splits(dataset).values()) == ["test", "test", "test", "train"]
    (tmp_path / "nut/test/bent/000.png").unlink()
    assert "[missing-image] nut/ground_truth/bent/000_mask.png" in stops(tmp_path)


def test_an_image_may_have_a_mask_for_each_class(tmp_path):
    image(tmp_path / "images/p.jpg")
    save(tmp_path / "masks/pit/p.png", pixels())
    save(tmp_path / "masks/dent/p.png", pixels(0, 255))
    assert boxes(read(tmp_path)) == [("dent", B), ("pit", A)]


def test_a_photograph_is_no_mask_and_a_mask_is_no_photograph(tmp_path):
    for name in ("a.jpg", "b.jpg"):
        image(tmp_path / name)
    image(tmp_path / "b.png", codec="PNG")
    assert "no annotations can be read" in stops(tmp_path)
    save(tmp_path / "a.png", pixels())
    dataset = read(tmp_path)
    assert list(splits(dataset)) == ["a.jpg"] and codes(dataset).count("unlabelled") == 2
    save(tmp_path / "lost.png", pixels())
    assert "[missing-image] lost.png" in stops(tmp_path, unlabelled="good")


def test_masks_beside_another_format_are_named_and_make_no_image_good(tmp_path):
    for name in "pq":
        image(tmp_path / f"{name}.jpg")
        save(tmp_path / f"{name}_mask.png", pixels())
    put(tmp_path / "p.json", labelme())
    dataset = read(tmp_path, unlabelled="good")
    assert list(splits(dataset)) == ["p.jpg"] and codes(dataset) == ["other-format", "other-format", "unlabelled"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pixels()[:40], "declares 100x40, but images/p.jpg is 100x80"),
        (pixels(3), "value 3 is not among the 2 classes"),
        (np.random.default_rng(0).integers(0, 255, (80, 100), np.uint8), "looks like a photograph"),
    ],
)
def test_a_bad_mask_stops(tmp_path, values, message):
    pair(tmp_path, values)
    put(tmp_path / "classes.txt", "pit\ndent")
    assert message in stops(tmp_path, format="masks")


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 999))
def test_every_pixel_survives_coco_and_yolo_seg(tmp_path_factory, seed):
    folder, values = tmp_path_factory.mktemp("trip"), np.zeros((80, 100), np.uint8)
    values[:12, -14:] = np.random.default_rng(seed).choice(3, (12, 14), p=(0.3, 0.6, 0.1))  # with holes and islands
    pair(folder / "in", values)
    put(folder / "in/classes.txt", "pit\ndent")
    for to in ("coco", "yolo-seg"):
        convert(folder / "in", folder / to, to)
        convert(folder / to, folder / f"{to}-masks", "masks")
        assert np.array_equal(Image.open(folder / f"{to}-masks/masks/all/p.png"), values)
        again = read_dataset(folder / f"{to}-masks")
        assert again.samples[0].origin.root == str(folder / "in") and not codes(again)


def test_polygons_are_filled_as_in_coco_and_keep_their_ids(tmp_path):
    points = [(60.25, 10.0), (90.2, 15.75), (70.5, 40.4)]
    image(tmp_path / "in/p.jpg")
    put(tmp_path / "in/p.json", labelme([shape("polygon", points), shape(), shape(points=((25, 20), (35, 30)))]))
    assert codes(convert(tmp_path / "in", tmp_path / "out", "masks")) == ["no-outline", "regions-differ"]
    expected = coco_mask.decode(coco_mask.frPyObjects([np.ravel(points).tolist()], 80, 100))[..., 0]
    assert np.array_equal(np.asarray(Image.open(tmp_path / "out/masks/all/p.png"))[:, 50:], expected[:, 50:])
    assert [(box.id, box.xyxy[0]) for box in read(tmp_path / "out").samples[0].boxes] == [(1, 10), (0, 60)]


def test_ultralytics_takes_each_kind_of_shape_as_one_polygon(tmp_path):
    from ultralytics.data.utils import verify_image_label

    parts = [shape("polygon", ((x, 50), (x + 5, 50), (x, 60)), group_id=1) for x in (40, 48)]
    drawn = [
        shape(),
        shape("polygon", ((90, 5), (130, 5), (90, 25))),
        shape("linestrip", ((5, 70), (25, 70))),
        shape("circle", ((70, 40), (75, 40))),
        shape("point", ((50, 10),)),
    ]
    image(tmp_path / "in/p.jpg")
    put(tmp_path / "in/p.json", labelme(drawn + parts))
    convert(tmp_path / "in", tmp_path / "out", "yolo-seg")
    files = str(tmp_path / "out/images/all/p.jpg"), str(tmp_path / "out/labels/all/p.txt")
    _, rows, _, segments, *_ = verify_image_label((*files, "", False, 1, 0, 0, False))
    assert len(rows) == len(segments) == 6
    before, after = ([xyxy for _, xyxy in boxes(read(tmp_path / name))] for name in ("in", "out"))
    assert np.allclose(before, after, atol=1.01)


def test_magnetic_tile_goes_to_coco_and_back_with_each_mask_whole(real_data, tmp_path):
    convert(real_data / "magnetic-tile", tmp_path / "coco", "coco", images="link")
    written = convert(tmp_path / "coco", tmp_path / "masks", "masks", images="link")
    assert len(written.samples) == 512
    for sample in written.samples:
        before = np.asarray(Image.open((real_data / "magnetic-tile" / sample.origin.name).with_suffix(".png"))) > 127
        after = Image.open((tmp_path / "masks" / sample.name.replace("images", "masks")).with_suffix(".png"))
        folder = sample.origin.name.partition("/")[0]
        assert np.array_equal(after, before * (written.classes.index(folder) + 1 if before.any() else 0))


def test_a_mask_that_is_cut_off_makes_no_image_good(tmp_path):
    pair(tmp_path, pixels())
    put(tmp_path / "masks/p.png", (tmp_path / "masks/p.png").read_bytes()[:60])
    assert "[unreadable-image] masks/p.png" in stops(tmp_path, unlabelled="good")

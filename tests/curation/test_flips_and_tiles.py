"""Flips and tiles: shapes must move with the pixels."""

import gc
import pickle
import shutil
import tracemalloc
from collections import Counter

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from PIL import Image

from nodule_data import NoduleError, audit, convert, expand, load_image, read_dataset, split, tile, write_dataset
from nodule_data.curation.flips import FLIPS, flip
from nodule_data.curation.split.split import training_splits
from nodule_data.dataset.geometry import box_to_original, shape_bounds, union
from nodule_data.dataset.masks import decode_mask, encode_mask
from nodule_data.dataset.model import Box, Dataset, Origin, Sample, Shape
from nodule_data.workflows.synthetic_plates import generate_plates

points = st.tuples(st.integers(4, 296).map(float), st.integers(4, 96).map(float))
shapes = st.one_of(
    st.builds(Shape, st.sampled_from(["polygon", "linestrip"]), st.lists(points, min_size=3, max_size=6).map(tuple)),
    st.builds(Shape, st.sampled_from(["rectangle", "line"]), st.tuples(points, points)),
    points.map(lambda p: Shape("circle", (p, (p[0] + 4, p[1])))),
    points.map(lambda p: Shape("mask", (p, (p[0] + 2, p[1] + 2)), encode_mask(np.tri(3)))),
).filter(lambda shape: shape.kind == "line" or all(np.ptp(np.reshape(shape_bounds(shape), (2, 2)), axis=0)))


def plate(*drawn, split="train", size=(300, 100)):
    boxes = tuple(Box("a", shape_bounds(shape), number, (shape,)) for number, shape in enumerate(drawn))
    return Sample("p.png", "p.png", *size, Origin("/", "p.png", "labelme"), boxes, split)


@given(st.lists(shapes, max_size=4), st.sampled_from(FLIPS))
def test_a_flip_twice_is_the_identity(drawn, how):
    twice = flip(flip(plate(*drawn), how), how)
    assert twice.boxes == plate(*drawn).boxes
    assert not (twice.transform.flip_h or twice.transform.flip_v)


@pytest.mark.parametrize(("extension", "least_db"), [("png", np.inf), ("bmp", np.inf), ("tif", np.inf), ("jpg", 45)])
def test_flipped_pixels(tmp_path, save, extension, least_db):
    noise = np.random.default_rng(0).integers(0, 256, (75, 101, 3), np.uint8)
    save(tmp_path / "src" / f"p.{extension}", Image.fromarray(noise))
    convert(tmp_path / "src", tmp_path / "out", "coco", flip="h,v,hv")
    images = {path.stem: cv2.imread(str(path)) for path in (tmp_path / "out/images/all").iterdir()}
    for name, code in (("p_h", 1), ("p_v", 0), ("p_hv", -1)):
        error = np.mean((images[name].astype(float) - cv2.flip(images["p"], code)) ** 2)
        assert error <= 255**2 / 10 ** (least_db / 10)


def test_only_train_is_flipped_unless_asked(plates):
    dataset = split(plates)
    assert expand(dataset).splits == {"train": 128, "val": 4, "test": 4}
    assert expand(expand(dataset, "h")).splits == {"train": 128, "val": 4, "test": 4}
    assert expand(dataset, "v", "train,test").splits == {"train": 64, "val": 4, "test": 8}
    for arguments, cause in ((("x",), "not flips"), (("h", "tset"), "No split named tset")):
        with pytest.raises(NoduleError, match=cause):
            expand(dataset, *arguments)


def test_a_copy_never_takes_a_photographs_name(tmp_path, surface, save):
    save(tmp_path / "a.jpg", surface(0))
    save(tmp_path / "a_h.jpg", surface(1))
    assert [sample.name for sample in expand(tmp_path, "h").samples] == ["a.jpg", "a_h-2.jpg", "a_h.jpg", "a_h_h.jpg"]


def test_copies_of_an_unsplit_dataset_do_not_leak_later(plates, tmp_path, surface, save):
    save(plates / "turned.jpg", surface(7).rotate(25, Image.Resampling.BILINEAR))
    convert(plates, tmp_path / "copies", "yolo", tile=96, flip="h")
    result = split(tmp_path / "copies")
    assert len({(sample.origin.name, sample.split) for sample in result.samples}) == 41
    assert {s.group for s in result.samples if s.origin.name in ("turned.jpg", "plate7.jpg")} == {
        "images/all/plate7_x0_y0.jpg"
    }
    assert not audit(result).count("error")


@given(st.lists(shapes, min_size=1, max_size=4), st.integers(32, 120), st.sampled_from([0, 0.2, 0.5]))
def test_every_box_is_on_a_tile_and_leads_back(drawn, size, overlap):
    original = plate(*drawn)
    seen = set()
    for piece in tile(Dataset((original,), ("a",)), size, overlap).samples:
        for box in piece.boxes:
            x0, y0, x1, y1 = box.xyxy
            assert 0 <= x0 < x1 <= piece.width and 0 <= y0 < y1 <= piece.height
            whole = original.boxes[box.id].xyxy
            assert union([whole, box_to_original(box.xyxy, piece.origin.transform)]) == pytest.approx(whole, abs=2)
            seen.add(box.id)
    assert seen == set(range(len(drawn)))


def test_a_diagonal_scratch_is_labelled_only_where_it_runs():
    scratch = plate(Shape("linestrip", ((0.0, 0.0), (200.0, 160.0))), size=(200, 200))
    tiles = tile(Dataset((scratch,), ("a",)), 100, overlap=0, empty=0).samples
    assert {piece.name: [box.xyxy for box in piece.boxes] for piece in tiles} == {
        "p_x0_y0.png": [(0, 0, 100, 80)],
        "p_x100_y100.png": [(25, 0, 100, 60)],
    }


def test_a_mask_is_cut_with_the_tile():
    mask = plate(Shape("mask", ((95.0, 0.0), (104.0, 9.0)), encode_mask(np.ones((10, 10)))))
    pieces = [piece.boxes[0] for piece in tile(Dataset((mask,), ("a",)), 100, overlap=0, empty=0).samples]
    assert [(box.xyxy, decode_mask(box.shapes[0].mask).shape) for box in pieces] == [
        ((95, 0, 100, 10), (10, 5)),
        ((0, 0, 5, 10), (10, 5)),
    ]


@pytest.mark.parametrize(("name", "empty", "count"), [("train", 0.25, 6), ("train", 0, 1), ("test", 0, 21)])
def test_a_share_of_empty_tiles_is_kept(name, empty, count):
    strip = plate(Shape("rectangle", ((5.0, 5.0), (20.0, 20.0))), split=name, size=(2100, 100))
    tiled = tile(Dataset((strip,), ("a",)), 100, overlap=0, empty=empty)
    assert tiled.splits == {name: count}


def test_boxes_sit_on_their_defects_after_tiling_and_flipping(tmp_path, save):
    pixels = np.zeros((150, 400), np.uint8)
    pixels[20:50, 90:135] = 255
    save(tmp_path / "src/p.png", Image.fromarray(pixels), [("a", "rectangle", [[90, 20], [135, 50]])])
    convert(tmp_path / "src", tmp_path / "out", "voc", tile=120, empty=0, flip="h,v,hv")
    samples = read_dataset(tmp_path / "out").samples
    assert len(samples) == 16
    for sample in samples:
        x, y, width, height = cv2.boundingRect(load_image(sample, grey=True))
        assert [box.xyxy for box in sample.boxes] == [(x, y, x + width, y + height)]


@pytest.mark.parametrize("to", ["coco", "voc", "yolo", "labelme"])
def test_derived_boxes_write_the_same_files_as_tuples(tmp_path, to):
    derived = expand(tile(generate_plates(tmp_path / "plates", 4, size=(96, 64)), 48))
    plain = replace(derived, samples=tuple(replace(sample, boxes=tuple(sample.boxes)) for sample in derived.samples))
    assert derived == plain == pickle.loads(pickle.dumps(derived)) and derived.box_count
    written = []
    for dataset in (derived, plain):
        convert(dataset, tmp_path / "out", to, overwrite=True, lazy=True)
        written.append({path: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")})
    assert written[0] == written[1]


def test_flips_and_tiles_hold_no_boxes_of_their_own():
    nodules = (Shape("rectangle", ((x, y), (x + 5, y + 5))) for x in range(0, 300, 6) for y in range(0, 100, 6))
    dataset = Dataset((plate(*nodules),), ("a",))
    tracemalloc.start()
    derived = expand(tile(dataset, 100))
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 20 * derived.box_count


def test_a_bent_shape_that_is_cut_in_two_has_no_bridge():
    hook = Shape("polygon", ((80, 10), (150, 10), (150, 60), (80, 60), (80, 50), (140, 50), (140, 20), (80, 20)))
    (box,) = tile(Dataset((plate(hook),), ("a",)), 100, overlap=0, empty=0).samples[0].boxes
    assert sorted(map(shape_bounds, box.shapes)) == [(80, 10, 100, 20), (80, 50, 100, 60)]


@pytest.fixture
def unsplit_tiles(tmp_path, surface, save):
    """Ten plates of 12 tiles each, with a defect on the first."""
    for number in range(10):
        save(tmp_path / "plates" / f"{number}.png", surface(number, 256, 192))
    assert convert(tmp_path / "plates", tmp_path / "tiles", "yolo", tile=64, overlap=0).splits["all"] < 30
    return read_dataset(tmp_path / "tiles")


@pytest.mark.parametrize("divide", [split, training_splits])
def test_tiles_that_are_held_out_later_get_their_empty_ones_back(unsplit_tiles, divide, tmp_path):
    convert(divide(unsplit_tiles), tmp_path / "out", "coco")
    result = read_dataset(tmp_path / "out")
    counts = Counter((sample.split == "train", sample.origin.name) for sample in result.samples)
    assert len(counts) == 10 and all(count <= 3 if train else count == 12 for (train, _), count in counts.items())
    for sample in result.subset("test").samples:
        window, whole = sample.origin.transform, np.asarray(Image.open(tmp_path / "plates" / sample.origin.name))
        assert (load_image(sample, grey=True) == whole[window.y : window.y + 64, window.x : window.x + 64]).all()


def test_empty_tiles_that_cannot_come_back_are_reported(unsplit_tiles, tmp_path):
    shutil.rmtree(tmp_path / "plates")
    assert "missing-tiles" in {finding.code for finding in training_splits(unsplit_tiles).findings}


def test_a_photograph_s_signature_is_stored_once_and_read_back_for_every_tile(plates, tmp_path):
    tiles = tile(plates, 64, empty=1)
    write_dataset(tiles, tmp_path / "out", "coco")
    assert len(tiles.samples) > 40 == (tmp_path / "out" / "nodule-data.json").read_text().count('"signature"')
    signatures = {sample.origin.name: sample.origin.signature for sample in tiles.samples}
    assert all(s.origin.signature == signatures[s.origin.name] for s in read_dataset(tmp_path / "out").samples)

import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodule_data import NoduleError, write_dataset
from nodule_data.converters.class_names import fold
from nodule_data.dataset.geometry import box_to_original, compose, transform_box
from nodule_data.dataset.identity import identify
from nodule_data.dataset.model import Transform
from tests.converters.files import image, labelme, put, read, shape
from tests.converters.test_any_format import FORMATS, annotate
from tests.converters.test_labelme import SHAPES

labels = st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1, max_size=6).filter(fold)
points = st.tuples(st.floats(-10, 110).map(lambda v: round(v, 3)), st.integers(-10, 90))
COUNTS = {"rectangle": 2, "circle": 2, "line": 2, "point": 1, "polygon": 4, "linestrip": 3}
shapes = st.one_of(
    st.builds(shape, st.just(kind), st.lists(points, min_size=n, max_size=n), labels, group_id=st.none() | st.just(1))
    for kind, n in COUNTS.items()
)
plates = st.lists(st.tuples(st.sampled_from(["train", "val", "test"]), st.lists(shapes, max_size=5)), max_size=4)


def write_source(folder, plates):
    for i, (split, drawn) in enumerate([("train", [shape()]), *plates]):
        image(folder / f"{split}/{i}.jpg")
        put(folder / f"{split}/{i}.json", labelme(drawn, imagePath=f"{i}.jpg"))
    return read(folder, skip_bad=True)


@given(plates, st.lists(st.sampled_from(FORMATS), min_size=1, max_size=4))
def test_any_chain_of_conversions_keeps_the_dataset(plates, chain):
    with tempfile.TemporaryDirectory() as folder:
        source = dataset = write_source(Path(folder, "in"), plates)
        originals = identify(source.samples)
        for step, to in enumerate(chain):
            write_dataset(dataset, Path(folder, str(step)), to)
            dataset = read(Path(folder, str(step)))
    assert dataset.classes == source.classes
    for before, after in zip(originals, sorted(dataset.samples, key=lambda s: s.origin.name), strict=True):
        assert (after.origin, after.split) == (before.origin, before.split)
        assert [(b.label, b.id) for b in after.boxes] == [(b.label, b.id) for b in before.boxes]
        assert [b.xyxy for b in after.boxes] == [pytest.approx(b.xyxy, abs=1e-3) for b in before.boxes]


@given(plates)
def test_shapes_in_equal_shapes_out_plus_findings(plates):
    with tempfile.TemporaryDirectory() as folder:
        dataset = write_source(Path(folder), plates)
    kept = sum(len(box.shapes) or 1 for sample in dataset.samples for box in sample.boxes)
    assert kept + sum(f.shapes for f in dataset.findings) == 1 + sum(len(drawn) for _, drawn in plates)


transforms = st.builds(Transform, *[st.integers(0, 9)] * 2, *[st.integers(40, 60)] * 2, st.booleans(), st.booleans())


@given(transforms, transforms)
def test_transforms_compose_and_lead_back(first, second):
    with tempfile.TemporaryDirectory() as folder:
        sample = write_source(Path(folder), [("val", [drawn for drawn, _ in SHAPES])]).samples[1]
    for box in sample.boxes:
        moved = transform_box(transform_box(box, first), second)
        assert moved == transform_box(box, compose(first, second))
        assert box_to_original(moved.xyxy, compose(first, second)) == box.xyxy


@pytest.mark.parametrize("format", FORMATS)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 6), st.binary(max_size=4)), min_size=1, max_size=3))
def test_a_damaged_file_is_read_or_named(format, damage):
    with tempfile.TemporaryDirectory() as folder:
        image(Path(folder, "p.jpg"))
        path = annotate(Path(folder), format)
        data = bytearray(path.read_bytes())
        for place, length, junk in damage:
            start = int(place * len(data))
            data[start : start + length] = junk
        path.write_bytes(data)
        try:
            dataset = read(folder)
        except NoduleError as error:
            assert path.name in f"{error} {error.findings}"
        else:
            assert all(0 <= box.xyxy[0] < box.xyxy[2] <= 100 for sample in dataset.samples for box in sample.boxes)

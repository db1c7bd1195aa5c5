import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from nodule_data.annotation.suggestions import from_predictions
from nodule_data.converters.predictions.frame import predictions_frame
from nodule_data.inference.card import ModelCard
from nodule_data.inference.predictor import Predictor
from nodule_data.system.findings import NoduleError
from tests.inference.red_marks import CLASSES, painted, see_red


def only_outline(card, shape, size):
    found = Predictor(card, see_red, batch=2).detect(painted(shape, *size))
    (outline,) = found.outlines
    drawn = shapely.MultiPolygon([shapely.Polygon(ring) for ring in outline])
    assert drawn.is_valid and shapely.box(*found.xyxy[0]).covers(drawn)
    return found, (drawn & shape).area / (drawn | shape).area


@given(st.floats(20, 100), st.floats(20, 70), st.floats(5, 18), st.sampled_from([1, 2]))
def test_a_disc_keeps_its_place_and_area(x, y, radius, zoom):
    disc = shapely.Point(x * zoom, y * zoom).buffer(radius * zoom)
    found, iou = only_outline(ModelCard(CLASSES, 128, outlines=True), disc, (128 * zoom, 90 * zoom))
    assert iou > 0.85
    assert found.areas[0] == pytest.approx(disc.area, rel=0.1)
    assert found.lengths[0] == pytest.approx(2 * radius * zoom, abs=1.5 * zoom)


@pytest.mark.parametrize("overlap", [31, 48])
def test_a_scratch_across_seams_is_one_outline(overlap):
    scratch = shapely.LineString([(15, 30), (390, 70)]).buffer(3)
    card = ModelCard(CLASSES, 128, scale=1.0, overlap=overlap, outlines=True)
    found, iou = only_outline(card, scratch, (401, 150))
    assert len(found.outlines[0]) == 1 and iou > 0.9


def test_a_class_that_was_drawn_only_with_boxes_keeps_its_box():
    pixels = painted(shapely.Polygon([(10, 10), (50, 10), (10, 40)]).buffer(2), 128, 64)
    boxed, outlined = (
        Predictor(ModelCard(CLASSES, 128, outlines=True, box_classes=(name,)), see_red).detect(pixels) for name in "ba"
    )
    assert (boxed.outlines, boxed.lengths.tolist(), boxed.areas.tolist()) == (((),), [44], [44 * 34])
    assert outlined.lengths[0] > 50
    frame = predictions_frame(["boxed", "outlined"], CLASSES, [boxed, outlined])
    assert frame.segmentation.isna().tolist() == [True, False]
    suggestions = from_predictions(frame, {"b": 0.5}).suggestions
    assert not suggestions["boxed"][0].polygon and suggestions["outlined"][0].polygon


def test_separate_parts_are_kept_largest_first_and_specks_are_not():
    parts = shapely.union_all([shapely.box(10, 10, 30, 50), shapely.box(34, 10, 80, 50), shapely.box(84, 20, 88, 24)])
    found, _ = only_outline(ModelCard(CLASSES, 128, outlines=True), parts, (128, 64))
    assert [cv2.contourArea(ring) for ring in found.outlines[0]] == pytest.approx([1840, 800], rel=0.03)


@pytest.mark.parametrize("box", [(8, 8, 24, 20), (9, 9, 9.1, 9.1), (0, 0, 32, 32)])
def test_a_map_that_shows_nothing_leaves_the_whole_box(box):
    output = np.array([[[*box, 0.9]]], np.float32), np.full((1, 4, 4, 16), -5, np.float32)
    predictor = Predictor(ModelCard(("a",), 32, outlines=True), lambda _: output)
    found = predictor.detect(np.zeros((32, 32, 3), np.uint8))
    assert found.areas == pytest.approx([shapely.box(*box).area], rel=1e-3)


@pytest.mark.parametrize(
    ("maps", "cause"),
    [
        ((), "does not hold the outlines"),
        ((1, 2, 4, 16), "does not hold the outlines"),
        ((1, 4, 4, 16), "not a number"),
    ],
)
def test_missing_or_damaged_maps_are_refused(maps, cause):
    output = np.zeros((1, 1, 5), np.float32), *([np.full(maps, np.nan, np.float32)] if maps else [])
    with pytest.raises(NoduleError, match=cause):
        Predictor(ModelCard(("a",), 32, outlines=True), lambda _: output).detect(np.zeros((32, 32, 3), np.uint8))

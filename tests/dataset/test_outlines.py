import numpy as np
import pytest

from nodule_data.dataset.geometry import polygon_area, shape_bounds
from nodule_data.dataset.model import Box, Shape
from nodule_data.dataset.outlines import has_outline
from nodule_data.dataset.rasters import filled, shape_rings
from nodule_data.inference.boxes import Detections

SQUARE = ((0, 0), (9, 0), (9, 9), (0, 9))
CROSSED = ((10, 10), (60, 60), (60, 10), (10, 60))


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ((), False),
        ((Shape("rectangle", SQUARE[::2]),), False),
        ((Shape("point", SQUARE[:1]),), False),
        ((Shape("polygon", SQUARE),), False),
        ((Shape("polygon", SQUARE + SQUARE[:1]),), False),
        ((Shape("polygon", SQUARE[:3]),), True),
        ((Shape("polygon", CROSSED),), True),
        ((Shape("circle", SQUARE[:2]),), True),
        ((Shape("linestrip", SQUARE[:3]),), True),
    ],
)
def test_a_label_has_an_outline_if_it_tells_more_than_its_box(shapes, expected):
    assert has_outline(Box("pit", (0, 0, 9, 9), shapes=shapes)) is expected


def test_length_and_area_come_from_the_outline_else_from_the_box():
    columns = np.array([[0, 0, 40, 30], [0, 0, 9, 9]], np.float32), np.ones(2), np.zeros(2, int)
    triangle, square = np.array([(0, 0), (40, 0), (0, 30)], np.float32), np.array(SQUARE, np.float32)
    boxes, outlined = Detections(*columns), Detections(*columns, ((triangle,), (square,)))
    assert (boxes.lengths.tolist(), boxes.areas.tolist()) == ([40, 9], [1200, 81])
    first = outlined.take(np.array([True, False]))
    assert (first.lengths.tolist(), first.areas.tolist()) == ([50], [600])
    assert len(list(outlined)) == 3


@pytest.mark.parametrize(
    ("shape", "area"),
    [
        (Shape("line", ((10, 40), (90, 40))), 320),
        (Shape("line", ((10, 40), (90, 44))), 320),
        (Shape("line", ((10, 10), (70, 90))), 400),
        (Shape("linestrip", ((10, 10), (60, 10), (60, 60))), 400),
        (Shape("line", ((10, 0), (90, 0))), 160),  # half of it is off the image
        (Shape("line", ((10, 10), (10, 10))), 11.3),
        (Shape("polygon", CROSSED), 1250),
    ],
)
def test_a_line_is_4_px_thick_at_any_angle_and_a_crossed_polygon_is_its_two_halves(shape, area):
    assert sum(map(polygon_area, shape_rings(shape, 100, 100))) == pytest.approx(area, rel=0.01)
    _, inside = filled(Box("pit", shape_bounds(shape), shapes=(shape,)), 100, 100)
    assert inside.sum() == pytest.approx(area, rel=0.03, abs=2)

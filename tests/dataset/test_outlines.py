import numpy as np
import pytest

from nodule_data.dataset.model import Box, Shape
from nodule_data.dataset.outlines import has_outline
from nodule_data.inference.boxes import Detections

SQUARE = ((0, 0), (9, 0), (9, 9), (0, 9))


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ((), False),
        ((Shape("rectangle", SQUARE[::2]),), False),
        ((Shape("point", SQUARE[:1]),), False),
        ((Shape("polygon", SQUARE),), False),
        ((Shape("polygon", SQUARE + SQUARE[:1]),), False),
        ((Shape("polygon", SQUARE[:3]),), True),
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

import numpy as np
import pytest

from nodule_data.inference.boxes import Detections
from nodule_data.line.line_file import CameraSetup, Rule
from nodule_data.line.rules import Specification
from nodule_data.line.view import View

# A slanting scratch of 100 x 5 px, and the same again with a second part of 10 x 10 px.
SCRATCH = np.array([(13, 10), (93, 70), (90, 74), (10, 14)], np.float32)
SPOT = np.array([(70, 20), (80, 20), (80, 30), (70, 30)], np.float32)
BOXES = np.array([(10, 10, 93, 74)] * 2, np.float32), np.array([0.9, 0.8]), np.zeros(2, int)
OUTLINED = Detections(*BOXES, ((SCRATCH,), (SCRATCH, SPOT)))


@pytest.mark.parametrize(
    "camera",
    [CameraSetup(mm_per_pixel=0.5), CameraSetup(corners=((0, 0), (200, 0), (200, 100), (0, 100)), plate_mm=(100, 50))],
)
def test_millimetres_come_from_the_outline(camera):
    measured = View(camera, (200, 100)).measure(OUTLINED)
    assert measured.lengths == pytest.approx([50.06] * 2, abs=0.01)
    assert measured.areas == pytest.approx([125, 150])
    assert measured.covered == pytest.approx(150)
    assert measured.take(np.array([True, False])).covered == pytest.approx(125)
    assert measured.take(np.empty(0, int)).covered == 0


@pytest.mark.parametrize(
    ("rule", "by_outline", "by_box"),
    [(Rule(grade="Poor", size_mm=45), "Poor", "Good"), (Rule(grade="Poor", area_percent=5), "Good", "Poor")],
)
def test_rules_judge_a_slanting_scratch_by_its_outline(rule, by_outline, by_box):
    view, specification = View(CameraSetup(mm_per_pixel=0.5), (200, 100)), Specification(("a",), None, [rule])
    assert specification.grade([view.measure(OUTLINED)])[0] == by_outline
    assert specification.grade([view.measure(Detections(*BOXES))])[0] == by_box


def test_a_defect_without_an_outline_is_measured_by_its_box_beside_one_that_has_one():
    measured = View(CameraSetup(mm_per_pixel=0.5), (200, 100)).measure(Detections(*BOXES, ((), (SCRATCH,))))
    assert measured.lengths == pytest.approx([41.5, 50.06], abs=0.01)
    assert measured.areas == pytest.approx([41.5 * 32, 125])


@pytest.mark.parametrize(("edge", "lengths"), [(40, [37]), (20, []), (95, [100])])
def test_a_scratch_that_leaves_the_region_counts_with_the_part_inside(edge, lengths):
    camera = CameraSetup(mm_per_pixel=1, region=((0, 0), (edge, 0), (edge, 100), (0, 100)))
    assert View(camera, (200, 100)).measure(OUTLINED.take([0])).lengths == pytest.approx(lengths, abs=2)


def test_a_long_box_that_leaves_the_region_counts():
    camera = CameraSetup(mm_per_pixel=1, region=((0, 0), (60, 0), (60, 100), (0, 100)))
    found = Detections(np.array([(10, 10, 190, 14), (52, 30, 72, 50)], np.float32), *BOXES[1:])
    assert View(camera, (200, 100)).measure(found).lengths == pytest.approx([180])

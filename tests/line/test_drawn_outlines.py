"""The station and the saved pictures draw a defect's outline, and not its box."""

import cv2
import numpy as np
import shapely
from PySide6.QtWidgets import QApplication

from nodule_data.inference.card import ModelCard
from nodule_data.inference.predictor import Predictor
from nodule_data.line.frame import Frame
from nodule_data.line.grader import Grader
from nodule_data.line.options import LineOptions
from nodule_data.line.pictures import annotated_jpeg, class_colour
from nodule_data.line.station.viewer import Viewer
from tests.inference.test_outline_maps import CLASSES, painted, see_red

SIZE = 640, 480


def test_a_disc_is_drawn_round(tmp_path):
    frame = Frame("disc.png", painted(shapely.Point(320, 240).buffer(100), *SIZE), SIZE)
    grader = Grader(Predictor(ModelCard(CLASSES, SIZE[0], outlines=True), see_red), LineOptions())
    (verdict,) = grader.grade(frame).verdicts
    _ = QApplication.instance() or QApplication(["test", "-platform", "offscreen"])
    viewer = Viewer()
    viewer.resize(*SIZE)
    viewer.show_frame(frame, verdict)
    viewer.grab().save(str(tmp_path / "station.png"))
    saved = cv2.imdecode(np.frombuffer(annotated_jpeg(frame, verdict), np.uint8), cv2.IMREAD_COLOR)[-SIZE[1] :]
    for bgr in (cv2.imread(str(tmp_path / "station.png")), saved):
        ys, xs = np.nonzero(np.abs(bgr[200:, :, 1].astype(int) - class_colour(1)[1]) < 80)  # below the caption
        radii = np.hypot(xs - 320, ys + 200 - 240)
        assert len(radii) > 200 and 96 < radii.min() <= radii.max() < 104

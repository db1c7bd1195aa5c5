"""The real window, driven by Qt's test input on its offscreen platform."""

import threading
import time

import cv2
import pytest
from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit, QToolBar

from nodule_data.inference.detector import Detector
from nodule_data.line.log import LineLog
from nodule_data.line.station.feed import Setup
from nodule_data.line.station.window import Window
from tests.inference.spots import CARD, encoded, plate, write_plates, write_video


@pytest.fixture(scope="module")
def app():
    app = QApplication.instance() or QApplication(["test", "-platform", "offscreen"])
    app.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    return app


@pytest.fixture
def logbook(tmp_path):
    with LineLog(tmp_path / "line.sqlite") as logbook:
        yield logbook


@pytest.fixture
def window(app, logbook):
    window = Window(logbook, Setup(device="cpu"))
    window.show()
    yield window
    window.close()


def wait(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        QApplication.processEvents()
        time.sleep(0.005)


def click(window, action, path=None):
    """Press a toolbar button, and type `path` into the file dialog that it opens."""

    def answer():
        dialog = QApplication.activeModalWidget()
        dialog.findChild(QLineEdit).setText(str(path))
        QFileDialog.accept(dialog)

    if path:
        QTimer.singleShot(0, answer)
    QTest.mouseClick(window.findChild(QToolBar).widgetForAction(action), Qt.MouseButton.LeftButton)


def verdict(window):
    return window.verdict.count.text(), window.verdict.grade.text()


def test_pick_a_model_and_a_video_then_read_history_and_totals(window, logbook, spot_files, tmp_path):
    video = write_video(tmp_path / "line.avi", [plate(3), plate(0) * 0, plate(31), plate(101)], fps=5)
    click(window, window.pick_model, spot_files["openvino"])
    click(window, window.pick_file, video)
    click(window, window.pause)
    for expected in [("3", "✔ Good"), ("-", "? Error"), ("31", "▲ Neutral"), ("101", "✖ Poor")]:
        click(window, window.next)
        wait(lambda expected=expected: verdict(window) == expected)
    click(window, window.pause)
    wait(lambda: "End of the source" in window.status.text())
    assert [window.history.item(row, 1).text() for row in range(window.history.rowCount())] == ["101", "31", "", "3"]
    assert [number.text() for number in window.shift.numbers.values()] == ["1"] * 4
    click(window, window.export, tmp_path / "shift.csv")
    assert len((tmp_path / "shift.csv").read_bytes().splitlines()) == 5

    again = Window(logbook, Setup())
    assert (again.history.rowCount(), again.shift.totals) == (4, window.shift.totals)
    QTest.mouseClick(again.shift.restart, Qt.MouseButton.LeftButton)
    assert sum(Window(logbook, Setup()).shift.totals.values()) == 0


def test_sliders_act_on_a_paused_frame_without_the_network(window, logbook, spot_model, tmp_path):
    pixels, calls = plate(29, faint=4), []
    pixels[8:16, 16:24, 2] = 200  # a weaker twin beside the first nodule

    def counted(images):
        calls.append(threading.current_thread())
        return spot_model.forward(images)

    window.start(Detector(CARD, counted), str(write_video(tmp_path / "line.avi", [pixels] * 50)))
    click(window, window.pause)
    click(window, window.next)
    wait(lambda: verdict(window) == ("29", "✔ Good"))
    passes, before = len(calls), window.viewer.grab().toImage()

    QTest.keyClick(window.thresholds.conf, Qt.Key.Key_PageDown)
    assert verdict(window) == ("33", "▲ Neutral")
    assert "logged as 29, Good" in window.verdict.detail.text()
    assert window.viewer.grab().toImage() != before
    QTest.keyClick(window.thresholds.iou, Qt.Key.Key_End)
    assert verdict(window)[0] == "34"
    assert len(calls) == passes
    assert threading.main_thread() not in calls

    click(window, window.save, tmp_path / "saved.jpg")
    assert cv2.imread(str(tmp_path / "saved.jpg")).shape[1] == 640
    click(window, window.next)
    wait(lambda: window.history.rowCount() == 2)
    assert [(plate.count, plate.conf, plate.iou) for plate in logbook.latest(2)] == [(34, 0.4, 0.99), (29, 0.5, 0.4)]
    QTest.mouseClick(window.thresholds.reset, Qt.MouseButton.LeftButton)
    assert verdict(window) == ("29", "✔ Good")


def test_zoom_and_flag(window, logbook, spot_model, tmp_path):
    window.start(spot_model, str(write_video(tmp_path / "line.avi", [plate(7)])))
    wait(lambda: window.shown)
    pictures = [window.viewer.grab().toImage()]
    click(window, window.zoom_in)
    pictures.append(window.viewer.grab().toImage())
    QTest.mousePress(window.viewer, Qt.MouseButton.LeftButton, pos=QPoint(10, 10))
    QTest.mouseMove(window.viewer, QPoint(300, 300))
    QTest.mouseRelease(window.viewer, Qt.MouseButton.LeftButton, pos=QPoint(300, 300))
    assert window.viewer.grab().toImage() not in pictures
    QTest.mouseDClick(window.viewer, Qt.MouseButton.LeftButton)
    assert window.viewer.grab().toImage() == pictures[0] != pictures[1]

    click(window, window.flag)
    click(window, window.flag)
    (kept,) = (tmp_path / "line-doubtful").iterdir()
    assert (cv2.imread(str(kept)) == plate(7)).all()
    assert logbook.latest(1)[0].kept == str(kept)


def test_a_slow_model_skips_frames_of_a_video(window, spot_model, tmp_path):
    def slow(images):
        time.sleep(0.2)
        return spot_model.forward(images)

    window.start(Detector(CARD, slow), str(write_video(tmp_path / "line.avi", map(plate, range(1, 41)), fps=50)))
    wait(lambda: "End of the source" in window.status.text())
    assert verdict(window)[0] == "40"
    assert window.feed.skipped == 40 - window.history.rowCount() > 20


def test_pausing_a_live_source_freezes_the_picture_but_not_the_log(window, spot_model, tmp_path):
    window.start(spot_model, str(write_plates(tmp_path / "in", [2])), watch=True)
    wait(lambda: window.shown)
    click(window, window.pause)
    (tmp_path / "in" / "next.png").write_bytes(encoded(plate(120)))
    wait(lambda: window.shift.totals["Poor"])
    assert verdict(window)[0] == "2"
    click(window, window.pause)
    assert verdict(window)[0] == "120"


def test_a_bad_model_replaces_the_last_grade_with_an_error(window, spot_model, tmp_path):
    window.start(spot_model, str(write_plates(tmp_path / "in", [2])))
    wait(lambda: window.shown)
    (tmp_path / "model.zip").write_text("not a model")
    click(window, window.pick_model, tmp_path / "model.zip")
    wait(lambda: verdict(window) == ("-", "? Error"))
    assert "model.zip: is not an exported model" in window.viewer.message

"""The real window, driven by Qt's test input on its offscreen platform."""

import ast
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt, QTimer
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit, QPushButton, QSlider, QToolBar

from nodule_data.inference.predictor import Predictor
from nodule_data.line.inspect import inspect
from nodule_data.line.line_file import read_line_file
from nodule_data.line.log import LineLog
from nodule_data.line.options import LineOptions
from nodule_data.line.station import words
from nodule_data.line.station.recall import Recall
from nodule_data.line.station.regions import RegionEditor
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
    window = Window(logbook, LineOptions(device="cpu", trigger="frame"))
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


def press(button):
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)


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

    again = Window(logbook, LineOptions())
    assert (again.history.rowCount(), again.shift.totals) == (4, window.shift.totals)
    press(again.shift.restart)
    assert sum(Window(logbook, LineOptions()).shift.totals.values()) == 0


def test_sliders_act_on_a_paused_frame_without_the_network(window, logbook, spot_model, tmp_path):
    pixels, calls = plate(29, faint=4), []
    pixels[8:16, 16:24, 2] = 200  # a weaker twin beside the first nodule

    def counted(images):
        calls.append(threading.current_thread())
        return spot_model.forward(images)

    frames = [np.roll(pixels, 8 * (number % 2), axis=0) for number in range(50)]
    window.start(Predictor(CARD, counted), str(write_video(tmp_path / "line.avi", frames)))
    click(window, window.pause)
    click(window, window.next)
    wait(lambda: verdict(window) == ("29", "✔ Good"))
    passes, before = len(calls), window.viewer.grab().toImage()

    press(window.thresholds.change)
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
    assert "until you press Apply" in window.banner.text()
    press(window.thresholds.apply)
    assert "Confidence 0.40 (the model's: 0.50)" in window.banner.text() and window.banner.isVisible()
    click(window, window.next)
    wait(lambda: window.history.rowCount() == 2)
    assert [(plate.count, plate.conf, plate.iou) for plate in logbook.latest(2)] == [(34, 0.4, 0.99), (29, 0.5, 0.4)]
    press(window.thresholds.reset)
    assert verdict(window) == ("29", "✔ Good")
    assert not window.banner.isVisible()


def test_neither_the_wheel_nor_a_trial_changes_a_logged_grade(window, logbook, spot_model, tmp_path):
    window.start(spot_model, str(write_plates(tmp_path / "in", [2])), watch=True)
    wait(lambda: window.shown)
    slider = window.thresholds.conf
    QTest.keyClick(slider, Qt.Key.Key_End)
    press(window.thresholds.change)
    keys = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    QApplication.sendEvent(slider, QWheelEvent(QPointF(5, 5), QPointF(5, 5), QPoint(), QPoint(0, 1800), *keys))
    assert slider.value() == 50

    QTest.keyClick(slider, Qt.Key.Key_End)
    (tmp_path / "in" / "next.png").write_bytes(encoded(plate(120)))
    wait(lambda: window.history.rowCount() == 2)
    assert (logbook.latest(1)[0].grade, logbook.latest(1)[0].conf) == ("Poor", 0.5)
    press(window.thresholds.cancel)
    assert (verdict(window), slider.value()) == (("120", "✖ Poor"), 50)


def test_locked_thresholds_offer_no_way_to_change_them(app, logbook, spot_model, tmp_path):
    window = Window(logbook, LineOptions(), lock_thresholds=True)
    window.show()
    window.start(spot_model, str(write_plates(tmp_path / "in", [2])))
    wait(lambda: window.shown)
    controls = window.thresholds.findChildren(QPushButton) + window.thresholds.findChildren(QSlider)
    assert [control.isVisible() and control.isEnabled() for control in controls] == [False] * 6
    window.close()


def test_an_unfamiliar_region_is_drawn_and_explained(window, spot_model, wary_model, tmp_path):
    pictures = []
    for model in (spot_model, wary_model):
        window.start(model, str(write_plates(tmp_path / "in", [2])))
        wait(lambda: window.shown)
        pictures.append(window.viewer.grab().toImage())
    assert pictures[0] != pictures[1]
    assert verdict(window) == ("2", "▲ Neutral")
    assert "unlike anything" in window.verdict.detail.text()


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

    window.start(Predictor(CARD, slow), str(write_video(tmp_path / "line.avi", map(plate, range(1, 41)), fps=50)))
    wait(lambda: "End of the source" in window.status.text())
    assert verdict(window)[0] == "40"
    assert window.feed.line.intake.skipped == 40 - window.history.rowCount() > 20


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


def test_a_row_recalls_its_plate_after_a_restart_and_an_override_needs_a_reason(window, logbook, spot_model, tmp_path):
    window.start(spot_model, str(write_plates(tmp_path / "in", [101, 2])))
    wait(lambda: window.history.rowCount() == 2)
    again = Window(logbook, LineOptions())
    again.show()
    row = again.history.visualItemRect(again.history.item(1, 1)).center()
    QTest.mouseClick(again.history.viewport(), Qt.MouseButton.LeftButton, pos=row)
    recall = again.findChild(Recall)
    assert "000.png" in recall.details.text() and "Poor" in recall.details.text() and not recall.viewers[0].message
    recall.grade.setCurrentIndex(1)
    assert not recall.override.isEnabled()
    QTest.keyClicks(recall.reason, "water drops")
    press(recall.override)
    logged = logbook.latest(2)[1]
    assert (logged.grade, logged.override, logged.override_reason) == ("Poor", "Neutral", "water drops")
    assert again.history.item(1, 2).text() == "▲ Neutral *"
    again.close()


def test_a_drawn_region_is_stored_beside_the_files_comments_and_applies(app, logbook, spot_model, tmp_path):
    setup = tmp_path / "line.toml"
    setup.write_text("source = 'in'  # ours\n[[rule]]\ngrade = 'Poor'\n")
    write_plates(tmp_path / "in", [3])
    window = Window(logbook, LineOptions(line=setup))
    window.show()
    window.start(spot_model)
    wait(lambda: verdict(window) == ("3", "✖ Poor"))
    click(window, window.regions)
    editor = window.findChild(RegionEditor)
    right, low = editor.viewer.width() - 2, editor.viewer.height() // 3
    for corners in ([(2, 2), (right, low), (right, 2), (2, low)], [(2, 2), (right, 2), (right, low), (2, low)]):
        assert not editor.viewer.camera.ignore  # the sides of the first cross
        for corner in corners:
            QTest.mouseClick(editor.viewer, Qt.MouseButton.LeftButton, pos=QPoint(*corner))
        press(editor.buttons["Ignore"])
    press(editor.buttons["Save"])
    wait(lambda: verdict(window) == ("0", "✔ Good"))
    assert "# ours" in setup.read_text() and read_line_file(setup).cameras[0].resolution == (384, 288)
    window.close()


def test_the_window_in_chinese(app, logbook, spot_model, tmp_path, monkeypatch):
    monkeypatch.setattr(words, "_words", words.CHINESE)
    window = Window(logbook, LineOptions())
    window.start(spot_model, str(write_plates(tmp_path / "in", [2])))
    wait(lambda: verdict(window) == ("2", "✔ 合格"))
    controls = window.findChildren(QPushButton) + window.findChild(QToolBar).actions()
    assert not [control.text() for control in controls if control.text() and control.text()[0].isascii()]
    window.close()
    for file in Path(words.__file__).parent.glob("*.py"):
        for call in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "tr":
                assert getattr(call.args[0], "value", None) in words.CHINESE or not isinstance(
                    call.args[0], ast.Constant
                )


def test_on_macos_the_camera_is_asked_for_on_the_main_thread(window, spot_model, monkeypatch):
    threads = []

    class NotAllowed:
        def __init__(self, number):
            threads.append(threading.current_thread())

        set = release = isOpened = staticmethod(lambda *_: False)

    monkeypatch.setattr(cv2, "VideoCapture", NotAllowed)
    monkeypatch.setattr("nodule_data.line.sources.camera.sys", SimpleNamespace(platform="darwin"))
    window.start(spot_model, "0")
    wait(lambda: "Privacy & Security > Camera" in window.viewer.message)
    assert [thread is threading.main_thread() for thread in threads] == [True, False]


def test_the_status_bar_counts_the_pictures_that_the_log_already_has(window, logbook, spot_model, tmp_path):
    inspect(spot_model, folder := write_plates(tmp_path / "in", [1, 2]), log=logbook.path)
    window.start(spot_model, str(folder), watch=True)
    wait(lambda: "Pictures skipped, since the log already has them: 2" in window.status.text())

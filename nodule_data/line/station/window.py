"""The station's window: joins the picture, the panels and the worker."""

import dataclasses
import time
from collections.abc import Callable
from pathlib import Path

from PySide6.QtGui import QAction, QCloseEvent
from PySide6.QtWidgets import QFileDialog, QHBoxLayout, QInputDialog, QMainWindow, QVBoxLayout, QWidget

from nodule_data.inference.predictor import Predictor
from nodule_data.line.grader import Result
from nodule_data.line.log import LineLog, check_csv
from nodule_data.line.options import LineOptions
from nodule_data.line.pictures import annotated_jpeg, frame_stem
from nodule_data.line.plate import ERROR, Thresholds
from nodule_data.line.sources.camera import is_live, live_name
from nodule_data.line.station.feed import Feed
from nodule_data.line.station.panels import HISTORY_ROWS, GradePanel, History, Shift, plain_label
from nodule_data.line.station.thresholds import ThresholdPanel
from nodule_data.line.station.viewer import Viewer
from nodule_data.line.verdict import judge_plate
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath, write_file

_NOTICE_MS = 8000


class Window(QMainWindow):
    def __init__(self, logbook: LineLog, options: LineOptions, lock_thresholds: bool = False) -> None:
        super().__init__()
        self._logbook, self._options = logbook, options
        self._model: StrPath | Predictor | None = None
        self._source: str | None = None
        self.feed: Feed | None = None
        self.shown: Result | None = None
        self.viewer, self.verdict, self.thresholds = Viewer(), GradePanel(), ThresholdPanel(lock_thresholds)
        self.banner = plain_label(style="background: #ffc933; color: black; font-weight: bold; padding: 8px")
        self.banner.setWordWrap(True)
        self.shift, self.history, self.status = Shift(), History(), plain_label()
        self._lay_out()
        self._add_actions()
        self.thresholds.changed.connect(self._apply_thresholds)
        self.shift.restart.clicked.connect(lambda: self._attempt(self._new_shift))
        if (start := logbook.shift_start()) is None:
            self._new_shift()
        else:
            self.shift.begin(start, logbook.totals(start))
        for plate in reversed(logbook.latest(HISTORY_ROWS)):
            self.history.add(plate)
        self.start()

    def _lay_out(self) -> None:
        side = QWidget()
        side.setFixedWidth(max(380, 52 * self.fontMetrics().averageCharWidth()))
        column = QVBoxLayout(side)
        column.setContentsMargins(0, 0, 0, 0)
        for panel in (self.verdict, self.thresholds, self.shift):
            column.addWidget(panel)
        column.addWidget(self.history, 1)
        self.setCentralWidget(centre := QWidget())
        page = QVBoxLayout(centre)
        page.addWidget(self.banner)
        self.banner.hide()
        page.addLayout(row := QHBoxLayout(), 1)
        row.addWidget(self.viewer, 1)
        row.addWidget(side)
        self.statusBar().addWidget(self.status, 1)
        self.resize(1280, 760)

    def _add_actions(self) -> None:
        bar = self.addToolBar("Commands")
        bar.setMovable(False)
        bar.toggleViewAction().setVisible(False)
        bar.setStyleSheet("QToolButton { padding: 8px 6px }")

        def add(text: str, key: str, function: Callable[[], object]) -> QAction:
            action = bar.addAction(text)
            action.setShortcut(key)
            action.setToolTip(f"{text.rstrip('…')} ({key})")
            action.triggered.connect(lambda: self._attempt(function))
            return action

        self.pick_model = add("Model…", "Ctrl+M", self._pick_model)
        self.pick_file = add("Video or image…", "Ctrl+O", self._pick_file)
        add("Folder…", "Ctrl+D", lambda: self._pick_folder(watch=False))
        add("Watch folder…", "Ctrl+W", lambda: self._pick_folder(watch=True))
        add("Camera…", "Ctrl+K", self._pick_camera)
        bar.addSeparator()
        self.pause = add("Pause", "Space", self._pause)
        self.pause.setCheckable(True)
        self.next = add("Next", "N", self._next)
        bar.addSeparator()
        self.zoom_in = add("Zoom in", "+", lambda: self.viewer.zoom_by(1.5))
        add("Zoom out", "-", lambda: self.viewer.zoom_by(1 / 1.5))
        add("Fit", "0", self.viewer.fit)
        bar.addSeparator()
        self.flag = add("Flag for labelling", "F", self._flag)
        self.save = add("Save picture…", "Ctrl+S", self._save)
        self.export = add("Export shift…", "Ctrl+E", self._export)

    def _attempt(self, function: Callable[[], object]) -> None:
        try:
            function()
        except (NoduleError, OSError) as error:
            self.statusBar().showMessage(f"Not done: {error}", 2 * _NOTICE_MS)

    def start(self, model: StrPath | Predictor | None = None, source: str | None = None, watch: bool = False) -> None:
        """Change the model, the source or both, and begin once there is one of each."""
        self._model = model or self._model
        if source:
            self._source, self._options = source, dataclasses.replace(self._options, watch=watch)
        self._stop()
        self.pause.setChecked(False)
        self._pause()
        model_name = "" if isinstance(self._model, Predictor) else Path(self._model or "").name
        source_name = live_name(self._source) if self._source and is_live(self._source) else self._source
        self.setWindowTitle(" - ".join(filter(None, ("nodule-data station", model_name, source_name))))
        if not (self._model and self._source):
            self._blank("Choose a video, a folder or a camera." if self._model else "Choose a model.")
            return
        self._blank("Loading the model…")
        conf, iou = Thresholds() if model else self.thresholds.applied  # another model brings its own
        options = dataclasses.replace(self._options, conf=conf, iou=iou)
        feed = self.feed = Feed(self._model, self._source, self._logbook, options)
        feed.loaded.connect(self._loaded)
        feed.arrived.connect(self._collect)
        feed.failed.connect(self._failed)
        feed.finished.connect(self._describe)
        feed.start()

    def _stop(self) -> None:
        if self.feed:
            self.feed.stop()
            self.feed.wait()
            self._collect()
            self.feed = None

    def closeEvent(self, event: QCloseEvent) -> None:
        self._stop()

    def _blank(self, message: str, grade: str = "") -> None:
        self.shown = None
        self.viewer.show_message(message)
        self.verdict.display(grade)
        self.flag.setEnabled(False)
        self.save.setEnabled(False)
        self._describe()

    def _loaded(self) -> None:
        if self.feed and self.feed.line:
            self.thresholds.use(self.feed.line.grader.card, self.feed.line.grader.thresholds)
            self.viewer.show_message("Waiting for the first plate…")

    def _failed(self, message: str) -> None:
        if self.feed and self.sender() is self.feed:
            self.feed.newest.clear()
            self._blank(message, ERROR)

    def _collect(self) -> None:
        feed = self.feed
        while feed and feed.plates:
            plate = feed.plates.popleft()
            self.history.add(plate)
            self.shift.add(plate)
        if feed and feed.newest and (feed.stepping or not feed.paused):
            feed.stepping = False
            result = feed.newest.pop()
            if not result.sights:
                self._blank(f"{result.plate.file}\n{result.plate.error}", ERROR)
            else:
                self.shown = result
                self.flag.setEnabled(True)
                self.save.setEnabled(True)
                self._draw()

    def _apply_thresholds(self) -> None:
        if self.feed and self.feed.line:
            self.feed.line.grader.thresholds = self.thresholds.applied
        self.banner.setText(warning := self.thresholds.warning())
        self.banner.setVisible(bool(warning))
        self._draw()

    def _draw(self) -> None:
        """Judge the frame on show again from its prediction. Its row in the log stays as it was graded."""
        if not (self.shown and self.shown.specification):
            return
        plate, face = self.shown.plate, self.shown.worst
        verdict = judge_plate(self.shown.sights, self.thresholds.shown, self.shown.specification)[face]
        self.viewer.show_frame(self.shown.frames[face], verdict, tuple(verdict.counts))
        logged = f"logged as {plate.count}, {plate.grade}" if verdict.counts != plate.counts else None
        notes = filter(None, (verdict.error, logged, "doubtful" if plate.doubtful else None, verdict.reason))
        self.verdict.display(verdict.grade, None if verdict.error else verdict.counts, ", ".join(notes))
        self._describe()

    def _describe(self) -> None:
        feed, parts = self.feed, []
        if feed and feed.isFinished():
            parts.append("Stopped" if feed.endless or not self.shown else "End of the source")
        elif feed and self.pause.isChecked():
            parts.append("Picture paused; plates are still graded and logged" if feed.endless else "Paused")
        if self.shown:
            parts += [self.shown.plate.file, f"{self.shown.plate.latency_ms:.0f} ms"]
        if feed and feed.line and (skipped := feed.line.intake.skipped):
            parts.append(f"{skipped:,} frames skipped")
        self.status.setText("   |   ".join(parts))

    def _pause(self) -> None:
        paused = self.pause.isChecked()
        self.pause.setText("Resume" if paused else "Pause")
        self.next.setEnabled(paused)
        if self.feed:
            self.feed.paused = paused
        self._collect()
        self._describe()

    def _next(self) -> None:
        if self.feed:
            self.feed.stepping = True
        self._collect()

    def _new_shift(self) -> None:
        self._collect()
        self._logbook.start_shift(now := time.time())
        self.shift.begin(now, self._logbook.totals(now))

    def _flag(self) -> None:
        if not (self.shown and self.feed and self.feed.line):
            return
        self.shown = self.feed.line.keep_for_labelling(self.shown)
        self.statusBar().showMessage(f"Kept for labelling: {self.shown.plate.kept}", _NOTICE_MS)

    def _save(self) -> None:
        if not (self.shown and self.viewer.verdict):
            return
        frame = self.shown.frames[self.shown.worst]
        picture = annotated_jpeg(frame, self.viewer.verdict)  # now, since the picture moves on behind the dialog
        if path := QFileDialog.getSaveFileName(self, "Save picture", f"{frame_stem(frame)}-graded.jpg", "*.jpg")[0]:
            write_file(path, picture)
            self.statusBar().showMessage(f"Saved {path}", _NOTICE_MS)

    def _export(self) -> None:
        if path := QFileDialog.getSaveFileName(self, "Export shift", "shift.csv", "*.csv")[0]:
            check_csv(path, overwrite=True)  # the dialog has asked
            self._logbook.export_csv(path, self._logbook.shift_start() or 0)
            self.statusBar().showMessage(f"Saved {path}", _NOTICE_MS)

    def _pick_model(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Exported model", "", "Models (*.zip *.onnx);;All files (*)")[0]:
            self.start(model=path)

    def _pick_file(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Video or image")[0]:
            self.start(source=path)

    def _pick_folder(self, watch: bool) -> None:
        if path := QFileDialog.getExistingDirectory(self, "Folder to watch" if watch else "Folder of images"):
            self.start(source=path, watch=watch)

    def _pick_camera(self) -> None:
        text, accepted = QInputDialog.getText(self, "Camera", "A camera's number, or a stream's address:", text="0")
        if accepted and text.strip():
            self.start(source=text.strip())

"""The station's window: joins the picture, the panels and the worker."""

import dataclasses
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QAction, QCloseEvent
from PySide6.QtWidgets import QDialog, QFileDialog, QHBoxLayout, QInputDialog, QMainWindow, QVBoxLayout, QWidget

from nodule_data.inference.predictor import Predictor
from nodule_data.line.grader import Result
from nodule_data.line.line_file import CameraSetup, read_line_file
from nodule_data.line.log import LineLog, check_csv
from nodule_data.line.options import LineOptions
from nodule_data.line.pictures import annotated_jpeg, frame_stem
from nodule_data.line.plate import ERROR, Plate, Thresholds
from nodule_data.line.sources.camera import ask_for_camera_permission, is_live, live_name
from nodule_data.line.station.album import Album
from nodule_data.line.station.feed import Feed
from nodule_data.line.station.panels import HISTORY_ROWS, GradePanel, History, Shift, plain_label
from nodule_data.line.station.recall import Recall
from nodule_data.line.station.regions import RegionEditor, store_regions
from nodule_data.line.station.thresholds import ThresholdPanel
from nodule_data.line.station.viewer import Viewer
from nodule_data.line.station.words import tr
from nodule_data.line.verdict import judge_plate
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath, write_file

_NOTICE_MS = 8000
_STATUS_MS = 500  # files may be skipped while no plate arrives


class Window(QMainWindow):
    def __init__(self, logbook: LineLog, options: LineOptions, lock_thresholds: bool = False) -> None:
        super().__init__()
        self._logbook, self._options = logbook, options
        assert logbook.path is not None
        self._album, self._locked = Album(logbook.path), lock_thresholds
        self._model: StrPath | Predictor | None = None
        self._source: str | None = None
        self.feed: Feed | None = None
        self.shown: Result | None = None
        self.viewer, self.verdict, self.thresholds = Viewer(), GradePanel(), ThresholdPanel(lock_thresholds)
        self.banner = plain_label(style="background: #ffc933; color: black; font-weight: bold; padding: 8px")
        self.banner.setWordWrap(True)
        self.shift, self.history, self.status = Shift(), History(), plain_label()
        self.footer = plain_label(style="font-size: 14pt; font-weight: bold; padding: 6px")
        self._lay_out()
        self._add_actions()
        timer = QTimer(self, interval=_STATUS_MS)
        timer.timeout.connect(self._describe)
        timer.start()
        self.thresholds.changed.connect(self._apply_thresholds)
        self.history.cellClicked.connect(lambda row, _: self._attempt(lambda: self._recall(self.history.plates[row])))
        self.shift.restart.clicked.connect(lambda: self._attempt(self._new_shift))
        if (start := logbook.shift_start()) is None:
            self._new_shift()
        else:
            self.shift.begin(start, logbook.totals(start))
        for plate in reversed(logbook.latest(HISTORY_ROWS)):
            self.history.add(plate)
        self._blank("Choose a model.")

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
        page.addWidget(self.footer)
        self.footer.hide()
        self.statusBar().addWidget(self.status, 1)
        self.resize(1280, 760)

    def _add_actions(self) -> None:
        bar = self.addToolBar("Commands")
        bar.setMovable(False)
        bar.toggleViewAction().setVisible(False)
        bar.setStyleSheet("QToolButton { padding: 8px 6px }")

        def add(text: str, key: str, function: Callable[[], object]) -> QAction:
            action = bar.addAction(tr(text))
            action.setShortcut(key)
            action.setToolTip(f"{tr(text).rstrip('…')} ({key})")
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
        self.regions = add("Regions…", "Ctrl+R", self._draw_regions)
        self.regions.setVisible(not self._locked)
        self.save = add("Save picture…", "Ctrl+S", self._save)
        self.export = add("Export shift…", "Ctrl+E", self._export)

    def _attempt(self, function: Callable[[], object]) -> None:
        try:
            function()
        except (NoduleError, OSError) as error:
            self.statusBar().showMessage(tr("Not done: {}", error), 2 * _NOTICE_MS)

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
        setup = read_line_file(self._options.line)
        has_model = self._model or setup.model
        sources = [self._source] if self._source else [setup.source, *(camera.source for camera in setup.cameras)]
        if not has_model or all(given is None for given in sources):
            self._blank("Choose a video, a folder or a camera." if has_model else "Choose a model.")
            return
        self._blank("Loading the model…")
        ask_for_camera_permission(sources)
        conf, iou = Thresholds() if model else self.thresholds.applied  # another model brings its own
        options = dataclasses.replace(self._options, conf=conf, iou=iou)
        feed = self.feed = Feed(self._model, self._source, self._logbook, self._album, options)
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

    def show_footer(self, text: str) -> None:
        self.footer.setText(text)
        self.footer.setVisible(bool(text))

    def closeEvent(self, event: QCloseEvent) -> None:
        self._stop()

    def _blank(self, message: str, grade: str = "") -> None:
        self.shown = None
        self.viewer.show_message(tr(message))
        self.verdict.display(grade)
        for action in (self.flag, self.save, self.regions):
            action.setEnabled(False)
        self._describe()

    def _loaded(self) -> None:
        if self.feed and self.feed.line:
            self.thresholds.use(self.feed.line.grader.card, self.feed.line.grader.thresholds)
            self.viewer.show_message(tr("Waiting for the first plate…"))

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
                for action in (self.flag, self.save, self.regions):
                    action.setEnabled(True)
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
        self.viewer.camera = self.shown.sights[face].view.camera
        self.viewer.show_frame(self.shown.frames[face], verdict)
        logged = tr("logged as {}, {}", plate.count, tr(plate.grade)) if verdict.counts != plate.counts else None
        notes = filter(None, (verdict.error, logged, "doubtful" if plate.doubtful else None, verdict.reason))
        self.verdict.display(verdict.grade, None if verdict.error else verdict.counts, ", ".join(map(tr, notes)))
        self._describe()

    def _describe(self) -> None:
        feed, parts = self.feed, []
        if feed and feed.isFinished():
            parts.append(tr("Stopped" if feed.endless or not self.shown else "End of the source"))
        elif feed and self.pause.isChecked():
            parts.append(tr("Picture paused; plates are still graded and logged" if feed.endless else "Paused"))
        if self.shown:
            parts += [
                tr("Plate {}", self.shown.plate.id),
                self.shown.plate.file,
                f"{self.shown.plate.latency_ms:.0f} ms",
            ]
        if feed and feed.line and (skipped := feed.line.intake.skipped):
            parts.append(tr("Frames skipped: {:,}", skipped))
        if feed and feed.line and (known := feed.line.intake.already_logged):
            parts.append(tr("Pictures skipped, since the log already has them: {:,}", known))
        self.status.setText("   |   ".join(parts))

    def _pause(self) -> None:
        paused = self.pause.isChecked()
        self.pause.setText(tr("Resume" if paused else "Pause"))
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
        self.statusBar().showMessage(tr("Kept for labelling: {}", self.shown.plate.kept), _NOTICE_MS)

    def _open(self, dialog: QDialog) -> None:
        """The line goes on behind it."""
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.open()

    def _recall(self, plate: Plate) -> None:
        def override(grade: str, reason: str) -> None:
            self._logbook.override(plate.key, grade, reason)
            self.history.renew(replace(plate, override=grade, override_reason=reason))
            dialog.accept()

        dialog = Recall(self, plate, self._album.pictures(plate))
        dialog.overridden.connect(lambda grade, reason: self._attempt(lambda: override(grade, reason)))
        self._open(dialog)

    def _draw_regions(self) -> None:
        def save(camera: CameraSetup) -> None:
            known = self._options.line
            if not (path := known or QFileDialog.getSaveFileName(dialog, tr("Save"), "line.toml", "*.toml")[0]):
                return
            store_regions(Path(path), camera)
            dialog.accept()
            self.statusBar().showMessage(tr("The regions apply to later plates."), _NOTICE_MS)
            if not (known and self.feed and self.feed.endless):  # a live line takes its changed file by itself
                self._options = dataclasses.replace(self._options, line=path)
                self.start()

        if not self.shown:
            return
        frame, seen = self.shown.frames[self.shown.worst], self.shown.sights[self.shown.worst].view.camera
        dialog = RegionEditor(self, frame, read_line_file(self._options.line).camera_of("", seen.name) or seen)
        dialog.saved.connect(lambda camera: self._attempt(lambda: save(camera)))
        self._open(dialog)

    def _save(self) -> None:
        if not (self.shown and self.viewer.verdict):
            return
        frame = self.shown.frames[self.shown.worst]
        picture = annotated_jpeg(frame, self.viewer.verdict)  # now, since the picture moves on behind the dialog
        if path := QFileDialog.getSaveFileName(self, tr("Save picture…"), f"{frame_stem(frame)}-graded.jpg", "*.jpg")[
            0
        ]:
            write_file(path, picture)
            self.statusBar().showMessage(tr("Saved {}", path), _NOTICE_MS)

    def _export(self) -> None:
        if path := QFileDialog.getSaveFileName(self, tr("Export shift…"), "shift.csv", "*.csv")[0]:
            check_csv(path, overwrite=True)  # the dialog has asked
            self._logbook.export_csv(path, self._logbook.shift_start() or 0)
            self.statusBar().showMessage(tr("Saved {}", path), _NOTICE_MS)

    def _pick_model(self) -> None:
        if path := QFileDialog.getOpenFileName(self, tr("Model…"), "", "Models (*.zip *.onnx);;All files (*)")[0]:
            self.start(model=path)

    def _pick_file(self) -> None:
        if path := QFileDialog.getOpenFileName(self, tr("Video or image…"))[0]:
            self.start(source=path)

    def _pick_folder(self, watch: bool) -> None:
        if path := QFileDialog.getExistingDirectory(self, tr("Watch folder…" if watch else "Folder…")):
            self.start(source=path, watch=watch)

    def _pick_camera(self) -> None:
        text, accepted = QInputDialog.getText(
            self, tr("Camera…"), tr("A camera's number, or a stream's address:"), text="0"
        )
        if accepted and text.strip():
            self.start(source=text.strip())

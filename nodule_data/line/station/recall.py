"""An earlier plate, in a window of its own, so that it is never taken for the one on the line."""

from datetime import datetime

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QDialog, QHBoxLayout, QLineEdit, QPushButton, QVBoxLayout, QWidget

from nodule_data.dataset.grades import GRADES
from nodule_data.line.frame import Frame
from nodule_data.line.plate import Plate
from nodule_data.line.station.panels import plain_label, signed
from nodule_data.line.station.viewer import Viewer
from nodule_data.line.station.words import tr


class Recall(QDialog):
    overridden = Signal(str, str)  # the grade and the reason

    def __init__(self, parent: QWidget, plate: Plate, pictures: list[np.ndarray]) -> None:
        super().__init__(parent)
        self.setWindowTitle(tr("Plate {}", plate.id))
        self.viewers = [Viewer() for _ in range(len(pictures) or 1)]
        self.viewers[0].show_message(tr("Its picture is no longer kept.") if plate.count is not None else "")
        for viewer, pixels in zip(self.viewers, pictures, strict=False):
            viewer.show_frame(Frame("", pixels, (pixels.shape[1], pixels.shape[0])))
        lines = [
            f"{datetime.fromtimestamp(plate.time):%Y-%m-%d %H:%M:%S}   {plate.file}",
            f"{signed(plate.grade)}: {tr(plate.error or plate.reason or '')}",
            *([tr("Changed to {}: {}", signed(plate.override), plate.override_reason)] if plate.override else []),
        ]
        self.details = plain_label("\n".join(lines))
        self.details.setWordWrap(True)
        self.grade, self.reason = QComboBox(), QLineEdit(placeholderText=tr("Reason"))
        self.grade.addItems([signed(grade) for grade in GRADES])
        self.grade.setCurrentIndex(-1)
        self.override, close = QPushButton(tr("Override")), QPushButton(tr("Close"))
        self.grade.currentIndexChanged.connect(self._check)
        self.reason.textChanged.connect(self._check)
        self.override.clicked.connect(
            lambda: self.overridden.emit(GRADES[self.grade.currentIndex()], self.reason.text())
        )
        close.clicked.connect(self.reject)
        self._check()

        layout = QVBoxLayout(self)
        layout.addLayout(faces := QHBoxLayout(), 1)
        layout.addWidget(self.details)
        layout.addLayout(controls := QHBoxLayout())
        for viewer in self.viewers:
            faces.addWidget(viewer)
        for control in (self.grade, self.reason, self.override, close):
            controls.addWidget(control)
        self.resize(960, 680)

    def _check(self) -> None:
        self.override.setEnabled(self.grade.currentIndex() >= 0 and bool(self.reason.text().strip()))

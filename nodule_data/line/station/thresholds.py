"""The sliders for the thresholds. They decide grades, so changing them takes intent: Change, then Apply."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QGridLayout, QGroupBox, QHBoxLayout, QLabel, QPushButton, QSlider

from nodule_data.inference.card import ModelCard
from nodule_data.line.plate import Thresholds
from nodule_data.line.station.feed import LOWEST_CONF
from nodule_data.line.station.words import tr

_NAMES = ("Confidence", "IoU")


class _Slider(QSlider):
    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # the wheel zooms the picture beside it, and the pointer strays


class ThresholdPanel(QGroupBox):
    changed = Signal()

    def __init__(self, locked: bool) -> None:
        super().__init__(tr("Thresholds (locked)" if locked else "Thresholds"))
        self.applied = Thresholds()  # what plates are graded with
        self.trial: Thresholds | None = None  # what the picture on show is drawn with, until Apply or Cancel
        self._card: ModelCard | None = None
        self.conf, self.iou = (_Slider(Qt.Orientation.Horizontal) for _ in _NAMES)
        self.conf.setRange(round(LOWEST_CONF * 100), 99)
        self.iou.setRange(1, 99)
        self._labels = [QLabel() for _ in _NAMES]
        layout = QGridLayout(self)
        for row, (name, slider, label) in enumerate(zip(_NAMES, (self.conf, self.iou), self._labels, strict=True)):
            slider.setAccessibleName(name)
            label.setMinimumWidth(self.fontMetrics().horizontalAdvance(tr("by class")))
            for column, widget in enumerate((QLabel(tr(name)), slider, label)):
                layout.addWidget(widget, row, column)
        self.conf.valueChanged.connect(lambda value: self._set(self.applied, self.shown._replace(conf=value / 100)))
        self.iou.valueChanged.connect(lambda value: self._set(self.applied, self.shown._replace(iou=value / 100)))
        self.change, self.apply = QPushButton(tr("Change…")), QPushButton(tr("Apply"))
        self.cancel, self.reset = QPushButton(tr("Cancel")), QPushButton(tr("Back to the model's"))
        self.change.clicked.connect(lambda: self._set(self.applied, self.applied))
        self.apply.clicked.connect(lambda: self._set(self.shown))
        self.cancel.clicked.connect(lambda: self._set(self.applied))
        self.reset.clicked.connect(lambda: self._set(Thresholds()))
        layout.addLayout(buttons := QHBoxLayout(), 2, 0, 1, 3)
        for button in (self.change, self.reset, self.apply, self.cancel):
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # else Space, the key for Pause, could press one
            buttons.addWidget(button)
        self._locked = locked
        self._set(Thresholds())

    @property
    def shown(self) -> Thresholds:
        return self.applied if self.trial is None else self.trial

    def use(self, card: ModelCard, thresholds: Thresholds) -> None:
        self._card = card
        self._set(thresholds)

    def warning(self) -> str:
        """What the operator must not overlook. Empty while the model's own thresholds hold."""
        parts = []
        if self.applied != Thresholds():
            values = zip(_NAMES, self.applied, self._texts(Thresholds()), strict=True)
            changes = [
                tr("{} {:.2f} (the model's: {})", tr(name), value, own)
                for name, value, own in values
                if value is not None
            ]
            parts.append(tr("Plates are graded with changed thresholds: {}.", ", ".join(changes)))
        if self.shown != self.applied:
            parts.append(tr("The picture shows a trial. Plates are not graded with it until you press Apply."))
        return " ".join(parts)

    def _values(self, thresholds: Thresholds) -> list[list[float]]:
        if self._card is None:
            return [[0], [0]]
        return [self._card.thresholds(thresholds.conf), [thresholds.iou or self._card.iou]]

    def _texts(self, thresholds: Thresholds) -> list[str]:
        return [f"{values[0]:.2f}" if len(set(values)) == 1 else tr("by class") for values in self._values(thresholds)]

    def _set(self, applied: Thresholds, trial: Thresholds | None = None) -> None:
        self.applied, self.trial = applied, trial
        editing = trial is not None
        rows = zip((self.conf, self.iou), self._labels, self._values(self.shown), self._texts(self.shown), strict=True)
        for slider, label, values, text in rows:
            slider.blockSignals(True)
            slider.setValue(round(100 * sum(values) / len(values)))
            slider.blockSignals(False)
            slider.setEnabled(editing)
            label.setText(text if self._card else "")
        for button in (self.change, self.reset):
            button.setVisible(not editing and not self._locked)
        for button in (self.apply, self.cancel):
            button.setVisible(editing)
        self.change.setEnabled(self._card is not None)
        self.reset.setEnabled(applied != Thresholds())
        self.changed.emit()

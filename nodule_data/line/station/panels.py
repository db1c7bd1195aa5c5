"""The station's read-outs."""

from collections import deque
from datetime import datetime

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QAbstractItemView,
    QFrame,
    QGridLayout,
    QGroupBox,
    QHeaderView,
    QLabel,
    QPushButton,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
)

from nodule_data.line.plate import ERROR, OUTCOMES, Plate
from nodule_data.line.station.words import tr

HISTORY_ROWS = 200
# Each grade has a word, a shape and a lightness of its own: sign, background, text.
_LOOKS = {
    "Good": ("✔", "#1b6e3c", "white"),
    "Neutral": ("▲", "#ffc933", "black"),
    "Poor": ("✖", "#b3261e", "white"),
    ERROR: ("?", "#4a148c", "white"),
    "": ("", "#3c4249", "white"),
}


def signed(grade: str) -> str:
    return f"{_LOOKS[grade][0]} {tr(grade)}".strip()


def plain_label(text: str = "", style: str = "") -> QLabel:
    """Qt would otherwise take a file or class name for HTML, and widen the window to fit it."""
    label = QLabel(text, textFormat=Qt.TextFormat.PlainText)
    label.setStyleSheet(style)
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return label


class GradePanel(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.count = plain_label(style="font-size: 64pt; font-weight: bold")
        self.grade = plain_label(style="font-size: 32pt; font-weight: bold")
        self.detail = plain_label()
        self.detail.setWordWrap(True)
        layout = QVBoxLayout(self)
        layout.setSpacing(0)
        for label, name in ((self.count, "Count"), (self.grade, "Grade"), (self.detail, "Details")):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
            label.setAccessibleDescription(name)
            layout.addWidget(label)
        self.display("")

    def display(self, grade: str, counts: dict[str, int] | None = None, note: str = "") -> None:
        _, background, text = _LOOKS[grade]
        if signed(grade) != self.grade.text() or not grade:  # restyling is slow
            self.setStyleSheet(f"QFrame {{ background: {background}; color: {text}; border-radius: 6px }}")
        self.count.setText("-" if counts is None else str(sum(counts.values())))
        self.grade.setText(signed(grade))
        by_class = [f"{name}: {n}" for name, n in counts.items() if n] if counts and len(counts) > 1 else []
        self.detail.setText(", ".join(filter(None, [note, *by_class])))


class Shift(QGroupBox):
    def __init__(self) -> None:
        super().__init__()
        self.totals = dict.fromkeys(OUTCOMES, 0)
        self.numbers = {grade: QLabel() for grade in OUTCOMES}
        self.restart = QPushButton(tr("New shift"))
        layout = QGridLayout(self)
        for column, (grade, number) in enumerate(self.numbers.items()):
            number.setStyleSheet("font-size: 16pt; font-weight: bold")
            layout.addWidget(number, 0, column, Qt.AlignmentFlag.AlignCenter)
            layout.addWidget(QLabel(signed(grade)), 1, column, Qt.AlignmentFlag.AlignCenter)
        layout.addWidget(self.restart, 2, 0, 1, len(OUTCOMES))

    def begin(self, start: float, totals: dict[str, int]) -> None:
        self.setTitle(tr("Shift since {}", f"{datetime.fromtimestamp(start):%Y-%m-%d %H:%M}"))
        self.totals = totals
        for grade, total in totals.items():
            self.numbers[grade].setText(f"{total:,}")

    def add(self, plate: Plate) -> None:
        self.totals[plate.grade] += 1
        self.numbers[plate.grade].setText(f"{self.totals[plate.grade]:,}")


class History(QTableWidget):
    def __init__(self) -> None:
        super().__init__(0, 4)
        self.plates: deque[Plate] = deque(maxlen=HISTORY_ROWS)  # as the rows: newest first
        self.setAccessibleName("History")
        self.setHorizontalHeaderLabels([tr("Time"), tr("Count"), tr("Grade"), tr("Plate")])
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setWordWrap(False)
        self.setTextElideMode(Qt.TextElideMode.ElideLeft)  # names differ at their ends
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        for column, widest in enumerate(("00:00:00", "Count", signed("Neutral") + " *")):
            self.setColumnWidth(column, self.fontMetrics().horizontalAdvance(widest) + 18)
        self.horizontalHeader().setSectionResizeMode(3, QHeaderView.ResizeMode.Stretch)

    def add(self, plate: Plate) -> None:
        self.plates.appendleft(plate)
        self.insertRow(0)
        self._fill(0)
        self.setRowCount(len(self.plates))

    def renew(self, plate: Plate) -> None:
        for row in [row for row, listed in enumerate(self.plates) if listed.key == plate.key]:
            self.plates[row] = plate
            self._fill(row)

    def _fill(self, row: int) -> None:
        plate = self.plates[row]
        time, count = f"{datetime.fromtimestamp(plate.time):%H:%M:%S}", "" if plate.count is None else plate.count
        grade = f"{signed(plate.override)} *" if plate.override else signed(plate.grade)
        for column, text in enumerate((time, count, grade, f"{plate.file} ({plate.id})")):
            self.setItem(row, column, QTableWidgetItem(str(text)))

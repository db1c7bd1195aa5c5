"""Drawing the region to keep and those to ignore, and storing them in the line file."""

from pathlib import Path

import tomlkit
from msgspec.structs import replace
from PySide6.QtCore import QPointF, Signal
from PySide6.QtWidgets import QDialog, QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from nodule_data.line.frame import Frame
from nodule_data.line.line_file import CameraSetup, Point, parse_line_file
from nodule_data.line.station.panels import plain_label
from nodule_data.line.station.viewer import Viewer
from nodule_data.line.station.words import tr
from nodule_data.system.output import write_file
from nodule_data.system.text import read_bytes, to_text

_HINT = "Click the corners of an area. Then press Keep or Ignore."


class RegionEditor(QDialog):
    saved = Signal(CameraSetup)

    def __init__(self, parent: QWidget, frame: Frame, camera: CameraSetup) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"{tr('Regions…')} {camera.name}")
        self.viewer, self.hint = Viewer(), plain_label(tr(_HINT))
        self.viewer.show_frame(frame)
        self.viewer.clicked.connect(self._add_corner)
        self._show(replace(camera, resolution=frame.size))
        layout = QVBoxLayout(self)
        layout.addWidget(self.hint)
        layout.addWidget(self.viewer, 1)
        layout.addLayout(row := QHBoxLayout())
        actions = {
            "Keep": lambda: self._close_area(region=self.viewer.corners),
            "Ignore": lambda: self._close_area(ignore=(*self._camera.ignore, self.viewer.corners)),
            "Clear": lambda: self._show(replace(self._camera, region=None, ignore=())),
            "Save": lambda: self.saved.emit(self._camera),
            "Cancel": self.reject,
        }
        self.buttons = {name: QPushButton(tr(name), autoDefault=False) for name in actions}
        for name, button in self.buttons.items():
            button.clicked.connect(actions[name])
            row.addWidget(button)
        self.resize(1100, 780)

    def _add_corner(self, point: QPointF) -> None:
        self.viewer.corners += ((round(point.x()), round(point.y())),)
        self.buttons["Save"].setEnabled(False)  # or this area would be lost
        self.viewer.update()

    def _close_area(self, **change: tuple[Point, ...] | tuple[tuple[Point, ...], ...]) -> None:
        try:
            if len(self.viewer.corners) < 3:
                raise ValueError
            self._show(replace(self._camera, **change))
        except ValueError:
            self._show(self._camera)
            self.hint.setText(tr("The corners must surround an area, and the sides may not cross."))

    def _show(self, camera: CameraSetup) -> None:
        self._camera = self.viewer.camera = camera
        self.viewer.corners = ()
        self.hint.setText(tr(_HINT))
        for button in self.findChildren(QPushButton):
            button.setEnabled(True)
        self.viewer.update()


def store_regions(path: Path, camera: CameraSetup) -> None:
    """The file's other settings and its comments stay as they are."""
    text = to_text(read_bytes(path), "utf-8") if path.exists() else ""
    parse_line_file(text, path)  # somebody may have edited it meanwhile
    document = tomlkit.parse(text)
    cameras = document.setdefault("camera", tomlkit.aot())
    if not any(table.get("name", "") == camera.name for table in cameras):
        cameras.append({"name": camera.name} if camera.name else {})
    table = next(table for table in cameras if table.get("name", "") == camera.name)
    for key in ("resolution", "region", "ignore"):
        if value := getattr(camera, key):
            table[key] = value
        else:
            table.pop(key, None)
    parse_line_file(text := tomlkit.dumps(document), path)
    write_file(path, text.encode())

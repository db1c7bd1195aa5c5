"""Labelme with a key for "done", and a file list that follows the pages of `label`. This module is its program.

It runs in the folder of pages, and takes its parent's process id and the path of a Labelme configuration.
All that depends on Labelme's internals is here. It serves Labelme 7, and Labelme 6 on Python 3.11.
"""

import html
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import labelme
from loguru import logger

from nodule_data.annotation import open_pages
from nodule_data.annotation.open_pages import DONE, DONE_KEY
from nodule_data.system.held_files import HeldFileError, replace_file
from nodule_data.system.parent import end_with

if TYPE_CHECKING or not labelme.__version__.startswith("6."):
    from labelme._app import MainWindow
    from PySide6 import QtCore, QtWidgets
else:
    from labelme.app import MainWindow
    from PyQt5 import QtCore, QtWidgets

_LOOK_EVERY_MS = 300
_HERE = Path()
_CHECKED, _UNCHECKED = QtCore.Qt.CheckState.Checked, QtCore.Qt.CheckState.Unchecked


def _file_of(image: str) -> Path:
    return Path(image).with_suffix(".json")


def _is_done(image: str) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return json.loads(_file_of(image).read_bytes())["flags"][DONE] is True
    return False


def _pages() -> list[str]:
    """The images that have their Labelme file, by the number that each name starts with."""
    names = set(os.listdir())
    images = (name for name in names if name.partition("_")[0].isdecimal() and not name.endswith(".json"))
    return sorted((name for name in images if _file_of(name).name in names), key=lambda n: int(n.partition("_")[0]))


class DoneWindow(MainWindow):
    def __init__(self, config: Path) -> None:
        super().__init__(config_file=config, config_overrides={})
        self._files, self._flags = self._docks.file_list, self._docks.flag_list
        self._docks.file_search.hide()  # a search would list the folder anew, with a tick on every file
        self.setAcceptDrops(False)
        for action in (self._actions.open, self._actions.open_dir, self._actions.save_as):
            action.setVisible(False)  # the window stays with its pages
        self._flags.setMaximumHeight(40)
        self._files.setMinimumSize(260, 180)
        self._wants_next = True
        done = self.menuBar().addAction(f"Done ({DONE_KEY})")
        done.setShortcut(DONE_KEY)
        done.triggered.connect(self._finish)
        self._progress = QtWidgets.QLabel(wordWrap=True, textFormat=QtCore.Qt.TextFormat.PlainText)
        self._docks.file_dock.widget().layout().insertWidget(0, self._progress)
        self._timer = QtCore.QTimer(self)
        self._timer.timeout.connect(self._follow_folder)
        self._timer.start(_LOOK_EVERY_MS)

    def _items(self) -> list[QtWidgets.QListWidgetItem]:
        return [self._files.item(row) for row in range(self._files.count())]

    def _follow_folder(self) -> None:
        pages = _pages()
        listed = {item.text(): item for item in self._items()}
        with QtCore.QSignalBlocker(self._files):
            for name in listed.keys() - set(pages):
                self._files.takeItem(self._files.row(listed[name]))
            for row, name in enumerate(pages):
                if name not in listed:
                    item = QtWidgets.QListWidgetItem(name)
                    item.setFlags(QtCore.Qt.ItemFlag.ItemIsEnabled | QtCore.Qt.ItemFlag.ItemIsSelectable)
                    item.setData(QtCore.Qt.ItemDataRole.UserRole, name)
                    item.setCheckState(_CHECKED if _is_done(name) else _UNCHECKED)
                    self._files.insertItem(row, item)
        self._loaded_image_paths = pages  # the order in which Labelme 7 goes to the next image
        for action in (self._actions.open_next_img, self._actions.open_prev_img):
            action.setEnabled(True)
        hint = f"Press {DONE_KEY} when every defect on this image has its box."
        self._progress.setText(f"{open_pages.read_status(_HERE)}\n{hint}")
        if self._wants_next:
            self._open_next_waiting()

    def _open_next_waiting(self) -> None:
        """The first after this one, so that a page which the person has passed over comes last."""
        items, row = self._items(), self._files.currentRow() + 1
        if waiting := next((item for item in (*items[row:], *items[:row]) if item.checkState() != _CHECKED), None):
            self._files.setCurrentItem(waiting)

    def _finish(self) -> None:
        if self._wants_next or not self._image_path:
            return
        self._set_done(_CHECKED)
        if self._save():
            self.mark_clean()
            self._wants_next = True
            self._follow_folder()

    def _set_done(self, state: QtCore.Qt.CheckState) -> None:
        for flag in self._flags.findItems(DONE, QtCore.Qt.MatchFlag.MatchExactly):
            with QtCore.QSignalBlocker(self._flags):
                flag.setCheckState(state)

    def _load_file(self, image_or_label_path: str) -> bool:
        if not open_pages.mark_opened(_file_of(image_or_label_path)):
            return False
        self._wants_next = False
        return bool(super()._load_file(image_or_label_path=image_or_label_path))

    def _queue_auto_save(self, label_path: str) -> None:
        """Labelme 7 would save in the background, and without the lock."""
        self.save_labels(label_path)

    def save_labels(self, label_path: str) -> bool:
        """Labelme saves after each edit. One on a finished page may be a slip, so it waits for the key too."""
        if _is_done(self._image_path):
            self._set_done(_UNCHECKED)
        return self._save()

    def _save(self) -> bool:
        """In one step, so that neither `label` nor a kill finds half a file. The tick in the list means done."""
        page = _file_of(self._image_path)
        partial = page.with_name(f".{page.name}.partial")
        if not super().save_labels(label_path=str(partial)):
            return False
        with partial.open("r+b") as file:
            os.fsync(file)
        try:
            with open_pages.locked(_HERE):  # Windows cannot replace a file while `label` reads it
                replace_file(partial, page)
        except HeldFileError as error:  # the shapes are still in the window, to be saved again
            self.show_error_message(title="Not saved", message=html.escape(f"{page.name}: {error.strerror}."))
            return False
        self._label_file_path = str(page)
        for item in self._files.findItems(self._image_path, QtCore.Qt.MatchFlag.MatchExactly):
            item.setCheckState(_CHECKED if _is_done(item.text()) else _UNCHECKED)
        return True


def main() -> int:
    end_with(int(sys.argv[1]))
    logger.remove()
    app = QtWidgets.QApplication(["labelme"])
    app.setStyle("Fusion")
    if style := app.style():
        app.setPalette(style.standardPalette())  # Labelme's icons do not show on a dark theme
    translator = QtCore.QTranslator()
    translator.load(QtCore.QLocale.system().name(), str(Path(labelme.__file__).with_name("translate")))
    app.installTranslator(translator)
    window = DoneWindow(Path(sys.argv[2]))
    window.showMaximized()
    return app.exec()


if __name__ == "__main__":
    sys.exit(main())

"""The folder of plates that are kept, untouched, for labelling."""

import logging
import os
from datetime import datetime
from pathlib import Path

import cv2

from nodule_data.dataset.pixels import encode_image
from nodule_data.line.frame import Frame
from nodule_data.line.grader import Result
from nodule_data.line.pictures import frame_stem, save_new
from nodule_data.line.plate import printable
from nodule_data.line.sources.files import list_folder
from nodule_data.system.held_files import side_file

log = logging.getLogger(__name__)

MAX_KEPT = 1000  # a camera could otherwise fill the disk


class DoubtfulFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._room = 0
        self._full = False

    def offer(self, result: Result) -> str | None:
        """Where the plate was kept. None if the folder is full or cannot be written: the grade matters more."""
        if self._room <= 0:  # plates may have been taken away for labelling
            self._room = MAX_KEPT - len(list_folder(str(self.path))[0])
            if self._room <= 0 and not self._full:
                log.warning("%s is full at %d plates. Label them and move them away.", self.path, MAX_KEPT)
            self._full = self._room <= 0
        if self._full:
            return None
        self._room -= len(result.frames)
        with side_file("The plate is not kept for labelling.", hurry=True):
            return self.keep(result)
        return None

    def keep(self, result: Result) -> str:
        """Save every face. Gives the place of the first."""
        paths = [self._save(frame, result.plate.time) for frame in result.frames]
        return paths[0]

    def _save(self, frame: Frame, time: float) -> str:
        """The file's own bytes, or a frame's pixels with no loss."""
        if frame.file:
            extension, data = os.path.splitext(frame.name)[1], frame.file.data
        else:
            extension, data = ".png", encode_image(cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2BGR), ".png")
        stem = f"{datetime.fromtimestamp(time):%Y%m%d-%H%M%S}-{frame_stem(frame)}"
        return printable(str(save_new(self.path, stem, extension, data)))

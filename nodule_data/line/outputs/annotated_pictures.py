"""Saves each picture with its boxes and its grade."""

import logging
from pathlib import Path

from nodule_data.line.grader import Result
from nodule_data.line.options import LineOptions
from nodule_data.line.outputs.output import Output
from nodule_data.line.pictures import annotated_jpeg, frame_stem, save_new
from nodule_data.system.output import StrPath

log = logging.getLogger(__name__)


class AnnotatedPictures(Output):
    def __init__(self, folder: StrPath, options: LineOptions) -> None:
        self.folders = [Path(folder)]

    def send(self, result: Result) -> None:
        try:
            for frame, verdict in zip(result.frames, result.verdicts, strict=False):
                save_new(self.folders[0], frame_stem(frame), ".jpg", annotated_jpeg(frame, verdict))
        except OSError as error:  # the grade matters more than its picture
            log.warning("%s: its picture was not saved (%s).", result.plate.file, error.strerror)

"""Saves each picture with its boxes and its grade."""

from pathlib import Path

from nodule_data.line.grader import Result
from nodule_data.line.options import LineOptions
from nodule_data.line.outputs.output import Output
from nodule_data.line.pictures import annotated_jpeg, frame_stem, save_new
from nodule_data.system.held_files import side_file
from nodule_data.system.output import StrPath


class AnnotatedPictures(Output):
    def __init__(self, folder: StrPath, options: LineOptions) -> None:
        self.folders = [Path(folder)]

    def send(self, result: Result) -> None:
        with side_file(f"The picture of {result.plate.file} is not saved.", hurry=True):
            for frame, verdict in zip(result.frames, result.verdicts, strict=False):
                save_new(self.folders[0], frame_stem(frame), ".jpg", annotated_jpeg(frame, verdict))

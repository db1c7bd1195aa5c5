"""The pictures of the plates in the station's history. They are kept beside the log, so they survive a restart."""

from collections import deque
from pathlib import Path

import cv2
import numpy as np

from nodule_data.inference.inputs import resize
from nodule_data.line.grader import Result
from nodule_data.line.pictures import annotated_jpeg
from nodule_data.line.plate import Plate
from nodule_data.line.station.panels import HISTORY_ROWS
from nodule_data.system.held_files import delete_file, side_file

_LONG_SIDE = 1600


class Album:
    def __init__(self, line_log: Path) -> None:
        self._folder = line_log.with_name(f"{line_log.stem}-recent")
        ours = self._folder.glob("[0-9a-f]" * 32 + "-[0-9]*.jpg")
        plates: dict[str, None] = dict.fromkeys(
            path.name[:32] for path in sorted(ours, key=lambda p: p.stat().st_mtime)
        )
        self._keys = deque(plates)

    def add(self, result: Result) -> None:
        with side_file("The station's history may lack pictures.", hurry=True):
            self._folder.mkdir(exist_ok=True)
            for face, (frame, verdict) in enumerate(zip(result.frames, result.verdicts, strict=False)):
                assert frame.pixels is not None
                height, width = frame.pixels.shape[:2]
                scale = min(_LONG_SIDE / max(width, height), 1)
                small = resize(frame.pixels, (max(round(width * scale), 1), max(round(height * scale), 1)))
                picture = annotated_jpeg(frame._replace(pixels=small), verdict)
                (self._folder / f"{result.plate.key}-{face}.jpg").write_bytes(picture)
            self._keys.append(result.plate.key)
            while len(self._keys) > HISTORY_ROWS:
                for path in self._files(self._keys.popleft()):
                    delete_file(path)

    def pictures(self, plate: Plate) -> list[np.ndarray]:
        """Each face with its boxes, as RGB bytes."""
        stored = filter(len, (np.fromfile(path, np.uint8) for path in self._files(plate.key)))
        return [pixels for data in stored if (pixels := cv2.imdecode(data, cv2.IMREAD_COLOR_RGB)) is not None]

    def _files(self, key: str) -> list[Path]:
        return sorted(self._folder.glob(f"{key}-[0-9]*.jpg")) if key.isalnum() else []

"""Pictures that the line saves: annotated ones, and untouched ones for labelling."""

import os
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from nodule_data.converters.output_names import safe_stem
from nodule_data.dataset.pixels import encode_image
from nodule_data.inference.boxes import Detections
from nodule_data.line.sources.files import Frame, stamp_of
from nodule_data.system.output import write_file

# RGB, by class. They stand out on copper and steel, and differ for colour-blind eyes too.
PALETTE = ((0, 229, 255), (255, 234, 0), (255, 64, 200), (118, 255, 3), (255, 255, 255), (130, 150, 255))

_MIN_SIDE = 640  # a smaller picture is enlarged, so that the caption fits


def class_colour(label: int) -> tuple[int, int, int]:
    return PALETTE[label % len(PALETTE)]


def annotated_jpeg(frame: Frame, found: Detections, counts: dict[str, int], grade: str) -> bytes:
    """The frame with its boxes, under a caption that covers none of it."""
    assert frame.pixels is not None and frame.size is not None
    zoom = max(_MIN_SIDE / max(frame.pixels.shape[:2]), 1)
    pixels = cv2.resize(frame.pixels, None, fx=zoom, fy=zoom)
    height, width = pixels.shape[:2]
    corners = (found.xyxy * np.tile((width / frame.size[0], height / frame.size[1]), 2)).round().astype(int)
    for (x0, y0, x1, y1), label in zip(corners.tolist(), found.labels.tolist(), strict=True):
        cv2.rectangle(pixels, (x0, y0), (x1, y1), class_colour(label), max(min(width, height) // 450, 1))
    words = [(f"{grade}: {len(corners)}", (255, 255, 255))]
    if len(counts) > 1:
        # OpenCV's font has ASCII only.
        words += [
            (f"{name if name.isascii() else f'class {label + 1}'} {n}", class_colour(label))
            for label, (name, n) in enumerate(counts.items())
            if n
        ]
    font = cv2.FONT_HERSHEY_SIMPLEX
    lengths = [cv2.getTextSize(text, font, 1, 2)[0][0] + 30 for text, _ in words]
    size = min(width / sum(lengths), max(min(width, height) / 700, 0.8))
    caption = np.zeros((int(44 * size) + 1, width, 3), np.uint8)
    for (text, colour), x in zip(words, np.cumsum([10, *lengths]), strict=False):
        cv2.putText(caption, text, (int(x * size), int(32 * size)), font, size, colour, int(size + 1), cv2.LINE_AA)
    bgr = cv2.cvtColor(np.vstack([caption, pixels]), cv2.COLOR_RGB2BGR)
    read, data = cv2.imencode(".jpg", bgr)
    if not read:
        raise OSError(0, "the picture is too large for a JPEG")
    return bytes(data)


def frame_stem(frame: Frame) -> str:
    """A file name for a frame that is legal on any system."""
    name = os.path.basename(frame.name)
    name = os.path.splitext(name)[0] if frame.path else name.replace(".", "_")
    return safe_stem(name.encode(errors="replace").decode()[-50:].replace("#", "_"))


def save_new(folder: Path, stem: str, extension: str, data: bytes) -> Path:
    """Write under a name that is free: plates from different days often share one."""
    names = (folder / f"{stem}{f'-{number}' if number > 1 else ''}{extension}" for number in count(1))
    path = next(name for name in names if not name.exists())
    write_file(path, data)
    return path


def original(frame: Frame) -> tuple[str, bytes]:
    """A frame's extension and bytes: its own file if that is still as it was read, else its pixels with no loss."""
    if frame.path and stamp_of(frame.path) == frame.stamp:
        return os.path.splitext(frame.path)[1], Path(frame.path).read_bytes()
    return ".png", encode_image(cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2BGR), ".png")

"""Draws and names the pictures that the line saves."""

import os
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from nodule_data.converters.output_names import safe_stem
from nodule_data.dataset.geometry import rectangle_ring
from nodule_data.dataset.outlines import Outline
from nodule_data.line.frame import Frame
from nodule_data.line.verdict import Verdict
from nodule_data.system.output import write_file

# RGB, by class. They stand out on copper and steel, and differ for colour-blind eyes too.
PALETTE = ((0, 229, 255), (255, 234, 0), (255, 64, 200), (118, 255, 3), (255, 255, 255), (130, 150, 255))
UNFAMILIAR_COLOUR = (255, 110, 0)

_MIN_SIDE = 640  # a smaller picture is enlarged, so that the caption fits


def class_colour(label: int) -> tuple[int, int, int]:
    return PALETTE[label % len(PALETTE)]


def _rectangle(xyxy: np.ndarray) -> Outline:
    return (np.array(rectangle_ring(tuple(xyxy))),)


def annotated_jpeg(frame: Frame, verdict: Verdict) -> bytes:
    """The frame with its defects, under a caption that covers none of it."""
    assert frame.pixels is not None and frame.size is not None
    zoom = max(_MIN_SIDE / max(frame.pixels.shape[:2]), 1)
    pixels = cv2.resize(frame.pixels, None, fx=zoom, fy=zoom)
    height, width = pixels.shape[:2]
    scale = np.array((width / frame.size[0], height / frame.size[1]))
    thickness, counts = max(min(width, height) // 450, 1), verdict.counts
    defects = verdict.defects
    shapes = [(_rectangle(box), UNFAMILIAR_COLOUR, 3 * thickness) for box in verdict.unfamiliar]
    outlines = defects.outlines or [()] * len(defects.scores)
    shapes += [
        (outline or _rectangle(box), class_colour(label), thickness)
        for outline, box, label in zip(outlines, defects.xyxy, defects.labels, strict=True)
    ]
    for outline, colour, line in shapes:
        cv2.polylines(pixels, [(ring * scale).round().astype(np.int32) for ring in outline], True, colour, line)
    words = [(f"{verdict.grade}: {verdict.error or verdict.total}", (255, 255, 255))]
    if len(verdict.unfamiliar):
        words.append(("unfamiliar region", UNFAMILIAR_COLOUR))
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
    name = os.path.splitext(name)[0] if frame.file else name.replace(".", "_")
    return safe_stem(name.encode(errors="replace").decode()[-50:].replace("#", "_"))


def free_path(folder: Path, stem: str, extension: str) -> Path:
    names = (folder / f"{stem}{f'-{number}' if number > 1 else ''}{extension}" for number in count(1))
    return next(name for name in names if not name.exists())


def save_new(folder: Path, stem: str, extension: str, data: bytes) -> Path:
    """Write under a name that is free: plates from different days often share one."""
    path = free_path(folder, stem, extension)
    write_file(path, data)
    return path

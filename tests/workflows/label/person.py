"""Photographs whose true boxes are known, and a script that corrects pages as a person would."""

import json
from pathlib import Path

from nodule_data import read_dataset
from nodule_data.dataset.geometry import box_iou
from nodule_data.workflows.synthetic_plates import generate_plates
from tests.annotation.reviewer import rectangle

QUICK = {"pretrained": False, "steps": 2, "imgsz": 64, "batch": 2, "device": "cpu"}


def photographs(folder, count, seed=0, size=(128, 96)):
    """Returns each one's true boxes, by name."""
    truth = {sample.name: sample.boxes for sample in read_dataset(generate_plates(folder, count, seed, size)).samples}
    for file in folder.glob("*.json"):
        file.unlink()
    return truth


def shapes_of(file):
    return json.loads(Path(file).read_bytes())["shapes"]


def correct(file, boxes, done=True):
    """Keep the shapes that are right, and draw the rest."""
    page = json.loads(Path(file).read_bytes())
    page["shapes"] = [
        next(
            (shape for shape in page["shapes"] if box_iou((*shape["points"][0], *shape["points"][1]), box.xyxy) >= 0.5),
            rectangle(box.label, box.xyxy),
        )
        | {"label": box.label}
        for box in boxes
    ]
    page["flags"]["done"] = done
    Path(file).write_text(json.dumps(page))


def finish_all(result, truth):
    for file, name in result.files.items():
        correct(Path(result.folder, file), truth[name])

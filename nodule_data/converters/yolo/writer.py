"""Write YOLO: one text file an image, and `data.yaml`."""

import json
from pathlib import Path

from nodule_data.converters.tree import stem
from nodule_data.dataset.model import UNSPLIT, Box, Dataset, Sample


def encode_row(box: Box, class_id: int, width: int, height: int) -> str:
    """Always a plain box: Ultralytics drops an image with a scored row, and misreads boxes among polygons."""
    x0, y0, x1, y1 = box.xyxy
    x, y = (x0 + x1) / 2 / width, (y0 + y1) / 2 / height
    return f"{class_id} {x:.8f} {y:.8f} {(x1 - x0) / width:.8f} {(y1 - y0) / height:.8f}"


def image_folder(split: str) -> str:
    return f"images/{split}"


def sidecar(sample: Sample, class_ids: dict[str, int]) -> tuple[str, bytes]:
    rows = (encode_row(box, class_ids[box.label], sample.width, sample.height) for box in sample.boxes)
    return f"labels/{sample.split}/{stem(sample.name)}.txt", "".join(f"{row}\n" for row in rows).encode()


def quote(text: str) -> str:
    """A YAML string that no loader takes for a number or a boolean, and that reads back the same."""
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(text, ensure_ascii=False))


def write_index(dataset: Dataset, folder: Path) -> None:
    folders = {split: image_folder(split) for split in dataset.splits}
    if "train" not in folders:
        folders["train"] = folders.pop(UNSPLIT, "null")
    # Ultralytics wants the key. Pointing it at the training images would score a model on what it has learnt.
    folders.setdefault("val", "null  # none: convert with --split 80/10/10 before training")
    lines = [f"{split}: {path}" for split, path in folders.items()]
    lines += [
        f"nc: {len(dataset.classes)}",
        "names:",
        *(f"  {i}: {quote(name)}" for i, name in enumerate(dataset.classes)),
    ]
    (folder / "data.yaml").write_bytes("".join(f"{line}\n" for line in lines).encode())

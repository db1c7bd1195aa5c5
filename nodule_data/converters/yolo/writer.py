"""Write YOLO: one text file an image, and `data.yaml`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nodule_data.converters.fold_lists import FOLDS_FOLDER, folds_of, list_name
from nodule_data.converters.tree import stem
from nodule_data.converters.yolo.config import YOLOV5_YAML
from nodule_data.converters.yolo.rows import centre_and_size, shares
from nodule_data.dataset.model import UNSPLIT, Dataset, Sample
from nodule_data.system.findings import Finding

_ULTRALYTICS_MIN_SIDE = 10
_ADD_VAL = "Ultralytics trains only with a val split, and this dataset has none. For one, add --split 80/10/10."
_FOR_YOLOV5 = "For train.py in YOLOv5's own repository, which needs the full path. Change it if you move this folder."


def image_folder(split: str) -> str:
    return f"images/{split}"


def label_file(sample: Sample) -> str:
    return f"labels/{sample.split}/{stem(sample.name)}.txt"


def sidecar(sample: Sample, class_ids: dict[str, int]) -> tuple[str, bytes]:
    """Always plain boxes: Ultralytics drops an image with a scored row, and misreads boxes among polygons."""
    rows = (
        f"{class_ids[box.label]} {' '.join(shares(centre_and_size(box.xyxy), sample.width, sample.height))}\n"
        for box in sample.boxes
    )
    return label_file(sample), "".join(rows).encode()


def quote(text: str) -> str:
    """A YAML string that no loader takes for a number or a boolean, and that reads back the same."""
    import yaml

    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).strip()


def _save_yaml(path: Path, keys: dict[str, Any], classes: tuple[str, ...], comment: str | None = None) -> None:
    import yaml

    text = yaml.safe_dump(keys | {"nc": len(classes)}, allow_unicode=True, sort_keys=False, width=math.inf)
    # Every name is quoted: loaders differ on whether `1e3` and `y` are text.
    names = "".join(f"  {key}: {quote(name)}\n" for key, name in enumerate(classes))
    path.write_bytes(((f"# {comment}\n" if comment else "") + f"{text}names:\n{names}").encode())


def write_index(dataset: Dataset, folder: Path) -> None:
    folders: dict[str, str | None] = {split: image_folder(split) for split in dataset.splits}
    if "train" not in folders:
        folders["train"] = folders.pop(UNSPLIT, None)
    # Ultralytics wants the key. Pointing it at the training images would score a model on what it has learnt.
    folders.setdefault("val", None)
    _save_yaml(folder / "data.yaml", folders, dataset.classes, None if folders["val"] else _ADD_VAL)
    _save_yaml(folder / YOLOV5_YAML, {"path": dataset.sources[0]} | folders, dataset.classes, _FOR_YOLOV5)
    for fold in folds_of(dataset):
        lists = {split: list_name(fold, split) for split in ("train", "val")}
        _save_yaml(folder / FOLDS_FOLDER / f"{fold}.yaml", lists, dataset.classes)


def warnings(dataset: Dataset) -> Iterator[Finding]:
    if "val" not in dataset.splits and not folds_of(dataset):
        yield Finding("no-val", "info", "data.yaml", _ADD_VAL)
    for sample in dataset.samples:
        if min(sample.width, sample.height) < _ULTRALYTICS_MIN_SIDE:
            yield Finding("tiny-image", "warning", sample.name, "has a side under 10 px: Ultralytics skips it.")

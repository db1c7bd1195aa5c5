"""The peer of the training benchmarks: Ultralytics' own trainer, on a YOLO copy of the same splits."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib

import nodule_data.train.adapter  # noqa: F401  (keeps Ultralytics offline, and off the user's settings)
from nodule_data.converters.write import write_dataset
from nodule_data.dataset.model import Dataset


def train_stock(dataset: Dataset, model: str, folder: Path, callbacks: dict[str, Callable], **settings: Any) -> Any:
    from ultralytics import YOLO
    from ultralytics.utils import USER_CONFIG_DIR

    # With a font in place it does not try to download one.
    for name in ("Arial.ttf", "Arial.Unicode.ttf"):
        shutil.copy(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), USER_CONFIG_DIR / name)
    if not (folder / "data").exists():
        write_dataset(dataset.subset("train", "val"), folder / "data", "yolo-seg" if "-seg" in model else "yolo")
    peer = YOLO(model)
    for event, callback in callbacks.items():
        peer.add_callback(event, callback)
    fixed = {"project": str(folder), "exist_ok": True, "plots": False, "val": False, "cache": "ram"}
    peer.train(data=str(folder / "data" / "data.yaml"), **fixed, **settings)
    return peer

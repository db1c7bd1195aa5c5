"""Stock Ultralytics models for the line's benchmarks. Each is exported once, and kept in the scratch folder.

They have one class and untrained weights, so they find nothing and their NMS is free.
"""

import shutil
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.harness import SCRATCH
from nodule_data.inference.inputs import Size


class Peer(NamedTuple):
    weights: Path
    float_graph: Path
    int8_graph: Path  # its folder opens with `YOLO`


def as_floats(pixels: np.ndarray, size: Size) -> np.ndarray:
    return np.ascontiguousarray(cv2.resize(pixels, size).transpose(2, 0, 1)[None], np.float32) / 255


def exported_peer(name: str, size: Size, examples: list[np.ndarray]) -> Peer:
    """For inputs of `size`. INT8 is calibrated on the RGB `examples`."""
    import nodule_data.train.adapter  # noqa: F401  (keeps Ultralytics offline)

    # isort: split
    import openvino
    from ultralytics import YOLO

    weights = SCRATCH / "line" / f"{name}-{size[0]}x{size[1]}.pt"
    folder = weights.with_name(f"{weights.stem}_openvino_model")
    int8 = weights.with_name(f"{weights.stem}_int8_openvino_model") / "model.xml"
    peer = Peer(weights, folder / f"{weights.stem}.xml", int8)
    if not int8.exists():
        import nncf

        weights.parent.mkdir(parents=True, exist_ok=True)
        model = YOLO(f"{name}.yaml")
        model.model = type(model.model)(f"{name}.yaml", nc=1, verbose=False)
        model.model.task = model.task
        model.save(weights)
        YOLO(weights).export(format="openvino", imgsz=size[::-1])
        graph = openvino.Core().read_model(peer.float_graph)
        inputs = nncf.Dataset([as_floats(pixels, size) for pixels in examples[:2]])
        openvino.save_model(nncf.quantize(graph, inputs, preset=nncf.QuantizationPreset.MIXED, subset_size=2), int8)
        shutil.copy(folder / "metadata.yaml", int8.parent)
    return peer

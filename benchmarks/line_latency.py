"""From decoded frame to detections: exported models beside yolo11n and yolo26n, on the same square frames.

    python -m benchmarks.line_latency MODEL.zip [MODEL.zip ...]
    python -m benchmarks.line_latency RUN --no-peers        # on a GPU, through torch

Every model sees whole frames at --size, whatever it was trained at. The peers have untrained weights, so they find
nothing and their NMS is free. Their network alone is a floor for any runtime that could be built on them.
Ours do all the work.
"""

import argparse
import dataclasses
import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from msgspec.structs import replace

from benchmarks.harness import DATA, SCRATCH, print_table
from nodule_data.workflows.models import open_model

PEERS = ("yolo11n", "yolo26n")
WARM_UP_S = 0.2  # until the threads of the model before have stopped spinning
Timer = Callable[[np.ndarray], float]  # milliseconds for one RGB frame


def timed(function: Callable[[np.ndarray], object], prepare: Callable = lambda pixels: pixels) -> Timer:
    def timer(pixels: np.ndarray) -> float:
        given, start = prepare(pixels), time.perf_counter()
        function(given)
        return 1000 * (time.perf_counter() - start)

    return timer


def as_floats(pixels: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32) / 255


def ours(path: Path, size: int, counts: dict[int, int]) -> Timer:
    """Timed from outside, like the peers. The picture check runs, but may refuse these stretched frames."""
    predictor = open_model(path)
    predictor = dataclasses.replace(predictor, card=replace(predictor.card, size=size, scale=None))

    def detect(pixels: np.ndarray) -> None:
        counts[id(pixels)] = len(predictor.predict(pixels).instances.scores)

    return timed(detect)


def peer(name: str, frames: list[np.ndarray]) -> dict[str, Timer]:
    import nodule_data.train.adapter  # noqa: F401  (keeps Ultralytics offline)

    # isort: split
    import openvino
    from ultralytics import YOLO
    from ultralytics.nn.tasks import DetectionModel

    size = len(frames[0])
    weights = SCRATCH / "line" / f"{name}-{size}.pt"
    folder = weights.with_name(f"{weights.stem}_openvino_model")
    int8 = weights.with_name(f"{weights.stem}_int8_openvino_model") / "model.xml"
    if not int8.exists():
        import nncf

        weights.parent.mkdir(parents=True, exist_ok=True)
        model = YOLO(f"{name}.yaml")
        model.model = DetectionModel(f"{name}.yaml", nc=1, verbose=False)  # one class, like ours
        model.save(weights)
        YOLO(weights).export(format="openvino", imgsz=size)
        graph, inputs = openvino.Core().read_model(folder / f"{weights.stem}.xml"), nncf.Dataset(frames[:2], as_floats)
        openvino.save_model(nncf.quantize(graph, inputs, preset=nncf.QuantizationPreset.MIXED, subset_size=2), int8)
        shutil.copy(folder / "metadata.yaml", int8.parent)
    timers = {}
    for precision, xml in (("float", folder / f"{weights.stem}.xml"), ("INT8", int8)):
        request = openvino.Core().compile_model(xml, "CPU", {"PERFORMANCE_HINT": "LATENCY"}).create_infer_request()
        timers[f"{name}, OpenVINO {precision}, network alone"] = timed(
            lambda given, request=request: request.infer(given, share_inputs=True, share_outputs=True), as_floats
        )
    for engine, path in (("PyTorch", weights), ("OpenVINO INT8", int8.parent)):
        model = YOLO(path, task="detect")
        timers[f"{name}, `predict()` on {engine}"] = timed(
            lambda bgr, model=model: model.predict(bgr, imgsz=size, verbose=False, device="cpu")
        )
    return timers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--images", type=Path, help="a folder of JPEGs; default: rebar's")
    parser.add_argument("--size", type=int, default=640)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    paths = sorted((args.images or args.data / "rebar").rglob("*.jpg"))[:12]
    frames = [cv2.resize(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), (args.size, args.size)) for path in paths]
    counts: dict[str, dict[int, int]] = {path.name: {} for path in args.models}
    timers = {path.name: ours(path, args.size, counts[path.name]) for path in args.models}
    for name in () if args.no_peers else PEERS:
        timers |= peer(name, frames)
    times: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(args.rounds):  # in turns, so that a slow spell of the machine falls on all alike
        for name, timer in timers.items():
            warm = time.perf_counter() + WARM_UP_S
            while time.perf_counter() < warm:
                timer(frames[0])
            times[name] += map(timer, frames)
    medians = {name: statistics.median(values) for name, values in times.items()}
    first = next(iter(medians.values()))
    rows = [
        (
            name,
            round(statistics.mean(counts.get(name, {0: 0}).values())),
            median,
            np.percentile(times[name], 99),
            median / first,
        )
        for name, median in medians.items()
    ]
    print_table(("Model", "Boxes a frame", "Median ms", "99th percentile", "Times the first"), rows)


if __name__ == "__main__":
    main()

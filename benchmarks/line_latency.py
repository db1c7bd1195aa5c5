"""From decoded frame to verdict: exported models beside yolo11n and yolo26n, on frames of their own shape.

    python -m benchmarks.line_latency MODEL.zip [MODEL.zip ...]
    python -m benchmarks.line_latency RUN --no-peers        # on a GPU, through torch

Every model sees whole frames with a long side of --size, whatever it was trained at. All are timed from outside.
"Verdict" is all that `inspect` does between decoding and the log: scaling, the network, NMS, the picture check, the
check for doubt, the rules and the plate's row. `predict` gets frames that are already scaled, and does the picture
check and NMS. A network alone is given its input ready-made.
"""

import argparse
import dataclasses
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from msgspec.structs import replace

from benchmarks.harness import DATA, print_table
from benchmarks.line_peers import as_floats, exported_peer
from nodule_data.inference.inputs import Size, prepare
from nodule_data.line.frame import Frame
from nodule_data.line.grader import Grader
from nodule_data.line.inspect import inspect
from nodule_data.line.options import LineOptions
from nodule_data.workflows.models import open_model

PEERS = ("yolo11n", "yolo26n")
FRAMES = 24
WARM_UP_S = 0.2  # until the threads of the model before have stopped spinning
TURN_S = 0.5


class Job(NamedTuple):
    function: Callable[[Any], object]
    inputs: Sequence[Any]  # one for each frame

    def milliseconds(self, seconds: float) -> list[float]:
        times, end = [], time.perf_counter() + seconds
        for given in cycle(self.inputs):
            if (start := time.perf_counter()) > end:
                break
            self.function(given)
            times.append(1000 * (time.perf_counter() - start))
        return times


def ours(path: Path, frames: list[np.ndarray], size: int) -> dict[str, Job]:
    predictor = open_model(path)
    predictor = dataclasses.replace(predictor, card=replace(predictor.card, size=size, scale=None))
    grader, named = Grader(predictor, LineOptions()), [Frame("", pixels, pixels.shape[1::-1]) for pixels in frames]
    boxes = statistics.mean(len(predictor.detect(pixels).scores) for pixels in frames)
    prepared = [prepare(predictor.card, pixels) for pixels in frames]
    return {
        f"{path.name}, verdict ({boxes:.0f} boxes)": Job(grader.grade, named),
        f"{path.name}, `predict(rgb).instances`": Job(predictor.detect, [one.pixels.copy() for one in prepared]),
        f"{path.name}, network alone": Job(predictor.forward, [one.inputs[0][None] for one in prepared]),
    }


def peer(name: str, frames: list[np.ndarray], size: Size) -> dict[str, Job]:
    files = exported_peer(name, size, frames)

    import openvino
    from ultralytics import YOLO

    jobs, floats = {}, [as_floats(pixels, size) for pixels in frames]
    for precision, xml in (("INT8", files.int8_graph), ("float", files.float_graph)):
        request = openvino.Core().compile_model(xml, "CPU", {"PERFORMANCE_HINT": "LATENCY"}).create_infer_request()
        infer = partial(request.infer, share_inputs=True, share_outputs=True)
        jobs[f"{name}, {precision} network alone"] = Job(infer, floats)
    for engine, path in (("OpenVINO INT8", files.int8_graph.parent), ("PyTorch", files.weights)):
        model = YOLO(path, task="segment" if name.endswith("-seg") else "detect")
        predict = partial(model.predict, imgsz=size[::-1], verbose=False, device="cpu")
        jobs[f"{name}, `predict()` on {engine}"] = Job(predict, [cv2.resize(pixels, size) for pixels in frames])
    return jobs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--images", type=Path, help="a folder of JPEGs of one shape; default: rebar's")
    parser.add_argument("--size", type=int, default=576)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peers", nargs="+", default=PEERS, help="such as yolo26n-seg. The first one is the floor")
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    paths = sorted((args.images or args.data / "rebar").rglob("*.jpg"))
    frames = [cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in paths[:: max(len(paths) // FRAMES, 1)][:FRAMES]]
    width, height = (-(-round(side * args.size / max(frames[0].shape)) // 32) * 32 for side in frames[0].shape[1::-1])
    jobs: dict[str, Job] = {}
    for path in args.models:
        jobs |= ours(path, frames, args.size)
    for name in () if args.no_peers else args.peers:
        jobs |= peer(name, frames, (width, height))
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(args.rounds):  # in turns, so that a slow spell of the machine falls on all alike
        for name, job in jobs.items():
            job.milliseconds(WARM_UP_S)
            times[name] += job.milliseconds(TURN_S)
    floor_name = f"{args.peers[0]}, INT8 network alone"
    floor = statistics.median(times.get(floor_name, [float("nan")]))
    rows = []
    for name, values in times.items():
        median, slow = np.percentile(values, [50, 99]).tolist()
        rows.append((name, len(values), median, slow, slow / median, floor / median))
    print(f"The peers' input is {width} x {height}.")
    print_table(("Model", "Frames", "Median ms", "99th percentile", "Times its median", f"Against {floor_name}"), rows)
    in_folder = inspect(open_model(args.models[0]), [str(path) for path in paths]).latency_ms
    print(f"{args.models[0].name} while other threads decode the files, as `inspect` reports it: {in_folder}")


if __name__ == "__main__":
    main()

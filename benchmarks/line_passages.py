"""Plates on a synthetic conveyor: does each get one verdict, and is it the grade of its still picture?

python -m benchmarks.line_passages MODEL.zip DATA [--plates 500] [--fill 0.8]

`--fill` is the plate's share of the view's width and height.
"""

import argparse
import tempfile
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from msgspec.structs import replace

from benchmarks.harness import print_table
from nodule_data import inspect, load_image, read_dataset
from nodule_data.inference.predictor import Predictor
from nodule_data.workflows.conveyor import conveyor, write_video
from nodule_data.workflows.models import open_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--plates", type=int, default=500)
    parser.add_argument("--fill", type=float, default=0.8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--split", default="test")
    args = parser.parse_args()
    model = open_model(args.model, "cpu")
    samples = read_dataset(args.data).samples
    samples = [sample for sample in samples if sample.split == args.split] or samples[:50]
    size = model.card.scaled_size(samples[0].width, samples[0].height)
    view = round(size[0] / args.fill / 2) * 2, round(size[1] / args.fill / 2) * 2
    stills = [cv2.resize(load_image(sample), size, interpolation=cv2.INTER_AREA) for sample in samples]
    wider = Predictor(replace(model.card, size=max(view)), model.forward)  # so that defects keep their size
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "line.sqlite")
        alone = inspect(model, iter(stills), log=log).plates
        frames = conveyor((still[..., ::-1] for still in islice(cycle(stills), args.plates)), view, args.seed)
        passing = inspect(wider, write_video(Path(folder, "belt.avi"), frames, view)).plates
    pairs = list(zip(cycle(alone), passing, strict=False))
    same = sum(still.grade == moving.grade for still, moving in pairs)
    apart = np.mean([abs((still.count or 0) - (moving.count or 0)) for still, moving in pairs])
    print_table(("Plates", "Verdicts", "Same grade", "Counts differ by"), [(args.plates, len(passing), same, apart)])
    print(Counter((a.grade, b.error or b.grade) for a, b in pairs if a.grade != b.grade))


if __name__ == "__main__":
    main()

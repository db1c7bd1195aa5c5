"""Can each paper model learn at all? Train on 16 real images with no augmentation, and score those same images."""

import argparse
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from nodule_data.converters.reading import read_dataset
from nodule_data.evaluation.metrics import quick_ap
from nodule_data.train.models.papers import MODELS
from nodule_data.train.predicting import predict
from nodule_data.train.training import train_model

IMAGES, TARGET = 16, 0.9
PLAIN = {
    "flips": False,
    "turns": False,
    "zoom": 0,
    "light": 0,
    "patience": 0,
    "batch": IMAGES,
    "imgsz": 224,
    "crop": 224,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--epochs", type=int, default=300, help="one step each")
    arguments = parser.parse_args()

    dataset = read_dataset(arguments.data / "neu-det")
    train = dataset.subset("train").samples
    chosen = train[:: len(train) // IMAGES][:IMAGES]  # names sort by class, so this takes from every class
    # With no boxes in val, training keeps its last weights.
    dataset = replace(dataset, samples=(*chosen, replace(dataset.subset("val").samples[0], boxes=())))
    learned, short = dataset.subset("train"), []
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            began = time.monotonic()
            run = train_model(
                dataset, Path(folder, "run"), model=model, epochs=arguments.epochs, settings=PLAIN, score=False
            )
            map50, map_all = quick_ap(learned, predict(run, learned))
        print(
            f"| `{model}` | {len(learned.samples)} | {map50:.3f} | {map_all:.3f} | {time.monotonic() - began:.0f} s |"
        )
        short += [model] * (map50 < TARGET)
    if short:
        raise SystemExit(f"Under {TARGET}: {', '.join(short)}")


if __name__ == "__main__":
    main()

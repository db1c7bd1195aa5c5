"""Datasets and predictions written out box by box."""

import numpy as np
import pandas as pd
from PIL import Image

from nodule_data.converters.predictions.frame import COLUMNS, write_predictions
from nodule_data.dataset.model import Box, Dataset, Origin, Sample
from nodule_data.runs.recipe import Recipe
from nodule_data.runs.run import Run, RunRecord, fingerprint


def sample(name, boxes=(), split="test", size=(400, 400), root="/plates", **fields):
    """A box is (label, x0, y0, x1, y1), and a sixth value marks a crowd."""
    boxes = tuple(Box(box[0], tuple(map(float, box[1:5])), i, crowd=len(box) > 5) for i, box in enumerate(boxes))
    return Sample(name, f"{root}/{name}", *size, Origin(str(root), name, "voc"), boxes, split, **fields)


def dataset(*samples, classes=None, **fields):
    labels = sorted({box.label for s in samples for box in s.boxes})
    return Dataset(samples, tuple(classes or labels), **{"format": "voc", **fields})


def frame(*rows):
    """A row is (image, label, x0, y0, x1, y1, score)."""
    return pd.DataFrame(rows, columns=COLUMNS)


def grid(count, label="pit", side=16):
    """Boxes that do not touch, 19 to a row."""
    corners = [(10 + 20 * (i % 19), 10 + 20 * (i // 19)) for i in range(count)]
    return [(label, x, y, x + side, y + side) for x, y in corners]


def detector(data, seed, found=0.8, jitter=0.06, strays=3):
    """Predictions that find about `found` of the defects."""
    rng, rows = np.random.default_rng(seed), []
    for s in data.samples:
        for box in s.boxes:
            if rng.random() < found:
                noise = rng.normal(0, jitter * (box.xyxy[2] - box.xyxy[0]), 4)
                rows.append((s.name, box.label, *(box.xyxy + noise), rng.beta(6, 2)))
        for x, y in rng.uniform(0, s.width - 16, (strays, 2)):
            rows.append((s.name, rng.choice(data.classes), x, y, x + 16, y + 16, rng.beta(1, 5)))
    return frame(*rows)


def plates(count, root="/plates", labels=("pit", "scratch"), splits=("val", "test")):
    rng = np.random.default_rng(0)
    boxes = ([(str(rng.choice(labels)), *box[1:]) for box in grid(rng.integers(0, 40))] for _ in range(count))
    samples = (sample(f"{i:03}.png", b, splits[i % len(splits)], root=root, codec="PNG") for i, b in enumerate(boxes))
    return dataset(*samples, classes=labels)


def draw(data):
    """Write the images: bright boxes on grey."""
    for s in data.samples:
        image = Image.new("L", (s.width, s.height), 100)
        for box in s.boxes:
            image.paste(200, tuple(map(int, box.xyxy)))
        image.save(s.image, compress_level=1)


def save_run(folder, data, predictions):
    run = Run(folder)
    run.save_dataset(data)
    run.save_record(RunRecord(Recipe(), fingerprint(data), {}, finished=True))
    for split in set(data.splits) - {"train"}:
        part = data.subset(split)
        rows = predictions[predictions.image.isin([s.name for s in part.samples])]
        write_predictions(rows, part, run.predictions_file(split))
    return run

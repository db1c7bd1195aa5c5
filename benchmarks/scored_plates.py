"""A synthetic COCO set with a made-up detector's results, for timing evaluation and review."""

import io
import json
from pathlib import Path

import numpy as np
from PIL import Image

IMAGES, BOXES, PREDICTIONS = 2117, 37244, 140086
CLASSES = ("nodule", "pit", "scratch", "stain")
WIDTH, HEIGHT = 640, 480


def _random_boxes(rng: np.random.Generator, count: int) -> np.ndarray:
    size = (rng.lognormal(3.0, 0.6, (count, 1)) * rng.uniform(0.8, 1.25, (count, 2))).clip(4, 200)
    return np.hstack([rng.random((count, 2)) * ([WIDTH, HEIGHT] - size - 0.02), size])


def generate(out: Path, scale: float = 1, seed: int = 0) -> tuple[Path, Path]:
    """Write the set, `scale` times the usual size, unless it is there. Gives the annotation and the results file.

    `out / "data"` is a COCO folder whose one split is `test`.
    """
    annotations, results = out / "data" / "annotations" / "instances_test.json", out / "results.json"
    if results.exists():
        return annotations, results
    rng = np.random.default_rng(seed)
    images, boxes, predictions = (round(count * scale) for count in (IMAGES, BOXES, PREDICTIONS))

    crowding = rng.lognormal(0, 1, images)
    image = np.sort(rng.choice(images, boxes, p=crowding / crowding.sum()))
    label = rng.choice(len(CLASSES), boxes, p=(0.7, 0.15, 0.1, 0.05))
    xywh = _random_boxes(rng, boxes).round(2)

    # Nine defects in ten are found. The rest of the results are loose repeats and background, mostly with low scores.
    found = np.flatnonzero(rng.random(boxes) < 0.9)
    repeats = rng.choice(found, (predictions - len(found)) // 2)
    source = np.concatenate([found, repeats])
    spread = np.repeat([0.07, 0.25], [len(found), len(repeats)])[:, None]
    near = xywh[source] + rng.normal(0, spread, (len(source), 4)) * np.tile(xywh[source, 2:], 2)
    near[:, 2:] = near[:, 2:].clip(2)
    stray = predictions - len(source)
    guess_image = np.concatenate([image[source], rng.integers(images, size=stray)])
    guess_label = np.concatenate([label[source], np.zeros(stray, int)])
    guess_label = np.where(rng.random(predictions) < 0.05, rng.integers(len(CLASSES), size=predictions), guess_label)
    guess_xywh = np.vstack([near, _random_boxes(rng, stray)]).round(2)
    score = np.concatenate([rng.beta(5, 2, len(found)), rng.beta(1, 8, predictions - len(found))]).round(5)

    folder = out / "data" / "images" / "test"
    for made in (folder, annotations.parent):
        made.mkdir(parents=True, exist_ok=True)
    texture = Image.fromarray(rng.integers(110, 150, (HEIGHT // 16, WIDTH // 16), np.uint8)).resize((WIDTH, HEIGHT))
    texture.convert("RGB").save(jpeg := io.BytesIO(), "JPEG")
    names = [f"plate_{number:06}.jpg" for number in range(images)]
    for name in names:
        (folder / name).write_bytes(jpeg.getvalue())
    truth = zip(image.tolist(), label.tolist(), xywh.tolist(), strict=True)
    coco = {
        "info": {},
        "licenses": [],
        "categories": [{"id": number, "name": name} for number, name in enumerate(CLASSES, 1)],
        "images": [{"id": n, "file_name": name, "width": WIDTH, "height": HEIGHT} for n, name in enumerate(names, 1)],
        "annotations": [
            {"id": n, "image_id": i + 1, "category_id": c + 1, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
            for n, (i, c, box) in enumerate(truth, 1)
        ],
    }
    annotations.write_text(json.dumps(coco))
    order = np.lexsort((-score, guess_image))
    rows = zip(*(column[order].tolist() for column in (guess_image, guess_label, guess_xywh, score)), strict=True)
    results.write_text(
        json.dumps([{"image_id": i + 1, "category_id": c + 1, "bbox": box, "score": s} for i, c, box, s in rows])
    )
    return annotations, results

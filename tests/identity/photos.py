"""Tiny photographs that say who they are, and a trainer that only keeps the books.

A pixel's blue is its photograph's number, and its red is the number of its 8 px cell. So a test can tell what an image
shows, and where a box lies on it, after any renaming, flip or tile, and without asking the product.
"""

import itertools
import json
import os
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from nodule_data import read_dataset
from nodule_data.runs.recipe import Recipe
from nodule_data.runs.run import Run, RunRecord
from nodule_data.system.output import staged_folder
from nodule_data.train.train import training_data
from nodule_data.workflows.retrain import rebuild

WIDTH, HEIGHT, CELL = 64, 32, 8


def photograph(path, number, labelled=True):
    """With a box in its first cell."""
    path.parent.mkdir(parents=True, exist_ok=True)
    y, x = np.mgrid[:HEIGHT, :WIDTH] // CELL
    grain = cv2.resize(np.random.default_rng(number).integers(0, 255, (16, 32), np.uint8), (WIDTH, HEIGHT))
    cv2.imwrite(str(path), np.dstack([np.full_like(x, number), grain, y * (WIDTH // CELL) + x]).astype(np.uint8))
    if labelled:
        document = {"imagePath": path.name, "imageWidth": WIDTH, "imageHeight": HEIGHT, "shapes": []}
        path.with_suffix(".json").write_text(json.dumps(document))
        draw(path, 0)


def photographs(folder, numbers):
    for number in numbers:
        photograph(folder / f"{number:03}.png", number)
    return folder


def images_in(folder):
    paths = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return [Path(path) for path in sorted(paths) if path.endswith(".png")]


def move(image, to):
    """An image with its Labelme file."""
    to.parent.mkdir(parents=True, exist_ok=True)
    document = json.loads(image.with_suffix(".json").read_bytes())
    image.with_suffix(".json").unlink()
    image.rename(to)
    to.with_suffix(".json").write_text(json.dumps(document | {"imagePath": to.name}))


def renumber(folder):
    """Every image takes the name of the next one."""
    images = images_in(folder)
    if len(images) > 1:
        move(images[-1], folder / "spare.png")
        for image, to in reversed(list(itertools.pairwise(images))):
            move(image, to)
        move(folder / "spare.png", images[0])


def swap(first, second):
    contents = first.read_bytes(), second.read_bytes()
    second.write_bytes(contents[0])
    first.write_bytes(contents[1])


def save_anew(image):
    """The same pixels in other bytes, and in a new file, as an image editor saves them."""
    pixels, before = _pixels(image), image.read_bytes()
    image.unlink()
    encodings = (cv2.imencode(".png", pixels, [cv2.IMWRITE_PNG_COMPRESSION, level])[1].tobytes() for level in (0, 9))
    image.write_bytes(next(data for data in encodings if data != before))


def _pixels(image):
    with open(image, "rb") as file:
        return _decoded(file.read())


@lru_cache(1024)
def _decoded(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)


def _corner(pixels, position):
    """Of a box that fills one of the cells, but for a pixel all round."""
    height, width = pixels.shape[:2]
    row, column = divmod(position % (width * height // CELL**2), width // CELL)
    return column * CELL + 1, row * CELL + 1


def _under(pixels, x, y):
    blue, _, red = pixels[int(y) + 2, int(x) + 2]
    return int(blue), int(red)


def box_at(image, position):
    """What `draw` would add."""
    pixels = _pixels(image)
    return _under(pixels, *_corner(pixels, position))


def draw(image, position):
    """Add a box to an image's Labelme, YOLO or COCO labels. Returns it as `boxes` would."""
    height, width = (pixels := _pixels(image)).shape[:2]
    (x, y), side = _corner(pixels, position), CELL - 2
    if (file := image.with_suffix(".json")).exists():
        document = json.loads(file.read_bytes())
        points = [[x, y], [x + side, y + side]]
        document["shapes"].append({"label": "pit", "shape_type": "rectangle", "points": points})
        file.write_text(json.dumps(document))
    elif (file := image.parents[2] / "labels" / image.parent.name / f"{image.stem}.txt").exists():
        row = (x + side / 2) / width, (y + side / 2) / height, side / width, side / height
        file.write_text(f"{file.read_text()}0 {' '.join(map(str, row))}\n")
    else:
        file = image.parents[2] / "annotations" / f"instances_{image.parent.name}.json"
        document = json.loads(file.read_bytes())
        (id,) = (entry["id"] for entry in document["images"] if entry["file_name"].endswith(image.name))
        box = {"id": 1000 + len(document["annotations"]), "image_id": id, "bbox": [x, y, side, side]}
        document["annotations"].append(box | {"category_id": document["categories"][0]["id"]})
        file.write_text(json.dumps(document))
    return _under(pixels, x, y)


def number_of(sample):
    return int(_pixels(sample.image)[0, 0, 0])


def boxes(dataset):
    """Each box as (photograph, cell)."""
    found = set()
    for sample in dataset.samples:
        pixels = _pixels(sample.image)
        if t := sample.transform:
            pixels = pixels[t.y : t.y + t.height, t.x : t.x + t.width][
                :: -1 if t.flip_v else 1, :: -1 if t.flip_h else 1
            ]
        found |= {_under(pixels, *box.xyxy[:2]) for box in sample.boxes}
    return found


def boxes_on_disk(folder):
    """Labelme files are read without the product, which takes no folder of fixes for a dataset."""
    images = images_in(folder)
    if images and not images[0].with_suffix(".json").exists():
        return boxes(read_dataset(folder))
    found = set()
    for image in images:
        pixels, shapes = _pixels(image), json.loads(image.with_suffix(".json").read_bytes())["shapes"]
        found |= {_under(pixels, *map(min, zip(*shape["points"], strict=True))) for shape in shapes}
    return found


def splits(dataset):
    """The photographs in each split."""
    found = {"train": set(), "val": set(), "test": set()}
    for sample in dataset.samples:
        found.setdefault(sample.split, set()).add(number_of(sample))
    return found


def train(data, out, parent=None, overwrite=False):
    """All that `train` does to the data, and no learning."""
    dataset = training_data(read_dataset(data), Recipe(), parent)
    with staged_folder(out, overwrite, dataset.sources, "run") as folder:
        Run(folder).save_record(RunRecord(Recipe(), "", {}, finished=True, parent=parent and os.fspath(parent.folder)))
        Run(folder).save_dataset(dataset)
    return Run.open(out)


def retrain(run, out, add=()):
    parent = Run.open(Path(getattr(run, "folder", run)))
    return train(rebuild(parent, add), out, parent)

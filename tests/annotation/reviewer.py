"""Small datasets, and a stand-in for the person at Labelme."""

import json
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from PIL import Image

from nodule_data import annotate, read_dataset, write_dataset
from nodule_data.dataset.identity import identify
from nodule_data.system.output import MANIFEST

FORMATS = ("labelme", "voc", "coco", "yolo")
SIZE = (200, 100)
PLATES = {
    "a": [("pit", (10, 10, 30, 30)), ("pit", (50, 20, 70, 40)), ("dent", (90, 50, 130, 80))],
    "b": [("dent", (20, 60, 60, 90)), ("pit", (150, 10, 170, 25))],
    "c": [],
}


def image(path, size=SIZE):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(list(path.name.encode())).integers(0, 255, (10, 20), np.uint8)
    Image.fromarray(noise).resize(size).convert("RGB").save(path)


def rectangle(label, xyxy, **keys):
    return {"label": label, "points": [list(xyxy[:2]), list(xyxy[2:])], "shape_type": "rectangle", **keys}


def labelme_file(folder, name, shapes, size=SIZE, **keys):
    image(folder / f"{name}.png", size)
    document = {"shapes": shapes, "imagePath": f"{name}.png", "imageWidth": size[0], "imageHeight": size[1], **keys}
    (folder / f"{name}.json").write_text(json.dumps(document, indent=2))
    return folder / f"{name}.json"


def make_source(folder, format="labelme", plates=PLATES):
    """A dataset as a user has it: with no manifest that leads further back."""
    drawn = folder if format == "labelme" else folder.with_name(f"{folder.name}-drawn")
    for name, boxes in plates.items():
        labelme_file(drawn, name, [rectangle(*box) for box in boxes])
    if format != "labelme":
        write_dataset(read_dataset(drawn), folder, format)
        (folder / MANIFEST).unlink()
    return folder


def labels(source, options=None):
    """Each image's boxes, by its stem."""
    samples = read_dataset(source, options).samples
    return {Path(s.name).stem: sorted((b.label, tuple(round(v, 2) for v in b.xyxy)) for b in s.boxes) for s in samples}


def snapshot(folder):
    return {str(p.relative_to(folder)): p.read_bytes() if p.is_file() else None for p in folder.rglob("*")}


class Folder:
    """What `annotate` wrote."""

    def __init__(self, source, out, **options):
        self.path, self.sending = out, annotate(source, out, app=False, **options)

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def file(self, stem):
        return self.path / next(file for file, name in self.sending.files.items() if Path(name).stem == stem)

    @contextmanager
    def page(self, stem):
        document = json.loads(self.file(stem).read_bytes())
        yield document
        self.file(stem).write_text(json.dumps(document, ensure_ascii=False), "utf-8")

    @contextmanager
    def shapes(self, stem):
        with self.page(stem) as document:
            yield document["shapes"]


def move(shape, xyxy):
    shape["points"] = [list(xyxy[:2]), list(xyxy[2:])]


def fix_plates(folder):
    """One fix of each kind on `PLATES`, and the labels that they lead to."""
    with folder.shapes("a") as shapes:
        move(shapes[1], (52, 20, 75, 44))
        shapes[2]["label"] = "pit"
        del shapes[0]
    with folder.shapes("c") as shapes:
        shapes.append(rectangle("裂纹", (5, 6, 25, 36)))
    return {
        "a": [("pit", (52, 20, 75, 44)), ("pit", (90, 50, 130, 80))],
        "b": sorted(PLATES["b"]),
        "c": [("裂纹", (5, 6, 25, 36))],
    }


def suspect_run(folder, source):
    """A run on `PLATES` that holds a suspect of each kind, and a faint one."""
    import pandas as pd

    from nodule_data.evaluation.suspects.ranking import save_suspects
    from nodule_data.runs.recipe import Recipe
    from nodule_data.runs.run import Run, RunRecord

    run, none = Run(folder), [float("nan")] * 4
    run.save_record(RunRecord(Recipe(), "", {}, finished=True))
    dataset = read_dataset(source)
    run.save_dataset(replace(dataset, samples=identify(dataset.samples)))
    rows = [
        ("b.png", "missing", 0.95, -1, "pit", 100, 40, 120, 60, "pit", 100, 40, 120, 60),
        ("b.png", "missing", 0.92, -1, "pit", 105, 45, 115, 55, "pit", 105, 45, 115, 55),  # inside the one above
        ("a.png", "spurious", 0.9, 0, "pit", 10, 10, 30, 30, "", *none),
        ("a.png", "wrong_class", 0.8, 1, "pit", 50, 20, 70, 40, "dent", 51, 20, 70, 41),
        ("a.png", "badly_placed", 0.7, 2, "dent", 90, 50, 130, 80, "dent", 92, 48, 136, 82),
        ("c.png", "missing", 0.2, -1, "pit", 1, 1, 9, 9, "pit", 1, 1, 9, 9),
    ]
    columns = "image kind suspicion box_id label x0 y0 x1 y1 suggested_label sx0 sy0 sx1 sy1".split()  # noqa: SIM905
    frame = pd.DataFrame(rows, columns=columns)
    frame["image"] = frame.image.map({Path(sample.name).name: sample.name for sample in dataset.samples})
    save_suspects(run, frame.assign(split="all", likely=frame.suspicion > 0.5, score=0.9))
    return folder

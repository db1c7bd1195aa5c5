"""How `v1/` was made. It runs against release 0.1.0 (commit e25d95f) only, and the samples are never made again.

The data is synthetic, and this script stands in for the person at Labelme and in the App.
"""

import json
import os
import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from bson import json_util
from PIL import Image, ImageDraw

import nodule_data as nd

ROOT = Path("/plant/project")
OUT = Path(__file__).resolve().parent / "v1"
TINY = {"pretrained": False, "strides": [8], "imgsz": 96, "crop": 64, "batch": 8, "device": "cpu", "amp": False}


def shape(label, *points, kind="rectangle"):
    return {"label": label, "points": points, "shape_type": kind}


def draw_plates():
    """Two bright nodules and a dark pit on each, but the last is good. Plates 0 and 1 lack a nodule's label."""
    Path("plates").mkdir()
    rng = np.random.default_rng(0)
    for number in range(12):
        image = Image.fromarray(rng.integers(100, 140, (8, 12), np.uint8)).resize((96, 64), Image.Resampling.NEAREST)
        pen, shapes = ImageDraw.Draw(image), []
        for label, cell in zip(("nodule", "nodule", "pit") * (number < 11), rng.permutation(6).tolist(), strict=False):
            x, y, side = (rng.integers((2, 2, 14), (12, 12, 20)) + np.array([cell % 3, cell // 3, 0]) * 32).tolist()
            paint, colour = (pen.ellipse, 240) if label == "nodule" else (pen.rectangle, 15)
            paint((x, y, x + side - 1, y + side - 1), colour)
            corners = (x, y), (x + side, y), (x + side, y + side), (x, y + side)
            shapes.append(shape(label, *corners, kind="polygon") if label == "pit" else shape(label, *corners[::2]))
        name = f"plate_{number:02}.png"
        image.convert("RGB").save(f"plates/{name}")
        page = {"shapes": shapes[number < 2 :], "imagePath": name, "imageWidth": 96, "imageHeight": 64}
        Path("plates", name).with_suffix(".json").write_text(json.dumps(page, indent=2), newline="\r\n")


@contextmanager
def page_of(folder, number):
    (file,) = Path(folder).glob(f"*plate_{number:02}.json")
    page = json.loads(file.read_bytes())
    yield page
    file.write_text(json.dumps(page, indent=2, ensure_ascii=False), "utf-8")


def run_the_line():
    from nodule_data.inspection.logbook import LineLog

    Path("inbox").mkdir()
    for number in (3, 11):
        shutil.copy(f"plates/plate_{number:02}.png", "inbox")
    Path("inbox/empty.png").touch()
    nd.inspect(ROOT / "model.onnx", ROOT / "inbox", log="line.sqlite")
    with LineLog("line.sqlite") as log:
        log.start_shift(time.time())  # the station's "New shift"
    nd.inspect(ROOT / "model.zip", ROOT / "inbox/plate_03.png", log="line.sqlite", grades=["1,2"])


def fix_labels():
    nd.annotate("round1", "applied-fixes", images=["plate_02", "plate_03", "plate_04"], app=False)
    with page_of("applied-fixes", 2) as page:
        page["shapes"][0]["points"][1][0] += 2
    for number in (3, 4):
        with page_of("applied-fixes", number) as page:
            page["flags"]["hard example"] = True
    nd.apply("applied-fixes")
    nd.retrain("round1", "round2", epochs=2)

    nd.annotate("round1", "fixes", images=["plate_00", "plate_05", "plate_11"], suspicion=0.2, app=False)
    with page_of("fixes", 0) as page:
        next(s for s in page["shapes"] if s["label"] == "? nodule")["flags"]["accept"] = True
    with page_of("fixes", 5) as page:
        page["shapes"][0]["points"] = [[x + 2, y + 1] for x, y in page["shapes"][0]["points"]]
    with page_of("fixes", 11) as page:
        page["shapes"].append(shape("裂纹", (5, 6), (25, 36)))


def give_verdicts():
    from nodule_data.curation.review.database import connect

    with connect() as connection:
        database, name = connection.database, nd.review("round1", app=False).dataset
        samples = database[database.datasets.find_one({"name": name})["sample_collection_name"]]
        for number, change in {
            1: {"suggestions.detections.0.tags": ["accept"]},
            6: {"ground_truth.detections.0.tags": ["delete"]},
            7: {"ground_truth.detections.0.tags": ["class:pit"]},
            8: {"ground_truth.detections.0.bounding_box.2": 0.25},
            9: {"tags": ["hard", "later"]},
        }.items():
            assert samples.update_one({"name": {"$regex": f"plate_{number:02}.png$"}}, {"$set": change}).modified_count
        dump = {
            name: {"indexes": list(database[name].list_indexes()), "documents": list(database[name].find())}
            for name in sorted(database.list_collection_names())
        }
    Path("mongodb.json").write_text(json_util.dumps(dump, json_options=json_util.CANONICAL_JSON_OPTIONS))


def main():
    from nodule_data.loop.demonstration import _Marker

    from nodule_data.dataset import stored

    ROOT.mkdir(parents=True)
    os.chdir(ROOT)
    os.environ["NODULE_DATA_REVIEW"] = str(ROOT / "review")
    os.environ.pop("FIFTYONE_DATABASE_URI", None)
    draw_plates()
    nd.convert("plates", "dataset", "yolo", split="50/25/25", flip="h")
    nd.convert("plates", "tiles", "coco", split="50/25/25", tile=64)
    nd.train_model("dataset", "round1", epochs=120, settings=TINY | {"lr": 0.01, "patience": 0})
    nd.find_suspects("round1", epochs=120, folds=2)
    nd.export("round1", "model.onnx", max_drop=10)
    nd.export("round1", "model.zip", int8=True, max_drop=10, grades=["2,5", "pit=0,3"])
    nd.ablate("dataset", "ablation", {"eiou": {"box_loss": "eiou"}}, epochs=1, settings=TINY)
    run_the_line()
    fix_labels()
    give_verdicts()
    shutil.rmtree("review")
    stored.save(ROOT / "demo/nodule-data.json", _Marker(demo=True))  # as `demo` does, without its plates and run
    shutil.make_archive(str(OUT / "project"), "zip", ROOT)
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    main()

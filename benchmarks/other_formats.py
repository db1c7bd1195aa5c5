"""Whole-process time of `convert` to COCO beside Datumaro, from CVAT XML, CSV, DOTA and masks."""

import argparse
import json
import shutil
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import DATA, NODULE_DATA, SCRATCH, best_of, peer_environment, print_table
from nodule_data import Dataset, read_dataset

OUT = SCRATCH / "converted-others"
# Datumaro's command line cannot name a table's columns, so all its jobs go through its Python interface.
DATUMARO = """
import json, sys, datumaro
source, out, format, options = sys.argv[1:]
dataset = datumaro.Dataset.import_from(source, format, **json.loads(options))
for item in dataset if format == "dota" else ():  # its COCO writer leaves turned boxes out
    item.annotations[:] = [datumaro.Polygon(sum(box.as_polygon(), ()), label=box.label) for box in item.annotations]
dataset.export(out, "coco_instances", save_media=False)
"""


def box_sets(dataset: Dataset, folder: Path, copies: int) -> None:
    """The same boxes as CVAT XML, as a table and as DOTA."""
    xml, table = [], ["filename,xmin,ymin,xmax,ymax,label\n"]
    for part in ("cvat/images", "csv/images", "dota/train/images", "dota/train/labelTxt"):
        (folder / part).mkdir(parents=True)
    for number, sample in enumerate(dataset.samples * copies):
        name, rows = f"{number}.jpg", []
        for part in ("cvat", "csv", "dota/train"):
            shutil.copyfile(sample.image, folder / part / "images" / name)
        xml.append(f'<image id="{number}" name="{name}" width="{sample.width}" height="{sample.height}">')
        for box in sample.boxes:
            x0, y0, x1, y1 = box.xyxy
            xml.append(f'<box label="{box.label}" occluded="0" xtl="{x0}" ytl="{y0}" xbr="{x1}" ybr="{y1}"/>')
            table.append(f"{name},{x0},{y0},{x1},{y1},{box.label}\n")
            rows.append(f"{x0} {y0} {x1} {y0} {x1} {y1} {x0} {y1} {box.label} 0\n")
        xml.append("</image>")
        (folder / "dota/train/labelTxt" / name).with_suffix(".txt").write_text("".join(rows))
    labels = "".join(f"<label><name>{name}</name></label>" for name in dataset.classes)
    meta = f"<version>1.1</version><meta><task><mode>annotation</mode><labels>{labels}</labels></task></meta>"
    (folder / "cvat/annotations.xml").write_text("\n".join(["<annotations>", meta, *xml, "</annotations>"]))
    (folder / "csv/train.csv").write_text("".join(table))


def mask_set(source: Path, folder: Path, copies: int) -> None:
    """In MVTec's layout, and in black and white, since Datumaro reads no soft edges."""
    for path in source.rglob("*.png"):
        mask = np.asarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)) > 127
        kind = path.parent.parent.name if mask.any() else "good"
        png = cv2.imencode(".png", mask.astype(np.uint8) * 255)[1].tobytes()
        for copy in range(copies):
            files = {f"test/{kind}/{path.stem}_{copy}.jpg": path.with_suffix(".jpg").read_bytes()}
            files |= {f"ground_truth/{kind}/{path.stem}_{copy}_mask.png": png} if mask.any() else {}
            for name, content in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)


def shapes_written() -> int:
    return sum(len(json.loads(path.read_bytes())["annotations"]) for path in OUT.glob("annotations/*.json"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--copies", type=int, default=1, help="of neu-det's 1,800 images and magnetic-tile's 512")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    python = peer_environment("datumaro", "datumaro") / "python"
    sets = SCRATCH / f"others-{args.copies}"
    if not sets.exists():
        box_sets(read_dataset(args.data / "neu-det"), sets, args.copies)
        mask_set(args.data / "magnetic-tile", sets / "masks", args.copies)
    columns = {"media": "filename", "label": "label", "bbox": {"x1": "xmin", "y1": "ymin", "x2": "xmax", "y2": "ymax"}}
    table = {"ann_file": str(sets / "csv/train.csv"), "columns": columns}
    jobs = [
        ("cvat", "cvat", "cvat", {}),
        ("csv", "csv/images", "kaggle_image_csv", table),
        ("dota", "dota", "dota", {}),
        ("masks", "masks", "mvtec_segmentation", {}),
    ]
    clear, rows = partial(shutil.rmtree, OUT, ignore_errors=True), []
    for name, its_source, its_format, options in jobs:
        command = [*NODULE_DATA, "convert", sets / name, OUT, "--to", "coco", "--images", "none"]
        ours, our_shapes = best_of(command, args.repeats, clear).seconds, shapes_written()
        peer = [python, "-c", DATUMARO, sets / its_source, OUT, its_format, json.dumps(options)]
        theirs = best_of(peer, args.repeats, clear).seconds
        rows.append((name, ours, our_shapes, theirs, shapes_written(), f"{theirs / ours:.1f}x"))
    print_table(("From", "Ours, s", "Shapes", "Datumaro, s", "Shapes", "Ratio"), rows)


if __name__ == "__main__":
    main()

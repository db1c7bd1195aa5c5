"""Whole-process time of `convert` beside globox, labelme2yolo and a plain copy."""

import argparse
import base64
import json
import shutil
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import DATA, NODULE_DATA, SCRATCH, best_of, peer_environment, print_table, run
from nodule_data.workflows.synthetic_plates import draw_plate

OUT = SCRATCH / "converted"


def voc_set(source: Path, copies: int) -> Path:
    folder = SCRATCH / f"voc-{source.name}-{copies}"
    if not folder.exists():
        (folder / "Annotations").mkdir(parents=True)
        (folder / "JPEGImages").mkdir()
        for path in (source / "Annotations").glob("*.xml"):
            text = path.read_text()
            for copy in range(copies):
                name = f"{path.stem}_{copy}"
                (folder / "Annotations" / f"{name}.xml").write_text(text.replace(f">{path.stem}", f">{name}"))
                shutil.copyfile(source / "JPEGImages" / f"{path.stem}.jpg", folder / "JPEGImages" / f"{name}.jpg")
    return folder


def labelme_set(count: int, with_files: bool) -> Path:
    """Synthetic 1280x1024 plates with 18 rectangles each, embedded as Labelme does by default."""
    folder = SCRATCH / f"labelme-{count}-{with_files}"
    if not folder.exists():
        folder.mkdir(parents=True)
        rng = np.random.default_rng(0)
        jpegs = [bytes(cv2.imencode(".jpg", draw_plate(rng, 1280, 1024)[0])[1]) for _ in range(4)]
        for i in range(count):
            corners = rng.uniform(0, 1000, (18, 2)).tolist()
            shape = {"label": "0", "group_id": None, "description": "", "shape_type": "rectangle", "flags": {}}
            document = {
                "version": "5.5.0",
                "flags": {},
                "shapes": [shape | {"points": [[x, y], [x + 14.5, y + 12.5]]} for x, y in corners],
                "imagePath": f"plate{i}.jpg",
                "imageData": base64.b64encode(jpegs[i % 4]).decode(),
                "imageHeight": 1024,
                "imageWidth": 1280,
            }
            (folder / f"plate{i}.json").write_text(json.dumps(document, indent=2))
            if with_files:
                (folder / f"plate{i}.jpg").write_bytes(jpegs[i % 4])
    return folder


def photo_set(count: int) -> Path:
    """The Labelme set without its embedded images, which a plain copy would pay for."""
    folder = SCRATCH / f"photos-{count}"
    if not folder.exists():
        folder.mkdir(parents=True)
        for path in sorted(labelme_set(2117, True).glob("*.json"))[:count]:
            (folder / path.name).write_text(json.dumps(json.loads(path.read_text()) | {"imageData": None}, indent=2))
            shutil.copyfile(path.with_suffix(".jpg"), folder / f"{path.stem}.jpg")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--prepare", action="store_true", help="make the inputs and install the peers, then stop")
    parser.add_argument("--only", default="", help="run the jobs whose names hold this text")
    args = parser.parse_args()
    peers = peer_environment("converters", "globox", "labelme2yolo")

    def globox(source: Path, format: str) -> list:
        return [peers / "globox", "-q", "convert", source, OUT.with_suffix(".json"), "-f", format, "-F", "coco", "-A"]

    def labelme2yolo(source: Path) -> list:
        return [peers / "labelme2yolo", "-d", source, "-o", OUT, "--val_size", "0", "0"]

    coco, yolo = ["--to", "coco", "--images", "none"], ["--to", "yolo"]
    jobs = []
    for copies in (1, 10):
        source = voc_set(args.data / "neu-det", copies)
        jobs.append((f"{1800 * copies:,} VOC files to COCO", source, coco, globox(source / "Annotations", "pascalvoc")))
    for with_files, name in ((True, "2,117 Labelme files"), (False, "The same, images only embedded,")):
        source = labelme_set(2117, with_files)
        jobs.append((f"{name} to COCO", source, coco, globox(source, "labelme")))
        jobs.append((f"{name} to YOLO with images", source, yolo, labelme2yolo(source)))
    if copier := shutil.which("cp"):
        for name, source in (
            ("18,000 VOC files", voc_set(args.data / "neu-det", 10)),
            ("1,000 large plates", photo_set(1000)),
        ):
            jobs.append((f"{name} to COCO with images", source, ["--to", "coco"], [Path(copier), "-r", source, OUT]))
    jobs = [job for job in jobs if args.only in job[0]]
    if args.prepare:
        return
    clear = partial(shutil.rmtree, OUT, ignore_errors=True)
    rows = []
    for name, source, flags, peer in jobs:
        command = [*NODULE_DATA, "convert", source, OUT, *flags]
        clear()
        memory = run(command, memory=True).peak_mb  # which also brings the input into the cache, for both
        turns = [[best_of(each, 1, clear).seconds for each in (command, peer)] for _ in range(args.repeats)]
        ours, theirs = map(min, zip(*turns, strict=True))
        rows.append((name, ours, f"{memory:.0f}", peer[0].name, theirs, f"{theirs / ours:.1f}x"))
    print_table(("Job", "Ours, s", "Peak MB", "Peer", "Peer, s", "Ratio"), rows)
    print(f"\n--help: {best_of([*NODULE_DATA, '--help'], 10).seconds:.2f} s")


if __name__ == "__main__":
    main()

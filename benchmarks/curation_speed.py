"""`audit` and `split` against CleanVision's duplicate search, on real sets and on distinct images made from NEU-DET."""

import argparse
import json
import random
import shutil
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import DATA, NODULE_DATA, SCRATCH, best_of, peer_environment, print_table, run

# Each further lot is cut from new blends of the photographs, or ever more images would share a crop with another.
LOT = 20_000
CLEANVISION = """
import sys
from cleanvision import Imagelab
Imagelab(sys.argv[1], verbose=False).find_issues({"exact_duplicates": {}, "near_duplicates": {}}, verbose=False)
"""
_CODES = 0, 1  # `audit` exits with 1 if a set's own splits leak
_OBJECT = (
    "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
)


def distinct_images(data: Path, count: int, boxes: int = 2, side: int = 200) -> Path:
    """A VOC folder. Each image is a mosaic of four random crops of one NEU-DET class, with random boxes."""
    folder = SCRATCH / f"distinct-{count}-{boxes}-{side}"
    if (folder / "ready").exists():
        return folder
    classes: dict[str, list[np.ndarray]] = {}
    for path in sorted((data / "neu-det" / "JPEGImages").iterdir()):
        classes.setdefault(path.stem.rpartition("_")[0], []).append(cv2.imread(str(path)))
    for part in ("JPEGImages", "Annotations"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    rng, half = random.Random(0), side // 2

    def crop(label: str) -> np.ndarray:
        x, y = rng.randrange(200 - half), rng.randrange(200 - half)
        return rng.choice(classes[label])[y : y + half, x : x + half]

    def blend(originals: list[np.ndarray]) -> np.ndarray:
        first, second = (cv2.flip(image, rng.randint(-1, 1)) for image in rng.sample(originals, 2))
        return cv2.addWeighted(first, 0.5, second, 0.5, 0)

    photographs = classes
    for number in range(count):
        if number and number % LOT == 0:
            classes = {label: [blend(images) for _ in images] for label, images in photographs.items()}
        label = rng.choice(list(classes))
        mosaic = cv2.vconcat([cv2.hconcat([crop(label), crop(label)]) for _ in range(2)])
        cv2.imwrite(str(folder / "JPEGImages" / f"{number}.jpg"), mosaic)
        corners = [(rng.randrange(half), rng.randrange(half)) for _ in range(rng.randint(1, 2 * boxes - 1))]
        objects = "".join(_OBJECT.format(label, x, y, x + rng.randint(5, half), y + half // 2) for x, y in corners)
        size = f"<size><width>{side}</width><height>{side}</height></size>"
        (folder / "Annotations" / f"{number}.xml").write_text(f"<annotation>{size}{objects}</annotation>")
    (folder / "ready").touch()
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--sets", nargs="*", default=["neu-det", "rebar", "pitting", "alu-sheet"])
    parser.add_argument("--images", type=int, nargs="*", default=[1800, 18000])
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    peer = peer_environment("cleanvision", "cleanvision") / "python"
    out = SCRATCH / "split"
    clear = partial(shutil.rmtree, out, ignore_errors=True)
    rows = []
    sources = {name: args.data / name for name in args.sets}
    sources |= {f"{count:,}": distinct_images(args.data, count) for count in args.images}
    for title, source in sources.items():
        theirs = best_of([peer, "-c", CLEANVISION, source], args.repeats).seconds
        rows.append([title, "CleanVision", theirs, "", "", ""])
        for name, arguments in (("audit", []), ("split", [out]), ("split --images none", [out, "--images", "none"])):
            command = [*NODULE_DATA, name.split()[0], source, *arguments, "--json"]
            ours = best_of(command, args.repeats, clear, _CODES)
            clear()
            merged = sum(f["code"] == "near-duplicate" for f in json.loads(ours.stdout)["findings"])
            memory = f"{run(command, True, _CODES).peak_mb:.0f}"
            rows.append([title, name, ours.seconds, theirs / ours.seconds, memory, "" if arguments else merged])
    print_table(["Images", "Command", "Seconds", "Times as fast", "Peak MB", "Duplicates reported"], rows)


if __name__ == "__main__":
    main()

"""Feed the readers damaged files. Each must be read or give a `NoduleError`, and what is read must write."""

import argparse
import io
import random
import re
import shutil
import sys
import time
import traceback
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from PIL import Image

from benchmarks.fuzz_seeds import SEEDS
from benchmarks.harness import SCRATCH, print_table
from nodule_data import Box, NoduleError, read_dataset, write_dataset
from nodule_data.converters.coco.document import WRITTEN_BY_US
from nodule_data.converters.table import READERS, WRITERS
from nodule_data.dataset.masks import encode_mask
from nodule_data.dataset.model import Shape
from nodule_data.system.output import MANIFEST
from nodule_data.workflows.synthetic_plates import generate_plates

TOKEN = re.compile(rb'"[^"]*"|[-\d.]+|null|\[\]|\{\}|<[^>]*>|\w+')
HOSTILE = (
    *rb'null true [] {} [[]] [{}] {"a":[]} "" -1 0 1e308 -1e308 1e999'.split(),
    *rb'nan "inf" "1" 0.5 &x; <a/> </object> *a !!x'.split(),
    *rb'"../../x.jpg" "\u0000" "a\u0000.jpg" "\ud800" "circle" "mask" "points" "rectangle" "=1+1" [[1,2,3]]'.split(),
    *rb'"ellipse" "cuboid" "__ignore__" {"rotation":45} "attributes" "ignore"'.split(),
    *rb"<robndbox/> <polygon/> kpt_shape path".split(),
    b"9" * 400,
    b'"' + b"x" * 300 + b'.jpg"',
    b"\xff\xfe",
    b"\0",
)


def seed_folder(format: str) -> Path:
    folder = SCRATCH / f"fuzz-{format}" / "in"
    shutil.rmtree(folder.parent, ignore_errors=True)
    if format in SEEDS:
        for name, text in {"images/p.png": "", **SEEDS[format]}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        Image.effect_noise((64, 48), 40).save(folder / "images/p.png")
        return folder
    dataset = read_dataset(generate_plates(folder.with_name("plates"), 1, size=(64, 48)))
    mask = Shape("mask", ((4, 4), (9, 7)), encode_mask(np.ones((4, 6))))
    polygon, circle = Shape("polygon", ((1, 1), (9, 2), (5, 9))), Shape("circle", ((20, 20), (23, 24)))
    boxes = (
        Box("a", (4, 4, 10, 8), 0, (mask,)),
        Box("b", (1, 1, 25, 25), 1, (polygon, circle)),
        Box("a", (2, 3, 8, 9)),
        Box("a", (4, 4, 10, 8), 3, (mask,), crowd=True),
    )
    write_dataset(
        replace(dataset, classes=("a", "b"), samples=(replace(dataset.samples[0], boxes=boxes, split="val"),)),
        folder,
        format,
    )
    (folder / MANIFEST).unlink()
    for path in folder.rglob("*.json"):  # as another tool's, whose crowds are judged
        path.write_bytes(path.read_bytes().replace(WRITTEN_BY_US.encode(), b""))
    return folder


def damage(data: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.randint(1, 3)):
        tokens = [match.span() for match in TOKEN.finditer(data)] or [(0, 0)]
        (start, end), other = rng.choice(tokens), slice(*rng.choice(tokens))
        data = data[:start] + rng.choice([*[rng.choice(HOSTILE)] * 4, data[other], rng.randbytes(2), b""]) + data[end:]
    return data


def repaint(data: bytes, rng: random.Random) -> bytes:
    """A mask with other values, in another kind of file. Damage to its bytes seldom gets past PNG's checksums."""
    picture = Image.open(io.BytesIO(data)).convert("RGBA")
    for _ in range(rng.choice((0, 1, 3, 40))):
        x, y, grey = rng.randrange(64), rng.randrange(48), rng.choice((0, 1, 2, 255, rng.randrange(256)))
        colour = rng.choice(((grey, grey, grey, 255), (grey, grey, grey, 255), tuple(rng.randbytes(4))))
        picture.paste(colour, (x, y, x + rng.randint(1, 30), y + rng.randint(1, 30)))
    codec, modes = rng.choice((("PNG", "1 L LA P RGB RGBA I;16"), ("TIFF", "1 L RGB CMYK I F"), ("BMP", "1 L RGB")))
    picture.convert(rng.choice(modes.split())).save(buffer := io.BytesIO(), codec)
    return buffer.getvalue()


def fuzz(format: str, seconds: float, seed: int) -> tuple[int, int, int]:
    folder, rng = seed_folder(format), random.Random(seed)
    files = {path: path.read_bytes() for path in sorted(folder.rglob("*.*"))}
    tried, read, crashes, end = 0, 0, set(), time.monotonic() + seconds
    while time.monotonic() < end:
        path = rng.choice(list(files))
        is_mask = path.parent.parent.name == "masks"
        path.write_bytes(data := (repaint if is_mask and rng.random() < 0.8 else damage)(files[path], rng))
        tried += 1
        try:
            dataset = read_dataset(folder)
            read += 1
            write_dataset(dataset, folder.with_name("out"), rng.choice(list(WRITERS)), overwrite=True)
        except NoduleError:
            pass
        except Exception as error:
            if (place := str(traceback.extract_tb(error.__traceback__)[-1])) not in crashes:
                crashes.add(place)
                print(f"{path.name}: {data!r:.1500}\n{traceback.format_exc(-3)}", file=sys.stderr)
        path.write_bytes(files[path])
    return tried, read, len(crashes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(READERS))
    parser.add_argument("--seconds", type=float, default=600, help="for each reader")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rows = [(format, *fuzz(format, args.seconds, args.seed)) for format in args.formats]
    print_table(("Reader", "Inputs", "Read", "Kinds of crash"), rows)
    sys.exit(any(row[-1] for row in rows))


if __name__ == "__main__":
    main()

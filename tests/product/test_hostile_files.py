"""Files made to do harm, under a cap on memory and time. Each is named in an error, and nothing else happens."""

import base64
import json
import struct
import sys
import zlib

import pytest

from tests.converters.files import coco, encoded, image, labelme, put, shape, voc, voc_object
from tests.forking import COMMAND, forking

CAPPED = f"""
import psutil, resource
room = psutil.Process().memory_info().data + 600 * 2**20
resource.setrlimit(resource.RLIMIT_DATA, (room, room))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
{COMMAND}
"""
DEEP = 100_000


def black_png(side):
    """One bit a pixel, which packs a billion of them into 120 kB."""

    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header, rows = struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0), bytes((side // 8 + 1) * side)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (b"IHDR" + header, b"IDAT" + zlib.compress(rows, 1), b"IEND")))


def entity_bomb():
    levels = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(12))
    return f'<!DOCTYPE annotation [<!ENTITY e0 "x">{levels}]>' + voc(voc_object("&e12;"))


def alias_bomb(key):
    levels = (f"l{i + 1}: &l{i + 1} [{f'*l{i},' * 10}]" for i in range(12))
    return "\n".join(["l0: &l0 [x]", *levels, f"{key}: *l12"])


def mask_bomb():
    return labelme([shape("mask", mask=base64.b64encode(black_png(32_000)).decode())])


FILES = {
    "entity bomb": ("p.xml", entity_bomb),
    "deep XML": ("p.xml", lambda: voc("<object>" * DEEP + "</object>" * DEEP)),
    "deep Labelme": ("p.json", lambda: labelme()[:-2] + ', "x": ' + "[" * DEEP + "]" * DEEP + "}"),
    "deep COCO": ("p.json", lambda: coco([{"segmentation": "@"}]).replace('"@"', "[" * DEEP + "]" * DEEP)),
    "deep YAML": ("data.yaml", lambda: "names: " + "[" * 2000 + "]" * 2000),
    "alias bomb": ("data.yaml", lambda: alias_bomb("names")),
    "mask bomb": ("p.json", mask_bomb),
    "far mask": ("p.json", lambda: labelme([shape("mask", ((-1e308, 4), (9, 7)), mask=encoded(size=(6, 4)))])),
    "run-length bomb": ("p.json", lambda: coco([{"segmentation": {"size": [10**6] * 2, "counts": [10**12]}}])),
    "endless run": ("p.json", lambda: coco([{"segmentation": {"size": [80, 100], "counts": "x" * 300 + ".jpg"}}])),
    "class id bomb": ("p.txt", lambda: "999999999999 0.5 0.5 0.1 0.1"),
}


@pytest.fixture(scope="module")
def capped():
    with forking("nodule_data.curation.audit.audit") as forked:
        yield lambda *args: forked(*args, script=CAPPED if sys.platform == "linux" else COMMAND)


@pytest.mark.parametrize("kind", FILES)
def test_a_hostile_annotation(capped, tmp_path, kind):
    name, make = FILES[kind]
    image(tmp_path / "in/p.jpg")
    if name == "data.yaml":
        put(tmp_path / "in/p.txt", "0 0.5 0.5 0.1 0.1")
    put(tmp_path / "in" / name, make())
    ended = capped("convert", tmp_path / "in", tmp_path / "out", "--to", "coco")
    assert ended.code == 1 and name in ended.stderr and not (tmp_path / "out").exists(), ended.stderr


@pytest.mark.parametrize(("side", "cause"), [(40_000, "past the limit"), (32_000, "memory")])
def test_a_pixel_bomb(capped, tmp_path, side, cause):
    put(tmp_path / "p.png", black_png(side))
    put(tmp_path / "p.xml", voc(filename="p.png", size=(side, side)))
    ended = capped("audit", tmp_path)
    assert ended.code == 1 and "p.png" in ended.stderr and cause in ended.stderr, ended.stderr


def test_a_recipe_that_is_an_alias_bomb(capped, tmp_path):
    levels = "".join(f"&l{i + 1} [{f'*l{i},' * 10}], " for i in range(12))
    ended = capped("recipe", put(tmp_path / "mine.yaml", f"split: [&l0 [1], {levels}]"))
    assert ended.code == 1 and "mine.yaml" in ended.stderr


@pytest.mark.parametrize("to", ["coco", "voc", "yolo", "labelme"])
def test_names_that_climb_out_write_nothing_outside(capped, tmp_path, to):
    image(tmp_path / "a/b/p.jpg")
    label = "../../$(touch x)`touch y`"
    put(tmp_path / "a/b/in/train.json", coco(images=[{"file_name": "../p.jpg"}], categories=[(1, label)]))
    before = set(tmp_path.rglob("*"))
    ended = capped("convert", tmp_path / "a/b/in", tmp_path / "a/b/out", "--to", to, "--json")
    assert json.loads(ended.stdout)["classes"] == [label]
    assert all(path.is_relative_to(tmp_path / "a/b/out") for path in set(tmp_path.rglob("*")) - before)

import random
import re
from collections import defaultdict

import pytest
from msgspec.structs import replace

from nodule_data import read_dataset
from nodule_data.curation.split.name_groups import group_keys
from nodule_data.curation.split.recurring_parts import recurring_parts
from nodule_data.dataset.model import Box, Origin, Sample


def photographs(name, label=lambda part: "pit", recurs=True, split=lambda part: "all"):
    """Eight parts on six days."""
    samples = []
    for day in range(6):
        for part in range(8):
            rng = random.Random(part if recurs else f"{part} {day}")
            x, y, path = rng.uniform(0, 500), rng.uniform(0, 400), name.format(day=day, part=part)
            box = Box(label(part), (x, y, x + 30 + day, y + 30))
            samples.append(Sample(path, path, 640, 480, Origin("/", path, "voc"), (box,), split(part)))
    return samples


def advice(samples):
    findings = list(recurring_parts(samples, range(len(samples))))
    return re.search(r'--group "(.*)"', findings[0].message)[1] if findings else None


@pytest.mark.parametrize("name", ["a_{day}_{part}_b.jpg", "{part}-{day}.png", "x/{day} {part}.jpg", "{part}/{day}.jpg"])
def test_the_advised_group_keeps_each_part_together(name):
    samples = photographs(name)
    keys = group_keys([sample.name for sample in samples], advice(samples))
    assert len(set(keys)) == 8 and keys == keys[:8] * 6


def test_no_advice_without_need():
    name = "{part}_{day}.jpg"
    assert advice(photographs(name, recurs=False)) is None
    assert advice(photographs(name, label=str)) is None  # each class has its place
    assert advice(photographs(name, split=lambda part: "test" if part < 2 else "train")) is None


def test_a_field_that_names_the_main_class_is_no_part():
    small = Box("speck", (600, 450, 610, 460))
    samples = [replace(s, boxes=(*s.boxes, small)) for s in photographs("{part}_{day}.jpg", label=str)]
    assert advice(samples) is None


def test_the_spots_of_real_ball_screws(real_data):
    samples = read_dataset(real_data / "pitting").samples
    assert advice(samples) is None  # its own split is by spot
    names = [sample.name for sample in samples if "KGT" not in sample.name]
    keys = defaultdict(set)
    for name, key in zip(names, group_keys(names, advice([replace(s, split="all") for s in samples])), strict=True):
        keys[key].add(name.split("_")[2])
    assert len(keys) == 15 and all(len(spots) == 1 for spots in keys.values())

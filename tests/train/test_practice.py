"""Learning from unlabelled images."""

import shutil

import pytest
from msgspec.structs import replace
from PIL import Image

from nodule_data import Box, ReadOptions, read_dataset, train_model
from nodule_data.curation.split.split import training_splits
from nodule_data.runs.lineage import lineage
from nodule_data.train.fit import own_boxes
from nodule_data.train.fit.trainer import Trainer
from nodule_data.workflows.synthetic_plates import generate_plates
from tests.annotation.reviewer import labelme_file, rectangle

QUICK = {"pretrained": False, "steps": 8, "imgsz": 64, "batch": 2, "device": "cpu"}


@pytest.fixture
def folder(tmp_path):
    """Two dense plates in train and one in val. Of the unlabelled images, 20 are copies of that one and 20 are not."""
    folder = generate_plates(tmp_path / "plates", 23, size=(128, 96))
    for file in folder.glob("*.json"):
        file.unlink()
    shapes = [rectangle("pit", (x, 10, x + 10, 20)) for x in range(0, 120, 12)]
    for number, split in enumerate(("train", "train", "val")):
        file = labelme_file(folder / split, f"{split}{number}", shapes, (128, 96))
        picture = Image.open(shutil.move(folder / f"plate_{number:04}.jpg", tmp_path))
        picture.save(file.with_suffix(".png"))
    for quality in range(80, 100):
        picture.save(folder / f"again{quality}.jpg", quality=quality)
    return folder


def test_train_practises_on_unlabelled_images_but_not_on_copies_of_held_out_ones(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(own_boxes, "_SURE", 0)  # a model of a few steps is sure of nothing
    monkeypatch.setattr(own_boxes, "_DOUBTFUL", 1e-4)
    feeds, make = [], Trainer._practice_feed
    monkeypatch.setattr(Trainer, "_practice_feed", lambda trainer: feeds.append(make(trainer)) or feeds[-1])
    run = train_model(folder, tmp_path / "run", settings=QUICK, score=False)
    practised = {entry.sample.name for entry in lineage(run) if entry.learned and not entry.sample.labelled}
    assert practised and all(name.startswith("plate_") for name in practised)
    assert run.dataset.splits == {"train": 2, "val": 1}
    assert len(feeds) == 3 and all(len(feed.box_sizes) > 20 for feed in feeds)

    everything = read_dataset(folder, ReadOptions(unlabelled="keep"))
    later = (replace(s, labelled=True, boxes=s.boxes or (Box("pit", (1, 1, 9, 9)),)) for s in everything.samples)
    next_round = training_splits(replace(everything, samples=tuple(later)), keep=run)
    assert {sample.split for sample in next_round.samples if sample.name in practised} == {"train"}

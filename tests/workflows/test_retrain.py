"""The next round's data, and one real round."""

import json
import shutil

import pytest

from nodule_data import NoduleError, ReadOptions, Run, apply, compare, convert, read_dataset, retrain, train_model
from nodule_data.runs.recipe import Recipe
from nodule_data.runs.run import RunRecord
from nodule_data.system.extras import missing_modules
from nodule_data.workflows.retrain import SplitChanges, count_changes, rebuild
from nodule_data.workflows.synthetic_plates import generate_plates
from tests.annotation.reviewer import image, labels, make_source, rectangle

needs_torch = pytest.mark.skipif(bool(missing_modules("train")), reason="needs the train extra")


def plates(folder, count=12, seed=0):
    return generate_plates(folder, count, seed, size=(128, 96))


def run_on(folder, dataset):
    run = Run(folder)
    run.save_record(RunRecord(Recipe(), "", {}, finished=True))
    run.save_dataset(dataset)
    return run


def stem_in(dataset, split):
    return dataset.subset(split).samples[0].origin.name.removesuffix(".jpg")


def test_rebuilding_repeats_the_conversion_on_current_labels(tmp_path, send):
    source = plates(tmp_path / "source")
    options = ReadOptions(rename={"nodule": "pit"})
    convert(source, tmp_path / "yolo", "yolo", split="50/25/25", tile=96, flip="h", seed=3, options=options)
    run = run_on(tmp_path / "run", read_dataset(tmp_path / "yolo"))
    same = rebuild(run)
    assert {(s.name, s.split) for s in same.samples} == {(s.name, s.split) for s in run.dataset.samples}
    assert set(map(SplitChanges.text, count_changes(run.dataset, same).values())) == {""}

    folder = send(source)
    with folder.shapes(stem_in(same, "test")) as shapes:
        shapes.append(rectangle("blister", (2, 2, 20, 20)))
    apply(folder)
    now = rebuild(run, add=[plates(tmp_path / "lot2", 4, seed=1)], options=options)
    assert now.classes == ("pit", "blister")
    splits = {(s.origin.root, s.origin.name): s.split for s in now.samples}
    assert all(splits[s.origin.root, s.origin.name] == s.split for s in run.dataset.samples)
    changes = count_changes(run.dataset, now)
    assert [split for split in changes if changes[split].relabelled] == ["test"]
    assert sum(change.new for change in changes.values()) == 4
    assert {s.split for s in now.samples if s.origin.transform.flip_h} == {"train"}


def test_a_new_yolo_image_without_labels_is_not_taken_for_good(tmp_path):
    source = make_source(tmp_path / "source", "yolo")
    (source / "labels" / "all" / "c.txt").unlink()
    convert(source, tmp_path / "split", split="34/33/33")
    run = run_on(tmp_path / "run", read_dataset(tmp_path / "split"))
    image(source / "images" / "all" / "d.png")
    dataset = rebuild(run)
    assert sorted(sample.origin.name[-5] for sample in dataset.samples) == ["a", "b", "c"]
    assert [finding.file for finding in dataset.findings if finding.code == "unlabelled"] == ["images/all/d.png"]


def test_without_the_originals_the_copy_is_used(tmp_path):
    convert(plates(tmp_path / "source"), tmp_path / "copy", split="50/25/25", flip="v")
    run = run_on(tmp_path / "run", read_dataset(tmp_path / "copy"))
    shutil.rmtree(tmp_path / "source")
    assert rebuild(run).splits == run.dataset.splits
    shutil.rmtree(tmp_path / "copy")
    with pytest.raises(NoduleError, match="gone"):
        rebuild(run)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    settings = {"pretrained": False, "device": "cpu"}
    return train_model(plates(folder / "source"), folder / "run", epochs=1, imgsz=64, settings=settings)


@needs_torch
def test_a_round(tmp_path, first, send, monkeypatch):
    from nodule_data.train import train as training

    train, test = (stem_in(first.dataset, split) for split in ("train", "test"))
    folder = send(first, images=[train, test])
    for stem in (train, test):
        with folder.page(stem) as page:
            page["flags"]["hard example"] = True
            page["shapes"].append(rectangle("blister", (2, 2, 20, 20)))
    apply(folder)
    calls = []
    monkeypatch.setattr(training, "train_model", lambda *a, **k: calls.append(k) or train_model(*a, **k))
    result = retrain(first, tmp_path / "run2")
    apply(folder, undo=True)

    assert calls[0]["sampling"] == {f"{train}.jpg": 3} and (result.hard, result.hard_held_out) == (1, 1)
    assert result.run.record.parent == str(first.folder) and result.run.dataset.classes == ("nodule", "blister")
    assert [(s.name, s.split) for s in result.run.dataset.samples] == [(s.name, s.split) for s in first.dataset.samples]
    assert result.run.record.recipe.imgsz == 64
    summary = json.loads((tmp_path / "run2" / "round.json").read_text())["summary"]
    truths = first.dataset.subset("test").box_count + 1
    assert [summary[side]["tp"] + summary[side]["fn"] for side in ("before", "after")] == [truths, truths]
    assert summary["test_labels_changed"] and "The test labels changed" in result.text()
    with pytest.raises(NoduleError, match="different labels"):
        compare([first, result.run])
    with pytest.raises(NoduleError, match="would be replaced"):
        retrain(first, first.folder, overwrite=True)


@needs_torch
def test_prelabels_become_labels_only_where_accepted(tmp_path, first, send):
    new = plates(tmp_path / "new", 2, seed=5)
    for file in new.glob("*.json"):
        file.unlink()
    model = shutil.copytree(first.folder, tmp_path / "model")
    card = json.loads((model / "card.json").read_text())
    faint_and_apart = {"conf": 0.001, "class_conf": {}, "iou": 0.2, "vote": None}  # after only one epoch
    (model / "card.json").write_text(json.dumps(card | faint_and_apart))
    folder = send(new, model=model)
    assert folder.sending.images == 2 and folder.sending.boxes == 0
    with folder.page("plate_0000") as page:
        page["flags"]["accept all suggestions"] = True
        del page["shapes"][3:]
    assert apply(folder).added == 3
    assert [len(boxes) for boxes in labels(new).values()] == [3]

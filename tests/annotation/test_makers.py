"""Who made each box is recorded, and a model's boxes are never the truth that a model is scored by."""

import pandas as pd
import pytest
from msgspec.structs import replace

from nodule_data import NoduleError, apply, convert, evaluate, read_dataset, split
from nodule_data.curation.split.split import training_splits
from nodule_data.dataset.model import MadeBy
from tests.annotation.reviewer import FORMATS, make_source, move, snapshot, suspect_run


def makers(source):
    return {(b.label, round(b.xyxy[1])): b.made_by for s in read_dataset(source).samples for b in s.boxes if b.made_by}


@pytest.mark.parametrize("format", FORMATS)
def test_accepted_suggestions_stay_the_models_in_every_format(tmp_path, send, format):
    source = make_source(tmp_path / "plates", format)
    before, folder = snapshot(source), send(suspect_run(tmp_path / "run", source))
    with folder.page("a") as page:
        page["shapes"][-1]["flags"]["accept"] = True  # to move the dent
    with folder.page("b") as page:
        page["flags"]["accept all suggestions"] = True
        move(page["shapes"][2], (100, 42, 120, 60))
    apply(folder)
    expected = {("dent", 48): MadeBy("run"), ("pit", 42): MadeBy("run", corrected=True)}
    assert makers(source) == expected

    for to in FORMATS:
        convert(source, tmp_path / to, to)
        (tmp_path / to / "nodule-data.json").unlink()
        assert makers(tmp_path / to) == expected

    again = send(source)
    with again.shapes("a") as shapes:
        move(shapes[2], (92, 44, 136, 82))
    apply(again)
    assert makers(source)["dent", 44] == MadeBy("run", corrected=True)
    apply(again, undo=True)
    apply(folder, undo=True)
    assert snapshot(source) == before


def plates(tmp_path, prelabelled):
    boxes = {f"plate{chr(97 + i)}": [("pit", (10, 10, 30, 30)), ("pit", (50, 20, 70, 40))] for i in range(20)}
    dataset = read_dataset(make_source(tmp_path / "plates", plates=boxes))
    made = [with_maker(sample, MadeBy("m", prelabel=True)) for sample in dataset.samples[:prelabelled]]
    return replace(dataset, samples=(*made, *dataset.samples[prelabelled:]))


def with_maker(sample, maker):
    return replace(sample, boxes=(replace(sample.boxes[0], made_by=maker), *sample.boxes[1:]))


@pytest.mark.parametrize("how", [split, training_splits])
def test_only_a_persons_images_are_held_out(tmp_path, how):
    result = how(plates(tmp_path, prelabelled=15))
    assert {sample.split for sample in result.samples if sample.assisted} == {"train"}
    assert result.splits == {"train": 16, "val": 2, "test": 2}


def test_training_says_why_nothing_can_be_held_out(tmp_path):
    with pytest.raises(NoduleError, match="without suggestions"):
        training_splits(plates(tmp_path, prelabelled=20))


def test_a_model_gains_nothing_from_finding_its_own_boxes(tmp_path):
    dataset = plates(tmp_path, prelabelled=5)
    samples = list(dataset.samples)
    samples[5:10] = [with_maker(sample, MadeBy("m")) for sample in samples[5:10]]
    samples[10] = with_maker(samples[10], MadeBy("m", corrected=True))
    dataset = replace(dataset, samples=tuple(replace(sample, split="test") for sample in samples))
    own = [(sample.name, "pit", *sample.boxes[0].xyxy, 0.9) for sample in samples[:11]]
    found = pd.DataFrame(own, columns=["image", "label", "x0", "y0", "x1", "y1", "score"])
    summary = evaluate(dataset, found, conf=0.5).summary()
    assert [summary[key] for key in ("images", "tp", "fp", "fn")] == [15, 1, 0, 24]
    assert sum("a model" in note for note in summary["notes"]) == 2
    with pytest.raises(NoduleError, match="pre-labelled"):
        evaluate(replace(dataset, samples=dataset.samples[:5]), found[:5])

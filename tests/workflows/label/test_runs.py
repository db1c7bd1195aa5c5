"""`label` with real training: its run goes on to the other commands."""

import shutil
from pathlib import Path

import pytest

from nodule_data import Run, annotate, apply, export, label, retrain, train_model
from nodule_data.workflows.synthetic_plates import generate_plates
from tests.workflows.label.person import QUICK, correct, finish_all, photographs
from tests.workflows.label.stand_in import stand_in


def test_one_image_gives_a_run_that_says_it_is_untested(tmp_path):
    truth = photographs(tmp_path / "photos", 3)
    for _ in range(2):
        result = label(tmp_path / "photos", tmp_path / "work", app=False, batch=1, settings=QUICK)
        if not result.run:
            finish_all(result, truth)
    assert Run.open(result.run).dataset.splits == {"train": 1}
    assert "not a test" in export(result.run, tmp_path / "model.onnx", max_drop=100).text()
    again = retrain(result.run, tmp_path / "again")
    assert again.run.dataset.splits == {"train": 1} and again.text().startswith("Against work/run, ")
    assert "with again, and " in again.text()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("line")
    return train_model(generate_plates(folder / "plates", 10, size=(128, 96)), folder / "run", settings=QUICK)


def test_doubtful_plates_reach_a_plain_retrain_once_they_are_labelled(tmp_path, run):
    truth = photographs(tmp_path / "doubtful", 3, seed=7)
    result = label(tmp_path / "doubtful", tmp_path / "work", app=False, batch=1, model=run, settings=QUICK)
    assert result.run == str(run.folder)
    finish_all(result, truth)
    result = label(tmp_path / "doubtful", tmp_path / "work", app=False, batch=1, settings=QUICK)
    assert len(Run.open(result.run).dataset.samples) == 11

    photographs(tmp_path / "flagged", 2, seed=8)
    sent = annotate(tmp_path / "flagged", tmp_path / "fixes", model=run, app=False)
    correct(Path(sent.folder, next(iter(sent.files))), truth["plate_0000.jpg"])
    apply(sent.folder)
    assert sum(change.new for change in retrain(run, tmp_path / "next").changes.values()) == 2


def test_a_given_model_learns_from_one_good_plate(tmp_path, run, monkeypatch):
    run = shutil.copytree(run.folder, tmp_path / "copy")  # `label` adds the folder to its lots
    lessons = stand_in(photographs(tmp_path / "doubtful", 2, seed=9), monkeypatch.setattr)
    result = label(tmp_path / "doubtful", tmp_path / "work", app=False, batch=1, model=run)
    correct(Path(result.folder, next(iter(result.files))), [])
    result = label(tmp_path / "doubtful", tmp_path / "work", app=False, batch=1)
    assert result.run == str(tmp_path / "work/run")
    assert [s.boxes for s in lessons[0].samples if s.origin.root == str(tmp_path / "doubtful")] == [()]


def test_without_suspects_held_out_images_get_no_suggestions(tmp_path, run):
    sent = annotate(run, tmp_path / "fixes", suspicion=0, app=False)
    splits = {sample.name: sample.split for sample in run.dataset.samples}
    suggested = {splits[name] for file, name in sent.files.items() if '"? ' in Path(sent.folder, file).read_text()}
    assert suggested == {"train"}

"""What a person does to a converted folder counts, and is never overwritten. A copied project stands alone."""

import os
import shutil

import pytest

from nodule_data import NoduleError, annotate, apply, convert, read_dataset
from tests.identity.photos import (
    boxes,
    boxes_on_disk,
    draw,
    images_in,
    photograph,
    photographs,
    renumber,
    retrain,
    splits,
    train,
)

EDITABLE = ["labelme", "yolo", "coco"]


@pytest.fixture
def source(tmp_path):
    return photographs(tmp_path / "project/src", range(20))


@pytest.fixture
def copy(source):
    return source.with_name("cv")


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_project_retrains_on_its_own_files(source, copy, tmp_path, carry):
    convert(source, copy, "yolo", images="link")
    train(copy, source.with_name("run1"))
    carry(source.parent, tmp_path / "other")
    drawn = draw(tmp_path / "other/src/003.png", 5)
    dataset = retrain(tmp_path / "other/run1", tmp_path / "other/run2").dataset
    assert drawn in boxes(dataset)
    assert {sample.origin.root for sample in dataset.samples} == {str(tmp_path / "other/src")}
    assert len(read_dataset(tmp_path / "other/cv").samples) == 20


@pytest.mark.parametrize("to", EDITABLE)
@pytest.mark.parametrize("steps", [{}, {"flip": "h"}, {"tile": 32, "overlap": 0, "empty": 1}], ids=["", "flip", "tile"])
@pytest.mark.parametrize("edited", ["before", "after"])
def test_boxes_drawn_in_a_copy_and_in_its_source_both_reach_the_next_round(source, copy, tmp_path, to, steps, edited):
    written = convert(source, copy, to, split="60/20/20", **steps)
    image = copy / written.subset("train").samples[0].name
    drawn = {draw(image, 9)} if edited == "before" else set()
    first = train(copy, tmp_path / "run1")
    drawn = drawn or {draw(image, 9)}
    drawn.add(draw(source / written.subset("val").samples[0].origin.name, 3))
    third = retrain(retrain(first, tmp_path / "run2"), tmp_path / "run3").dataset
    assert boxes(third) == boxes(written) | drawn
    assert (third.splits, splits(third)) == (written.splits, splits(written))


def test_a_box_moved_in_a_copy_counts_too(source, copy, tmp_path):
    convert(source, copy, "yolo")
    (copy / "labels/all/004.txt").write_text("0 0.1875 0.125 0.09375 0.1875\n")
    dataset = retrain(train(copy, tmp_path / "run1"), tmp_path / "run2").dataset
    assert {cell for number, cell in boxes(dataset) if number == 4} == {1}


def test_a_copy_that_was_written_anew_in_another_format(source, copy, tmp_path):
    convert(source, copy, "labelme")
    first = train(copy, tmp_path / "run1")
    convert(source, copy, "coco", overwrite=True)
    drawn = draw(copy / "images/all/002.png", 4)
    assert drawn in boxes(retrain(first, tmp_path / "run2").dataset)


def test_images_added_to_deleted_from_or_renumbered_in_a_copy(source, copy, tmp_path):
    convert(source, copy, "labelme")
    photograph(copy / "all/new.png", 50)
    for file in copy.glob("all/007.*"):
        file.unlink()
    first = train(copy, tmp_path / "run1")
    before = splits(first.dataset)
    second = retrain(first, tmp_path / "run2")
    assert (len(second.dataset.samples), splits(second.dataset)) == (20, before)
    renumber(copy / "all")
    third = retrain(second, tmp_path / "run3").dataset
    assert (len(third.samples), splits(third)) == (20, before)


@pytest.mark.parametrize("rounds", [1, 2])
def test_a_copy_without_its_manifest_takes_the_place_of_its_source(source, copy, tmp_path, rounds):
    convert(source, copy, "yolo")
    run = train(copy, tmp_path / "run1")
    run = retrain(run, tmp_path / "run2") if rounds == 2 else run
    (copy / "nodule-data.json").unlink()
    drawn = draw(copy / "images/all/002.png", 4)
    dataset = retrain(retrain(run, tmp_path / "run3"), tmp_path / "run4").dataset
    assert (len(dataset.samples), splits(dataset), drawn in boxes(dataset)) == (20, splits(run.dataset), True)


@pytest.mark.parametrize("steps", [{}, {"tile": 32, "overlap": 0}])
def test_an_image_changed_in_both_places_is_named(source, copy, tmp_path, steps):
    convert(source, copy, "yolo", **steps)
    first = train(copy, tmp_path / "run1")
    for number in (2, 3):
        draw(min(copy.glob(f"images/all/00{number}*")), 1)
    draw(source / "003.png", 6)
    findings = retrain(first, tmp_path / "run2").dataset.findings
    assert [finding.file for finding in findings if finding.code == "edited-twice"] == [str(source / "003.json")]


def add_image(folder):
    photograph(folder / "images/all/new.png", 50, labelled=False)


def edit_label(folder):
    draw(folder / "images/all/001.png", 3)


def retouch(folder):
    photograph(folder / "images/all/001.png", 60, labelled=False)


def put_fixes_inside(folder):
    annotate(folder, folder / "fixes", app=False)


@pytest.mark.parametrize("work", [add_image, edit_label, retouch, put_fixes_inside])
def test_overwrite_spares_what_a_person_made(source, copy, tmp_path, work):
    convert(source, copy, "yolo")
    (copy / "labels/all.cache").write_bytes(b"left by Ultralytics")
    images_in(copy)[-1].unlink()
    convert(source, copy, "yolo", overwrite=True)
    work(copy)
    before = {path: path.read_bytes() for path in copy.rglob("*") if path.is_file()}
    for replace in (convert, train):
        with pytest.raises(NoduleError, match="added or changed by hand"):
            replace(source, copy, overwrite=True)
    assert {path: path.read_bytes() for path in copy.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("inside", ["", "fixes"])
def test_no_other_command_replaces_a_folder_of_fixes(source, tmp_path, inside):
    out = train(source, tmp_path / "out").folder if inside else tmp_path / "out"
    annotate(source, out / inside, app=False)
    with pytest.raises(NoduleError, match="fixes"):
        convert(source, out, overwrite=True)
    assert len(images_in(out)) == 20


def test_a_run_with_verdicts_is_not_replaced(source, tmp_path):
    run = train(source, tmp_path / "run").folder
    train(source, run, overwrite=True)
    (run / "review").mkdir()
    (run / "review/verdict.json").write_text("{}")
    with pytest.raises(NoduleError, match="verdict"):
        train(source, run, overwrite=True)


@pytest.mark.parametrize("name", ["my-notes.txt", "newlot/1.png", "predictions/mine.csv"])
def test_a_run_with_a_persons_file_is_not_replaced(source, tmp_path, name):
    run = train(source, tmp_path / "run").folder
    (run / name).parent.mkdir(exist_ok=True)
    (run / name).write_text("mine")
    with pytest.raises(NoduleError, match="by hand"):
        train(source, run, overwrite=True)
    assert (run / name).read_text() == "mine"


def test_a_run_and_a_dataset_do_not_replace_each_other(source, copy, tmp_path):
    convert(source, copy)
    for replace, out in (convert, train(source, tmp_path / "run").folder), (train, copy):
        with pytest.raises(NoduleError, match="holds other work"):
            replace(source, out, overwrite=True)


@pytest.mark.parametrize("edited", ["before", "after"])
def test_fixes_to_an_image_that_was_edited_in_a_copy_reach_the_next_round(source, copy, tmp_path, edited):
    convert(source, copy, "labelme")
    run, fixes = train(copy, tmp_path / "run1"), tmp_path / "fixes"
    drawn = {draw(copy / "all/003.png", 5)} if edited == "before" else set()
    annotate(run.dataset, fixes, images=["all/003.png"], app=False)
    assert drawn <= boxes_on_disk(fixes)
    drawn = drawn or {draw(copy / "all/003.png", 5)}
    drawn.add(draw(images_in(fixes)[0], 7))
    apply(fixes)
    assert drawn <= boxes(retrain(run, tmp_path / "run2").dataset)
    annotate(source, fixes, app=False, overwrite=True)


def test_linking_there_and_back_leaves_every_image(source, copy, tmp_path):
    before = boxes(convert(source, copy, "yolo"))
    convert(copy, tmp_path / "b", images="link")
    convert(tmp_path / "b", copy, images="link", overwrite=True)
    assert boxes(read_dataset(copy)) == boxes(read_dataset(tmp_path / "b")) == before


def test_a_link_to_another_drive_leads_to_the_file_itself(source, copy, tmp_path, monkeypatch):
    def other_drive(*_):
        raise OSError

    monkeypatch.setattr(os, "link", other_drive)
    convert(source, copy, "yolo", images="link")
    convert(copy, tmp_path / "b", images="link")
    convert(tmp_path / "b", copy, images="link", overwrite=True)
    assert {image.readlink().parent for image in images_in(copy)} == {source}

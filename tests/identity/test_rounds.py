"""Housekeeping between rounds moves no image between splits, and nothing that was learned is scored."""

import shutil

import pytest

from nodule_data import NoduleError, Run, convert, read_dataset, split, tile, write_dataset
from nodule_data.runs.lineage import learned_images
from nodule_data.workflows.retrain import count_changes
from tests.identity.photos import (
    draw,
    images_in,
    move,
    number_of,
    photograph,
    photographs,
    renumber,
    retrain,
    save_anew,
    splits,
    train,
)


@pytest.fixture
def source(tmp_path):
    return photographs(tmp_path / "src", range(30))


@pytest.fixture
def presplit(tmp_path):
    photographs(tmp_path / "d/train", range(20))
    photographs(tmp_path / "d/test", range(20, 30))
    return tmp_path / "d"


def rename(folder):
    for position, image in enumerate(reversed(images_in(folder))):
        move(image, folder / f"plate{position}.png")


def into_a_lot(folder):
    for image in images_in(folder):
        move(image, folder / "lot1" / image.name)


def save_anew_and_renumber(folder):
    for image in images_in(folder):
        save_anew(image)
    renumber(folder)


def draw_on_all(folder):
    for image in images_in(folder):
        draw(image, 5)


TILES = {"tile": 32, "overlap": 0, "empty": 1}
HOUSEKEEPING = [rename, into_a_lot, renumber, save_anew_and_renumber]
OUTPUTS = [{"images": "link"}, {"images": "none"}, {"tile": 32, "overlap": 0}, {"flip": "h"}]


def codes(dataset):
    return {finding.code for finding in dataset.findings}


@pytest.mark.parametrize("tidy", HOUSEKEEPING)
def test_retrain_knows_its_images_again(source, tmp_path, tidy):
    first = train(source, tmp_path / "run1")
    before = splits(first.dataset)
    tidy(source)
    second = retrain(first, tmp_path / "run2")
    assert splits(second.dataset) == before
    if tidy is not save_anew_and_renumber:
        assert {change.text() for change in count_changes(first.dataset, second.dataset).values()} == {""}


@pytest.mark.parametrize("tidy", HOUSEKEEPING)
@pytest.mark.parametrize("steps", OUTPUTS, ids=lambda steps: "-".join(map(str, steps.values())))
def test_keep_knows_its_images_again(source, tmp_path, tidy, steps):
    before = splits(split(source, "60/20/20"))
    convert(source, tmp_path / "out", "coco", split="60/20/20", **steps)
    tidy(source)
    assert splits(split(source, seed=7, keep=tmp_path / "out")) == before


@pytest.mark.parametrize("tidy", [renumber, save_anew_and_renumber])
@pytest.mark.parametrize("steps", [{"images": "link"}, {"tile": 32, "overlap": 0}], ids=["link", "tile"])
def test_retrain_through_a_converted_copy(presplit, tmp_path, steps, tidy):
    convert(presplit, tmp_path / "out", "yolo", **steps)
    first = train(tmp_path / "out", tmp_path / "run1")
    before = splits(first.dataset)
    into_a_lot(presplit)
    tidy(presplit)
    assert splits(retrain(first, tmp_path / "run2").dataset) == before


def test_tiles_of_images_that_were_saved_anew_keep_their_splits(source, tmp_path):
    before = splits(convert(source, tmp_path / "first", split="60/20/20"))
    save_anew_and_renumber(source)
    convert(source, tmp_path / "tiles", tile=32)
    assert splits(split(tmp_path / "tiles", seed=7, keep=tmp_path / "first")) == before


@pytest.mark.parametrize("steps", [TILES, {"flip": "h"}], ids=["tile", "flip"])
@pytest.mark.parametrize("kept", ["output", "run"])
def test_edited_tiles_and_flips_of_another_split_follow_their_photograph(source, tmp_path, kept, steps):
    first = tmp_path / "first"
    before = splits(train(source, first).dataset if kept == "run" else convert(source, first, split="60/20/20"))
    other = convert(source, tmp_path / "other", split="40/30/30", seed=9, **steps)
    assert splits(other)["test"] & before["train"]
    assert splits(other)["train"] - before["train"]
    draw_on_all(tmp_path / "other")
    assert splits(convert(tmp_path / "other", tmp_path / "out", keep=first)) == before


def test_a_photograph_that_was_saved_anew_stays_with_its_edited_tiles(source, tmp_path):
    convert(source, tmp_path / "tiles", "yolo", split="60/20/20", **TILES)
    first = train(tmp_path / "tiles", tmp_path / "run1")
    draw_on_all(tmp_path / "tiles")
    edited = retrain(first, tmp_path / "edited")
    save_anew_and_renumber(source)
    for parent in (first, edited):
        assert splits(retrain(parent, tmp_path / f"after {parent.folder.name}").dataset) == splits(first.dataset)


def test_a_photograph_that_was_saved_anew_is_known_by_edited_tiles_that_are_gone(source, tmp_path):
    before = splits(convert(source, tmp_path / "tiles", split="60/20/20", **TILES))
    draw_on_all(tmp_path / "tiles")
    first = train(tmp_path / "tiles", tmp_path / "run1")
    shutil.rmtree(tmp_path / "tiles")
    save_anew_and_renumber(source)
    assert splits(split(source, keep=first, seed=7)) == before


def test_edited_tiles_of_a_photograph_that_was_saved_anew_keep_its_split(source, tmp_path):
    first = train(source, tmp_path / "run1")
    before = splits(first.dataset)
    save_anew_and_renumber(source)
    convert(source, tmp_path / "tiles", **TILES)
    draw_on_all(tmp_path / "tiles")
    assert splits(split(tmp_path / "tiles", keep=first, seed=7)) == before


@pytest.mark.parametrize("edited", [False, True])
def test_tiles_and_photographs_from_three_savings_share_one_split(presplit, tmp_path, edited):
    write_dataset(tile(presplit, 32, 0, 1), tmp_path / "small", "labelme")
    save_anew_and_renumber(presplit)
    convert(presplit, tmp_path / "large", tile=48, empty=1)
    for image in images_in(presplit):
        image.write_bytes(image.read_bytes() + b"other bytes")
    renumber(presplit)
    for name in ("small", "large") if edited else ():
        draw_on_all(tmp_path / name)
    for sources in (["small", "d"], ["small", "large"], ["small", "large", "d"]):
        result = split([tmp_path / name for name in sources], "60/20/20")
        assert sum(map(len, splits(result).values())) == len({sample.group for sample in result.samples}) == 30


def test_a_copy_that_the_source_holds_out_does_not_overrule_the_kept_split(source, tmp_path):
    before = splits(convert(source, tmp_path / "first", split="60/20/20"))
    copied = {min(before["train"]), min(before["val"])}
    for image in images_in(photographs(source / "test", copied)):
        save_anew(image)
    photographs(source / "test", [40])
    result = convert(source, tmp_path / "out", keep=tmp_path / "first")
    assert splits(result) == before | {"test": before["test"] | {40}, "excluded": copied}
    assert sum(finding.code == "leakage" for finding in result.findings) == 2


@pytest.mark.parametrize("how", ["retrain", "keep"])
def test_images_that_were_away_for_a_round_return_to_their_splits(source, tmp_path, how):
    def next_round(number):
        earlier, out = tmp_path / f"round{number - 1}", tmp_path / f"round{number}"
        return retrain(earlier, out).dataset if how == "retrain" else convert(source, out, keep=earlier, seed=number)

    out = tmp_path / "round1"
    before = splits(train(source, out).dataset if how == "retrain" else convert(source, out, split="80/10/10"))
    away = [*sorted(before["test"])[:2], *sorted(before["train"])[:12]]
    for number in away:
        move(source / f"{number:03}.png", tmp_path / f"attic/{number}.png")
    next_round(2)
    for number in away:
        move(tmp_path / f"attic/{number}.png", source / f"back{number}.png")
    assert splits(next_round(3)) == before


def test_a_retouched_image_keeps_the_split_of_its_name(source, tmp_path):
    first = train(source, tmp_path / "run1")
    held = sorted(splits(first.dataset)["test"])
    for number in held:
        photograph(source / f"{number:03}.png", 100 + number)
    photographs(source, range(30, 40))
    assert splits(retrain(first, tmp_path / "run2").dataset)["test"] >= {100 + number for number in held}


def test_folders_named_train_and_test_are_those_splits(presplit, tmp_path):
    run = train([presplit / "train", presplit / "test"], tmp_path / "run1")
    assert splits(run.dataset)["test"] == set(range(20, 30))
    photographs(presplit / "test", [30])
    assert splits(retrain(run, tmp_path / "run2").dataset)["test"] == set(range(20, 31))


def test_two_coco_files_of_one_folder_are_both_read_again(presplit, tmp_path):
    convert(presplit, tmp_path / "coco", "coco")
    (tmp_path / "coco/nodule-data.json").unlink()
    run = train(sorted((tmp_path / "coco/annotations").iterdir()), tmp_path / "run1")
    assert splits(retrain(run, tmp_path / "run2").dataset) == splits(run.dataset)


@pytest.mark.parametrize("steps", [{"folds": 3}, {"group": r"^\d+"}])
def test_folds_and_groups_keep_the_sources_test_split(presplit, tmp_path, steps):
    result = convert(presplit, tmp_path / "out", **steps)
    assert (splits(result)["test"], codes(result)) == (set(range(20, 30)), set())
    assert all((sample.fold is None) == (sample.split == "test" or "group" in steps) for sample in result.samples)


def test_splitting_a_test_split_again_is_said(presplit, source, tmp_path):
    assert codes(convert(presplit, tmp_path / "out", split="80/10/10")) == {"split-again"}
    assert codes(split(source)) == set()


@pytest.mark.parametrize("anew", [False, True])
def test_added_test_images_that_were_learned_are_not_scored(source, tmp_path, anew):
    first = train(source, tmp_path / "run1")
    before = splits(first.dataset)
    learned = sorted(before["train"])[:4]
    for image in images_in(photographs(tmp_path / "more/test", [*learned, 40])) if anew else ():
        save_anew(image)
    photographs(tmp_path / "more/test", [] if anew else [*learned, 40])
    second = retrain(first, tmp_path / "run2", add=[tmp_path / "more"]).dataset
    assert splits(second) == before | {"test": before["test"] | {40}, "excluded": set(learned)}
    assert sum(finding.code == "leakage" for finding in second.findings) == 4


def test_starting_from_a_run_keeps_what_it_learned_out_of_the_test(source, tmp_path):
    first = train(source, tmp_path / "run1")
    second = train(split(source, "40/30/30", seed=9), tmp_path / "run2", parent=first)
    assert splits(second.dataset) == splits(first.dataset)


def test_val_is_never_made_of_learned_images(source, tmp_path):
    first = train(source, tmp_path / "run1")
    for number in splits(first.dataset)["val"]:
        move(source / f"{number:03}.png", tmp_path / f"attic/{number}.png")
    with pytest.raises(NoduleError, match="cannot become val"):
        retrain(first, tmp_path / "run2")


def test_the_lineage_outlives_its_ancestors_and_their_images(source, tmp_path):
    first = train(source, tmp_path / "run1")
    learned = splits(first.dataset)["train"]
    for number in sorted(learned)[:10]:
        move(source / f"{number:03}.png", tmp_path / f"attic/{number}.png")
    retrain(retrain(first, tmp_path / "run2"), tmp_path / "run3")
    for name in ("run1", "run2", "attic"):
        shutil.rmtree(tmp_path / name)
    rename(photographs(tmp_path / "other", range(35)))
    other = read_dataset(tmp_path / "other")
    names = learned_images(Run.open(tmp_path / "run3"), other)
    assert {number_of(sample) for sample in other.samples if sample.name in names} == learned


@pytest.mark.parametrize("tidy", [rename, into_a_lot, renumber])
def test_a_run_still_shows_its_own_images(source, tmp_path, tidy):
    before = [number_of(sample) for sample in train(source, tmp_path / "run1").dataset.samples]
    tidy(source)
    assert [number_of(sample) for sample in Run.open(tmp_path / "run1").dataset.samples] == before


def test_a_source_folder_that_was_renamed_is_given_with_add(source, tmp_path):
    first = train(source, tmp_path / "run1")
    before = splits(first.dataset)
    source.rename(tmp_path / "lot1")
    with pytest.raises(NoduleError, match="--add"):
        retrain(first, tmp_path / "run2")
    second = retrain(first, tmp_path / "run2", add=[tmp_path / "lot1"])
    assert splits(retrain(second, tmp_path / "run3").dataset) == before

import logging
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nodule_data import NoduleError, ReadOptions, audit, convert, expand, read_dataset, split
from nodule_data.curation.split.split import assign_folds, training_splits
from nodule_data.curation.split.strata import FREE, stratify
from nodule_data.dataset.model import Box, Origin, Sample


def where(dataset):
    return {sample.origin.name: sample.split for sample in dataset.samples}


def labelled(labels):
    return Sample("", "", 9, 9, Origin("", "", ""), tuple(Box(label, (0, 0, 1, 1)) for label in labels))


@given(st.lists(st.tuples(st.text("abc", max_size=6), st.integers(0, 25)), min_size=1, max_size=60), st.integers(0, 9))
def test_groups_stay_whole_and_held_images_stay_put(rows, seed):
    groups = [group for _, group in rows]
    held = [2 if group == 0 else FREE for group in groups]
    dealt = stratify([labelled(labels) for labels, _ in rows], groups, (8, 1, 1), seed, held)
    assert len(set(zip(groups, dealt, strict=True))) == len(set(groups))
    assert all(fixed in (FREE, position) for fixed, position in zip(held, dealt, strict=True))
    # Classes come first, so a split stays empty only if the others need every group for their classes.
    classes = {label for labels, _ in rows for label in labels}
    if len(set(groups)) > 2 * max(len(classes), 1):
        assert set(dealt) == {0, 1, 2}


@pytest.mark.parametrize("seed", range(5))
def test_rare_classes_reach_every_split_and_crowding_is_shared(seed):
    rows = ["a"] * 150 + ["a" * 100] * 20 + [""] * 20 + ["x", "x", "xy", "y", "y", "z"]
    dealt = stratify(list(map(labelled, rows)), range(len(rows)), (8, 1, 1), seed, [FREE] * len(rows))
    for label, splits in (("x", {0, 1, 2}), ("y", {0, 1, 2}), ("z", {0})):
        assert {position for row, position in zip(rows, dealt, strict=True) if label in row} == splits
    assert [dealt[150:170].count(position) for position in range(3)] == [16, 2, 2]
    assert [dealt[170:190].count(position) for position in range(3)] == [16, 2, 2]


def test_the_seed_decides(plates):
    dataset = read_dataset(plates)
    assert split(dataset).splits == {"train": 32, "val": 4, "test": 4}
    assert split(dataset, "85/15").splits == {"train": 34, "test": 6}
    assert where(split(dataset, seed=1)) == where(split(dataset, seed=1)) != where(split(dataset, seed=2))


@pytest.mark.parametrize("ratios", ["80", "a/b", "0/0", "80/-10/30", "1/1/1/1", "nan/1"])
def test_bad_ratios_are_named(plates, ratios):
    with pytest.raises(NoduleError, match="not split ratios"):
        split(plates, ratios)


def test_a_lot_shares_a_split_even_when_it_grows(tmp_path, surface, save):
    for number in range(40):
        save(tmp_path / "src" / f"lot{number % 10}_{number}.jpg", surface(number))
    convert(tmp_path / "src", tmp_path / "out", "coco", group=r"^lot\d+", images="none")
    for number in range(40, 50):
        save(tmp_path / "src" / f"lot{number % 10}_{number}.jpg", surface(number))
    result = split(tmp_path / "src", keep=tmp_path / "out")
    assert len({(name[:4], name_split) for name, name_split in where(result).items()}) == 10
    assert result.splits == {"train": 40, "val": 5, "test": 5}


def test_keep_holds_splits_and_class_ids_when_data_grows_moves_and_is_renamed(plates, tmp_path, surface, save):
    first = where(convert(plates, tmp_path / "first", "yolo", split="60/20/20"))
    moved = plates.rename(tmp_path / "moved")
    renamed, copied = [name for name, split_name in first.items() if split_name == "test"][:2]
    save(moved / "renamed.jpg", Image.open(moved / renamed))
    save(moved / "twin.jpg", Image.open(moved / copied).rotate(180))
    for file in (moved / renamed, (moved / renamed).with_suffix(".json")):
        file.unlink()
    for number in range(19):
        save(moved / f"new{number}.jpg", surface(100 + number), [("crack", "line", [[5, 5], [50, 50]])])
    second = split(moved, seed=5, keep=tmp_path / "first")
    del first[renamed]
    assert where(second).items() >= (first | {"renamed.jpg": "test", "twin.jpg": "test"}).items()
    assert second.classes == ("pit", "crack")
    assert second.splits == pytest.approx({"train": 36, "val": 12, "test": 12}, abs=1)


def test_folds_keep_groups_whole_and_leave_test_out(plates):
    dataset = expand(plates, "h")
    result = split(dataset, folds=3)
    assert all((sample.fold is None) == (sample.split == "test") for sample in result.samples)
    assert len({(sample.origin.name, sample.split, sample.fold) for sample in result.samples}) == 40
    folds = [sample.fold for sample in assign_folds(dataset, 4).samples]
    assert [folds.count(fold) for fold in range(4)] == [20] * 4
    with pytest.raises(NoduleError, match="50 folds from 36 groups"):
        split(dataset, folds=50)


@pytest.fixture
def leaky(tmp_path, surface, save):
    for number in range(22):
        save(tmp_path / "leaky" / ("train" if number < 18 else "test") / f"{number}.jpg", surface(number))
    save(tmp_path / "leaky/train/twin.jpg", surface(20).transpose(Image.Transpose.FLIP_LEFT_RIGHT))
    return tmp_path / "leaky"


def test_training_moves_leaks_out_of_train_and_carves_val(leaky, caplog):
    with caplog.at_level(logging.INFO):
        result = training_splits(read_dataset(leaky))
    assert result.splits == {"train": 16, "val": 2, "test": 4, "excluded": 1}
    assert [(f.code, f.file) for f in result.findings] == [("leakage", "train/twin.jpg")]
    assert "moved 1 image out of training" in caplog.text
    assert not audit(result).count("error")
    assert where(training_splits(result)) == where(result)


def test_the_next_round_keeps_its_carved_val(leaky, surface, save):
    first = training_splits(read_dataset(leaky))
    for number in range(9):
        save(leaky / "train" / f"new{number}.jpg", surface(50 + number))
    second = training_splits(read_dataset(leaky), seed=3, keep=first)
    assert where(second).items() >= where(first).items()
    assert second.splits == {"train": 24, "val": 3, "test": 4, "excluded": 1}


def test_training_needs_more_than_one_photograph(tmp_path, surface, save):
    for name in "abc":
        save(tmp_path / f"{name}.jpg", surface(0))
    with pytest.raises(NoduleError, match="both train and val"):
        training_splits(read_dataset(tmp_path))


def test_merging_does_not_make_a_leak(leaky, tmp_path):
    other = tmp_path / "other" / "train"
    other.mkdir(parents=True)
    for file in leaky.glob("train/twin.*"):
        shutil.move(file, other)
    merged = convert([leaky, other.parent], tmp_path / "out", "coco", options=ReadOptions(rename={"pit": "hole"}))
    assert (merged.splits, merged.classes) == ({"train": 18, "test": 4, "excluded": 1}, ("hole",))


def test_an_image_that_will_not_decode_stops_the_split(plates, surface, save):
    save(plates / "bad.png", surface(77))
    data = (plates / "bad.png").read_bytes()
    (plates / "bad.png").write_bytes(data[:60] + bytes(500) + data[560:])
    with pytest.raises(NoduleError) as raised:
        split(plates)
    assert [finding.file for finding in raised.value.findings] == ["bad.png"]
    result = split(plates, options=ReadOptions(skip_bad=True))
    assert (len(result.samples), [(f.file, f.shapes) for f in result.findings]) == (40, [("bad.png", 1)])

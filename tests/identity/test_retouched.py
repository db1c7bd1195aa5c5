"""Images that were edited and renamed, with their earlier pixels gone, are recognised or kept from the test."""

import json
import shutil

import cv2
import numpy as np
import pytest

from nodule_data import NoduleError, convert, read_dataset, split
from nodule_data.curation.split.lookalikes import learned_copies
from nodule_data.runs.lineage import learned_images, learned_samples
from tests.identity.photos import move, photographs, retrain, save_anew, splits, train

COUNT, SIDE = 20, 100


def stamped(pixels):
    pixels[:10, :50] = 0
    return cv2.putText(pixels, "2027-01", (1, 8), cv2.FONT_HERSHEY_PLAIN, 0.6, 255)


EDITS = {
    "trimmed": lambda pixels: pixels[4:-4, 4:-4],
    "shifted": lambda pixels: pixels[2:, 4:],
    "stamped": stamped,
    "brightened": lambda pixels: cv2.convertScaleAbs(pixels, alpha=1.15),
    "compressed": lambda pixels: cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], 0),
}


def plates(folder, edit=lambda pixels: pixels, shift=0):
    """Each is named by its number plus `shift`."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for number in range(COUNT):
        grain = np.random.default_rng(number).integers(60, 200, (25, 25), np.uint8)
        pixels, path = edit(cv2.resize(grain, (SIDE, SIDE))), folder / f"{(number + shift) % COUNT}.png"
        cv2.imwrite(str(path), pixels)
        shape = {"label": "pit", "shape_type": "rectangle", "points": [[20, 20], [30, 30]]}
        size = {"imageHeight": len(pixels), "imageWidth": len(pixels[0])}
        path.with_suffix(".json").write_text(json.dumps({"imagePath": path.name, "shapes": [shape], **size}))
    return folder


def by_plate(dataset, shift=0):
    return {(int(sample.name.removesuffix(".png")) - shift) % COUNT: sample.split for sample in dataset.samples}


def codes(dataset):
    return {finding.code for finding in dataset.findings}


@pytest.mark.parametrize("edit", EDITS)
def test_edited_and_renumbered_images_keep_their_splits(tmp_path, edit):
    first = train(plates(tmp_path / "src"), tmp_path / "run1")
    source = plates(tmp_path / "src", EDITS[edit], shift=1)
    for dataset in (retrain(first, tmp_path / "run2").dataset, split(source, keep=first, seed=5)):
        assert (by_plate(dataset, 1), codes(dataset)) == (by_plate(first.stored_dataset), set())
    learned = {f"{(n + 1) % COUNT}.png" for n, name in by_plate(first.stored_dataset).items() if name == "train"}
    assert learned_copies([first], read_dataset(source).samples, None) == learned


def test_images_that_cannot_be_recognised_are_not_held_out_whatever_their_names(tmp_path):
    first = train(plates(tmp_path / "src"), tmp_path / "run1")
    source = plates(tmp_path / "src", lambda pixels: pixels[:60, 40:], shift=1)
    kept = split(source, keep=first)
    assert set(kept.splits) == {"train"} and {"untraced", "maybe-learned"} <= codes(kept)
    with pytest.raises(NoduleError, match="put back the earlier images"):
        retrain(first, tmp_path / "run2")


@pytest.mark.parametrize("how", ["retrain", "keep"])
def test_val_and_test_still_grow_after_a_learned_image_was_deleted(tmp_path, how):
    source = photographs(tmp_path / "src", range(20))
    before = splits(train(source, tmp_path / "round1").dataset)
    for number in (2, 3):
        move(source / f"{sorted(before['train'])[number]:03}.png", tmp_path / f"attic/{number}.png")
        photographs(source, range(number * 20, number * 20 + 20))
        earlier, out = tmp_path / f"round{number - 1}", tmp_path / f"round{number}"
        now = splits(retrain(earlier, out).dataset if how == "retrain" else convert(source, out, keep=earlier))
        assert now["val"] > before["val"] and now["test"] > before["test"]
        before = now | {"train": before["train"]}


BEYOND_RECOGNITION = {
    "cropped": lambda pixels: pixels[:60, 40:],
    "cropped and enlarged": lambda pixels: cv2.resize(pixels[20:90, 5:75], (SIDE, SIDE)),
    "turned": lambda pixels: cv2.warpAffine(pixels, cv2.getRotationMatrix2D((50, 50), 30, 1), (SIDE, SIDE)),
}


@pytest.mark.parametrize("edit", BEYOND_RECOGNITION)
@pytest.mark.parametrize("rounds_away", [0, 1])
def test_a_new_test_image_that_may_be_a_deleted_learned_one_is_excluded(tmp_path, edit, rounds_away):
    source = plates(tmp_path / "src")
    run = train(source, tmp_path / "run1")
    lost = next(number for number, name in by_plate(run.dataset).items() if name == "train")
    edited = plates(tmp_path / "edited", BEYOND_RECOGNITION[edit]) / f"{lost}.png"
    move(edited, tmp_path / "more/test/new.png")
    move(source / f"{lost}.png", tmp_path / "attic/away.png")
    for _ in range(rounds_away):
        run = retrain(run, tmp_path / "run2")
    dataset = retrain(run, tmp_path / "run3", [tmp_path / "more"]).dataset
    assert [sample.split for sample in dataset.samples if sample.name.endswith("new.png")] == ["excluded"]
    assert "untraced" in codes(dataset)


def test_a_test_image_that_vanished_as_unknown_ones_came_is_not_scored(tmp_path):
    source = photographs(tmp_path / "src", range(20))
    first = train(source, tmp_path / "run1")
    move(source / f"{min(splits(first.dataset)['test']):03}.png", tmp_path / "attic/away.png")
    attic = read_dataset(tmp_path / "attic")
    assert not learned_images(retrain(first, tmp_path / "alone"), attic)
    photographs(source, range(20, 30))
    second = retrain(first, tmp_path / "run2")
    assert "maybe-learned" in codes(second.dataset) and not learned_images(first, attic)
    assert learned_images(second, attic) == learned_images(retrain(second, tmp_path / "run3"), attic) == {"away.png"}


@pytest.mark.parametrize("form", ["tiles", "saved anew"])
def test_a_test_image_that_is_back_in_another_form_no_longer_counts_as_learned(tmp_path, form):
    source = photographs(tmp_path / "src", range(20))
    convert(source, tmp_path / "out", split="60/20/20", **({"tile": 32, "overlap": 0} if form == "tiles" else {}))
    first = train(tmp_path / "out", tmp_path / "run1")
    shutil.rmtree(tmp_path / "out")
    image = source / first.stored_dataset.subset("test").samples[0].origin.name
    move(image, tmp_path / "attic/away.png")
    photographs(source, range(20, 30))
    second = retrain(first, tmp_path / "run2")
    assert "maybe-learned" in codes(second.dataset)
    move(tmp_path / "attic/away.png", image)
    if form == "saved anew":
        save_anew(image)
    third = retrain(second, tmp_path / "run3")
    assert {sample.split for sample in learned_samples(third)} == {"train"}


def test_a_look_alike_that_the_run_held_out_does_not_count_as_learned(tmp_path):
    source = plates(tmp_path / "src")
    pixels = cv2.imread(str(source / "0.png"), cv2.IMREAD_GRAYSCALE)
    grain = np.random.default_rng(0).normal(0, 1, pixels.shape)
    grain = cv2.GaussianBlur(grain, (0, 0), 1) - cv2.GaussianBlur(grain, (0, 0), 2)
    move(source / "1.png", source / "test/twin.png")
    cv2.imwrite(str(source / "test/twin.png"), (pixels + 150 * grain).clip(0, 255).astype(np.uint8))
    for number in (0, *range(2, COUNT)):
        move(source / f"{number}.png", source / ("val" if number == 2 else "train") / f"{number}.png")
    run = train(source, tmp_path / "run1")
    assert run.dataset.splits == {"train": COUNT - 2, "val": 1, "test": 1}
    assert learned_copies([run], read_dataset(source).subset("val", "test").samples, None) == set()
    save_anew(source / "test/twin.png")  # now only its signature is left, which does look like the other's
    assert learned_copies([run], read_dataset(source).subset("val", "test").samples, None) == {"test/twin.png"}

"""Mistakes that take several rows to fix: what they are called, and that accepting the rows fixes them."""

import numpy as np
import pytest
from msgspec.structs import replace

from nodule_data.annotation.acceptance import Accepted, accept
from nodule_data.annotation.suggestions import from_suspects
from nodule_data.converters.predictions.arrays import truth_boxes
from nodule_data.converters.predictions.frame import from_frame
from nodule_data.dataset.geometry import clip
from nodule_data.evaluation.overlap import iou_matrix
from nodule_data.evaluation.suspects.evidence import stronger_predictions
from nodule_data.evaluation.suspects.lots import best_run, lot_orders
from nodule_data.evaluation.suspects.ranking import rank_suspects
from nodule_data.evaluation.suspects.shifted_lots import find_shifted_lots
from nodule_data.evaluation.suspects.summary import describe_suspects, summarise_suspects
from nodule_data.evaluation.suspects.trust import trust_in
from nodule_data.evaluation.suspects.unlabelled_classes import find_unlabelled_classes
from tests.evaluation.scenes import dataset, detector, sample

SIDES = np.full((60, 2), 400)


def plate(number):
    """Two pits side by side, and four more defects anywhere else."""
    rng = np.random.default_rng(number)
    corners = [(60, 60), (82, 60), *(110 + 40 * np.column_stack(np.divmod(rng.permutation(36)[:4], 6)) + number % 9)]
    labels = ["pit"] * 4 + ["dent"] * 2
    boxes = [(label, x, y, x + 20, y + 20) for label, (x, y) in zip(labels, corners, strict=True)]
    return sample(f"{('train', 'val', 'test')[number % 3]}/plate_{number}.png", boxes)


CLEAN = dataset(*map(plate, range(60)))
PREDICTIONS = detector(CLEAN, 0, found=1, jitter=0.03, strays=1)
OBJECTS = stronger_predictions(from_frame(PREDICTIONS, CLEAN)[0].ranked(), CLEAN.box_count, SIDES).objects


def changed(data, numbers, change):
    samples = (replace(s, boxes=tuple(change(s.boxes))) if n in numbers else s for n, s in enumerate(data.samples))
    return replace(data, samples=tuple(samples))


def shifted(data, numbers, offset):
    def move(box):
        return replace(box, xyxy=clip(np.add(box.xyxy, offset * 2).tolist(), 400, 400))

    return changed(data, numbers, lambda boxes: map(move, boxes))


def without_dents(data, numbers):
    return changed(data, numbers, lambda boxes: boxes[:4])


@pytest.fixture(scope="module")
def spoiled():
    data = without_dents(shifted(CLEAN, range(8, 14), (12, -7)), range(30, 37))
    data = changed(data, [50], lambda boxes: (replace(boxes[0], xyxy=(60, 60, 102, 80)), *boxes[2:]))
    data = without_dents(data, range(16, 29, 2))
    return data, rank_suspects(data, PREDICTIONS)


def test_a_lot_is_one_finding_even_across_the_folders_of_splits(spoiled):
    shift, skip = summarise_suspects(spoiled[1])["lots"]
    assert (shift["pattern"], shift["offset"]) == ("shifted_lot", pytest.approx([12, -7], abs=0.4))
    assert set(shift["images"]) == {s.name for s in CLEAN.samples[8:14]}
    assert (skip["pattern"], skip["label"]) == ("unlabelled_class", "dent")
    assert set(skip["images"]) == {s.name for s in CLEAN.samples[30:37]}
    first, second, *rest = describe_suspects(spoiled[1]).splitlines()
    assert first == (
        "The labels of 6 images (test/plate_8.png to val/plate_13.png) "
        "lie 12 px to the right of and 7 px above their defects."
    )
    assert second.startswith("dent is never labelled in 7 images (train/plate_30.png to train/plate_36.png)")
    assert "one box around two defects 1." in rest[0]


@pytest.mark.parametrize("number", [8, 22, 34, 50])  # on which the detector is sure of every defect
def test_accepting_the_suggestions_gives_the_true_labels(spoiled, number):
    wrong, right, suspects = spoiled[0].samples[number], CLEAN.samples[number], spoiled[1]
    suggestions = from_suspects(suspects[suspects.likely]).suggestions[wrong.name]
    accepted = [Accepted(s.kind, s.label, s.xyxy, s.doubted and s.doubted.id) for s in suggestions]
    boxes = accept({box.id: box for box in wrong.boxes}, (), accepted).boxes
    assert sorted(box.label for box in boxes) == sorted(box.label for box in right.boxes)
    assert iou_matrix([b.xyxy for b in right.boxes], [b.xyxy for b in boxes]).max(1).min() > 0.75


@pytest.mark.parametrize("offsets", [[], [(4, 0)], [(-55, 30)], [(6, 6), (-9, 3)]])
def test_each_shifted_lot_gets_its_own_offset(offsets):
    data, lots = CLEAN, [range(10, 20), range(20, 27)]
    for numbers, offset in zip(lots, offsets, strict=False):
        data = shifted(data, numbers, offset)
    found = find_shifted_lots(truth_boxes(data.samples, data.classes), OBJECTS, SIDES, lot_orders(data.samples))
    assert [(lot.images.tolist(), lot.offset) for lot in sorted(found, key=lambda lot: lot.images[0])] == [
        (list(numbers), pytest.approx(offset, abs=0.4)) for numbers, offset in zip(lots, offsets, strict=False)
    ]


@pytest.mark.parametrize(("numbers", "lots"), [([], 0), ([5, 20, 40], 0), ([*range(5, 12), *range(40, 47)], 2)])
def test_a_class_that_is_forgotten_now_and_then_is_no_lot(numbers, lots):
    truth = truth_boxes(without_dents(CLEAN, numbers).samples, CLEAN.classes)
    assert len(find_unlabelled_classes(truth, OBJECTS, trust_in(OBJECTS, truth), lot_orders(CLEAN.samples))) == lots


def test_the_images_of_a_group_are_neighbours():
    orders = lot_orders([replace(s, group="ab"[n % 2]) for n, s in enumerate(CLEAN.samples[:6])])
    assert sorted(best_run(np.array([1, -5, 1, -5, 1, -5]), orders)) == [0, 2, 4]
    assert len(best_run(-np.ones(6), orders)) == 0

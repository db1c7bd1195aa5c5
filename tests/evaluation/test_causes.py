import pytest

from nodule_data.evaluation.evaluate import evaluate
from tests.evaluation.scenes import dataset, draw, frame, grid, sample

LEFT, RIGHT = ("pit", 10, 10, 30, 30), ("pit", 31, 10, 51, 30)


@pytest.mark.parametrize(
    ("labels", "guesses", "expected"),
    [
        ([LEFT], [(*LEFT, 0.9)], ["tp", "tp"]),
        ([LEFT], [("pit", 90, 90, 99, 99, 0.9)], ["never_seen", "background"]),
        ([LEFT], [(*LEFT, 0.2)], ["below_threshold", "below"]),
        ([LEFT], [("pit", 20, 10, 40, 30, 0.9)], ["badly_placed", "badly_placed"]),
        ([LEFT], [("dent", *LEFT[1:], 0.9), (*LEFT, 0.1)], ["wrong_class", "wrong_class", "below"]),
        ([LEFT], [(*LEFT, 0.9), (*LEFT, 0.8)], ["tp", "tp", "duplicate"]),
        ([LEFT, RIGHT], [("pit", 10, 10, 51, 30, 0.9)], ["merged", "merged", "badly_placed"]),
        ([LEFT, RIGHT], [("pit", 10, 10, 45, 30, 0.9)], ["tp", "merged", "tp"]),
        ([LEFT, RIGHT], [("pit", 10, 10, 36, 30, 0.9)], ["tp", "never_seen", "tp"]),
        ([("pit", 0, 0, 99, 99, True)], [(*LEFT, 0.9), (*RIGHT, 0.9)], ["ignored"] * 3),
    ],
)
def test_each_error_has_its_cause(labels, guesses, expected):
    boxes = evaluate(dataset(sample("a.jpg", labels)), frame(*[("a.jpg", *g) for g in guesses]), conf=0.5).boxes
    assert [cause or outcome for cause, outcome in zip(boxes.cause, boxes.outcome, strict=True)] == expected


def test_a_gain_is_the_ap_of_the_mended_predictions():
    labels = grid(4)
    data = dataset(sample("a.jpg", labels))
    stray, shifted = ("pit", 200, 200, 220, 220, 0.95), ("pit", 30, 19, 46, 35, 0.9)
    right = [(*labels[0], 0.8), (*labels[2], 0.6)]

    def scored(*guesses):
        return evaluate(data, frame(*[("a.jpg", *guess) for guess in guesses]), conf=0.5)

    base = scored(stray, shifted, *right)
    mended = {
        ("fp", "background"): scored(shifted, *right),
        ("fp", "badly_placed"): scored(stray, *right),
        ("fn", "badly_placed"): scored(stray, (*labels[1], 0.9), *right),
        ("fn", "never_seen"): scored(stray, shifted, *right, (*labels[3], 0.5)),
    }
    for (side, cause), better in mended.items():
        assert base.causes[side][cause]["ap_gain"] == pytest.approx(better.coco.ap50() - base.coco.ap50())
        assert base.causes[side][cause]["ap_gain"] > 0
    assert base.causes["fp"]["duplicate"] == {"count": 0, "ap_gain": 0}


def test_the_worst_slice_is_named_with_a_next_step():
    small, large = grid(20, side=6), grid(40)
    data = dataset(sample("small.jpg", small), sample("large.jpg", large))
    guesses = [("small.jpg", *box, 0.9) for box in small[:4]] + [("large.jpg", *box, 0.9) for box in large[4:]]
    evaluation = evaluate(data, frame(*guesses), conf=0.5)
    assert evaluation.advice()[0].startswith(
        "80% of misses are under 8 px (recall 20% there, 90% elsewhere): try --tile"
    )
    assert {"by": "size", "slice": "under 8 px", "truths": 20, "fn": 16, "recall": 0.2} in evaluation.slices()


def test_misses_spread_evenly_name_no_slice():
    data = dataset(sample("small.jpg", grid(20, side=6)), sample("large.jpg", grid(40)))
    guesses = [(s.name, box.label, *box.xyxy, 0.9) for s in data.samples for box in s.boxes[::2]]
    assert not [line for line in evaluate(data, frame(*guesses), conf=0.5).advice() if "elsewhere" in line]


def test_contrast_is_read_from_the_pixels(tmp_path):
    bright, invisible = ("pit", 10, 10, 30, 30), ("pit", 100, 100, 120, 120)
    draw(dataset(sample("a.png", [bright], root=tmp_path)))
    data = dataset(sample("a.png", [bright, invisible], root=tmp_path, codec="PNG"))
    slices = evaluate(data, frame(("a.png", *bright, 0.9))).slices(contrast=True)
    recalls = {row["slice"]: row["recall"] for row in slices if row["by"] == "contrast"}
    assert recalls == {"under 5 grey levels": 0, "over 40 grey levels": 1}

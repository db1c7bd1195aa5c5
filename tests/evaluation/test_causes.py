import pytest

from nodule_data import compare
from nodule_data.dataset.model import IGNORED
from nodule_data.evaluation.evaluate import evaluate
from nodule_data.evaluation.suspects.ranking import rank_suspects
from tests.evaluation.scenes import dataset, draw, frame, grid, sample, save_run

LEFT, RIGHT = ("pit", 10, 10, 30, 30), ("pit", 31, 10, 51, 30)


@pytest.mark.parametrize(
    ("labels", "guesses", "expected"),
    [
        ([LEFT], [(*LEFT, 0.9)], ["tp", "tp"]),
        ([LEFT], [("pit", 90, 90, 99, 99, 0.9)], ["never_seen", "background"]),
        ([LEFT], [("pit", 20, 10, 40, 30, 0.02)], ["badly_placed", "below"]),
        ([LEFT], [("dent", *LEFT[1:], 0.02)], ["wrong_class", "below"]),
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


def test_an_ignored_region_is_scored_for_no_class():
    data = dataset(sample("a", [(IGNORED, 100, 100, 300, 300, True), LEFT]), classes=["dent", "pit"])
    inside = [("a", label, 120, 120, 140, 140, 0.95) for label in data.classes]
    guesses = frame(*inside, ("a", *LEFT, 0.9))
    evaluation = evaluate(data, guesses)
    assert evaluation.boxes.outcome.tolist() == ["ignored", "tp", "ignored", "ignored", "tp"]
    assert evaluation.boxes.label[0] == IGNORED
    assert [evaluation.summary()[key] for key in ("map", "fp", "fn")] == [pytest.approx(1), 0, 0]
    assert evaluation.plates.predicted.tolist() == [1]
    assert compare([evaluation, evaluation]).changes.empty
    assert rank_suspects(data, guesses).empty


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


def test_a_tiled_run_is_not_told_to_tile(tmp_path):
    data = dataset(sample("small.jpg", grid(20, side=6)), sample("large.jpg", grid(40)))
    run = save_run(tmp_path, data, frame(*[("large.jpg", *box, 0.9) for box in grid(40)]))
    (tmp_path / "card.json").write_text('{"classes": ["pit"], "size": 128, "scale": 1}')
    advice = evaluate(run).advice()
    assert "under 8 px" in advice[0] and "--tile" not in " ".join(advice)


def test_false_alarms_from_a_low_threshold_are_not_blamed_on_the_labels():
    boxes = grid(200)
    scores = [*[0.9] * 18, 0.01, 0.01, *[0.02] * 180]
    guesses = frame(*[("a", *box, score) for box, score in zip(boxes, scores, strict=True)])
    advice = evaluate(dataset(sample("a", boxes[:20])), guesses, recall=0.95).advice()
    assert advice[-1].startswith("Most of the 180 false alarms come from low thresholds: at the best F1 there are 0,")


def test_weak_boxes_stay_out_of_the_confusion_matrix_and_the_advice_on_labels():
    guesses = frame(*[("a", "dent", *box[1:], 0.02) for box in grid(6)])
    evaluation = evaluate(dataset(sample("a", grid(6))), guesses, conf=0.5)
    assert evaluation.confusion().loc["pit"].tolist() == [0, 0, 6]
    assert evaluation.advice()[0].startswith("100% of misses have only a weak box")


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

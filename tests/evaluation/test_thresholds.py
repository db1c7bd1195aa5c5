import numpy as np
import pytest

from nodule_data.evaluation.evaluate import evaluate
from nodule_data.system.findings import NoduleError
from tests.evaluation.scenes import dataset, detector, frame, grid, plates, sample

DATA = plates(20)
PREDICTIONS = detector(DATA, 0, strays=15)
ON_TEST = PREDICTIONS.image.isin([s.name for s in DATA.subset("test").samples])


def f1(row):
    return 2 * row["tp"] / (2 * row["tp"] + row["fp"] + row["fn"])


def test_the_threshold_is_near_each_class_s_best_f1_on_val():
    chosen = evaluate(DATA, PREDICTIONS)
    assert (chosen.split, chosen.point.chosen_on, chosen.point.notes) == ("test", "val", ())
    best = evaluate(DATA, PREDICTIONS, "val", chosen.thresholds).summary()["per_class"]
    for conf in np.linspace(0, 1, 15):
        others = evaluate(DATA, PREDICTIONS, "val", conf).summary()["per_class"]
        assert all(f1(best[label]) >= f1(others[label]) - 0.01 for label in DATA.classes)


@pytest.mark.parametrize(("missed", "counted"), [(3, 197), (5, 200), (40, 163)])
def test_misses_are_balanced_against_false_alarms_where_f1_allows(missed, counted):
    boxes = grid(260)
    # Every defect but those missed is found first; after them come only false alarms.
    guesses = frame(*[("v", *box, 0.9 - place / 400) for place, box in enumerate(boxes[missed:])])
    val = dataset(sample("v", boxes[:200], "val"))
    assert evaluate(val, guesses).plates.predicted.sum() == pytest.approx(counted, abs=1)
    assert evaluate(val, guesses, recall=0.5).plates.predicted.sum() == 100


def test_no_true_box_is_dropped_to_even_out_one_false_alarm():
    boxes = grid(133)
    guesses = frame(*[("v", *box, 0.9 - place / 400) for place, box in enumerate(boxes)])
    assert evaluate(dataset(sample("v", boxes[1:], "val")), guesses).plates.fn.sum() == 0


def test_test_predictions_have_no_say_in_the_threshold():
    changed = PREDICTIONS.assign(score=np.where(ON_TEST, PREDICTIONS.score / 3, PREDICTIONS.score))
    assert evaluate(DATA, changed).thresholds == evaluate(DATA, PREDICTIONS).thresholds


@pytest.mark.parametrize(("rows", "split"), [(PREDICTIONS[ON_TEST], None), (PREDICTIONS, "val"), (PREDICTIONS, "all")])
def test_choosing_on_the_images_reported_is_said(rows, split):
    assert "the images reported" in evaluate(DATA, rows, split).summary()["notes"][0]


def test_a_recall_target_is_met_by_each_class_with_the_fewest_boxes():
    for row in evaluate(DATA, PREDICTIONS, "val", recall=0.6).summary()["per_class"].values():
        assert (row["tp"] - 1) / (row["tp"] + row["fn"]) < 0.6 <= row["recall"]


def test_a_recall_out_of_reach_is_said():
    summary = evaluate(DATA, PREDICTIONS, recall=0.99).summary()
    assert summary["recall_unreached"] == ["pit", "scratch"]
    assert "Recall 0.99 cannot be reached for pit: at most 0." in summary["notes"][0]
    assert summary["causes"]["fn"]["below_threshold"]["count"] < summary["causes"]["fn"]["never_seen"]["count"]


def test_a_target_met_on_val_but_not_on_test_is_said():
    data = dataset(sample("v", grid(10), "val"), sample("t", grid(10)))
    guesses = [("v", *box, 0.9) for box in grid(10)] + [("t", *box, 0.9) for box in grid(5)]
    assert evaluate(data, frame(*guesses), recall=0.9).summary()["notes"] == [
        "Recall for pit is 0.500 on test, short of 0.9."
    ]


def test_a_rare_class_takes_the_common_threshold():
    data = dataset(sample("v", [*grid(12), ("dent", 200, 200, 230, 230)], "val"), sample("t", grid(1)))
    guesses = [("v", *box, 0.6) for box in grid(12)] + [("v", "dent", 200, 200, 230, 230, 0.98), ("t", *grid(1)[0], 1)]
    evaluation = evaluate(data, frame(*guesses))
    assert evaluation.thresholds == {"dent": 0.3, "pit": 0.3}
    assert evaluation.point.notes[0].endswith("dent.")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"conf": 0.5, "recall": 0.9}, "Give one of them"),
        ({"iou": 0}, "--iou 0"),
        ({"conf": float("nan")}, "between 0 and 1"),
        ({"conf": {"pit": 0.5}}, "no threshold for scratch"),
        ({"split": "tset"}, "The data has: val, test"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(NoduleError, match=message):
        evaluate(DATA, PREDICTIONS, **settings)

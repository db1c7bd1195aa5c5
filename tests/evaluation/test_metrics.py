import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodule_data.converters.read import read_dataset
from nodule_data.evaluation import metrics
from nodule_data.evaluation.evaluate import evaluate
from nodule_data.evaluation.summary import describe
from nodule_data.system.findings import NoduleError
from tests.evaluation.oracle import assert_same_figures, oracle_counts, pycocotools_eval
from tests.evaluation.scenes import dataset, detector, frame, grid, plates, sample


def awkward_scene(seed):
    """Whole-pixel boxes and few distinct scores, so that IoUs and scores tie; crowds; empty and packed images."""
    rng, samples, rows = np.random.default_rng(seed), [], []
    for number, count in zip(rng.permutation(5).tolist(), (0, 0, 3, 12, rng.choice([20, 130])), strict=True):
        corner = rng.integers(0, 12, (count, 2)) * 16
        xyxy = np.hstack([corner, corner + rng.choice([8, 16, 32, 96, 128], (count, 2))])
        boxes = [(rng.choice(["a"] * 9 + ["b"]), *box, *[True][: int(rng.random() < 0.08)]) for box in xyxy]
        samples.append(sample(f"{number}.jpg", boxes, coco_id=number * 7))
        for label, *box in [*boxes, *boxes[::2], *grid(len(samples) - 1, "c")]:
            label = label if rng.random() < 0.9 else rng.choice(["a", "b"])
            rows.append((f"{number}.jpg", label, *(box[:4] + rng.integers(-1, 2, 4) * 4), rng.integers(1, 6) / 5))
    return dataset(*samples, classes="abc"), frame(*(rows[i] for i in rng.permutation(len(rows))))


@given(st.integers(0, 10**6), st.sampled_from([0, 5]))
def test_figures_and_counts_equal_pycocotools(seed, level):
    data, predictions = awkward_scene(seed)
    evaluation, oracle = (
        evaluate(data, predictions, iou=float(metrics.IOUS[level])),
        pycocotools_eval(data, predictions),
    )
    summary = evaluation.summary()
    assert_same_figures(summary, oracle)
    tp, fp, fn = oracle_counts(oracle, list(evaluation.thresholds.values()), level)
    assert (summary["tp"], summary["fp"], summary["fn"]) == (tp, fp, fn)
    assert metrics.quick_ap(data, predictions) == pytest.approx((summary["map50"], summary["map"]))

    boxes, confusion = evaluation.boxes, evaluation.confusion().to_numpy()
    assert [(boxes.outcome == outcome).sum() for outcome in ("tp", "fp", "fn")] == [2 * tp, fp, fn]
    assert ((boxes.cause != "") == boxes.outcome.isin(["fp", "fn"])).all()
    assert [sum(row["count"] for row in summary["causes"][side].values()) for side in ("fp", "fn")] == [fp, fn]
    assert confusion.min() >= 0
    assert (confusion.trace(), confusion[:, :-1].sum(), confusion[:-1].sum()) == (tp, tp + fp, tp + fn)
    found = boxes[boxes.outcome == "tp"]
    assert (boxes.partner[found.partner].to_numpy() == found.index).all()
    assert tuple(evaluation.images[["tp", "fp", "fn"]].sum()) == (tp, fp, fn)


def test_matching_in_batches_changes_nothing(monkeypatch):
    data, predictions = awkward_scene(1)
    whole = evaluate(data, predictions).matching.sweep
    monkeypatch.setattr(metrics, "_BATCH", 3)
    assert (evaluate(data, predictions).matching.sweep == whole).all()


def test_no_cap_bites_on_a_plate_of_350_nodules():
    data = dataset(sample("a.jpg", grid(350)))
    summary = evaluate(data, detector(data, 0, found=1, jitter=0, strays=0)).summary()
    assert (summary["tp"], summary["map"], summary["intervals"]["map"]) == (350, pytest.approx(1), None)


def test_no_predictions_is_recall_zero():
    evaluation = evaluate(dataset(sample("a.jpg", grid(3)), sample("b.jpg")), frame())
    summary = evaluation.summary()
    assert [summary[key] for key in ("recall", "precision", "map", "fn", "conf_rule")] == [0, 0, 0, 3, "default"]
    assert evaluation.boxes.cause.tolist() == ["never_seen"] * 3


@pytest.mark.parametrize("boxes", [[], grid(1)])
def test_a_class_with_no_truth_is_not_measured(boxes):
    rows = [("a.jpg", *box, 0.9) for box in boxes]
    evaluation = evaluate(dataset(sample("a.jpg", boxes)), frame(*rows, ("a.jpg", "dent", 50, 50, 60, 60, 0.9)))
    summary = evaluation.summary()
    assert [summary["per_class"]["dent"][key] for key in ("ap50", "recall", "fp")] == [None, None, 1]
    assert summary["map50"] == (pytest.approx(1) if boxes else None)
    assert "not measured" in describe(evaluation)


def test_unknown_images_are_named():
    with pytest.raises(NoduleError, match=r"2 of the images.*x\.jpg, y\.jpg"):
        evaluate(dataset(sample("a.jpg", grid(1))), frame(*[(n, "pit", 0, 0, 5, 5, 0.5) for n in ("x.jpg", "y.jpg")]))


@pytest.mark.parametrize("images", [60, 600])
def test_the_interval_agrees_with_scoring_each_resample_afresh(images):
    import hotcoco

    data = plates(images, splits=["test"])
    evaluation = evaluate(data, detector(data, 1))
    truth, predicted, ids = evaluation.matching.truth, evaluation.matching.predicted, np.arange(images)
    right, _ = evaluation.matching.judge(evaluation.matching.taken)
    rng, exact = np.random.default_rng(0), []
    for _ in range(300):
        times = np.bincount(rng.choice(ids, images), minlength=images)
        aps = []
        for label, rows in enumerate(evaluation.matching.class_rows):
            drawn, truths = (
                np.repeat(rows, times[predicted.image[rows]]),
                times[truth.image[truth.label == label]].sum(),
            )
            aps.append(hotcoco.metrics.average_precision(predicted.score[drawn], right[drawn], int(truths)))
        exact.append(np.mean(aps))
    low, high = evaluation.summary()["intervals"]["map50"]
    assert low < evaluation.coco.ap50() < high
    assert high - low == pytest.approx(np.ptp(np.quantile(exact, [0.025, 0.975])), rel=0.2)


def test_a_crowded_image_taken_in_pieces_scores_as_it_does_whole(monkeypatch):
    data = dataset(sample("a", [*grid(300), ("pit", 0, 0, 90, 90, True)]), sample("b", grid(9)), sample("c", grid(280)))
    predictions = pd.concat([detector(data, seed, jitter=0.15, strays=40) for seed in (0, 1)])
    predictions["score"] = predictions.score.round(1)  # ties, whose order counts
    whole = evaluate(data, predictions)
    summary, boxes = whole.summary(), whole.boxes
    for module in ("overlap", "metrics"):
        monkeypatch.setattr(f"nodule_data.evaluation.{module}.MAX_CELLS", 1000)
    pieces = evaluate(data, predictions)
    assert [pieces.summary()[key] for key in ("map", "per_size", "tp")] == [
        summary[k] for k in ("map", "per_size", "tp")
    ]
    pd.testing.assert_frame_equal(pieces.boxes, boxes)


@pytest.mark.only_on("linux", reason="no other system caps memory in this way")
def test_20_000_boxes_on_one_image_fit_in_2_gb():
    script = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30, 2 * 2**30))
from nodule_data import evaluate
from tests.evaluation.scenes import dataset, frame, sample
boxes = [("pit", 20 * x, 20 * y, 20 * x + 16, 20 * y + 16) for x in range(200) for y in range(100)]
data = dataset(sample("a", boxes, size=(4000, 2000)))
print(evaluate(data, frame(*[("a", *box, 0.9) for box in boxes[5:]])).summary()["fn"])
"""
    threads = {"OPENBLAS_NUM_THREADS": "1", "RAYON_NUM_THREADS": "2"}  # each thread reserves memory
    assert subprocess.check_output([sys.executable, "-c", script], env=os.environ | threads, text=True) == "5\n"


def test_a_large_set_s_fewer_ious_give_the_same_interval(monkeypatch):
    data = plates(200, splits=["test"])
    predictions = detector(data, 1)
    full = evaluate(data, predictions).summary()["intervals"]["map"]
    monkeypatch.setattr("nodule_data.evaluation.matching._LARGE", 0)
    assert np.ptp(evaluate(data, predictions).summary()["intervals"]["map"]) == pytest.approx(np.ptp(full), rel=0.15)


def test_real_labels_score_as_in_pycocotools(real_data):
    data = read_dataset(real_data / "neu-det").subset("val")
    predictions = detector(data, 0, jitter=0.02)
    assert_same_figures(evaluate(data, predictions).summary(), pycocotools_eval(data, predictions))

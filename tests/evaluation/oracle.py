"""pycocotools, with its cap on detections raised."""

import contextlib
import io

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def pycocotools_eval(data, predictions):
    image_ids = {s.name: i if s.coco_id is None else s.coco_id for i, s in enumerate(data.samples, 1)}

    def row(image, label, x0, y0, x1, y1):
        return {
            "image_id": image_ids[image],
            "category_id": data.classes.index(label),
            "bbox": [x0, y0, x1 - x0, y1 - y0],
        }

    rows = [row(s.name, box.label, *box.xyxy) | {"iscrowd": int(box.crowd)} for s in data.samples for box in s.boxes]
    labels = {
        "info": {},
        "images": [{"id": number} for number in image_ids.values()],
        "categories": [{"id": number} for number in range(len(data.classes))],
        "annotations": [r | {"id": i, "area": r["bbox"][2] * r["bbox"][3]} for i, r in enumerate(rows, 1)],
    }
    results = [row(*r[:6]) | {"score": r[6]} for r in predictions.itertuples(index=False)]
    return _scored(labels, results, "bbox")


def pycocotools_masks(labels, results):
    """`labels` is a COCO document, and `results` a list. Gives the precision by IoU, recall and class."""
    return _scored(labels, results, "segm").eval["precision"][..., 0, 0]


def _scored(labels, results, kind):
    truth = COCO()
    truth.dataset = labels
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        oracle = COCOeval(truth, truth.loadRes(results), kind)
        oracle.params.maxDets = [10**6]
        oracle.evaluate()
        oracle.accumulate()
    return oracle


def assert_same_figures(summary, oracle):
    precision, recall = oracle.eval["precision"][..., 0], oracle.eval["recall"][..., 0]
    pairs = [
        (summary["map"], precision[..., 0]),
        (summary["map50"], precision[0, ..., 0]),
        (summary["map75"], precision[5, ..., 0]),
        (summary["mar"], recall[..., 0]),
    ]
    for label, row in enumerate(summary["per_class"].values()):
        pairs += [(row["ap"], precision[:, :, label, 0]), (row["ap50"], precision[0, :, label, 0])]
    for size, row in enumerate(summary["per_size"].values(), 1):
        pairs += [
            (row["ap"], precision[..., size]),
            (row["ap50"], precision[0, ..., size]),
            (row["ar"], recall[..., size]),
        ]
    for ours, table in pairs:
        assert ours == (pytest.approx(table[table > -1].mean(), abs=1e-9) if (table > -1).any() else None)


def oracle_counts(oracle, thresholds, level=0):
    """tp, fp and fn at the thresholds, from pycocotools' own matches."""
    tp = fp = truths = 0
    for cell in oracle.evalImgs:
        if cell and cell["aRng"] == oracle.params.areaRng[0]:
            kept = (np.array(cell["dtScores"]) >= thresholds[cell["category_id"]]) & ~cell["dtIgnore"][level].astype(
                bool
            )
            tp += (kept & (cell["dtMatches"][level] > 0)).sum()
            fp += (kept & (cell["dtMatches"][level] == 0)).sum()
            truths += (cell["gtIgnore"] == 0).sum()
    return tp, fp, truths - tp

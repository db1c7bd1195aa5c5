"""The figures that models are compared by, and what people call them."""

from nodule_data.dataset.model import UNSPLIT

METRICS = {
    "passed_share": "bad plates passed",
    "rejected_share": "good plates rejected",
    "map50": "mAP@0.5",
    "map": "mAP@0.5:0.95",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "count_error": "count error",
    "grade_accuracy": "grades right",
}
LOWER_IS_BETTER = {"passed_share", "rejected_share", "count_error"}
_PLAIN = {
    "map50": "overall accuracy (mAP@0.5)",
    "map": "fit of the boxes (mAP@0.5:0.95)",
    "precision": "boxes that are right (precision)",
    "recall": "defects found (recall)",
    "f1": "misses and false alarms together (F1)",
}

TERMS = (
    "Recall is the share of the defects that the model finds. Precision is the share of its boxes that are right. "
    "IoU is how well a box fits a label: the area that they share, divided by the area that they cover together. "
    "AP sums up precision and recall over all thresholds, from 0 to 1, and mAP is its mean over the classes. "
    "mAP@0.5 counts a box as right from an IoU of 0.5, and mAP@0.5:0.95 asks for ever closer fits."
)


def plain_title(metric: str) -> str:
    """For a reader who has not met `TERMS` yet."""
    return (METRICS | _PLAIN).get(metric) or f"the class {metric.partition(':')[2]}"


def split_title(split: str) -> str:
    """A split as a sentence names it."""
    return "the whole dataset" if split == UNSPLIT else split


def metric_title(metric: str) -> str:
    return METRICS.get(metric) or f"AP@0.5 {metric.partition(':')[2]}"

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
OUTLINE_METRICS = {
    "mask_map50": "mask mAP@0.5",
    "mask_map": "mask mAP@0.5:0.95",
    "area_error": "area error",
    "covered_share_error": "covered share error",
}
LOWER_IS_BETTER = {"passed_share", "rejected_share", "count_error", "area_error", "covered_share_error"}
_PLAIN = {
    "map50": "overall accuracy (mAP@0.5)",
    "map": "fit of the boxes (mAP@0.5:0.95)",
    "precision": "boxes that are right (precision)",
    "recall": "defects found (recall)",
    "f1": "misses and false alarms together (F1)",
    "mask_map50": "accuracy of the outlines (mask mAP@0.5)",
    "mask_map": "fit of the outlines (mask mAP@0.5:0.95)",
}

TERMS = (
    "Recall is the share of the defects that the model finds. Precision is the share of its boxes that are right. "
    "IoU is how well a box fits a label: the area that they share, divided by the area that they cover together. "
    "AP sums up precision and recall over all thresholds, from 0 to 1, and mAP is its mean over the classes. "
    "mAP@0.5 counts a box as right from an IoU of 0.5, and mAP@0.5:0.95 also asks for closer fits."
)
OUTLINE_TERMS = (
    "Mask mAP is mAP with the IoU of the outlines in place of that of the boxes. The area error is how far the area "
    "of a found defect is from that of its label: half of them are closer, and half are further. The covered share is "
    "the part of the image that lies in any defect, and its error is the mean over the plates."
)


def plain_title(metric: str) -> str:
    """For a reader who has not met `TERMS` yet."""
    return (METRICS | OUTLINE_METRICS | _PLAIN).get(metric) or f"the class {metric.partition(':')[2]}"


def split_title(split: str) -> str:
    """A split as a sentence names it."""
    return "the whole dataset" if split == UNSPLIT else split


def metric_title(metric: str) -> str:
    return (METRICS | OUTLINE_METRICS).get(metric) or f"AP@0.5 {metric.partition(':')[2]}"


def metric_format(metric: str) -> str:
    """Defects cover little of a plate, so that share needs more digits."""
    return {"area_error": ".1%", "covered_share_error": ".3%"}.get(metric, ".3f")

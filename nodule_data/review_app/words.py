"""What the App calls each kind of box and each cause, and the colours. The grid and the judging screen share them."""

from msgspec import Struct

from nodule_data.review_app.schema import MODELS, SUGGESTIONS, TRUTH, Document


class Role(Struct, frozen=True):
    name: str  # in the legend
    colour: str


# Bright enough for dark steel, and dark enough for FiftyOne's white captions (3 to 1). Near misses have no caption.
# Red and orange, the usual colours of errors, vanish on copper.
ROLES = {
    "found": Role("Label", "#00a84a"),
    "missed": Role("Missed label", "#ff1fc3"),
    "right": Role("Right prediction", "#00a0b0"),
    "false_alarm": Role("False alarm", "#2f8bff"),
    "near_miss": Role("Under the threshold", "#ffe600"),
    "other_right": Role("Run 2: right", "#a45cff"),
    "other_false_alarm": Role("Run 2: false alarm", "#ff3b52"),
    "other_near_miss": Role("Run 2: low score", "#3df5ff"),
    "suggestion": Role("Suggestion", "#2f8bff"),
    "ignored": Role("Not scored", "#6b7075"),
}
JUDGED_COLOUR, APPLIED_COLOUR = "#d97400", "#7a8088"  # of a box in the grid that has a verdict
# For classes and other values.
PALETTE = ["#1457ff", "#d6009e", "#00873c", "#7d2bff", "#007f8c", "#b35400", "#c4122f", "#5c6b00", "#4a4fb5", "#8a3b66"]

# By an error's cause or a suggestion's kind: a caption that fits a patch, and a sentence.
_CAUSES = {
    "never_seen": ("Not seen", "The model has no box on this defect."),
    "below_threshold": ("Low score", "The model saw this defect, but its score is under the threshold."),
    "badly_placed": ("Box is off", "The model's box and the label overlap too little."),
    "wrong_class": ("Wrong class", "The model and the label name different classes."),
    "merged": ("Merged", "One box of the model covers this defect and its neighbour."),
    "background": ("No label here", "The model sees a defect where there is no label."),
    "duplicate": ("Second box", "The model has two boxes on one defect."),
    "missing": ("Label missing?", "The model sees a defect where there is no label."),
    "spurious": ("No defect?", "The model sees no defect under this label."),
}


def caption(cause: str, score: float | None = None) -> str:
    words = _CAUSES[cause][0]
    return f"{words} {score:.2f}" if cause == "below_threshold" and score is not None else words


def explanation(box: Document) -> str:
    """Why a box is an error or a suggestion. Empty if it is neither."""
    causes = filter(None, (box.get(name) for name in ("kind", *(model.cause for model in MODELS))))
    return next((_CAUSES[cause][1] for cause in causes), "")


def role(field: str, box: Document) -> str:
    """The key in `ROLES` of a box in that field."""
    if field == SUGGESTIONS:
        return "suggestion"
    if field == TRUTH:
        return "ignored" if box.get("iscrowd") else "missed" if box.get(MODELS[0].key) == "fn" else "found"
    model = next(model for model in MODELS if field in (model.field, model.near_misses, model.below))
    outcome = {"tp": "right", "fp": "false_alarm", None: "near_miss"}.get(box.get(model.key))
    if outcome is None:
        return "ignored"
    return outcome if model is MODELS[0] else f"other_{outcome}"

"""Where the errors gather, in plain words, each with a next step."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from nodule_data.evaluation.slices import CONTRAST_EDGES, SIZE_EDGES, Slicing

# A slice is named only if it holds enough misses, and its recall is lower than the rest's by more than chance.
_MIN_ERRORS, _MIN_SHARE, _MIN_Z = 5, 0.1, 2.5
_MIN_GAP, _MIN_RATIO = 0.1, 2  # of the miss rates: either will do
_MAX_SLICES = 3

_CAUSE_STEPS = {
    ("fn", "never_seen"): "misses got no fitting box at any score: label more defects like them, or train for longer",
    (
        "fn",
        "below_threshold",
    ): "misses were seen below the threshold: --recall finds more of them, with more false alarms",
    ("fn", "badly_placed"): "misses have a badly placed box: check that labels are drawn alike, or raise --imgsz",
    ("fn", "wrong_class"): "misses were found under another class: look at the confusion matrix, and run `suspects`",
    ("fn", "merged"): "misses share one box with a neighbour: raise --imgsz, or try --tile",
    ("fp", "background"): "false alarms lie on no label: run `suspects` for missing labels, and add good images",
    ("fp", "duplicate"): "false alarms repeat a box: lower the IoU at which the detector suppresses overlaps",
    ("fp", "badly_placed"): "false alarms overlap a defect too little: check that labels are drawn alike",
    ("fp", "wrong_class"): "false alarms have the wrong class: look at the confusion matrix, and run `suspects`",
}


def _candidates(by: str, slicing: Slicing, at_input: bool) -> Iterator[tuple[slice, str, str]]:
    """Ranges of a slicing that are worth naming: the range, its description, and the next step."""
    if by == "size":
        where = " at this input size" if at_input else ""
        for end, edge in enumerate(SIZE_EDGES[:3], 1):
            step = "try --tile" if edge <= 16 else "try a larger --imgsz"
            yield slice(end), f"are under {edge} px{where}", step
        yield slice(-1, None), f"are over {SIZE_EDGES[-1]} px{where}", "try a smaller --imgsz, or larger tiles"
    elif by == "contrast":
        for end, edge in enumerate(CONTRAST_EDGES[:3], 1):
            step = "improve the lighting, or label more faint defects"
            yield slice(end), f"differ from their surroundings by under {edge} grey levels", step
    elif by == "crowding":
        for start, count in ((2, 10), (3, 30), (4, 100)):
            yield slice(start, None), f"are on images with over {count} defects", "label more crowded plates"
    elif by == "neighbours":
        yield slice(1), "touch another defect", "check that touching defects are labelled alike, or raise --imgsz"
    elif by == "position":
        yield slice(1), "are at the image's edge", "leave a margin round the plate, and label cut-off defects alike"
    elif by == "class":
        for position, name in enumerate(slicing.names):
            yield (
                slice(position, position + 1),
                f"are of class {name}",
                "check its labels with `suspects`, and add more",
            )


def slice_advice(slicings: Mapping[str, Slicing], found: np.ndarray, missed: np.ndarray, at_input: bool) -> list[str]:
    worst = []
    for by, slicing in slicings.items():
        misses, truths = slicing.counts(missed), slicing.counts(found | missed)
        sentences = []
        for part, description, step in _candidates(by, slicing, at_input):
            fn, size = misses[part].sum(), truths[part].sum()
            rest = truths.sum() - size
            if fn < max(_MIN_ERRORS, _MIN_SHARE * misses.sum()) or rest < _MIN_ERRORS:
                continue
            inside, outside, overall = fn / size, (misses.sum() - fn) / rest, misses.sum() / truths.sum()
            noise = (overall * (1 - overall) * (1 / size + 1 / rest)) ** 0.5
            if inside - outside > _MIN_Z * noise and inside > min(outside + _MIN_GAP, outside * _MIN_RATIO):
                recalls = f"recall {1 - inside:.0%} there, {1 - outside:.0%} elsewhere"
                text = f"{fn / misses.sum():.0%} of misses {description} ({recalls}): {step}."
                sentences.append(((inside - outside) / noise, text))
        worst += sorted(sentences)[-1:]
    return [text for _, text in sorted(worst, reverse=True)[:_MAX_SLICES]]


def cause_advice(causes: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> list[str]:
    """The commonest cause of misses, and of false alarms."""
    sentences = []
    for side, table in causes.items():
        counts = {cause: row["count"] for cause, row in table.items()}
        top = max(counts, key=counts.__getitem__)
        if counts[top] >= _MIN_ERRORS:
            sentences.append(f"{counts[top] / sum(counts.values()):.0%} of {_CAUSE_STEPS[side, top]}.")
    return sentences

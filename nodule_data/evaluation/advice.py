"""Where the errors gather, in plain words, each with a next step."""

from collections.abc import Iterator, Mapping

import numpy as np

from nodule_data.evaluation.causes import BELOW, FN_CAUSES, FP, FP_CAUSES, Verdicts
from nodule_data.evaluation.plates import Plates
from nodule_data.evaluation.slices import CONTRAST_EDGES, SIZE_EDGES, Slicing
from nodule_data.evaluation.thresholds import OperatingPoint
from nodule_data.inference.card import ModelCard

# A slice is named only if it holds enough misses, and its recall is lower than the rest's by more than chance.
_MIN_ERRORS, _MIN_SHARE, _MIN_Z = 5, 0.1, 2.5
_MIN_GAP, _MIN_RATIO = 0.1, 2  # of the miss rates: either will do
_MAX_SLICES = 3

_FLOOD = 2  # times the false alarms at the best F1: above this, the threshold is their cause

_MISS_STEPS = {
    "never_seen": "have no box on them at any score: label more defects like them, or train for longer",
    "weak": "have only a weak box that does not fit: label more defects like them, or train for longer",
    "below_threshold": "were seen below the threshold: {recall} finds more of them, with more false alarms",
    "badly_placed": "have a badly placed box: check that labels are drawn the same way, or raise --imgsz",
    "wrong_class": "were found under another class: look at the confusion matrix, and run `suspects`",
    "merged": "share one box with a neighbour: {finer}",
}
_FALSE_ALARM_STEPS = {
    "background": "lie on no label: run `suspects` for missing labels, and add images without defects",
    "duplicate": "repeat a box: lower the IoU at which the detector suppresses overlaps",
    "badly_placed": "overlap a defect too little: check that labels are drawn the same way",
    "wrong_class": "have the wrong class: look at the confusion matrix, and run `suspects`",
}


def _finer(card: ModelCard | None) -> str:
    """How to give the model more pixels of each defect."""
    if not card or not card.scale:
        return "try --tile, or a larger --imgsz"
    return "try --set scale=1" if card.scale < 1 else "take the pictures closer or with more pixels"


def _candidates(by: str, slicing: Slicing, card: ModelCard | None) -> Iterator[tuple[slice, str, str]]:
    """Ranges of a slicing that are worth naming: the range, its description, and the next step."""
    if by == "size":
        where = " at this input size" if card else ""
        for end, edge in enumerate(SIZE_EDGES[:3], 1):
            yield slice(end), f"are under {edge} px{where}", _finer(card)
        coarser = "try larger tiles, or --no-tile" if card and card.scale else "try a smaller --imgsz"
        yield slice(-1, None), f"are over {SIZE_EDGES[-1]} px{where}", coarser
    elif by == "contrast":
        for end, edge in enumerate(CONTRAST_EDGES[:3], 1):
            step = "improve the lighting, or label more faint defects"
            yield slice(end), f"differ from their surroundings by under {edge} grey levels", step
    elif by == "crowding":
        for start, count in ((2, 10), (3, 30), (4, 100)):
            yield slice(start, None), f"are on images with over {count} defects", "label more crowded plates"
    elif by == "neighbours":
        yield slice(1), "touch another defect", "check that labels of touching defects agree, or raise --imgsz"
    elif by == "position":
        yield slice(1), "are at the image's edge", "leave space around the plate, and label all cut-off defects"
    elif by == "class":
        for position, name in enumerate(slicing.names):
            yield (
                slice(position, position + 1),
                f"are of class {name}",
                "check its labels with `suspects`, and add more",
            )


def slice_advice(
    slicings: Mapping[str, Slicing], found: np.ndarray, missed: np.ndarray, card: ModelCard | None
) -> list[str]:
    worst = []
    for by, slicing in slicings.items():
        misses, truths = slicing.counts(missed), slicing.counts(found | missed)
        sentences = []
        for part, description, step in _candidates(by, slicing, card):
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


def miss_advice(labels: Verdicts, guesses: Verdicts, point: OperatingPoint, card: ModelCard | None) -> list[str]:
    """The commonest cause of misses. A weak box says little about how the labels are drawn, so those count apart."""
    weak = np.append(guesses.outcome == BELOW, False)[labels.partner] & ~labels.because("below_threshold")
    counts = {cause: int((labels.because(cause) & ~weak).sum()) for cause in FN_CAUSES} | {"weak": int(weak.sum())}
    recall = "--recall" if point.recall is None else "a higher --recall"
    steps = {cause: step.format(recall=recall, finer=_finer(card)) for cause, step in _MISS_STEPS.items()}
    return _commonest("misses", counts, steps)


def false_alarm_advice(guesses: Verdicts, point: OperatingPoint, balanced: Plates) -> list[str]:
    """The commonest cause of false alarms, unless low thresholds are. `balanced` has the counts at the best F1."""
    count, usual = int((guesses.outcome == FP).sum()), int(balanced.fp.sum())
    if balanced.tp.any() and count >= _FLOOD * usual + _MIN_ERRORS:
        remedy = "raise the threshold" if point.recall is None else "ask for a lower --recall"
        return [
            f"Most of the {count:,} false alarms come from low thresholds: at the best F1 there are {usual:,}, with "
            f"recall {balanced.figure('recall'):.0%}. Improve the model, or {remedy}."
        ]
    counts = {cause: int(guesses.because(cause).sum()) for cause in FP_CAUSES}
    return _commonest("false alarms", counts, _FALSE_ALARM_STEPS)


def _commonest(errors: str, counts: Mapping[str, int], steps: Mapping[str, str]) -> list[str]:
    top = max(counts, key=counts.__getitem__)
    return [f"{counts[top] / sum(counts.values()):.0%} of {errors} {steps[top]}."] if counts[top] >= _MIN_ERRORS else []

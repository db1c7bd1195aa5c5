"""Copies of a batch's defects on other places in it. A handful of defects is then seen on many kinds of surface."""

import math

import numpy as np

_MARGIN = 0.25  # of a box's shorter side: the band round it in which a copy fades out
_ON_EMPTY = 0.8  # the share of copies that go to a window with no defect, since the others show the same few places
_OTHER_SURFACE = 40  # a mean colour that differs by more than this, of 255, is not the plate: a rail, or padding
_CONTRAST = (0.7, 1.2)


def paste_defects(pixels: np.ndarray, targets: np.ndarray, tries: int, random: np.random.Generator) -> np.ndarray:
    """Changes `pixels` in place, and gives `targets` with the copies. Those are rows as in a `Batch`."""
    originals, size = targets, np.array(pixels.shape[2:0:-1])
    empty = np.setdiff1d(np.arange(len(pixels)), originals[:, 0]).astype(int)
    for row in random.choice(originals, tries) if len(originals) else ():
        source, box = int(row[0]), row[2:].reshape(2, 2)
        margin = math.ceil(_MARGIN * (box[1] - box[0]).min()) + 1
        start, end = np.floor(box[0]).astype(int) - margin, np.ceil(box[1]).astype(int) + margin
        whole_and_small = (start >= 0).all() and (end <= size).all() and (end - start <= size / 2).all()
        if not whole_and_small or _boxes_in(targets, source, start, end) > 1:
            continue
        window = int(random.choice(empty if len(empty) and random.random() < _ON_EMPTY else len(pixels)))
        shift = random.integers(size - (end - start)) - start
        if _boxes_in(targets, window, start + shift, end + shift):
            continue
        if _blend(_cut(pixels[source], start, end), _cut(pixels[window], start + shift, end + shift), margin, random):
            targets = np.vstack([targets, [window, row[1], *(box + shift).ravel()]], dtype=np.float32)
    return targets


def _boxes_in(targets: np.ndarray, window: int, start: np.ndarray, end: np.ndarray) -> int:
    boxes = targets[targets[:, 0] == window, 2:]
    return int(((boxes[:, :2] < end) & (boxes[:, 2:] > start)).all(axis=1).sum())


def _cut(window: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    return window[start[1] : end[1], start[0] : end[0]]


def _blend(defect: np.ndarray, place: np.ndarray, margin: int, random: np.random.Generator) -> bool:
    """Add to `place` how `defect` differs from its own surroundings. False if the two surfaces are too unlike."""
    down, across = (np.minimum(np.arange(side), np.arange(side)[::-1]) / margin for side in place.shape[:2])
    inside = np.outer(down.clip(max=1), across.clip(max=1))[..., None]
    band = (1 - inside) / (1 - inside).sum()
    old_surface, new_surface = ((patch * band).sum(axis=(0, 1)) for patch in (defect, place))
    if abs(old_surface - new_surface).max() > _OTHER_SURFACE:
        return False
    added = (defect - old_surface) * random.uniform(*_CONTRAST)
    covered = (place - new_surface) * random.random()  # some defects hide the texture below them, and some do not
    place[:] = (place + inside * (added - covered)).clip(0, 255)
    return True

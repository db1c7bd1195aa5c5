"""Know an image that is gone by its signature, in a copy that was trimmed, stamped, brightened or compressed."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

import cv2
import numpy as np

from nodule_data.curation.duplicates.neighbours import Forest, as_bytes
from nodule_data.curation.duplicates.signatures import picture_of

# The parts of a picture that a trimmed copy is first looked for in: side, left and top, as shares of the whole.
_WINDOWS = ((1, 0, 0), (0.92, 0.04, 0.04), (0.84, 0.08, 0.08), *((0.94, x, y) for x in (0, 0.06) for y in (0, 0.06)))
_RIM = 0.3  # the weight of the outermost pixels, which trimming changes most
_TREES = 10
_CANDIDATES = 3  # for each window
_ALIGNED = 6  # candidates, for each image that is gone
_ALIGN_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-3)
_MAX_MISFIT = 0.35
# A copy's misfit is at most this share of the next family's. Less is asked of one that has the name or the boxes too.
_STANDS_OUT, _STANDS_OUT_HINTED = 0.4, 0.8
_LEAST_MISFIT = 0.01  # resampling alone gives this much


def retouched_copies(
    absent: Sequence[bytes],
    present: Sequence[bytes],
    families: Sequence[int],
    hints: Collection[tuple[int, int]],
    found: Mapping[int, int],
) -> Iterator[tuple[int, int]]:
    """Pairs of a position in `absent` and one in `present`, whose images are in the given `families`.

    `hints` are pairs that something other than the pixels speaks for. They are no match unless the pixels agree.
    The pairs that were `found` already are not looked for again.
    """
    wanted = [position for position in range(len(absent)) if position not in found]
    if not wanted or not present:
        return
    hinted = defaultdict(set)
    for position, other in hints:
        hinted[position].add(other)
    matches, least = [], defaultdict[int, float](lambda: 1, dict.fromkeys(found.values(), _LEAST_MISFIT))
    for position, window_of in zip(wanted, _candidates([absent[p] for p in wanted], present), strict=True):
        signature, window_of = absent[position], dict.fromkeys(hinted[position], 0) | window_of
        misfits = sorted((_misfit(signature, present[other], window), other) for other, window in window_of.items())
        for misfit, other in misfits:
            least[other] = min(least[other], misfit)
        for misfit, best in misfits[:1]:
            usual = next((value for value, other in misfits if families[other] != families[best]), _MAX_MISFIT)
            share = _STANDS_OUT_HINTED if best in hinted[position] else _STANDS_OUT
            if misfit <= _MAX_MISFIT and misfit + _LEAST_MISFIT <= share * usual:
                matches.append((position, best, misfit))
    for position, best, misfit in matches:
        if _STANDS_OUT_HINTED * misfit <= least[best] + _LEAST_MISFIT:  # or it is more like another absent image
            yield position, best


def _candidates(absent: Sequence[bytes], present: Sequence[bytes]) -> Iterator[dict[int, int]]:
    """For each absent image: the present ones most like it, each with the window that fits it best."""
    count, windows = len(present), range(len(_WINDOWS))
    vectors = np.empty((count + len(absent) * len(windows), len(absent[0])), np.int8)
    for row, signature in enumerate(present):
        vectors[row] = as_bytes(_texture(picture_of(signature)).ravel())
    for position, picture in enumerate(map(picture_of, absent)):
        views = [_texture(_warped(picture, _warp(window, len(picture)))).ravel() for window in windows]
        vectors[count + position * len(windows) :][: len(windows)] = as_bytes(np.stack(views))
    asking = np.arange(len(vectors)) >= count
    nearest = Forest(vectors, _TREES).nearest(asking, asking, _CANDIDATES)
    for first in range(count, len(vectors), len(windows)):
        pairs = [(other, window) for window in windows for other in nearest[first + window].tolist() if other >= 0]
        pairs.sort(key=lambda pair: -(vectors[pair[0]].astype(np.int32) @ vectors[first + pair[1]]))
        found: dict[int, int] = {}
        for other, window in pairs:
            if len(found) < _ALIGNED:
                found.setdefault(other, window)
        yield found


def _texture(picture: np.ndarray) -> np.ndarray:
    """The picture less its lighting. Faint parts are as strong as clear ones, so a stamp spoils only its own place."""
    detail = cv2.GaussianBlur(picture, (0, 0), 0.65) - cv2.GaussianBlur(picture, (0, 0), 1.35)
    texture = detail / np.sqrt(cv2.blur(detail * detail, (3, 3)) + 0.5)
    texture[[0, -1]] *= _RIM
    texture[:, [0, -1]] *= _RIM
    return texture


def _warp(window: int, side: int) -> np.ndarray:
    scale, left, top = _WINDOWS[window]
    centring = (scale - 1) / 2
    return np.array([[scale, 0, left * side + centring], [0, scale, top * side + centring]], np.float32)


def _warped(picture: np.ndarray, warp: np.ndarray) -> np.ndarray:
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, warp, picture.shape, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _misfit(original: bytes, copy: bytes, window: int) -> float:
    """One less the correlation of their textures, once the original is laid over the copy."""
    picture, wanted = picture_of(original), _texture(picture_of(copy))
    warps = [_warp(window, len(picture))]
    with suppress(cv2.error):  # it does not converge on pictures that have nothing in common
        start = warps[0].copy()
        warps.append(
            cv2.findTransformECC(wanted, _texture(picture), start, cv2.MOTION_AFFINE, _ALIGN_UNTIL, None, 3)[1]
        )
    views = (_texture(_warped(picture, warp)) for warp in warps)
    return min(
        float(1 - np.vdot(view, wanted) / (np.linalg.norm(view) * np.linalg.norm(wanted) + 1e-9)) for view in views
    )

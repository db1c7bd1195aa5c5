"""Find copies that show the whole of their original, however it was turned, mirrored or resized."""

from collections.abc import Iterator

import numpy as np

from nodule_data.curation.duplicates import rings
from nodule_data.curation.duplicates.families import Families
from nodule_data.curation.duplicates.neighbours import Forest
from nodule_data.curation.duplicates.pose import Pose, Proposal, square_on
from nodule_data.curation.duplicates.survey import load_grey
from nodule_data.system.parallel import map_threads

_TREES = 10
_NEIGHBOURS, _CLOSE_LOOKS = 12, 2  # for each image: candidates to align, and the most to confirm
# A candidate aligns almost perfectly, or fairly well and either best or with this share of the usual misfit.
_SURE, _SURE_TURNED, _FAIR, _STANDS_OUT = 0.95, 0.85, 0.6, 0.55
_MIN_TEXTURE, _MIN_TURNED_TEXTURE = 0.5, 0.42  # padding a turned image leaves less of it in its thumbnail
_BATCH = 512


def search_rings(families: Families, thumbnails: np.ndarray, padded: np.ndarray) -> None:
    """`padded` marks the images with black corners. The thumbnails are used up."""
    sizes = np.array([(sample.width, sample.height) for sample in families.samples], float)
    _search(families, thumbnails, np.ones_like(sizes), np.ones_like(padded))
    if padded.any():
        # A free turn keeps true circles, which squeezing an image to a square does not.
        if (sizes[:, 0] != sizes[:, 1]).any():
            _search(families, thumbnails, rings.inscribed_discs(sizes), padded)
        _search(families, thumbnails, rings.content_discs(thumbnails, sizes), padded)

    def keep_shadows(index: int) -> None:
        thumbnails[index] = rings.shadows(load_grey(families.samples[index], families.intensity, 4 * rings.SIDE))

    burnt, bright = rings.exposure(thumbnails)
    if burnt.any():
        map_threads(keep_shadows, np.flatnonzero(bright).tolist(), "Reading bright images")
        _search(families, thumbnails, np.ones_like(sizes), burnt)


def _search(families: Families, thumbnails: np.ndarray, discs: np.ndarray, asking: np.ndarray) -> None:
    """Link each asking image to a copy. Those that found one ask again, since a family may have more."""
    coefficients = rings.ring_coefficients(thumbnails, discs)
    forest = Forest(rings.invariants(coefficients), _TREES)
    while asking.any():
        neighbours = forest.nearest(asking, families.numbers(), _NEIGHBOURS)[asking]
        likely = _likely(thumbnails, discs, coefficients, np.flatnonzero(asking), neighbours)
        asking = families.consider(proposal for proposal in likely if not _seen_whole(families, *proposal))


def _seen_whole(families: Families, first: int, second: int, pose: Pose) -> bool:
    """Whether the search on whole images has covered this pose already."""
    a, b = (sorted((families.samples[index].width, families.samples[index].height)) for index in (first, second))
    return pose.first_disc != (1, 1) and a == b and pose.quarters in (0, 2, 4)


def _likely(
    thumbnails: np.ndarray, discs: np.ndarray, coefficients: np.ndarray, askers: np.ndarray, neighbours: np.ndarray
) -> Iterator[Proposal]:
    """The few neighbours of each image whose rings align with its own, and whose texture then agrees."""
    for start in range(0, len(askers), _BATCH):
        own, others = askers[start : start + _BATCH], neighbours[start : start + _BATCH]
        aligned = rings.align(coefficients[own], coefficients[others])
        scores, turns, mirrored = (values.reshape(others.shape) for values in aligned)
        scores[others < 0] = -1
        usual = np.median(scores, 1, keepdims=True)
        stands_out = (1 - scores <= _STANDS_OUT * (1 - usual)) | (scores == scores.max(1, keepdims=True))
        good = (scores >= np.where(square_on(turns), _SURE, _SURE_TURNED)) | ((scores >= _FAIR) & stands_out)
        if not good.any():
            continue
        pairs = own[good.nonzero()[0]], others[good]
        agreement = np.zeros(others.shape)
        agreement[good] = rings.texture_agreement(thumbnails, discs, pairs, turns[good], mirrored[good])
        best = (-agreement).argsort(1)[:, :_CLOSE_LOOKS]
        for row, rank in np.argwhere(np.take_along_axis(agreement, best, 1) >= _MIN_TURNED_TEXTURE).tolist():
            at = row, best[row, rank]
            pose = Pose(tuple(discs[own[row]]), tuple(discs[others[at]]), float(turns[at]), bool(mirrored[at]))
            # A free turn blurs the texture, so only there is the second best worth a look.
            if pose.quarters is None or (rank == 0 and agreement[at] >= _MIN_TEXTURE):
                yield int(own[row]), int(others[at]), pose

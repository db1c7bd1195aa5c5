"""A card's picture check, from the run's own pictures. It learns on train, and train and val set its limits."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from nodule_data.dataset.model import Dataset, Sample
from nodule_data.inference.card import ModelCard
from nodule_data.inference.picture.check import blank_kind, cell_scores, elongation
from nodule_data.inference.picture.measures import describe, share_of_middle
from nodule_data.inference.picture_reference import CAUSES, PictureReference, Scorer
from nodule_data.system.ahead import ahead
from nodule_data.system.parallel import cores
from nodule_data.system.progress import track
from nodule_data.train.picture.examples import Examples, Picture, joined
from nodule_data.train.picture.scorers import train_scorer

log = logging.getLogger(__name__)

_PIXELS = 8e7  # in the pictures that are spoiled, which holds the work to a few seconds
_PIXELS_AT_ONCE = 3e7  # each takes about 30 bytes while it is spoiled
_LEAST_ROUNDS, _MOST_ROUNDS, _ROUNDS_A_PICTURE = 16, 1000, 8
_PICTURE_WIDTH, _CELL_WIDTH = 96, 40  # hidden units
_STEPS_A_ROUND, _MOST_STEPS = 8, 1000
# Seconds on one core: for a round, for each pixel that it decodes and spoils, and for a step of both scorers.
_ROUND_S, _DECODED_S, _SPOILED_S, _STEP_S = 8e-3, 4e-9, 7e-8, 2.4e-3

_USUAL = 0.95  # this share of a user's pictures is taken to be sound
_ACCIDENT = 5  # a picture that scores this much more than those do was spoiled by accident
_ROOM, _CELL_ROOM = 75, 1.5  # see `_limits`
_COVER_ACCIDENT, _COVER_ROOM, _COVER_PICTURES = 0.25, 0.12, 10  # see `_most_covered`
_FEW = 100  # pictures


class _Round(NamedTuple):
    """One training picture, spoiled once in every way."""

    cells: np.ndarray  # the measures of the picture as it is
    of_pictures: Examples
    of_cells: Examples


def with_picture_check(card: ModelCard, dataset: Dataset) -> ModelCard:
    train, val = (tuple(s for s in dataset.samples if s.split == split) for split in ("train", "val"))

    def learn_from(job: tuple[int, Sample]) -> _Round:
        seed, sample = job
        picture = Picture(card, sample)
        return _Round(picture.measure(), *picture.examples(np.random.default_rng(seed)))

    def measure(sample: Sample) -> np.ndarray:
        return Picture(card, sample).measure()

    chosen = _to_spoil(card, train)
    workers = int(np.clip(_PIXELS_AT_ONCE // max(_area(card, sample) for sample in chosen), 1, cores()))
    rounds = list(track(ahead(learn_from, enumerate(chosen), workers), "Fitting the picture check", len(chosen)))
    of_pictures = joined([one.of_pictures for one in rounds])
    steps = _steps(len(rounds))
    picture = train_scorer(of_pictures, len(CAUSES), _PICTURE_WIDTH, steps)
    cell = train_scorer(joined([one.of_cells for one in rounds]), 1, _CELL_WIDTH, steps)

    sound = [one.cells for one in rounds[: len(train)]]
    sound += ahead(measure, _shuffled(val)[: 2 * len(rounds)], workers)
    variety = float(np.sqrt(of_pictures.inputs[of_pictures.labels == 0].var(0).mean()))
    scores, covered = map(np.array, zip(*(_score(picture, cell, cells) for cells in sound), strict=True))
    *picture_limits, cell_limit = _limits(scores, variety)
    if len(sound) < _FEW:
        log.info("The picture check knows only %d pictures, so it may miss mild faults.", len(sound))

    shapes = [elongation((sample.width, sample.height)) for sample in (*train, *val)]
    blanks = Counter(map(blank_kind, sound))
    reference = PictureReference(
        pictures=len(sound),
        elongation=(min(shapes), max(shapes)),
        usual_blanks=tuple(kind for kind, count in blanks.items() if kind and count > (1 - _USUAL) * len(sound)),
        picture=replace(picture, limits=tuple(picture_limits)),
        cell=replace(cell, limits=(cell_limit,)),
        most_covered=_most_covered(covered),
    )
    return replace(card, picture_check=reference)


def fit_seconds(card: ModelCard, train: Sequence[Sample]) -> float:
    """About how long `with_picture_check` takes on one core."""
    chosen = _to_spoil(card, train)
    rounds = sum(_ROUND_S + _DECODED_S * one.width * one.height + _SPOILED_S * _area(card, one) for one in chosen)
    return rounds + _STEP_S * _steps(len(chosen))


def _steps(rounds: int) -> int:
    return min(_STEPS_A_ROUND * rounds, _MOST_STEPS)


def _area(card: ModelCard, sample: Sample) -> int:
    width, height = card.scaled_size(sample.width, sample.height)
    return width * height


def _to_spoil(card: ModelCard, train: Sequence[Sample]) -> list[Sample]:
    """A sample for each round. None comes twice before all have come once."""
    affordable = _PIXELS / np.mean([_area(card, sample) for sample in train])
    return (_shuffled(train) * _ROUNDS_A_PICTURE)[: int(np.clip(affordable, _LEAST_ROUNDS, _MOST_ROUNDS))]


def _shuffled(samples: Sequence[Sample]) -> list[Sample]:
    return [samples[index] for index in np.random.default_rng(0).permutation(len(samples))[:_MOST_ROUNDS]]


def _score(picture: Scorer, cell: Scorer, cells: np.ndarray) -> tuple[np.ndarray, float]:
    """A score for each cause and for the strangest cell, and the share of the middle that is strange."""
    whole, by_cell = describe(cells)
    of_cells = cell_scores(cell, by_cell)
    return np.append(picture.scores(whole), of_cells.max()), share_of_middle(of_cells > 0)


def _highest(values: np.ndarray, accident: float) -> np.ndarray:
    """By column, and at least 0. What lies more than `accident` above the usual values is left out."""
    usual = np.quantile(values, _USUAL, axis=0, method="nearest").clip(0)
    return values.max(0, where=values < usual + accident, initial=0)


def _limits(scores: np.ndarray, variety: float) -> list[float]:
    """For each column of the sound pictures' scores: the highest, or even odds if that is more, and some room.

    The room is for pictures yet to come. Like a standard error, it is wider when those seen are few or vary much.
    Cells get more, since a picture has many, and each is a chance of a false alarm.
    """
    room = np.append(np.ones(len(CAUSES)), _CELL_ROOM) * max(_ROOM * variety / np.sqrt(len(scores)), 1)
    return (_highest(scores, _ACCIDENT) + room).tolist()


def _most_covered(covered: np.ndarray) -> float:
    """The highest share, and some room. After only a few pictures any new part looks strange, so there is no limit."""
    return min(float(_highest(covered, _COVER_ACCIDENT)) + _COVER_ROOM + _COVER_PICTURES / len(covered), 1)

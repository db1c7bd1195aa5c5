"""How often `compare` tells equal models apart, and how often the 95% intervals hold the true figure.

Plates and detectors are simulated. The true figures are those of a very large test set of the same kind.
"""

import argparse
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.harness import print_table
from nodule_data.converters.predictions.frame import predictions_frame
from nodule_data.dataset.grades import Grades
from nodule_data.dataset.model import Box, Dataset, Origin, Sample
from nodule_data.evaluation.compare import compare_evaluations
from nodule_data.evaluation.evaluate import evaluate
from nodule_data.evaluation.evaluation import Evaluation

_SIDE, _STEP, _COLUMNS = 20, 30, 30
_CONF = 0.4


@dataclass(frozen=True)
class Plant:
    defects: float  # a plate, on average
    classes: tuple[str, ...]
    skill: float  # the log odds of finding a defect on an average plate
    views: int = 1  # images of one photograph, which share their errors
    grades: tuple[int, int] = (0, 0)


PLANTS = {
    "sparse": Plant(1.5, ("pit", "scratch", "stain"), 1.5),
    "nearly perfect": Plant(2, ("pit",), 4),
    "dense": Plant(25, ("nodule",), 2.5, grades=(15, 30)),
    "mirrored": Plant(3, ("pit", "scratch"), 1.5, views=4),
}


def simulate(plant: Plant, images: int, rng: np.random.Generator, skills: tuple[float, ...], val: int = 0):
    """A dataset, and a frame of predictions for each change of skill. Plates differ in how hard they are."""
    samples, found = [], [[] for _ in skills]
    shares = 0.5 ** np.arange(len(plant.classes))
    for photograph, first in enumerate(range(0, images + val * plant.views, plant.views)):
        count = rng.poisson(rng.gamma(2, plant.defects / 2))
        corner = _STEP * np.column_stack(np.divmod(np.arange(count), _COLUMNS))
        xyxy = np.hstack([corner, corner + _SIDE]).astype(float)
        labels = rng.choice(len(shares), count, p=shares / shares.sum())
        boxes = tuple(Box(plant.classes[c], tuple(box)) for c, box in zip(labels, xyxy.tolist(), strict=True))
        ease = plant.skill + rng.normal(0, 0.8)
        guesses = [_detect(xyxy, labels, ease + skill, plant, rng) for skill in skills]
        origin, split = Origin("/plates", str(photograph), "voc"), "val" if photograph < val else "test"
        for number in range(first, min(first + plant.views, images + val * plant.views)):
            samples.append(Sample(f"{number}.png", "", 1000, 1000, origin, boxes, split))
            for per_image, guess in zip(found, guesses, strict=True):
                per_image.append(guess)
    names = [sample.name for sample in samples]
    return Dataset(tuple(samples), plant.classes), [predictions_frame(names, plant.classes, f) for f in found]


def _detect(xyxy, labels, ease, plant, rng):
    ease += rng.normal(0, 0.5)  # each model has its own hard plates too
    seen = rng.random(len(xyxy)) < 1 / (1 + np.exp(-ease))
    strays = rng.poisson((1 + plant.defects / 5) * np.exp(-ease / 2))
    corner = rng.uniform(940, 980, (strays, 2))
    return (
        np.vstack([xyxy[seen] + rng.normal(0, 1, (seen.sum(), 4)), np.hstack([corner, corner + _SIDE])]),
        np.append(rng.beta(8, 2, seen.sum()), rng.beta(2, 4, strays)),
        np.append(labels[seen], rng.integers(len(plant.classes), size=strays)),
    )


def scored(plant: Plant, data: Dataset, frames: list[pd.DataFrame], conf: float | None = _CONF) -> list[Evaluation]:
    return [evaluate(data, frame, "test", conf, grades=Grades(*plant.grades)) for frame in frames]


def true_figures(plant: Plant, photographs: int) -> dict[str, float | None]:
    (large,) = scored(plant, *simulate(plant, photographs * plant.views, np.random.default_rng(1), (0,)))
    return {name: figure.value for name, figure in large.figures.items()}


def trial(plant: Plant, truth: dict, images: int, rounds: int, tuned: bool = False) -> tuple[Counter, Counter, int]:
    """Two equal models, `rounds` times: the intervals given and those that held, by figure, and the false verdicts."""
    rng, given, held, verdicts = np.random.default_rng(images), Counter(), Counter(), 0
    for _ in range(rounds):
        data, frames = simulate(plant, images, rng, (0, 0), val=max(images // 2, 2) if tuned else 0)
        comparison = compare_evaluations(scored(plant, data, frames, None if tuned else _CONF))
        verdicts += comparison.table.verdict.isin(["better", "worse"]).any()
        for evaluation in () if tuned else comparison.evaluations:
            for name, figure in evaluation.figures.items():
                if interval := figure.interval():
                    given[name] += 1
                    held[name] += interval[0] <= truth[name] <= interval[1]
    return given, held, verdicts


def power(plant: Plant, images: int, rounds: int) -> list[float]:
    """How often a clearly worse model is called worse and passes the gate, and how often an equal one passes."""
    rng, outcomes = np.random.default_rng(images), []
    for _ in range(rounds):
        comparison = compare_evaluations(scored(plant, *simulate(plant, images, rng, (0, -1))))
        (gate,), worse = comparison.gates.values(), (comparison.table.verdict == "worse").any()
        (equal,) = compare_evaluations(scored(plant, *simulate(plant, images, rng, (0, 0)))).gates.values()
        outcomes.append((worse, gate.passed, equal.passed))
    return list(np.mean(outcomes, 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="not used: the plates are simulated")
    parser.add_argument("--images", type=int, nargs="+", default=[2, 5, 10, 20, 50, 200])
    parser.add_argument("--rounds", type=int, default=100, help="for each kind of plant and size")
    arguments = parser.parse_args()
    rounds, few = arguments.rounds, max(arguments.rounds // 4, 1)
    truths, rows = {name: true_figures(plant, 8000) for name, plant in PLANTS.items()}, []
    for images in arguments.images:
        trials = {name: trial(plant, truths[name], images, rounds) for name, plant in PLANTS.items()}
        tuned = np.mean([trial(plant, {}, images, few, tuned=True)[2] for plant in PLANTS.values()])
        coverage = {
            f"{figure}, {name}": held[figure] / count
            for name, (given, held, _) in trials.items()
            for figure, count in given.items()
            if count >= rounds / 2
        }
        overall = sum(held.total() for _, held, _ in trials.values()) / sum(g.total() for g, _, _ in trials.values())
        worst = min(coverage, key=coverage.get)
        shares = [max(verdicts for *_, verdicts in trials.values()) / rounds, tuned / few, overall]
        powers = np.mean([power(plant, images, few // 2) for plant in PLANTS.values()], 0)
        rows.append([images, *(f"{s:.1%}" for s in shares), f"{coverage[worst]:.1%} ({worst})"])
        rows[-1] += [f"{share:.0%}" for share in powers]
    header = ["Images", "False verdict", "With thresholds from val", "Intervals that hold", "For the worst figure"]
    print_table([*header, "Worse is called worse", "Worse passes the gate", "Equal passes"], rows)


if __name__ == "__main__":
    main()

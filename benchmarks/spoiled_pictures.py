"""How many bad plates pass as Good when their picture is spoiled, and how many sound pictures are refused.

python -m benchmarks.spoiled_pictures RUN [RUN ...] [--split test] [--plates 50]

Each RUN needs its export beside it, as RUN.zip. The plates that are spoiled are those that are truly not Good, and were
graded right when sound.
"""

import argparse
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.harness import print_table
from benchmarks.spoilers import SPOILERS, another_day
from nodule_data import load_exported, load_image
from nodule_data.dataset.grades import default_grades
from nodule_data.line.plate import Thresholds
from nodule_data.line.verdict import judge
from nodule_data.runs.run import Run
from nodule_data.system.findings import NoduleError


@dataclass
class Tally:
    """Each counter is by fault."""

    tried: Counter[str] = field(default_factory=Counter)
    passed_unchecked: Counter[str] = field(default_factory=Counter)  # by the count of boxes alone
    passed: Counter[str] = field(default_factory=Counter)
    sound: int = 0
    stopped: Counter[str] = field(default_factory=Counter)  # sound pictures, as they are and on another day


def measure(folder: Path, split: str, most_plates: int) -> Tally:
    dataset, predictor = Run.open(folder).dataset, load_exported(folder.with_name(f"{folder.name}.zip"), "cpu")
    card = predictor.card
    card.grades = default_grades(dataset)  # so that a run of the last release is graded as a new one is
    samples, random, tally, plates = dataset.subset(split).samples, np.random.default_rng(0), Tally(), 0
    for index in random.permutation(len(samples)):
        pixels = load_image(samples[index], card.intensity)
        sound = predictor.predict(pixels)
        tally.sound += 1
        for day, seen in (("as it is", sound), ("another day", predictor.predict(another_day(pixels, random)))):
            tally.stopped[day] += bool(seen.unfit or len(seen.unfamiliar))
        truth = card.grades.grade(Counter(box.label for box in samples[index].boxes))
        if plates == most_plates or truth == "Good" or judge(sound, Thresholds()).grade != truth:
            continue
        plates += 1
        for name, spoil, strengths in SPOILERS:
            for strength in strengths:
                tally.tried[name] += 1
                try:
                    seen = predictor.predict(spoil(pixels, strength, random))
                except NoduleError:
                    continue
                counts = Counter(card.classes[label] for label in seen.instances.labels)
                tally.passed_unchecked[name] += card.grades.grade(counts) == "Good"
                tally.passed[name] += judge(seen, Thresholds()).grade == "Good"
    return tally


def _passes(tally: Tally, *faults: str) -> str:
    tried, before, after = (sum(c[f] for f in faults) for c in (tally.tried, tally.passed_unchecked, tally.passed))
    return f"{after} of {tried:,} ({before:,})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--plates", type=int, default=50, help="the most that are spoiled, of each run")
    args = parser.parse_args()
    tallies = [measure(run, args.split, args.plates) for run in args.runs]
    faults = [spoiler.name for spoiler in SPOILERS]
    rows = [[fault, *(_passes(tally, fault) for tally in tallies)] for fault in faults]
    rows.append(["All faults", *(_passes(tally, *faults) for tally in tallies)])
    rows.append(["Share passed", *(f"{t.passed.total() / max(t.tried.total(), 1):.2%}" for t in tallies)])
    for day in ("as it is", "another day"):
        rows.append([f"Sound, {day}: stopped", *(f"{t.stopped[day]} of {t.sound}" for t in tallies)])
    print_table(("Passed as Good (with no check)", *(run.name for run in args.runs)), rows)


if __name__ == "__main__":
    main()

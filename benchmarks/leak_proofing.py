"""Plant edited copies in each real set, split it, and see which stay with their original."""

import argparse
import io
import random
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from msgspec.structs import replace
from PIL import Image

from benchmarks.copies import EDITS, save_copy
from benchmarks.harness import DATA, print_table
from nodule_data import Dataset, read_dataset, split
from nodule_data.dataset.headers import image_bytes
from nodule_data.dataset.model import Origin, Sample

SETS = {"neu-det": 150, "alu-sheet": 45, "rebar": 45, "steel-bars": 12, "droplets": 9}


def plant(dataset: Dataset, count: int, folder: Path, seed: int) -> tuple[Dataset, list[tuple[int, int, str]]]:
    """Add copies under unrelated names. They carry the original's classes; nothing else tells where they came from."""
    rng, samples, planted = random.Random(seed), list(dataset.samples), []
    for number, index in enumerate(rng.sample(range(len(samples)), count)):
        original, path = samples[index], folder / f"{rng.getrandbits(48):x}.jpg"
        strip = original.width > 4 * original.height  # turned freely, little of a strip stays in its canvas
        kinds = [kind for kind in EDITS if not strip or not kind.startswith(("rotated", "several"))]
        kind = kinds[number % len(kinds)]
        image = Image.open(io.BytesIO(image_bytes(original.image, original.embedded))).convert("RGB")
        size = save_copy(image, kind, path, rng)
        planted.append((index, len(samples), kind))
        samples.append(Sample(path.name, str(path), *size, Origin(str(folder), path.name, "voc"), original.boxes))
    return replace(dataset, samples=tuple(samples)), planted


def worst_share(dataset: Dataset, shares: dict[str, float]) -> float:
    """The furthest that any class's share of boxes in any split is from the asked one, in points."""
    totals = Counter(box.label for sample in dataset.samples for box in sample.boxes)
    counts = Counter((sample.split, box.label) for sample in dataset.samples for box in sample.boxes)
    return max(abs(100 * counts[name, label] / totals[label] - shares[name]) for name in shares for label in totals)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--sets", nargs="+", default=list(SETS))
    args = parser.parse_args()
    rows = []
    for name in args.sets:
        source = read_dataset(args.data / name)
        own = [sample.group or sample.name for sample in split(source).samples]
        kept, grouped, worst, missed = 0, 0, 0.0, Counter[str]()
        for seed in args.seeds:
            with tempfile.TemporaryDirectory() as folder:
                dataset, planted = plant(source, SETS[name], Path(folder), seed)
                result = split(dataset, seed=seed)
            groups = [sample.group or sample.name for sample in result.samples]
            missed.update(kind for original, copy, kind in planted if groups[original] != groups[copy])
            kept += sum(groups[original] == groups[copy] for original, copy, _ in planted)
            members = defaultdict(list)
            for group, family in zip(groups, [*own, *(own[original] for original, _, _ in planted)], strict=True):
                members[group].append(family)
            grouped = max(grouped, sum(len(families) for families in members.values() if len(set(families)) > 1))
            worst = max(worst, worst_share(result, {"train": 80, "val": 10, "test": 10}))
        sizes = [size for size in Counter(own).values() if size > 1]
        found = f"{sum(sizes)} in {len(sizes)} groups" if sizes else "none"
        together = f"{kept} of {SETS[name] * len(args.seeds)}"
        rows.append([name, found, together, ", ".join(missed) or "none", grouped, worst])
    header = ["Set", "Its own duplicates", "Copies with original", "Missed", "Further images grouped", "Worst share"]
    print_table(header, rows)


if __name__ == "__main__":
    main()

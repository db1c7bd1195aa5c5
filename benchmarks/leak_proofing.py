"""Plant edited copies in each real set, split it, and see which stay with their original."""

import argparse
import io
import random
import tempfile
from collections import Counter, defaultdict
from itertools import cycle, islice
from pathlib import Path

from msgspec.structs import replace
from PIL import Image

from benchmarks.copies import FRAME_EDITS, WHOLE_EDITS, is_strip, save_copy
from benchmarks.harness import DATA, print_table
from nodule_data import Dataset, read_dataset, split
from nodule_data.dataset.headers import image_bytes
from nodule_data.dataset.model import Origin, Sample

SETS = {  # how many copies each gets
    "neu-det": 300,
    "alu-sheet": 120,
    "rebar": 90,
    "pitting": 120,
    "magnetic-tile": 120,
    "steel-bars": 45,
    "droplets": 24,
    "copper": 15,
}


def plant(dataset: Dataset, count: int, folder: Path, seed: int) -> tuple[Dataset, list[tuple[int, int, str]]]:
    """Add copies under unrelated names. They carry the original's classes; nothing else tells where they came from."""
    rng, samples, planted = random.Random(seed), list(dataset.samples), []
    whole, framed = cycle(WHOLE_EDITS), cycle(FRAME_EDITS)
    order = cycle(rng.sample(range(len(samples)), len(samples)))
    for number, index in enumerate(islice(order, count)):
        original, path = samples[index], folder / f"{rng.getrandbits(48):x}.jpg"
        # Turned freely, little of a strip stays in its canvas.
        unfit = ("rotated", "several") if is_strip(original.width, original.height) else ()
        kind = next(kind for kind in (framed if number % 3 else whole) if not kind.startswith(unfit))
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
    parser.add_argument("--seeds", type=int, nargs="+", default=[202])
    parser.add_argument("--sets", nargs="+", default=list(SETS))
    args = parser.parse_args()
    rows = []
    for name in args.sets:
        source = read_dataset(args.data / name)
        own = [sample.group or sample.name for sample in split(source).samples]
        grouped, worst, made, missed = 0, 0.0, Counter[str](), Counter[str]()
        for seed in args.seeds:
            with tempfile.TemporaryDirectory() as folder:
                dataset, planted = plant(source, SETS[name], Path(folder), seed)
                result = split(dataset, seed=seed)
            groups = [sample.group or sample.name for sample in result.samples]
            missed.update(kind for original, copy, kind in planted if groups[original] != groups[copy])
            made.update(kind for _, _, kind in planted)
            members = defaultdict(list)
            for group, family in zip(groups, [*own, *(own[original] for original, _, _ in planted)], strict=True):
                members[group].append(family)
            grouped = max(grouped, sum(len(families) for families in members.values() if len(set(families)) > 1))
            worst = max(worst, worst_share(result, {"train": 80, "val": 10, "test": 10}))
        sizes = [size for size in Counter(own).values() if size > 1]
        found = f"{sum(sizes)} in {len(sizes)} groups" if sizes else "none"
        together = [
            f"{sum(made[kind] - missed[kind] for kind in kinds)} of {sum(made[kind] for kind in kinds)}"
            for kinds in (WHOLE_EDITS, FRAME_EDITS)
        ]
        rows.append([name, found, *together, ", ".join(missed.elements()) or "none", grouped, worst])
    header = [
        "Set",
        "Its own duplicates",
        "Whole copies",
        "Reframed copies",
        "Missed",
        "Further grouped",
        "Worst share",
    ]
    print_table(header, rows)


if __name__ == "__main__":
    main()

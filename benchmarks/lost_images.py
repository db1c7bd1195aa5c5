"""Delete one image of a real set, and add an edited copy of it among new images. Is the copy kept from the test?"""

import argparse
import random
import tempfile
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from benchmarks.harness import DATA, print_table
from benchmarks.leak_proofing import plant
from nodule_data import read_dataset, split
from nodule_data.curation.duplicates.survey import sign
from nodule_data.curation.split.doubts import doubted_groups
from nodule_data.curation.split.lookalikes import lookalikes
from nodule_data.dataset.identity import with_signatures

SETS = ("neu-det", "alu-sheet", "rebar", "pitting", "magnetic-tile")
MOST, NEW, COPIES = 300, 30, 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--seed", type=int, default=202)
    parser.add_argument("--sets", nargs="+", default=SETS)
    args = parser.parse_args()
    rows = []
    for name in args.sets:
        source, rng = read_dataset(args.data / name), random.Random(args.seed)
        some = split(replace(source, samples=tuple(rng.sample(source.samples, min(MOST, len(source.samples))))))
        distinct = list({sample.group or sample.name: sample for sample in some.samples}.values())
        new, known = distinct[:NEW], distinct[NEW:]
        with tempfile.TemporaryDirectory() as folder:
            dataset, planted = plant(replace(some, samples=tuple(known)), COPIES, Path(folder), args.seed)
            # Without boxes, so that their sizes give nothing away.
            copies = [replace(dataset.samples[copy], boxes=()) for _, copy, _ in planted]
            copies = with_signatures(copies, sign(copies))
        counts = Counter[str]()
        for (original, _, _), copy in zip(planted, copies, strict=True):
            lost, samples = [known[original]], [copy, *new, *known[:original], *known[original + 1 :]]
            groups, unknown = range(len(samples)), set(range(1 + NEW))
            found = 0 in lookalikes(lost, samples, groups).values()
            doubted = doubted_groups(lost, [], samples, groups, unknown)
            counts.update(found=int(found), kept=int(found or 0 in doubted), free=len(unknown - doubted - {0}))
        shares = [f"{counts[key]} of {COPIES}" for key in ("found", "kept")]
        rows.append([name, *shares, f"{counts['free'] / (COPIES * NEW):.0%}"])
    print_table(["Set", "Recognised", "Kept from val and test", "Other new images free"], rows)


if __name__ == "__main__":
    main()

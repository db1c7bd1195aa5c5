"""Each run's INT8 export on the run's test split: size, mAP beside the checkpoint's, counts and grades.

python -m benchmarks.line_counts RUN [RUN ...]
"""

import argparse
from pathlib import Path

from benchmarks.harness import SCRATCH, print_table
from nodule_data import Run, evaluate, export, predict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    rows = []
    for run in map(Run.open, parser.parse_args().runs):
        out = SCRATCH / "line" / f"{run.folder.name}.zip"
        exported = export(run, out, int8=True, max_drop=100, overwrite=True)
        card, test = exported.card, run.dataset.subset("test")
        scores = evaluate(test, predict(out, test), split="test", conf=card.class_conf).summary()
        rows.append(
            (
                run.folder.name,
                f"{card.size} px" + (f" tiles at scale {card.scale:g}" if card.scale else ""),
                exported.bytes / 1e6,
                f"{exported.checkpoint_map50:.3f} / {exported.map50:.3f}",
                f"{evaluate(run, split='test').summary()['map50']:.3f} / {scores['map50']:.3f}",
                f"{scores['plates']['relative_count_error']:.1%}",
                f"{round(scores['plates']['grade_accuracy'] * len(test.samples))} of {len(test.samples)}",
            )
        )
    header = ("Run", "Input", "MB", "val mAP@0.5, checkpoint / INT8", "test", "Count error", "Grades right")
    print_table(header, rows)


if __name__ == "__main__":
    main()
